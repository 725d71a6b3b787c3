import logging
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from joblib import cpu_count

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.errors import DataWarning, require_choice
from fair_ssl_pipeline.lifecycle.tables import for_study, load_table, split_table
from fair_ssl_pipeline.pipelines.child_runs import log_child
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.research.cells import CellStore, ModelSpec
from fair_ssl_pipeline.research.tuning import TuningResult, tune

logger = logging.getLogger(__name__)

_FIGURES = ["edis_mcc", "mcc", "sad", "mcc_s"]


def split_for_tuning(
    source: Path | pd.DataFrame, parameters: Parameters, root: Path | None = None
) -> tuple[Dataset, Dataset]:
    """The training and validation rows of a plain run."""
    table = for_study(load_table(source, parameters.dataset, parameters.table, root))
    sides = split_table(table, parameters.split)
    return sides.train, sides.validation


def search_settings(
    train: Dataset, validation: Dataset, folder: Path, parameters: Parameters
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return every trial, and the best one's settings as parameters."""
    search, described = parameters.tune, train.description
    name = search.model or ("fairswirl" if search.space == "forest" else search.space)
    require_choice("tune.model", name, parameters.models)
    shared = parameters.shared(described.pos_label)
    model = ModelSpec(name, parameters.models[name], shared, parameters.cgl, parameters.audit)
    if described.constraint != "demographic_parity":
        warning = DataWarning(
            "eDisMCC rewards demographic parity, not {constraint}.",
            code="tuning_ignores_constraint",
            constraint=described.constraint,
        )
        logger.warning("Warning: %s", warning)
    start = time.monotonic()

    def progress(trials: list[dict[str, Any]]) -> None:
        done, best = len(trials) - 1, pd.Series([each.get("edis_mcc") for each in trials]).max()
        if done:
            left = round((time.monotonic() - start) / len(trials) * (search.trials - done))
            logger.info(
                f"{done} of {search.trials} trials. The best eDisMCC is {best or 0:.3g}. "
                f"About {timedelta(seconds=left)} left."
            )

    jobs = min(search.jobs or cpu_count(), search.batch)
    tuned = tune(model, search, train, validation, CellStore(folder), jobs, progress)
    _announce(name, tuned)
    _track(name, tuned, parameters)
    entry = model.entry.recipe | tuned.settings
    return tuned.trials, {"models": {name: entry}}


def _announce(name: str, tuned: TuningResult) -> None:
    shown = tuned.trials.loc[[0, tuned.best], _FIGURES].set_axis(["as it is", "best trial"])
    logger.info(shown.to_string(float_format="{:.3g}".format))
    if failed := [problem for problem in tuned.trials["problem"] if problem]:
        warning = DataWarning(
            "{count} trials failed. The first: {reason}",
            code="trials_failed",
            count=len(failed),
            reason=failed[0],
        )
        logger.warning("Warning: %s", warning)
    if not tuned.best:
        logger.info("No trial beat %s as it is, so its settings stay.", name)


def _track(name: str, tuned: TuningResult, parameters: Parameters) -> None:
    if not mlflow.active_run():
        return
    settings = parameters.tune.model_dump() | {"model": name}
    mlflow.log_params({f"tune.{key}": value for key, value in settings.items()})
    mlflow.log_metrics({f"best/{key}": tuned.trials[key][tuned.best] for key in _FIGURES})
    for trial in tuned.trials.to_dict("records"):
        figures = {key: trial[key] for key in _FIGURES}
        log_child(f"{name} trial {trial['trial']}", trial["settings"], figures, trial["problem"])
