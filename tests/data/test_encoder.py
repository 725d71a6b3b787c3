import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline import TableEncoder
from fair_ssl_pipeline.errors import InputError

TRAIN = pd.DataFrame(
    {
        "age": [20, 30, 40, None],
        "job": ["cook", "cook", "vet", None],
        "since": pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-05", "2020-01-03"]),
    }
)


def test_new_rows_are_encoded_by_the_training_rows_alone():
    encoder = TableEncoder("minmax").set_output(transform="pandas").fit(TRAIN)
    new = pd.DataFrame(
        {"extra": 1, "since": "2020-01-02", "job": ["vet", "pilot", None], "age": [25, 99, None]}
    )
    assert encoder.transform(new).to_dict("list") == {
        "age": [0.25, 1, 0.5],
        "since": [0.25] * 3,
        "age is blank": [0, 0, 1],
        "job=cook": [0, 0, 0],
        "job is blank": [0, 0, 1],
        "job=vet": [1, 0, 0],
    }


@pytest.mark.parametrize("scaling", ["standard", "minmax", "quantile"])
def test_a_row_is_encoded_the_same_alone(scaling):
    table = TRAIN.assign(constant=7, empty=np.nan)
    encoder = TableEncoder(scaling).fit(table)
    whole = encoder.transform(table)
    assert np.isfinite(whole).all()
    assert np.array_equal(np.vstack([encoder.transform(table[i : i + 1]) for i in range(4)]), whole)


def test_many_levels_are_pooled_and_one_persons_value_is_not_kept():
    names = pd.DataFrame({"name": [f"person {i}" for i in range(500)] + ["Smith"] * 2})
    assert TableEncoder().fit(names).get_feature_names_out().tolist() == [
        "name=Smith",
        "name is other",
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (TRAIN.drop(columns="job"), "lacks 'job'"),
        (TRAIN.assign(age="old"), "'age' held numbers"),
        (TRAIN.assign(age=np.inf), "infinity"),
    ],
)
def test_rows_that_do_not_fit_are_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        TableEncoder().fit(TRAIN).transform(rows)
