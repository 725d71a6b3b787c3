"""A change detector for each comparison that a requirement asks for, and the alarms they raise.

An alarm stays on until the latest batches show every comparison that raised it to be within the
limit, or until a person clears it. Either way it is kept on record, and the detectors restart.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Literal, NamedTuple, Self

import numpy as np

from fair_ssl_pipeline.auditing.monitoring import performance
from fair_ssl_pipeline.auditing.monitoring.sequential_test import (
    EValues,
    NullHypothesis,
    RateStream,
    change_point,
    e_values,
    e_values_above,
    log_threshold,
    shiryaev_roberts,
)
from fair_ssl_pipeline.auditing.monitoring.tally import ROWS, Tally, has_blanks
from fair_ssl_pipeline.core.measure import Measure, measure_named
from fair_ssl_pipeline.core.requirement import BASES, Requirement

PERFORMANCE = "performance_margin"
# A batch with so many times fewer of a decision than at the alarm may be a broken export.
_TIMES_FEWER = 10
_PAIRS_AT_ONCE = 128  # bounds the memory that a column with many groups takes


class Comparison(NamedTuple):
    """One way to break the requirement: `higher` gets too much more of a rate than `lower`."""

    column: str
    rate: str  # a measure's name
    limit: str  # "max_gap" or "min_ratio"; or PERFORMANCE, which has no column and no groups
    higher: str
    lower: str

    @property
    def groups(self) -> tuple[str, str]:
        """The higher group and the lower."""
        return self.higher, self.lower


class Crossing(NamedTuple):
    """A detector that has crossed the threshold, at its highest."""

    comparison: Comparison
    log_statistic: float
    batch: int


@dataclass(frozen=True, eq=False)
class RateSeries:
    """One rate in one column, batch by batch."""

    column: str
    measure: Measure
    groups: list[str]
    has_blanks: bool
    moments: list[np.ndarray]  # `rate_moments` by each estimate; the first is the one shown
    of_new_people: list[np.ndarray] | None = None  # the same, if anyone has returned

    @cached_property
    def streams(self) -> list[RateStream]:
        """The moments as the test takes them."""
        return [RateStream.of(each) for each in self.moments]

    @cached_property
    def _new_streams(self) -> list[RateStream]:
        return [RateStream.of(each) for each in self.of_new_people or ()]

    def tested(self, test: Callable[[RateStream], EValues], batches: slice) -> list[EValues]:
        """By each estimate."""
        of_all = [test(each.during(batches)) for each in self.streams]
        of_new = (test(each.during(batches)) for each in self._new_streams)
        return [e._replace(first=whole) for e, whole in zip(of_new, of_all, strict=False)] or of_all

    def e_values(
        self, higher: np.ndarray, lower: np.ndarray, null: NullHypothesis, batches: slice
    ) -> list[EValues]:
        """For these pairs, by each estimate."""
        return self.tested(lambda stream: e_values(stream, higher, lower, null), batches)

    def log_statistic(
        self, higher: np.ndarray, lower: np.ndarray, null: NullHypothesis, batches: slice
    ) -> np.ndarray:
        """(batches, pairs): the least of the estimates' detectors, since all must reject."""
        by_estimate = self.e_values(higher, lower, null, batches)
        return np.min([shiryaev_roberts(each) for each in by_estimate], axis=0)


