"""One requirement: everything that reports a gap reports the same one."""

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.data.description import TableDescription, added
from fair_ssl_pipeline.methods.reference import Forest
from fair_ssl_pipeline.metrics import CONSTRAINTS
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.serving.model import Decider
from fair_ssl_pipeline.serving.today import Today
from fair_ssl_pipeline.workflow.config import DatasetSettings, SelectionSettings
from fair_ssl_pipeline.workflow.final_audit import audit_model
from fair_ssl_pipeline.workflow.leaderboard import leaderboard
from fair_ssl_pipeline.workflow.selection import select
from fair_ssl_pipeline.workflow.tables import load_table
from fair_ssl_pipeline.workflow.trained import Trained

TABLE = TableDescription(
    target="y", positive="yes", negative="no", sensitive=["sex", "age"], features={"x": "number"}
)


@pytest.fixture(scope="module")
def frame():
    """Each column alone looks fair: the gap is between the intersections."""
    rng = np.random.default_rng(0)
    male, old = rng.random((2, 1500)) < 0.5
    x = rng.normal(male ^ old).round(1)
    frame = pd.DataFrame(
        {
            "x": x,
            "sex": np.where(male, "m", "f"),
            "age": np.where(old, "old", "young"),
            "y": np.where(x + rng.normal(size=1500) > 0.5, "yes", "no"),
        }
    )
    return frame.mask(rng.random(frame.shape) < [0, 0.2, 0.2, 0.2])


@pytest.fixture(scope="module")
def model(frame):
    return Trained("forest", "", Forest(random_state=0).fit(frame[["x"]], frame.y))


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_leaderboard_selection_gate_and_audit_agree(constraint, frame, model):
    rows, gaps = load_table(frame, DatasetSettings(), TABLE), []
    for intersections in (False, True):
        need = Requirement(constraint, judge_intersections=intersections, pos_label="yes")
        selection = select([model], rows, rows, SelectionSettings(), need)
        board = leaderboard([model], selection, rows, rows, need, 0)
        today = Today(rows, rows, rows, "mcc", need)
        decider = Decider(model.estimator, rows.description.model_dump(), False)
        result = audit(model.decide(rows), rows.s, y_true=rows.y, X=rows.X, **need.keywords)

        gap = (result.gap, *result.interval)
        assert tuple(board.loc[0, ["gap", "gap_lower", "gap_upper"]]) == pytest.approx(gap)
        assert board.validation_gap[0] == pytest.approx(result.gap)
        assert today.validate(decider)[1] == pytest.approx(gap)
        for other in (today.audit(decider), audit_model(model, "", board, rows, rows, need)):
            assert (other.gap, *other.interval) == pytest.approx(gap)
        gaps.append(result.gap)
    assert gaps[1] > gaps[0] + 0.1


def test_the_limit_is_no_part_of_the_data(frame):
    def names(**changes):
        rows = load_table(frame, DatasetSettings(), TABLE.model_copy(update=changes))
        return rows.fingerprint, rows.origin

    assert names(max_gap=0.2, constraint="equalized_odds") == names()
    assert set(names(sensitive=["sex"])).isdisjoint(names())


def test_a_new_setting_at_its_default_is_in_no_dump():
    class Later(BaseModel):
        old: int = 0
        new: int = added(0)

    assert Later().model_dump() == {"old": 0} and Later(new=1).model_dump()["new"] == 1
