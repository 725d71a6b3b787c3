"""The leaderboard, selection, the report and the gate agree, since all call `evaluate`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.metrics import TRAINABLE_CONSTRAINTS
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.lifecycle.config import DatasetSettings, SelectionSettings, SplitSettings
from fair_ssl_pipeline.lifecycle.evaluation import CandidateModel
from fair_ssl_pipeline.lifecycle.final_audit import audit_model
from fair_ssl_pipeline.lifecycle.holdout import HoldoutEvaluator
from fair_ssl_pipeline.lifecycle.leaderboard import leaderboard
from fair_ssl_pipeline.lifecycle.selection import select
from fair_ssl_pipeline.lifecycle.tables import cross_rows, load_table, split_table
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.serving.model import Decider

CROSS = SplitSettings(mode="cross")
NEED = Requirement(pos_label="yes", max_gap=0.1)
TABLE = TableDescription(
    target="y",
    positive="yes",
    negative="no",
    sensitive=["sex", "age"],
    id="id",
    features=dict.fromkeys(["x", "is_male", "is_old"], "number"),
)


class Leaning:
    """Selects half of the rows, and `gap` more of the men than of the women.

    With `cells`, each column alone looks fair, and the gap is between their intersections.
    """

    classes_ = np.array(["no", "yes"])

    def __init__(self, gap, *, cells=False):
        self.gap, self.cells = gap, cells

    def predict_proba(self, X):
        favoured = X.is_male != X.is_old if self.cells else X.is_male
        chance = np.clip(X.x + self.gap * (favoured - 0.5), 0, 1).to_numpy(float)
        return np.column_stack([1 - chance, chance])

    def proba_and_margin(self, X):
        return self.predict_proba(X), self.predict_proba(X)[:, 1] - 0.5

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def people(size, blank=0.0):
    rng = np.random.default_rng(0)
    x, (male, old) = rng.random(size), rng.random((2, size)) < 0.5
    known = pd.DataFrame(
        {
            "sex": np.where(male, "m", "f"),
            "age": np.where(old, "old", "young"),
            "y": np.where(rng.random(size) < x, "yes", "no"),
        }
    )
    frame = known.mask(rng.random(known.shape) < blank)
    frame = frame.assign(id=np.arange(size).astype(str), x=x, is_male=male * 1, is_old=old * 1)
    return load_table(frame, DatasetSettings(), TABLE)


def agreed_report(model, table, need):
    """Take a model through a run. Check that each step has the figures of the others."""
    train, validation, test, _ = split_table(table, CROSS)
    selection = select([model], train, validation, SelectionSettings(), need)
    judged = cross_rows(table, CROSS) if model.folds else test
    frame = leaderboard([model], selection, train, test, need, 0, audited=judged)
    (board,) = frame.to_dict("records")
    report = audit_model(model, "", frame, validation, judged, need)

    holdout = HoldoutEvaluator(table, validation, test, need, Goal())
    champion = CandidateModel(
        Decider(model.estimator, table.description.model_dump(), False), model.folds
    )
    second_look = holdout.finding(champion)
    assert (second_look.verdict, second_look.gap) == (
        report.verdict,
        (report.gap, *report.interval),
    )
    compared = holdout.measure(champion, "1", report.verdict, validation)
    assert board["validation_gap"] == compared.gap.value
    assert board["validation_score"] == compared.score.objective
    figures = [board["gap"], board["gap_lower"], board["gap_upper"]]
    assert (figures, board["verdict"]) == ([report.gap, *report.interval], report.verdict)
    plain = audit(model.decide(judged), judged.s, y_true=judged.y, X=judged.X, **need.keywords)
    assert figures == pytest.approx([plain.gap, *plain.interval])
    return report


@pytest.mark.parametrize("constraint", TRAINABLE_CONSTRAINTS)
def test_they_agree_with_blanks_and_intersections(constraint):
    table, model = people(3000, blank=0.2), Trained("m", "", Leaning(0.6, cells=True))
    need = replace(NEED, constraint=constraint)
    assert agreed_report(model, table, replace(need, judge_intersections=False)).verdict != "fail"
    assert agreed_report(model, table, need).verdict == "fail"
    assert agreed_report(model, table, replace(need, judge_intersections=True)).verdict == "fail"


@pytest.mark.parametrize(
    ("fold_gaps", "final_gap", "verdict"),
    [
        ([0] * 5, 0, "pass"),
        ([0.2, -0.2, 0.2, -0.2, 0], 0, "inconclusive"),
        ([0] * 5, 0.2, "inconclusive"),
        ([0.2] * 5, 0, "fail"),
    ],
)
def test_they_agree_when_folds_cancel_out_or_the_final_fit_is_unfair(fold_gaps, final_gap, verdict):
    model = Trained("m", "", Leaning(final_gap), folds=[Leaning(gap) for gap in fold_gaps])
    report = agreed_report(model, people(5000), NEED)
    assert report.verdict == verdict
    procedure = report.to_dict()["sections"]["procedure"]
    assert procedure.get("pass_withheld", False) == (verdict == "inconclusive")
