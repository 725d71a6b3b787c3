"""Rates from weighted rows, with the variance of their influence function.

A group's rate is Σ w m d / Σ w m, for weights w, memberships m and decisions d. A person moves it
by the sum of w m (d − rate) over their rows, so the variance is right whatever the weights follow,
and however alike one person's rows are.
"""

import numpy as np

from fair_ssl_pipeline.auditing.coded import Decisions
from fair_ssl_pipeline.intervals import Rate
from fair_ssl_pipeline.metrics import ratio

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
