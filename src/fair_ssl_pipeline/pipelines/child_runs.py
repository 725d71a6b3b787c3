"""Small finished runs under the command's own: a model, a place in a grid or a trial."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Metric, Param
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID


def log_child(
    name: str,
    settings: Mapping[str, Any],
    figures: Mapping[str, float],
    problem: str,
    steps: Mapping[str, pd.Series] | None = None,
) -> str:
    """Write one finished run under the active one, if there is one, and return its id."""
    if not (parent := mlflow.active_run()):
        return ""
    client = mlflow.MlflowClient()
    tags = {MLFLOW_PARENT_RUN_ID: parent.info.run_id} | ({"problem": problem} if problem else {})
    child = client.create_run(parent.info.experiment_id, tags=tags, run_name=name).info.run_id
    series = {key: pd.Series([value]) for key, value in figures.items()} | dict(steps or {})
    log_series(child, series, [Param(key, str(value)) for key, value in settings.items()])
    client.set_terminated(child, "FAILED" if problem else "FINISHED")
    return child


def log_series(run_id: str, series: Mapping[str, pd.Series], params: Sequence[Param] = ()) -> None:
    """Write metrics, each indexed by its steps, in a single batch."""
    now = int(time.time() * 1000)
    metrics = [
        Metric(key, float(value), now, int(step))
        for key, values in series.items()
        for step, value in values.dropna().items()
    ]
    mlflow.MlflowClient().log_batch(run_id, metrics, params)
