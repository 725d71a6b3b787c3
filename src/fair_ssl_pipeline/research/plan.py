"""From a study to its cells."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field

from fair_ssl_pipeline.data.built_in import BUILT_IN
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.errors import (
    InputError,
    Setting,
    require_choice,
    require_number,
    suggestion,
)
from fair_ssl_pipeline.lifecycle.config import (
    AuditSettings,
    CglSettings,
    DatasetSettings,
    Limit,
    ModelEntry,
    SettingsGroup,
    SplitSettings,
)
from fair_ssl_pipeline.lifecycle.fitting import build
from fair_ssl_pipeline.lifecycle.study_config import SearchSettings, Study
from fair_ssl_pipeline.lifecycle.tables import for_study, load_table
from fair_ssl_pipeline.research.cells import Cell, MaskedSplit, ModelSpec
from fair_ssl_pipeline.research.tuning import check_space

# The axes of a grid that change the rows. Any other is a setting of the models that take it.
ROW_AXES = ("labels", "label_share", "group_share")
OWN_TABLE = "table"


@dataclass(frozen=True)
class ProjectSettings:
    """What a study takes from the rest of the project's settings."""

    root: Path
    read_table: Callable[[], Dataset]
    models: Mapping[str, ModelEntry] = field(default_factory=dict)
    split: SplitSettings = field(default_factory=SplitSettings)
    cgl: CglSettings = field(default_factory=CglSettings)
    audit: AuditSettings = field(default_factory=AuditSettings)
    device: str = "auto"
    shared: Mapping[str, Any] = field(default_factory=dict)  # what a run offers its estimators


@dataclass(frozen=True)
class SweepPlan:
    """A study's cells, seed by seed, and their tables by fingerprint."""

    study: Study
    seeds: range
    entries: dict[str, ModelEntry]
    cells: list[Cell]
    tables: dict[str, Dataset]


class _StudyKeys(SettingsGroup):
    """The keys of a study's model that are not its method's."""

    only_on: dict[str, dict[str, Any]] | None = Field(default=None, min_length=1)
    tune: SearchSettings | None = None


def plan_study(study: Study, project: ProjectSettings, first_seed: int = 0) -> SweepPlan:
    """Lay out the grid. A bad setting is refused here, before any cell runs."""
    extras = {name: _study_keys(name, given) for name, given in study.models.items()}
    entries = {name: _entry(name, study, project) for name in study.models}
    _check_axes(study, entries)
    read, seeds = _reader(study, project), range(first_seed, first_seed + study.seeds)
    datasets = {OWN_TABLE: {}} if study.datasets is None else study.datasets
    if study.datasets is not None:  # Its figures then owe nothing to the project's own table.
        project = ProjectSettings(project.root, project.read_table, device=project.device)
    cells, tables = [], {}
    for seed, dataset in product(seeds, datasets):
        table = for_study(read(dataset, seed))
        tables[table.fingerprint] = table
        split = project.split.model_dump() | study.split | datasets[dataset]
        if table.description.classes and study.report == "biased":
            raise InputError(
                "The report 'biased' needs a yes-or-no outcome. Use 'table'.",
                code="report_needs_two_classes",
            )
        shared = _shared_settings(study, project, table) | {"random_state": seed}
        for (name, extra), *values in product(extras.items(), *study.grid.values()):
            if extra.only_on and dataset not in extra.only_on:
                continue
            point = dict(zip(study.grid, values, strict=True))
            model = ModelSpec(name, entries[name], shared | point, project.cgl, project.audit)
            model = model.changed(extra.only_on[dataset] if extra.only_on else {})
            estimator = model.build()
            if extra.tune:
                check_space(extra.tune.space, name, estimator)
            place = {"dataset": dataset, "model": name, **point, "seed": seed}
            masked, scoring = _masked_split(split, point, seed), (study.scored_on, study.mcc_s)
            cells.append(Cell(place, table.fingerprint, masked, model, extra.tune, *scoring))
    if datasets and not cells:
        raise InputError(
            "The study has no cells: {setting} keeps every model off its datasets.",
            code="study_without_cells",
            setting=Setting("only_on"),
        )
    return SweepPlan(study, seeds, entries, cells, tables)


