import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from problems import refuses
from sklearn import metrics

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.report.of_file import file_sections
from fair_ssl_pipeline.report.sections.ll144 import ll144_frame

ROWS = 1500
RNG = np.random.default_rng(0)
S = pd.DataFrame(
    {
        "sex": RNG.choice(["f", "m", None], ROWS, p=[0.45, 0.45, 0.1]),
        "race": np.where(np.arange(ROWS) < 3, "<b>lone", RNG.choice(["a", "b"], ROWS)),
    }
)
S.loc[3:22, "race"] = "rare"
SCORE = RNG.normal(0.5 * (S.sex == "m") + 2.0 * (S.race == "rare"))
Y = np.where(RNG.random(ROWS) < 0.3, np.nan, RNG.normal(SCORE) > 0)
WEIGHT = RNG.lognormal(size=ROWS) * (RNG.random(ROWS) > 0.05)


def audited(score, s=S, constraint="demographic_parity", ll144=False, **beside):
    need = Requirement(constraint, blanks="group")
    sections = file_sections(need, score.selected, s, file="f", score=score, ll144=ll144, **beside)
    return audit(score.selected, s, **beside, **need.keywords).with_sections(**sections)


def words(result):
    return " ".join(re.sub(r"(?s)<style.*?</style>|<[^>]+>", " ", result.to_html()).split())


@pytest.mark.parametrize(
    ("cutoff", "lower", "selected", "side"),
    [
        (2, False, [0, 1, 1, 1], "x is 2 or more"),
        (2, True, [1, 0, 0, 0], "x is under 2"),
        (None, False, [0, 0, 0, 1], "x is above its median, about 2.5"),
        (None, True, [1, 0, 0, 0], "x is below its median, about 1.5"),
    ],
)
def test_which_side_is_favourable(cutoff, lower, selected, side):
    score = ThresholdedScore("x", [1, 2, 2, 3], cutoff, lower)
    assert (score.selected.tolist(), score.side) == (selected, side)


def test_a_blank_score_is_refused():
    with refuses("score_not_finite", column="x"):
        ThresholdedScore("x", [1, np.nan])


@pytest.mark.parametrize(
    ("values", "cutoff", "lower", "constraint", "weight"),
    [
        (SCORE, 0.3, False, "demographic_parity", None),
        (SCORE.round(), None, False, "equal_opportunity", None),
        (SCORE.round(1), None, True, "equalized_odds", WEIGHT),
    ],
)
def test_each_cutoff_has_the_figures_of_an_audit_at_it(values, cutoff, lower, constraint, weight):
    beside = {"y_true": Y, "sample_weight": weight}
    result = audited(ThresholdedScore("x", values, cutoff, lower), S, constraint, **beside)
    curve = result.to_dict()["sections"]["cutoffs"]
    need = {"constraint": constraint, "blanks": "group"}
    for at in (1, curve["chosen"], -2):
        selected = ThresholdedScore(
            "x", values, cutoff if at == curve["chosen"] else curve["cutoffs"][at], lower
        )
        truth = audit(selected.selected, S, **beside, **need).by_column.loc[["sex", "race"]]
        points = pd.DataFrame([column["points"][at] for column in curve["columns"]])
        np.testing.assert_allclose(points[["gap", "ratio"]], truth[["gap", "ratio"]])
        # A total may leave out some of the three lone people.
        share = np.average(selected.selected, weights=weight)
        assert curve["selected"][at] == pytest.approx(share, abs=3 / ROWS)
        if weight is None:
            np.testing.assert_allclose([*points.gap_interval], truth[["gap_lower", "gap_upper"]])
    assert ("no intervals" in words(result)) == (weight is not None)


def test_no_two_cutoffs_set_a_few_people_apart():
    curve = audited(ThresholdedScore("x", SCORE[:60], 0), S.sex[:60]).to_dict()["sections"][
        "cutoffs"
    ]
    assert len(curve["cutoffs"]) > 8
    assert np.diff([0, *np.round(60 * np.array(curve["selected"][::-1])), 60]).min() == 5


def test_the_page_names_the_side_and_the_nearest_cutoff_within_the_limit():
    # Men score 1, 2, 4 or 5, and women 1, 2, 3 or 5: only the cutoff 4 parts them.
    values, s = np.tile([1, 2, 4, 5, 1, 2, 3, 5], 100), np.tile(np.repeat(["m", "f"], 4), 100)
    text = words(audited(ThresholdedScore("risk", values, 4, True), s))
    assert "is where risk is under 4" in text[: text.index("Fail")]
    assert re.search("within the limit is [35] , which selects", text)
    assert "No cutoff" in words(audited(ThresholdedScore("risk", values + 9 * (s == "m"), 5), s))


def test_a_constant_score_has_a_page():
    assert "tells nobody apart" in words(audited(ThresholdedScore("x", np.ones(ROWS)), ll144=True))


