"""The promise behind every alarm: under the null hypothesis, an e-value's mean is at most 1."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from fair_ssl_pipeline.auditing.monitoring import sequential_test
from fair_ssl_pipeline.auditing.monitoring.sequential_test import NullHypothesis, RateStream

HIGHER, LOWER = np.array([0]), np.array([1])


def plain(hits, rows):
    """Cells of unweighted rows."""
    return np.stack([rows - hits, hits], axis=-1)[..., None] * np.ones(4)


def mean_factor(null, rates, rows, past):
    """Each bet's exact mean factor, over every way that one batch can turn out."""
    hits = np.array(list(product(*(range(n + 1) for n in rows))))
    before = np.broadcast_to(plain(np.array(past), np.array([100, 100])), (len(hits), 2, 2, 4))
    found = sequential_test.e_values(
        RateStream.of(np.stack([before, plain(hits, rows)])), HIGHER, LOWER, null
    )
    return binom.pmf(hits, rows, rates).prod(axis=1) @ np.exp(found.log[1, :, 0])


@pytest.mark.parametrize("seed", range(40))
def test_no_bet_gains_at_the_limit_whatever_the_base_rate_the_sizes_and_the_past(seed):
    rng = np.random.default_rng(seed)
    null = [
        NullHypothesis(limit=0.05),
        NullHypothesis(0.8),
        NullHypothesis(limit=0.05).opposite,
        NullHypothesis(0.8).opposite,
    ][seed % 4]
    high = rng.uniform(0.06, 0.79)
    rates = high, (null.high * high - null.limit) / null.low
    rows, past = rng.integers(0, 25, 2), rng.integers(0, 101, 2)
    assert (mean_factor(null, rates, rows, past) <= 1 + 1e-12).all()


def test_every_bet_gains_past_the_limit():
    assert (
        mean_factor(NullHypothesis(limit=0.05), (0.5, 0.44), np.array([9, 4]), (47, 47)) > 1
    ).all()


def test_the_detector_is_the_sum_of_the_e_processes_started_so_far():
    log = np.random.default_rng(0).normal(size=(6, 1, len(sequential_test.BET_FRACTIONS)))
    log[2] = 0
    size = np.array([[1.0], [1], [0], [1], [1], [1]])
    processes = [np.exp(log[start:].sum(axis=0)).mean() for start in (0, 1, 3, 4, 5)]
    assert sequential_test.shiryaev_roberts(sequential_test.EValues(log, size))[
        -1, 0
    ] == pytest.approx(np.log(sum(processes)))


def test_a_heavy_row_among_light_ones_costs_a_bet_what_it_should():
    weights = np.array([1.0] * 100 + [50.0])
    cells = plain(np.array([[0, 0]]), np.array([[101, 0]]))
    cells[0, 1, 1] = [(weights**power).sum() for power in range(4)]
    stream = RateStream.of(cells)
    found = sequential_test.e_values(stream, HIGHER, LOWER, NullHypothesis())
    unit = (weights**3).sum() / (weights**2).sum()
    misses = 101 * np.log1p(-sequential_test.BET_FRACTIONS * weights.sum() / unit / 101 / 2)
    hits = np.log1p(-np.outer(weights / unit, sequential_test.BET_FRACTIONS) / 2).sum(axis=0)
    assert found.log[0, 0] == pytest.approx(misses + hits, rel=0.005)
