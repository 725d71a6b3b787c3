"""What R, Spark, warehouses and the statistical packages export is read as it was meant."""

import json
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal
from problems import refuses
from tables import changed, init, loans, save

from fair_ssl_pipeline import FairScorecard, TableEncoder, audit
from fair_ssl_pipeline.data import drift
from fair_ssl_pipeline.data.reader.reading import read_features, read_table

TABLE = loans()


def codes(rows):
    return {problem.code for problem in rows.problems}


@pytest.mark.parametrize("options", [{"sep": ";"}, {"sep": " ", "quoting": 2, "na_rep": "NA"}])
def test_row_names_with_no_header_cell(options, tmp_path):
    TABLE.to_csv(tmp_path / "r.txt", index_label=False, **options)
    rows = init(tmp_path / "r.txt")
    assert_frame_equal(rows.table, TABLE)
    assert "row_names" in codes(rows)


def test_a_separator_in_every_rows_value_is_no_row_name(tmp_path):
    rows = (f"{at},{at % 7},5,{'fm'[at % 2]},yes\n" for at in range(40))
    (tmp_path / "a.csv").write_text("loan_id,debt,gender,repaid\n" + "".join(rows))
    with refuses("long_row", row=2):
        init(tmp_path / "a.csv")


@pytest.mark.parametrize("key", ["1 = no, 2 = yes", "(0: no; 1: yes)", "F=female/M=male"])
def test_a_row_of_code_keys_is_nobody(key, tmp_path):
    keys = pd.DataFrame({"gender": [key], "income": ["in euros"]})
    rows = init(save(pd.concat([keys, TABLE])[list(TABLE)], tmp_path))
    assert_frame_equal(rows.table, TABLE)
    assert len(init(save(TABLE.assign(note=key), tmp_path)).table) == len(TABLE)


@pytest.mark.parametrize(
    ("name", "lines"), [("a.ndjson", True), ("a.jsonl.gz", True), ("a.json", False)]
)
def test_json_records(name, lines, tmp_path):
    TABLE.to_json(tmp_path / name, orient="records", lines=lines, date_format="iso")
    assert_frame_equal(init(tmp_path / name).table, TABLE)


def test_json_keeps_long_ids_and_nested_keys_and_names_a_broken_line(tmp_path):
    records = [
        {"loan_id": 2**60 + at if at else None, "who": {"sex": "fm"[at % 2]}, "debt": at % 7}
        | {"repaid": ["yes", "no"][at % 3 % 2]}
        for at in range(40)
    ]
    (path := tmp_path / "a.jsonl").write_text(text := "\n".join(map(json.dumps, records)))
    table = init(path, sensitive=["who.sex"]).table
    assert table.loan_id[1] == str(2**60 + 1) and set(table["who.sex"]) == {"f", "m"}
    path.write_text(text[:-3])
    with refuses("unreadable_file", line=40):
        init(path)


@pytest.mark.parametrize("partitions", [[], ["gender", "branch"]])
def test_a_folder_of_parquet_parts(partitions, tmp_path):
    table, folder = TABLE.assign(branch=["007", "012"] * 40), tmp_path / "loans"
    # The first part lacks a column that was added later.
    for at, part in enumerate([table[:40].drop(columns="balance"), table[40:]]):
        cells = pa.Table.from_pandas(part, preserve_index=False)
        pq.write_to_dataset(cells, folder, partitions, basename_template=f"{at}-{{i}}.parquet")
    (folder / "_SUCCESS").touch()
    table.loc[:39, "balance"] = np.nan
    description = init(folder).description
    for rows in (read_table(description, tmp_path), read_features(folder, description)):
        got = rows.table.sort_values("loan_id", ignore_index=True)
        assert_frame_equal(got, table[list(got)])
        assert {"branch", "balance"} < set(got)
    (folder / "_delta_log").mkdir()
    with refuses("versioned_table"):
        init(folder)


