"""What FairClassifier can and cannot promise on a given table, told to the user as warnings."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fair_ssl_pipeline.core.goal import MAX_COST_RATIO
from fair_ssl_pipeline.errors import DataWarning, listing
from fair_ssl_pipeline.methods.fair_classifier.problem import (
    FEW_ROWS,
    TINY,
    Aim,
    FairProblem,
    next_threshold,
)
from fair_ssl_pipeline.methods.fair_classifier.rule import ClassRule, Rule
from fair_ssl_pipeline.sample import UNKNOWN

SLACK = 0.02  # a miss this small is within the noise of the estimate on most tables
FEW = 0.05  # of the rows
RATIO_SLACK = 0.05  # the same for a ratio: that gap, at a selection rate of 0.4
# On fewer rows with both values, or with more exceptions among the rarer outcome's, a group can
# seem to give the outcome away by chance.
MIN_ROWS_TO_TELL, MAX_EXCEPTIONS = 20, 0.05
TOO_LITTLE = (
    "the features say too little for this objective. Use objective='mcc', set selection_rate, or "
    "add features."
)


def why_constant(problem: FairProblem, aim: Aim, selected: float) -> str | None:
    """Why this goal leads to one decision for all, and the nearest that would not."""
    if aim.selection_rate is not None:
        return None
    is_all, outcome = selected > 0.5, problem.outcome
    threshold = next_threshold(problem, np.ones(len(outcome)), aim)
    if aim.min_recall and is_all and outcome.min() < threshold:
        return f"no fewer rows are likely to reach a recall of {aim.min_recall}. Lower min_recall."
    if aim.cost_ratio is None:
        return None
    edge = np.quantile(outcome, FEW if is_all else 1 - FEW).clip(TINY, 1 - TINY)
    nearest = f" About {FEW:.0%} would be worth the other decision at {edge / (1 - edge):.2g}."
    return (
        f"at a cost_ratio of {aim.cost_ratio:g}, that costs least within the limits."
        f"{nearest if (edge > threshold) == is_all else ''} Change cost_ratio, or set "
        "selection_rate."
    )


def check_class_rule(
    rule: ClassRule, names: list[str], tolerance: float, min_ratio: float | None, leeway: float
) -> None:
    """`check_rule` for three or more classes."""
    if unused := [name for name, share in zip(names, rule.shares, strict=True) if not share]:
        _warn(
            f"The rule gives no training row the decision {listing(unused)}: it is never the best "
            "guess. Use objective='balanced_accuracy', label more such rows, or merge classes."
        )
    _check_limits(rule, tolerance, min_ratio, leeway)


def check_recall(problem: FairProblem, aim: Aim, solve: Callable[[Aim], Any]) -> None:
    """Say so when `selection_rate` and `min_recall` clash. `solve` gives an aim's rule or card."""
    if not aim.min_recall or aim.selection_rate is None:
        return
    recall = solve(aim).recall
    if recall < problem.recall.needed(aim.min_recall):
        rate = solve(replace(aim, selection_rate=None, objective="cost", cost_ratio=MAX_COST_RATIO))
        _warn(
            f"A selection_rate of {aim.selection_rate} gives a recall of about {recall:.2f}, which "
            f"is not enough to count on the min_recall of {aim.min_recall}. The rule keeps the "
            f"rate. Lower min_recall to {problem.recall.assured(recall):.2f}, or raise "
            f"selection_rate to about {np.ceil(100 * rate.selection_rate) / 100:.2f}."
        )


def declined_are_modelled(settings: list[str]) -> None:
    """Say which settings count outcomes that no row on one side of the incumbent has."""
    if settings:
        _warn(
            f"Only one side of incumbent has outcomes, so {' and '.join(settings)} can be met only "
            "by estimate for the other. To check it, approve some of those rows at random."
        )


def incumbent_is_unused() -> None:
    """Say that a fitted estimator learns nothing."""
    _warn(
        "Only one side of incumbent has outcomes, but the estimator is already fitted and is used "
        "as it is. Pass an unfitted one, or none, to learn from incumbent."
    )


def large_groups(
    s: np.ndarray, names: list[str], min_size: int, column: str | None = None
) -> np.ndarray:
    """Return the mask of the groups with enough known rows to bend the rule."""
    unfair = "The rule is NOT constrained to be fair" + (f" in {column!r}" if column else "")
    sizes = np.bincount(s[s != UNKNOWN], minlength=len(names))
    large = sizes >= min_size
    small = listing(np.array(names)[~large])
    if len(names) < 2:
        found = f"every known row is in {listing(names)}" if names else "no row has a known group"
        _warn(
            f"{unfair}: {found}. Pass sensitive_features with at "
            f"least {min_size} known rows (min_group_size) in each of two groups."
        )
    elif large.sum() < 2:
        _warn(
            f"{unfair}: it needs two groups with {min_size} known "
            f"rows, and there are fewer in {small}. Record more groups or lower min_group_size."
        )
    elif not large.all():
        _warn(
            f"These groups have fewer than {min_size} known rows and do not bend the rule: "
            f"{small}. Record more of them, merge them, or lower min_group_size."
        )
    return large


def few_known(names: list[str], enough: int) -> None:
    """Say which groups bend the rule on little evidence."""
    if names:
        _warn(
            f"These groups have fewer than {enough} known rows, so the rule narrows their gap only "
            f"as far as those rows support: {listing(names)}. Record more of them, or merge them."
        )


