"""A file to score that is read in parts gives what it gives when read whole."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from problems import refuses
from tables import changed, init, loans, save

from fair_ssl_pipeline.data.reader.reading import read_features, read_in_parts

TABLE = loans(200)


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    return init(save(TABLE, tmp_path_factory.mktemp("training"))).description


def parts_of(path, description):
    """Return how many parts the last try had, once they and the warnings prove the whole's."""
    tries = []
    warnings = read_in_parts(path, description, lambda parts: tries.append(list(parts)), size=4000)
    whole = read_features(path, description)
    assert_frame_equal(pd.concat(tries[-1]), whole.table)
    assert sorted(each.printed() for each in warnings) == sorted(whole.warnings)
    return len(tries[-1])


def test_titles_notes_of_several_lines_and_blank_words_survive_the_cuts(description, tmp_path):
    table = TABLE.assign(note='one\n"two"\nthree', region=TABLE.region.replace("None", "Geneva"))
    lines = table.to_csv(index=False, na_rep="n/a", sep=";", decimal=",", lineterminator="\r\n")
    (path := tmp_path / "new.csv").write_text(f"Export\n{lines}00200;2024-01-01\n", "utf-8-sig")
    assert parts_of(path, description) > 3


def test_parquet_comes_in_parts_too(description, tmp_path):
    ids = pd.array([None, *range(2**60, 2**60 + 199)], "Int64")
    TABLE.assign(loan_id=ids, balance=ids % 7).to_parquet(tmp_path / "new.parquet")
    assert parts_of(tmp_path / "new.parquet", description) > 1


@pytest.mark.parametrize(("row", "is_apart"), [(0, True), (199, False)])
def test_a_date_order_that_one_row_shows_holds_for_all(row, is_apart, description, tmp_path):
    dates = pd.Series("01/02/2024", TABLE.index).mask(TABLE.index == row, "13/02/2024")
    path = save(TABLE.assign(applied_on=dates), tmp_path)
    assert (parts_of(path, changed(description, day_first=False)) > 1) == is_apart


def test_a_refusal_names_the_row_in_the_file(description, tmp_path):
    path = save(TABLE, tmp_path)
    path.write_text(path.read_text("utf-8") + ",".join("123456789") + "\n", "utf-8")
    with refuses("long_row", row=202, fields=9):
        read_in_parts(path, description, list, size=4000)
