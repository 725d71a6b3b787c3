"""A cell such as <20, 90+ or inf stays at its end of the scale."""

import numpy as np
import pandas as pd
import pytest
from problems import refuses
from tables import changed, init, loans, save

from fair_ssl_pipeline import TableEncoder
from fair_ssl_pipeline.commands import file_audit
from fair_ssl_pipeline.data.reader.quantities import read_quantities
from fair_ssl_pipeline.data.reader.reading import read_features

pytestmark = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")

CELLS = ["<20", "90+", "inf", "-Infinity", *map(str, range(20, 90))]
TABLE = loans(len(CELLS)).assign(level=CELLS)


@pytest.mark.parametrize(
    ("cell", "side"),
    [("<1,5", -1), ("under 1,5", -1), ("≤ 1,5", 0), ("1,5 or more", 0), ("1,5+", 0), (">€1,5", 1)],
)
def test_a_bound_is_its_limit_or_just_beyond(cell, side):
    [value] = read_quantities(pd.Series([cell]), "number", bounds=True).values(None)
    assert value == pytest.approx(1.5) and np.sign(value - 1.5) == side


def test_a_file_a_request_and_python_agree(tmp_path):
    rows = init(save(TABLE, tmp_path))
    level = rows.table.level
    assert level[3] < level[0] < 20 and 90 == level[1] < level[2] < np.inf
    assert TableEncoder().fit(TABLE[["level"]]).read(TABLE).level.equals(level)
    encoder = TableEncoder().fit(rows.X)
    alone = [
        encoder.read(read_features(TABLE[at : at + 1], rows.description).table).level[0]
        for at in range(4)
    ]
    assert alone[:2] == level[:2].tolist() and alone[2] >= level[2] and alone[3] <= level[3]
    assert np.isfinite(alone).all()


def test_what_release_2_stored_reads_them_as_it_did(tmp_path):
    old = changed(init(save(TABLE, tmp_path)).description, bounds="unread", typos=["level"])
    assert read_features(save(TABLE.drop(1), tmp_path), old).table.level[:3].isna().all()
    encoder = TableEncoder().fit(TABLE[["level"]])
    del encoder._ends
    assert encoder.read(TABLE.drop(1)).level[:3].isna().all()
    with refuses("infinite_value", column="level"):
        encoder.transform(TABLE.assign(level=np.inf))


def test_a_bound_is_banded_and_cut_unless_it_spans_the_cut(tmp_path):
    path = save(TABLE, tmp_path)
    bands = init(path, sensitive=["level"], bands={"level": [20, 90]}).table.level
    assert bands[:4].tolist() == ["under 20", "90 and over", "90 and over", "under 20"]
    with refuses("bound_spans_cut", cut=18):
        init(path, sensitive=["level"], bands={"level": [18, 62]})
    with refuses("bound_spans_cut", cells="'90+'"):
        options = {"score": "level", "cutoff": 95, "sensitive": ["gender"]}
        file_audit.run(path, tmp_path / "audit", options, ll144=False)


def test_a_bound_is_no_weight_and_among_few_values_it_is_a_level(tmp_path):
    table = TABLE.assign(children=np.resize(["0", "1", "2", "3+"], len(TABLE)))
    assert init(save(table, tmp_path)).description.features["children"] == "category"
    with refuses("unreadable_cells", column="children"):
        init(save(table, tmp_path), weight="children")
