"""The model-assisted gap: prediction-powered inference with a tuned weight.

A model guesses each row's group (and outcome). The gap by those guesses is compared between the
blank rows and the known ones, and the observed gap is moved by a multiple of the difference.
When blanks are random, that difference has mean 0 whatever the model, so a bad model adds no
bias; the multiple minimises the variance, so it adds no width either (PPI++: Angelopoulos, Duchi
and Zrnic, 2023).
"""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.guessing import MIN_ROWS, cross_fit, draw, encode
from fair_ssl_pipeline.auditing.inputs import Grouping
from fair_ssl_pipeline.intervals import (
    Gap,
    Rate,
    Tails,
    worst,
)
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.sample import UNKNOWN, one_hot

# A few known rows can make a model look flawless. Counting this many more, all guessed wrongly,
# keeps the interval's coverage at small counts and rare decisions.
DOUBTED_ROWS = 3


def _pair_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """[i, j]: the covariance of a_i − a_j with b_i − b_j, for (rows, groups) inputs."""
    cov = (a - a.mean(axis=0)).T @ (b - b.mean(axis=0)) / len(a)
    return cov.diagonal()[:, None] + cov.diagonal() - cov - cov.T


def _assisted_gap(
    rate: Rate,
    member: np.ndarray,
    guess: np.ndarray,
    decided: np.ndarray,
    n_known: int,
    tails: Tails,
) -> Gap:
    """Correct one rate's observed differences, and narrow their intervals by the gain.

    `guess` (sampled rows, groups) is the probability that a row counts toward a group's rate.
    The known rows come first, and `member` holds their true values. They are a sample of the
    `n_known` rows behind `rate`.
    """
    value, sampled = rate.value, len(member)
    pull = (decided[:, None] - value) / rate.rows  # how one row moves a group's rate
    true, guessed = member * pull[:sampled], guess * pull
    shift = guessed[sampled:].mean(axis=0) - guessed[:sampled].mean(axis=0)
    covariance = _pair_products(true, guessed[:sampled])
    # The larger of two estimates, so that an unusual draw of known rows cannot inflate the gain.
    spread = np.maximum(*(_pair_products(rows, rows) for rows in (guessed, guessed[:sampled])))
    shift_variance = spread * (1 / sampled + 1 / (len(guess) - sampled))
    weight = np.divide(
        covariance, shift_variance, out=np.zeros_like(covariance), where=shift_variance > 1e-30
    )
    doubt = (np.maximum(value, 1 - value) / rate.rows) ** 2
    variance = n_known * _pair_products(true, true) + DOUBTED_ROWS * (doubt[:, None] + doubt)
    narrowing = np.sqrt(np.clip(1 - weight * covariance / variance, 0, 1))

    observed = value[:, None] - value
    centre = observed + weight * (shift[:, None] - shift)
    pairs = ~np.eye(len(value), dtype=bool)
    strict, plain = (
        (centre + narrowing * (rate.difference_limit(tail) - observed))[pairs] for tail in tails
    )
    return Gap(*np.clip([centre[pairs].max(), -strict.min(), plain.max()], 0, 1).tolist())


def not_computed(reason: str) -> dict[str, Any]:
    """The stored form of an estimate that could not be made."""
    return {"gap": None, "interval": None, "not_computed": reason}


def assisted_gap(
    grouping: Grouping,
    settings: Requirement,
    tails: Tails,
    X: pd.DataFrame | None,
    group_proba: np.ndarray | None,
) -> dict[str, Any]:
    """Estimate the gap from the known rows and a model's guesses about the blank ones."""
    s, y, decided = grouping.s, grouping.decisions.y, grouping.decisions.decided
    labeled = y != UNKNOWN if settings.needs_outcome else np.ones(len(y), dtype=bool)
    known = labeled & (s != UNKNOWN)
    if known.all():
        return not_computed("no row is blank")
    # Only X can guess an outcome, so `group_proba` alone speaks for the labeled rows.
    blank = ~known & (labeled | (X is not None))
    if X is None and (group_proba is None or not blank.any()):
        return not_computed("it needs X" if not blank.any() else "it needs X or group_proba")
    groups = settings.judged_groups(grouping.counts)
    rates = settings.rates(grouping.counts, groups)
    if blank.sum() < MIN_ROWS:
        return not_computed("too few rows are blank")
    if len(groups) < 2 or known.sum() < MIN_ROWS or not all(rate.rows.all() for rate in rates):
        return not_computed("too few rows are known")

    sampled = draw(known)
    rows = np.concatenate([sampled, draw(blank)])
    features = None if X is None else encode(X, decided, rows)

    def guesses(codes: np.ndarray, size: int) -> np.ndarray:
        # A column with blanks is guessed on its known rows too, so that both sides compare.
        if features is None or (codes[rows] != UNKNOWN).all():
            return one_hot(codes[rows], size)
        return cross_fit(features, codes[rows], size)

    in_group = guesses(s, len(grouping.groups)) if group_proba is None else group_proba[rows]
    outcomes = guesses(y, 2) if settings.needs_outcome else None
    gaps = []
    for name, rate in zip(settings.rate_names, rates, strict=True):
        member, guess = s[sampled, None] == groups, in_group[:, groups]
        if outcomes is not None:
            outcome = int(name == "true_positive_rate")
            member, guess = member & (y[sampled, None] == outcome), guess * outcomes[:, [outcome]]
        gaps.append(_assisted_gap(rate, member, guess, decided[rows], int(known.sum()), tails))
    gap = worst(gaps)
    return {"gap": gap.value, "interval": [gap.lower, gap.upper], "not_computed": None}
