"""The ways to estimate the groups' rates. `evidence.py` picks those that a verdict rests on.

- `observed`: the known rows alone. Right when blanks are random, or follow the group alone.
- `adjusted`: all rows, through `completing`. Right when blanks follow X or the decision.
- `proxy`: probabilities in place of a group, which carry no guarantee.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from fair_ssl_pipeline.core.intervals import Rate, Share
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.judging.coded import Decisions, Grouping
from fair_ssl_pipeline.judging.imputation import Imputed, impute
from fair_ssl_pipeline.judging.nuisance import BinnedFeature, Features
from fair_ssl_pipeline.sample import UNKNOWN

# Rates from weighted rows, with the variance of their influence function.
#
# A group's rate is Σ w m d / Σ w m, for weights w, memberships m and decisions d. A person moves it
# by the sum of w m (d − rate) over their rows, so the variance is right whatever the weights
# follow, and however alike one person's rows are.


# A few known rows can miss every heavy row, or make a model look flawless. Counting so many more
# people of the usual weight with each decision keeps the coverage. Plain counts are unchanged.
DOUBTED_PEOPLE = 2


def by_person(values: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    """Sum (groups, rows) values over each person's rows."""
    if clusters is None:
        return values
    sums = [np.bincount(clusters, each) for each in values]
    return np.reshape(sums, (len(values), clusters.max() + 1))


def _by_decision(member: np.ndarray, decisions: Decisions) -> list[np.ndarray]:
    weighted = member * decisions.weights
    hits = weighted * decisions.decided
    return [by_person(each, decisions.clusters) for each in (hits, weighted - hits)]


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("gp,gp->g", values, values)


def _usual_weights(hits: np.ndarray, misses: np.ndarray) -> list[np.ndarray]:
    """In each group, the weight of the person behind a random unit of weight, by decision.

    A group that never had a decision borrows from the other groups, or from the other decision.
    """
    squares = np.array([_squares(hits), _squares(misses)])
    sums = np.array([hits.sum(axis=1), misses.sum(axis=1)])
    own, pooled = ratio(squares, sums), ratio(squares.sum(axis=1), sums.sum(axis=1))
    borrowed = np.fmax(pooled[:, None], own[::-1])
    return list(np.where(np.isnan(own), borrowed, own))


