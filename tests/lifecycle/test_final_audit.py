"""The sections of a model's report, against figures worked out here from the rows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from fair_ssl_pipeline import FairClassifier
from fair_ssl_pipeline.auditing.result import AuditResult, plain
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import ASKED, Asked, Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.lifecycle.evaluation import Evaluation
from fair_ssl_pipeline.lifecycle.final_audit import audit_model, check_audit
from fair_ssl_pipeline.lifecycle.model_sections import model_sections
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.methods.scorecard.estimator import FairScorecard

NEED = Requirement(pos_label="yes", blanks="group")
ORDER = ["low", "middle", "high"]
BOARD = pd.DataFrame(columns=["model", "mcc"])
TABLE = {
    "target": "repaid",
    "positive": "yes",
    "negative": "no",
    "sensitive": "sex",
    "features": {"income": "number", "<i>hours": "number", "noise": "number"},
    "incumbent": "old",
    "incumbent_cutoff": 0,
}


def people(seed, size=1200, **settings):
    rng = np.random.default_rng(seed)
    male, (income, noise, unseen) = rng.random(size) < 0.5, rng.normal(size=(3, size))
    hours = rng.normal(2 * male)
    table = {
        "income": income,
        "<i>hours": hours,
        "noise": noise,
        "sex": np.where(male, "m", "f"),
        "repaid": np.where(rng.normal(income + 0.5 * hours + 0.5 * unseen) > 0, "yes", "no"),
        "old": income + unseen,
        "w": rng.lognormal(size=size) * (rng.random(size) > 0.05),
    }
    return Dataset(pd.DataFrame(table), TableDescription.parse(TABLE | settings))


def edited(rows, **columns):
    return replace(rows, table=rows.table.assign(**columns))


def trained(estimator):
    rows = people(0)
    return Trained("ours", "", estimator.fit(rows.X, rows.y, rows.s))


@pytest.fixture(scope="module")
def model():
    return trained(FairClassifier(estimator=LogisticRegression(), pos_label="yes", random_state=0))


def report(model, rows, need=NEED, **more):
    return audit_model(model, "", BOARD, rows.take(slice(0)), rows, need, **more)


def sections(model, rows, **goal):
    """Those that need no verdict, which is the slow part."""
    return plain(
        model_sections(model, Evaluation(rows, model.decide(rows), NEED, Goal(**goal)), None)
    )


def nearly(part):
    """BLAS rounds a row's score by its place in the batch, in the last digit of a float32."""
    if isinstance(part, dict):
        return {key: nearly(value) for key, value in part.items()}
    if isinstance(part, list):
        return [nearly(value) for value in part]
    return pytest.approx(part, abs=1e-6) if isinstance(part, float) else part


def words(result):
    """The page's text, without the plots, which take a while to draw."""
    data = result.to_dict()
    data["sections"].pop("tradeoff", None)
    data["sections"].pop("calibration", None)
    html = AuditResult.from_dict(data).to_html()
    assert "<i>" not in html
    assert set(re.findall(r'href="#(\w+)"', html)) <= set(re.findall(r'id="(\w+)"', html))
    text = " ".join(re.sub(r"(?s)<style.*?</style>|<[^>]+>", " ", html).split())
    assert not re.search(r"\b(nan|None|compliant)\b(?!\.)", text)
    return text


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_cost_and_the_incumbent_in_people(model, weight):
    rows = people(1, weight=weight)
    result = report(model, rows, goal=Goal(cost_ratio=5))
    found, table = result.to_dict()["sections"], rows.table
    good, before, male = table.repaid == "yes", table.old >= 0, table.sex == "m"
    now, loose = (
        each.predict(rows.X) == "yes"
        for each in (model.estimator, model.estimator.with_tolerance(1))
    )

    def mean(values, among=True):
        return np.average(values, weights=(table.w if weight else np.ones(len(table))) * among)

    def lines(selected):
        wrong, missed = mean(selected & ~good), mean(~selected & good)
        return np.array([mean(selected), wrong, missed, 5 * wrong + missed])

    for key, truth in {"model": lines(now), "change": lines(now) - lines(loose)}.items():
        assert [each[key]["value"] for each in found["outcomes"]["lines"]] == pytest.approx(truth)
    old = found["incumbent"]
    women = old["columns"][0]["groups"][0]
    assert women["newly_selected"]["value"] == pytest.approx(mean(now & ~before, ~male))
    counted = table.w > 0 if weight else True
    assert women["newly_declined_rows"] == (before & ~now & ~male & counted).sum()
    gap = abs(mean(before, male) - mean(before, ~male))
    assert old["gaps"]["before"]["gap"]["value"] == pytest.approx(gap)
    assert old["gaps"]["now"]["gap"]["value"] == pytest.approx(result.gap)
    auc = roc_auc_score(good, table.old, sample_weight=rows.weight)
    assert old["auc"]["before"]["value"] == pytest.approx(auc)
    assert "approved rows only" not in words(result)
    assert f"{abs(round(1000 * (mean(now) - mean(loose))))} " in words(result).split("1,000")[1]


