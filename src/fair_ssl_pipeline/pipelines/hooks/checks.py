"""Refuse bad parameters before any work starts, and an input that is missing or stale."""

import logging
from collections.abc import Generator
from contextlib import suppress
from typing import Any

from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.framework.project import pipelines
from kedro.io import DataCatalog, DatasetError, MemoryDataset
from kedro.pipeline import Pipeline

from fair_ssl_pipeline.auditing.result import plain
from fair_ssl_pipeline.data.dataset import read_header
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.hints import command, set_env
from fair_ssl_pipeline.lifecycle.config import Limit
from fair_ssl_pipeline.lifecycle.registry import ChampionFiles
from fair_ssl_pipeline.lifecycle.tables import is_from, split_fingerprint
from fair_ssl_pipeline.pipelines.parameters import IN_CATALOG, Parameters
from fair_ssl_pipeline.pipelines.training import MODELS, current_models
from fair_ssl_pipeline.serving import saving
from fair_ssl_pipeline.workspaces.folder import ignore_private
from fair_ssl_pipeline.workspaces.loader import register_resolvers
from fair_ssl_pipeline.workspaces.upgrading import allow_intersection_vetoes

# The pipeline that makes each checked entry. `evaluate` judges the trained models one by one.
MAKERS = {
    "table": "ingest",
    **dict.fromkeys(("train_rows", "validation_rows", "test_rows"), "preprocess"),
    **dict.fromkeys(("completed_groups", "group_model"), "cgl_pseudolabel"),
    **dict.fromkeys(("selected_model", "audit"), "evaluate"),
}

_NEW_DEFAULT = (
    "audit.blanks now defaults to unknown, so a verdict that rests on an assumption about the "
    "blanks is conditional. If you know that they are random, follow the group alone, or follow "
    "the features and the decision, set audit.blanks to either for a plain verdict."
)


class SetupHooks:
    """Checks the parameters and anchors paths to the project, before every other hook."""

    @hook_impl(wrapper=True, tryfirst=True)
    def after_context_created(self, context: KedroContext) -> Generator[None, Any, Any]:
        if migrated := allow_intersection_vetoes(context.project_path):
            logging.getLogger(__name__).warning(migrated)
        set_env(context.env)
        self._parameters = Parameters.parse(_without_own(context.config_loader["parameters"]))
        ignore_private(context.project_path, getattr(self._parameters.table, "path", None))
        register_resolvers(context.project_path)
        saving.trust(self._parameters.trusted)
        return (yield)

    @hook_impl
    def after_catalog_created(self, catalog: DataCatalog) -> None:
        catalog[IN_CATALOG] = MemoryDataset(self._parameters, copy_mode="assign")
        # The gate writes two entries in the midst of its work, so they cannot be a node's outputs.
        catalog["champion_files"] = MemoryDataset(ChampionFiles(catalog), copy_mode="assign")

    @hook_impl(tryfirst=True)
    def before_pipeline_run(self, pipeline: Pipeline) -> None:
        if "train_rows" in pipeline.datasets() or "table" in pipeline.datasets():
            self._parameters.check_estimators()


