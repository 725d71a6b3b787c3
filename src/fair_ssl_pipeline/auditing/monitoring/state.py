"""What a monitor shows at one moment: its figures, its summary in words, and its warnings."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.detector import (
    PERFORMANCE,
    Alarm,
    Comparison,
    RateSeries,
    active_alarm,
    last_restart,
)
from fair_ssl_pipeline.auditing.monitoring.history import MonitorHistory
from fair_ssl_pipeline.auditing.monitoring.sequential_test import HORIZON
from fair_ssl_pipeline.auditing.monitoring.tally import (
    ROWS,
    WEIGHT,
    complete_cases,
    rate_moments,
    variant,
)
from fair_ssl_pipeline.auditing.monitoring.window import (
    WindowFigures,
    over_time,
    pooled_rates,
    window_figures,
)
from fair_ssl_pipeline.core.intervals import Gap, Rate, lowest, worst
from fair_ssl_pipeline.core.measure import Measure
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.rare import RARE
from fair_ssl_pipeline.data.spellings import ALIAS
from fair_ssl_pipeline.errors import DataWarning, listing
from fair_ssl_pipeline.judging.privacy import fewest_named, pooled
from fair_ssl_pipeline.judging.suppression import withheld_of_margins
from fair_ssl_pipeline.report import terms

_LATELY = 30  # batches
_ENOUGH_ROWS = 100  # for a batch of one decision, or of another mean weight, to be no accident
_OTHER_UNIT = 5  # times the usual weight
_CAUSES_SHOWN = 3
_BLANKS_FOLLOW = {
    "both": "by chance, or more often for some groups, or because of {}; not for both reasons",
    "observed": "by chance, or more often for some groups; not because of decisions or features",
    "adjusted": "by chance, or because of {}; not because of the group",
}


class MonitorState:
    """The alarm, and the figures of the batches in `window`. Later batches do not change it.

    With an alarm, the window is the run of batches with the clearest breach. Otherwise it is the
    latest 365 batches, or those since the last alarm. `is_new` is False when the batch had been
    counted before.
    """

    def __init__(
        self, history: MonitorHistory, is_new: bool = True, notes: Sequence[str] = ()
    ) -> None:
        self.history, self.is_new, self._notes = history, is_new, notes
        self.active = active_alarm(history.alarms)
        count = len(history.batches)
        self.span = slice(max(last_restart(history.alarms), count - HORIZON), count)
        if self.active:
            self.span = slice(self.active.first, self.active.last + 1)

    @property
    def alarm(self) -> bool:
        """Whether a limit was shown to be broken, and has not been shown to hold since."""
        return self.active is not None

    @property
    def window(self) -> list[str | int]:
        """The names of the batches that the figures describe."""
        return [each.name for each in self.history.batches[self.span]]

    @property
    def gap(self) -> float:
        """The widest gap in the window's rows; NaN without two groups to compare."""
        return self.overall[0].value

    @property
    def interval(self) -> tuple[float, float]:
        """Limits of the gap that hold however often one looks."""
        return self.overall[0][1:]

    @property
    def ratio(self) -> float:
        """The lowest selection rate over the highest."""
        return self.overall[1].value

    @property
    def ratio_interval(self) -> tuple[float, float]:
        """Like `interval`. Without `min_ratio` it is (0, 1)."""
        return self.overall[1][1:]

    @property
    def summary(self) -> str:
        """The state in plain words."""
        return "\n".join(paragraphs(self))

    @cached_property
    def warnings(self) -> list[str]:
        """What the monitor cannot see, and what looks wrong with the latest batch."""
        return [*self._notes, *map(str, dict.fromkeys(problems(self)))]

    @property
    def drifted(self) -> list[str]:
        """The features that had drifted in the latest batch."""
        return self.history.batches[-1].drifted if self.history.batches else []

    @property
    def by_group(self) -> pd.DataFrame:
        """Each limited rate of each group in the window, with the rows that it rests on."""
        requirement, records = self.history.detector.requirement, []
        fewest = fewest_named(requirement)
        withheld = {each: self._withheld(each) for each in requirement.limited_measures}
        for column, figures in self.columns.items():
            is_rare = self.history.tallies[column].rows() < fewest
            for series in self.history.detector.limited_series(column):
                values = pooled_rates(series, self.span, requirement.min_group_size)
                values[[group in withheld[series.measure][column] for group in series.groups]] = (
                    np.nan
                )
                names = [RARE if is_rare[at] else group for at, group in enumerate(series.groups)]
                rows = series.moments[0][self.span, ..., ROWS].sum(axis=(0, -1))
                name = _rate_name(series.measure, requirement)
                records += pooled(
                    {
                        "column": column,
                        "group": ALIAS.sub(RARE, group) if rows[at] < fewest else group,
                        "rate": name,
                        "value": values[at],
                        "rows": int(rows[at]),
                        "judged": at in figures.groups,
                    }
                    for at, group in sorted(enumerate(names), key=lambda each: each[1])
                )
        return pd.DataFrame(records, columns=["column", "group", "rate", "value", "rows", "judged"])

    def _withheld(self, measure: Measure) -> dict[str, set[str]]:
        """Each column's groups whose rate may not be shown. The widest gap's column is spared."""
        if not (coding := self.history.coding):
            return {}
        sizes = {}
        for name, tally in self.history.tallies.items():
            rows = Rate.from_counts(tally.sums[self.span, ..., ROWS].sum(axis=0), measure).rows
            sizes[name] = dict(zip(tally.groups, rows[:-1], strict=True))
        gaps = {name: np.nan_to_num(self.columns[name].gap.value) for name in coding.columns}
        columns = {name: sizes.pop(name) for name in coding.columns}
        crossed, fewest = next(iter(sizes.values()), {}), fewest_named(self.history.requirement)
        spared = np.argsort([-gap for gap in gaps.values()], kind="stable")
        found = withheld_of_margins(list(columns.values()), crossed, rows.sum(), fewest, spared)
        return dict(zip([*columns, *sizes], found, strict=False))

    @cached_property
    def columns(self) -> dict[str, WindowFigures]:
        """Each column's figures."""
        causes = self.active.causes if self.active else ()
        found = {
            name: window_figures(self.history.detector, name, self.span, causes)
            for name in self.history.tallies
        }
        if self.active and self.active.is_shown and self.active.causes[0].limit != PERFORMANCE:
            # The detector sums many windows, so it can reject before one window's interval does.
            cause, requirement = self.active.causes[0], self.history.requirement
            gap, ratio = found[cause.column][:2]
            if cause.limit == "max_gap":
                floor = np.fmin(requirement.max_gap or 0, gap.value)
                gap = gap._replace(lower=max(gap.lower, float(floor)))
            else:
                ceiling = np.fmax(requirement.min_ratio or 0, ratio.value)
                ratio = ratio._replace(upper=min(ratio.upper, float(ceiling)))
            found[cause.column] = found[cause.column]._replace(gap=gap, ratio=ratio)
        return found

    @cached_property
    def overall(self) -> tuple[Gap, Gap]:
        """The worst gap and the worst ratio over the columns."""
        found = self.columns.values()
        return worst([each.gap for each in found]), lowest([each.ratio for each in found])

    def __repr__(self) -> str:
        return (
            f"MonitorState(alarm={self.alarm}, gap={self.gap:.3f}, interval=({self.interval[0]:.3f}"
            f", {self.interval[1]:.3f}), batches={len(self.window)})"
        )


