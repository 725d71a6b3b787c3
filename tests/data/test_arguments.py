"""Python's arguments are read as a file's columns are."""

import numpy as np
import pandas as pd
import pytest
from problems import refuses, warns
from scipy import sparse

from fair_ssl_pipeline import FairClassifier, Monitor, audit, gap_scorer, sample
from fair_ssl_pipeline.data.arguments import read_group_argument, read_label_argument
from fair_ssl_pipeline.sample import encode_groups, encode_outcome, typed

pytestmark = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
Y = pd.Series(np.where(X[:, 0] + RNG.normal(size=400) > 0, "yes", "no"))
S = pd.Series(np.where(X[:, 1] > 0, "female", "male"))
IS_ODD = Y.index % 3 == 0


@pytest.fixture(scope="module")
def model():
    return FairClassifier(group_aware=True, random_state=0).fit(X, Y, S)


@pytest.mark.parametrize(
    "y",
    [
        ["no", "yes", "nan", "Yes"],
        ["N", "yes ", "Unknown", "Y"],
        np.array([0, 1, None, 1]).astype(str),
        np.array([0, 1, -1, 1]).astype(str),
        [False, "TRUE", "#N/A", True],
        pd.Series(["no", "yes", "?", "YES"], index=[9, 7, 8, 1], dtype="category"),
    ],
)
def test_spellings_meet_and_words_for_a_blank_are_blank(y):
    assert encode_outcome(read_label_argument(y, "y")[0])[1].tolist() == [0, 1, -1, 1]


def test_typed_and_categorical_columns_keep_what_could_be_an_answer():
    column = pd.Series(["NA", "EU", "eu", "None"])

    def read(values, **options):
        values, notes = read_group_argument(values, **options)
        return encode_groups(values)[0].names, {note.code for note in notes} - {"joined_spellings"}

    assert read(column) == (["None", "eu"], {"label_read_as_blank", "doubtful_label"})
    assert read(column, keeps_answers=True) == (["NA", "None", "eu"], {"doubtful_label"})
    assert read(column.astype("category")) == (["NA", "None", "eu"], set())
    assert read(typed(column)) == (["EU", "NA", "None", "eu"], set())


def test_numbers_and_clean_categories_are_not_copied():
    for values in (np.arange(3), Y.astype("category")):
        assert read_label_argument(values, "y")[0] is values


def test_a_label_that_a_fit_saw_keeps_its_meaning():
    known = ["F", "female", "Female", "unknown"]
    assert read_label_argument([*known, "?"], "s", known)[0].tolist() == [*known, np.nan]


def test_a_fit_on_other_spellings_is_the_same_fit(model):
    y, s = Y.mask(IS_ODD, Y.str.upper()), S.mask(IS_ODD, S.str[0])
    with warns("joined_spellings", column="y"):
        other = FairClassifier(group_aware=True, random_state=0).fit(X, y, s)
    assert np.array_equal(other.decision_function(X, s), model.decision_function(X, S))
    assert model.score(X, y, s) == model.score(X, Y, S)
    assert gap_scorer("equalized_odds")(model, X, y, s) == gap_scorer("equalized_odds")(
        model, X, Y, S
    )
    assert model.decision_function(X[:1], [S[0][0]]) == model.decision_function(X[:1], S[:1])
    with refuses("unseen_label", unseen=["other"]):
        model.predict(X[:1], ["other"])


def test_a_monitor_spells_each_batch_as_the_first():
    clean, untidy = Monitor(pos_label="yes"), Monitor(pos_label="yes")
    for spell in (str.lower, str.title, lambda word: word[0]):
        clean.update(Y, S)
        untidy.update(Y.map(spell), S.map(spell))
    assert untidy.history.tallies["group"].groups == ["female", "male"]
    assert np.array_equal(untidy.history.tallies["group"].sums, clean.history.tallies["group"].sums)


def test_true_and_false_as_text_are_the_booleans():
    decided, truth = Y == "yes", X[:, 0] > 0
    expected = audit(decided, S, y_true=truth, constraint="equal_opportunity")
    got = audit(decided.astype(str), S, y_true=truth, constraint="equal_opportunity")
    assert got.by_group.equals(expected.by_group)


def test_sparse_and_masked_features_are_the_arrays_that_they_stand_for(model, monkeypatch):
    expected = model.decision_function(X, S)
    fitted = FairClassifier(group_aware=True, random_state=0).fit(sparse.csr_matrix(X), Y, S)
    assert np.array_equal(fitted.decision_function(sparse.coo_array(X), S), expected)
    masked = model.decision_function(np.ma.masked_greater(X, 1), S)
    assert np.array_equal(masked, model.decision_function(np.where(X > 1, np.nan, X), S))
    assert not np.array_equal(masked, expected)
    monkeypatch.setattr(sample, "MAX_CELLS", 100)
    with refuses("sparse_too_large", shape=X.shape):
        model.predict(sparse.csr_matrix(X), S)
