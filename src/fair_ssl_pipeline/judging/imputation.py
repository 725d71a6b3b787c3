"""Impute a column's blanks by augmented inverse probability weighting, which is doubly robust.

A row's membership of a code is g + R (s − g) / e. Here s is its true membership, R marks a known
row, g = P(s | x, decision) and e = P(known | x, decision). When blanks depend on nothing else, its
mean is that of s if either g or e is right (Robins, Rotnitzky and Zhao, 1994). Both come from
cross-fitted scores, and e is the known share of a propensity stratum, so it cannot drift from the
data. Every count here is of people: a person's rows share one unit of `mass`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy  # It loads `optimize` only when that is used.
from scipy.special import expit

from fair_ssl_pipeline.judging import nuisance
from fair_ssl_pipeline.judging.coded import Decisions
from fair_ssl_pipeline.judging.interactions import interactions
from fair_ssl_pipeline.judging.nuisance import BinnedFeature, Folds
from fair_ssl_pipeline.sample import UNKNOWN

NO_OVERLAP = -1  # the stratum of rows that are almost never known
MIN_KNOWN = 5  # Fewer known people cannot stand for a stratum.
MIN_Z = 1.5  # standard errors by which a propensity score must beat chance
# Rows lack overlap when under ENOUGH_KNOWN of their people are known, and that is SHORTFALL times
# fewer than expected. With none known, PSEUDO_COUNT × SHORTFALL must be expected, which chance
# almost never gives among a few hundred strata.
ENOUGH_KNOWN, SHORTFALL, PSEUDO_COUNT = 10, 10, 1.5


class Imputed(NamedTuple):
    """A column with stand-ins for its blanks. The first three are (codes, rows)."""

    member: np.ndarray  # g + R (s − g) / e
    seen: np.ndarray  # R s / e
    guess: np.ndarray  # g on the blank rows, and 0 on the known ones
    no_overlap: np.ndarray  # (rows,) blank rows that no known ones stand for; they count 0 above


def impute(
    codes: np.ndarray,
    size: int,
    folds: Folds,
    features: Sequence[BinnedFeature],
    plain: np.ndarray | None = None,
) -> Imputed:
    """Complete the codes below `size`. `plain` holds further (inputs, rows), such as BISG's.

    The arguments have the rows that `folds` was made from, and the result has the rows of `folds`.
    """
    decisions, codes = folds.decisions, codes[folds.source]
    known, true = codes != UNKNOWN, codes == np.arange(size)[:, None]
    inputs, stratum = _kinds_of_row(known, folds, features, plain)
    usable, indicators = stratum != NO_OVERLAP, decision_indicators(decisions)
    if not usable.any():
        return Imputed(true * 1.0, true * 1.0, np.zeros(true.shape), ~known)
    stratum_sum = partial(_stratum_sum, stratum, decisions)
    known_weight = np.where(usable, stratum_sum(known), 1.0)
    stands_for = _stands_for(stratum, decisions, known)
    guess = np.zeros(true.shape)
    if inputs is not None:
        learned, rarity = folds.draw(known & usable), np.log(stands_for)
        rarity -= np.average(rarity, weights=decisions.frequency)
        for code, score in enumerate(inputs.scores(true, known & usable, usable)):
            guess[code] = _calibrated(score, true[code], indicators, rarity, learned)
    for code in range(size):
        # This leaves the estimate as it is, and keeps a stratum's own level out of the variance.
        guess[code] += stratum_sum(known * (true[code] - guess[code])) / known_weight
    guess *= usable
    member = guess + known * stands_for * (true - guess)
    return Imputed(member, true * stands_for, np.clip(guess, 0, 1) * ~known, ~known & ~usable)


def known_weights(
    known: np.ndarray, folds: Folds, features: Sequence[BinnedFeature]
) -> tuple[np.ndarray, np.ndarray]:
    """For the rows of `folds`, 1 / e, and a mask of the blank ones that no known ones stand for."""
    known = known[folds.source]
    stratum = _kinds_of_row(known, folds, features)[1]
    return _stands_for(stratum, folds.decisions, known), ~known & (stratum == NO_OVERLAP)


def _stratum_sum(stratum: np.ndarray, decisions: Decisions, values: np.ndarray) -> np.ndarray:
    """For each row, the weighted sum of its stratum."""
    return np.bincount(stratum + 1, decisions.weights * values)[stratum + 1]


def _stands_for(stratum: np.ndarray, decisions: Decisions, known: np.ndarray) -> np.ndarray:
    usable = stratum != NO_OVERLAP
    whole, seen = (_stratum_sum(stratum, decisions, each) for each in (usable, known))
    return np.where(usable, whole / np.where(usable, seen, 1.0), 1.0)


def decision_indicators(decisions: Decisions) -> np.ndarray:
    """Blanks may follow any one decision, so the models tell all of them apart."""
    return decisions.decided == np.arange(1, decisions.size)[:, None]


def _kinds_of_row(
    known: np.ndarray,
    folds: Folds,
    features: Sequence[BinnedFeature],
    plain: np.ndarray | None = None,
) -> tuple[nuisance.Inputs | None, np.ndarray]:
    """The models' inputs, if there are any, and each row's propensity stratum."""
    decisions, features = folds.decisions, [each.take(folds.source) for each in features]
    decided, clusters = decisions.decided, decisions.clusters
    mass = np.ones(len(known)) if clusters is None else 1 / np.bincount(clusters)[clusters]
    if decisions.frequency is not None:
        mass *= decisions.frequency
    if decisions.weight is not None:
        features = [*features, BinnedFeature.of_numbers(decisions.weight, decisions.frequency)]
    usable = ~levels_without_overlap(features, known, decided, mass)
    inputs, propensity = None, np.zeros(len(known))
    if features or plain is not None:
        further = [] if plain is None else list(plain[:, folds.source])
        inputs = nuisance.Inputs(
            features, np.vstack([decision_indicators(decisions), *further]), folds
        )
        propensity = _propensity_scores(inputs, known, usable)
        if crossed := _interactions(inputs, known, propensity, usable):
            inputs = replace(inputs, features=[*features, *crossed])
            usable &= ~levels_without_overlap(crossed, known, decided, mass)
            propensity = _propensity_scores(inputs, known, usable)
    return inputs, _strata_by_decision(propensity, known, decisions, mass, usable)


def _by_decision(decisions: Decisions, usable: np.ndarray) -> dict[int, np.ndarray]:
    """A mask of the usable rows of each decision that has any."""
    masks = {each: usable & (decisions.decided == each) for each in range(decisions.size)}
    return {decision: rows for decision, rows in masks.items() if rows.any()}


def _propensity_scores(
    inputs: nuisance.Inputs, known: np.ndarray, usable: np.ndarray
) -> np.ndarray:
    """Log odds of being known. Each decision has its own model, since a form may follow one."""
    scores = np.zeros(len(known))
    for rows in _by_decision(inputs.folds.decisions, usable).values():
        scores += inputs.scores(known[None], rows, rows)[0]
    return scores


def _interactions(
    inputs: nuisance.Inputs, known: np.ndarray, scores: np.ndarray, usable: np.ndarray
) -> list[BinnedFeature]:
    """The combinations of features that the propensity scores miss."""
    if len(inputs.features) < 2 or not usable.any():
        return []
    masks = _by_decision(inputs.folds.decisions, usable).values()
    samples = [inputs.folds.draw(rows)[: nuisance.MAX_DRAWN_ROWS] for rows in masks]
    return interactions(inputs.features, known, expit(scores), samples)


def _strata_by_decision(
    score: np.ndarray, known: np.ndarray, decisions: Decisions, mass: np.ndarray, usable: np.ndarray
) -> np.ndarray:
    """Each row's stratum, from its propensity score and its decision."""
    stratum = np.full(len(known), NO_OVERLAP)
    for decision, rows in _by_decision(decisions, usable).items():
        steps = propensity_strata(score[rows], known[rows], mass[rows])
        stratum[rows] = np.where(steps == NO_OVERLAP, NO_OVERLAP, decisions.size * steps + decision)
    return stratum


