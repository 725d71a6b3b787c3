"""Gaps within strata, after controls and in amounts, against known truths."""

import numpy as np
import pandas as pd
import pytest
from problems import refuses
from scipy import stats
from scipy.special import expit

from fair_ssl_pipeline import AuditResult, audit, audit_amounts
from fair_ssl_pipeline.core.significance import fisher_p


def jobs(rows=20_000, gap=0.0, size=5, seed=0):
    """Men apply to the easier jobs, and within each have `gap` more chance."""
    rng = np.random.default_rng(seed)
    job = rng.integers(size, size=rows)
    ease = rng.permutation(np.linspace(-1, 1, size))[job]
    is_man = rng.random(rows) < expit(1.5 * ease)
    hired = rng.random(rows) < 0.45 + 0.25 * ease + gap * is_man
    return pd.DataFrame({"hired": hired, "sex": np.where(is_man, "m", "f"), "job": job})


def of_counts(cells):
    """Each cell is a job, a sex, its hires and its applicants."""
    rows = [(j, s, d, n) for j, s, k, of in cells for d, n in ((1, k), (0, of - k))]
    job, sex, hired, counts = zip(*rows, strict=True)
    return {"decisions": hired, "sensitive_features": sex, "within": job, "counts": counts}


@pytest.mark.parametrize("seed", range(20))
def test_fishers_p_is_scipys(seed):
    rng = np.random.default_rng(seed)
    rows = rng.integers(1, 10 ** rng.integers(1, 6), 2) + 1
    hits = rng.binomial(rows, np.clip(rng.random() + rng.normal(0, 0.02, 2), 0, 1))
    expected = stats.fisher_exact([hits, rows - hits]).pvalue
    assert fisher_p(hits, rows) == pytest.approx(expected, rel=1e-6, abs=1e-250)


def test_each_group_is_tested_against_the_highest_that_is_not_tiny():
    sex = ["f"] * 1000 + ["m"] * 1000 + ["x"] * 35
    hired = [1] * 300 + [0] * 700 + [1] * 400 + [0] * 600 + [1] * 30 + [0] * 5
    women = audit(hired, sex).by_group.loc["f"]
    assert (women.selected, women.shortfall, women.impact_ratio) == pytest.approx((300, 100, 0.75))
    assert women.z == pytest.approx(-0.1 / np.sqrt(0.35 * 0.65 * 0.002))
    assert women.p_value == pytest.approx(stats.fisher_exact([[300, 700], [400, 600]]).pvalue)
    assert audit(hired, sex, reference_group="x").by_group.shortfall["f"] > 500


def test_within_strata_the_figures_are_mantel_and_haenszels():
    table = jobs(3000, 0.06)
    result = audit(table.hired, table.sex, within=table.job)
    hits, rows = (
        table.pivot_table("hired", "sex", "job", how).to_numpy() for how in ("sum", "size")
    )
    size, weight = rows.sum(axis=0), rows.prod(axis=0) / rows.sum(axis=0)
    rates = (hits / rows) @ weight / weight.sum()
    assert (result.gap, result.ratio) == pytest.approx((rates[1] - rates[0], rates[0] / rates[1]))
    chosen = hits.sum(axis=0)
    variance = (weight * chosen * (size - chosen) / size / (size - 1)).sum()
    z = (hits[0] - rows[0] * chosen / size).sum() / np.sqrt(variance)
    assert result.by_group.z["f"] == pytest.approx(z)
    assert result.raw_gap == audit(table.hired, table.sex).gap > 2 * result.gap
    assert result.explained.points.sum() == pytest.approx(100 * (result.raw_gap - result.gap))


def test_the_verdict_is_on_the_gap_among_like_people():
    table = jobs()
    assert audit(table.hired, table.sex).verdict == "fail"
    assert audit(table.hired, table.sex, within=table.job).verdict == "pass"
    hidden = of_counts(
        [(1, "m", 800, 1000), (1, "f", 2100, 3000), (2, "m", 1650, 3000), (2, "f", 450, 1000)]
    )
    assert audit(**hidden | {"within": None}).verdict != "fail"
    assert audit(**hidden).verdict == "fail"


def test_one_stratum_vetoes_a_pass_and_is_named():
    fair = [(job, sex, 2000, 4000) for job in "abcde" for sex in "fm"]
    result = audit(**of_counts([*fair, ("z", "f", 40, 200), ("z", "m", 120, 200)]))
    assert result.interval[1] < 0.05 and result.verdict == "fail" and "'z'" in result.summary
    assert set(result.by_stratum.query("verdict == 'fail'").stratum) == {"z"}
    assert audit(**of_counts(fair)).verdict == "pass"


def test_low_rates_and_small_groups_veto_among_like_people_too():
    low = [(job, sex, hires, 4000) for job in "ab" for sex, hires in (("f", 80), ("m", 200))]
    assert audit(**of_counts(low)).verdict == "fail"
    fair = [("a", sex, 3200, 4000) for sex in "fm"]
    assert audit(**of_counts([*fair, ("a", "x", 0, 29)])).verdict == "fail"
    hard = [("b", sex, 40, 4000) for sex in "fm"]
    assert audit(**of_counts([*fair, *hard, ("b", "x", 0, 29)])).verdict == "pass"


