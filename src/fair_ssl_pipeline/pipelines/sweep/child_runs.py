"""A sweep or a search in MLflow: the command's run is the parent of many small ones."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import Metric, Param
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from fair_ssl_pipeline.lifecycle.study_config import SweepSettings
from fair_ssl_pipeline.research.plan import SweepPlan

_BY_SEED = ("mcc", "gap")


def log_study(plan: SweepPlan, cells: pd.DataFrame, folder: Path, settings: SweepSettings) -> None:
    """One child for each place in the grid, with its mean and spread over the seeds."""
    if not mlflow.active_run():
        return
    shown = {"study": settings.report_name, "seeds": list(plan.seeds)}
    mlflow.log_params({f"sweep.{key}": value for key, value in shown.items()})
    mlflow.log_artifacts(str(folder), "study")
    axes = ["dataset", "model", *plan.study.grid]
    for values, rows in cells.groupby(axes, sort=False) if len(cells) else ():
        place = dict(zip(axes, values, strict=True))
        figures = rows.drop(columns=[*axes, "problem", "cell"]).set_index("seed")
        summary = {**figures.mean(), **figures.std().add_suffix("_sd")}
        summary["failed_seeds"] = (rows["problem"] != "").sum()
        steps = {f"by_seed/{name}": figures[name] for name in _BY_SEED}
        words = [str(value) for value in values[:2]] + [f"{a}={place[a]}" for a in axes[2:]]
        log_child(" ".join(words), place, summary, max(rows["problem"]), steps)


def log_child(
    name: str,
    settings: Mapping[str, Any],
    figures: Mapping[str, float],
    problem: str,
    steps: Mapping[str, pd.Series] | None = None,
) -> None:
    """Write one finished run under the active one, in a single batch."""
    if not (parent := mlflow.active_run()):
        return
    client, now = mlflow.MlflowClient(), int(time.time() * 1000)
    tags = {MLFLOW_PARENT_RUN_ID: parent.info.run_id} | ({"problem": problem} if problem else {})
    child = client.create_run(parent.info.experiment_id, tags=tags, run_name=name).info.run_id
    series = {key: pd.Series([value]) for key, value in figures.items()} | dict(steps or {})
    metrics = [
        Metric(key, float(value), now, int(step))
        for key, values in series.items()
        for step, value in values.dropna().items()
    ]
    client.log_batch(child, metrics, [Param(key, str(value)) for key, value in settings.items()])
    client.set_terminated(child, "FAILED" if problem else "FINISHED")
