import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as fairlearn
from problems import refuses

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.auditing.result import AuditResult


def table(**groups):
    """Decisions and groups from name=(favourable decisions, rows)."""
    decisions = np.concatenate([np.arange(rows) < hits for hits, rows in groups.values()])
    names = np.repeat(list(groups), [rows for _, rows in groups.values()]).astype(object)
    return decisions.astype(int), names


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    s, y = rng.choice(["a", "b", "c"], 900), rng.integers(2, size=900)
    return (rng.random(900) < 0.2 + 0.4 * y + 0.2 * (s == "a")).astype(int), s, y


@pytest.mark.parametrize(
    ("groups", "verdict"),
    [
        ({"a": (2000, 4000), "b": (3030, 6000)}, "pass"),
        ({"a": (2000, 4000), "b": (3600, 6000)}, "fail"),
        ({"a": (20, 40), "b": (21, 40)}, "inconclusive"),
        ({"a": (2000, 4000), "b": (14, 29)}, "inconclusive"),
        ({"a": (2000, 4000), "b": (0, 29)}, "fail"),
        ({"a": (2000, 4000)}, "inconclusive"),
    ],
)
def test_verdicts(groups, verdict):
    result = audit(*table(**groups))
    assert result.verdict == verdict
    assert result.summary.lower().startswith(verdict)


def test_figures_match_fairlearn(rows):
    decisions, s, y = rows
    for constraint in ("demographic_parity", "equal_opportunity", "equalized_odds"):
        result = audit(decisions, s, y_true=y, constraint=constraint)
        expected = getattr(fairlearn, f"{constraint}_difference")(
            y, decisions, sensitive_features=s
        )
        assert result.gap == result.by_pair.gap.max() == pytest.approx(expected)
    for rate in ("selection_rate", "true_positive_rate", "false_positive_rate"):
        expected = [getattr(fairlearn, rate)(y[s == g], decisions[s == g]) for g in "abc"]
        assert result.by_group[rate].tolist() == pytest.approx(expected)
    ratio = fairlearn.demographic_parity_ratio(y, decisions, sensitive_features=s)
    assert result.by_group.impact_ratio.min() == pytest.approx(ratio)


def test_the_other_constraints_gaps_are_shown_beside_the_verdict():
    decisions, s = table(a=(2000, 4000), b=(2000, 4000))
    y = np.where(s == "a", decisions, 1 - decisions)
    result = audit(decisions, s, y_true=y)
    others = result.to_dict()["columns"][0]["other_gaps"]
    assert result.verdict == "pass"
    assert {each["constraint"]: each["gap"] for each in others} == {
        "equal_opportunity": 1,
        "equalized_odds": 1,
    }


def test_each_pair_has_its_own_verdict():
    result = audit(*table(a=(2000, 4000), b=(2010, 4000), c=(1000, 4000)))
    verdicts = result.by_pair.set_index(["higher", "lower"]).verdict.to_dict()
    assert verdicts == {("b", "c"): "fail", ("a", "c"): "fail", ("b", "a"): "pass"}


def test_four_fifths_is_a_flag_with_an_interval():
    decisions, s = table(a=(2000, 4000), b=(1900, 4000), c=(1000, 4000), d=(20, 50))
    assert audit(decisions, s).by_group.four_fifths.tolist() == [
        *("above", "above", "below", "unclear")
    ]
    against_c = audit(decisions, s, reference_group="c").by_group.loc["a"]
    assert against_c.impact_ratio_lower < against_c.impact_ratio == 2 < against_c.impact_ratio_upper


@pytest.mark.parametrize(("hits", "settled"), [(21, "pass"), (25, "fail")])
def test_the_rows_needed_settle_it_and_far_fewer_do_not(hits, settled):
    result = audit(*table(a=(20, 40), b=(hits, 40)))
    assert f"{result.rows_needed:,} more rows where group is known" in result.summary

    def grown(share):
        times = int(np.ceil(1 + share * result.rows_needed / 80))
        return audit(*table(a=(20 * times, 40 * times), b=(hits * times, 40 * times)))

    assert (grown(1).verdict, grown(1).rows_needed) == (settled, None)
    assert grown(0.7).verdict == "inconclusive"


def test_a_gap_on_the_limit_has_no_rows_needed():
    result = audit(*table(a=(50, 100), b=(55, 100)))
    assert result.rows_needed is None
    assert "sits on the limit" in result.summary and "If the true rates are equal" in result.summary


def test_a_large_group_without_outcomes_blocks_a_pass():
    decisions, s = table(a=(4000, 8000), b=(4000, 8000), c=(4000, 8000))
    y = np.ones(len(s))
    assert audit(decisions, s, y_true=y, constraint="equal_opportunity").verdict == "pass"
    y[np.flatnonzero(s == "c")[3:]] = np.nan
    result = audit(decisions, s, y_true=y, constraint="equal_opportunity")
    assert result.verdict == "inconclusive"
    assert "both group and the outcome are known" in result.summary
    assert "measure 'c'" in result.summary
    assert audit(decisions, s, y_true=y).verdict == "pass"


