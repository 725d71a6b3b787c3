"""The verdict on tables whose true gap is known. The error rates are in `benchmarks/`."""

import numpy as np
import pandas as pd
import pytest
from problems import refuses
from scipy.special import expit, logit

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.judging.nuisance import BinnedFeature

ROWS = 40_000


def gap(decided, s, weight=None):
    rates = pd.Series(decided * (1 if weight is None else weight)).groupby(s).sum()
    return np.ptp(rates / np.bincount(s, weight))


def finding(decided, s, *, X=None, y_true=None, sample_weight=None, clusters=None, **limits):
    """The audit's finding, without the forests of its other figures."""
    need = Requirement(**limits)
    given = {"X": X, "y_true": y_true, "sample_weight": sample_weight, "clusters": clusters}
    return judge(*read_rows(need, decided, s, **given), need).evidence[0].finding


def hide(values, chance, seed=1):
    return np.where(np.random.default_rng(seed).random(len(values)) < chance, values, np.nan)


@pytest.fixture(scope="module")
def people():
    """Equal rates in the branch that most rows come from, and a gap of .4 in the other."""
    rng = np.random.default_rng(0)
    s, branch = rng.integers(2, size=ROWS), rng.random(ROWS) < 0.25
    X = pd.DataFrame({"branch": np.where(branch, "north", "south"), "hint": rng.normal(2 * s)})
    return (rng.random(ROWS) < 0.4 + 0.4 * branch * (s - 0.5)).astype(int), s, X


def test_blanks_that_follow_a_feature_cannot_buy_a_pass(people):
    decided, s, X = people
    known = hide(s, np.where(X.branch == "north", 0.03, 0.5))
    found = {each: finding(decided, known, X=X, blanks=each) for each in ("group", "features")}
    assert [each.verdict for each in found.values()] == ["pass", "fail"]
    assert found["features"].gap.lower < gap(decided, s) < found["features"].gap.upper

    result = audit(decided, known, X=X)
    assert (result.verdict, result.basis, result.rows_needed) == ("inconclusive", "both", None)
    assert result.interval == (found["group"].gap.lower, found["features"].gap.upper)
    column = result.by_column.iloc[0]
    assert result.gap == column.observed_gap == found["group"].gap.value
    assert column.adjusted_gap == found["features"].gap.value
    assert 'blanks="group" gives a pass' in result.summary
    assert 'blanks="features" gives a fail' in result.summary


def test_blanks_that_follow_the_group_cannot_fail_a_fair_rule(people):
    _, s, X = people
    # Fair overall, but among the men it selects those who look most like women.
    decided = np.where(s == 1, X.hint < 1.5, X.hint > 0.5).astype(int)
    known = hide(s, np.where(s == 1, 0.6, 0.1))
    verdicts = [
        finding(decided, known, X=X, blanks=each).verdict for each in ("features", "either")
    ]
    assert gap(decided, s) < 0.01 and verdicts == ["fail", "inconclusive"]
    assert finding(decided, known, X=X, blanks="group").verdict == "pass"


@pytest.mark.parametrize("unasked", ["declined", "level", "range"])
def test_rows_that_were_never_asked_enter_at_their_worst(people, unasked):
    decided, s, X = people
    X = X.assign(age=np.where(X.branch == "north", 20, 40) + np.arange(ROWS) % 19)
    never = decided == 0 if unasked == "declined" else X.branch == "north"
    known, X = hide(s, 0.4 * ~never), X[["hint", "age" if unasked == "range" else "branch"]]
    assert finding(decided, known, blanks="group").verdict == "pass"
    for blanks in ("either", "features"):
        found = finding(decided, known, X=X, blanks=blanks)
        assert found.verdict == "inconclusive" and found.gap.upper > gap(decided, s)


def test_no_number_of_rows_is_promised_when_the_declined_were_never_asked(people):
    decided, s, _ = people
    result = audit(decided, hide(s, 0.4 * decided))
    assert result.rows_needed is None and "blanks=" not in result.summary
    assert f"almost never known for {(decided == 0).sum():,} unselected rows" in result.summary


@pytest.mark.parametrize("constraint", ["equal_opportunity", "equalized_odds"])
@pytest.mark.parametrize("blank", ["y", "s", "both"])
def test_blank_outcomes_get_the_same_care(people, constraint, blank):
    decided, s, X = people
    y, chance = np.arange(ROWS) % 4 > 0, np.where(X.branch == "north", 0.2, 0.9)
    given = {"y_true": y if blank == "s" else hide(y, chance, 2), "X": X, "constraint": constraint}
    known, truth = s if blank == "y" else hide(s, chance), gap(decided[y], s[y])
    adjusted, alone = (
        finding(decided, known, blanks=b, **given).gap for b in ("features", "group")
    )
    assert 0.05 < adjusted.lower < truth < adjusted.upper and alone.upper < truth


def test_outcomes_of_the_approved_alone_prove_nothing(people):
    decided, s, _ = people
    given = {"y_true": hide(np.ones(ROWS), decided), "constraint": "equal_opportunity"}
    assert finding(decided, s, **given).verdict == "inconclusive"
    assert finding(decided, s, blanks="group", **given).verdict == "pass"


