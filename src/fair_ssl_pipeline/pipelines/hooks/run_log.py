"""Record a run in MLflow, and its progress on the terminal.

Rows never go to MLflow: only what is listed here.
"""

import json
import logging
import re
import sys
import tempfile
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePath
from typing import Any

import mlflow
import pandas as pd
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Node, Pipeline
from mlflow.entities import DatasetInput, InputTag
from pyarrow.parquet import read_metadata

from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.lifecycle.config import Limit
from fair_ssl_pipeline.lifecycle.leaderboard import FIGURES
from fair_ssl_pipeline.lifecycle.pruning import OWNER_TAG
from fair_ssl_pipeline.lifecycle.tables import source_name
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.pipelines.child_runs import log_child, log_series
from fair_ssl_pipeline.pipelines.datasets import ModelsDataset, PathDataset, RowsDataset
from fair_ssl_pipeline.pipelines.parameters import IN_CATALOG, Parameters
from fair_ssl_pipeline.pipelines.wiring import short_name
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.serving.saving import save_object

logger = logging.getLogger(__name__)

# The other fields of a description list values from the table.
_DESCRIBED = {"target", "positive", "sensitive"}
_LISTS_VALUES = {"unknown", "merge", "spellings"}
_UNLOGGED = {"models", "table", "input", "output", "model", "allow_mismatch"}
_PLAIN_KEY = re.compile(r"[\w-]+")
_LOSS, _KIND = "training/loss", "mlflow.experimentKind"
_COLUMN_TYPES = {
    "dou": "double",
    "flo": "float",
    "int": "long",
    "tim": "datetime",
}  # by Arrow's names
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
    """kedro-mlflow opens and closes the command's run. This fills it, and adds each model's."""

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
        run = mlflow.active_run()
        self._catalog, self._has_input = catalog if run else None, False
        self._children: dict[str, str] = {}  # each model's run
        if run:
            self._parameters: Parameters = catalog.load(IN_CATALOG)
            settings = self._parameters.model_dump(exclude=_UNLOGGED, by_alias=True)
            settings["device"] = _device(self._parameters.device)
            mlflow.log_params(dict(_flatten(settings)))
            mlflow.set_tag(OWNER_TAG, self._parameters.gate.name)
            _name_run(run, run_params["pipeline_names"], self._parameters)
        return result

    @hook_impl(wrapper=True, tryfirst=True)
    def before_node_run(self, inputs: dict[str, Any]) -> Generator[None, Any, Any]:
        """Keep our parameters from kedro-mlflow, since the table's list values from its rows."""
        ours = {"parameters", *(f"params:{key}" for key in Parameters.known_keys())}
        hidden = {name: inputs.pop(name) for name in ours & inputs.keys()}
        try:
            return (yield)
        finally:
            inputs.update(hidden)

    @hook_impl
    def after_dataset_loaded(self, dataset_name: str, data: Any) -> None:
        if self._catalog is not None and dataset_name in ("table", "train_rows"):
            self._log_input()
            if dataset_name == "train_rows":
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
            self._log_input()
        elif dataset_name == "group_figures":
            _log_figures(data, "group_classifier/")
        elif dataset_name == "models":
            for model in data:
                self._child(model)
        elif dataset_name == "leaderboard":
            self._log_leaderboard(data)
        elif dataset_name in ("audit", "final_audit"):
            _log_audit(data)

    def _log_input(self) -> None:
        """The table's source, digest, schema and size. They hold no row and no credential."""
        table, run = self._catalog.get("table"), mlflow.active_run()
        if self._has_input or not run or not isinstance(table, RowsDataset):
            return
        parameters, raw = self._parameters, self._catalog.get("raw_table")
        given = Path() if isinstance(raw, PathDataset) else None
        source = {"name": source_name(given, parameters.dataset, parameters.table)}
        if given is None:
            source["type"] = type(raw).__name__
        file = read_metadata(table.path)
        columns = [
            {"name": each.name, "type": _COLUMN_TYPES.get(str(each.type)[:3], "string")}
            for each in file.schema.to_arrow_schema()
        ]
        logged = mlflow.entities.Dataset(
            name=PurePath(source["name"]).name,
            digest=table.fingerprint(),
            source_type="code",
            source=json.dumps({"tags": source}),
            schema=json.dumps({"mlflow_colspec": columns}),
            profile=json.dumps({"num_rows": file.num_rows, "num_columns": file.num_columns}),
        )
        context = [InputTag("mlflow.data.context", "training")]
        mlflow.MlflowClient().log_inputs(run.info.run_id, [DatasetInput(logged, context)])
        self._has_input = True

    def _child(self, model: Trained) -> str | None:
        """A model's own run, made when this command first meets the model."""
        if model.name not in self._children and model.settings:
            counts = getattr(model.estimator, "counts_", {})
            figures = {"fit_seconds": model.seconds, **counts}
            settings, curves = dict(_flatten(model.settings)), _curves(model)
            self._children[model.name] = log_child(
                model.name, settings, figures, model.problem, curves
            )
        return self._children.get(model.name)

    def _log_model(self, model: Trained, file: Any) -> None:
        self._child(model)
        if model.problem:
            mlflow.set_tag(f"{model.name}.problem", model.problem)
        if model.estimator is None:
            return
        if loss := {
            f"{model.name}/{key}": each for key, each in _curves(model).items() if key == _LOSS
        }:
            log_series(mlflow.active_run().info.run_id, loss)  # type: ignore[union-attr]
        if self._parameters.selection.allow_stored_rows or not model.stores_rows:
            _log_file(model, file)

    def _log_leaderboard(self, board: pd.DataFrame) -> None:
        for row in board.to_dict("records"):
            figures = {name: row[name] for name in FIGURES}
            _log_figures(figures, f"{row['model']}/")
            if child := self._children.get(row["model"]):
                _log_figures(figures, run_id=child)
                mlflow.MlflowClient().set_tag(child, "selected", row["selected"])


