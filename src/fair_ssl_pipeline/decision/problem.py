"""Estimate each group's rates from rows whose outcome, group or both may be blank."""

from dataclasses import dataclass

import numpy as np

from fair_ssl_pipeline.decision.rule import Scores
from fair_ssl_pipeline.sample import UNKNOWN, one_hot

# How far the group probabilities are expected to misstate a rate. Observed groups correct the
# rate in full when their own sampling error is well below this.
MODEL_ERROR = 0.05
DECISION_VARIANCE = 0.15  # of a yes/no decision, which is not known before the search
MAX_CELLS = 20_000_000  # rows × rates; beyond it the search takes evenly spaced rows


@dataclass(frozen=True, eq=False)
class Problem:
    """The rates to equalise, each a weighted mean of the decisions: `decisions @ weights`."""

    outcome: np.ndarray  # (rows,)
    lots: np.ndarray  # (rows,)
    modelled: np.ndarray  # (rows, rates) weights that a rule can compute when it decides
    measured: np.ndarray  # (rows, rates) weights corrected by the observed y and s
    noise: np.ndarray  # (rates,) sampling variance of that correction
    shares: np.ndarray  # (rates,) share of the rows behind each rate
    constrained: np.ndarray  # (terms, groups) mask of the rates

    @property
    def terms(self) -> np.ndarray:
        """(rates,) the term of each rate. Only rates of one term are compared."""
        return np.nonzero(self.constrained)[0]

    def gap(self, rates: np.ndarray) -> float:
        """Largest minus smallest rate, of the worst term; NaN with nothing to compare."""
        terms = self.terms
        return float(max((np.ptp(rates[terms == term]) for term in set(terms)), default=np.nan))


def pose(scores: Scores, y: np.ndarray, s: np.ndarray, constrained: np.ndarray) -> Problem:
    """Build the problem from out-of-fold scores, y (1 is favourable) and group codes.

    A code past the last group marks a row that is known to be in none of them.
    """
    rows = slice(None, None, 1 + scores.group.size // MAX_CELLS)
    scores = Scores(scores.outcome[rows], scores.group[rows], scores.content[rows])
    y, s = y[rows], s[rows]

    expected = scores.cells(np.where(y == UNKNOWN, scores.outcome, y))
    observed = expected * one_hot(s, expected.shape[2])[:, None, :]
    observed /= np.maximum(observed.sum(axis=(1, 2), keepdims=True), 1e-300)
    known = s != UNKNOWN
    error = (observed - expected)[:, constrained] * (known / max(known.mean(), 1e-9))[:, None]

    expected = expected[:, constrained]
    noise = DECISION_VARIANCE * (error**2).sum(axis=0) / _totals(expected) ** 2
    trust = MODEL_ERROR**2 / (MODEL_ERROR**2 + noise)
    measured = expected + trust * error
    modelled = scores.cells()[:, constrained]
    return Problem(
        scores.outcome,
        scores.lots,
        modelled / _totals(modelled),
        measured / _totals(measured),
        trust * noise,
        _totals(modelled) / len(y),
        constrained,
    )


def _totals(weights: np.ndarray) -> np.ndarray:
    return np.maximum(weights.sum(axis=0), 1e-9)