def _calibrated(
    score: np.ndarray,
    true: np.ndarray,
    indicators: np.ndarray,
    rarity: np.ndarray,
    learned: np.ndarray,
) -> np.ndarray:
    """g, as a curve on the score for each decision.

    It sees `rarity`, the centred −log e, which mends g just where an error would bias the estimate.
    """
    centred = score - score[learned].mean()
    inputs = [np.ones(len(score)), *indicators, centred, *(centred * indicators)]
    return nuisance.logistic_curve(np.array([*inputs, rarity]), true, learned)


def _almost_never(known: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return (known < ENOUGH_KNOWN) & (expected >= SHORTFALL * (known + PSEUDO_COUNT))


def levels_without_overlap(
    features: Sequence[BinnedFeature], known: np.ndarray, decided: np.ndarray, mass: np.ndarray
) -> np.ndarray:
    """A mask of the rows whose decision, or whose band or level of a feature, is seldom known."""
    found = mass * known
    seen, size = (np.bincount(decided, each, minlength=2) for each in (found, mass))
    no_overlap = ((seen < MIN_KNOWN) | _almost_never(seen, size * seen.sum() / size.sum()))[decided]
    found = found * ~no_overlap
    expected = mass * ~no_overlap * (seen / np.maximum(size, 1e-9))[decided]
    for feature in features:
        rare = _almost_never(*(np.bincount(feature.codes, each) for each in (found, expected)))
        if rare.any():
            no_overlap |= rare[feature.codes]
    return no_overlap


def _steps_without_overlap(seen_below: np.ndarray, size_below: np.ndarray) -> int:
    """How many of the lowest steps are almost never known, from their running totals."""
    expected = size_below * seen_below[-1] / size_below[-1]
    rare = int((np.diff(expected, prepend=0) >= SHORTFALL * np.diff(seen_below, prepend=0)).sum())
    if rare and seen_below[rare - 1] >= ENOUGH_KNOWN:
        # These rows are seldom known, but often enough. Some of them may still never be.
        return _steps_without_overlap(seen_below[:rare], size_below[:rare])
    return rare if rare and _almost_never(seen_below[rare - 1], expected[rare - 1]) else 0


def propensity_strata(score: np.ndarray, known: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Stratify rows by their propensity to be known, as the steps of an isotonic regression.

    A score that says nothing gives one stratum, so a useless model adds no variance. The lowest
    strata are `NO_OVERLAP` if they are almost never known.
    """
    if mass @ known < MIN_KNOWN:
        return np.full(len(score), NO_OVERLAP)
    centred, residual = (each - np.average(each, weights=mass) for each in (score, known))
    chance = np.sqrt((mass @ centred**2) * (mass @ residual**2) / mass.sum())
    if mass @ (centred * residual) <= MIN_Z * chance:
        return np.zeros(len(score), dtype=int)
    distinct = np.unique(score, return_inverse=True)[1]
    size, seen = np.bincount(distinct, mass), np.bincount(distinct, mass * known)
    ends = scipy.optimize.isotonic_regression(seen / size, weights=size).blocks[1:]
    seen_below, size_below = seen.cumsum()[ends - 1], size.cumsum()[ends - 1]
    steps = _steps_without_overlap(seen_below, size_below)
    start, used = (ends[steps - 1], seen_below[steps - 1]) if steps else (0, 0.0)
    edges = [start]
    for end, below in zip(ends, seen_below, strict=True):
        if below - used >= MIN_KNOWN and seen_below[-1] - below >= MIN_KNOWN:
            edges.append(end)
            used = below
    if used == seen_below[-1]:
        return np.full(len(score), NO_OVERLAP)
    return np.searchsorted(edges, distinct, side="right") - 1
