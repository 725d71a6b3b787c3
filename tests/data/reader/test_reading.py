import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from problems import refuses
from tables import changed, init, loans, save

from fair_ssl_pipeline.data.reader import raw_table
from fair_ssl_pipeline.data.reader.reading import read_features, read_frame, read_table
from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import InputError, Setting

TABLE = loans(150)
NOISE = np.random.default_rng(1).permutation(len(TABLE))


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    return init(save(TABLE, tmp_path_factory.mktemp("clean"))).description


def test_a_clean_table_has_no_warning(description):
    ingested = read_table(description, ".")
    assert_frame_equal(ingested.table, TABLE)
    assert ingested.warnings == []


@pytest.mark.parametrize(
    ("table", "code", "values"),
    [
        (TABLE.assign(gender=""), "one_group", {"column": "gender"}),
        (TABLE.assign(gender="male"), "one_group", {"column": "gender"}),
        (TABLE.assign(gender=NOISE), "too_many_groups", {"count": 150, "limit": 100}),
        (
            pd.concat([TABLE, TABLE.region.rename("repaid")], axis=1),
            "duplicate_columns",
            {"count": 2},
        ),
        (TABLE.head(0), "no_rows", {}),
    ],
)
def test_a_table_that_cannot_be_learned_from_is_refused(table, code, values, description, tmp_path):
    with refuses(code, **values):
        init(save(table, tmp_path))
    with refuses(code, **values):
        read_frame(table, description)


def test_a_misspelt_target_is_refused_with_the_nearest_name(description, tmp_path):
    table, hint = TABLE.rename(columns={"repaid": "REPAYED"}), " Did you mean 'repayed'?"
    with refuses("no_target", column="repaid", hint=hint):
        init(save(table, tmp_path))
    with refuses("missing_columns", missing=["repaid"], hint=hint):
        read_frame(table, description)


@pytest.mark.parametrize(
    ("line", "code", "values"),
    [
        ("9,2024-01-01,1,200.50,0.1,5,Bern,male,no", "long_row", {"fields": 9, "expected": 8}),
        ('9,2024-01-01,1200,0.1,5,"Bern,male,no', "unclosed_quote", {}),
        ("9,2024-01-01,high,0.1,5,Bern,male,no", "unreadable_cells", {"column": "income"}),
        ("9,2024-01-01,1200,0.1,5,Bern,male,late", "new_outcome", {"new": ["late"]}),
        ("9,01/02/2024,1200,0.1,5,Bern,male,no", "ambiguous_cell", {"quantity": "date"}),
    ],
)
def test_a_bad_row_that_arrives_later_is_refused(line, code, values, description, tmp_path):
    with save(TABLE, tmp_path).open("a") as file:
        file.write(line + "\n")
    with refuses(code, row=152, **values):
        read_table(changed(description, path="loans.csv"), tmp_path)


def test_a_cut_off_row_and_a_line_of_units_are_reported(tmp_path):
    header, rows = TABLE.to_csv(index=False).split("\n", 1)
    path = tmp_path / "loans.csv"
    path.write_text(f"{header}\n,,CHF,ratio,CHF,,,\n{rows}9,2024-01-01,12", encoding="utf-8")
    ingested = init(path)
    assert_frame_equal(ingested.table.iloc[:-1], TABLE)
    assert "hold units or code keys: row 2" in ingested.warnings[0]
    assert "first row 153, have fewer fields" in ingested.warnings[1]


def test_a_backslash_that_yaml_took_for_an_escape_is_explained(description):
    with pytest.raises(InputError, match="write / between folders"):
        read_table(changed(description, path="data\new.csv"), ".")


def test_another_encoding_is_refused_until_it_is_named(tmp_path):
    path = save(TABLE, tmp_path, encoding="cp1252")
    with refuses("wrong_encoding", encoding="utf-8", setting=Setting("encoding")):
        init(path)
    assert_frame_equal(init(path, encoding="cp1252").table, TABLE)


