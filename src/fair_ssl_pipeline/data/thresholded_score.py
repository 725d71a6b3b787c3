"""A column of scores read as decisions, by a cutoff that gives no person's score away."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.frequency import SortedValues, total
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.errors import InputError


@dataclass(frozen=True, eq=False)
class ThresholdedScore:
    """A column of scores, and where its favourable side begins."""

    column: str
    values: np.ndarray
    cutoff: float | None = None  # None is the median
    lower_is_better: bool = False
    people: pd.Series | None = None  # behind each row; a blank is a person
    counts: np.ndarray | None = None  # of the people who share each row
    is_decile: bool = False  # whether the user gave no cutoff, and this is one of `deciles`

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", np.asarray(self.values, dtype=float))
        if not (len(self.values) and np.isfinite(self.values).all()):
            raise InputError(
                "The score {column!r} needs a finite number in every row. "
                "Fill in the others, or leave those rows out.",
                code="score_not_finite",
                column=self.column,
            )

    @cached_property
    def _median(self) -> float:
        return SortedValues(self.values, self.counts).median

    @cached_property
    def edge(self) -> float:
        """The cutoff, or else the median as it may be shown."""
        if self.cutoff is not None:
            return float(self.cutoff)
        return self.public(self._median, -1 if self.lower_is_better else 1)

    @property
    def deciles(self) -> list[Self]:
        """The score cut as near to each tenth of the people as its ties allow, from the lowest."""
        values, codes = np.unique(self.values, return_inverse=True)
        if len(values) < 2:
            return []
        *below, people = np.bincount(codes, self.counts).cumsum()
        places = np.array([np.abs(below - people * tenth / 10).argmin() for tenth in range(1, 10)])
        # Beside the tables at the median, a cut that is a few people away would single them out.
        median = np.searchsorted(values, replace(self, cutoff=None).lowest_high) - 1
        if 0 <= median < len(below):
            places[np.abs(np.take(below, places) - below[median]) < MIN_HOLDERS] = median
        cutoffs = (self.public(float(values[at + 1]), -1) for at in np.unique(places))
        return [replace(self, cutoff=each, is_decile=True) for each in cutoffs]

    @property
    def as_given(self) -> Self:
        """The score at the user's cutoff, or with none at its median."""
        return replace(self, cutoff=None, is_decile=False) if self.is_decile else self

    def public(self, value: float, side: int) -> float:
        """The value or, if it is the score of a few people, a round number just beside it.

        No score lies between the two. `side` is 1 for a number above, and -1 for one below.
        """
        holders = total(has_value := self.values == value, self.counts)
        if self.people is not None:
            ids = self.people[has_value]
            holders = ids.nunique() + ids.isna().sum()
        if not 0 < holders < MIN_HOLDERS:
            return value
        gaps = side * (self.values - value)
        gap = gaps[gaps > 0].min() if (gaps > 0).any() else 1.0
        return round(float(value + side * gap / 2), int(np.ceil(-np.log10(gap / 2))))

    @property
    def lowest_high(self) -> float:
        """The least score that counts as high. The median itself is on neither good side."""
        is_strict = self.cutoff is None and not self.lower_is_better
        return float(np.nextafter(self.edge, np.inf)) if is_strict else self.edge

    @property
    def selected(self) -> np.ndarray:
        """A mask of the rows on the favourable side."""
        return (self.values >= self.lowest_high) != self.lower_is_better

    @property
    def side(self) -> str:
        """The favourable side, in words."""
        edge = f"{self.edge:.12g}"
        if self.cutoff is None:
            way = "below" if self.lower_is_better else "above"
            about = "" if self.edge == self._median else "about "
            return f"{self.column} is {way} its median, {about}{edge}"
        return f"{self.column} is " + (
            f"under {edge}" if self.lower_is_better else f"{edge} or more"
        )
