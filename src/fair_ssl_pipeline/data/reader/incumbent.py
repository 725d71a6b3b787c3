"""The score or the decisions in use today: their cutoff, and the signs that a table has them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.frequency import draw
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader.arrays import count_distinct
from fair_ssl_pipeline.data.reader.inference import FEW_LEVELS
from fair_ssl_pipeline.errors import DataWarning, Setting, listing

_SAMPLE = 20_000
# Overrides give a few declined rows an outcome, so a side counts as unlabeled below this share of
# the outcomes that the other side's rate would give it.
_UNLABELED_BELOW = 0.1
_MIN_EXPECTED = 20  # outcomes; fewer could be missing by chance
_MIN_SIDE_SHARE = 0.05  # a smaller side is a tail of the column, and no declined population
_RISK = "A model that learns from the other rows alone can misjudge them."


def approvals_shown(labels: pd.Series, is_known: pd.Series) -> list[str]:
    """Return the decisions that have outcomes, if the others have next to none."""
    codes, values = pd.factorize(labels)
    if not len(values):
        return []
    rows = np.bincount(codes[codes >= 0])
    known = np.bincount(codes[codes >= 0], is_known.to_numpy()[codes >= 0])
    is_unlabeled = known / rows <= _UNLABELED_BELOW * (known / rows)[known.argmax()]
    sides = [
        counts[side].sum() for side in (is_unlabeled, ~is_unlabeled) for counts in (known, rows)
    ]
    return sorted(values[~is_unlabeled]) if _is_unlabeled(*sides) else []


def _is_unlabeled(known: float, rows: float, known_beside: float, rows_beside: float) -> bool:
    """Whether one side of a column lacks the outcomes that the other side's rate would give it."""
    expected = rows * known_beside / max(rows_beside, 1)
    is_large = rows >= _MIN_SIDE_SHARE * (rows + rows_beside)
    return bool(
        is_large
        and min(expected, known_beside) >= _MIN_EXPECTED
        and known <= _UNLABELED_BELOW * expected
    )


def _implied_cutoffs(scores: np.ndarray, is_known: np.ndarray) -> dict[int, tuple[float, float]]:
    """The score below (1) or above (-1) which outcomes are missing, and how many it lacks."""
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    found = {}
    for sign in (1, -1):
        ordered, known = scores[order[::sign]], np.cumsum(is_known[order[::sign]])
        if len(cuts := np.flatnonzero(np.diff(ordered)) + 1):
            lack = cuts * known[-1] / len(ordered) - known[cuts - 1]
            at = cuts[lack.argmax()]
            if _is_unlabeled(known[at - 1], at, known[-1] - known[at - 1], len(ordered) - at):
                found[sign] = ordered[at], lack.max()
    return found


def one_sided(table: pd.DataFrame, description: TableDescription) -> Iterator[DataWarning]:
    """Point out the score, and the column of decisions, on one side of which no outcome is."""
    rows = table.iloc[:: len(table) // _SAMPLE + 1]
    is_known = rows[description.target].notna()
    if description.classes or is_known.all() or is_known.sum() < _MIN_EXPECTED:
        return
    score = _one_sided_score(rows, is_known.to_numpy(), description)
    has_better = bool(score or description.incumbent)
    for found in filter(None, [score, _one_sided_words(rows, is_known, description, has_better)]):
        yield DataWarning(
            "{column!r} is blank in nearly every row where {side}.",
            code="selective_labels",
            column=description.target,
            side=found,
        )


def _one_sided_score(rows: pd.DataFrame, is_known: np.ndarray, given: TableDescription) -> str:
    if (name := given.incumbent) is not None:
        edge = _implied_cutoffs(rows[name].to_numpy(), is_known).get(1)
        if not edge or given.incumbent_cutoff is not None:
            return ""
        return (
            f"{name!r} is under {edge[0]:.10g}. If those rows were declined, add "
            f"--incumbent-cutoff {edge[0]:.10g}, or the cutoff that was in force"
        )
    scores = [
        (lack, rows[name].nunique(), name, sign, cut)
        for name, kind in given.features.items()
        if kind == "number"
        for sign, (cut, lack) in _implied_cutoffs(rows[name].to_numpy(), is_known).items()
    ]
    if not scores:
        return ""
    _, levels, name, sign, cut = max(scores)
    fix = f"add --incumbent {name} --incumbent-cutoff {cut:.10g}"
    if sign < 0 and levels > 2:
        fix = "export it with its sign turned, and name that column in --incumbent"
    return (
        f"{name!r} is {'under' if sign > 0 else 'over'} {cut:.10g}. {_RISK} If it is the score or "
        f"the decision in use today, {fix}"
    )


def _one_sided_words(
    rows: pd.DataFrame, is_known: pd.Series, given: TableDescription, has_better: bool
) -> str:
    for name, kind in given.features.items():
        if kind != "category" or count_distinct(rows[name]) > FEW_LEVELS:
            continue
        if approvals := approvals_shown(rows[name], is_known):
            start = f"{name!r} is not {listing(approvals)}."
            if has_better:
                return f"{start} If it holds the old decisions, a new row lacks it: --drop {name}"
            cutoffs = " ".join(f'--incumbent-cutoff "{word}"' for word in approvals)
            return (
                f"{start} {_RISK} If it holds the old decisions, add --incumbent {name} {cutoffs}"
            )
    return ""


def incumbent_warnings(table: pd.DataFrame, description: TableDescription) -> Iterator[DataWarning]:
    """Warn of an incumbent that seems to be reversed, or whose cutoff approves all rows or none."""
    if (name := description.incumbent) is None:
        return
    scores, outcomes = table[name], table[description.target]
    least = description.approved_from
    if least is not None and (scores.dropna() >= least).nunique() == 1:
        start = "{column!r} is on one side of {setting} in every row"
        yield DataWarning(
            start + ": it runs from {low:,.7g} to {high:,.7g}. Check the cutoff.",
            stored=start + ". Check the cutoff.",
            code="cutoff_outside_scores",
            column=name,
            setting=Setting("incumbent_cutoff"),
            low=scores.min(),
            high=scores.max(),
        )
    is_good = (outcomes == description.favourable).astype(float).where(outcomes.notna())
    if is_reversed(scores, is_good):
        yield DataWarning(
            "The more {column!r} favours a row, the less often its outcome is {favourable!r}. "
            "Check {setting}, and that a higher score is the more favourable: export a score of "
            "risk with its sign turned.",
            code="reversed_incumbent",
            column=name,
            favourable=description.favourable,
            setting=Setting("incumbent_cutoff"),
        )


def is_reversed(scores: pd.Series, is_good: pd.Series, counts: np.ndarray | None = None) -> bool:
    """Whether high scores go with bad outcomes, beyond doubt. Either may be blank."""
    pairs = pd.DataFrame({"score": scores, "is_good": is_good})
    ranks = pairs.iloc[draw(pairs.notna().all(axis=1).to_numpy(), counts, _SAMPLE)].rank()
    # Under no relation, a rank correlation times the root of the count is standard normal.
    return bool(ranks.corr().iloc[0, 1] * len(ranks) ** 0.5 < -3)
