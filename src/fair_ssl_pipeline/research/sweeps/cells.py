"""A cell is one model on one split with one seed. Its outcome is one small JSON file."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fair_ssl_pipeline.data.rows import Rows, digest
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path
from fair_ssl_pipeline.research.sweeps.models import Model
from fair_ssl_pipeline.workflow.config import SplitSettings
from fair_ssl_pipeline.workflow.study_config import Search
from fair_ssl_pipeline.workflow.tables import Sides, split_table

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Draw:
    """A split, and how much of what its training rows know is kept."""

    split: SplitSettings
    seed: int
    labels: int | None = None
    label_share: float = 1.0
    group_share: float = 1.0

    def sides(self, table: Rows) -> Sides:
        """Split the table, and blank outcomes and groups. A smaller share is part of a larger."""
        sides = split_table(table, self.split)
        train, rng = sides.train, np.random.default_rng(self.seed)
        labeled = rng.permutation(np.flatnonzero(train.y.notna()))
        grouped = rng.permutation(np.flatnonzero(train.s.notna().any(axis=1)))
        labels = round(self.label_share * (self.labels or len(labeled)))
        if labels > len(labeled):
            raise InputError(f"labels is {labels:,}, but {len(labeled):,} training rows have one.")
        hidden = {train.description.target: labeled[labels:]} | dict.fromkeys(
            train.description.sensitive, grouped[round(self.group_share * len(grouped)) :]
        )
        index = train.table.index
        blanked = {name: train.table[name].mask(index.isin(rows)) for name, rows in hidden.items()}
        return sides._replace(train=replace(train, table=train.table.assign(**blanked)))


@dataclass(frozen=True, eq=False)
class Cell:
    """Everything that decides one outcome, and the `place` in the grid that shows it."""

    place: dict[str, Any]
    table: str  # its fingerprint
    draw: Draw
    model: Model
    search: Search | None
    scored_on: str
    mcc_s: bool

    @cached_property
    def key(self) -> str:
        """Equal for cells that compute the same thing, in whichever study."""
        draw = vars(self.draw) | {"split": self.draw.split.model_dump()}
        search = self.search and self.search.model_dump()
        return digest(self.model.key, self.table, draw, search, self.scored_on, self.mcc_s)


@dataclass(frozen=True)
class Outcome:
    """A cell's figures, or else the `problem` that left it without any."""

    figures: dict[str, float] = field(default_factory=dict)
    problem: str = ""
    cpu_seconds: float = 0.0


@dataclass(frozen=True)
class CellStore:
    """A folder with one file for each outcome, named by its cell's key."""

    folder: Path

    def save(self, key: str, outcome: Outcome) -> None:
        """Write atomically."""
        with atomic_path(self.folder / f"{key}.json") as scratch:
            stored = {"format_version": FORMAT_VERSION, **asdict(outcome)}
            scratch.write_text(json.dumps(stored), encoding="utf-8")

    def load(self, key: str) -> Outcome | None:
        """None when the file is missing, damaged or of another format: the cell then runs again."""
        try:
            stored = json.loads((self.folder / f"{key}.json").read_bytes())
            return Outcome(**stored) if stored.pop("format_version") == FORMAT_VERSION else None
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            return None