def test_a_wide_x_is_screened_and_its_noise_narrows_nothing(people):
    decided, s, _ = (each[:3000] for each in people)
    noise = pd.DataFrame(np.random.default_rng(3).normal(size=(3000, 150)))
    plain, noisy, useful = (
        finding(decided, hide(s, 0.2), X=each, blanks="features", max_gap=0).gap
        for each in (None, noise, noise.assign(copy=s))
    )
    assert noisy == plain and useful.upper - useful.value < 0.6 * (plain.upper - plain.value)


def test_numbers_in_any_container_are_one_feature():
    numbers = pd.Series(np.random.default_rng(0).integers(500, size=400)).mask(lambda n: n < 9)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(numbers, "D")
    text = numbers.astype(object).fillna("?").map(str)
    for other in (numbers.astype("Int64"), numbers.astype(object), dates, text):
        assert (BinnedFeature.of(other).codes == BinnedFeature.of(numbers).codes).all()


def test_at_the_tipping_point_the_tilted_table_reaches_the_limit():
    """Without X, the model gives each blank row the odds of the known rows with its decision."""
    decided, s = np.arange(ROWS) % 2, np.arange(ROWS) // 2 % 2
    result = audit(decided, np.where(np.arange(ROWS) < ROWS / 4, s, np.nan), blanks="features")
    factor = result.by_column.tipping_point.item()

    def upper(factor):
        selected = 0.25 * 0.5 + 0.75 * expit(logit(0.5) + np.log(factor))
        return 2 * selected - 1 + result.interval[1]

    assert result.verdict == "pass" and upper(factor - 0.01) <= 0.05 < upper(factor)
    assert f"by a factor of {factor}" in result.summary
    one_blank = audit(decided, np.where(np.arange(ROWS) > 0, s, np.nan))
    assert one_blank.verdict == "pass" and "however the blanks are filled" in one_blank.summary
    assert np.isnan(audit(decided, s).by_column.tipping_point.item())


