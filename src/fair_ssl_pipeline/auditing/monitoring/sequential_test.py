"""A sequential test of two groups' rates: e-values, an e-detector and a confidence sequence.

The e-values come from betting. A row with the value x multiplies the wealth by 1 + λ κ (x − c) in
the higher group, and by 1 − λ κ (x − c) in the lower. The two centres c lie on the boundary of the
null hypothesis, and the two κ are sized so that a batch's base rate cancels. As 1 + z ≤ exp(z), a
batch's product has a mean of at most 1 under the null, at any base rate and any size. The wealth
is then a test supermartingale, and by Ville's inequality it ever reaches 1/α with probability at
most α, however often one looks.

That is exact for plain counts. With weights it is an approximation: sums cannot give each row's
factor, so the rows enter as some equal heavy rows and many weightless ones that have the same Σw,
Σw² and Σw³. Without the cubes, rare heavy rows would cost a bet too little.

Arrays have the batches first. Any axes between those and the groups, such as simulated years, are
carried along.
"""

from typing import Any, NamedTuple, Self

import numpy as np

HORIZON = 365  # batches, over which the probability of a false alarm is bounded
# The best λ depends on the size of the breach, which nobody knows. So the test mixes these evenly.
BET_FRACTIONS = 0.8 / 2 ** np.arange(9)
_RECENT = 10  # batches that place the centres; a poor centre costs power, never validity
_LEAST_FACTOR = 1e-9  # keeps the logarithm finite where a very heavy row would take all the wealth


class NullHypothesis(NamedTuple):
    """`high` × the higher group's rate − `low` × the lower group's ≤ `limit`."""

    high: Any = 1.0
    low: Any = 1.0
    limit: float = 0.0

    @property
    def opposite(self) -> "NullHypothesis":
        """That the limit is broken or just met. It is for the pair the other way round."""
        return NullHypothesis(self.low, self.high, -self.limit)


class RateStream(NamedTuple):
    """One rate's data in each batch and group. The last three end with an axis of (miss, hit)."""

    rows: np.ndarray
    weight: np.ndarray  # in a unit in which a heavy row weighs about 1
    recent_hits: np.ndarray  # in the batches before this one, so that the centres are predictable
    recent_weight: np.ndarray
    heavy_rows: np.ndarray
    heavy_weight: np.ndarray  # of each
    light_weight: np.ndarray  # of all the others

    @classmethod
    def of(cls, moments: np.ndarray) -> Self:
        """From (batches, groups, 2, 4): the moments of each group's misses and hits."""
        rows, weight, squares, cubes = np.moveaxis(moments, -1, 0)
        unit = _divide(cubes.cumsum(axis=0), squares.cumsum(axis=0)).max(axis=-1, keepdims=True)
        heavy = _divide(cubes, squares)
        recent = weight.cumsum(axis=0) - weight
        recent[_RECENT:] -= recent[:-_RECENT].copy()
        recent = _divide(recent, unit)
        return cls(
            rows.sum(axis=-1),
            _divide(weight, unit).sum(axis=-1),
            recent[..., 1],
            recent.sum(axis=-1),
            _divide(squares, heavy**2),
            _divide(heavy, unit),
            _divide(weight - _divide(squares, heavy), unit),
        )

    def during(self, batches: slice) -> Self:
        """Keep these batches."""
        return type(self)(*(each[batches] for each in self))


class EValues(NamedTuple):
    """Each batch's e-values against a null hypothesis, for each pair of groups."""

    log: np.ndarray  # (batches, pairs, bet fractions)
    size: np.ndarray  # (batches, pairs): the effective sample size, about the smaller group's rows
    # Where people return, `log` and `size` are of the new ones, on whom an e-process goes on. It
    # starts with all rows of its first batch.
    first: "EValues | None" = None

    def only(self, batches: np.ndarray) -> "EValues":
        """With no evidence from the batches outside this mask."""
        first = self.first and self.first.only(batches)
        return EValues(self.log * batches[:, None, None], self.size * batches[:, None], first)


