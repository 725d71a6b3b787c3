"""The fitted card: whole points for each cell of each feature, a cutoff, and its table."""

import re
from dataclasses import dataclass
from textwrap import wrap
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from fair_ssl_pipeline.methods.scorecard.features import Feature

MINOR = 0.1  # of the first reason's shortfall. A smaller one, or one under a point, is no reason.
MAX_NAMED = 4  # levels before "any other value"; a longer list would only lengthen the page
BLANK, OTHER = "(blank)", "any other value"
WIDTH = 80


@dataclass(frozen=True, eq=False)
class Card:
    """Decide favourably when a row's points add up to the cutoff or more."""

    points: list[np.ndarray]  # for each feature, (cells,) from 0; all 0 where it is not used
    cutoff: int
    marginal: np.ndarray  # (features,) mean points of the training rows just above the cutoff
    slope: float  # with `intercept`, turns a total into the log odds of the favourable outcome
    intercept: float
    gap: float  # estimated on the training rows
    selection_rate: float  # the same
    ratio: float | None  # the same, of the selection rates; None without `min_ratio`
    recall: float | None = None  # the same; None without `min_recall`
    min_ratio: float | None = None  # that it aims at, which "auto" sets above the user's

    def probability(self, cells: np.ndarray) -> np.ndarray:
        """(rows,) of the favourable outcome, among the rows with that total."""
        return expit(self.slope * add_up(self.points, cells) + self.intercept)

    def reasons(self, cells: np.ndarray, top: int) -> np.ndarray:
        """(rows, top): the features furthest below `marginal`, the worst first, and then -1."""
        own = by_feature(self.points, cells)
        short = np.where(own.sum(axis=0) < self.cutoff, self.marginal[:, None] - own, 0).T
        short = np.pad(short, [(0, 0), (0, max(top - len(own), 0))])
        worst = np.argsort(-short, axis=1, kind="stable")[:, :top]
        short = np.take_along_axis(short, worst, axis=1)
        is_principal = short >= np.maximum(MINOR * short[:, :1], 1)
        is_principal[:, 0] = short[:, 0] > 0
        return np.where(is_principal, worst, -1)


def by_feature(points: list[np.ndarray], cells: np.ndarray) -> np.ndarray:
    """(features, rows) the points of each row's cells."""
    return np.array([own.take(at) for own, at in zip(points, cells, strict=True)])


def add_up(points: list[np.ndarray], cells: np.ndarray) -> np.ndarray:
    """(rows,) the sum over the features."""
    total = np.zeros(cells.shape[1], dtype=points[0].dtype)
    for own, at in zip(points, cells, strict=True):
        if own.any():
            total += own.take(at)
    return total


class Range(NamedTuple):
    """From `low` to under `high`. None is no limit."""

    low: float | None
    high: float | None
    points: int


def ranges(feature: Feature, points: np.ndarray) -> list[Range]:
    """The bins of a number or a date, from the lowest, without the blank's."""
    edges = np.flatnonzero(np.diff(points[:-1]))
    cuts = feature.cuts[edges].tolist()
    heights = points[[0, *(edges + 1)]].tolist()
    return list(map(Range, [None, *cuts], [*cuts, None], heights))


def level_sets(points: np.ndarray) -> dict[int, list[int]]:
    """For each number of points that a category gives, the most first, the levels that get it."""
    heights = np.unique(points[:-1])[::-1].tolist()
    return {height: np.flatnonzero(points[:-2] == height).tolist() for height in heights}


def day(days: float) -> str:
    """A count of days since 1970 as its ISO date."""
    return str(np.datetime64(int(days), "D"))


def as_table(features: list[Feature], points: list[np.ndarray]) -> pd.DataFrame:
    """One row for each bin of each feature that gives any points."""
    lines = []
    for feature, own in zip(features, points, strict=True):
        if not own.any():
            continue
        if feature.kind == "category":
            sets = level_sets(own).items()
            bins = [(_levels(feature, at, height == own[-2]), height) for height, at in sets]
        else:
            bins = [(_range(feature, each), each.points) for each in ranges(feature, own)]
        lines += [(feature.name, *line) for line in [*bins, (BLANK, own[-1])]]
    table = pd.DataFrame(lines, columns=["feature", "bin", "points"])
    return table.astype({"feature": "str", "bin": "str", "points": "int64"})


def _levels(feature: Feature, at: list[int], has_others: bool) -> str:
    names = ", ".join(_quoted(feature.levels[each]) for each in at)
    if not has_others:
        return names
    return f"{names}, or {OTHER}" if 0 < len(at) <= MAX_NAMED else OTHER


def _quoted(level: str) -> str:
    """In quotes where it could be taken for two levels, or for one of the table's own words."""
    is_plain = not re.search('[,"]', level) and level != BLANK and OTHER not in level
    return level if is_plain else '"' + level.replace('"', '""') + '"'


def _range(feature: Feature, span: Range) -> str:
    if span.low is None and span.high is None:
        return "any value"
    if feature.kind == "flag":
        return str(span.high is None)
    if feature.kind == "date":
        low, high = (None if each is None else day(each) for each in span[:2])
        if low and high:
            return f"{low} to before {high}"
        return f"before {high}" if high else f"{low} or later"
    unit = " days" if feature.kind == "duration" else ""
    low, high = (None if each is None else f"{each:,}".removesuffix(".0") for each in span[:2])
    if low and high:
        return f"{low} to under {high}{unit}"
    return f"under {high}{unit}" if high else f"{low}{unit} or more"


def as_text(table: pd.DataFrame, cutoff: int, label: str) -> str:
    """`as_table`'s result as lines to print."""
    lines = [f"Decide {label!r} when the points add up to {cutoff} or more."]
    for name, own in table.groupby("feature", sort=False):
        lines.append(str(name))
        for text, points in zip(own["bin"], own["points"], strict=True):
            lines += wrap(text, WIDTH, initial_indent=f"{points:6}  ", subsequent_indent=" " * 8)
    return "\n".join(lines)
