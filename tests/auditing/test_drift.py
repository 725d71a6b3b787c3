import json

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline.data.binning import band_codes
from fair_ssl_pipeline.data.drift import compare, profile
from fair_ssl_pipeline.errors import InputError


def table(seed, rows=2000):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.normal(size=rows),
            "owner": (rng.random(rows) < 0.95).astype(float),
            "job": rng.choice(["cook", "clerk"], rows),
            "born": pd.Timestamp("1980-01-01")
            + pd.to_timedelta(rng.integers(9000, size=rows), "D"),
            "empty": np.nan,
            "sex": rng.choice(["f", "m", None], rows),
            "repaid": rng.choice(["no", "yes", None], rows),
        }
    )


def parts(frame):
    return frame.drop(columns=["sex", "repaid"]), frame[["sex"]], frame["repaid"]


def changes(today):
    stored = json.loads(json.dumps(profile(*parts(table(0))), allow_nan=False))
    return compare(stored, *parts(today))


@pytest.mark.parametrize("rows", [40, 2000])
def test_another_sample_of_the_same_people_has_not_drifted(rows):
    assert not any(column["drifted"] for column in changes(table(1, rows))["columns"])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("income", lambda column: column + 0.5),
        ("income", lambda column: column.mask(column.index % 4 == 0)),
        ("owner", lambda column: column.mask(column.index % 4 == 0, 0.0)),
        ("job", lambda column: column.replace("cook", "pilot")),
        ("born", lambda column: column + pd.Timedelta(days=3000)),
        ("empty", lambda column: column.fillna(1.0)),
        ("sex", lambda column: column.mask(column.index % 2 == 0)),
        ("repaid", lambda column: column.replace("no", "yes")),
    ],
)
def test_only_the_changed_column_has_drifted(name, change):
    today = table(1)
    today[name] = change(today[name])
    assert [column["name"] for column in changes(today)["columns"] if column["drifted"]] == [name]


def test_group_shares_blanks_and_changed_columns():
    today = table(1, 100).rename(columns={"job": "trade"}).assign(sex=["f"] * 75 + [None] * 25)
    found = changes(today)
    sex = next(column for column in found["columns"] if column["role"] == "sensitive")
    assert sex["blank"] == pytest.approx([1 / 3, 0.25], abs=0.03)
    assert sex["shares"][0] == {"value": "f", "share": pytest.approx([0.5, 1], abs=0.03)}
    assert (found["rows"], found["added"], found["removed"]) == ([2000, 100], ["trade"], ["job"])


def test_the_profile_names_no_rare_value_or_extreme():
    frame = table(0)
    frame.loc[0, ["income", "job", "sex"]] = [987654.0, "astronaut", "intersex"]
    stored = json.dumps(profile(*parts(frame)))
    assert "cook" in stored
    assert not any(value in stored for value in ("987654", "astronaut", "intersex"))


def test_a_value_is_named_only_if_five_people_hold_it():
    frame = table(0)
    frame.loc[:39, "job"] = "astronaut"

    def is_named(holders):
        people = np.where(frame.index < 40, frame.index % holders, frame.index)
        return "astronaut" in json.dumps(profile(*parts(frame), people))

    assert is_named(5) and not is_named(4)


@pytest.mark.parametrize("rows", [slice(None), slice(1900, None)], ids=["all", "the latest"])
def test_another_unit_is_drift_though_the_bands_hardly_change(rows):
    then, today = (table(seed).assign(income=lambda t: np.exp(t.income / 3)) for seed in (0, 1))
    if rows.start is None:
        for frame in (then, today):
            frame.loc[frame.index % 20 > 0, "income"] = 0
    today.loc[rows, "income"] *= 100
    columns = compare(profile(*parts(then)), *parts(today))["columns"]
    (found,) = [column for column in columns if column["drifted"]]
    assert found["name"] == "income" and found["shift"] < 0.1 and "unit" in found["note"]
    assert found["clearly_off"] == (rows.start is None)


@pytest.mark.parametrize("seed", range(3))
def test_the_profile_counts_each_row_in_its_own_band(seed):
    today = table(seed).assign(code=[1, "1.0", " b", None, ""] * 400)
    today["income"] = today.income.round(1).mask(today.income > 1).mask(today.income < -2, np.inf)
    for column in profile(*parts(today))["columns"]:
        codes, size = band_codes(column["bands"], today[column["name"]])
        assert column["counts"] == np.bincount(codes, minlength=size).tolist()
    assert (column["bands"], column["counts"]) == ({"levels": ["1", "b"]}, [800, 400, 0, 800])


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match="format version 2"):
        compare({"format_version": 2}, *parts(table(0)))