@pytest.mark.parametrize(
    ("column", "warning", "is_used"),
    [
        (TABLE.repaid.map({"yes": "settled", "no": "lost"}), "gives away the target", False),
        ((TABLE.repaid == "no") * 500 + NOISE / 7, "gives away the target", False),
        (TABLE.applied_on.where(TABLE.repaid == "no"), "gives away the target", False),
        (TABLE.gender.str[0], "copy of the sensitive column 'gender'", False),
        (NOISE + 7000, "looks like an id", False),
        ([f"C-{n}" for n in NOISE], "looks like an id", False),
        ([f"rang {n} times and left a message" for n in NOISE], "free text", False),
        ([f"{n % 12 + 1}/{n % 11 + 1}/2024" for n in NOISE], "Set `day_first`", False),
        (["see note"] * 9 + [*(NOISE[9:] / 8)], "should hold numbers", False),
        ("", "blank in every row", False),
    ],
)
def test_a_suspicious_column_is_reported_on_every_run(column, warning, is_used, tmp_path):
    description = init(save(TABLE.assign(extra=column), tmp_path)).description
    ingested = read_table(description, ".")
    [found] = ingested.warnings
    assert "'extra'" in found and warning in found and "`drop`" in found
    assert ("extra" in ingested.table) == is_used
    dropped = read_table(changed(description, drop=["extra"]), ".")
    assert_frame_equal(dropped.table, TABLE)
    assert dropped.warnings == []


def test_a_column_that_appears_later_is_ignored_and_reported(description):
    ingested = read_frame(TABLE.assign(age=NOISE % 40), description)
    assert_frame_equal(ingested.table, TABLE)
    assert "add `age: number` to `features`" in ingested.warnings[0]


def test_codes_keep_their_zeros_and_duplicate_rows_are_kept(tmp_path):
    table = TABLE.assign(postcode=np.where(NOISE % 2, "01067", "80331"))
    table = pd.concat([table, table.head(2)], ignore_index=True)
    assert_frame_equal(init(save(table, tmp_path)).table[table.columns], table)


def test_outcomes_are_one_label_in_any_dtype_and_minus_one_is_a_blank(tmp_path):
    ones = TABLE.repaid.map({"yes": 1, "no": 0})
    expected = TABLE.repaid.map({"yes": "1", "no": "0"})
    first = init(save(TABLE.assign(repaid=ones.fillna(-1)), tmp_path), positive=["1.0"])
    assert first.table.repaid.equals(expected)
    for column in (ones, ones.astype("Int8"), ones.astype("boolean"), ones.astype("str")):
        ingested = read_frame(TABLE.assign(repaid=column), first.description)
        assert ingested.table.repaid.equals(expected)


def test_several_outcomes_fall_on_two_sides(tmp_path):
    status = np.array(["paid", "early", "late", "lost", "pending"])[NOISE % 5]
    path = save(TABLE.assign(repaid=status), tmp_path)
    one = init(path, positive=["PAID"]).table.repaid
    assert one.value_counts().to_dict() == {"not paid": 90, "paid": 30}  # "pending" is blank
    two = init(path, positive=["paid", "early"], unknown=["pending", "late"]).table.repaid
    assert two.value_counts().to_dict() == {"not lost": 60, "lost": 30}
    with pytest.raises(InputError, match="Did you mean 'paid'"):
        init(path, positive=["payd"])


def test_groups_can_be_merged_blanked_and_kept_from_being_blank(description):
    table = TABLE.assign(gender=np.array(["F", "female", "female.", "NA", "refused"])[NOISE % 5])
    assert "'female', 'female.'" in read_frame(table, description).warnings[0]
    settings = {
        "merge": {"gender": {"female": ["f", "female."]}},
        "unknown": {"gender": "Refused"},
        "spellings": {"gender": ["NA"]},
    }
    groups = read_frame(table, changed(description, **settings)).table.gender
    assert groups.value_counts().to_dict() == {"female": 90, "NA": 30}
    with refuses("not_a_column", setting=Setting("unknown"), hint=" Did you mean 'gender'?"):
        read_frame(table, changed(description, unknown={"gendre": ["x"]}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_gapp": 0.1}, "table.max_gapp is not a setting. Did you mean 'max_gap'"),
        ({"positive": [True]}, "table.positive.0.*put it in quotes"),
        ({"format_version": 2}, "table.format_version is '2'"),
        ({"sensitive": ["region"]}, "'region' can be only one of"),
        ({"negative": ["no", "YES"]}, "only once in positive, negative and unknown"),
    ],
)
def test_a_bad_setting_is_named(settings, message, description):
    with pytest.raises(InputError, match=message):
        changed(description, **settings)


