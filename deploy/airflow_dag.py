"""Retrain every night under Airflow 3. Copy this file to the DAG folder.

Airflow keeps its own environment: the task only starts the workspace's `kedro`. Set the two
Airflow variables `fair_ssl_workspace` (the folder) and `fair_ssl_kedro` (the program).
For a tracking server, set MLFLOW_TRACKING_URI in the environment of Airflow's workers.

Airflow pauses every new DAG. Start this one with `airflow dags unpause fair_ssl_retrain`.
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "fair_ssl_retrain",
    schedule="30 2 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
):
    # One task, so that the workspace lock covers the whole run and MLflow shows it as one.
    BashOperator(
        task_id="retrain",
        bash_command='cd "$WORKSPACE" && exec "$KEDRO" run',
        env={
            "WORKSPACE": "{{ var.value.fair_ssl_workspace }}",
            "KEDRO": "{{ var.value.fair_ssl_kedro }}",
        },
        append_env=True,
        execution_timeout=timedelta(hours=6),
    )
