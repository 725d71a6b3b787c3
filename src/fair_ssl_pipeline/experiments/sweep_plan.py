"""From a study to its cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from fair_ssl_pipeline.data.datasets import BUILT_IN
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.errors import InputError, require_choice, require_number, suggestion
from fair_ssl_pipeline.experiments.building import build
from fair_ssl_pipeline.experiments.config import (
    AuditSettings,
    DatasetSettings,
    Limit,
    ModelEntry,
    SplitSettings,
)
from fair_ssl_pipeline.experiments.sweep_cells import Cell, Draw
from fair_ssl_pipeline.experiments.sweep_settings import Search, Study
from fair_ssl_pipeline.experiments.tables import load_table

# The axes of a grid that change the rows. Any other is a setting of the models that take it.
ROW_AXES = ("labels", "label_share", "group_share")
OWN_TABLE = "table"


@dataclass(frozen=True)
class Project:
    """What a study takes from the rest of the project's settings."""

    root: Path
    read_table: Callable[[], Rows]
    models: Mapping[str, ModelEntry] = field(default_factory=dict)
    split: SplitSettings = field(default_factory=SplitSettings)
    audit: AuditSettings = field(default_factory=AuditSettings)
    device: str = "auto"


@dataclass(frozen=True)
class Plan:
    """A study's cells, seed by seed, and their tables by fingerprint."""

    study: Study
    seeds: range
    recipes: dict[str, dict[str, Any]]
    cells: list[Cell]
    tables: dict[str, Rows]


def plan_study(study: Study, project: Project, first_seed: int = 0) -> Plan:
    """Lay out the grid. A bad setting is refused here, before any cell runs."""
    recipes = {name: _recipe(name, given, project) for name, given in study.models.items()}
    _check_axes(study, recipes)
    read, seeds = _reader(study, project), range(first_seed, first_seed + study.seeds)
    datasets = {OWN_TABLE: {}} if study.datasets is None else study.datasets
    # A study of built-in tables gives the same figures whatever the project's own split is.
    split = (project.split.model_dump() if study.datasets is None else {}) | study.split
    cells, tables = [], {}
    for seed, dataset in product(seeds, datasets):
        table = read(dataset, seed)
        tables[table.fingerprint] = table
        described = table.description
        shared = {"constraint": described.constraint, "pos_label": described.favourable}
        shared |= {"device": project.device, "random_state": seed, **study.settings}
        for (name, given), *values in product(study.models.items(), *study.grid.values()):
            if dataset not in given.get("only_on", datasets):
                continue
            point = dict(zip(study.grid, values, strict=True))
            cell = Cell(
                place={"dataset": dataset, "model": name, **point, "seed": seed},
                table=table.fingerprint,
                draw=_draw(split | datasets[dataset], point, seed),
                estimator=build(recipes[name], f"the study's {name}", **shared | point),
                search=Search.parse(given["tune"], name, "tune") if "tune" in given else None,
                audit=project.audit,
                scored_on=study.scored_on,
                mcc_s=study.mcc_s,
            )
            cells.append(cell)
    return Plan(study, seeds, recipes, cells, tables)


def _recipe(name: str, given: dict[str, Any], project: Project) -> dict[str, Any]:
    """A model with no method of its own extends the project's entry of that name."""
    recipe = {key: value for key, value in given.items() if key not in ("only_on", "tune")}
    if "method" in recipe:
        return recipe
    require_choice("A study's model with no method", name, project.models)
    return project.models[name].recipe | recipe


def _check_axes(study: Study, recipes: dict[str, dict[str, Any]]) -> None:
    for axis in study.grid.keys() & ROW_AXES:
        for value in study.grid[axis]:
            limits = (1, 10**9) if axis == "labels" else (1e-6, 1)
            require_number(f"Each of grid.{axis}", value, *limits, whole=axis == "labels")
    for axis, values in study.grid.items():
        if len(set(map(repr, values))) < len(values):
            raise InputError(f"grid.{axis} holds a value twice: {values}.")
    estimators = [build(recipe, f"the study's {name}") for name, recipe in recipes.items()]
    taken = {key.rpartition("__")[2] for each in estimators for key in each.get_params()}
    for axis in study.grid.keys() - taken - set(ROW_AXES):
        hint = suggestion(axis, [*ROW_AXES, *taken])
        raise InputError(f"grid.{axis} is not a setting of any model in the study.{hint}")


def _reader(study: Study, project: Project) -> Callable[[str, int], Rows]:
    own = cache(project.read_table)

    @cache
    def built_in(settings: DatasetSettings) -> Rows:
        limit = Limit.parse({"constraint": study.constraint} if study.constraint else {}, "study")
        return load_table(project.root, settings, limit)

    def read(name: str, seed: int) -> Rows:
        if study.datasets is None:
            return own()
        require_choice("Each of a study's datasets", name, BUILT_IN)
        generated = {} if BUILT_IN[name].files else {"seed": seed, "rows": study.rows}
        return built_in(DatasetSettings(name=name, **generated))

    return read


def _draw(settings: dict[str, Any], point: dict[str, Any], seed: int) -> Draw:
    """A protocol takes the axes that it has. The project's own split stays, and is thinned."""
    split = SplitSettings.parse(settings, "split")
    axes = {axis: point[axis] for axis in ROW_AXES if axis in point}
    if split.mode == "paper":
        own = {"A": {"labels"}, "B": {"group_share"}, "C": {"labels", "group_share"}}
        moved = {axis: axes.pop(axis) for axis in own[split.protocol] & axes.keys()}
        split = SplitSettings.parse(settings | moved | {"seed": seed}, "split")
    shares = {axis: float(value) for axis, value in axes.items() if axis != "labels"}
    return Draw(split, seed, axes.get("labels"), **shares)
