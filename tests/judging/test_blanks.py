from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge


def people(rng, rows, rates=(0.3, 0.5), known=0.1):
    s = (rng.random(rows) < 0.6).astype(int)
    decisions = (rng.random(rows) < np.take(rates, s)).astype(int)
    return decisions, s, np.where(rng.random(rows) < known, s, np.nan)


@pytest.mark.parametrize("constraint", metrics.TRAINABLE_CONSTRAINTS)
@pytest.mark.parametrize("seed", range(3))
def test_the_worst_case_is_the_worst_of_every_filling(constraint, seed):
    rng = np.random.default_rng(seed)
    s, y, decisions = np.arange(24) % 3, np.arange(24) // 3 % 2, rng.integers(2, size=24)
    worst = 0
    for s[0], s[1], s[2], y[2], y[3], y[4] in product(*[range(3)] * 3, *[range(2)] * 3):
        worst = max(worst, metrics.gap(metrics.count(s, y, decisions, 3, 2), constraint))
    s[:3] = y[2:5] = -1
    result = audit(decisions, s, y_true=y, constraint=constraint, min_group_size=1)
    assert result.by_column.worst_case.item() == pytest.approx(worst)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "rates", "widest"),
    [("good", (0.3, 0.5), 0.65), ("biased", (0.3, 0.5), 1), ("good", (0.01, 0.06), 1)],
)
def test_the_adjusted_interval_covers_and_a_good_model_narrows_it(model, rates, widest):
    rng, truth = np.random.default_rng(0), rates[1] - rates[0]
    need, found, naive = Requirement(), [], []
    for _ in range(80):
        decisions, s, known = people(rng, 3000, rates)
        guess = np.where(rng.random(3000) < 0.02, 1 - s, s) if model == "good" else decisions
        proba = 0.05 + 0.9 * guess
        evidence = judge(*read_rows(need, decisions, known, group_proba=proba), need).evidence[0]
        found.append([evidence.by(name).gap[1:] for name in ("adjusted", "observed")])
        naive.append(
            np.average(decisions, weights=proba) - np.average(decisions, weights=1 - proba)
        )
    adjusted, observed = np.swapaxes(found, 0, 1)
    misses = np.sum((truth < adjusted[:, 0]) | (adjusted[:, 1] < truth))
    assert binomtest(misses, len(found), 0.05, alternative="greater").pvalue > 0.01
    assert np.diff(adjusted).mean() <= widest * np.diff(observed).mean()
    # Control: trusting the biased model's guesses is far off.
    assert (abs(np.mean(naive) - truth) > 0.3) == (model == "biased")


def test_guesses_leave_the_observed_gap_alone_and_columns_match_by_name():
    decisions, s, known = people(np.random.default_rng(1), 4000)
    plain = audit(decisions, known)
    named = audit(decisions, known, group_proba=pd.DataFrame({"1": s, "0": 1 - s}))
    assert named.gap == plain.gap
    assert named.by_column.equals(audit(decisions, known, group_proba=s).by_column)
    assert "needs X" in plain.to_dict()["columns"][0]["assisted"]["not_computed"]


@pytest.fixture(scope="module")
def applicants():
    rng = np.random.default_rng(2)
    decisions, s, known = people(rng, 3000, known=0.2)
    X = pd.DataFrame(
        {
            "title": np.where(s == 1, "Mr", "Ms"),
            "height": s + rng.normal(size=3000),
            "income": rng.normal(size=3000),
            "ticket": [f"t{row}" for row in range(3000)],
            "applied": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(3000), "h"),
        }
    )
    return decisions, s, known, X


def test_x_gives_a_group_model_and_the_columns_that_stand_in(applicants):
    decisions, _, known, X = applicants
    result = audit(decisions, known, X=X)
    column = result.to_dict()["columns"][0]
    assert np.ptp(column["assisted"]["interval"]) < 0.65 * np.ptp(result.interval)
    assert [proxy["feature"] for proxy in column["proxies"]] == ["title", "height"]
    assert column["proxies"][0]["strength"] == pytest.approx(1, abs=0.01)
    assert result.warnings == []


def test_x_guesses_blank_outcomes_too(applicants):
    decisions, s, _, X = applicants
    y = (X.income > 0).astype(float).where(np.arange(3000) % 5 == 0)
    result = audit(decisions, s, y_true=y, X=X, constraint="equal_opportunity")
    found = result.by_column.iloc[0]
    assert found.assisted_lower < 0.2 < found.assisted_upper
    assert found.assisted_upper - found.assisted_lower < 0.7 * np.ptp(result.interval)


def test_blanks_that_follow_a_feature_are_warned_of(applicants):
    decisions, s, _, X = applicants
    known = X.income > 0.5
    result = audit(decisions, np.where(known, s, np.nan), X=X)
    assert "The blanks in group are not random" in result.warnings[0]
    unlike = result.to_dict()["columns"][0]["blanks"]["unlike_share"]
    assert unlike == pytest.approx(1 - known.mean(), abs=0.05)


def test_outcomes_known_only_after_approval_are_warned_of_without_x(applicants):
    decisions, s, _, _ = applicants
    result = audit(decisions, s, y_true=np.where(decisions == 1, np.arange(3000) % 2, np.nan))
    assert "100% where it is known and 0% where it is blank" in result.warnings[0]
    assert result.to_dict()["outcome_blanks"]["unlike_share"] is None
