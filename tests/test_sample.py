import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from problems import refuses

from fair_ssl_pipeline.sample import (
    check_row_order,
    encode_groups,
    encode_outcome,
    match_sensitive,
    sensitive_columns,
)


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, None, 1],
        np.array([0, 1, np.nan, 1]),
        pd.array([0, 1, pd.NA, 1], dtype="Int64"),
        pd.array([False, True, pd.NA, True], dtype="boolean"),
        pd.Series(["no", "yes", None, "yes"], index=[9, 7, 8, 1], dtype="category"),
        ["no", "yes", np.nan, "yes"],
        [0, 1, -1, 1],
        ["0", "1.0", " ", 1],
        np.ma.array([0, 1, 7, 1], mask=[0, 0, 1, 0]),
        np.ma.array(["no", "yes", "x", "yes"], mask=[0, 0, 1, 0]),
        pl.Series([False, True, None, True]),
        pa.chunked_array([["no", "yes"], [None, "yes"]]),
    ],
)
def test_every_kind_of_blank_is_unknown(y):
    assert encode_outcome(y)[1].tolist() == [0, 1, -1, 1]


def test_minus_one_is_a_class_beside_one_other_value():
    classes, codes = encode_outcome([-1, 1, 1])
    assert classes.decode(codes).tolist() == [-1, 1, 1]


def test_a_leading_zero_makes_a_different_group():
    assert encode_groups(["01", "1", 1.0])[0].names == ["01", "1"]


def test_several_columns_are_their_intersections():
    groups, codes = encode_groups({"sex": ["f", "m", None, "f"], "age": [1, 2.0, 1, 1]})
    assert groups.names == ["f & 1", "m & 2"]
    assert codes.tolist() == [0, 1, -1, 0]


def test_an_unseen_label_is_named():
    with refuses("unseen_label", unseen=["x"]):
        encode_groups(["f", "m"])[0].encode(["f", "x"], "s")


@pytest.mark.parametrize(
    ("y", "code"), [([0.5, 1], "continuous_outcome"), ([[0, 1], [1, 0]], "not_one_column")]
)
def test_an_outcome_that_is_not_classes_is_refused(y, code):
    with refuses(code):
        encode_outcome(y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_any_frame_keeps_its_names_and_its_blanks(frame):
    given = frame({"sex": ["f", "m", None, "f"], "old": [1, 0, 1, None]})
    assert list(sensitive_columns(given)) == ["sex", "old"]
    assert encode_groups(given)[1].tolist() == [0, 1, -1, -1]
    assert encode_groups(match_sensitive(given, ["old", "sex"]))[0].names == ["0 & m", "1 & f"]


def test_other_names_are_matched_by_position_unless_one_has_moved():
    given = {"sex": ["f"], "race": ["a"]}
    assert match_sensitive(given, ["gender", "race"]) is given
    with refuses("missing_sensitive_column", missing=["gender"]):
        match_sensitive(given, ["race", "gender"])


def test_one_index_in_two_orders_is_noticed():
    plain, named = pd.Series([0, 1, 1]), pd.Series([0, 1, 1], index=["a", "b", "c"])
    assert check_row_order(a=plain, b=named, c=named.copy(), d=[1, 2, 3], e=plain[:2]) == []
    assert check_row_order(a=plain, b={"s": plain[::-1]})[0].code == "row_order"
    with refuses("row_order"):
        check_row_order(a=named, b=named[::-1].to_frame())
