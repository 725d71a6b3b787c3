from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline.data.dataset import ASKED, Asked, Dataset
from fair_ssl_pipeline.data.description import TableDescription

TABLE = {"target": "y", "positive": "yes", "negative": "no", "sensitive": "s"}


def rows_with(settings=None, **columns):
    described = TableDescription.parse(TABLE | {"features": {"x": "number"}} | (settings or {}))
    table = pd.DataFrame({"x": 1.0, "s": "a", "y": ["yes", "no", "yes", "no"], **columns})
    return Dataset(table, described)


@pytest.mark.parametrize(
    ("old", "cutoff", "approved"),
    [
        ([599, 600, 700, np.nan], 600, [0, 1, 1, np.nan]),
        ([0, 1, 1, np.nan], None, [0, 1, 1, np.nan]),
        ([0, 1, 1, np.nan], ["approved"], [0, 1, 1, np.nan]),
        ([599, 600, 700, np.nan], None, None),
    ],
)
def test_the_incumbents_decisions_need_a_cutoff_or_decisions(old, cutoff, approved):
    rows = rows_with({"incumbent": "old", "incumbent_cutoff": cutoff}, old=old)
    np.testing.assert_equal(rows.incumbent, old)
    np.testing.assert_equal(rows.incumbent_approved, approved)


def test_only_outcomes_that_no_choice_touched_are_evidence(tmp_path):
    plain = rows_with()
    assert plain.as_evidence().y.count() == 4
    assert plain.incumbent is plain.incumbent_approved is plain.time is None

    replace(plain, table=plain.table.assign(**{ASKED: np.int8(list(Asked))})).save(tmp_path / "r")
    rows = Dataset.load(tmp_path / "r")
    assert rows.chosen.tolist() == [False, False, True, False]
    assert rows.as_evidence().labeled.tolist() == [True, True, False, False]
    assert rows.y.count() == 4
