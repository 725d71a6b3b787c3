"""Warnings. Above all, a monitor that cannot see a gap must not pass for one that sees none."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fair_ssl_pipeline.auditing.monitoring import sums
from fair_ssl_pipeline.auditing.monitoring.evidence import Watched
from fair_ssl_pipeline.auditing.monitoring.history import History
from fair_ssl_pipeline.auditing.monitoring.sums import ROWS, WEIGHT
from fair_ssl_pipeline.data.rare import RARE
from fair_ssl_pipeline.data.words import ALIAS
from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.intervals import Share

if TYPE_CHECKING:
    from fair_ssl_pipeline.auditing.monitoring.state import MonitorState

_LATELY = 30  # batches
_ENOUGH_ROWS = 100  # for a batch of one decision, or of another mean weight, to be no accident
_OTHER_UNIT = 5  # times the usual weight


def doubts(state: "MonitorState") -> list[str]:
    """Each warning, once."""
    history, found = state.history, list[str]()
    if not history.batches:
        return []
    for column, figures in state.columns.items():
        found += _blind_spots(history, column)
        if figures.is_confounded:
            found.append(
                f"In {column!r}, the rows taken together show another gap than the batches do one "
                "by one: the groups come at different times. An alarm rests on single batches, so "
                "audit the whole period too."
            )
    return list(dict.fromkeys([*found, *_latest_batch(history)]))


def _blind_spots(history: History, column: str) -> Iterator[str]:
    evidence, tally = history.evidence, history.tallies[column]
    requirement, judged = evidence.requirement, evidence.judged(column)
    if len(judged) < 2:
        yield (
            f"{column!r} is not watched yet: that takes two groups with "
            f"{requirement.min_group_size} known rows each."
        )
        return
    if small := [ALIAS.sub(RARE, name) for at, name in enumerate(tally.groups) if at not in judged]:
        yield (
            f"In {column!r}, {listing(dict.fromkeys(small))} will be judged from "
            f"{requirement.min_group_size} rows on."
        )
    if not tally.rows(slice(-1, None))[:-1].any():
        yield f"The latest batch has no known {column!r}, so it counts only once that arrives."
    yield from why_blind(history, column)


def why_blind(history: History, column: str) -> list[str]:
    """What keeps a column's known rows from showing a gap, however many they are."""
    evidence, whole = history.evidence, history.tallies[column].sums
    watched = [evidence.watched(column, rate) for rate in evidence.requirement.limited_rates]
    return [why for each in watched if (why := _obstacle(each, evidence.judged(column), whole))]


def _obstacle(each: Watched, judged: np.ndarray, whole: np.ndarray) -> str:
    needs_outcome = Share.of(each.rate).outcome is not None
    what = f"{each.column!r} {'and the outcome are' if needs_outcome else 'is'}"
    rows = sums.cells(whole, each.rate, "observed")[..., ROWS].sum(axis=-1)[:, judged]
    if not rows.any():
        return f"No alarm can come yet: it needs rows where {what} known."
    known = whole[:, :-1, :-1] if needs_outcome else whole[:, :-1]
    for start, fewest in ((0, 1), (-_LATELY, _ENOUGH_ROWS)):
        decided, answered = (part[start:, ..., ROWS].sum(axis=(0, 1, 2)) for part in (whole, known))
        if answered.any() and ((decided >= fewest) & (answered == 0)).any():
            return (
                f"One of the decisions has no {'recent ' * bool(start)}row where {what} known. The "
                "known rows then hide any gap, so no alarm can come. Find it out for some of them."
            )
    if unseen := [each.groups[at] for at in judged[~rows.any(axis=0)]]:
        return f"In {each.column!r}, {listing(unseen)} lacks an outcome that a rate needs, so far."
    lately = rows[rows.any(axis=1)][-_LATELY:]
    shared = (lately * ((lately > 0).sum(axis=1, keepdims=True) > 1)).sum(axis=0)
    # A group is alone by chance now and then, but not with most of its rows.
    if alone := [each.groups[at] for at in judged[2 * shared < lately.sum(axis=0)]]:
        return (
            f"In {each.column!r}, most rows of {listing(alone)} come in batches with no other "
            "group, where they cannot be compared. Send larger batches, or mixed ones."
        )
    return ""


def _latest_batch(history: History) -> Iterator[str]:
    by_decision = next(iter(history.tallies.values())).sums.sum(axis=(1, 2))
    rows, weight = by_decision[..., ROWS], by_decision[..., WEIGHT]
    if rows[-1].sum() < _ENOUGH_ROWS:
        return
    if np.count_nonzero(rows[-1]) == 1:
        yield "Every row of the latest batch got the same decision. Check its labels or scores."
    if rows[:-1].any():
        change = weight[-1].sum() / rows[-1].sum() / (weight[:-1].sum() / rows[:-1].sum())
        if not 1 / _OTHER_UNIT < change < _OTHER_UNIT:
            yield (
                f"The latest batch's weights are {change:.2g} times the usual size. Keep one unit: "
                "batches with small weights hardly count."
            )
