"""Estimate each group's rates from rows whose outcome, group or both may be blank."""

from dataclasses import dataclass

import numpy as np

from fair_ssl_pipeline.methods.fair_classifier.rule import Scores
from fair_ssl_pipeline.sample import UNKNOWN, one_hot

# How far the group probabilities are expected to misstate a rate. Observed groups correct the
# rate in full when their own sampling error is well below this.
MODEL_ERROR = 0.02
DECISION_VARIANCE = 0.15  # of a yes/no decision, which is not known before the search
MAX_FLOOR = 0.02
MAX_CELLS = 20_000_000  # rows × rates; beyond it the search takes evenly spaced rows


@dataclass(frozen=True, eq=False)
class Problem:
    """The rates to equalise, each a weighted mean of the decisions: `decisions @ weights`."""

    outcome: np.ndarray  # (rows,)
    lots: np.ndarray  # (rows,)
    modelled: np.ndarray  # (rows, rates) weights that a rule can compute when it decides
    measured: np.ndarray  # (rows, rates) weights corrected by the observed y and s
    noise: np.ndarray  # (rates,) sampling variance of that correction
    floors: np.ndarray  # (rates,) tolerance below which a rate is not worth equalising
    shares: np.ndarray  # (rates,) share of the rows behind each rate
    constrained: np.ndarray  # (terms, groups) mask of the rates

    @property
    def terms(self) -> np.ndarray:
        """(rates,) the term of each rate. Only rates of one term are compared."""
        return np.nonzero(self.constrained)[0]

    def gaps(self, rates: np.ndarray) -> np.ndarray:
        """(rates,) largest minus smallest rate within each rate's term."""
        terms = self.terms
        spreads = [np.ptp(rates[terms == term]) if term in terms else 0.0 for term in (0, 1)]
        return np.array(spreads)[terms]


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
        _floors(trust * noise + DECISION_VARIANCE / _totals(expected), constrained),
        _totals(modelled) / len(y),
        constrained,
    )


def _floors(variance: np.ndarray, constrained: np.ndarray) -> np.ndarray:
    """Let the better known of two terms keep a gap of the other's standard error.

    The worse of the two gaps is what counts, so closing it further would cost and gain little.
    """
    terms = np.nonzero(constrained)[0]
    errors = np.sqrt([np.sort(variance[terms == term])[-2:].sum() for term in (0, 1)])
    return np.where(errors[terms] < errors.max(), min(errors.max(), MAX_FLOOR), 0.0)


def _totals(weights: np.ndarray) -> np.ndarray:
    return np.maximum(weights.sum(axis=0), 1e-9)
