import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fair_ssl_pipeline.data.splits import own_split, paper_split
from fair_ssl_pipeline.errors import InputError

quick = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32 - 1)
COUNTS = {"labels": 20, "unlabeled": 300, "validation": 30, "test": 200}
FEATURES = ["amount", "town", "day"]


def people(seed, rows=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": (rng.permutation(rows) + 10**15).astype(str),
            "amount": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).round(3)),
            "town": rng.choice(["Ayr", "Évry", "7", None], rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, rows), "D"),
        }
    )


def sides(table, key, seed=0):
    split, side = own_split(table, key, FEATURES, seed), np.full(len(table), -1)
    for code, rows in enumerate([split.train, split.validation, split.test]):
        assert (side[rows] == -1).all()
        side[rows] = code
    assert (side >= 0).all()
    return side


def codes(seed, rows=1000):
    return np.random.default_rng(seed).integers(0, 2, (2, rows))


@quick
@given(seeds, st.sampled_from(["id", None]))
def test_a_row_keeps_its_side_when_the_table_grows_or_is_shuffled(seed, key):
    table = people(seed)
    kept = np.random.default_rng(seed).permutation(len(table))[:120]
    assert (sides(table.iloc[kept], key, seed) == sides(table, key, seed)[kept]).all()
    assert (sides(table, key, seed + 1) != sides(table, key, seed)).any()


@quick
@given(seeds)
def test_the_side_ignores_how_a_file_stored_the_values(seed):
    table = people(seed)
    for ids in (table["id"].astype(int), table["id"].astype(float), "00" + table["id"] + " "):
        assert (sides(table.assign(id=ids), "id") == sides(table, "id")).all()
    for amounts in (table["amount"].astype("float32"), table["amount"].astype("str")):
        stored = table.assign(
            amount=amounts,
            town=table["town"].str.upper().astype("category"),
            day=table["day"].dt.as_unit("ms"),
        )
        assert (sides(stored[stored.columns[::-1]], None) == sides(table, None)).all()


@pytest.mark.parametrize("key", ["id", None])
def test_the_shares_are_60_20_20(key):
    assert np.bincount(sides(people(0, 20_000), key)) / 20_000 == pytest.approx(
        [0.6, 0.2, 0.2], abs=0.015
    )


def test_rows_with_one_key_stay_together_and_blank_keys_do_not():
    table = people(0)
    side = pd.Series(sides(table, "town"))
    assert (side.groupby(table["town"]).nunique() == 1).all()
    assert side[table["town"].isna()].nunique() == 3


def test_the_hash_never_changes():
    """Workspaces depend on it: another hash would put their training rows among the test rows."""
    count = np.arange(20)
    table = pd.DataFrame({"id": count, "amount": count / 8, "town": "Ayr"})
    table["day"] = pd.Timestamp("2020-01-01")
    assert "".join(map(str, sides(table, "id"))) == "10001010020012012010"
    assert "".join(map(str, sides(table, None))) == "02001020100010011020"


@quick
@given(seeds, st.booleans())
def test_protocol_a_takes_its_counts_in_order(seed, biased):
    y, s = codes(seed)
    split = paper_split(y, s, "A", seed, biased=biased, **COUNTS)
    order = np.random.default_rng(seed).permutation(1000)
    taken = np.concatenate([split.test, split.validation, split.train[split.hide_y]])
    labeled = split.train[~split.hide_y]
    assert (taken == order[:530]).all()
    assert len(set(labeled) - set(taken)) == 20
    assert (y[labeled] == s[labeled]).all() if biased else (labeled == order[530:550]).all()
    assert not split.hide_s.any()


@quick
@given(seeds, st.sampled_from([0.01, 0.1, 1.0]))
def test_protocol_b_hides_only_groups(seed, share):
    split = paper_split(*codes(seed), "B", seed, group_share=share)
    order = np.random.default_rng(seed).permutation(1000)
    assert (split.test == order[:200]).all() and (split.train == order[200:]).all()
    assert np.flatnonzero(~split.hide_s).tolist() == list(range(round(800 * share)))
    assert not split.hide_y.any()


def test_protocol_c_is_protocol_a_with_a_tenth_of_the_groups():
    a, c = (paper_split(*codes(0, 30_000), protocol, 0) for protocol in "AC")
    assert (a.train == c.train).all() and (a.hide_y == c.hide_y).all()
    assert c.hide_s.mean() == pytest.approx(0.9, abs=0.01)


def test_a_split_larger_than_the_table_names_the_settings():
    with pytest.raises(InputError, match=r"1,000 rows.*leave 0 for split.labels"):
        paper_split(*codes(0), "A", 0)