def test_a_reference_group_that_no_row_has_is_refused_before_training():
    check_audit(people(1), NEED, "f")
    with pytest.raises(InputError, match="reference_group is 'x'"):
        check_audit(people(1), NEED, "x")


def test_a_chosen_outcome_enters_no_figure(model):
    rows, chosen = people(1), np.arange(1200) < 300
    flipped = edited(rows, repaid=rows.y.mask(chosen, "no"))
    marked = edited(flipped, **{ASKED: np.where(chosen, Asked.FOR_TRAINING, 0).astype("int8")})
    result, blanked = report(model, marked), report(model, edited(rows, repaid=rows.y.mask(chosen)))
    found, truth = (each.to_dict()["sections"] | {"table": None} for each in (result, blanked))
    assert found == truth and "leave out 300 known outcomes" in words(result)
    assert sections(model, flipped)["performance"] != truth["performance"]


def test_with_folds_every_figure_is_out_of_fold(model):
    rows = replace(people(1), split_rule={"mode": "cross", "seed": 0})
    final = trained(
        FairClassifier(estimator=LogisticRegression(), selection_rate=0.1, pos_label="yes")
    )
    crossed, truth = (
        sections(replace(final, folds=[model.estimator] * 5), rows),
        sections(model, rows),
    )
    for name in ("outcomes", "performance", "incumbent", "shifts"):
        assert crossed[name] == nearly(truth[name])
    assert sections(final, rows)["outcomes"] != nearly(truth["outcomes"])


def test_a_goal_is_met_only_when_shown_and_approved_rows_alone_cannot_show_recall(model):
    rows = people(1)
    selected = model.decide(rows) == "yes"
    recall = selected[rows.y == "yes"].mean()

    def status(rows, **goal):
        return sections(model, rows, **goal)["goal"]["reached"][0]["status"]

    asked = (recall - 0.06, recall - 0.01, recall + 0.1)
    assert [status(rows, min_recall=each) for each in asked] == ["met", "open", "missed"]
    assert [status(rows, selection_rate=r) for r in (selected.mean(), 0.1)] == ["met", "missed"]
    approved = edited(rows, repaid=rows.y.where(rows.table.old >= 0))
    result = report(model, approved, goal=Goal(min_recall=asked[0]))
    lower, upper = result.to_dict()["sections"]["approved_only"]["bounds"]["recall"]
    assert lower < recall < upper
    text = words(result)
    assert "that goal is not shown to be met" in text[: text.index("What the verdict rests on")]
    assert "speaks for approved rows only" in text and "not trained for that goal" in text


def test_the_shifts_are_the_models_own_and_follow_the_stand_in(model):
    rows = people(1)
    result = report(model, rows)
    shifts = result.to_dict()["sections"]["shifts"]
    truth = np.quantile(model.estimator.shifts(rows.X), shifts["quantiles"])
    assert shifts["lines"][0]["spread"] == pytest.approx(truth, abs=0.002)
    assert shifts["drivers"][0]["feature"] == "<i>hours"
    assert "by a guess at their group" in words(result)
    loose = replace(model, estimator=model.estimator.with_tolerance(1))
    assert "by a guess at their group" not in words(report(loose, rows))


@pytest.mark.slow
def test_a_rule_that_only_a_ratio_holds_is_named_by_that_ratio():
    limits = {"max_gap": None, "min_ratio": 0.8, "pos_label": "yes"}
    estimator = FairClassifier(
        tolerance="auto", estimator=LogisticRegression(), random_state=0, **limits
    )
    model = replace(trained(estimator), settings={"tolerance": "auto"})
    result = report(model, people(1), Requirement(**limits))
    points = result.to_dict()["sections"]["tradeoff"]["points"]
    (own,) = (each for each in points if each["in_use"])
    assert own["tolerance"] is None and own["ratio"] == pytest.approx(result.ratio)
    assert points[-1]["tolerance"] == 1
    assert f"aims at an impact ratio of {estimator.rule_.min_ratio:.2f}" in result.to_html()


