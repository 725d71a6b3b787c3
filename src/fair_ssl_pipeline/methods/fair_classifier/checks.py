"""Which rates have the rows to be constrained, and what a fitted rule misses, as warnings."""

from dataclasses import replace
from typing import Any

import numpy as np

from fair_ssl_pipeline.core.goal import MAX_COST_RATIO
from fair_ssl_pipeline.errors import Argument, listing, warn
from fair_ssl_pipeline.methods.fair_classifier.problem import (
    TINY,
    Aim,
    FairProblem,
    next_threshold,
)
from fair_ssl_pipeline.methods.fair_classifier.rule import ClassRule, Rule
from fair_ssl_pipeline.sample import UNKNOWN

SLACK = 0.02  # a miss this small is within the noise of the estimate on most tables
RATIO_SLACK = 0.05  # the same for a ratio: that gap, at a selection rate of 0.4
SCARCE_ROWS = 100  # known rows of a group, under which a rule may stay unfair to it
OTHER_SIDE = 0.05  # of the rows: enough to call a rule no longer constant
# On fewer rows with both values, or with more exceptions among the rarer outcome's, a group can
# seem to give the outcome away by chance.
MIN_ROWS_TO_TELL, MAX_EXCEPTIONS = 20, 0.05
WEAK_FEATURES = (
    "the features say too little for this objective. Use objective='mcc', set selection_rate, or "
    "add features."
)


def large_groups(
    s: np.ndarray, names: list[str], min_size: int, column: str | None = None
) -> np.ndarray:
    """Return the mask of the groups with enough known rows to be constrained."""
    large = np.bincount(s[s != UNKNOWN], minlength=len(names)) >= min_size
    values: dict[str, Any] = {
        "where": f" in {column!r}" if column else "",
        "groups": np.array(names)[~large].tolist(),
        "rows": min_size,
        "setting": Argument("min_group_size"),
    }
    if len(names) < 2:
        warn(
            "The rule is NOT constrained to be fair{where}: {found}. Pass sensitive_features with "
            "at least {rows} known rows ({setting}) in each of two groups.",
            code="no_groups_to_compare",
            found=f"every known row is in {listing(names)}"
            if names
            else "no row has a known group",
            **values,
        )
    elif large.sum() < 2:
        warn(
            "The rule is NOT constrained to be fair{where}: it needs two groups with {rows} known "
            "rows, and there are fewer in {groups}. Record more groups or lower {setting}.",
            code="groups_too_small",
            **values,
        )
    elif not large.all():
        warn(
            "These groups have fewer than {rows} known rows and do not bend the rule: {groups}. "
            "Record more of them, merge them, or lower {setting}.",
            code="groups_unconstrained",
            **values,
        )
    sizes = np.bincount(s[s != UNKNOWN], minlength=len(names))
    is_scarce = large & (sizes < min(SCARCE_ROWS, sizes.max(initial=0) / 2))
    if is_scarce.any() and (s == UNKNOWN).any():
        warn(
            "With under {rows} known rows of {groups}{where}, the rule may stay unfair to them on "
            "new rows. Find out more groups, as `fair-ssl suggest N --sensitive` does.",
            code="groups_scarce",
            **values | {"groups": np.array(names)[is_scarce].tolist(), "rows": SCARCE_ROWS},
        )
    return large