def test_rows_with_nobody_to_compare_with_make_it_conditional():
    cells = [("a", "f", 2000, 4000), ("a", "m", 2000, 4000), ("typist", "f", 100, 3000)]
    result = audit(**of_counts(cells))
    assert result.verdict == "conditional_pass" and "typist" in result.summary
    assert audit(**of_counts([("a", "f", 20, 90), ("b", "m", 80, 90)])).verdict == "inconclusive"


def test_blanks_leave_tiny_strata_unbiased_and_the_verdict_conditional():
    table, luck = jobs(120_000, 0.1, 30_000), np.random.default_rng(1).random(120_000)
    sex = table.sex.mask(luck < np.where(table.hired, 0.3, 0.7))
    result = audit(table.hired, sex, within=table.job, blanks="features")
    assert result.gap == pytest.approx(0.1, abs=0.015)
    table = jobs()
    for blank, verdict in ((0.001, "pass"), (0.3, "conditional_pass")):
        sex = table.sex.mask(luck[:20_000] < blank)
        assert audit(table.hired, sex, within=table.job).verdict == verdict


def test_counts_give_the_rows_written_out_and_repeated_people_add_no_evidence():
    table = jobs(2000, 0.05)
    plain = audit(table.hired, table.sex, within=table.job)
    cells = table.value_counts().reset_index()
    counted = audit(cells.hired, cells.sex, within=cells.job, counts=cells["count"])
    assert counted.interval == pytest.approx(plain.interval)
    thrice = table.loc[table.index.repeat(3)]
    repeated = audit(thrice.hired, thrice.sex, within=thrice.job, clusters=thrice.index)
    assert repeated.interval == pytest.approx(plain.interval, abs=0.002)


def test_no_stratum_gives_away_a_few_people():
    cells = [("a", "f", 200, 400), ("a", "m", 200, 400), ("b", "f", 1, 2), ("b", "m", 9, 30)]
    result = audit(**of_counts([*cells, ("c", "f", 20, 50), ("chief", "m", 1, 1)]))
    assert "chief" not in result.to_json() + result.to_html()
    women = result.by_stratum.query("group == 'f'").set_index("stratum").rate
    assert women.isna().to_dict() == {"a": False, "b": True, "c": True}


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(8000, 3)), columns=["income", "debt", "noise"])
    risk = table.income * table.debt + table.debt**2 - 1
    chance = expit(-risk)
    table["race"] = np.where(rng.random(8000) < chance, "a", "b")
    table["approved"] = rng.random(8000) < 0.1 + 0.7 * chance + 0.08 * (table.race == "a")
    return table


def test_curved_controls_are_held_equal_in_any_order(loans):
    result = audit(loans.approved, loans.race, controls=loans[["income", "debt", "noise"]])
    assert result.interval[0] < 0.08 < result.interval[1] < 0.14 < result.raw_gap
    points = result.explained.set_index("control").points
    assert points.idxmax() == "debt" and abs(points["noise"]) < 0.5
    turned = audit(loans.approved, loans.race, controls=loans[["noise", "debt", "income"]])
    assert turned.explained.equals(result.explained)
    page = AuditResult.from_dict(result.to_dict()).to_html()
    assert "Like for like" in page and "carry discrimination" in page


def test_a_control_that_gives_the_group_away_shows_nothing(loans):
    copy = loans[["income"]].assign(copy=loans.race)
    assert audit(loans.approved, loans.race, controls=copy).verdict == "inconclusive"


def test_probabilities_stand_in_for_the_group():
    rng = np.random.default_rng(0)
    proba, job = rng.dirichlet([0.4] * 3, 60_000), rng.integers(3, size=60_000)
    race = (rng.random((60_000, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    hired = rng.random(60_000) < 0.2 + 0.2 * job + 0.15 * (race == 0)
    result = audit(hired, group_proba=pd.DataFrame(proba, columns=[*"abc"]), within=job)
    assert result.gap == pytest.approx(0.15, abs=0.025) and "calibrated" in result.assumption


def test_amounts_are_compared_as_a_share_of_the_higher_mean_or_in_their_unit():
    table = jobs(6000)
    pay = np.random.default_rng(0).lognormal(10 + 0.3 * table.job, 0.2)
    pay *= np.where(table.sex == "f", 0.9, 1)
    means = pd.Series(pay).groupby(table.sex).agg(["mean", "median"])
    raw = audit_amounts(pay, table.sex)
    assert raw.gap == raw.raw_gap == pytest.approx(1 - means["mean"].min() / means["mean"].max())
    assert raw.by_group[["mean", "median"]].to_numpy() == pytest.approx(means.to_numpy(), rel=2e-3)
    alike = audit_amounts(pay, table.sex, within=table.job)
    assert alike.verdict == "fail" and alike.interval[0] < 0.1 < alike.interval[1]
    absolute = audit_amounts(pay, table.sex, absolute=True, max_gap=1e6)
    assert absolute.verdict == "pass" and absolute.gap == pytest.approx(np.ptp(means["mean"]))
    assert "Highest quarter" in alike.to_html()


def test_blank_amounts_are_conditional_and_bad_ones_refused():
    pay, sex = np.tile([90.0, 110.0], 1000), np.repeat(["f", "m"], 1000)
    assert audit_amounts(pay, sex).verdict == "pass"
    assert "an amount" in audit_amounts(np.append(pay[1:], np.nan), sex).assumption
    with refuses("bad_amount"):
        audit_amounts([*pay[1:], "ask HR"], sex)
    with refuses("negative_mean"):
        audit_amounts(-pay, sex)