def _without_own(settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out the keys of a user's own pipelines. Any other unknown key is a slip."""
    ours = Parameters.known_keys()
    if settings.keys() <= ours:
        return settings
    inputs = (name for each in pipelines.values() for name in each.all_inputs())
    theirs = {name.removeprefix("params:").partition(".")[0] for name in inputs if ":" in name}
    theirs |= set(pipelines)
    return {key: value for key, value in settings.items() if key in ours or key not in theirs}


class FreshnessHooks:
    """Checks what a run reads and has not made itself, just before the first such read.

    The pipeline does not tell which those are: `--only-missing-outputs` skips some of its nodes.
    """

    def __init__(self) -> None:
        self._unchecked: set[str] = set()

    @hook_impl
    def before_pipeline_run(self, pipeline: Pipeline, catalog: DataCatalog) -> None:
        self._catalog = catalog
        self._unchecked = pipeline.all_inputs() & MAKERS.keys()
        self._given = pipeline.inputs() & MAKERS.keys()

    @hook_impl
    def before_dataset_saved(self, dataset_name: str, data: Any) -> None:
        """Say that the default has changed. The earlier audit is then replaced, so this is once."""
        if dataset_name != "audit" or data.to_dict()["settings"]["blanks"] != "unknown":
            return
        with suppress(InputError, DatasetError):
            if self._catalog.load("audit").to_dict()["format_version"] == 1:
                logging.getLogger(__name__).warning(_NEW_DEFAULT)

    @hook_impl
    def after_dataset_saved(self, dataset_name: str) -> None:
        self._unchecked.discard(dataset_name)

    @hook_impl
    def before_dataset_loaded(self, dataset_name: str) -> None:
        if dataset_name not in self._unchecked:
            return
        self._unchecked.discard(dataset_name)
        if not (state := _state(self._catalog, dataset_name)):
            return
        # The others that this run reads may be behind too, and one message should name them all.
        names = {dataset_name, "table", *self._unchecked & self._given}
        if names - {"table"}:
            names.add("train_rows")
        steps = [MAKERS[name] for name in MAKERS if name in names and _state(self._catalog, name)]
        raise InputError(
            "{entry} is {state}{why}. Run {command} first, with the same --params.",
            code=f"{state}_entry",
            entry=dataset_name,
            state=state,
            why=": it was made from other data, models or settings" if state == "stale" else "",
            pipelines=(needed := ",".join(_in_order(steps))),
            command=command("kedro run", f"--pipelines {needed}"),
        )


def _in_order(steps: list[str]) -> list[str]:
    """Add the training pipelines between a new split and its evaluation."""
    if "preprocess" in steps and "evaluate" in steps:
        steps = [*steps[: steps.index("evaluate")], *MODELS, "evaluate"]
    return list(dict.fromkeys(steps))


def _state(catalog: Any, name: str) -> str:
    """Whether a stored entry is `missing`, `unreadable` or `stale`; empty when it is fresh."""
    if not catalog.exists(name):
        return "missing"
    parameters = catalog.load(IN_CATALOG)
    try:
        if name == "table":
            header, root = read_header(catalog[name].path), catalog.load("project_root")
            fresh = is_from(header, parameters.dataset, parameters.table, root)
        elif _state(catalog, "table"):
            fresh = False
        else:
            expected = split_fingerprint(catalog["table"].fingerprint(), parameters.split)
            fresh = catalog[name].fingerprint() == expected
            if fresh and name == "selected_model":
                fresh = _chose_among_todays(catalog)
            if fresh and name == "audit":
                fresh = _audits_selected_model(catalog) and _judges_as_today(catalog)
    except (InputError, DatasetError):
        return "unreadable"
    return "" if fresh else "stale"


def _chose_among_todays(catalog: Any) -> bool:
    """A model may have been trained since, or the rules of the choice changed."""
    selection, parameters = catalog.load("selected_model"), catalog.load(IN_CATALOG)
    stored = {pipeline: catalog.load(entry) for pipeline, entry in MODELS.items()}
    models, _ = current_models(parameters, selection.fingerprint, stored)
    # One without a basis can be reported on. Its audit counts as stale, so it is not promoted.
    return selection.basis in ("", parameters.selection_basis(models))


def _audits_selected_model(catalog: Any) -> bool:
    """A run that was killed between the two leaves one model beside another's verdict."""
    selection = catalog.load("selected_model")
    audited = catalog.load("audit").to_dict()["provenance"]["Settings"]
    model = selection.model
    return bool(selection.basis) and (model is None or plain(model.settings) == audited)


def _judges_as_today(catalog: Any) -> bool:
    """A new requirement leaves the models fresh, but not the verdict on one."""
    parameters = catalog.load(IN_CATALOG)
    today = dict(Limit.of(parameters.table)) | dict(parameters.audit)
    # Release 1's audit did not record these two.
    then = {"min_ratio": None, "blanks": "either"} | catalog.load("audit").to_dict()["settings"]
    return all(then[name] == value for name, value in today.items() if name in then)
