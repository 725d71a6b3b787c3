import numpy as np
import pandas as pd
import pytest
from problems import refuses

from fair_ssl_pipeline.data.reader.quantities import read_quantities, shown_by
from fair_ssl_pipeline.errors import Setting

NUMBERS = {
    "12": 12,
    "+.5": 0.5,
    "0,125": 0.125,
    "1.5E+3": 1500,
    "1,234.5": 1234.5,
    "1.234.567": 1234567,
    "1 234,5": 1234.5,
    "1’234.50": 1234.5,
    "12,34,567": 1234567,
    "-$5": -5,
    "$-5": -5,
    "($1,200.00)": -1200,
    "7-": -7,
    "−3,5 €": -3.5,
    "R$ 9,90": 9.9,
    "7.3 %": 0.073,
    "１２": 12,
    "TRUE": 1,
}
DATES = {
    "2024-02-01T10:30:00+02:00": "2024-02-01 08:30",
    "20240201": "2024-02-01",
    "2024/2/1": "2024-02-01",
    "13.02.2024 17:05": "2024-02-13 17:05",
    "2/13/2024 5:05:09 PM": "2024-02-13 17:05:09",
    "01-FEB-24": "2024-02-01",
    "February 1st, 2024": "2024-02-01",
    "45323": "2024-02-01",
    "45323,75": "2024-02-01 18:00",
    "Feb-2024": "2024-02-01",
    "02/02/2024": "2024-02-02",
    "02JAN2024": "2024-01-02",
    "02JAN24:10:30:00.5": "2024-01-02 10:30:00.5",
    "02jan2024 10:30:00": "2024-01-02 10:30",
    "2024-01-02 10:00:00.123 UTC": "2024-01-02 10:00:00.123",
    "2024-01-02 10:00:00.000 -0800": "2024-01-02 18:00",
    "2024/01/02 10:00:00 GMT": "2024-01-02 10:00",
    **dict.fromkeys(["OCT2024", "2024m10", "10/2024", "2024q4", "4 Q 2024"], "2024-10-01"),
    **dict.fromkeys(["2024M07", "2024m7", "2024h2", "Q3-2024"], "2024-07-01"),
}


def read(cells, kind, unknown=(), dtype="str"):
    return read_quantities(pd.Series(cells, dtype=dtype, name="x"), kind, unknown)


@pytest.mark.parametrize("setting", [None, ".", ","])
def test_a_number_with_one_reading_needs_no_setting(setting):
    assert list(read(list(NUMBERS), "number").values(setting)) == list(NUMBERS.values())


@pytest.mark.parametrize("setting", [None, True, False])
def test_a_date_with_one_reading_needs_no_setting(setting):
    assert list(read(list(DATES), "date").values(setting)) == [*map(pd.Timestamp, DATES.values())]


@pytest.mark.parametrize(
    ("kind", "cell", "setting", "readings"),
    [
        ("number", "1,234", "decimal", {".": 1234, ",": 1.234}),
        ("number", "€1.234", "decimal", {".": 1.234, ",": 1234}),
        ("date", "01/02/2024", "day_first", {True: "2024-02-01", False: "2024-01-02"}),
    ],
)
def test_a_value_with_two_readings_follows_its_setting(kind, cell, setting, readings):
    column = read([cell], kind)
    for value, expected in readings.items():
        assert (column.values(value) == expected).all()
    with refuses("ambiguous_cell", setting=Setting(setting)):
        column.values(None)


def test_a_column_that_contradicts_the_setting_is_refused():
    column = read(["01/02/2024", "02/13/2024"], "date")
    assert shown_by([column], "date") is False
    with refuses("mixed_formats", against="02/13/2024", setting=Setting("day_first")):
        column.values(True)


@pytest.mark.parametrize(
    ("kind", "cell"),
    [("number", cell) for cell in ("1,23,4", "1.2.3", "<5", "5-7", "12 kg", "0x1f", "1_000", "$")]
    + [("date", cell) for cell in ("31/02/2024", "today", "99999", "2024", "1/2/2024 25:00")],
)
def test_what_is_not_a_value_is_refused_by_name(kind, cell):
    with refuses("unreadable_cells", quantity=kind, row=1):
        read([None, cell], kind).values(None)


def test_stored_numbers_are_not_reread_under_a_decimal_comma():
    assert list(read([1.234, "1.234"], "number", dtype=object).values(",")) == [1.234, 1234]
    assert list(read([0.35], "number", dtype="float32").values(",")) == [0.35]


def test_a_code_for_a_blank_is_one_however_it_is_written():
    column = read(["365,243", "$365243.00", "365.243"], "number", unknown=["365243"])
    assert list(column.values(".").fillna(0)) == [0, 0, 365.243]


def test_every_change_of_a_value_is_reported():
    column = read(["5%", "7", "n/a", "999", "inf", "$1", "£2"], "number", unknown=["999.0"])
    np.testing.assert_equal(column.values(".").to_numpy(), [0.05, 7, *[np.nan] * 3, 1, 2])
    notes = " ".join(map(str, column.notes))
    for expected in ("fractions", "with and without %", "mixes '$', '£'", "blank in 3 row"):
        assert expected in notes
    assert read(["5", "$1,200.50"], "number").notes == []