@pytest.mark.slow
def test_the_scorecard_is_printed_with_its_stand_in_marked():
    model = trained(FairScorecard(tolerance=0.1, pos_label="yes", random_state=0))
    result, card = report(model, people(1)), model.estimator
    features = {
        each["name"]: each for each in result.to_dict()["sections"]["scorecard"]["features"]
    }
    assert features["<i>hours"]["stands_in_for"] and not features["income"]["stands_in_for"]
    means = card.points_by_feature(people(1).X)["<i>hours"].groupby(people(1).s.sex).mean()
    text = words(result)
    assert f"gives {means.idxmax()} {np.ptp(means):.1f} points more than {means.idxmin()}" in text
    for each in card.points_.dropna().itertuples():
        assert f"{each.bin} {each.rows:,} {each.bad_rate:.1%} {each.points} " in text
    assert f"A total of {card.cutoff_} or more" in text and "justify points for" in text


@pytest.mark.parametrize(
    ("objective", "scores", "said"),
    [
        ("mcc", [0.4, 0.41, 0.45], "1 had a smaller gap.* big, would raise MCC by 0.050"),
        ("cost", [0.4, 0.41, 0.35], "none had a smaller gap.* would lower cost per 1,000 by 50"),
    ],
)
def test_the_alternatives_the_dates_and_the_next_labels(model, objective, scores, said):
    tried = {
        "model": ["ours", "ours", "big"],
        "tolerance": [0.01, 0, np.nan],
        "objective": objective,
        "validation_score": scores,
        "validation_gap": [0.02, 0.01, 0.03],
        "validation_ratio": np.nan,
        "selected": [True, False, False],
        "why_not": ["", "not in force", "gives no reasons"],
    }
    dates = {"train": ["2020-01-01", "2020-06-30"], "validation": None, "test": ["July", "May"]}
    rows = replace(people(1, 200, time="day"), split_rule={"mode": "time", "dates": dates})
    more = {"labels": 900, "more": 100, "objective": "mcc", "gain": 0.002, "interval": None}
    labeling = more | {"worth_it": False, "chosen": 80}
    text = words(report(model, rows, alternatives=pd.DataFrame(tried), labeling=labeling))
    assert re.search(said, text)
    assert "trained on 2020-01-01 to 2020-06-30 , and was tested on July to May" in text
    assert re.search("by about 0.002 .*unlikely to be worth.*80 outcomes are", text)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.take(slice(3)),
        lambda rows: edited(rows, repaid=rows.y.where(rows.table.index < 0)),
        lambda rows: edited(rows, repaid="no", old=np.nan, sex="f"),
        lambda rows: edited(rows, old=1.0, sex=None),
    ],
)
def test_the_thinnest_rows_still_get_a_page(model, change):
    goal = Goal(cost_ratio=2, min_recall=0.5, selection_rate=0.5)
    assert "Was the goal met" in words(report(model, change(people(1, 150)), goal=goal))


def test_no_total_gives_away_a_person_who_is_alone_in_their_group(model):
    def figures(sex, **first):
        rows = people(1, 300)
        rows.table.loc[0, ["sex", *first]] = [sex, *first.values()]
        found = sections(model, rows)
        return found["outcomes"], found["performance"], found["incumbent"]

    low, high = {"income": -9, "old": -9, "repaid": "no"}, {"income": 9, "old": 9, "repaid": "yes"}
    assert figures("x", **low) == figures("x", **high)
    assert figures("f", **low) != figures("f", **high)


@pytest.mark.slow
def test_with_three_grades_each_section_counts_them_or_is_left_out():
    def graded(seed):
        rows = people(seed, 600)
        grades = pd.cut(rows.table.old + rows.table["<i>hours"], [-99, 0, 2, 99], labels=ORDER)
        settings = {key: TABLE[key] for key in ("target", "sensitive", "features")}
        table = TableDescription.parse(settings | {"classes": ORDER, "order": ORDER})
        return replace(edited(rows, repaid=grades.astype(str)), description=table)

    train, rows = graded(0), graded(1)
    estimator = FairClassifier(estimator=LogisticRegression(), order=ORDER, random_state=0)
    model = Trained("ours", "", estimator.fit(train.X, train.y, train.s))
    result, decided = report(model, rows, Requirement(order=ORDER)), model.decide(rows)
    found, is_right = result.to_dict()["sections"], rows.y == decided
    shares = [*((decided == grade).mean() for grade in ORDER), 1 - is_right.mean()]
    assert [each["model"]["value"] for each in found["outcomes"]["lines"]] == pytest.approx(shares)
    women = found["performance"][0]["groups"][0]
    assert women["accuracy"]["value"] == pytest.approx(is_right[rows.s.sex == "f"].mean())
    assert found["shifts"]["drivers"][0]["feature"] == "<i>hours"
    assert not re.search(
        "favourable|Wrongly selected|Calibration", words(result).split("Provenance")[0]
    )
