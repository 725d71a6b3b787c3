"""The audit with more than two classes."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from problems import refuses

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.auditing.audit import audit_of
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.auditing.scorers import gap_scorer, ratio_scorer
from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.metrics import TRAINABLE_CONSTRAINTS
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset, decision_codes
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.judging.of_dataset import sample_of

GRADES = ["poor", "fair", "good", "top"]


def by_shares(rows, labels=GRADES, **shares):
    """Decisions and groups with exactly these percentages of each label in each group."""
    decisions = [np.repeat(labels, np.array(each) * rows // 100) for each in shares.values()]
    return np.concatenate(decisions), np.repeat(list(shares), rows)


def graded(seed, rows=900):
    """Codes of the decision, the outcome and the group, and weights."""
    rng = np.random.default_rng(seed)
    s, merit = rng.integers(3, size=rows), rng.normal(size=rows)
    cuts = np.linspace(-0.8, 0.8, 2 + seed % 3)
    d, y = (np.digitize(merit + rng.normal(lean * s), cuts) for lean in (0.3, 0))
    return d, y, s, rng.uniform(0.5, 2, rows)


def test_a_lowest_grade_that_goes_to_one_group_fails_and_is_named():
    rows = by_shares(5000, f=[30, 10, 30, 30], m=[10, 20, 40, 30])
    assert audit(*rows, pos_label="top").verdict == "pass"
    result = audit(*rows)
    assert (result.verdict, result.gap) == ("fail", pytest.approx(0.2))
    assert "rate of 'poor' is 20.0 percentage points higher for 'f' than for 'm'" in result.summary
    assert np.isnan(result.ratio) and result.by_group.impact_ratio.isna().all()


def test_an_order_finds_small_gaps_that_add_up():
    shares = {"f": [27, 27, 23, 23], "m": [23, 23, 27, 27]}
    rows = by_shares(40_000, **shares)
    unordered = audit(*rows)
    assert unordered.verdict == "pass" and "set order" in unordered.summary
    result = audit(*rows, order=GRADES, min_ratio=0.8)
    assert (result.verdict, result.gap) == ("fail", pytest.approx(0.08))
    assert "rate of 'good' or better is 8.0 percentage points higher for 'm'" in result.summary
    assert result.ratio == pytest.approx(23 / 27)
    assert result.by_group.loc["f"].set_index("label").selection_rate.to_dict() == pytest.approx(
        {"fair": 0.73, "good": 0.46, "top": 0.23}
    )
    numbered = audit(*by_shares(40_000, [1, 2, 9, 10], **shares))
    assert (numbered.verdict, numbered.gap) == ("fail", pytest.approx(0.08))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("constraint", TRAINABLE_CONSTRAINTS)
def test_the_gap_is_the_widest_of_every_rate(seed, ordered, constraint):
    d, y, s, weight = graded(seed)
    codes, gaps = range(d.max() + 1), []
    for label in codes:
        counted = d >= label if ordered else d == label
        among = {
            "demographic_parity": [y >= 0],
            "equal_opportunity": [y == label],
            "equalized_odds": [y == outcome for outcome in codes],
        }
        for rows in among[constraint]:
            own = weight * rows
            gaps.append(np.ptp(np.bincount(s, own * counted) / np.bincount(s, own)))
    given = {"y_true": y, "constraint": constraint, "order" if ordered else "classes": codes}
    result = audit(d, s, sample_weight=weight, **given)
    assert result.gap == pytest.approx(max(gaps)) == result.by_pair.gap.max()
    if constraint == "equal_opportunity" and not ordered:
        counts = metrics.count(s, y, d, 3, len(codes), weight)
        assert result.gap == pytest.approx(metrics.deo_max(counts))


def test_equalized_odds_sees_errors_that_go_up_for_one_group_and_down_for_another():
    y, s = np.tile([0, 1, 2], 8000), np.repeat(["f", "m"], 12_000)
    is_wrong = (y == 1) & (np.arange(len(y)) % 5 == 0)
    d = y + is_wrong * np.where(s == "f", -1, 1)
    assert audit(d, s, y_true=y, constraint="equal_opportunity").verdict == "pass"
    assert audit(d, s, y_true=y, constraint="equalized_odds").verdict == "fail"


def test_each_grade_has_the_figures_of_its_own_two_class_audit():
    d, y, s, weight = graded(0)
    given = {"sample_weight": weight, "clusters": np.arange(len(d)) // 2, "min_ratio": 0.8}
    proba = {"race": pd.DataFrame(np.eye(3)[s] * 0.7 + 0.1, columns=list("abc"))}
    many = audit(d, s, order=range(3), group_proba=proba, **given)
    twos = [audit(d >= grade, s, group_proba=proba, **given) for grade in (1, 2)]
    for figure, worst in {"gap": max, "gap_upper": max, "ratio": min, "ratio_lower": min}.items():
        expected = map(worst, *(each.by_column[figure] for each in twos))
        assert many.by_column[figure].tolist() == pytest.approx(list(expected), nan_ok=True)
    assert many.interval[0] < max(each.interval[0] for each in twos)  # It allows for two looks.
    two = audit(d > 0, s, y_true=y > 0, order=[False, True])
    assert two.to_dict() == audit(d > 0, s, y_true=y > 0, pos_label=True).to_dict()


@pytest.mark.parametrize("blank", ["s", "y", "sy"])
def test_blanks_that_follow_one_middle_label_are_adjusted_for(blank):
    rng = np.random.default_rng(0)
    s, y = rng.integers(2, size=60_000), rng.integers(3, size=60_000)
    d = np.where(rng.random(len(s)) < 0.3 + 0.3 * s, y, rng.integers(3, size=len(s)))
    d = np.where((s == 1) & (rng.random(len(s)) < 0.2), 1, d)
    is_known = rng.random(len(s)) < np.where(d == 1, 0.1, 0.9)
    constraint = "demographic_parity" if blank == "s" else "equal_opportunity"
    given = {"constraint": constraint, "order": range(3) if blank == "s" else None, "max_gap": 0.5}
    truth = audit(d, s, y_true=y, **given).gap
    s, y = (np.where(is_known | (name not in blank), v, np.nan) for name, v in (("s", s), ("y", y)))
    result = audit(d, s, y_true=y, **given)
    (column,) = result.by_column.itertuples()
    assert abs(column.adjusted_gap - truth) < 0.02 < 0.03 < abs(column.observed_gap - truth)
    assert column.worst_case > truth and result.basis == "both"
    assert "rate of '1' is" in " ".join(result.warnings)


def test_the_rows_needed_give_the_verdict_that_they_promise():
    shares = {"f": [26, 24, 25, 25], "m": [24, 26, 25, 25]}
    needed = audit(*by_shares(500, **shares)).rows_needed
    rows = 100 * round((500 + needed / 2) / 100)
    assert audit(*by_shares(rows + 100, **shares)).verdict == "pass"
    assert audit(*by_shares(rows - 100, **shares)).verdict == "inconclusive"


def test_an_outcome_that_no_row_shows_cannot_pass():
    y, s = np.tile(GRADES[:3], 2000), np.repeat(["f", "m"], 3000)
    given = {"y_true": y, "constraint": "equal_opportunity"}
    assert audit(y, s, **given).verdict == "pass"
    result = audit(y, s, classes=GRADES, **given)
    assert result.verdict == "inconclusive" and "the outcome 'top'" in result.summary
    assert result.warnings == ["No row received 'top'."]


def test_listed_labels_may_be_negative_or_fractions_in_any_spelling():
    decisions, s = by_shares(1000, [-1, 0, 0.5], f=[50, 30, 20], m=[30, 50, 20])
    result = audit(decisions, s, order=["-1", False, "0.50"])
    assert result.gap == pytest.approx(0.2)
    with_blanks = audit([0, 1, 2] * 20, ["f"] * 60, y_true=[0, -1, None] * 20, order=[0, 1, 2])
    assert with_blanks.to_dict()["labeled_rows"] == 20


@pytest.mark.parametrize(
    ("change", "code", "values"),
    [
        ({"order": list("ab")}, "unlisted_label", {"name": "decisions", "unlisted": ["c"]}),
        ({"order": list("abc"), "y_true": list("abx")}, "unlisted_label", {"name": "y_true"}),
        ({"order": list("abca")}, "bad_label_list", {}),
        ({"order": "abc"}, "labels_not_a_list", {}),
        ({"order": set("abc")}, "labels_not_a_list", {}),
        ({"order": list("abc"), "pos_label": "c"}, "pos_label_beside_order", {}),
        ({"order": list("abc"), "classes": list("abd")}, "order_and_classes_differ", {}),
        ({"min_ratio": 0.8}, "ratio_needs_order", {}),
        ({"y_true": list("abd")}, "labels_differ", {}),
        ({"decisions": [0.1, 0.7, 1.0], "order": [0, 1, 2]}, "scores_as_labels", {}),
    ],
)
def test_bad_labels_are_refused_with_a_way_forward(change, code, values):
    with refuses(code, **values):
        audit(**{"decisions": list("abc"), "sensitive_features": list("fmf"), **change})


def test_a_fold_that_shows_two_labels_is_scored_like_the_others():
    class Fixed:
        classes_ = np.array([0, 1, 2])

        def predict(self, X):
            return X

    y, s = np.tile([0, 1], 100), np.repeat(["f", "m"], 100)
    d = np.where((s == "f") & (np.arange(200) % 4 == 0), 1, y)
    assert gap_scorer("equal_opportunity", pos_label=1)(Fixed(), d, y, s) == 0
    assert gap_scorer("equal_opportunity")(Fixed(), d, y, s) == -0.5
    assert ratio_scorer(order=[0, 1, 2])(Fixed(), d, y, s) == pytest.approx(0.5 / 0.75)


def test_a_tables_rows_are_judged_and_counted_in_its_own_order():
    decisions, s = by_shares(100, f=[60, 0, 40, 0], m=[30, 0, 70, 0])
    roles = {"target": "y", "sensitive": "s", "features": {"x": "number"}}
    table = TableDescription.parse(roles | {"classes": sorted(GRADES), "order": GRADES})
    rows = Dataset(pd.DataFrame({"x": 0.0, "s": s, "y": decisions}), table)
    for need in (Requirement(), Requirement(order=GRADES)):
        (counts,) = judge(sample_of(rows), decision_codes(rows, decisions), need).weighted_counts
        assert counts[:2].sum(axis=1).tolist() == [[60, 0, 40, 0], [30, 0, 70, 0]]
        result = audit_of(judge(sample_of(rows), decision_codes(rows, decisions), need))
        assert judge(sample_of(rows), decision_codes(rows, decisions), need).finding.gap == (
            result.gap,
            *result.interval,
        )
        assert result.to_dict()["settings"]["labels"] == GRADES


def test_outcomes_that_only_an_older_rules_approvals_have_cannot_pass():
    rng = np.random.default_rng(0)
    s, approved, y = rng.random((3, 20_000)) < 0.5
    decisions = np.where(y & (approved | s), "yes", "no")
    roles = {"target": "y", "positive": "yes", "negative": "no", "sensitive": "s"}
    table = TableDescription.parse(roles | {"features": {"x": "number"}})
    outcomes = pd.Series(np.where(y, "yes", "no")).where(approved)
    decisions[~y & (rng.random(len(y)) < 0.3)] = "yes"
    frame = pd.DataFrame({"x": 0.0, "s": s.astype(str), "y": outcomes, "old": approved * 1.0})
    rows = Dataset(frame, table)
    need = Requirement("equal_opportunity", pos_label="yes")
    found = judge(sample_of(rows), decision_codes(rows, decisions), need).finding
    assert found.verdict == "conditional_pass"
    told = table.model_copy(update={"incumbent": "old", "incumbent_cutoff": 1.0})
    assert (
        audit_of(
            judge(
                sample_of(replace(rows, description=told)),
                decision_codes(replace(rows, description=told), decisions),
                need,
            )
        ).verdict
        == "inconclusive"
    )


@pytest.mark.slow
@pytest.mark.parametrize("constraint", TRAINABLE_CONSTRAINTS)
def test_the_files_hold_every_label_as_text_and_no_lone_persons_decision(constraint):
    d, y, s, _ = graded(0)
    labels, s = np.array(["<i>low", "mid", "top"]), np.where(np.arange(len(s)) < 2, 9, s)
    result = audit(labels[d], s, y_true=labels[y], order=labels, constraint=constraint)
    page = AuditResult.from_dict(json.loads(result.to_json())).to_html()
    assert "<i>" not in page and "&lt;i&gt;low" in page
    assert (
        f"{(d[s == 1] >= 1).mean():.1%}" in page
        and f"{(d[(s == 1) & (y == 2)] == 2).mean():.1%}" in page
    )
    assert result.by_group.loc["(rare)"].filter(regex="rate|ratio").isna().all(axis=None)