def paragraphs(state: MonitorState) -> list[str]:
    """The headline, the reasons, the figures, and what happens next."""
    history, alarm = state.history, state.active
    said = [f"{'ALARM' if alarm else 'No alarm'}. {finding(state)}"]
    if alarm:
        said += [cause(history, each, state.span) for each in alarm.causes[:_CAUSES_SHOWN]]
        if (more := len(alarm.causes) - _CAUSES_SHOWN) > 0:
            said.append(f"{terms.plural(more, 'more comparison')} broke a limit too.")
    said += _figures(state)
    if alarm and alarm.last + 1 < len(history.batches):
        since = slice(alarm.last + 1, len(history.batches))
        said.append(f"Since then, in {run_name(since)}: {_pair(history, alarm.causes[0], since)}.")
    if alarm and not alarm.is_shown:
        said.append("With the values and the groups that have come since, it would not be raised.")
    if not alarm and len(state.window) > 1:
        said += _latest_alone(history)
    if alarm:
        said.append(
            "The alarm stays on until later batches are shown to be within the limit, "
            "or until you clear it."
        )
    elif history.alarms:
        said.append(f"The last alarm {ending(history, history.alarms[-1])}.")
    return said


def is_within(state: MonitorState) -> bool:
    """Whether the window's figures are shown to meet the requirement."""
    verdict = state.history.requirement.verdict
    if any(_obstacles(state.history, column) for column in state.columns):
        return False
    return {verdict(each.gap, each.ratio) for each in state.columns.values()} == {"pass"}


