"""`Monitor`: has the gap passed its limit, judged afresh after every batch?"""

import os
from dataclasses import replace
from datetime import date
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.batches import BatchSummary, summarize_batch
from fair_ssl_pipeline.auditing.monitoring.detector import clear_alarm, review_alarms
from fair_ssl_pipeline.auditing.monitoring.history import Batch, MonitorHistory
from fair_ssl_pipeline.auditing.monitoring.performance import MARGIN, Expected
from fair_ssl_pipeline.auditing.monitoring.returning import SeenPeople
from fair_ssl_pipeline.auditing.monitoring.state import MonitorState
from fair_ssl_pipeline.auditing.monitoring.tally import ROWS, Tally
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data import drift
from fair_ssl_pipeline.data.drift import MIN_ROWS
from fair_ssl_pipeline.errors import InputError, require_number
from fair_ssl_pipeline.files import atomic_path
from fair_ssl_pipeline.judging.inputs import read_features
from fair_ssl_pipeline.sample import as_column, check_row_order

# A profile of fewer people would be a poor reference, and would say too much about each.
_MIN_PROFILED = 50
_FIRST_BATCH = "the first batch"


class Monitor:
    """Watch anyone's decisions, batch after batch, for a gap that has passed its limit.

    While the limit holds, the chance of a false alarm within 365 batches is at most
    1 − `confidence`, although every batch is a new look. A long good past hides no bad week.
    Once outcomes arrive, it also alarms when the decisions have become worse. It keeps no row.

    Parameters
    ----------
    performance_margin : by how much the share of bad outcomes among the selected may rise, or the
        recall fall, from that of the first batches. None turns that alarm off. The other
        parameters are `audit`'s.

    Examples
    --------
    >>> monitor, groups = Monitor(max_gap=0.05), ["a"] * 200 + ["b"] * 200
    >>> for night in range(30):
    ...     state = monitor.update([1, 0] * 200, groups)
    >>> state.alarm
    False
    >>> for night in range(3):
    ...     state = monitor.update([1, 0] * 100 + [1, 0, 0, 0] * 50, groups)
    >>> state.alarm, state.gap, state.window
    (True, 0.25, [31, 32, 33])
    """

    def __init__(
        self,
        *,
        constraint: str = Requirement.constraint,
        max_gap: float | None = Requirement.max_gap,
        confidence: float = Requirement.confidence,
        pos_label: object = None,
        min_group_size: int = Requirement.min_group_size,
        judge_intersections: bool | None = Requirement.judge_intersections,
        min_ratio: float | None = None,
        blanks: str = Requirement.blanks,
        order: Any = None,
        classes: Any = None,
        performance_margin: float | None = MARGIN,
    ) -> None:
        requirement = Requirement(
            constraint,
            max_gap,
            confidence,
            min_group_size,
            judge_intersections,
            pos_label,
            min_ratio,
            blanks,
            order,
            classes,
        )
        if performance_margin is not None:
            require_number("performance_margin", performance_margin, 0, 1)
        self.history = MonitorHistory(requirement, margin=performance_margin)

    @property
    def state(self) -> MonitorState:
        """The state after the latest update."""
        return MonitorState(self.history)

    def update(
        self,
        decisions: Any,
        sensitive_features: Any,
        y_true: Any = None,
        X: Any = None,
        sample_weight: Any = None,
        batch: Any = None,
        *,
        clusters: Any = None,
    ) -> MonitorState:
        """Count a batch, and judge. A batch that is refused changes nothing.

        Parameters
        ----------
        decisions, sensitive_features, y_true : as for `audit`. The outcomes may be left out
            until they are known.
        clusters : (rows,) each row's person, under one name in all batches. Those who return add
            no evidence to the batches before.
        X : (rows, features), which blanks may follow. It is also watched for drift from the first
            batch of 50 people or more.
        sample_weight : (rows,) in one unit for all batches.
        batch : its name, such as the date; by default its number. A name counts once. Give the
            same decisions under it again, with the groups or outcomes that have arrived since,
            and they replace its sums.
        """
        before = self.history
        notes = self.count(
            decisions, sensitive_features, y_true, X, sample_weight, batch, clusters=clusters
        )
        is_new = self.history is not before
        if is_new:
            self.judge()
        return MonitorState(self.history, is_new, notes)

    def count(
        self,
        decisions: Any,
        sensitive_features: Any,
        y_true: Any = None,
        X: Any = None,
        sample_weight: Any = None,
        batch: Any = None,
        *,
        clusters: Any = None,
        expected: Expected | None = None,
    ) -> list[str]:
        """The first half of `update`, to revise many batches for one `judge`. Returns warnings."""
        history = self.history
        given = {
            "decisions": decisions,
            "sensitive_features": sensitive_features,
            "y_true": y_true,
            "sample_weight": sample_weight,
            "clusters": clusters,
        }
        groups = {name: each.groups for name, each in history.tallies.items()}
        names = [each.name for each in history.batches]
        name = _batch_name(batch, names)
        at = names.index(name) if name in names else len(names)
        earlier = {
            column: each.sums[np.arange(len(names)) != at, ..., ROWS].sum(axis=0)
            for column, each in history.tallies.items()
        }
        features, people, is_new = read_features(X, len(decisions)), history.people, None
        if clusters is not None:
            people, is_new = (people or SeenPeople()).with_batch(
                at, as_column(clusters, "clusters")
            )
        summary = summarize_batch(
            history.requirement, history.coding, groups, earlier, **given, X=features, is_new=is_new
        )
        notes = [*summary.warnings, *map(str, check_row_order(**given, X=X))]

        if at == len(names):
            history = _with_new_batch(history, name, features, summary.people, expected)
        elif not _is_revision(history, at, summary):
            return notes
        tallies = {
            column: history.tallies[column].with_batch(at, found, sums, variants)
            if column in history.tallies
            else Tally(found, sums[None], {at: variants} if variants else {})
            for column, (found, sums, variants) in summary.columns.items()
        }
        alarms = [each.renamed(history.tallies, tallies) for each in history.alarms]
        self.history = replace(
            history, coding=summary.coding, tallies=tallies, alarms=alarms, people=people
        )
        return notes

    def judge(self) -> MonitorState:
        """The second half of `update`: raise or end an alarm by the sums as they now are."""
        history = self.history
        reviewed = review_alarms(history.alarms, history.detector, len(history.batches))
        if reviewed != history.alarms:
            self.history = replace(history, alarms=reviewed)
        return self.state

    def clear(self) -> MonitorState:
        """End the alarm by hand. It stays on record, and only later batches can raise the next."""
        history = self.history
        self.history = replace(history, alarms=clear_alarm(history.alarms, len(history.batches)))
        return self.state

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """Save the monitor. A crash leaves the old file or the new."""
        self.history.write(path)

    @classmethod
    def from_json(cls, path: str | os.PathLike[str]) -> Self:
        """Open a saved monitor, with its requirement."""
        monitor = cls()
        monitor.history = MonitorHistory.read(path)
        return monitor

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write a page with the gap over time, the groups' rates and the inputs' drift."""
        from fair_ssl_pipeline.auditing.monitoring.page import render

        with atomic_path(path) as scratch:
            scratch.write_text(render(self.state), encoding="utf-8")


def _batch_name(batch: Any, taken: list[str | int]) -> str | int:
    """A name that JSON gives back as it is."""
    if batch is not None:
        return int(batch) if isinstance(batch, Integral) else str(batch)
    number = len(taken) + 1
    while number in taken:
        number += 1
    return number


def _is_revision(history: MonitorHistory, at: int, summary: BatchSummary) -> bool:
    """Whether a batch under a known name has news. An older copy of it has none."""
    differs, more_blanks = False, 0.0
    for column, (groups, sums, _) in summary.columns.items():
        tally = history.tallies[column]
        stored = tally.with_batch(len(tally.sums), groups, sums).sums[at]
        then, now = stored[..., ROWS], sums[..., ROWS]
        if not np.array_equal(then.sum(axis=(0, 1)), now.sum(axis=(0, 1))):
            raise InputError(
                f"The batch {history.batches[at].name!r} was counted with other decisions. "
                "Give each batch its own name.",
                code="batch_name_taken",
            )
        differs |= not np.allclose(stored, sums, rtol=1e-9, atol=0)
        more_blanks += (now - then)[-1].sum() + (now - then)[:, -1].sum()
    return differs and more_blanks <= 0


def _with_new_batch(
    history: MonitorHistory,
    name: str | int,
    features: pd.DataFrame | None,
    people: np.ndarray | None,
    expected: Expected | None,
) -> MonitorHistory:
    reference, latest, drifted = history.reference, history.drift, []
    if features is not None and reference is None:
        reference = _drift_reference(features, people)
    elif features is not None and reference and (found := _feature_drift(reference, features)):
        latest = {"batch": len(history.batches), "against": reference["name"], "features": found}
        drifted = [each["name"] for each in found if each["drifted"]]
    batch = Batch(name, date.today().isoformat(), drifted, expected)
    return replace(history, batches=[*history.batches, batch], reference=reference, drift=latest)


def _drift_reference(features: pd.DataFrame, people: np.ndarray | None) -> dict[str, Any] | None:
    """A profile of these rows to hold later ones against, if there are enough."""
    if (len(features) if people is None else len(np.unique(people))) < _MIN_PROFILED:
        return None
    features = _without_dates(features).reset_index(drop=True)
    return {"name": _FIRST_BATCH, "profile": drift.profile(features, people=people)}


def _feature_drift(
    reference: dict[str, Any], features: pd.DataFrame
) -> list[dict[str, Any]] | None:
    """Each feature's change, the largest first; None when the rows are too few to tell."""
    if len(features) < MIN_ROWS:
        return None
    # A feature that is gone has changed most of all.
    names = [each["name"] for each in reference["profile"]["columns"] if each["role"] == "feature"]
    features = features.rename(columns=str)
    features = features.assign(**{name: np.nan for name in names if name not in features})
    found = drift.compare_features(reference["profile"], _without_dates(features))
    then = _FIRST_BATCH if reference["name"] == _FIRST_BATCH else "training"
    kept = [
        {key: each[key] for key in ("name", "shift", "blank", "drifted")}
        | {"note": each["note"].replace("training", then)}
        for each in found
    ]
    return sorted(kept, key=lambda each: (not each["drifted"], -(each["shift"] or 0)))


def _without_dates(features: pd.DataFrame) -> pd.DataFrame:
    """New rows have later dates as a matter of course."""
    return features.loc[:, [dtype.kind != "M" for dtype in features.dtypes]].rename(columns=str)
