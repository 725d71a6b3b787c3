"""Weights, probabilities in place of a group, bands, and the hints that lead to them."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from problems import refuses
from tables import changed, init, loans, save

from fair_ssl_pipeline.data.reader.reading import read_features, read_frame
from fair_ssl_pipeline.data.reader.roles import name_groups
from fair_ssl_pipeline.errors import InputError

RNG = np.random.default_rng(0)
LOANS = loans(120)[["loan_id", "income", "debt", "gender", "repaid"]]
COLUMNS = ["p_white", "p_black", "p_other"]
SHARES = pd.DataFrame(RNG.dirichlet([3, 2, 1], 120), columns=COLUMNS)
TABLE = LOANS.assign(age=RNG.integers(18, 80, 120), wgt=RNG.uniform(1, 9, 120).round(2), **SHARES)
OPTIONS = {
    "sensitive": ["gender", "age"],
    "bands": {"AGE": [40, 62]},
    "weight": "wgt",
    "probabilities": {"race": COLUMNS},
}


@pytest.fixture(scope="module")
def ingested(tmp_path_factory):
    return init(save(TABLE, tmp_path_factory.mktemp("shares")), **OPTIONS)


def test_weights_and_probabilities_are_floats_and_no_features(ingested):
    table, description = ingested.table, ingested.description
    assert list(description.features) == ["income", "debt"] and ingested.warnings == []
    assert_frame_equal(table[["wgt", *COLUMNS]], TABLE[["wgt", *COLUMNS]])
    assert description.probabilities["race"] == {name[2:]: name for name in COLUMNS}
    assert table.race.isna().all() and table.race.dtype == "str"
    assert list(read_features(TABLE[["debt", "income"]], description).table) == ["income", "debt"]


def test_naming_a_weight_takes_it_out_of_the_features(ingested):
    assert list(changed(ingested.description, weight="Debt").features) == ["income"]


def test_a_value_at_a_cut_is_in_the_band_above(ingested):
    ages = ["39.9", "40", "61", "62", "n/a", "999", "90+", "Under 40"]
    settings = {"unknown": {"age": "999"}, "merge": {"age": {"62 and over": "90+"}}}
    read = read_frame(TABLE.assign(age=ages * 15), changed(ingested.description, **settings))
    low, middle, high = "under 40", "40 to under 62", "62 and over"
    assert list(read.table.age.fillna("")[:8]) == [low, middle, middle, high, "", "", high, low]
    with refuses("unreadable_cells", column="age", cells="'90+'"):
        read_frame(TABLE.assign(age=ages * 15), changed(ingested.description, bounds="unread"))


def test_an_ingested_table_reads_as_itself(ingested):
    description = changed(ingested.description, negative=["no", "late"])
    first = read_frame(TABLE.assign(**(100 * SHARES).round()), description)
    again = read_frame(first.table, first.description)
    assert_frame_equal(again.table, first.table, check_exact=True)
    assert again.description == first.description
    scored = read_features(first.table, first.description, with_groups=True).table
    assert_frame_equal(scored, first.table[scored.columns])


@pytest.mark.parametrize(
    "written", [SHARES.round(2), (100 * SHARES).round(), SHARES.map("{:.0%}".format)]
)
def test_rounded_probabilities_and_percentages_add_up_to_one(written, ingested):
    read = read_frame(TABLE.assign(**written), ingested.description).table[COLUMNS]
    assert np.allclose(read.sum(axis=1), 1) and np.allclose(read, SHARES, atol=0.015)


def test_a_row_without_probabilities_is_blank_and_a_lone_blank_is_zero(ingested):
    table = TABLE.copy()
    table.loc[:2, COLUMNS] = [[np.nan] * 3, [0, 0, 0], [0.25, 0.75, np.nan]]
    read = read_frame(table, ingested.description)
    assert read.table.loc[:1, COLUMNS].isna().all(axis=None)
    assert list(read.table.loc[2, COLUMNS]) == [0.25, 0.75, 0]
    assert read.warnings == ["'race' has no probabilities in 2 row(s), first in row 1."]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("p_white", np.nan, "must add up to 1, but do not in 1 row.*row 8"),
        ("p_white", 7, "must add up to 1"),
        ("p_black", -1, "negative number in row 8"),
        ("wgt", np.nan, "'wgt' is blank in 1 row.*row 8"),
        ("wgt", -2, "'wgt' is negative"),
    ],
)
def test_a_bad_weight_or_probability_is_named(column, value, message, ingested):
    table = TABLE.assign(**{column: TABLE[column].mask(TABLE.index == 7, value)})
    with pytest.raises(InputError, match=message):
        read_frame(table, ingested.description)


@pytest.mark.parametrize(
    ("columns", "values", "groups"),
    [
        (["pctwhite", "pctblack", "pctapi"], [], ["white", "black", "api"]),
        (["bisgWhiteProb", "bisgNativeAmericanProb"], [], ["white", "native american"]),
        (["male", "female"], ["F", "M"], ["M", "F"]),
        (["p_black", "p_white"], ["Black or African", "WHITE"], ["Black or African", "WHITE"]),
        (["p_asian", "p_aian", "p_white"], ["A", "W"], ["asian", "aian", "W"]),
        (["p_1", "p_10", "p_2"], ["1", "10"], ["1", "10", "2"]),
    ],
)
def test_groups_are_named_after_their_columns(columns, values, groups):
    assert name_groups(columns, values) == dict(zip(groups, columns, strict=True))


def test_known_groups_are_matched_and_a_stranger_is_reported(tmp_path):
    table = TABLE.assign(race=["White", "", "Black", "", "Asian", ""] * 20)
    read = init(save(table, tmp_path), **OPTIONS)
    assert list(read.description.probabilities["race"]) == ["White", "Black", "other"]
    assert read.table.race.count() == 60
    assert ["'race' has 'Asian', but" in warning for warning in read.warnings] == [True]
    misspelt = init(tmp_path / "loans.csv", **OPTIONS | {"probabilities": {"rase": COLUMNS}})
    assert any(each.endswith("Did you mean 'race'?") for each in misspelt.warnings)


def test_columns_need_not_be_known_together_and_may_have_many_intersections(ingested):
    description = changed(ingested.description, bands={})
    rows = TABLE.index
    apart = TABLE.assign(gender=TABLE.gender.where(rows < 60), age=TABLE.age.where(rows >= 60))
    many = TABLE.assign(gender=rows % 11, age=rows // 11)
    assert [len(read_frame(table, description).table) for table in (apart, many)] == [120, 120]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bands": {"age": [62, 40]}}, "table.bands.age.*lowest to the highest"),
        ({"bands": {"income": [1]}}, "`bands` names 'income'.*`sensitive`"),
        ({"probabilities": {"race": {"white": "p_white"}}}, "two or more"),
        ({"weight": "p_white"}, "'p_white' is a weight or a probability"),
        ({"weight": "repaid"}, "no other role"),
        ({"max_gap": None}, "set `min_ratio`"),
    ],
)
def test_a_bad_setting_is_named(settings, message, ingested):
    with pytest.raises(InputError, match=message):
        changed(ingested.description, **settings)


def test_init_points_out_columns_that_want_a_flag(tmp_path):
    table = TABLE.assign(patient_id=TABLE.index // 3 * 7, utilisation=RNG.random(120))
    table.loc[::9, COLUMNS] = np.nan
    said = " ".join(map(str, init(save(table, tmp_path), sensitive=["age"]).problems))
    flags = ["--probabilities COL=p_white,p_black,p_other.", "--weight wgt", "--bands age="]
    assert [flag for flag in (*flags, "--split-by patient_id") if flag not in said] == []
    twice = init(save(pd.concat([LOANS, LOANS[:9]]), tmp_path)).warnings
    assert "'loan_id' repeats: 120 different values in 129 rows" in twice[0]


def test_a_bodys_weight_and_unrelated_shares_get_no_hint(tmp_path):
    shares = {name: RNG.random(120) for name in "abc"}
    table = LOANS.assign(weight=TABLE.wgt, height=TABLE.age, birth_weight=TABLE.wgt, **shares)
    assert init(save(table, tmp_path)).warnings == []