class ProgressHooks:
    """Names each step of a long run, and at the end the report that it wrote."""

    @hook_impl
    def before_node_run(self, node: Node) -> None:
        doing(STEPS.get(short_name(node), ""))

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


def _log_figures(figures: Mapping[str, Any], prefix: str = "", run_id: str | None = None) -> None:
    known = {prefix + name: value for name, value in figures.items() if pd.notna(value)}
    mlflow.log_metrics(known, run_id=run_id)


def _log_audit(result: AuditResult) -> None:
    """The verdict with the figures that it rests on, and the selected model's other figures."""
    mlflow.set_tag("verdict", result.verdict)
    if result.assumption:
        mlflow.set_tag("assumption", result.assumption)
    judged = {
        "gap": (result.gap, *result.interval),
        "ratio": (result.ratio, *result.ratio_interval),
    }
    figures = {
        name + end: value
        for name, values in judged.items()
        for end, value in zip(("", "_lower", "_upper"), values, strict=True)
    }
    _log_figures(figures, "audit/")
    for row in result.to_dict()["sections"].get("leaderboard", ()):
        if row["selected"]:
            # Under cross-fitting the leaderboard's gap is from other rows than the verdict's.
            _log_figures({name: row.get(name) for name in FIGURES} | figures)
            mlflow.set_tag("selected_model", row["model"])


def _curves(model: Trained) -> dict[str, pd.Series]:
    return {
        f"training/{term}": pd.Series(curve, model.estimator.history_steps_)
        for term, curve in getattr(model.estimator, "history_", {}).items()
    }


def _name_run(run: mlflow.ActiveRun, pipelines: list[str] | None, parameters: Parameters) -> None:
    """Replace kedro-mlflow's name, which is the same every night, unless the user chose it."""
    pipelines = pipelines or ["__default__"]
    if run.info.run_name == ",".join(pipelines):
        what = run.info.run_name.replace("__default__", "retrain")
        whose = parameters.dataset.name or parameters.gate.name
        mlflow.set_tag("mlflow.runName", f"{what} {whose} {datetime.now():%Y-%m-%d %H:%M}")
    client, experiment = mlflow.MlflowClient(), run.info.experiment_id
    # Without this tag, MLflow's page takes the experiment for one of traces.
    if _KIND not in client.get_experiment(experiment).tags:
        with suppress(mlflow.MlflowException):  # A server may keep that right to its owner.
            client.set_experiment_tag(experiment, _KIND, "custom_model_development")
