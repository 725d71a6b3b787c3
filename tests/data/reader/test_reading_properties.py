"""Any form of a table gives the same table back, and junk gives a refusal."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from tables import init, loans, save, save_somehow

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader import arrays, raw_table
from fair_ssl_pipeline.data.reader.labels import read_ids
from fair_ssl_pipeline.data.reader.quantities import read_quantities
from fair_ssl_pipeline.data.reader.reading import read_features
from fair_ssl_pipeline.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

SCRAPS = [*'",;\t|\n\r\0%$(-.:/ e', "\ufeff", "１", "٣", "9" * 400, "1e999", "0000-00-00", "repaid"]


@pytest.mark.parametrize("seed", range(30))
def test_a_table_saved_in_any_form_comes_back_the_same(seed, tmp_path):
    table = loans(seed=seed)
    path, encoding = save_somehow(table, tmp_path, np.random.default_rng(seed))
    assert_frame_equal(init(path, encoding=encoding).table, table, check_exact=True)


@pytest.mark.parametrize("seed", range(3))
def test_a_row_alone_is_read_as_it_is_inside_its_table(seed, tmp_path):
    table = loans(seed=seed)
    path = save(table, tmp_path, sep=";", decimal=",", date_format="%d/%m/%Y")
    stored = TableDescription.parse(json.loads(init(path).description.model_dump_json()))
    cells = pd.read_csv(path, sep=";", dtype="str", keep_default_na=False)
    cells["region"] = cells.region.str.upper()
    ambiguous = table.index[(table.applied_on.dt.day <= 12) & (table.debt > 1)][:4]
    assert len(ambiguous) == 4
    for row in ambiguous:
        alone = read_features(cells.loc[[row]], stored).table
        assert_frame_equal(alone, table.loc[[row], alone.columns].reset_index(drop=True))


@pytest.mark.parametrize("seed", range(4))
def test_threads_change_no_value_and_no_warning(seed, tmp_path, monkeypatch):
    table = loans(seed=seed).assign(code=lambda t: t.debt.where(t.index % 5 > 0, -999))
    path = save(table, tmp_path, na_rep="n/a")
    alone = init(path)
    monkeypatch.setattr(arrays, "MIN_ROWS", 0)
    together = init(path)
    assert_frame_equal(together.table, alone.table, check_exact=True)
    assert together.description == alone.description
    assert together.problems == alone.problems
    assert len(alone.problems) > 2


CELLS = [
    None,
    np.nan,
    pd.NA,
    " a ",
    "",
    "1,5",
    "007",
    7,
    -0.0,
    2.5,
    True,
    2**53 + 1,
    1e300,
    20240131,
]


@pytest.mark.parametrize("seed", range(4))
def test_objects_read_the_same_whether_or_not_they_share_a_type(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    picks = [rng.choice(len(CELLS), size) for size in rng.integers(1, 3, 40)]
    frame = pd.DataFrame(
        {str(i): np.array(CELLS, object)[np.resize(p, 2)] for i, p in enumerate(picks)},
        dtype=object,
    )

    def read():
        raw = raw_table.from_frame(frame)
        columns = [raw.column(name) for name in frame]
        numbers = [read_quantities(c, kind).under for c in columns for kind in ("number", "date")]
        values = [*map(read_ids, columns), *(v for under in numbers for v in under.values())]
        return [list(map(str, each.replace(-0.0, 0.0))) for each in values], set(
            map(str, raw.cells.dtypes)
        )

    narrowed, types = read()
    assert types > {"object", "str"}
    monkeypatch.setattr(raw_table, "narrowed", lambda _: None)
    assert read() == (narrowed, {"object"})


def _damage(content, rng):
    for _ in range(rng.integers(1, 12)):
        at = rng.integers(len(content) + 1)
        scrap = SCRAPS[rng.integers(len(SCRAPS))].encode() if rng.random() < 0.97 else rng.bytes(9)
        content = content[:at] + scrap + content[at + rng.integers(0, 6) :]
    return content[: rng.integers(len(content))] if rng.random() < 0.2 else content


@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_file_is_read_or_refused_briefly(seed, tmp_path):
    rng = np.random.default_rng(seed)
    path, encoding = save_somehow(loans(25, seed), tmp_path, rng)
    whole, refusals = path.read_bytes(), []
    for _ in range(8):
        path.write_bytes(_damage(whole, rng))
        try:
            assert set(init(path, encoding=encoding).table.repaid.dropna()) >= {"yes"}
        except InputError as error:
            refusals.append(str(error))
    assert all(len(message) < 2500 and message.count("\n") < 6 for message in refusals)


@pytest.mark.parametrize(
    "suffix", [".csv", ".xlsx", ".xls", ".parquet", ".zip", ".gz", ".arff", ".sav", ".dta", ".xpt"]
)
def test_junk_is_refused(suffix, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / f"junk{suffix}"
    soups = ["".join(rng.choice(np.array(SCRAPS, object), size)).encode() for size in range(40)]
    for content in [rng.bytes(999), b"PK\3\4", b"\n" * 999, b'"' + b"x" * 200_000, *soups]:
        path.write_bytes(content)
        with pytest.raises(InputError):
            init(path)


def test_odd_cells_in_a_request_are_read_or_refused(tmp_path):
    table = loans()
    description = init(save(table, tmp_path)).description
    refused = Counter()
    for cell in ([1], {"a": 1}, True, 10**400, 1j, b"\xff", pd.NaT, "now", "1e999"):
        for name in ("applied_on", "income", "region"):
            rows = table.head(1).astype(object)
            rows.at[0, name] = cell
            try:
                assert len(read_features(rows, description).table) == 1
            except InputError:
                refused[name] += 1
    # NaT is a blank, True is 1, and anything at all can name a level.
    assert refused == {"applied_on": 8, "income": 7}