@pytest.mark.parametrize("seed", range(12))
def test_any_small_table_gives_figures_in_order(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([3, 30, 100])
    decided, y = (rng.random((2, rows)) < rng.choice([0, 0.1, 0.5], (2, 1))).astype(int)
    found = finding(
        decided,
        hide(rng.integers(3, size=rows), rng.choice([0.3, 0.9]), seed),
        y_true=hide(y, rng.choice([0.3, 1])),
        X=pd.DataFrame({"x": rng.random(rows), "blank": np.nan, "text": "a"}),
        sample_weight=rng.lognormal(0, 2, rows),
        clusters=rng.integers(rows // rng.choice([1, 3]), size=rows),
        constraint=rng.choice(["demographic_parity", "equalized_odds"]),
        blanks=rng.choice(["either", "features"]),
        min_group_size=1,
    )
    for value, lower, upper in (found.gap, found.ratio):
        assert 0 <= lower <= upper <= 1 and not (value < lower or value > upper)
    assert found.verdict != "pass"


def test_copies_of_a_person_add_no_evidence(people):
    decided, s, _ = (each[:2000] for each in people)
    who = np.repeat(np.arange(2000), 5)
    for known in (s, hide(s, 0.5)):
        once = audit(decided, known, max_gap=0.07)
        repeated = audit(decided[who], known[who], max_gap=0.07, clusters=[f"p{n}" for n in who])
        assert repeated.interval == pytest.approx(once.interval)
        assert np.ptp(audit(decided[who], known[who]).interval) < 0.6 * np.ptp(once.interval)
    assert "those of 2,000 people" in repeated.summary


def test_a_person_seen_again_is_no_sign_that_blanks_are_not_random(people):
    decided, s, X = (each[:300] for each in people)
    who = np.repeat(np.arange(300), 10)
    given = {"decisions": decided[who], "sensitive_features": hide(s, 0.5)[who], "X": X.iloc[who]}
    assert audit(**given, clusters=who).warnings == [] and audit(**given).warnings


def test_weights_count_and_their_unit_does_not(people):
    decided, s, X = people
    weight = np.where(X.branch == "north", 9.0, 1.0)
    result = audit(decided, s, sample_weight=weight)
    assert result.gap == pytest.approx(gap(decided, s, weight)) and result.gap > 0.25
    assert result.gap == pytest.approx(np.ptp(result.by_group.selection_rate))
    assert audit(decided, s, sample_weight=weight / 1e6).interval == pytest.approx(result.interval)
    assert audit(decided, s, sample_weight=weight * 0 + 3).to_json() == audit(decided, s).to_json()
    north = weight > 1
    kept = audit(decided[north], s[north])
    assert audit(decided, s, sample_weight=north).by_group.rows.equals(kept.by_group.rows)


def test_the_interval_is_as_wide_as_weights_that_follow_the_decision_make_it():
    rng, found, kish = np.random.default_rng(0), [], []
    for _ in range(100):
        s = rng.integers(2, size=4000)
        decided = (rng.random(4000) < 0.03 + 0.05 * s).astype(int)
        weight = np.where(decided, 10.0, 1.0)
        found.append(finding(decided, s, sample_weight=weight).gap)
        rows = np.bincount(s, weight) ** 2 / np.bincount(s, weight**2)
        rates = np.bincount(s, weight * decided) / np.bincount(s, weight)
        kish.append(np.sqrt(np.sum(rates * (1 - rates) / rows)))
    value, lower, upper = np.transpose(found)
    assert np.mean(upper - lower) / 3.92 == pytest.approx(value.std(), rel=0.15)
    # Control: an effective sample size gives too narrow an interval here.
    assert np.mean(kish) < 0.87 * np.mean(upper - lower) / 3.92


@pytest.fixture(scope="module")
def surnames():
    rng = np.random.default_rng(4)
    proba = rng.dirichlet([0.5, 0.3, 0.2], ROWS)
    s = (rng.random(ROWS)[:, None] > proba.cumsum(axis=1)).sum(axis=1)
    decided = (rng.random(ROWS) < np.take([0.4, 0.32, 0.36], s)).astype(int)
    return decided, s, pd.DataFrame(proba, columns=["white", "black", "other"])


def test_probabilities_alone_lead_with_the_linear_estimate(surnames):
    decided, s, proba = surnames
    result = audit(decided, None, group_proba=proba, max_gap=0.04)
    assert result.gap == pytest.approx(gap(decided, s), abs=0.015)
    rates = result.by_group.selection_rate
    assert rates.tolist() == pytest.approx(np.linalg.lstsq(proba, decided)[0])
    assert np.ptp(rates) == pytest.approx(result.gap) and list(rates.index) == list(proba)
    assert (result.basis, result.verdict) == ("proxy", "fail") and "calibrated" in result.assumption
    # Control: weighting by the probabilities shows half of the gap.
    assert result.to_dict()["columns"][0]["estimates"]["weighted"]["gap"] < 0.6 * result.gap
    assert "bracket" not in result.to_html() and result.by_column.observed_gap.isna().all()


def test_the_linear_recall_is_right_where_the_outcome_goes_with_the_group():
    rng = np.random.default_rng(0)
    p = rng.beta(2, 2, 200_000)
    s = rng.random(len(p)) < p
    y = rng.random(len(p)) < np.where(s, 0.15, 0.8)
    decided = rng.random(len(p)) < np.where(s, 0.4, 0.7)
    result = audit(decided, None, y_true=y, group_proba=p, constraint="equal_opportunity")
    assert result.gap == pytest.approx(0.3, abs=0.04)
    assert np.ptp(result.by_group.true_positive_rate) == pytest.approx(result.gap)
    # Control: among the favourable outcomes, the probabilities are no longer calibrated.
    assert abs(np.polyfit(p[y], decided[y], 1)[0]) < 0.2


@pytest.mark.parametrize(("max_gap", "verdict"), [(0.2, "inconclusive"), (0.02, "fail")])
def test_a_rule_that_was_fitted_to_the_probabilities_cannot_pass_on_them(
    surnames, max_gap, verdict
):
    decided, s, proba = surnames
    need = Requirement(max_gap=max_gap, min_ratio=0.01)
    rows = read_rows(need, decided, None, group_proba=proba)
    assert judge(*rows, need, is_fitted_to_probabilities=True).finding.verdict == verdict
    assert judge(*rows, need).finding.verdict != "inconclusive"
    known = read_rows(need, decided, s, group_proba=proba.to_numpy())
    assert judge(*known, need, is_fitted_to_probabilities=True).finding.verdict != "inconclusive"


def test_probabilities_that_say_nothing_cannot_pass(surnames):
    decided, _, proba = surnames
    assert audit(decided, None, group_proba=proba * 0 + 1 / 3).verdict == "inconclusive"


def test_probabilities_stand_beside_known_columns_and_may_be_blank(surnames):
    decided, s, proba = surnames
    unmatched = proba.mask(pd.Series(np.arange(ROWS) < 100), axis=0)
    sex = {"sex": np.arange(ROWS) % 2}
    result = audit(decided, sex, group_proba={"race": unmatched}, judge_intersections=True)
    assert result.by_column.basis.to_dict() == {
        "sex": "observed",
        "race": "proxy",
        "sex & race": "proxy",
    }
    assert result.by_group.query("column == 'race'").rows["(unknown)"] == 100

    known = pd.Series(np.array(list(proba))[s]).where(np.arange(ROWS) % 20 == 0)
    helped, alone = (audit(decided, known, group_proba=each) for each in (unmatched, None))
    widths = [
        np.ptp(r.to_dict()["columns"][0]["estimates"]["adjusted"]["interval"])
        for r in (helped, alone)
    ]
    assert helped.basis == "both" and widths[0] < 0.9 * widths[1]
    with refuses("unknown_choice", hint=" Did you mean 'group'?"):
        audit(decided, known, group_proba={"grup": proba})
