"""The fitted card: whole points for each cell of each feature, a cutoff, and its table."""

import re
from dataclasses import dataclass, replace
from textwrap import wrap
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.methods.scorecard.features import Feature

MINOR = 0.1  # of the first reason's shortfall. A smaller one, or one under a point, is no reason.
MAX_NAMED = 4  # levels before "any other value"; a longer list would only lengthen the page
BLANK, OTHER, ANY = "(blank)", "any other value", "any value"
WIDTH = 80
RATE_DIGITS = 3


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
    just_below: np.ndarray | None = None  # as `marginal`, of the rows just under the cutoff
    # (lines, 2): the rows and the bad rate of each line of the table. NaN where it is withheld.
    evidence: np.ndarray | None = None

    def probability(self, cells: np.ndarray) -> np.ndarray:
        """(rows,) of the favourable outcome, among the rows with that total."""
        return expit(self.slope * add_up(self.points, cells) + self.intercept)

    def with_evidence(self, features: list[Feature], tallies: list[np.ndarray]) -> Self:
        """Add each bin's rows and bad rate, where five rows or more are behind the figure.

        A feature's tally is (4, cells): the rows, those with an outcome, the weight of those, and
        the weight of the unfavourable ones. Only its sums by bin are kept.
        """
        sums = [
            tally[:, each.cells].sum(axis=1)
            for feature, own, tally in zip(features, self.points, tallies, strict=True)
            for each in bins(feature, own)
        ]
        rows, outcomes, weight, bad = np.reshape(sums, (-1, 4)).T
        rows[(rows > 0) & (rows < MIN_HOLDERS)] = np.nan
        bad_rate = bad / np.where(outcomes >= MIN_HOLDERS, weight, np.nan)
        return replace(self, evidence=np.column_stack([rows.round(), bad_rate.round(RATE_DIGITS)]))

    def fewest_blanks(self, features: list[Feature]) -> int:
        """The training rows of the table's emptiest blank bin; 0 if they were not recorded."""
        table = as_table(features, self)
        rows = table["rows"][table["bin"] == BLANK].fillna(0) if "rows" in table else ()
        return int(min(rows, default=0))

    def reasons(self, cells: np.ndarray, top: int, selected: bool = False) -> np.ndarray:
        """(rows, top): the features furthest below `marginal`, the worst first, and then -1.

        With `selected`, those of the selected rows that are furthest above `just_below`.
        """
        own = by_feature(self.points, cells)
        short = self.marginal[:, None] - own
        if selected:
            short = own - (self.marginal if self.just_below is None else self.just_below)[:, None]
        short = np.where((own.sum(axis=0) >= self.cutoff) == selected, short, 0).T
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


class Bin(NamedTuple):
    """One line of the table."""

    label: str
    points: int
    cells: np.ndarray


def bins(feature: Feature, points: np.ndarray) -> list[Bin]:
    """A feature's lines, with the blank's last; none if it gives no points."""
    if not points.any():
        return []
    cells = np.arange(len(points) - 1)
    if feature.kind == "category":
        found = [
            Bin(_levels(feature, at, height == points[-2]), height, cells[points[:-1] == height])
            for height, at in level_sets(points).items()
        ]
    else:
        runs = np.split(cells, np.flatnonzero(np.diff(points[:-1])) + 1)
        spans = zip(ranges(feature, points), runs, strict=True)
        found = [Bin(_range(feature, span), span.points, run) for span, run in spans]
    return [*found, Bin(BLANK, int(points[-1]), np.array([len(cells)]))]


def as_table(features: list[Feature], card: Card) -> pd.DataFrame:
    """One row for each bin of each feature that gives any points."""
    lines = [
        (feature.name, each.label, each.points)
        for feature, own in zip(features, card.points, strict=True)
        for each in bins(feature, own)
    ]
    table = pd.DataFrame(lines, columns=["feature", "bin", "points"])
    if card.evidence is not None:
        table["rows"] = pd.array(card.evidence[:, 0], dtype="Int64")
        table["bad_rate"] = card.evidence[:, 1]
    return table.astype({"feature": "str", "bin": "str", "points": "int64"})


def details(feature: Feature, points: np.ndarray) -> np.ndarray:
    """(cells,) what to tell a person whose value is there, such as "income is under 32,000"."""
    said = np.full(len(points), "blank", dtype=object)
    if feature.kind == "category":
        said[:-1] = [*feature.levels, "a rare or new value"]
    else:
        for each in bins(feature, points)[:-1]:
            said[each.cells] = "not blank" if each.label == ANY else each.label
    return f"{feature.name} is " + said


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
        return ANY
    if feature.is_yes_or_no:
        return "yes" if span.high is None else "no"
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
        for line in own.to_dict("records"):
            first, rest = f"{line['points']:6}  ", " " * 8
            text = f"{line['bin']}{_evidence(line.get('rows'), line.get('bad_rate'))}"
            lines += wrap(text, WIDTH, initial_indent=first, subsequent_indent=rest)
    return "\n".join(lines)


def _evidence(rows: int | None, bad_rate: float | None) -> str:
    if pd.isna(rows):
        return ""
    return f"  [{rows:,} rows]" if pd.isna(bad_rate) else f"  [{rows:,} rows, {bad_rate:.1%} bad]"
