"""What a rate counts, and which rates each constraint compares between groups.

To audit another metric, add its `Measure` and an entry in `CONSTRAINTS`.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from fair_ssl_pipeline.sample import UNKNOWN

MAX_CLASSES = 20


class DecidedRows(Protocol):
    """Coded outcomes and decisions. With two classes, 1 is the favourable label."""

    @property
    def y(self) -> np.ndarray:
        """The outcomes, or UNKNOWN."""

    @property
    def decided(self) -> np.ndarray:
        """The decisions."""


class Event(NamedTuple):
    """That a row's decision or outcome is some class. A blank is none."""

    column: str  # "decided" or "y"
    code: int
    at_least: bool = False  # whether better grades count too

    def holds(self, rows: DecidedRows) -> np.ndarray:
        """A mask of the rows where it is so."""
        codes = getattr(rows, self.column)
        return codes >= self.code if self.at_least else codes == self.code


class Measure(NamedTuple):
    """A value for each row, and a mask. A group's rate is the mean value of its masked rows."""

    name: str  # as audit.json and a monitor's state store it
    counted: Event  # the value is 1 where this holds, and 0 elsewhere
    among: tuple[Event, ...] = ()  # the mask is where all of these hold
    title: str = ""  # in a sentence; the report words a label's rate itself

    def values(self, rows: DecidedRows) -> np.ndarray:
        """Each row's value."""
        return self.counted.holds(rows).astype(np.int8)

    def mask(self, rows: DecidedRows) -> np.ndarray:
        """The rows that are known to enter the rate."""
        mask = rows.y != UNKNOWN if self.needs_outcome else np.ones(rows.y.shape, dtype=bool)
        for event in self.among:
            mask &= event.holds(rows)
        return mask

    @property
    def needs_outcome(self) -> bool:
        """Whether a row with a blank outcome has no known part in the rate."""
        return any(event.column == "y" for event in (self.counted, *self.among))

    @property
    def outcome(self) -> int | None:
        """The outcome that the mask asks for, if any."""
        return next((event.code for event in self.among if event.column == "y"), None)


class Cells(NamedTuple):
    """A measure on the (outcome, decision) axes of a `metrics.count` table."""

    outcomes: np.ndarray  # the codes that its mask admits, UNKNOWN among them if it needs none
    hits: np.ndarray  # (outcomes, decisions): masked, with the value 1
    masked: np.ndarray  # (outcomes, decisions)


class _Grid(NamedTuple):
    y: np.ndarray
    decided: np.ndarray


@cache
def cells_of(measure: Measure, n_classes: int) -> Cells:
    """Apply a measure to every pair of an outcome and a decision."""
    outcomes = np.append(np.arange(n_classes), UNKNOWN)
    grid = _Grid(*np.meshgrid(outcomes, np.arange(n_classes), indexing="ij"))
    masked = measure.mask(grid)
    admitted = masked.any(axis=1)
    hits = masked & measure.counted.holds(grid)
    return Cells(outcomes[admitted], hits[admitted], masked[admitted])


SELECTED = Event("decided", 1)
GOOD_OUTCOME, BAD_OUTCOME = Event("y", 1), Event("y", 0)

SELECTION_RATE = Measure("selection_rate", SELECTED, title="selection rate")
TRUE_POSITIVE_RATE = Measure("true_positive_rate", SELECTED, (GOOD_OUTCOME,), "true-positive rate")
FALSE_POSITIVE_RATE = Measure(
    "false_positive_rate", SELECTED, (BAD_OUTCOME,), "false-positive rate"
)
# Every audit of two classes shows these for each group, whatever it judges.
SHOWN_RATES = (SELECTION_RATE, TRUE_POSITIVE_RATE, FALSE_POSITIVE_RATE)


def label_rate(decision: Event, outcome: int | None = None) -> Measure:
    """With more than two classes, the rate of a decision among all rows or those of an outcome."""
    name = f"d{'>=' if decision.at_least else '='}{decision.code}"
    if outcome is None:
        return Measure(name, decision)
    return Measure(f"{name}|y={outcome}", decision, (Event("y", outcome),))


class Constraint(NamedTuple):
    """The rates that must be alike in every group, and how a report says so."""

    measures: tuple[Measure, ...]  # with two classes
    compared: str  # follows "the gap in"
    meaning: str
    # With more classes: from a label's code and their number, the outcomes among which that label's
    # rate is compared, where None is all rows. Without it, the constraint takes only two classes.
    label_outcomes: Callable[[int, int], Iterable[int | None]] | None = None
    is_symmetric: bool = False  # whether the gap is the same whichever label is the favourable one


CONSTRAINTS = {
    "demographic_parity": Constraint(
        (SELECTION_RATE,),
        "selection rates",
        "every group should receive the favourable decision about equally often.",
        lambda label, n_classes: [None],
        is_symmetric=True,
    ),
    "equal_opportunity": Constraint(
        (TRUE_POSITIVE_RATE,),
        "true-positive rates",
        "among people whose outcome was favourable, every group should receive the favourable "
        "decision about equally often.",
        lambda label, n_classes: [label],
    ),
    "equalized_odds": Constraint(
        (TRUE_POSITIVE_RATE, FALSE_POSITIVE_RATE),
        "true- or false-positive rates",
        "among people with the same outcome, every group should receive the favourable decision "
        "about equally often.",
        lambda label, n_classes: range(n_classes),
        is_symmetric=True,
    ),
}


def names_of(measures: Iterable[Measure]) -> tuple[str, ...]:
    """The names under which these measures are stored."""
    return tuple(measure.name for measure in measures)


def measure_named(name: str) -> Measure:
    """The measure that was stored under this name."""
    of_two_classes = {m.name: m for each in CONSTRAINTS.values() for m in each.measures}
    return of_two_classes.get(name) or _label_rates()[name]


@cache
def _label_rates() -> dict[str, Measure]:
    codes = range(MAX_CLASSES)
    decisions = [Event("decided", code, at_least) for code in codes for at_least in (False, True)]
    rates = [label_rate(decision, outcome) for decision in decisions for outcome in (None, *codes)]
    return {rate.name: rate for rate in rates}