def _shared_settings(study: Study, project: ProjectSettings, table: Dataset) -> dict[str, Any]:
    """What each estimator is offered on this table, as in a run. The study's own settings win."""
    described = table.description
    shared = {**project.shared, **dict(Limit.of(described)), "pos_label": described.pos_label}
    if described.order:
        shared["order"] = described.order
    return shared | {"device": project.device, **study.settings}


def _study_keys(name: str, given: dict[str, Any]) -> _StudyKeys:
    extra = _StudyKeys.parse(
        {key: given[key] for key in given.keys() & _StudyKeys.model_fields}, name
    )
    for dataset in extra.only_on or ():
        require_choice(f"Each key of {name}.only_on", dataset, BUILT_IN)
    return extra


def _entry(name: str, study: Study, project: ProjectSettings) -> ModelEntry:
    """A model with no method of its own extends the project's entry of that name."""
    given = _without(study.models[name], _StudyKeys.model_fields)
    if "method" not in given:
        require_choice("A study's model with no method", name, project.models)
        given = project.models[name].model_dump() | given
    return ModelEntry(**_without(given, study.grid))  # The grid's values win.


def _without(recipe: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any]:
    return {
        key: _without(value, keys) if isinstance(value, Mapping) and "method" in value else value
        for key, value in recipe.items()
        if key not in keys
    }


def _check_axes(study: Study, entries: dict[str, ModelEntry]) -> None:
    for axis, values in study.grid.items():
        for value in values if axis in ROW_AXES else ():
            limits = (1, 10**9) if axis == "labels" else (1e-6, 1)
            require_number(f"Each of grid.{axis}", value, *limits, whole=axis == "labels")
        if any(value in values[:position] for position, value in enumerate(values)):
            raise InputError(
                "{setting} holds a value twice: {values}.",
                code="repeated_axis_value",
                setting=Setting(f"grid.{axis}"),
                values=str(values),
            )
    estimators = [build(entry.recipe, f"models.{name}") for name, entry in entries.items()]
    taken = {key.rpartition("__")[2] for each in estimators for key in each.get_params()}
    for axis in study.grid.keys() - taken - set(ROW_AXES):
        raise InputError(
            "{setting} is not a setting of any model in the study.{hint}",
            code="unknown_axis",
            setting=Setting(f"grid.{axis}"),
            hint=suggestion(axis, [*ROW_AXES, *taken]),
        )
    for axis in study.grid.keys() & {"random_state", "selection_rate"}:
        raise InputError(
            "{setting} cannot be an axis: a column of the results takes its place.",
            code="reserved_axis",
            setting=Setting(f"grid.{axis}"),
        )


def _reader(study: Study, project: ProjectSettings) -> Callable[[str, int], Dataset]:
    own = cache(project.read_table)

    @cache
    def built_in(settings: DatasetSettings) -> Dataset:
        limit = Limit.parse({"constraint": study.constraint} if study.constraint else {}, "study")
        return load_table(project.root, settings, limit)

    def read(name: str, seed: int) -> Dataset:
        if study.datasets is None:
            return own()
        require_choice("Each of a study's datasets", name, BUILT_IN)
        if BUILT_IN[name].files:
            return built_in(DatasetSettings(name=name))
        return built_in(DatasetSettings(name=name, seed=seed, rows=study.rows))

    return read


def _masked_split(settings: dict[str, Any], point: dict[str, Any], seed: int) -> MaskedSplit:
    """A protocol takes the axes that it has. The project's own split stays, and is thinned."""
    split = SplitSettings.parse(settings, "split")
    axes = {axis: point[axis] for axis in ROW_AXES if axis in point}
    if split.mode == "paper":
        own = {"A": {"labels"}, "B": {"group_share"}, "C": {"labels", "group_share"}}
        moved = {axis: axes.pop(axis) for axis in own[split.protocol] & axes.keys()}
        split = SplitSettings.parse(settings | moved | {"seed": seed}, "split")
    shares = {axis: float(value) for axis, value in axes.items() if axis != "labels"}
    return MaskedSplit(split, seed, axes.get("labels"), **shares)