def small_intersections(small: list[str], large: int, enough: int) -> None:
    """Say which intersections are left out, given how many are `large` enough."""
    remedy = "Record more rows with every column, or set intersections=False."
    if large < 2:
        _warn(
            "The rule is constrained in each sensitive column, but NOT in their intersections: "
            f"fewer than two of those have {enough} known rows. {remedy}"
        )
    elif small:
        _warn(
            f"These intersections have fewer than {enough} known rows and do not bend the rule: "
            f"{listing(small)}. {remedy}"
        )


def proxy_only(column: str) -> None:
    """Say that nothing checks the given probabilities."""
    _warn(
        f"The rule is fitted to the probabilities of {column!r}, so an audit on the same "
        "probabilities passes almost by construction. Check it on rows whose group is known."
    )


def nothing_to_read() -> None:
    """Say that a group-aware model has had no known groups to learn a rule for them."""
    _warn(
        "group_aware is set, but too few groups are known to fit a rule that reads them, so "
        f"decisions use the features alone. Record {FEW_ROWS} rows in each of two groups."
    )


def class_weight_is_undone(settings: list[str]) -> None:
    """Say that the rule sets its own threshold, whatever the estimator's classes weigh."""
    if settings:
        _warn(
            f"The estimator's {listing(settings)} shapes its scores, but does not shift the "
            "decisions: the rule calibrates the scores and sets its own threshold. To select more "
            "or fewer rows, set selection_rate or objective."
        )


def pass_out_of_reach(tolerance: float) -> None:
    """Say what "auto" did when no rule could be shown to be fair."""
    _warn(
        "Too few rows are known for any rule to be likely to pass its audit. tolerance='auto' "
        f"took {tolerance:g}, which aims to be truly within the limit. To show it, record more "
        "groups or merge small ones. A limit on error rates needs more known outcomes too."
    )


def constrained_rates(
    constraint: str, cells: np.ndarray, names: list[str], outcomes: list[str], min_size: int
) -> np.ndarray:
    """Return the (terms, groups) mask of the rates to equalise.

    `cells` counts the rows that have both values, as (unfavourable then favourable, groups).
    """
    if constraint == "demographic_parity":
        return np.full((1, len(names)), len(names) > 1)
    wanted = np.array([[constraint == "equalized_odds"], [True]]) & (len(names) > 1)
    absent = wanted & (cells == 0) & (cells.sum(axis=0) >= min_size)
    scarce = wanted & (cells < min_size) & ~absent
    for outcome, none, few in zip(outcomes, absent, scarce, strict=True):
        if none.any():
            _warn(
                f"No row of {listing(np.array(names)[none])} has the outcome {outcome!r}, so "
                f"{constraint} has no rate to equalise there and leaves it out. Label such rows, "
                "or use constraint='demographic_parity'."
            )
        if few.any():
            _warn(
                f"Fewer than {min_size} rows of {listing(np.array(names)[few])} are known to have "
                f"the outcome {outcome!r}, so {constraint} rests on modelled probabilities there. "
                "Label more rows whose group is known, or use constraint='demographic_parity'."
            )
    rates = wanted & ~absent
    return rates & (rates.sum(axis=1, keepdims=True) > 1)


def outcome_copies_group(cells: np.ndarray) -> bool:
    """Whether the group all but gives the outcome away on the rows that have both."""
    rarer = cells.sum(axis=1).min()
    if (
        cells.sum() < MIN_ROWS_TO_TELL
        or rarer == 0
        or cells.min(axis=0).sum() > MAX_EXCEPTIONS * rarer
    ):
        return False
    _warn(
        "On the labeled rows the group gives the outcome away, so they are probably not a random "
        "sample. The rule doubts their base rate, and predict_proba is unreliable. Label rows of "
        "both outcomes in each group, and set selection_rate if you know the share you need."
    )
    return True


def check_rule(
    rule: Rule,
    tolerance: float,
    selection_rate: float | None,
    min_ratio: float | None = None,
    leeway: float = 0.0,
    if_constant: str = TOO_LITTLE,
) -> None:
    """Say so when the best rule found is constant or misses what was asked.

    `leeway` is how far the rate of a very small group was allowed to stray.
    """
    if np.isclose(rule.selection_rate, (0, 1), rtol=0, atol=TINY).any():
        _warn(f"The rule gives every training row the same decision: {if_constant}")
    elif selection_rate is not None and abs(rule.selection_rate - selection_rate) > SLACK:
        _warn(
            f"selection_rate is {selection_rate}, but the nearest rule selects "
            f"{rule.selection_rate:.3f}, since equal rows get equal decisions. Add features."
        )
    _check_limits(rule, tolerance, min_ratio, leeway)


def _check_limits(
    rule: Rule | ClassRule, tolerance: float, min_ratio: float | None, leeway: float
) -> None:
    if min_ratio and rule.ratio is not None and rule.ratio < min_ratio - RATIO_SLACK:
        _warn(
            f"The nearest rule has an estimated ratio of {rule.ratio:.2f}, under the min_ratio of "
            f"{min_ratio}: the rows are too few or too alike, or say too little about the group. "
            "Add rows or features, or consider group_aware=True."
        )
    if rule.gap > tolerance + SLACK + 2 * leeway:
        _warn(
            f"The nearest rule has an estimated gap of {rule.gap:.3f}, above the tolerance of "
            f"{tolerance}: the rows are too few or too alike, or say too little about the group. "
            "Add rows or features, raise tolerance, or consider group_aware=True."
        )


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
