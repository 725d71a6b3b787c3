import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import refuses

from fair_ssl_pipeline.data.dataset import ASKED, Asked, Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.periods import unseen
from fair_ssl_pipeline.lifecycle.config import SplitSettings
from fair_ssl_pipeline.lifecycle.tables import split_table

quick = settings(max_examples=8, deadline=None, derandomize=True)
BY_TIME, START = SplitSettings(mode="time"), pd.Timestamp("2020-01-01")
TABLE = TableDescription.parse(
    {"target": "y", "positive": "yes", "negative": "no", "sensitive": "s", "id": "id"}
    | {"features": {"x": "number"}, "time": "day", "split_by": "person"}
)


def visits(seed=0, rows=1000, people=None, days=400, **columns):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": np.arange(rows).astype(str),
            "person": (rng.integers(people, size=rows) if people else np.arange(rows)).astype(str),
            "x": rng.normal(size=rows),
            "s": rng.choice(["a", "b"], rows),
            "y": rng.choice(["yes", "no"], rows),
            "day": START + pd.to_timedelta(rng.integers(days, size=rows), "D"),
        }
    )
    return Dataset(table.assign(**columns), TABLE)


def after(days):
    return lambda table: table.day >= START + pd.Timedelta(days=days)


@quick
@given(st.integers(0, 999), st.sampled_from([None, 600, 60]), st.sampled_from([4, 12, 400]))
def test_no_time_and_no_person_is_on_two_sides(seed, people, days):
    rows = visits(seed, people=people, days=days)
    train, validation, test, _ = split_table(rows, BY_TIME)
    assert train.time.max() < validation.time.min() <= validation.time.max() < test.time.min()
    assert test.time.max() == rows.time.max() or test.split_rule["by_lot"]
    sides = [set(side.table.person) for side in (train, validation, test)]
    assert sum(map(len, sides)) == len(set.union(*sides))

    rule = json.loads(json.dumps(test.split_rule))
    assert sum(rule["rows"].values()) == len(rows)
    assert (rule["rows"]["left_out"] > 0) == bool(people) == ("left out" in "".join(test.warnings))
    for shown, time in zip(rule["dates"]["train"], train.time.agg(["min", "max"]), strict=True):
        is_common = rows.table.person[rows.time == time].nunique() >= 5
        assert str(time).startswith(shown) and (shown == str(time.date())) == is_common
    shuffled = split_table(rows.take(np.random.default_rng(0).permutation(len(rows))), BY_TIME)
    assert set(shuffled.test.table.id) == set(test.table.id)


def test_the_shares_are_the_usual_ones_and_a_blank_time_trains():
    rows = visits(day=lambda table: table.day.mask(table.index < 50))
    train, validation, test, _ = split_table(rows, BY_TIME)
    assert train.time.isna().sum() == 50
    assert np.allclose([len(train) - 50, len(validation), len(test)], [570, 190, 190], atol=5)


def test_every_latest_row_is_tested_when_some_people_return():
    rows = visits(people=600)
    test = split_table(rows, BY_TIME).test
    assert len(test) == (rows.time >= test.time.min()).sum() > 50


@pytest.mark.parametrize("people", [None, 400])
def test_outcomes_that_have_not_arrived_leave_no_side_without_any(people):
    def arrived(table):
        return table.y.mask(after(200)(table) & (table.index % 100 > 0))

    train, validation, test, _ = split_table(visits(people=people, y=arrived), BY_TIME)
    assert min(validation.y.count(), test.y.count()) > train.y.count() / 8
    assert test.time.max() > START + pd.Timedelta(days=390)
    assert "Outcomes stop at 2020-0" in test.warnings[-1]


def test_outcomes_that_were_asked_for_do_not_move_the_cuts():
    few = visits(y=lambda table: table.y.where(table.index < 60))
    asked = (after(250)(few.table) & ~few.labeled).to_numpy()
    more = replace(few, table=few.table.assign(y=few.y.mask(asked, "yes")))
    marks = (asked * Asked.FOR_EVIDENCE).astype("int8")
    marked = replace(more, table=more.table.assign(**{ASKED: marks}))
    cuts = [split_table(each, BY_TIME).test.split_rule["cuts"] for each in (few, marked, more)]
    assert cuts[0] == cuts[1] != cuts[2]


@quick
@given(st.integers(0, 999), st.sampled_from([None, 600, 30]), st.sampled_from([8, 400]))
def test_a_later_table_shows_whom_an_earlier_model_never_saw(seed, people, days):
    today = visits(seed, people=people, days=days)
    then = split_table(today.take(~after(days * 0.7)(today.table).to_numpy()), BY_TIME).train
    for side in split_table(today, BY_TIME)[:3]:
        is_new = ~side.table.person.isin(then.table.person) & (side.time > then.time.max())
        is_new &= side.time >= pd.Timestamp(then.split_rule["cuts"][0])
        assert (unseen(then.split_rule, side, today) == is_new).all()


def test_what_cannot_be_split_by_time_is_refused():
    with refuses("too_few_times"):
        split_table(visits(days=2), BY_TIME)
    rows = visits()
    rule = split_table(rows, BY_TIME).test.split_rule
    with refuses("other_split"):
        unseen(rule | {"key": "id"}, rows, rows)
    with refuses("no_time"):
        split_table(replace(rows, description=TABLE.model_copy(update={"time": None})), BY_TIME)
