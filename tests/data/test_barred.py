"""Columns that give away a group or the outcome, or say a trait, stay out unless allowed."""

import numpy as np
import pandas as pd
import pytest
from problems import refuses
from tables import changed

from fair_ssl_pipeline.data.barred import barred_columns, strongest_features
from fair_ssl_pipeline.data.protected import is_age, protected_trait
from fair_ssl_pipeline.data.reader.describing import describe
from fair_ssl_pipeline.data.reader.reading import read_frame

ROWS = 1200
rng = np.random.default_rng(0)
ORIGIN = rng.choice(["a", "b", "c", "d"], ROWS, p=[0.5, 0.2, 0.2, 0.1])
MERIT = rng.normal(size=ROWS) + 0.8 * (ORIGIN == "a")
REPAID = 2 * MERIT + rng.logistic(size=ROWS) > 0
TABLE = pd.DataFrame(
    {
        "merit": MERIT.round(2),
        "noise": rng.normal(size=ROWS).round(2),
        "group": np.where(ORIGIN == "a", "a", "other"),
        "repaid": np.where(REPAID, "yes", "no"),
    }
)
SEX = rng.choice(["F", "M"], ROWS)


def init(table, folder, **options):
    table.to_csv(folder / "table.csv", index=False)
    roles = {"target": "repaid", "positive": ["yes"], "sensitive": ["group"]}
    return describe(folder / "table.csv", **roles | options)[0]


def reasons(ingested):
    return {each.values["column"]: each.code for each in ingested.problems}


@pytest.mark.parametrize(
    ("columns", "code"),
    [
        ({"branch": np.where((ORIGIN == "a") ^ (rng.random(ROWS) < 0.01), 7, 9)}, "sensitive_copy"),
        ({"is_b": ORIGIN == "b", "is_c": ORIGIN == "c", "is_d": ORIGIN == "d"}, "sensitive_copy"),
        ({"recovered": (~REPAID & (SEX == "F")) * rng.integers(50, 900, ROWS)}, "target_leak"),
        ({"v7": SEX}, "protected_trait"),
        ({"bankrupt": ~REPAID & (SEX == "F")}, None),
        ({"sector": np.where(rng.random(ROWS) < 0.15 + 0.7 * (ORIGIN == "a"), "x", "y")}, None),
    ],
)
def test_init_leaves_out_what_must_not_decide_and_every_run_says_why(columns, code, tmp_path):
    table = TABLE.assign(**columns)
    first = init(table, tmp_path)
    assert list(first.X) == ["merit", "noise", *([] if code else columns)]
    expected = dict.fromkeys(columns if code else (), code)
    assert reasons(first) == reasons(read_frame(table, first.description)) == expected


def test_one_edit_or_one_flag_lets_a_column_in(tmp_path):
    table = TABLE.assign(sex=SEX)
    description = init(table, tmp_path).description
    edited = read_frame(table, changed(description, allow=["Sex"]))
    for ingested in (edited, init(table, tmp_path, allow=["sex"])):
        assert "sex" in ingested.X and not ingested.problems and not barred_columns(ingested)
    with refuses("not_a_column", column="sax"):
        read_frame(table, changed(description, allow=["sax"]))
    with refuses("allows_sensitive", columns=["group"]):
        read_frame(table, changed(description, allow=["group"]))


def test_an_old_workspace_keeps_its_features_and_is_told(tmp_path):
    table = TABLE.assign(sex=SEX)
    old = changed(init(table, tmp_path, allow=["sex"]).description, allow=[])
    ingested = read_frame(table, old)
    assert "sex" in ingested.X and reasons(ingested) == {"sex": "protected_trait"}
    assert list(barred_columns(ingested)) == ["sex"]


def test_a_number_that_repeats_on_each_of_a_persons_rows_gives_nothing_away(tmp_path):
    people = TABLE.head(150).assign(noise=rng.normal(size=150).round(5))
    assert list(init(pd.concat([people] * 12), tmp_path).X) == ["merit", "noise"]


def test_the_strongest_features_are_those_that_say_something(tmp_path):
    assert strongest_features(init(TABLE, tmp_path)) == ["merit"]


@pytest.mark.parametrize(
    ("name", "values", "trait"),
    [
        ("RIAGENDR", [1, 2], "sex"),
        ("title", ["Mr", "Mrs.", "Dr"], "sex"),
        ("applicant_white", [0, 1], "race or ethnicity"),
        ("q4", ["White", "Black", "Asian", "Other"], "race or ethnicity"),
        ("status", ["Single", "Married"], "marital status"),
        ("native-country", ["a", "b"], "nationality"),
        ("q5", ["Catholic", "Muslim", "none"], "religion"),
        ("hasDisability", [0, 1], "disability"),
        ("pregnant", [0, 1], "pregnancy"),
        ("colour", ["white", "black", "red"], None),
        ("size", ["S", "M", "L"], None),
        ("grade", list("ABCDEF"), None),
        ("home", ["single family", "single unit"], None),
        ("white_collar", [0, 1], None),
        ("autopay_disabled", [0, 1], None),
        ("SeniorCitizen", [0, 1], None),
        ("Middlesex", [0, 1], None),
    ],
)
def test_a_name_or_its_values_say_a_trait(name, values, trait):
    assert protected_trait(pd.Series(values, name=name)) == trait


def test_an_age_is_a_persons():
    names = ["Age", "date_of_birth", "account_age", "mortgage"]
    assert list(map(is_age, names)) == [True, True, False, False]
