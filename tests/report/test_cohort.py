from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.report import cohort
from fair_ssl_pipeline.report.cohort import Cohort
from fair_ssl_pipeline.report.section import declined_rows
from fair_ssl_pipeline.report.sections import approved_only, incumbent, shifts
from fair_ssl_pipeline.report.sections.calibration import calibration_bins
from fair_ssl_pipeline.report.sections.performance import binary_performance

ROWS = 2000
RNG = np.random.default_rng(0)
SCORE, OLD, LOT = RNG.normal(size=ROWS), RNG.normal(size=ROWS), RNG.random(ROWS)
Y = RNG.normal(SCORE + OLD) > 0


def coded(decisions, y, s=None, **beside):
    s = np.zeros(len(y)) if s is None and "group_proba" not in beside else s
    rows = judge(*read_rows(Requirement(), decisions, s, y_true=y, **beside), Requirement())
    return Cohort.of(rows.decisions, Requirement()), rows.judged


def width(figure):
    return np.ptp(figure["interval"])


def test_intervals_match_scipys_and_a_persons_copies_do_not_narrow_them():
    everyone = coded(SCORE > 0, Y)[0]
    exact = stats.binomtest(Y.sum(), ROWS).proportion_ci()
    assert everyone.share(Y)["interval"] == pytest.approx(exact)
    normal = stats.norm.interval(0.95, SCORE.mean(), stats.sem(SCORE))
    assert everyone.mean(SCORE)["interval"] == pytest.approx(normal, abs=1e-4)
    first = np.arange(ROWS) < 400
    draws = RNG.integers(400, size=(300, 400))
    ranks = stats.rankdata(SCORE[draws], axis=1)
    good = Y[draws].sum(axis=1)
    again = ((ranks * Y[draws]).sum(axis=1) - good * (good + 1) / 2) / (good * (400 - good))
    assert width(cohort.auc(everyone.where(first), SCORE)) == pytest.approx(
        3.92 * again.std(), 0.15
    )

    y, score, people = (np.tile(each, 4) for each in (Y, SCORE, np.arange(ROWS)))
    for clusters, factor in ((people, 1), (None, 0.5)):
        copies = coded(score > 0, y, clusters=clusters)[0]
        for measure in (lambda c, v: c.share(v > 0), Cohort.mean, cohort.auc):
            ratio = width(measure(copies, score)) / width(measure(everyone, SCORE))
            assert ratio == pytest.approx(factor, 0.02)


def test_a_flawless_few_leave_doubt():
    few = coded(Y[:20], Y[:20])[0]
    assert cohort.auc(few, Y[:20] * 1.0)["interval"][0] < 0.9
    assert width(few.mean(np.zeros(20))) > 0.15


def test_probabilities_share_a_row_among_the_groups():
    everyone, groupings = coded(SCORE > 0, Y, group_proba=LOT)
    column = binary_performance(everyone, groupings, LOT, is_probability=True)[0]
    found = column["groups"][1]
    assert column["by_probability"] and found["rows"] == round(LOT.sum())
    found_good, good = (np.polyval(np.polyfit(LOT, each, 1), 1) for each in (Y & (SCORE > 0), Y))
    assert found["recall"]["value"] == pytest.approx(found_good / good)
    assert found["calibration"]["predicted"] == pytest.approx(np.average(LOT, weights=LOT))


def test_calibration_bins_are_weighted():
    probability, y = np.repeat([0.2, 0.9], [60, 40]), np.arange(100) % 2
    assert [each["observed"] for each in calibration_bins(probability, y)] == [0.5, 0.5]
    bins = calibration_bins(probability, y, weight=1.0 + 2 * y)
    assert [(each["rows"], round(each["observed"], 9)) for each in bins] == [(60, 0.75), (40, 0.75)]


def test_the_declined_are_found_by_decision_or_by_score_and_not_by_chance():
    approved, known = (OLD > 0) * 1.0, LOT < 0.2
    one_sided = known & (OLD > 0)
    assert (declined_rows(one_sided, approved) == (OLD <= 0)).all()
    assert (declined_rows(one_sided | (LOT < 0.01), approved) == (OLD <= 0)).all()
    assert (declined_rows(one_sided, None, OLD) == (OLD <= 0)).mean() > 0.99
    assert (declined_rows(known & (OLD > 1), approved, OLD) == (OLD <= 1)).mean() > 0.99
    with_blanks = np.where(OLD < -1, np.nan, approved)
    assert (declined_rows(one_sided, with_blanks) == (OLD <= 0)).all()
    for given in ((approved, OLD), (None, OLD), (None, None)):
        assert not declined_rows(known, *given).any()


def test_the_bounds_hold_every_way_to_fill_the_declined_and_little_more():
    is_declined, selected, found = OLD < 0, SCORE > 0, []
    everyone = coded(selected, np.where(is_declined, np.nan, Y))[0]
    bounds = approved_only.bounds(everyone, is_declined, cost_ratio=3)
    for if_selected, if_not in product((False, True), repeat=2):
        y = np.where(is_declined, np.where(selected, if_selected, if_not), Y)
        wrong, missed = (selected & ~y).mean(), (~selected & y).mean()
        found.append(
            [wrong, missed, 1 - y[selected].mean(), selected[y].mean(), 3 * wrong + missed]
        )
    ends = np.array([*bounds.values()])
    slack = np.column_stack([np.min(found, 0) - ends[:, 0], ends[:, 1] - np.max(found, 0)])
    assert (slack > 0).all() and (slack < 0.04).all()


def test_a_score_with_no_cutoff_is_cut_to_select_as_many():
    score = np.array([5, 4, 4, 4, 1, np.nan])
    for selected, approved in (([0, 1, 0, 0, 0, 1], 1), ([0, 0, 1, 1, 1, 0], 4), ([0] * 6, 0)):
        found = incumbent.select_as_many(score, np.array(selected), np.ones(6))
        assert np.isnan(found[5]) and found[:5].tolist() == [1] * approved + [0] * (5 - approved)


def test_the_columns_that_drive_the_shifts_are_named():
    town = RNG.choice(["Aden", "Bern"], ROWS)
    X = pd.DataFrame({"noise": LOT, "town": town, "old": OLD})
    moves = 0.2 * (town == "Aden") + 0.05 * OLD
    section = shifts.binary_shifts(*coded(SCORE > 0, Y), X, moves, LOT)
    shares = {each["feature"]: each["explained"] for each in section["drivers"]}
    assert shares == pytest.approx({"town": 0.8, "old": 0.2}, abs=0.04)
    spread = np.quantile(moves, section["quantiles"])
    assert section["lines"][0]["spread"] == pytest.approx(spread, abs=0.002)