def test_sparks_timestamps_and_binary_text(tmp_path):
    table = TABLE.assign(applied_on=TABLE.applied_on.mask(TABLE.debt < 1, datetime(9999, 12, 31)))
    cells = pa.Table.from_pandas(table.assign(gender=table.gender.str.encode("utf-8")))
    path = tmp_path / "a.parquet"
    pq.write_table(cells, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert_frame_equal(init(path).table, table)


def test_a_carriage_return_in_a_workbook_makes_no_group(tmp_path):
    table = TABLE.assign(gender=TABLE.gender.mask(TABLE.debt < 1, TABLE.gender + "_x000D_"))
    table.rename(columns={"repaid": "repaid_x000D_"}).to_excel(tmp_path / "a.xlsx", index=False)
    assert init(tmp_path / "a.xlsx").table.gender.equals(TABLE.gender)


@pytest.mark.parametrize(
    ("suffix", "shown", "stored"),
    [
        ("dta", "%tm", 64 * 12 + 3),
        ("dta", "%tq", 64 * 4 + 1),
        ("xpt", "YYQ6.", 23_467),
        ("sav", "QYR8", (datetime(2024, 4, 1) - datetime(1582, 10, 14)).total_seconds()),
    ],
)
def test_months_and_quarters_of_statistical_files(suffix, shown, stored, tmp_path):
    table = TABLE[["loan_id", "gender", "repaid"]].fillna("").assign(wave=[stored, np.nan] * 40)
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    write(table, path := tmp_path / f"a.{suffix}", variable_format={"wave": shown})
    rows = init(path)
    assert rows.table.wave[0] == pd.Timestamp("2024-04-01") and rows.table.wave.count() == 40
    as_before = changed(rows.description, features={"wave": "number"})
    assert read_features(path, as_before).table.wave[0] == stored


@pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")
@pytest.mark.parametrize(
    ("name", "last", "is_past"), [("dob", 1965, True), ("hired", 1999, True), ("ends", 1965, False)]
)
def test_two_digit_years_of_birth_lie_in_the_past(name, last, is_past, tmp_path):
    days = pd.Series(pd.date_range("1950", str(last), 80)).dt.floor("D")
    table = TABLE.assign(**{name: days.dt.strftime("%m/%d/%y")})
    rows = init(save(table, tmp_path))
    assert (rows.table[name] == days).all() == is_past
    assert read_features(table[:1], rows.description).table[name][0] == rows.table[name][0]
    in_python = TableEncoder().fit(table[[name]]).read(table[:1])[name][0]
    assert in_python == (rows.table[name][0] - pd.Timestamp(0)).days


def test_a_code_with_a_long_name_is_a_category_and_an_amount_is_not(tmp_path):
    digits = [1, 2, 17, 20] * 20
    table = TABLE.assign(admission_source_id=digits, lines_of_code=digits)
    features = init(save(table, tmp_path)).description.features
    assert (features["admission_source_id"], features["lines_of_code"]) == ("category", "number")


def test_a_persons_own_measure_is_no_leak_but_a_copy_is(tmp_path):
    people = loans(200).assign(copy=lambda table: table.repaid.str.len())
    rows = init(save(people.loc[people.index.repeat(16)], tmp_path))
    assert [p.values["column"] for p in rows.problems if p.code == "target_leak"] == ["copy"]


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_the_last_day_of_9999_can_be_learned_from_audited_and_profiled(zone):
    rows = np.arange(600)
    is_open = rows % 3 == 0
    days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rows // 6, "D"))
    X = pd.DataFrame({"until": days.mask(is_open, datetime(9999, 12, 31)).dt.tz_localize(zone)})
    groups = pd.Series(rows // 3 % 2).mask(rows % 5 == 0)
    card = FairScorecard(random_state=0).fit(X, is_open, groups)
    assert (card.predict(X) == is_open).all() and "until" in card.to_sql("loans")
    assert audit(is_open, groups, X=X).gap < 0.05
    assert drift.profile(X, people=rows // 6)["rows"] == 600
