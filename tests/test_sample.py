import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.sample import encode_groups, encode_outcome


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
    with pytest.raises(InputError, match="'x', which the fit never saw"):
        encode_groups(["f", "m"])[0].encode(["f", "x"], "s")


@pytest.mark.parametrize(("y", "cause"), [([0.5, 1], "continuous"), ([[0, 1], [1, 0]], "1d")])
def test_an_outcome_that_is_not_classes_is_refused(y, cause):
    with pytest.raises(InputError, match=cause):
        encode_outcome(y)