def test_ll144_counts_rows_and_a_small_category_never_sets_the_bar():
    s = S.assign(race=S.race.replace("<b>lone", "a"), sex=S.sex.mask(S.race == "rare", "f"))
    result = audited(ThresholdedScore("x", SCORE), s, ll144=True, sample_weight=WEIGHT)
    frame = ll144_frame(result.to_dict()["sections"]["ll144"]).set_index(["section", "category"])
    above = pd.Series(np.median(SCORE) < SCORE)
    for section, keys in {
        "sex": s.sex,
        "race": s.race,
        "sex & race": s.sex + " & " + s.race,
    }.items():
        truth = above.groupby(keys).agg(["size", "sum", "mean"]).query("size >= 5")
        truth["ratio"] = truth["mean"] / truth.query("size >= 30")["mean"].max()
        found = frame.loc[section].loc[truth.index].drop(columns="note").astype(float)
        np.testing.assert_allclose(found, truth)
        assert frame.applicants[section, "(unknown)"] == keys.isna().sum()
    assert frame.impact_ratio["race", "rare"] > 1 and frame.note["race", "rare"] == "under 2%"
    assert "no independent audit" in words(result) and "Scoring rate" in words(result)
    with_lone = audited(ThresholdedScore("x", SCORE, 0), ll144=True)
    assert "Scoring rate" not in words(with_lone)
    assert not re.search(r"\blone\b", with_lone.to_html())


def hired(**groups):
    """Decisions and a column, from each group's (selected, rows)."""
    selected = np.concatenate([np.arange(rows) < hits for hits, rows in groups.values()])
    s = pd.Series(np.repeat(list(groups), [rows for _, rows in groups.values()]), name="race")
    return ThresholdedScore("x", selected * 1.0, 1), s.mask(s == "blank")


def test_ll144_takes_two_percent_of_the_known_rows_and_says_when_the_verdicts_ratio_is_lower():
    score, s = hired(a=(450, 1000), b=(190, 500), c=(31, 50), blank=(2000, 5000))
    result = audited(score, s, ll144=True)
    frame = ll144_frame(result.to_dict()["sections"]["ll144"])
    assert frame.impact_ratio.min() == pytest.approx(result.ratio) == pytest.approx(0.38 / 0.62)
    assert "the lowest ratio is 0.61" not in words(result)

    result = audited(*hired(a=(1800, 4000), b=(190, 500), c=(31, 50)), ll144=True)
    frame = ll144_frame(result.to_dict()["sections"]["ll144"]).set_index("category")
    assert frame.impact_ratio["b"] == pytest.approx(0.38 / 0.45)
    assert "the lowest ratio is 0.61" in frame.note["c"] and "lowest ratio is 0.61" in words(result)


def test_ll144_crosses_each_two_of_three_columns_and_tells_rows_from_people():
    s = S.assign(race=np.resize(["a", "b", "c"], ROWS), veteran=np.resize(["y", None], ROWS))
    result = audited(ThresholdedScore("x", SCORE), s, ll144=True, clusters=np.arange(ROWS) // 2)
    frame = ll144_frame(result.to_dict()["sections"]["ll144"]).query("section == 'sex & race'")
    assert frame.applicants.tolist() == [*s.groupby(["sex", "race"]).size(), s.sex.isna().sum()]
    assert frame.rate.count() == 6 and "1,500 assessments of 750 people" in words(result)


def test_ll144_refuses_probabilities():
    with refuses("ll144_with_probabilities"):
        audited(ThresholdedScore("x", SCORE), None, ll144=True, group_proba=RNG.random(ROWS))


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_each_groups_figures_are_scikit_learns(weight):
    score = ThresholdedScore("x", -SCORE.round(1), 0, lower_is_better=True)
    sections = audited(score, y_true=Y, sample_weight=weight).to_dict()["sections"]
    sex, race = ({g["group"]: g for g in each["groups"]} for each in sections["performance"])
    for name, rows in {"f": S.sex == "f", "m": S.sex == "m", "(unknown)": S.sex.isna()}.items():
        rows = rows.to_numpy() & ~np.isnan(Y)
        weighted = {"sample_weight": None if weight is None else weight[rows]}
        precision = metrics.precision_score(Y[rows], score.selected[rows], **weighted)
        truth = {
            "precision": precision,
            "bad_rate": 1 - precision,
            "recall": metrics.recall_score(Y[rows], score.selected[rows], **weighted),
            "auc": metrics.roc_auc_score(Y[rows], SCORE.round(1)[rows], **weighted),
        }
        assert {key: sex[name][key]["value"] for key in truth} == pytest.approx(truth)
    assert {race["(rare)"][key] for key in (*truth, "selected", "labeled_rows")} == {None}
    assert "approved_only" not in sections


def test_outcomes_of_the_hired_alone_are_said_to_be_so():
    score = ThresholdedScore("x", SCORE, 0)
    result = audited(score, y_true=np.where(score.selected, Y, np.nan))
    assert result.to_dict()["sections"]["approved_only"]["bounds"]["recall"][1] == 1
    assert "speaks for approved rows only" in words(result)


@pytest.mark.slow
def test_a_page_of_scores_loads_no_plotting_library():
    program = """
import sys
from fair_ssl_pipeline import audit
from fair_ssl_pipeline.report.of_file import Requirement, ThresholdedScore, file_sections
score, s = ThresholdedScore("x", range(100)), [0, 1] * 50
sections = file_sections(Requirement(), score.selected, s, file="f", score=score, ll144=True)
assert "<polyline" in audit(score.selected, s).with_sections(**sections).to_html()
assert not {"matplotlib", "sklearn", "torch", "kedro", "mlflow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