def test_small_and_unknown_groups_are_counted_but_not_judged():
    decisions, s = table(a=(2000, 4000), b=(2000, 4000), few=(14, 29), blank=(250, 500))
    s[s == "blank"] = None
    result = audit(decisions, s)
    assert (result.verdict, result.gap) == ("conditional_pass", 0)
    assert "leaves out 'few' (29 rows)" in result.summary
    assert result.by_group.loc[["few", "(unknown)"], ["rows", "status"]].to_numpy().tolist() == [
        [29, "too small"],
        [500, "unknown"],
    ]


def test_nothing_stored_depends_on_a_lone_persons_decision_or_outcome():
    decisions, s = table(a=(200, 400), b=(200, 400), blank=(200, 400), lone=(1, 1))
    s[s == "blank"] = None
    y = np.arange(len(s)) % 2
    before = audit(decisions, s, y_true=y).to_json()
    decisions[-1], y[-1] = 1 - decisions[-1], 1 - y[-1]
    assert audit(decisions, s, y_true=y).to_json() == before
    decisions[0] = 0
    assert audit(decisions, s, y_true=y).to_json() != before


def test_intersections_are_only_shown_on_request():
    s = pd.DataFrame({"sex": list("ffmm") * 2000, "age": ["old", "young"] * 4000})
    decisions = [1, 0, 0, 1] * 2000
    result = audit(decisions, s, judge_intersections=False)
    assert result.verdict == "pass"
    assert result.by_group.selection_rate["f & young"] == 0
    assert audit(decisions, s).verdict == "fail"
    assert audit(decisions, s, judge_intersections=True).verdict == "fail"


def test_the_worst_column_stands_and_each_uses_its_own_known_rows():
    s = pd.DataFrame({"sex": list("ffmm") * 2000, "age": ["old", "young", None, None] * 2000})
    result = audit([1, 0, 0, 1] * 2000, s)
    assert result.by_column.verdict[:2].to_dict() == {"sex": "pass", "age": "fail"}
    assert (result.verdict, result.gap) == ("fail", 1)


def test_too_many_intersections_are_left_out():
    s = np.random.default_rng(0).integers(12, size=(3000, 2))
    decisions = np.arange(3000) % 2
    assert "Intersections are not shown" in audit(decisions, s).warnings[0]
    with refuses("too_many_intersections"):
        audit(decisions, s, judge_intersections=True)


def test_labels_and_blanks_in_any_dtype_give_one_result(rows):
    decisions, s, y = rows
    hidden = np.arange(len(y)) % 3 == 0
    words = np.array(["rejected", "accepted"], dtype=object)
    forms = [
        (decisions, np.where(hidden, np.nan, y), None),
        (decisions.astype(bool), np.where(hidden, -1, y), None),
        (decisions.astype(float).astype(str), pd.Series(y, dtype="boolean").mask(hidden), 1),
        (1 - decisions, pd.Series(1 - y, dtype="Int8").mask(hidden), False),
        (list(words[decisions]), pd.Categorical(np.where(hidden, None, words[y])), "accepted"),
    ]
    first, *others = (
        audit(decided, s, y_true=true, pos_label=label, constraint="equal_opportunity").by_group
        for decided, true, label in forms
    )
    for other in others:
        pd.testing.assert_frame_equal(other, first)


def test_words_need_pos_label_only_where_the_verdict_depends_on_it(rows):
    decisions, s, y = rows
    words = np.array(["rejected", "accepted"])
    result = audit(words[decisions], s)
    assert result.interval == pytest.approx(audit(decisions, s).interval)
    assert result.by_group.impact_ratio.isna().all() and "pos_label" in result.warnings[0]
    with refuses("pos_label_needed"):
        audit(words[decisions], s, y_true=words[y], constraint="equal_opportunity")


@pytest.mark.parametrize(("label", "pos_label"), [(0, None), (1, None), ("no", "yes")])
def test_a_constant_decision_shows_nothing(label, pos_label):
    result = audit([label] * 1000, ["a", "b"] * 500, pos_label=pos_label)
    assert (result.verdict, result.gap) == ("inconclusive", 0)
    assert result.interval[1] > 0
    assert result.by_group.selection_rate.tolist() == [label == 1] * 2
    assert "tells nobody apart" in result.warnings[0]


