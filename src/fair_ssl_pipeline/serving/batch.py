"""Score a file a part at a time, so that memory does not grow with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.reading import read_in_parts
from fair_ssl_pipeline.data.writing import csv_writer
from fair_ssl_pipeline.errors import DataWarning
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.serving.model import MAIN_COLUMNS, Decider

SAMPLE_ROWS = 50_000  # tell a share to within half a point, and screening looks for far more
_NAMED = 10  # unseen values of a column; a warning names fewer


@dataclass
class ScoredFile:
    """What a file held, for the checks that need all of it."""

    rows: int = 0
    undecided: int = 0  # rows whose every feature is blank
    warnings: list[DataWarning] = field(default_factory=list)
    unseen: dict[str, list[str]] = field(default_factory=dict)
    sample: pd.DataFrame = field(default_factory=pd.DataFrame)  # at random, or else every row

    def add(self, part: pd.DataFrame, unseen: dict[str, list[str]]) -> None:
        """Take in the file's next rows."""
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


def score_into(
    output: Path, file: Path, decider: Decider, version: int, **layout: Any
) -> ScoredFile:
    """Write the decisions on `file`, which is read as the training table was but for `layout`."""
    description, passes = decider.description.model_copy(update=layout), []

    def work(parts: Iterator[pd.DataFrame]) -> None:
        passes.append(scored := ScoredFile())
        with csv_writer(output) as write:
            for part in parts:
                decided = decider.decide(part)
                after = len(MAIN_COLUMNS) + (description.id in part)
                decided.insert(after, "model_version", version, allow_duplicates=True)
                write(decided)
                scored.undecided += int(decided.iloc[:, after - len(MAIN_COLUMNS)].isna().sum())
                scored.add(part, decider.unseen_levels(part))
                doing(f"Scoring, with {scored.rows:,} rows done")

    warnings = read_in_parts(file, description, work, with_groups=decider.group_aware)
    passes[-1].warnings = warnings
    return passes[-1]