def finding(state: MonitorState) -> str:
    """What the alarm, or its absence, means."""
    if state.active:
        at = batch_name(state.history, state.active.raised)
        return f"A limit has been broken. That showed at {at}."
    if math.isnan(state.gap):
        return "Nothing can be compared yet."
    if is_within(state):
        return "On average, the decisions are shown to be within the limit."
    return "The decisions are not shown to break the limit, nor to be within it."


def cause(history: MonitorHistory, comparison: Comparison, span: slice) -> str:
    """The comparison that broke a limit."""
    if comparison.limit == PERFORMANCE:
        return f"The decisions have become worse: {_pair(history, comparison, span)}."
    limit = "The gap is over its" if comparison.limit == "max_gap" else "The ratio is under its"
    return f"{limit} limit in {comparison.column!r}: {_pair(history, comparison, span)}."


def ending(history: MonitorHistory, alarm: Alarm) -> str:
    """How an alarm ended, as the rest of a sentence."""
    if alarm.ended is None:
        return "is still on"
    at = batch_name(history, alarm.ended)
    if alarm.ended_by == "hand":
        return f"was cleared by hand after {at}"
    return f"ended at {at}, when the latest batches were shown to be within the limit"


def _pair(history: MonitorHistory, comparison: Comparison, span: slice) -> str:
    if comparison.limit == PERFORMANCE:
        return _error_rate(history, comparison.rate, span)
    requirement, series = history.detector.requirement, history.detector.series_of(comparison)
    values = pooled_rates(series, span, requirement.min_group_size)
    shares = [values[series.groups.index(group)] for group in comparison.groups]
    if any(map(math.isnan, shares)):
        return f"too few known rows of {listing(comparison.groups)} to show"
    return (
        f"the {_rate_name(series.measure, requirement)} is {shares[0]:.1%} for "
        f"{comparison.higher!r} and {shares[1]:.1%} for {comparison.lower!r}"
    )


def _error_rate(history: MonitorHistory, name: str, span: slice) -> str:
    series, reference = history.detector.error_rates[name]
    now = pooled_rates(series, span, history.requirement.min_group_size)[0]
    then = reference.value[span][~np.isnan(reference.value[span])]
    if math.isnan(now) or not len(then):
        return "too few outcomes are known to show"
    source = "the model's audit" if history.batches[span][-1].expected else "the first batches"
    return f"the {series.measure.title} is {now:.1%}, against {then[-1]:.1%} in {source}"