@pytest.mark.parametrize(
    ("change", "code", "values"),
    [
        ({"decisions": []}, "no_rows", {}),
        ({"decisions": ["a", None, "a", "a"]}, "blank_decisions", {"blank": 1, "rows": 4}),
        ({"decisions": [0.2, 0.9, 0.4, 0.1]}, "scores_as_labels", {}),
        ({"decisions": np.eye(4)}, "not_one_column", {}),
        (
            {"sensitive_features": ["a", "b"]},
            "row_count_mismatch",
            {"name": "sensitive_features", "length": 2, "rows": 4},
        ),
        ({"sensitive_features": None}, "no_groups", {}),
        ({"y_true": [1, 0]}, "row_count_mismatch", {"name": "y_true"}),
        ({"y_true": ["no", "yes", "no", "yes"]}, "labels_differ", {}),
        ({"y_true": [-1, 1, -1, 1]}, "labels_differ", {}),
        ({"constraint": "equalized_odds"}, "outcome_needed", {}),
        (
            {"constraint": "equalised_odds"},
            "unknown_choice",
            {"hint": " Did you mean 'equalized_odds'?"},
        ),
        ({"max_gap": 5}, "out_of_range", {"setting": "max_gap"}),
        ({"confidence": 95}, "out_of_range", {"setting": "confidence"}),
        ({"min_group_size": 0}, "out_of_range", {"setting": "min_group_size"}),
        ({"pos_label": "yes"}, "unknown_pos_label", {"value": "yes"}),
        ({"reference_group": "c"}, "unknown_reference_group", {"groups": ["a", "b"]}),
        ({"reference_group": {"grup": "a"}}, "unknown_choice", {"hint": " Did you mean 'group'?"}),
        ({"X": np.ones((3, 2))}, "row_count_mismatch", {"name": "X"}),
        ({"X": "table.csv"}, "not_a_table", {}),
        ({"group_proba": np.ones((4, 3))}, "group_proba_shape", {}),
        ({"group_proba": [0.1, np.nan, 0.2, 0.3]}, "group_proba_range", {}),
        (
            {"group_proba": pd.DataFrame({"a": [1.0] * 4})},
            "group_proba_lacks_group",
            {"missing": ["b"]},
        ),
        ({"sensitive_features": None, "group_proba": np.ones((4, 2))}, "group_proba_sum", {}),
        ({"sensitive_features": None, "group_proba": np.ones((4, 1))}, "group_proba_columns", {}),
        ({"max_gap": None}, "out_of_range", {"setting": "max_gap"}),
        ({"min_ratio": 80}, "out_of_range", {"setting": "min_ratio"}),
        ({"decisions": list("ynny"), "min_ratio": 0.8}, "pos_label_needed", {}),
        ({"blanks": "feature"}, "unknown_choice", {"setting": "blanks"}),
        ({"sample_weight": [1, -1, None, 2]}, "bad_weight", {"bad_rows": 2}),
        ({"sample_weight": [0] * 4}, "no_weight", {}),
        ({"clusters": [1, 1]}, "row_count_mismatch", {"name": "clusters"}),
    ],
)
def test_bad_input_is_refused_by_name(change, code, values):
    with refuses(code, **values):
        audit(**{"decisions": [1, 0, 0, 1], "sensitive_features": list("abab"), **change})


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_any_frame_gives_what_pandas_gives(library, rows):
    decisions, s, y = rows
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.dirichlet([1, 1, 1], 900), columns=list("cab")).assign(
        decided=decisions, y=y, s=pd.Series(s).mask(np.arange(900) < 25), who=np.arange(900) // 2
    )

    def audited(table, pick):
        given = {"y_true": table["y"], "sample_weight": table["a"], "clusters": table["who"]}
        given |= {"X": pick(["who", "y"]), "group_proba": pick(list("cab"))}
        return audit(table["decided"], pick(["s"]), **given).to_json()

    module = pytest.importorskip(library)
    other = module.from_pandas(frame) if library == "polars" else module.table(frame)
    assert audited(other, other.select) == audited(frame, frame.__getitem__)


def test_json_is_strict_versioned_and_complete(tmp_path):
    result = audit([1, 0, 1], [None] * 3).with_sections(
        warnings=["first"], provenance={"rows": np.int64(3)}, leaderboard=[{"mcc": np.nan}]
    )
    path = tmp_path / "audit.json"
    result.to_json(path)
    stored = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert (stored["verdict"], stored["gap"], stored["interval"]) == ("inconclusive", None, [0, 1])

    later = AuditResult.from_json(path).with_sections(warnings=["first", "second"], gate=None)
    assert later.to_dict() == stored | {"warnings": ["first", "second"]}
    with refuses("audit_format"):
        AuditResult.from_dict(stored | {"format_version": 3})
    with pytest.raises(TypeError, match="lacks"):
        result.with_sections(gate={"promoted": True})


def test_auditing_loads_no_heavy_library():
    code = (
        "import sys; from fair_ssl_pipeline import audit; audit([0, 1], [0, 1]).to_json(); "
        "print({'torch', 'matplotlib', 'jinja2', 'kedro', 'mlflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