def test_a_workbook_with_two_tables_needs_the_sheet(tmp_path):
    path = tmp_path / "loans.xlsx"
    with pd.ExcelWriter(path) as book:
        TABLE.head(30).to_excel(book, sheet_name="2023", index=False)
        TABLE.head(40).to_excel(book, sheet_name="2024", index=False)
        book.sheets["2024"]["C2"] = "#DIV/0!"
    with refuses("several_tables", tied=["2023", "2024"]):
        init(path)
    ingested = init(path, sheet="2024")
    assert len(ingested.table) == 40
    assert ingested.warnings == ["'income': read '#N/A' as blank in 1 row(s)."]


@pytest.mark.parametrize("unit", ["rows", "columns", "cells", "megabytes"])
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_table_past_a_limit_is_refused(unit, suffix, tmp_path, monkeypatch):
    path = tmp_path / f"loans{suffix}"
    TABLE.to_parquet(path) if suffix == ".parquet" else save(TABLE, tmp_path)
    size = {"rows": 150, "columns": 8, "cells": 1200, "megabytes": path.stat().st_size / 1e6}[unit]
    monkeypatch.setitem(raw_table.LIMITS, unit, size)
    assert len(init(path).table) == 150
    monkeypatch.setitem(raw_table.LIMITS, unit, type(size)(size * 0.999))
    with refuses("too_large", unit=unit):
        init(path)


def test_a_workbook_that_would_unfold_is_refused_before_it_is_read(tmp_path, monkeypatch):
    path, book = tmp_path / "far.xlsx", openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(path)
    with refuses("too_large", unit="cells"):
        init(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", "0" * 2_000_000)
    monkeypatch.setitem(raw_table.LIMITS, "megabytes when unpacked", 1)
    with refuses("too_large", unit="megabytes when unpacked"):
        init(path)


def test_scoring_needs_only_the_features_in_any_order(description, tmp_path):
    features = TABLE[list(description.features)]
    path = save(features.iloc[:, ::-1].assign(extra=1), tmp_path)
    assert_frame_equal(read_features(path, description).table, features)
    with refuses("missing_columns", missing=["gender"]):
        read_features(path, description, with_groups=True)


def test_a_file_to_score_may_come_from_another_locale(description, tmp_path):
    path = save(TABLE, tmp_path, sep=";", decimal=",", date_format="%d.%m.%Y")
    scored = read_features(path, description, with_groups=True)
    assert_frame_equal(scored.table, TABLE.drop(columns="repaid"))
    assert "`decimal` ','" in scored.warnings[0]


def test_a_request_keeps_blank_rows_and_reports_new_levels(description):
    rows = pd.DataFrame([dict.fromkeys(description.features), {"region": "Vaud", "income": 3}])
    scored = read_features(rows, description)
    assert list(scored.table.isna().sum(axis=1)) == [5, 3]
    assert scored.table.dtypes.equals(TABLE[list(description.features)].dtypes)
    assert scored.problems[0].values["levels"] == ["Vaud"]


def test_written_text_is_never_a_formula(tmp_path):
    text = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "a\r=1", "-5", "00012", None]
    write_csv(pd.DataFrame({"=id": text, "score": -0.5}), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype="str", keep_default_na=False)
    assert list(written["'=id"]) == [*(f"'{cell}" for cell in text[:5]), *text[5:-1], ""]
    assert set(written.score) == {"-0.5"}
