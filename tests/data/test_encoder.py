import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from problems import refuses, warns
from sklearn.base import clone

from fair_ssl_pipeline import TableEncoder
from fair_ssl_pipeline.data.rare import RARE, pool_rare
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.sample import typed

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
    (low, first), (high, last) = encoder.scaler_.data_min_, encoder.scaler_.data_max_
    assert 15 <= low < 20 < encoder.medians_[0] < 40 < high <= 45
    assert encoder.transform(new).to_dict("list") == {
        "age": pytest.approx((np.array([25, high, encoder.medians_[0]]) - low) / (high - low)),
        "since": pytest.approx([(18_263 - first) / (last - first)] * 3),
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
    names = pd.DataFrame({"name": [f"person {i}" for i in range(500)] + ["Smith"] * 5})
    assert TableEncoder().fit(names).get_feature_names_out().tolist() == [
        "name=Smith",
        "name is other",
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (TRAIN.drop(columns="job"), "lacks 'job'"),
        (TRAIN.assign(age="old"), "'age' held numbers"),
        (TRAIN.assign(age=TRAIN.since), "has dates"),
    ],
)
def test_rows_that_do_not_fit_are_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        TableEncoder().fit(TRAIN).transform(rows)


def people(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "pay": rng.integers(1_000, 90_000, rows) / 2,
            "debt": np.where(np.arange(rows) == 5, np.nan, rng.random(rows).round(2)),
            "job": rng.choice(["cook", "vet", None], rows, p=[0.5, 0.3, 0.2]),
            "since": pd.Timestamp("2020-01-13") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        }
    )


PEOPLE = people()
ENCODED = TableEncoder().fit_transform(PEOPLE)
quiet = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, pa.RecordBatch.from_pandas])
def test_any_frame_is_matched_by_name(convert):
    encoder = TableEncoder().fit(convert(PEOPLE))
    assert encoder.feature_names_in_.tolist() == list(PEOPLE)
    assert np.array_equal(encoder.transform(convert(PEOPLE.iloc[:, ::-1])), ENCODED)
    with refuses("missing_columns", missing=["pay"]):
        encoder.transform(convert(PEOPLE.rename(columns={"pay": "wage"})))


def test_numbered_columns_are_matched_too_and_a_lazy_frame_is_refused():
    numbered = PEOPLE.set_axis(range(4), axis=1)
    assert np.array_equal(TableEncoder().fit(numbered).transform(numbered.iloc[:, ::-1]), ENCODED)
    with pytest.raises(InputError, match="collect"):
        TableEncoder().fit(pl.from_pandas(PEOPLE).lazy())


@pytest.mark.parametrize(
    "changes",
    [
        {"debt": PEOPLE.debt.astype(object).fillna("?")},
        {"debt": PEOPLE.debt.astype(str).fillna(" n/a ")},
        {"pay": PEOPLE.pay.map("${:,.2f}".format)},
        {"pay": PEOPLE.pay.map("{:,.3f}".format).str.translate({44: ".", 46: ","})},
        {"since": PEOPLE.since.dt.strftime("%d/%m/%Y")},
        {"since": PEOPLE.since.astype(str), "job": PEOPLE.job.fillna("?")},
        {
            "since": PEOPLE.since.astype(str),
            "job": PEOPLE.job.mask(PEOPLE.debt > 0.7, PEOPLE.job.str.upper()),
        },
    ],
)
def test_text_is_read_as_in_a_file_and_a_row_alone_as_in_its_table(changes):
    written = PEOPLE.assign(**changes).set_axis([7] * len(PEOPLE))
    with pytest.warns(DataWarning):
        encoder = TableEncoder().fit(written)
    for rows in (written, PEOPLE):
        assert np.array_equal(encoder.transform(rows), ENCODED)
    assert np.array_equal([encoder.transform(written[i : i + 1])[0] for i in range(7)], ENCODED[:7])
    assert encoder.unseen_levels(written) == {}


def test_a_mark_in_new_rows_alone_is_a_blank():
    marked = PEOPLE.assign(debt=PEOPLE.debt.astype(object).fillna("?"))
    assert np.array_equal(TableEncoder().fit(PEOPLE).transform(marked), ENCODED)


@quiet
def test_a_table_that_is_already_typed_keeps_its_codes_and_words():
    codes = pd.DataFrame({"ward": ["1", "2"] * 10, "job": ["unknown", "?", "a", "A"] * 5})
    kept = ["ward=1", "ward=2", "job=?", "job=A", "job=a", "job=unknown"]
    for table in (typed(codes).iloc[::-1][["ward", "job"]], codes.astype("category")):
        assert TableEncoder().fit(table).get_feature_names_out().tolist() == kept
    assert TableEncoder().fit(codes).kinds_["ward"] == "number"
    assert TableEncoder().fit(pd.DataFrame({"zip": ["01", "20"]})).kinds_ == {"zip": "category"}


@quiet
def test_a_slip_among_numbers_is_blank_and_many_letters_make_a_code():
    text = PEOPLE.pay.astype(str)
    slipped = PEOPLE.assign(pay=text.mask(text.index == 3, "12O0"))
    with warns("typos", row=4):
        encoder = TableEncoder().fit(slipped)
    blank = PEOPLE.assign(pay=PEOPLE.pay.mask(text.index == 3))
    assert np.array_equal(encoder.transform(slipped), TableEncoder().fit_transform(blank))
    with refuses("unreadable_cells", cells="'much'", row=1):
        encoder.transform(PEOPLE.assign(pay="much"))
    codes = PEOPLE.assign(pay=text.mask(text.index < 30, "V57"), since=["01/02/2020"] * 300)
    with warns("ambiguous_dates", column="since"):
        kinds = TableEncoder().fit(codes).kinds_
    assert kinds["pay"] == kinds["since"] == "category"