def _figures(state: MonitorState) -> list[str]:
    requirement, (gap, ratio), parts = state.history.requirement, state.overall, []
    if requirement.max_gap is not None and not math.isnan(gap.value):
        lower, upper = terms.limits([gap.lower, gap.upper])
        parts.append(
            f"the gap is {terms.points(gap.value)} points (from {lower} to {upper}; "
            f"the limit is {terms.percent(requirement.max_gap)})"
        )
    if requirement.min_ratio and not math.isnan(ratio.value):
        lower, upper = terms.ratio_limits([ratio.lower, ratio.upper])
        parts.append(
            f"the ratio is {ratio.value:.2f} (from {lower} to {upper}; "
            f"the limit is {requirement.min_ratio:g})"
        )
    return [f"In {run_name(state.span)}, {' and '.join(parts)}."] if parts else []


def _latest_alone(history: MonitorHistory) -> list[str]:
    """A long window hides the start of a breach, which a reader may want to see."""
    limit = "min_ratio" if history.requirement.max_gap is None else "max_gap"
    found = [over_time(history.detector, column, limit, 1)[-1] for column in history.tallies]
    if not (found := [each for each in found if not math.isnan(each)]):
        return []
    gap, ratio = f"gap is {terms.points(max(found))} points", f"ratio is {min(found):.2f}"
    return [
        f"In the latest batch alone the {gap if limit == 'max_gap' else ratio}, in part by chance."
    ]


def assumptions(history: MonitorHistory) -> list[str]:
    """What is taken for granted about the blanks, if there are any, and what is counted."""
    detector, said = history.detector, []
    requirement = detector.requirement
    if history.coding and history.coding.counted is not None and "words" not in history.source:
        said.append(f"The rates count the decision {history.coding.counted!r}.")
    if any(each.has_blanks for name in history.tallies for each in detector.limited_series(name)):
        latest = [each.variants.get(len(each.sums) - 1, ()) for each in history.tallies.values()]
        has_features = any(name != variant(is_new=True) for each in latest for name in each)
        causes = "the features and the decision" if has_features else "the decision alone"
        follow = _BLANKS_FOLLOW[requirement.basis(has_blanks=True)].format(causes)
        said.append(f"The monitor assumes that a value is blank {follow}.")
        if requirement.blanks == "unknown":
            said.append("Nobody has stated that, so what it shows is conditional.")
    if any(each.has_returning_people for each in history.tallies.values()):
        said.append("People who return count in each batch alone, and add nothing to earlier ones.")
    return said


def _rate_name(measure: Measure, requirement: Requirement) -> str:
    """What a rate counts."""
    labels = requirement.labels
    if not labels:
        return measure.title
    decision, outcome = measure.counted, measure.outcome
    better = " or better" if requirement.order else " or more"
    if not decision.at_least or decision.code == len(labels) - 1:
        better = ""
    among = "" if outcome is None else f" for the outcome {listing([labels[outcome]])}"
    return f"rate of {listing([labels[decision.code]])}{better}{among}"


def batch_name(history: MonitorHistory, at: int) -> str:
    """A batch by its number, and by its name if that says more."""
    name = history.batches[at].name
    return f"batch {at + 1}" if name == at + 1 else f"batch {at + 1} ({name})"


def run_name(span: slice) -> str:
    """A run of batches by their numbers."""
    is_one = span.stop - span.start == 1
    return f"batch {span.stop}" if is_one else f"batches {span.start + 1} to {span.stop}"


def problems(state: MonitorState) -> Iterator[DataWarning]:
    """Above all, a monitor that cannot see a gap must not pass for one that sees none."""
    for column, figures in state.columns.items():
        yield from _blind_spots(state.history, column)
        if figures.is_confounded:
            yield DataWarning(
                f"In {column!r}, the rows taken together show another gap than the batches do one "
                "by one: the groups come at different times. An alarm rests on single batches, so "
                "audit the whole period too.",
                code="confounded_by_batch",
            )
    if state.history.batches:
        yield from _oddities_of_latest(state.history)