def e_values(
    stream: RateStream, higher: np.ndarray, lower: np.ndarray, null: NullHypothesis
) -> EValues:
    """Test the null hypothesis for each pair of a group at `higher` and one at `lower`."""
    a, b, limit = null
    hits, weight = stream.recent_hits, stream.recent_weight
    base_rate = (hits[..., higher] + hits[..., lower] + 0.5) / (
        weight[..., higher] + weight[..., lower] + 1
    )
    lowest, highest = np.maximum(limit / a, 0), np.minimum((b + limit) / a, 1)
    centre = np.clip((2 * base_rate * b + limit) / (a + b), lowest, highest)
    # Dividing by rows, not by weight, keeps a small batch unbiased when weights follow decisions.
    sizes = np.maximum(np.maximum(stream.rows, stream.weight), 1)
    larger = np.maximum(sizes[..., higher], sizes[..., lower])
    above, below = stream.weight[..., higher], stream.weight[..., lower]
    log = _log_factor(stream, higher, a * below / larger, centre)
    log += _log_factor(stream, lower, -b * above / larger, (a * centre - limit) / b)
    return EValues(log, above * below / larger)


def e_values_above(stream: RateStream, ceiling: np.ndarray, sign: int = 1) -> EValues:
    """Test that one group's rate is at most each batch's ceiling, or with -1, at least that.

    A batch whose ceiling is NaN is no evidence.
    """
    kappa = sign * ~np.isnan(ceiling)[:, None] * 1.0
    centre = np.clip(np.nan_to_num(ceiling), 0, 1)[:, None]
    log = _log_factor(stream, np.zeros(1, dtype=int), kappa, centre)
    return EValues(log, stream.weight * np.abs(kappa))


def _log_factor(stream: RateStream, groups: np.ndarray, kappa: Any, centre: Any) -> np.ndarray:
    """Σ log(1 + λ κ w (x − c)) over a group's rows. For a weightless row, log(1 + z) is z."""
    rows, heavy, light = (each[..., groups, :] for each in stream[-3:])
    payoff = kappa[..., None] * ([0, 1] - centre[..., None])
    per_row = np.log1p(np.maximum((payoff * heavy)[..., None] * BET_FRACTIONS, _LEAST_FACTOR - 1))
    of_light = (payoff * light).sum(-1, keepdims=True) * BET_FRACTIONS
    return np.einsum("...d,...db->...b", rows, per_row) + of_light


def shiryaev_roberts(e: EValues) -> np.ndarray:
    """(batches, pairs): the logarithm of the Shiryaev–Roberts e-detector.

    Every batch with data starts an e-process, and the detector is their sum. So a long good past
    does not delay an alarm. Under the null it reaches A within n batches with probability at most
    n / A.
    """
    total = e.log.cumsum(axis=0)
    first = e.first or e
    starts = np.where(first.size[..., None] > 0, first.log - total, -np.inf)
    by_fraction = total + np.logaddexp.accumulate(starts, axis=0)
    return np.logaddexp.reduce(by_fraction, axis=-1) - np.log(len(BET_FRACTIONS))


def log_threshold(confidence: float, comparisons: int, batches: int = HORIZON) -> float:
    """The alarm level of each of so many detectors, with Bonferroni's correction."""
    return float(np.log(max(comparisons, 1) * batches / (1 - confidence)))


def change_point(e: EValues) -> int:
    """For a single pair, the batch whose e-process has grown most by the end."""
    first = e.first or e
    since = np.logaddexp.reduce(e.log[::-1].cumsum(axis=0)[::-1] - e.log + first.log, axis=-1)
    return int(np.argmax(np.where(first.size > 0, since, -np.inf)))


def excess_lower_bound(e: EValues, level: float) -> np.ndarray:
    """(pairs,): a lower confidence bound on the mean excess over the null's limit.

    The mean weights the batches by their `size`. At a detector's `log_threshold`, the bound holds
    for every run of batches at once.
    """
    first = e.first or e
    log = first.log[:1].sum(axis=0) + e.log[1:].sum(axis=0)
    size = first.size[:1].sum(axis=0) + e.size[1:].sum(axis=0)
    surplus = log - level - np.log(len(BET_FRACTIONS))
    return np.where(size > 0, _divide((surplus / BET_FRACTIONS).max(axis=-1), size), -np.inf)


def _divide(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part / whole, and 0 where the whole is 0."""
    return part / np.where(whole > 0, whole, np.inf)