def correlations(pull: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """(groups, groups) correlations, from each person's pull and each group's whole variance."""
    shared = ratio(pull @ pull.T, np.sqrt(np.outer(variance, variance)))
    return np.clip(np.nan_to_num(shared), -1, 1)


def weighted_rate(member: np.ndarray, decisions: Decisions, seen: np.ndarray | None = None) -> Rate:
    """Each group's rate, as the count that has its value and its variance.

    `member` (groups, rows) is how much a row counts toward a group's rate. Where that holds a
    model's guesses, `seen` is how many rows each known member stands for.
    """
    hits, misses = _by_decision(member, decisions)
    known = (hits, misses) if seen is None else _by_decision(seen, decisions)
    hit, miss = _usual_weights(*known)
    total = hits.sum(axis=1) + misses.sum(axis=1)
    value = np.clip(ratio(hits.sum(axis=1), total), 0, 1)

    doubted = total + DOUBTED_PEOPLE * (hit + miss)
    centre = ratio(value * total + DOUBTED_PEOPLE * hit, doubted)
    pull = hits - (hits + misses) * np.nan_to_num(centre)[:, None]
    variance = _squares(pull) + DOUBTED_PEOPLE * ((hit * (1 - centre)) ** 2 + (miss * centre) ** 2)
    rows = np.nan_to_num(ratio(centre * (1 - centre) * doubted * total, variance))
    return Rate(np.nan_to_num(value) * rows, rows, correlations(pull, variance))


def slack_of(rate: Rate, total: np.ndarray, lower: np.ndarray, higher: np.ndarray) -> np.ndarray:
    """The `Rate.slack` that so much more weight of each decision gives rates on this `total`."""
    down, up = ratio(lower, total + lower), ratio(higher, total + higher)
    return np.nan_to_num([rate.value * down, (1 - rate.value) * up])


# The rates on the rows where all that they need is known.


def observed_rate(grouping: Grouping, name: str, min_group_size: int) -> Rate:
    """A named rate in every group and then among the blanks; by probability with no group."""
    counted, decisions = Rate.from_counts(grouping.counts, name), grouping.decisions
    is_count = decisions.weight is None and decisions.clusters is None and not grouping.is_proxy
    if is_count or not counted.rows.any():
        return counted.withheld(min_group_size)
    outcome = Share.of(name).outcome
    rows = slice(None) if outcome is None else np.flatnonzero(decisions.y == outcome)
    rate = weighted_rate(grouping.membership[:, rows], decisions.take(rows).counting(name))
    return rate.withheld(min_group_size, counted.rows)


# The rates on all rows, with stand-ins for blank groups and outcomes.


@dataclass(frozen=True, eq=False)
class Adjusted:
    """One rate in the judged groups, and what it takes to question the guesses behind it."""

    rate: Rate
    total: np.ndarray  # (groups,) the weight behind each rate
    guess: np.ndarray  # (groups, rows) the chance that a blank row counts toward each
    unasked: np.ndarray  # (rows,) the rows that enter at their worst case
    decisions: Decisions  # 1 where the rate counts a row

    @classmethod
    def of(cls, cells: Imputed, possible: np.ndarray, decisions: Decisions) -> Self:
        """`possible` (groups, rows) marks the rows that may count toward each group's rate."""
        rate = weighted_rate(cells.member, decisions, cells.seen)
        total, unasked = cells.member @ decisions.weights, cells.unasked & possible.any(axis=0)
        if unasked.any():
            weight = possible[:, unasked] * decisions.weights[unasked]
            selected = weight @ decisions.decided[unasked]
            rate = rate.loosened(slack_of(rate, total, weight.sum(axis=1) - selected, selected))
        return cls(rate, total, cells.guess, unasked, decisions)


def adjusted_rates(
    grouping: Grouping, groups: np.ndarray, names: tuple[str, ...], features: Features
) -> dict[str, Adjusted]:
    """Selection rates alone, or error rates alone, in these groups."""
    decisions, size, classes = grouping.decisions, len(groups), grouping.decisions.size
    # The groups that are not judged share the code `size`.
    recoded = np.full(len(grouping.groups) + 1, size)
    recoded[groups], recoded[UNKNOWN] = np.arange(size), UNKNOWN
    s, y = recoded[grouping.s], decisions.y
    in_group = (s == np.arange(size)[:, None]) | (s == UNKNOWN)
    proba = None if grouping.proba is None else _filled(grouping.proba[:, groups]).T

    def completed(codes: np.ndarray, n_codes: int, beside: np.ndarray | None = None) -> Imputed:
        """A column with no blank is one more feature, whose effect may differ by decision."""
        inputs = features.useful_for(codes, decisions.clusters)
        if beside is not None:
            inputs.append(
                BinnedFeature(classes * beside + decisions.decided, classes * (beside.max() + 1))
            )
        return impute(codes, n_codes, decisions, inputs, proba)

    shares = {name: Share.of(name) for name in names}
    counted = {share.decision: decisions.counting(name) for name, share in shares.items()}
    if shares[names[0]].outcome is None:
        whole = completed(s, size)
        return {n: Adjusted.of(whole, in_group, counted[shares[n].decision]) for n in names}

    if (y != UNKNOWN).all():
        whole = completed(s, size, beside=y)
    elif (s != UNKNOWN).all():
        whole = completed(y, classes, beside=s)
    else:
        either = (s == UNKNOWN) | (y == UNKNOWN)
        whole = completed(np.where(either, UNKNOWN, classes * s + y), classes * size)

    @cache
    def among(outcome: int) -> tuple[Imputed, np.ndarray]:
        if (y != UNKNOWN).all():
            parts = [part * (y == outcome) for part in whole[:3]]
        elif (s != UNKNOWN).all():
            parts = [part[outcome] * in_group for part in whole[:3]]
        else:
            parts = [part[outcome::classes] for part in whole[:3]]
        possible = in_group & ((y == outcome) | (y == UNKNOWN))
        return Imputed(parts[0], parts[1], parts[2], whole.unasked), possible

    return {
        name: Adjusted.of(*among(share.outcome), counted[share.decision])
        for name, share in shares.items()
    }


def _filled(proba: np.ndarray) -> np.ndarray:
    """A row with no probabilities gets the mean ones."""
    blank = np.isnan(proba)
    return np.where(blank, np.nansum(proba, axis=0) / np.maximum((~blank).sum(axis=0), 1), proba)


# Two estimates from probabilities in place of a group, such as BISG's.
#
# The *weighted* one counts a row toward each group by its probability, and the *linear* one
# regresses the decision on the probabilities. With two groups, the first is the second shrunk
# toward no gap. They bracket the truth only if the probabilities are calibrated, and the decision
# goes with them and with the group in the same direction (Elzayn et al., 2023).


def _linear_rate(proba: np.ndarray, counts: np.ndarray, decisions: Decisions) -> Rate:
    """The coefficients of the decision on (groups, rows) probabilities that add up to 1."""
    weighted = proba * counts * decisions.weights
    gram = weighted @ proba.T
    if np.linalg.matrix_rank(gram, rtol=1e-9) < len(gram):
        # Probabilities that never vary cannot tell the groups apart.
        return Rate(np.zeros(len(gram)), np.zeros(len(gram)))
    leverage = np.linalg.solve(gram, weighted)
    value = leverage @ decisions.decided
    pull = by_person(leverage * (decisions.decided - value @ proba), decisions.clusters)
    one_person = (by_person(leverage, decisions.clusters) ** 2).sum(axis=1)
    variance = (pull**2).sum(axis=1) + DOUBTED_PEOPLE * one_person**2
    margin = np.minimum(np.sqrt(variance), 0.5)
    centre = np.clip(value, margin, 1 - margin)
    rows = centre * (1 - centre) / variance
    return Rate(np.clip(value, 0, 1) * rows, rows, correlations(pull, variance))


def proxy_rates(
    grouping: Grouping, groups: np.ndarray, names: tuple[str, ...], features: Features
) -> dict[str, tuple[Rate, Rate, np.ndarray]]:
    """Each rate in these groups, weighted and linear, and a mask of its worst-case rows.

    Known outcomes stand for the blank ones as they do in the adjusted estimate.
    """
    decisions, y = grouping.decisions, grouping.decisions.y
    proba, has_proba = grouping.membership[groups], ~grouping.blank
    outcomes = None
    if (y == UNKNOWN).any() and any(Share.of(name).outcome is not None for name in names):
        useful = features.useful_for(y, decisions.clusters)
        outcomes = impute(y, decisions.size, decisions, useful, proba)
    found = {}
    for name in names:
        counts, unasked = has_proba * 1.0, np.zeros(len(y), dtype=bool)
        if (outcome := Share.of(name).outcome) is not None:
            counts *= y == outcome if outcomes is None else outcomes.seen[outcome]
            unasked = unasked if outcomes is None else outcomes.unasked & has_proba
        found[name] = *_both(proba, counts, unasked, decisions.counting(name)), unasked
    return found


def _both(
    proba: np.ndarray, counts: np.ndarray, unasked: np.ndarray, decisions: Decisions
) -> tuple[Rate, Rate]:
    others = np.maximum(1 - proba.sum(axis=0), 0)
    every = np.vstack([proba, others]) if others @ (counts > 0) >= 1 else proba
    linear = _linear_rate(every, counts, decisions).take(np.arange(len(proba)))
    weighted = weighted_rate(proba * counts, decisions)
    if not unasked.any():
        return weighted, linear
    total = proba @ (counts * decisions.weights)
    sides = np.bincount(decisions.decided, unasked * decisions.weights, minlength=2)
    weighted, linear = (each.loosened(slack_of(each, total, *sides)) for each in (weighted, linear))
    return weighted, linear
