"""Score rows a part at a time, so that memory does not grow with their number."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.embedding.columns import NO_FILES, Storage
from fair_ssl_pipeline.data.reader.reading import read_in_parts
from fair_ssl_pipeline.data.reader.sources import frames_of
from fair_ssl_pipeline.data.writing import csv_writer
from fair_ssl_pipeline.errors import DataWarning
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.serving.model import MAIN_COLUMNS, Decider

SAMPLE_ROWS = 50_000  # tell a share to within half a point, and screening looks for far more
_NAMED = 10  # unseen values of a column; a warning names fewer

# Opens a place for the decisions, afresh each time, and gives the function that adds a part to it.
Sink = Callable[[], AbstractContextManager[Callable[[pd.DataFrame], None]]]


@dataclass
class ScoredRows:
    """What the rows held, for the checks that need all of them."""

    rows: int = 0
    undecided: int = 0  # rows whose every feature is blank
    warnings: list[DataWarning] = field(default_factory=list)
    unseen: dict[str, list[str]] = field(default_factory=dict)
    sample: pd.DataFrame = field(default_factory=pd.DataFrame)  # at random, or else every row

    def add(self, part: pd.DataFrame, unseen: dict[str, list[str]]) -> None:
        """Take in the next rows."""
        for name, values in unseen.items():
            self.unseen[name] = sorted({*self.unseen.get(name, ()), *values})[:_NAMED]
        rng, total = np.random.default_rng(self.rows), self.rows + len(part)
        size = min(total, SAMPLE_ROWS)
        new = rng.hypergeometric(len(part), self.rows, size)
        drawn = [
            rows.iloc[np.sort(rng.choice(len(rows), count, replace=False))]
            for rows, count in ((self.sample, size - new), (part, new))
            if count
        ]
        self.sample, self.rows = pd.concat(drawn) if drawn else part, total


@dataclass(eq=False)
class Predictions:
    """A model's decisions on a file or on a catalog entry's frames, made as they are saved."""

    source: Any
    decider: Decider
    version: int
    layout: dict[str, Any] = field(default_factory=dict)  # settings that a file may change
    check: Callable[[ScoredRows], None] = lambda scored: None  # may refuse, before anything is kept
    tell: Callable[[str], None] = lambda message: None
    tables: tuple[Path, ...] = ()  # files that the decisions must not replace
    storage: Storage = NO_FILES
    rows: int = 0

    def to_csv(self, path: Path) -> None:
        """Write the decisions."""
        self._score(lambda: csv_writer(path))

    def as_frame(self) -> pd.DataFrame:
        """All decisions at once."""
        parts: list[pd.DataFrame] = []

        @contextmanager
        def collecting() -> Iterator[Callable[[pd.DataFrame], None]]:
            parts.clear()
            yield parts.append

        self._score(collecting)
        return pd.concat(parts, ignore_index=True)

    def announce(self, place: str) -> None:
        """Say where the decisions went."""
        self.tell(f"Version {self.version} scored {self.rows:,} rows: {place}")

    def _score(self, sink: Sink) -> None:
        decider, passes = self.decider, []
        description = decider.description.model_copy(update=self.layout)

        def work(parts: Iterator[pd.DataFrame]) -> None:
            passes.append(scored := ScoredRows())
            with sink() as write:
                for part in parts:
                    decided, first = decider.decide(part, self.storage), int(description.id in part)
                    after = first + len(MAIN_COLUMNS)
                    decided.insert(after, "model_version", self.version, allow_duplicates=True)
                    write(decided)
                    scored.undecided += int(decided.iloc[:, first].isna().sum())
                    scored.add(part, decider.unseen_levels(part))
                    doing(f"Scoring, with {scored.rows:,} rows done")

        warnings: list[DataWarning] = []

        def read(frame: pd.DataFrame) -> pd.DataFrame:
            rows = decider.read(frame, **self.layout)
            warnings.extend(each for each in rows.problems if each not in warnings)
            return rows.table

        if isinstance(self.source, Path):
            aware = decider.group_aware
            warnings = read_in_parts(self.source, description, work, with_groups=aware)
        else:
            work(map(read, frames_of(self.source, "rows_to_score")))
        passes[-1].warnings, self.rows = warnings, passes[-1].rows
        self.check(passes[-1])
