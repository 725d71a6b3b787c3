"""Monitor and retrain every night under Airflow 3. Copy this file to the DAG folder.

Airflow keeps its own environment: a task only starts the workspace's `kedro`, or the `fair-ssl`
beside it. Set the Airflow variables `fair_ssl_workspace` (the folder), `fair_ssl_kedro` (the
program) and, for the monitor, `fair_ssl_export` (the file of the day's rows).
For a tracking server, set MLFLOW_TRACKING_URI in the environment of Airflow's workers.

Airflow pauses every new DAG. Start it with `airflow dags unpause fair_ssl_retrain`.
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

ENV = {"WORKSPACE": "{{ var.value.fair_ssl_workspace }}", "KEDRO": "{{ var.value.fair_ssl_kedro }}"}

with DAG(
    "fair_ssl_retrain",
    schedule="0 2 * * *",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
):
    # First, while the champion that decided on the day's rows is still in place. An alarm fails
    # the task, with exit code 3. A retry is safe, since a file counts once.
    monitor = BashOperator(
        task_id="monitor",
        bash_command='cd "$WORKSPACE" && exec "$(dirname "$KEDRO")/fair-ssl" monitor "$EXPORT"',
        env=ENV | {"EXPORT": "{{ var.value.fair_ssl_export }}"},
        append_env=True,
        execution_timeout=timedelta(minutes=30),
    )
    # One task, so that the workspace lock covers the whole run and MLflow shows it as one. An
    # alarm does not hold back the retraining that may mend it.
    retrain = BashOperator(
        task_id="retrain",
        bash_command='cd "$WORKSPACE" && exec "$KEDRO" run',
        env=ENV,
        append_env=True,
        execution_timeout=timedelta(hours=6),
        trigger_rule="all_done",
    )
    # Airflow judges a run by its last tasks, so this one makes an alarm fail the run too.
    done = EmptyOperator(task_id="done")
    monitor >> retrain >> done
    monitor >> done
