"""A cell is one model on one split with one seed. Its result is one small JSON file."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from fair_ssl_pipeline import moved
from fair_ssl_pipeline.data.dataset import Dataset, digest
from fair_ssl_pipeline.errors import InputError, Setting
from fair_ssl_pipeline.files import atomic_path
from fair_ssl_pipeline.lifecycle.config import AuditSettings, CglSettings, ModelEntry, SplitSettings
from fair_ssl_pipeline.lifecycle.fitting import (
    CompletedGroups,
    Job,
    build,
    complete,
    describe,
    expected_audit,
    needs_group_model,
)
from fair_ssl_pipeline.lifecycle.study_config import SearchSettings
from fair_ssl_pipeline.lifecycle.tables import SplitDataset, split_table

# Change it with any default that no setting shows, which makes every cell run again. One method's
# or one preset's cells run again when its estimator's `_revision` rises.
RESULTS_VERSION = "0.1.0"
FORMAT_VERSION = 1  # of a stored result


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """An unfitted entry of `models`, with the project's settings that bear on its figures.

    `shared` is what `build` offers each estimator in it.
    """

    name: str
    entry: ModelEntry
    shared: dict[str, Any]
    cgl: CglSettings = field(default_factory=CglSettings)
    audit: AuditSettings = field(default_factory=AuditSettings)

    @property
    def seed(self) -> int:
        """The seed of every random choice in the fit."""
        return self.shared["random_state"]

    def build(self) -> Any:
        """A new, unfitted estimator."""
        return build(self.entry.recipe, f"models.{self.name}", **self.shared)

    def parts(self) -> list[Any]:
        """The unfitted estimator, and the values of its settings at any depth."""
        estimator = self.build()
        return [estimator, *estimator.get_params().values()]

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """The same model with other values for some settings."""
        return replace(self, entry=ModelEntry(**self.entry.model_dump() | dict(settings)))

    @cached_property
    def key(self) -> str:
        """Equal for models that fit and score alike, whatever their names."""
        estimator = self.build()
        settings = json.dumps(describe(estimator), sort_keys=True, default=repr)
        scoring: list[Any] = [self.audit.min_group_size, self.audit.confidence]
        # A later setting enters only when it is off its default, so that stored keys stay valid.
        if self.audit.judge_intersections:
            scoring.append("intersections")
        if self.audit.blanks not in ("unknown", "either"):
            scoring.append(self.audit.blanks)
        scoring += [
            f"revision {n}" for each in self.parts() if (n := getattr(each, "_revision", 0))
        ]
        code = RESULTS_VERSION, moved.first_module(type(estimator))
        return digest(code, settings, self.seed, self.cgl.model_dump(), scoring)


def jobs_for(members: Sequence[tuple[ModelSpec, Dataset, Dataset]]) -> list[Job]:
    """What `fit_models` takes for each (model, training rows, rows that it will decide on).

    Blank groups are completed as a run completes them, once for each set of training rows.
    """
    completions: dict[tuple[int, int], CompletedGroups] = {}
    jobs = []
    for model, train, decided in members:
        estimator, completed = model.build(), None
        has_blanks = any(rows.s.isna().any(axis=None) for rows in (train, decided))
        has_own = getattr(estimator, "group_classifier", None) is not None
        if has_blanks and not has_own and needs_group_model(estimator, train):
            if (key := (id(train), model.seed)) not in completions:
                run = {name: model.shared[name] for name in ("random_state", "device")}
                classifier = build(model.cgl.recipe, "cgl.group_classifier", **run)
                completions[key] = complete(classifier, model.cgl.strategy, train, model.seed)[0]
            completed = completions[key]
        aim = expected_audit(train, model.audit.requirement(train))
        jobs.append(Job(model.name, model.entry, estimator, train, completed, aim))
    return jobs


@dataclass(frozen=True)
class MaskedSplit:
    """A split, and how much of what its training rows know is kept."""

    split: SplitSettings
    seed: int
    labels: int | None = None
    label_share: float = 1.0
    group_share: float = 1.0

    def sides(self, table: Dataset) -> SplitDataset:
        """Split the table, and blank outcomes and groups. A smaller share is part of a larger."""
        sides = split_table(table, self.split)
        train, rng = sides.train, np.random.default_rng(self.seed)
        labeled = rng.permutation(np.flatnonzero(train.y.notna()))
        grouped = rng.permutation(np.flatnonzero(train.s.notna().any(axis=1)))
        labels = round(self.label_share * (self.labels or len(labeled)))
        if labels > len(labeled):
            raise InputError(
                "{setting} is {labels:,}, but {available:,} training rows have one.",
                code="too_many_labels_asked",
                setting=Setting("labels"),
                labels=labels,
                available=len(labeled),
            )
        hidden = {train.description.target: labeled[labels:]} | dict.fromkeys(
            train.description.sensitive, grouped[round(self.group_share * len(grouped)) :]
        )
        index = train.table.index
        blanked = {name: train.table[name].mask(index.isin(rows)) for name, rows in hidden.items()}
        return sides._replace(train=replace(train, table=train.table.assign(**blanked)))


@dataclass(frozen=True, eq=False)
class Cell:
    """Everything that decides one result, and the `place` in the grid that shows it."""

    place: dict[str, Any]
    table: str  # its fingerprint
    masked: MaskedSplit
    model: ModelSpec
    search: SearchSettings | None
    scored_on: str
    mcc_s: bool

    @cached_property
    def key(self) -> str:
        """Equal for cells that compute the same thing, in whichever study."""
        masked = vars(self.masked) | {"split": self.masked.split.model_dump()}
        search = self.search and self.search.model_dump()
        return digest(self.model.key, self.table, masked, search, self.scored_on, self.mcc_s)


@dataclass(frozen=True)
class CellResult:
    """A cell's figures, or else the `problem` that left it without any."""

    figures: dict[str, float] = field(default_factory=dict)
    problem: str = ""
    cpu_seconds: float = 0.0


@dataclass(frozen=True)
class CellStore:
    """A folder with one file for each result, named by its cell's key."""

    folder: Path

    def save(self, key: str, result: CellResult) -> None:
        """Write atomically."""
        with atomic_path(self.folder / f"{key}.json") as scratch:
            stored = {"format_version": FORMAT_VERSION, **asdict(result)}
            scratch.write_text(json.dumps(stored), encoding="utf-8")

    def load(self, key: str) -> CellResult | None:
        """None when the file is missing, damaged or of another format: the cell then runs again."""
        try:
            stored = json.loads((self.folder / f"{key}.json").read_bytes())
            return CellResult(**stored) if stored.pop("format_version") == FORMAT_VERSION else None
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            return None

    def finished(self, keys: Iterable[str]) -> dict[str, CellResult]:
        """The stored results that have figures. A cell that failed is tried again."""
        return {key: found for key in keys if (found := self.load(key)) and not found.problem}
