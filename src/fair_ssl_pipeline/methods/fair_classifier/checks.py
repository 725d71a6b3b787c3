"""What FairClassifier can and cannot promise on a given table, told to the user as warnings."""

import warnings

import numpy as np

from fair_ssl_pipeline.errors import DataWarning, listing
from fair_ssl_pipeline.methods.fair_classifier.rule import Rule
from fair_ssl_pipeline.sample import UNKNOWN

SLACK = 0.02  # a miss this small is within the noise of the estimate on most tables


def large_groups(s: np.ndarray, names: list[str], min_size: int) -> np.ndarray:
    """Return the mask of the groups with enough known rows to bend the rule."""
    sizes = np.bincount(s[s != UNKNOWN], minlength=len(names))
    large = sizes >= min_size
    small = listing(np.array(names)[~large])
    if len(names) < 2:
        found = f"every known row is in {listing(names)}" if names else "no row has a known group"
        _warn(
            f"The rule is NOT constrained to be fair: {found}. Pass sensitive_features with at "
            f"least {min_size} known rows (min_group_size) in each of two groups."
        )
    elif large.sum() < 2:
        _warn(
            f"The rule is NOT constrained to be fair: it needs two groups with {min_size} known "
            f"rows, and there are fewer in {small}. Record more groups or lower min_group_size."
        )
    elif not large.all():
        _warn(
            f"These groups have fewer than {min_size} known rows and do not bend the rule: "
            f"{small}. Record more of them, merge them, or lower min_group_size."
        )
    return large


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
    if cells.sum() < 20 or rarer == 0 or cells.min(axis=0).sum() > 0.05 * rarer:
        return False
    _warn(
        "On the labeled rows the group gives the outcome away, so they are probably not a random "
        "sample. The rule doubts their base rate, and predict_proba is unreliable. Label rows of "
        "both outcomes in each group, and set selection_rate if you know the share you need."
    )
    return True


def check_rule(rule: Rule, tolerance: float, selection_rate: float | None) -> None:
    """Say so when the best rule found is constant or misses what was asked."""
    if rule.selection_rate in (0, 1):
        _warn(
            "The rule gives every training row the same decision: the features say too little "
            "for this objective. Use objective='mcc', set selection_rate, or add features."
        )
    elif selection_rate is not None and abs(rule.selection_rate - selection_rate) > SLACK:
        _warn(
            f"selection_rate is {selection_rate}, but the nearest rule selects "
            f"{rule.selection_rate:.3f}, since equal rows get equal decisions. Add features."
        )
    if rule.gap > tolerance + SLACK:
        _warn(
            f"The nearest rule has an estimated gap of {rule.gap:.3f}, above the tolerance of "
            f"{tolerance}: the rows are too few or too alike, or say too little about the group. "
            "Add rows or features, raise tolerance, or consider group_aware=True."
        )


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
