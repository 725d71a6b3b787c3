import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.intervals import Rate
from fair_ssl_pipeline.core.requirement import Requirement

COUNTS = st.integers(2, 5).flatmap(
    lambda groups: arrays(int, (groups + 1, 3, 2), elements=st.integers(0, 400))
)
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def simulate(sizes, rates, constraint, audits=300):
    rates = np.array(rates)
    cells = np.zeros((len(sizes) + 1, 3, 2))
    cells[:-1] = np.einsum("g,y,dg->gyd", sizes, [0.5, 0.4, 0.1], [1 - rates, rates])
    tables = np.random.default_rng(0).multinomial(sum(sizes), cells.ravel() / cells.sum(), audits)
    return [Requirement(constraint).gap([table.reshape(cells.shape)]) for table in tables]


@pytest.mark.parametrize("constraint", metrics.TRAINABLE_CONSTRAINTS)
@pytest.mark.parametrize(
    ("sizes", "rates"),
    [
        ([60, 3000], [0.06, 0.01]),
        ([4000, 9000], [0.5, 0.55]),
        ([300, 500, 800, 1000, 1500, 2000, 3000, 4000], [0.1, 0.15] * 4),
    ],
)
def test_a_gap_a_hair_from_the_limit_is_rarely_misjudged(constraint, sizes, rates):
    gaps = simulate(sizes, rates, constraint)
    assert np.mean([gap.verdict(0.04999) == "pass" for gap in gaps]) <= 0.05
    assert np.mean([gap.verdict(0.05001) == "fail" for gap in gaps]) <= 0.05
    # Control: the bare gap, which is what a verdict without an interval would use.
    assert np.mean([gap.value > 0.05001 for gap in gaps]) > 0.3


def test_an_exactly_fair_rule_passes_on_ten_thousand_rows():
    gaps = simulate([3500, 6500], [0.5, 0.5], "demographic_parity")
    assert np.mean([gap.verdict(0.05) == "pass" for gap in gaps]) >= 0.95


@pytest.mark.parametrize("rows", [(30, 30), (30, 400), (200, 60)])
def test_exact_error_of_a_difference_limit_at_small_counts(rows):
    hits = [np.arange(size + 1) for size in rows]
    every = Rate(np.concatenate(hits), np.repeat(rows, [size + 1 for size in rows]))
    upper = every.difference_limit(0.025)[: rows[0] + 1, rows[0] + 1 :]
    for first in (0.01, 0.06, 0.2, 0.5, 0.94):
        for second in (0.01, 0.06, 0.2, 0.5, 0.99):
            chance = np.outer(*map(stats.binom.pmf, hits, rows, (first, second)))
            assert chance[upper < first - second].sum() <= 0.03


@pytest.mark.parametrize("rates", [(0.02, 0.03), (0.3, 0.5), (0.5, 0.05)])
def test_exact_error_of_a_ratio_limit(rates):
    hits = np.arange(151)
    floor = Rate(hits, np.full(151, 150)).ratio_floor(0.025)
    chance = np.outer(*(stats.binom.pmf(hits, 150, rate) for rate in rates))
    assert 0 < chance[floor > rates[0] / rates[1]].sum() <= 0.025


@pytest.mark.parametrize(("hits", "rows"), [(0, 40), (1, 100), (37, 80), (12, 12)])
def test_limits_are_clopper_pearson(hits, rows):
    limits = Rate(np.array([hits]), np.array([rows])).limits(0.025)
    assert np.ravel(limits) == pytest.approx(stats.binomtest(hits, rows).proportion_ci())


@quick
@given(COUNTS, st.sampled_from(metrics.TRAINABLE_CONSTRAINTS))
def test_the_interval_holds_the_metric_and_ignores_group_order(counts, constraint):
    counts = counts + 1
    requirement = Requirement(constraint, min_group_size=1)
    gap = requirement.gap([counts])
    assert gap.value == pytest.approx(metrics.gap(counts, constraint))
    assert 0 <= gap.lower <= gap.value <= gap.upper <= 1
    reordered = np.concatenate([counts[-2::-1], counts[-1:]])
    assert requirement.gap([reordered]) == pytest.approx(gap)
    surer = Requirement(constraint, confidence=0.99, min_group_size=1).gap([counts])
    assert surer.lower <= gap.lower and surer.upper >= gap.upper


def test_an_undefined_gap_never_passes():
    counts = np.zeros((3, 3, 2), dtype=int)
    counts[0] = 500
    gap = Requirement("demographic_parity").gap([counts])
    assert np.isnan(gap.value)
    assert gap.verdict(1.0) == "inconclusive"


def test_the_worst_of_several_columns_stands():
    fair = np.full((3, 3, 2), 2000)
    unfair = fair.copy()
    unfair[0, :, 1] = 500
    assert Requirement().gap([fair]).verdict(0.05) == "pass"
    assert Requirement().gap([fair, unfair]).verdict(0.05) == "fail"