def _blind_spots(history: MonitorHistory, column: str) -> Iterator[DataWarning]:
    tally, judged = history.tallies[column], history.detector.judged(column)
    size = history.requirement.min_group_size
    if len(judged) < 2:
        yield DataWarning(
            f"{column!r} is not watched yet: that takes two groups with {size} known rows each.",
            code="not_watched_yet",
        )
        return
    if small := [ALIAS.sub(RARE, name) for at, name in enumerate(tally.groups) if at not in judged]:
        yield DataWarning(
            f"In {column!r}, {listing(dict.fromkeys(small))} will be judged from {size} rows on.",
            code="groups_not_judged_yet",
        )
    if not tally.rows(slice(-1, None))[:-1].any():
        yield DataWarning(
            f"The latest batch has no known {column!r}, so it counts only once that arrives.",
            code="batch_without_groups",
        )
    yield from _obstacles(history, column)


def _obstacles(history: MonitorHistory, column: str) -> list[DataWarning]:
    """What keeps a column's known rows from showing a gap, however many they are."""
    sums, judged = history.tallies[column].sums, history.detector.judged(column)
    limited = history.detector.limited_series(column)
    return [why for series in limited if (why := _obstacle(series, judged, sums))]


def _obstacle(series: RateSeries, judged: np.ndarray, sums: np.ndarray) -> DataWarning | None:
    column, needs_outcome = series.column, series.measure.needs_outcome
    known = f"{column!r} {'and the outcome are' if needs_outcome else 'is'} known"
    rows = rate_moments(sums, series.measure, "observed")[..., ROWS].sum(axis=-1)[:, judged]
    if not rows.any():
        return DataWarning(
            f"No alarm can come yet: it needs rows where {known}.", code="no_complete_rows"
        )
    both = sums, complete_cases(sums, series.measure)
    for start, fewest, row in ((0, 1, "row"), (-_LATELY, _ENOUGH_ROWS, "recent row")):
        decided, answered = (part[start:, ..., ROWS].sum(axis=(0, 1, 2)) for part in both)
        if answered.any() and ((decided >= fewest) & (answered == 0)).any():
            return DataWarning(
                f"One of the decisions has no {row} where {known}. The known rows then hide any "
                "gap, so no alarm can come. Find it out for some of them.",
                code="no_recent_overlap" if start else "no_overlap",
            )
    if unseen := [series.groups[at] for at in judged[~rows.any(axis=0)]]:
        return DataWarning(
            f"In {column!r}, {listing(unseen)} lacks an outcome that a rate needs, so far.",
            code="group_without_outcome",
        )
    lately = rows[rows.any(axis=1)][-_LATELY:]
    shared = (lately * ((lately > 0).sum(axis=1, keepdims=True) > 1)).sum(axis=0)
    # A group is alone by chance now and then, but not with most of its rows.
    if alone := [series.groups[at] for at in judged[2 * shared < lately.sum(axis=0)]]:
        return DataWarning(
            f"In {column!r}, most rows of {listing(alone)} come in batches with no other "
            "group, where they cannot be compared. Send larger batches, or mixed ones.",
            code="group_comes_alone",
        )
    return None


def _oddities_of_latest(history: MonitorHistory) -> Iterator[DataWarning]:
    by_decision = next(iter(history.tallies.values())).sums.sum(axis=(1, 2))
    rows, weight = by_decision[..., ROWS], by_decision[..., WEIGHT]
    if rows[-1].sum() < _ENOUGH_ROWS:
        return
    if np.count_nonzero(rows[-1]) == 1:
        yield DataWarning(
            "Every row of the latest batch got the same decision. Check its labels or scores.",
            code="one_decision",
        )
    if rows[:-1].any():
        change = weight[-1].sum() / rows[-1].sum() / (weight[:-1].sum() / rows[:-1].sum())
        if not 1 / _OTHER_UNIT < change < _OTHER_UNIT:
            yield DataWarning(
                f"The latest batch's weights are {change:.2g} times the usual size. Keep one unit: "
                "batches with small weights hardly count.",
                code="weights_in_another_unit",
            )
