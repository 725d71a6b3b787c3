"""A sweep or a search in MLflow: the command's run is the parent of many small ones."""

from pathlib import Path

import mlflow
import pandas as pd

from fair_ssl_pipeline.lifecycle.study_config import SweepSettings
from fair_ssl_pipeline.pipelines.child_runs import log_child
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
