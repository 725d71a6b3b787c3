"""One requirement: everything that reports a gap reports the same one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pydantic import BaseModel

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.auditing.audit import audit_of
from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.requirement import BLANKS, Requirement
from fair_ssl_pipeline.data.dataset import Dataset, decision_codes
from fair_ssl_pipeline.data.description import TableDescription, added
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.lifecycle.config import DatasetSettings
from fair_ssl_pipeline.lifecycle.tables import load_table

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
def surveyed(frame):
    """Weights, repeated people, and probabilities: beside `sex`, and in place of `race`."""
    rng = np.random.default_rng(1)
    p = 1 / (1 + np.exp(-frame.x))
    table = frame.assign(w=rng.lognormal(size=1500), who=rng.integers(600, size=1500), p=p, q=1 - p)
    table = table.assign(race=None, sex=table.sex.mask(np.arange(1500) < 40, "x"))
    settings = {
        "sensitive": ["sex", "race"],
        "weight": "w",
        "split_by": "who",
        "probabilities": {"sex": {"m": "p", "f": "q"}, "race": {"a": "p", "b": "q"}},
    }
    return Dataset(table, TABLE.model_copy(update=settings))


@pytest.mark.parametrize("blanks", BLANKS)
@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds"])
def test_the_quick_finding_is_the_audits(surveyed, constraint, blanks):
    decisions = np.where(surveyed.table.x + surveyed.table.w > 1.5, "yes", "no")
    need = Requirement(constraint, pos_label="yes", min_ratio=0.8, blanks=blanks)
    for sensitive in (["sex"], ["sex", "race"]):
        probabilities = {name: surveyed.description.probabilities[name] for name in sensitive}
        table = surveyed.description.model_copy(
            update={"sensitive": sensitive, "probabilities": probabilities}
        )
        rows = replace(surveyed, description=table)
        result = audit_of(judge(sample_of(rows), decision_codes(rows, decisions), need))
        figures = (result.gap, *result.interval), (result.ratio, *result.ratio_interval)
        assert judge(sample_of(rows), decision_codes(rows, decisions), need).finding == (
            *figures,
            result.verdict,
            result.basis,
            result.assumption,
        )
        assert (result.basis == "proxy") == ("race" in sensitive)
        assert result.to_dict()["weighted"] and result.to_dict()["people"] < 600


def test_the_leaderboards_counts_are_weighted_like_the_audit(surveyed):
    decisions = np.where(surveyed.table.x + surveyed.table.w > 1.5, "yes", "no")
    need = Requirement(pos_label="yes", blanks="group", min_group_size=50)
    gaps = [
        metrics.sad(counts)
        for counts in judge(
            sample_of(surveyed), decision_codes(surveyed, decisions), need
        ).weighted_counts
    ]
    assert gaps == pytest.approx(
        audit_of(judge(sample_of(surveyed), decision_codes(surveyed, decisions), need))
        .by_column.gap[:2]
        .tolist()
    )
    unweighted = audit(decisions, surveyed.s.sex, **need.keywords)
    assert gaps[0] != pytest.approx(unweighted.gap)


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
