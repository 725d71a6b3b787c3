"""Archives, text with spaces, ARFF, the statistical programs' files, and what a workbook hides."""

import csv
import gzip
import re
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from openpyxl.utils.datetime import MAC_EPOCH
from pandas.testing import assert_frame_equal
from problems import refuses
from tables import changed, init, loans, save, save_sheet

from fair_ssl_pipeline.data.reader import formats, raw_table
from fair_ssl_pipeline.data.reader.raw_table import from_frame, refusing
from fair_ssl_pipeline.data.reader.reading import read_features, read_table
from fair_ssl_pipeline.errors import InputError

TABLE = loans(40)
SMALL = TABLE[["loan_id", "income", "debt", "gender", "repaid"]]
TEXT = SMALL.to_csv(index=False)


def zipped(folder, files):
    with zipfile.ZipFile(folder / "loans.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return folder / "loans.zip"


@pytest.mark.parametrize("suffix", [".csv.gz", ".zip", ".txt.bz2", ".xz"])
def test_a_compressed_table_is_read_and_keeps_to_the_limits(suffix, tmp_path, monkeypatch):
    path = save(SMALL, tmp_path, f"loans{suffix}")
    assert_frame_equal(init(path).table, SMALL)
    for unit, limit in {"rows": 39, "megabytes": 0.001, "megabytes when unpacked": 0.001}.items():
        with monkeypatch.context() as patch:
            patch.setitem(raw_table.LIMITS, unit, limit)
            with refuses("too_large", unit=unit):
                init(path)
    assert path.stat().st_size < 1000 < len(TEXT)
    path.write_bytes(path.read_bytes()[:-40])
    with refuses("unreadable_file"):
        init(path)


def test_a_zip_gives_its_one_table_whatever_else_it_holds(tmp_path):
    files = {
        "README.txt": b"Z\xfcrich's loans",
        "__MACOSX/._may.csv": b"\0",
        "codebook.csv": "column,meaning\nrepaid,in full",
        "../may.csv.gz": gzip.compress(TEXT.encode()),
    }
    ingested = init(zipped(tmp_path, files))
    assert_frame_equal(ingested.table, SMALL)
    assert "and not 'codebook.csv'" in ingested.warnings[0]
    # The next export may name its table otherwise.
    zipped(tmp_path, {"june.csv": TEXT})
    assert_frame_equal(read_table(ingested.description, ".").table, SMALL)


def test_sheet_picks_among_a_zips_tables(tmp_path):
    book = save_sheet(SMALL.head(30), tmp_path, lambda sheet: None).read_bytes()
    path = zipped(tmp_path, {"all/a.csv": TEXT, "b.xlsx": book})
    with refuses("several_tables", tied=["all/a.csv", "b.xlsx"]):
        init(path)
    with refuses("no_sheet", hint=" Did you mean 'b.xlsx'?"):
        init(path, sheet="b.xls")
    for sheet, stored, rows in (("a.csv", "all/a.csv", 40), ("b.xlsx", "b.xlsx/Data", 30)):
        description = init(path, sheet=sheet).description
        assert (description.sheet, len(read_table(description, ".").table)) == (stored, rows)
    path = zipped(tmp_path, {"test.csv": TEXT, "train.csv": TEXT.encode() + b"\xfc"})
    with refuses("unreadable_member", file="train.csv"):
        init(path)


def test_text_separated_by_spaces(tmp_path):
    path, aligned = tmp_path / "loans.dat", SMALL.to_string(index=False)
    quoted = TABLE.to_csv(sep=" ", index=False)
    r = TABLE.set_axis(TABLE.index.astype("str")).to_csv(
        sep=" ", na_rep="NA", quoting=csv.QUOTE_NONNUMERIC, index_label=False
    )
    for text, table in ((aligned, SMALL), (f"# {aligned}\n# end", SMALL), (r, TABLE)):
        path.write_text(text, encoding="utf-8")
        assert_frame_equal(init(path).table, table)
    path.write_text(quoted, encoding="utf-8")
    with refuses("short_spaced_row"):
        init(path)


def test_arff_with_dates_quotes_and_nominal_digits(tmp_path):
    header = """% Loans
@RELATION\tloans of 2024
@attribute 'loan id' string
@attribute applied_on DATE "yyyy-MM-dd"
@attribute\tincome\treal
@attribute debt integer
@attribute balance numeric
@attribute 'region' { 'Zürich', 'Bern, city', 'The "Alps"', None } % where
@attribute gender {female,male}
@attribute repaid {yes,no}
@attribute plan {1,2}
@data
"""
    table = TABLE.assign(plan=["1", "2"] * 20)
    rows = table.astype("str").map("'{}'".format, na_action="ignore").fillna("?")
    path = tmp_path / "loans.arff"
    path.write_text(header + "\n".join(map(",".join, rows.to_numpy())), encoding="utf-8")
    assert_frame_equal(init(path).table, table, check_like=True)
    path.write_text(header + "1,2", encoding="utf-8")
    with refuses("unreadable_file", line=13):
        init(path)


CODED = TABLE.assign(
    gender=TABLE.gender.map({"female": 1, "male": 2}).fillna(9),
    repaid=TABLE.repaid.map({"no": 0, "yes": 1}),
    plan=[1, 2] * 20,
    age=[*range(14, 91, 2), 99],
    applied_on=TABLE.applied_on.dt.date,
)
LABELS = {
    "gender": {1: "female", 2: "male", 9: "Refused"},
    "repaid": {0: "no", 1: "yes"},
    "plan": {1: "fixed", 2: "floating"},
    "age": {90: "90 or older", 99: "Don't know"},
}


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_name_levels_and_leave_amounts_alone(suffix, tmp_path, monkeypatch):
    write, path = getattr(pyreadstat, f"write_{suffix}"), tmp_path / f"loans.{suffix}"
    write(CODED, path, variable_value_labels=LABELS)
    ingested = init(path, positive=["1"])
    expected = TABLE.assign(plan=["fixed", "floating"] * 20, age=[*range(14, 91, 2), np.nan])
    assert_frame_equal(ingested.table, expected, check_like=True)
    assert "codes of '90 or older' as numbers" in " ".join(map(str, ingested.problems))

    # Every age in this file has a label, and is still an amount.
    write(CODED[-2:], path, variable_value_labels=LABELS)
    description = changed(ingested.description, unknown={"plan": "2"})
    scored = read_features(path, description).table
    assert scored[["age", "plan"]].count().tolist() == [1, 1] and scored.age[0] == 90
    monkeypatch.setitem(raw_table.LIMITS, "rows", 1)
    with refuses("too_large", unit="rows"):
        init(path)


def test_a_sas_table_takes_its_labels_from_the_catalog_beside_it(tmp_path, monkeypatch):
    # No library writes a catalog, so the test stands in for the reading of one.
    path, table = tmp_path / "loans.xpt", CODED[["loan_id", "applied_on", "gender", "repaid"]]
    pyreadstat.write_xport(table, path, variable_format={"repaid": "YESNO"})
    assert init(path, positive=["1"]).table.applied_on.equals(TABLE.applied_on)
    (tmp_path / "formats.sas7bcat").touch()
    catalog = pyreadstat.metadata_container(value_labels={"YESNO": {0.0: "no", 1.0: "yes"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (None, catalog))
    assert init(path).table.repaid.equals(TABLE.repaid)
    monkeypatch.setitem(raw_table.LIMITS, "cells", 100)
    with refuses("too_large", unit="cells"):
        init(path)
    path.write_bytes(path.read_bytes()[:-100])
    with refuses("truncated_file"):
        init(path)


def test_stata_floats_and_dates_in_any_display_format(tmp_path):
    path = tmp_path / "loans.dta"
    SMALL.astype({"debt": "float32"}).fillna({"gender": "", "repaid": ""}).to_stata(path)
    assert init(path).table.debt.equals(SMALL.debt)
    pyreadstat.write_dta(CODED, path, variable_format={"applied_on": "%tdDD/NN/CCYY"})
    ingested = init(path, positive=["1"])
    assert ingested.table.applied_on.equals(TABLE.applied_on)
    assert "days since" not in " ".join(ingested.warnings)


def test_a_merged_cell_holds_its_value_for_each_row(tmp_path):
    table = SMALL.sort_values("gender", ignore_index=True)
    women = table.gender.eq("female").sum()

    def merge(sheet):
        sheet["B44"] = "Source: the branch system"
        for cells in (f"E4:E{women + 3}", "B44:F46"):
            sheet.merge_cells(cells)

    path = save_sheet(table, tmp_path, merge, startrow=2, startcol=1)
    assert_frame_equal(init(path).table, table)


@pytest.mark.slow
def test_a_formula_that_was_never_calculated_is_no_blank(tmp_path):
    def add(sheet):
        sheet["A42"], sheet["B42"], sheet["C5"] = "Total", "=SUM(B2:B41)", "=B5/100000"

    description = init(save(SMALL, tmp_path)).description
    path = save_sheet(SMALL, tmp_path, add)
    ingested = init(path)
    assert_frame_equal(ingested.table, SMALL.drop(columns="debt"))
    message = "'debt' has formulas that were never calculated, in 1 row.*row 5"
    assert re.match(message, ingested.warnings[0])
    with pytest.raises(InputError, match=message):
        read_table(changed(description, path=str(path)), ".")

    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    for stored, debt in ((b"0.25", 0.25), (b"0", None)):
        filled = {n: re.sub(rb"<v ?/>|<v></v>", b"<v>%s</v>" % stored, c) for n, c in parts.items()}
        table = init(zipped(tmp_path, filled).replace(path)).table
        assert (table.debt[3] if "debt" in table else None) == debt


@pytest.mark.slow
def test_dates_that_lost_their_format_are_dates(tmp_path):
    table = SMALL.assign(applied_on=TABLE.applied_on, salary=45_000.0 + 450 * SMALL.index)
    serials = (table.applied_on - pd.Timestamp("1899-12-30")).dt.days
    mixed = table.applied_on.astype(object).where(table.index % 9 == 0, serials)

    def from_1904(sheet):
        sheet.parent.epoch = MAC_EPOCH

    for path in (
        save(table.assign(applied_on=serials), tmp_path),
        save_sheet(table.assign(applied_on=serials - 1462), tmp_path, from_1904),
    ):
        ingested = init(path)
        assert_frame_equal(ingested.table, table, check_like=True)
        assert "read 40 number(s) as days since" in ingested.warnings[0]
    unnamed = init(save(table.assign(x=mixed, y=serials), tmp_path))
    assert unnamed.table.x.equals(table.applied_on)
    assert "'y' is used as a number. If it holds dates" in unnamed.warnings[-1]


def test_a_new_format_takes_a_loader_and_one_entry(monkeypatch, tmp_path):
    """This is all that a contributor adds to formats.py."""

    def load_feather(path, request):
        with refusing(path, "Feather"):
            return from_frame(pd.read_feather(path))

    table, path = loans(), tmp_path / "loans.feather"
    table.to_feather(path)
    with refuses("wrong_encoding"):
        init(path)

    feather = formats.FileFormat("Feather", (".feather",), load_feather)
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, feather])
    (tmp_path / "loans.feather.gz").write_bytes(gzip.compress(path.read_bytes()))
    with zipfile.ZipFile(tmp_path / "loans.zip", "w") as archive:
        archive.write(path, path.name)
    for name in ("loans.feather", "loans.feather.gz", "loans.zip"):
        ingested = init(tmp_path / name)
        pd.testing.assert_frame_equal(ingested.table, table)
    assert len(read_features(path, ingested.description)) == len(table)
    with refuses("unsupported_format") as caught:
        init(path.rename(tmp_path / "loans.ods"))
    assert "Feather" in caught.value.values["formats"]