def pairs(groups: Sequence[int] | np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every ordered pair of these groups, a few at a time."""
    higher, lower = np.asarray(groups, dtype=int)[np.argwhere(np.eye(len(groups)) == 0).T]
    for start in range(0, len(higher), _PAIRS_AT_ONCE):
        yield higher[start : start + _PAIRS_AT_ONCE], lower[start : start + _PAIRS_AT_ONCE]


class Detector:
    """The tests of one requirement on the batches so far."""

    def __init__(
        self,
        requirement: Requirement,
        tallies: Mapping[str, Tally],
        margin: float | None = None,
        expected: Sequence[performance.Expected | None] = (),
    ) -> None:
        self.requirement, self.tallies, self.margin = requirement, tallies, margin
        self._expected = expected
        self._series: dict[tuple[str, Measure], RateSeries] = {}
        # For each limit that is set: its null hypothesis, and the rates that it is about.
        self.nulls: dict[str, tuple[NullHypothesis, tuple[Measure, ...]]] = {}
        if (gap := requirement.max_gap) is not None:
            self.nulls["max_gap"] = NullHypothesis(limit=gap), requirement.gap_measures
        if ratio := requirement.min_ratio:
            self.nulls["min_ratio"] = NullHypothesis(high=ratio), requirement.selection_measures

    def series(self, column: str, measure: Measure) -> RateSeries:
        """One rate in one column, by the estimates that the requirement's `blanks` asks for."""
        if (column, measure) not in self._series:
            tally = self.tallies[column]
            blanks = has_blanks(tally.sums, measure)
            estimates = BASES[self.requirement.basis(blanks)]
            moments, of_new = [tally.moments(measure, each) for each in estimates], None
            if tally.has_returning_people:
                of_new = [tally.moments(measure, each, is_new=True) for each in estimates]
            self._series[column, measure] = RateSeries(
                column, measure, tally.groups, blanks, moments, of_new
            )
        return self._series[column, measure]

    @cached_property
    def error_rates(self) -> dict[str, tuple[RateSeries, performance.Reference]]:
        """By name, each rate of error among everyone, and its reference. They need outcomes."""
        tally = next(iter(self.tallies.values()), None)
        if self.margin is None or self.requirement.labels or tally is None:
            return {}
        everyone, found = tally.pooled, {}
        for measure in performance.ERROR_RATES if everyone.sums[:, 0, :-1].any() else ():
            moments = [everyone.moments(measure, "observed", is_new=e) for e in (False, True)]
            of_new = moments[1:] if everyone.has_returning_people else None
            series = RateSeries("", measure, [""], False, moments[:1], of_new)
            given = moments[1][:, 0], self._expected, self.requirement.confidence
            found[measure.name] = series, performance.reference(measure, *given)
        return found

    def limited_series(self, column: str) -> list[RateSeries]:
        """Each rate of this column that the requirement limits."""
        return [self.series(column, measure) for measure in self.requirement.limited_measures]

    def series_of(self, comparison: Comparison) -> RateSeries:
        """The rate that a comparison is about."""
        return self.series(comparison.column, measure_named(comparison.rate))

    def judged(self, column: str, batches: slice = slice(None)) -> np.ndarray:
        """Positions of the groups that are large enough in these batches."""
        rows = self.tallies[column].rows(batches)[:-1]
        return np.flatnonzero(rows >= self.requirement.min_group_size)

    @cached_property
    def log_threshold(self) -> float:
        """The alarm level. Groups too small to judge share the error too, since they may grow."""
        rates = sum(len(measures) for _, measures in self.nulls.values())
        ordered = sum(len(each.groups) * (len(each.groups) - 1) for each in self.tallies.values())
        watched = len(self.error_rates)
        error = (1 - self.requirement.confidence) * (1 - watched * performance.REFERENCE_ERROR)
        return log_threshold(1 - error, rates * ordered + watched)

    def crossings(self, start: int) -> Iterator[Crossing]:
        """Each comparison that has reached the threshold since `start`.

        The highest point counts, not the last, since late values can expose an earlier week.
        """
        for limit, (null, measures) in self.nulls.items():
            for column, measure in product(self.tallies, measures):
                series = self.series(column, measure)
                for higher, lower in pairs(self.judged(column)):
                    paths = series.log_statistic(higher, lower, null, slice(start, None))
                    for at in np.flatnonzero((paths >= self.log_threshold).any(axis=0)):
                        groups = series.groups[higher[at]], series.groups[lower[at]]
                        comparison = Comparison(column, measure.name, limit, *groups)
                        path = paths[:, at]
                        yield Crossing(comparison, path.max(), start + int(path.argmax()))
        for name in self.error_rates:
            comparison = Comparison("", name, PERFORMANCE, "", "")
            path = shiryaev_roberts(self._tested(comparison, slice(start, None))[0])
            if (path >= self.log_threshold).any():
                yield Crossing(comparison, path.max(), start + int(path.argmax()))

    def onset(self, comparison: Comparison, batches: slice) -> int:
        """The change point of the breach that these batches end in."""
        return batches.start + change_point(self._tested(comparison, batches)[0])

    def recovery(self, comparison: Comparison, start: int, breach: slice) -> int | None:
        """The change point back to within the limit, if the batches since `start` show one.

        Where nobody is selected there is no gap, so a batch unlike the `breach` shows nothing.
        """
        decided = next(iter(self.tallies.values())).sums[..., ROWS].sum(axis=(1, 2))
        usual = (decided[breach].sum(axis=0) + 0.5) / (decided[breach].sum() + 1)
        expected = decided[start:].sum(axis=1, keepdims=True) * usual
        is_usual = (_TIMES_FEWER * (decided[start:] + 0.5) > expected).all(axis=1)
        tests = [e.only(is_usual) for e in self._tested(comparison, slice(start, None), True)]
        path = np.min([shiryaev_roberts(each) for each in tests], axis=0)[:, 0]
        if not len(path) or path[-1] < log_threshold(self.requirement.confidence, 1, len(path)):
            return None
        return start + change_point(tests[0])

    def _tested(
        self, comparison: Comparison, batches: slice, is_reversed: bool = False
    ) -> list[EValues]:
        """Against the limit's holding, or the reverse."""
        if comparison.limit == PERFORMANCE:
            series, reference = self.error_rates[comparison.rate]
            ceiling, sign = reference.upper[batches] + self.margin, -1 if is_reversed else 1
            return series.tested(lambda stream: e_values_above(stream, ceiling, sign), batches)
        series, null = self.series_of(comparison), self.nulls[comparison.limit][0]
        higher, lower = (np.array([series.groups.index(group)]) for group in comparison.groups)
        if is_reversed:
            return series.e_values(lower, higher, null.opposite, batches)
        return series.e_values(higher, lower, null, batches)


@dataclass(frozen=True)
class Alarm:
    """One alarm. Batches go by their position."""

    raised: int  # the latest batch at that time
    first: int  # the batches with the clearest breach
    last: int
    causes: list[Comparison]  # the clearest first
    is_shown: bool = True  # False once later values or groups have left it too little evidence
    ended: int | None = None
    ended_by: Literal["evidence", "hand"] | None = None
    restart: int | None = None  # the first batch that counts toward the next alarm

    def renamed(self, before: Mapping[str, Tally], now: Mapping[str, Tally]) -> Self:
        """The same alarm, once a group that it names has lost its alias."""
        causes = []
        for cause in self.causes:
            if cause.limit == PERFORMANCE:
                causes.append(cause)
                continue
            old, new = before[cause.column].groups, now[cause.column].groups
            higher, lower = new[old.index(cause.higher)], new[old.index(cause.lower)]
            causes.append(cause._replace(higher=higher, lower=lower))
        return replace(self, causes=causes)


def active_alarm(alarms: list[Alarm]) -> Alarm | None:
    """The alarm that is on."""
    return alarms[-1] if alarms and alarms[-1].ended is None else None


def last_restart(alarms: list[Alarm]) -> int:
    """The first batch that the detectors look at."""
    return max((each.restart or 0 for each in alarms), default=0)


def review_alarms(alarms: list[Alarm], detector: Detector, batches: int) -> list[Alarm]:
    """The alarms after one more look. One that this look raises does not end in it."""
    before = active_alarm(alarms)
    past, start = alarms[:-1] if before else alarms, last_restart(alarms)
    if crossings := sorted(detector.crossings(start), key=lambda each: -each.log_statistic):
        clearest, _, last = crossings[0]
        causes = [*(each.comparison for each in crossings), *(before.causes if before else ())]
        first = detector.onset(clearest, slice(start, last + 1))
        raised = before.raised if before else batches - 1
        alarm = Alarm(raised, first, last, list(dict.fromkeys(causes)))
    elif before:
        alarm = replace(before, is_shown=False)
    else:
        return alarms
    if not before or len(alarm.causes) > len(before.causes):
        return [*past, alarm]
    # Only the batches after a cause's own peak can show that it has recovered.
    after_peak = {each.comparison: each.batch + 1 for each in crossings}
    restart = start
    for cause in alarm.causes:
        recovery = detector.recovery(
            cause, after_peak.get(cause, start), slice(alarm.first, alarm.last + 1)
        )
        if recovery is None:
            return [*past, alarm]
        restart = max(restart, recovery)
    ended = replace(alarm, ended=batches - 1, ended_by="evidence", restart=restart)
    return review_alarms([*past, ended], detector, batches)


def clear_alarm(alarms: list[Alarm], batches: int) -> list[Alarm]:
    """End the alarm that is on, and restart the detectors after the batches so far."""
    if (alarm := active_alarm(alarms)) is None:
        return alarms
    return [*alarms[:-1], replace(alarm, ended=batches - 1, ended_by="hand", restart=batches)]
