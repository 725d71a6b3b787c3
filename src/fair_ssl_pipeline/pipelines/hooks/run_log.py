"""Record a run in MLflow, and its progress on the terminal.

Rows never go to MLflow: only what is listed here.
"""

import logging
import re
import sys
import tempfile
import time
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Node, Pipeline
from mlflow.entities import Metric

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.lifecycle.config import Limit
from fair_ssl_pipeline.lifecycle.leaderboard import FIGURES
from fair_ssl_pipeline.lifecycle.pruning import OWNER_TAG
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.pipelines.datasets import ModelsDataset
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.serving.saving import save_object

logger = logging.getLogger(__name__)

# The other fields of a description list values from the table.
_DESCRIBED = {"target", "positive", "sensitive"}
_LISTS_VALUES = {"unknown", "merge", "spellings"}
_UNLOGGED = {"models", "table", "input", "output", "model", "allow_mismatch"}
_PLAIN_KEY = re.compile(r"[\w-]+")
# Each node in plain words. Training and scoring name their own parts, and studies count theirs.
STEPS = {
    "ingest_table": "Reading the table",
    "split_rows": "Splitting the rows",
    "fit_encoder": "Encoding the features",
    "complete_group_column": "Filling in the blank groups",
    "gather_models": "Loading the models",
    "select_model": "Selecting a model",
    "list_alternatives": "Measuring the alternatives",
    "score_models": "Scoring the models on the test rows",
    "audit_selected": "Auditing the selected model",
    "register_model": "Comparing with the champion, and registering",
    "score_file": "Reading the file to score",
}


class MlflowLoggingHooks:
    """kedro-mlflow opens and closes the run; this fills it."""

    _catalog: Any = None

    @hook_impl(wrapper=True)
    def before_pipeline_run(
        self, run_params: dict[str, Any], catalog: DataCatalog
    ) -> Generator[None, Any, Any]:
        given = run_params.get("runtime_params") or {}
        if isinstance(given.get("table"), Mapping):  # kedro-mlflow makes a tag of it.
            shown = {
                key: value for key, value in given["table"].items() if key not in _LISTS_VALUES
            }
            run_params["runtime_params"] = given | {"table": shown}
        result = yield
        self._catalog = catalog if mlflow.active_run() else None
        if self._catalog is not None:
            self._parameters: Parameters = catalog.load("parameters")
            settings = self._parameters.model_dump(exclude=_UNLOGGED, by_alias=True)
            settings["device"] = _device(self._parameters.device)
            mlflow.log_params(dict(_flatten(settings)))
            mlflow.set_tag(OWNER_TAG, self._parameters.gate.name)
        return result

    @hook_impl
    def after_dataset_loaded(self, dataset_name: str, data: Any) -> None:
        if self._catalog is not None and dataset_name == "train_rows":
            _log_rows(data, Limit.of(self._parameters.table))

    @hook_impl
    def after_dataset_saved(self, dataset_name: str, data: Any) -> None:
        if self._catalog is None:
            return
        dataset = self._catalog.get(dataset_name)
        folder = (getattr(dataset, "metadata", None) or {}).get("mlflow")
        if folder and dataset.exists():
            mlflow.log_artifact(dataset.path, folder)
        if isinstance(dataset, ModelsDataset):
            for model in data:
                self._log_model(model, dataset.file(model.name))
        elif dataset_name == "group_model" and data.settings:
            self._log_model(data, dataset.path)
        elif dataset_name == "table":
            mlflow.log_param("table.fingerprint", dataset.fingerprint())
        elif dataset_name == "group_figures":
            _log_figures(data, "group_classifier/")
        elif dataset_name == "leaderboard":
            _log_leaderboard(data)
        elif dataset_name == "audit":
            mlflow.set_tag("verdict", data.verdict)
            if data.assumption:
                mlflow.set_tag("assumption", data.assumption)

    def _log_model(self, model: Trained, file: Any) -> None:
        if model.problem:
            mlflow.set_tag(f"{model.name}.problem", model.problem)
        if model.estimator is None:
            return
        mlflow.log_params(dict(_flatten({"models": {model.name: model.settings}})))
        counts = getattr(model.estimator, "counts_", {})
        _log_figures({"fit_seconds": model.seconds, **counts}, f"{model.name}/")
        _log_curves(model)
        if self._parameters.selection.allow_stored_rows or not model.stores_rows:
            _log_file(model, file)


class ProgressHooks:
    """Names each step of a long run, and at the end the report that it wrote."""

    @hook_impl
    def before_node_run(self, node: Node) -> None:
        doing(STEPS.get(node.name, ""))

    @hook_impl
    def after_node_run(self) -> None:
        # The node has printed its result, so its name would now read as a second try.
        doing("Saving the results")

    @hook_impl
    def after_pipeline_run(self, pipeline: Pipeline, catalog: Any) -> None:
        if pipeline.all_outputs() & {"report", "final_report"}:
            logger.info("Report: %s", catalog["report"].location)


def run_provenance() -> dict[str, str]:
    """The report's line about the MLflow run, if there is one."""
    run = mlflow.active_run()
    return {"MLflow run": run.info.run_id} if run else {}


def _device(setting: str) -> str:
    """Where the networks train. A run that has not loaded torch by now has built none."""
    if setting in ("auto", "cpu") and "torch" not in sys.modules:
        return "cpu"
    from fair_ssl_pipeline.engine.stack import pick_device

    return str(pick_device(setting))


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        # Deeper keys can be the user's text, which MLflow may refuse in a name.
        if isinstance(value, Mapping) and all(_PLAIN_KEY.fullmatch(str(name)) for name in value):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _log_file(model: Trained, file: Path) -> None:
    if not model.folds:
        mlflow.log_artifact(str(file), "models")
        return
    # The fold fits are five sixths of the file, and a registered version has them anyway.
    with tempfile.TemporaryDirectory() as scratch:
        save_object(replace(model, folds=()), final := Path(scratch) / file.name)
        mlflow.log_artifact(str(final), "models")


def _log_rows(train: Dataset, limit: Limit) -> None:
    described = {"table": train.description.model_dump(include=_DESCRIBED) | dict(limit)}
    mlflow.log_params({"fingerprint": train.fingerprint, **dict(_flatten(described))})


def _log_figures(figures: Mapping[str, Any], prefix: str = "") -> None:
    mlflow.log_metrics({prefix + name: value for name, value in figures.items() if pd.notna(value)})


def _log_leaderboard(board: pd.DataFrame) -> None:
    figures: dict[str, Any] = {}
    for row in board.to_dict("records"):
        figures |= {f"{row['model']}/{name}": row[name] for name in FIGURES}
        if row["selected"]:
            figures |= {name: row[name] for name in FIGURES}
            mlflow.set_tag("selected_model", row["model"])
    _log_figures(figures)


def _log_curves(model: Trained) -> None:
    now = int(time.time() * 1000)
    points = [
        Metric(f"{model.name}/training/{term}", float(value), now, int(step))
        for term, curve in getattr(model.estimator, "history_", {}).items()
        for step, value in zip(model.estimator.history_steps_, curve, strict=True)
    ]
    if points and (run := mlflow.active_run()):
        mlflow.MlflowClient().log_batch(run.info.run_id, points)