def test_two_codes_that_are_one_number_stay_two():
    table = typed(pd.DataFrame({"diagnosis": ["250.1", "250.10"] * 5, "ward": ["7", "7.0"] * 5}))
    assert TableEncoder().fit_transform(table)[:2].tolist() == [[1, 0, 1], [0, 1, 1]]


@pytest.mark.parametrize("scaling", ["standard", "minmax"])
@pytest.mark.parametrize("slips", [[4e6], [-1e300], [1e7, 1e12], [99_999_999] * 30])
def test_huge_values_do_not_flatten_a_column(scaling, slips):
    slipped = PEOPLE.copy()
    slipped.loc[: len(slips) - 1, "pay"] = slips
    with warns("extreme_values", column="pay", rows=len(slips)):
        got = TableEncoder(scaling).fit_transform(slipped)
    clean = TableEncoder(scaling).fit_transform(PEOPLE)
    assert got[30:, 0].std() == pytest.approx(clean[30:, 0].std(), rel=0.1)
    assert np.array_equal(got[:, 1:], clean[:, 1:]) and abs(got[:, 0]).max() < 5


@pytest.mark.parametrize("seed", range(5))
def test_a_heavy_tail_is_left_alone(seed):
    rng = np.random.default_rng(seed)
    tail = rng.lognormal(8, 1.5, 3000)
    table = np.column_stack([tail, tail * (rng.random(3000) < 0.08), np.arange(3000) < 5])
    with warnings.catch_warnings(action="error"):
        encoded = TableEncoder().fit_transform(table)
    assert encoded == pytest.approx((table - table.mean(0)) / table.std(0), abs=1e-4)


@pytest.mark.parametrize("prepare", [typed, pd.DataFrame, lambda table: table.astype("category")])
def test_text_that_four_rows_hold_is_not_stored(prepare):
    table = prepare(pd.DataFrame({"employer": ["Mill"] * 100 + ["Quux"] * 4 + ["Zelda"] * 5}))
    encoder = TableEncoder().fit(table)
    assert b"uux" not in pickle.dumps(encoder) and b"Zelda" in pickle.dumps(encoder)
    new = pd.DataFrame({"employer": ["Quux", "Mll", "Mill"]})
    assert encoder.transform(new).tolist() == [[0, 0, 1], [0, 0, 1], [1, 0, 0]]
    assert encoder.unseen_levels(new) == {"employer": ["Mll", "Quux"]}


def test_people_can_be_counted_in_place_of_rows():
    table = typed(pd.DataFrame({"job": ["cook"] * 10 + ["Quux"] * 9 + [None], "age": range(20)}))
    pooled = pool_rare(table, people=[*range(10), *[10] * 9, 11])
    assert pooled.job.tolist()[9:19] == ["cook", *[RARE] * 9] and pooled.job.isna().sum() == 1
    assert pool_rare(table).equals(table) and pooled.age.equals(table.age)
    encoder = TableEncoder().fit(pooled)
    assert encoder.levels_ == {"job": ["cook", "", None]}
    assert np.array_equal(encoder.transform(table), encoder.transform(pooled))


@pytest.mark.parametrize("scaling", ["standard", "minmax", "quantile"])
def test_scaler_is_scikit_learns_though_none_is_stored(scaling, monkeypatch):
    monkeypatch.setattr("fair_ssl_pipeline.data.scaling._BATCH_CELLS", 30)
    # Values that many rows hold are stored as they are.
    X = np.random.default_rng(0).normal(5, 3, size=(50, 2)).repeat(30, axis=0)
    encoder = TableEncoder(scaling).fit(X)
    theirs = clone(encoder.scaler_).fit(X).transform(2 * X)
    assert encoder.transform(2 * X) == pytest.approx(theirs, abs=1e-6)
    assert encoder.scaler_.transform(2 * X) == pytest.approx(theirs)
    assert b"sklearn.preprocessing" not in pickle.dumps(encoder)


def test_one_row_is_encoded_as_it_is_among_others():
    X = pd.DataFrame(
        {
            "text": ["a", "B ", None, "?"] * 5,
            "level": pd.Categorical([1.5, 2, None, 2] * 5),
            "mixed": [1, "x", pd.NA, True] * 5,
            "count": pd.array([1, 2, None, 4] * 5, dtype="Int64"),
            "day": pd.to_datetime(["2020-01-01", None, "1960-05-05", "2021-01-01"] * 5),
        }
    )
    encoder = TableEncoder().fit(X)
    alone = np.vstack([encoder.transform(X[at : at + 1]) for at in range(4)])
    assert np.array_equal(alone, encoder.transform(X)[:4]) and len(np.unique(alone, axis=0)) == 4
    days = encoder.read(X).day[:3].tolist()
    assert days == pytest.approx([18262, np.nan, -3528], nan_ok=True)


@pytest.mark.parametrize("fitted", [bool, "boolean", "category", str])
def test_booleans_that_come_back_as_text_are_the_same(fitted):
    flags = pd.DataFrame({"owner": [True, False] * 10})
    encoder = TableEncoder().fit(typed(flags.astype(fitted)))
    expected = encoder.transform(flags.astype(fitted))
    for rows in (flags, flags.astype(str), flags.astype(str).map(str.upper)):
        assert np.array_equal(encoder.transform(rows), expected) and expected.std(axis=0).all()