def check_intersections(small: list[str], large: int, min_size: int) -> None:
    """Warn of the intersections that are left out, given how many are `large` enough."""
    values: dict[str, Any] = {
        "groups": small,
        "rows": min_size,
        "setting": Argument("intersections"),
    }
    if large < 2:
        warn(
            "The rule is constrained in each sensitive column, but NOT in their intersections: "
            "fewer than two of those have {rows} known rows. Record more rows with every column, "
            "or set {setting}=False.",
            code="intersections_too_small",
            **values,
        )
    elif small:
        warn(
            "These intersections have fewer than {rows} known rows and do not bend the rule: "
            "{groups}. Record more rows with every column, or set {setting}=False.",
            code="intersections_unconstrained",
            **values,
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
        values: dict[str, Any] = {
            "outcome": outcome,
            "constraint": constraint,
            "setting": Argument("constraint"),
        }
        if none.any():
            warn(
                "No row of {groups} has the outcome {outcome!r}, so {constraint} has no rate to "
                "equalise there and leaves it out. Label such rows, or use "
                "{setting}='demographic_parity'.",
                code="group_lacks_outcome",
                groups=np.array(names)[none].tolist(),
                **values,
            )
        if few.any():
            warn(
                "Fewer than {rows} rows of {groups} are known to have the outcome {outcome!r}, so "
                "{constraint} rests on modelled probabilities there. Label more rows whose group "
                "is known, or use {setting}='demographic_parity'.",
                code="rate_is_modelled",
                rows=min_size,
                groups=np.array(names)[few].tolist(),
                **values,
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
    warn(
        "On the labeled rows the group gives the outcome away, so they are probably not a random "
        "sample. The rule doubts their base rate, and predict_proba is unreliable. Label rows of "
        "both outcomes in each group, and set selection_rate if you know the share you need.",
        code="labels_not_random",
    )
    return True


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
    edge = np.quantile(outcome, OTHER_SIDE if is_all else 1 - OTHER_SIDE).clip(TINY, 1 - TINY)
    nearest = (
        f" About {OTHER_SIDE:.0%} would be worth the other decision at {edge / (1 - edge):.2g}."
    )
    return (
        f"at a cost_ratio of {aim.cost_ratio:g}, that costs least within the limits."
        f"{nearest if (edge > threshold) == is_all else ''} Change cost_ratio, or set "
        "selection_rate."
    )


def is_constant(selection_rate: float) -> bool:
    """Whether a rule selects every row, or none."""
    return bool(np.isclose(selection_rate, (0, 1), rtol=0, atol=TINY).any())


def misses_ratio(ratio: float | None, min_ratio: float | None) -> bool:
    """Whether a rule's estimated ratio is under the limit by more than noise."""
    return bool(min_ratio and ratio is not None and ratio < min_ratio - RATIO_SLACK)


def misses_gap(problem: FairProblem, aim: Aim, gap: float) -> bool:
    """Whether its gap is over the tolerance by more than noise and a very small group's slack."""
    return gap > aim.tolerance + SLACK + 2 * problem.slack.max(initial=0)


def check_operating_point(problem: FairProblem, aim: Aim, rule: Rule) -> None:
    """Warn of a rule that is constant, or that misses its `selection_rate`."""
    if is_constant(rule.selection_rate):
        why = why_constant(problem, aim, rule.selection_rate) or WEAK_FEATURES
        warn(
            "The rule gives every training row the same decision: {why}",
            code="constant_rule",
            why=why,
        )
    elif aim.selection_rate is not None and abs(rule.selection_rate - aim.selection_rate) > SLACK:
        warn(
            "{setting} is {wanted}, but the nearest rule selects {found:.3f}, since equal rows get "
            "equal decisions. Add features.",
            code="selection_rate_missed",
            setting=Argument("selection_rate"),
            wanted=aim.selection_rate,
            found=rule.selection_rate,
        )


def check_classes_are_used(rule: ClassRule, names: list[str]) -> None:
    """Warn of the classes that no row is given."""
    if unused := [name for name, share in zip(names, rule.shares, strict=True) if not share]:
        warn(
            "The rule gives no training row the decision {classes}: it is never the best guess. "
            "Use {setting}='balanced_accuracy', label more such rows, or merge classes.",
            code="class_never_decided",
            classes=unused,
            setting=Argument("objective"),
        )


def check_limits(
    problem: FairProblem, aim: Aim, rule: Rule | ClassRule, min_ratio: float | None
) -> None:
    """Warn of a rule that misses the ratio or the tolerance."""
    cause = "the rows are too few or too alike, or say too little about the group."
    if misses_ratio(rule.ratio, min_ratio):
        warn(
            "The nearest rule has an estimated ratio of {ratio:.2f}, under the {setting} of "
            "{limit}: {cause} Add rows or features, or consider group_aware=True.",
            code="ratio_missed",
            ratio=rule.ratio,
            setting=Argument("min_ratio"),
            limit=min_ratio,
            cause=cause,
        )
    if misses_gap(problem, aim, rule.gap):
        warn(
            "The nearest rule has an estimated gap of {gap:.3f}, above the tolerance of {limit}: "
            "{cause} Add rows or features, raise {setting}, or consider group_aware=True.",
            code="tolerance_missed",
            gap=rule.gap,
            setting=Argument("tolerance"),
            limit=aim.tolerance,
            cause=cause,
        )


def check_recall(problem: FairProblem, aim: Aim, rule: Any) -> None:
    """Warn when `selection_rate` and `min_recall` clash, for a `Rule` or a `Card`."""
    if not aim.min_recall or aim.selection_rate is None:
        return
    if rule.recall < problem.recall.needed(aim.min_recall):
        fewest = replace(aim, selection_rate=None, objective="cost", cost_ratio=MAX_COST_RATIO)
        warn(
            "A selection_rate of {rate} gives a recall of about {recall:.2f}, which is not enough "
            "to count on the min_recall of {limit}. The rule keeps the rate. Lower {setting} to "
            "{assured:.2f}, or raise selection_rate to about {needed_rate:.2f}.",
            code="recall_missed",
            rate=aim.selection_rate,
            recall=rule.recall,
            limit=aim.min_recall,
            setting=Argument("min_recall"),
            assured=problem.recall.assured(rule.recall),
            needed_rate=np.ceil(100 * problem.solve(fewest).rule.selection_rate) / 100,
        )
