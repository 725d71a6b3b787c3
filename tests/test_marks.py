"""The search for marks finds them in every form and container that the product writes."""

import gzip
import io
import pickle
import sqlite3
import zipfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from tests.marks import find_marks

INCOME, NAME, DAY = 765_432.98, "Okafor", pd.Timestamp("1987-06-05 04:03:02")


def zipped(content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("part", content)
    return stream.getvalue()


def database(value):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("create table metrics as select ? as value", [value])
        return connection.serialize()


@pytest.mark.parametrize(
    "store",
    [
        pickle.dumps,
        database,
        lambda value: np.float32(value).tobytes(),
        lambda value: f"up to {value:,.2f}".encode(),
        lambda value: f"threshold={np.nextafter(value, np.inf):.17g}".encode(),
        lambda value: zipped(zipped(np.float64(value).tobytes())),
        lambda value: gzip.compress(repr(value).encode()),
        lambda value: pd.DataFrame({"income": [value]}).to_parquet(),
    ],
)
def test_a_number_is_found_and_its_neighbor_is_not(store):
    assert [mark for _, mark in find_marks([INCOME], store(INCOME))] == [INCOME]
    assert find_marks([INCOME], store(INCOME + 1)) == []


def test_text_and_dates_are_found_in_a_folder(tmp_path):
    (tmp_path / "name").write_bytes(np.array([NAME.upper()]).tobytes())
    (tmp_path / "day").write_text(str(DAY))
    found = find_marks([NAME, DAY, "absent"], tmp_path)
    assert found == [(str(tmp_path / "day"), DAY), (str(tmp_path / "name"), NAME)]
