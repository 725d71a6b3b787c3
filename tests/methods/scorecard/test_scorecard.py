"""The card as a reviewer reads it: its table, its directions and its reasons."""

import itertools
import os
import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known_groups import known_group_scores
from problems import refuses, warns
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from fair_ssl_pipeline import FairScorecard
from fair_ssl_pipeline.data.built_in import BUILT_IN, data_folder, load_dataset, loans
from fair_ssl_pipeline.methods import privacy
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble
from fair_ssl_pipeline.methods.fair_classifier.problem import Aim, pose
from fair_ssl_pipeline.methods.fair_classifier.threshold_solver import ThresholdSolver
from fair_ssl_pipeline.methods.scorecard.binning import MAX_BINS, _runs
from fair_ssl_pipeline.methods.scorecard.card import Card
from fair_ssl_pipeline.methods.scorecard.features import _cuts
from fair_ssl_pipeline.methods.scorecard.solver import _check_card

NEW = loans(1, 3000).drop(columns=["sex", "outcome"]).rename(index=lambda at: f"row {at}")


@pytest.fixture(scope="module")
def card():
    table = loans(0, 2500, groups=0.6, outcomes=0.3)
    table.loc[:3, "sector"] = "astronaut"
    model = FairScorecard(monotone={"income": 1}, pos_label="repaid", random_state=0)
    return model.fit(table[NEW.columns], table.outcome, table.sex)


def holds(label, column):
    """Which values a printed bin takes, read as a person would. None is all that are left."""
    if label == "(blank)":
        return column.isna()
    if not pd.api.types.is_numeric_dtype(column):
        return None if label.endswith("any other value") else column.isin(label.split(", "))
    low, high = re.fullmatch(r"([\d.,]+)?(?: to )?(?:under ([\d.,]+)| or more)", label).groups()
    low, high = (float(each.replace(",", "")) for each in (low or "-inf", high or "inf"))
    return (column >= low) & (column < high)


def by_hand(card, X):
    """Each row's points in each feature, from `points_` alone."""
    points = {}
    for name, bins in card.points_.groupby("feature"):
        masks = [holds(label, X[name]) for label in bins["bin"]]
        left = sum(mask for mask in masks if mask is not None) == 0
        masks = np.array([left if mask is None else mask for mask in masks])
        assert (masks.sum(axis=0) == 1).all()
        points[name] = bins["points"].to_numpy() @ masks
    return pd.DataFrame(points, X.index)


def test_the_printed_points_add_up_to_the_total_and_give_the_decision(card):
    X = NEW.copy()
    X.iloc[::7, X.columns.get_loc("sector")] = "never seen"
    X.iloc[::11, X.columns.get_loc("income")] = np.nan
    total = card.total(X)
    assert total.dtype.kind == card.points_["points"].dtype.kind == "i"
    assert isinstance(card.cutoff_, int) and (total == card.cutoff_).any()
    assert list(by_hand(card, X).sum(axis=1)) == list(total)
    assert list(card.predict(X) == "repaid") == list(total >= card.cutoff_)
    assert list(card.decision_function(X) > 0) == list(total >= card.cutoff_)
    assert (np.diff(card.predict_proba(X)[np.argsort(total), 1]) >= 0).all()
    assert card.points_.groupby("feature").size().max() <= 8


def test_a_reason_is_never_a_feature_with_its_most_points(card):
    points, reasons = by_hand(card, NEW), card.reasons(NEW, top=12)
    declined = card.total(NEW) < card.cutoff_
    assert list(card.reasons(NEW)) == ["reason_1", "reason_2", "reason_3", "reason_4"]
    assert reasons.index.equals(NEW.index) and list(reasons.reason_1.notna()) == list(declined)
    assert reasons[~declined].isna().all(axis=None)
    at_most = points == card.points_.groupby("feature")["points"].max()
    assert at_most[declined].any().all()
    for name in NEW:
        is_named = (reasons == name).any(axis=1)
        assert not (is_named & at_most.get(name, True)).any()


def test_the_first_reason_is_the_furthest_below_those_just_above_the_cutoff(card):
    points, total = by_hand(card, NEW), card.total(NEW)
    selected = total >= card.cutoff_
    short = points[selected & (total <= np.quantile(total[selected], 0.1))].mean() - points
    first = card.reasons(NEW, top=1).reason_1[~selected]
    assert (first == short.idxmax(axis=1)[~selected]).mean() > 0.9


def test_a_trifle_is_a_reason_only_when_there_is_no_other():
    points = [np.array([0, size]) for size in (60, 20, 4, 1)]
    card = Card(points, 85, np.array([50, 10, 3, 0.6]), 1.0, 0.0, 0.0, 0.5, None)
    cells = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]]).T
    expected = [[0, 1, -1, -1], [1, 2, -1, -1], [3, -1, -1, -1], [-1, -1, -1, -1]]
    assert card.reasons(cells, 4).tolist() == expected


def test_the_model_keeps_no_rare_text_and_no_model_of_the_group(card):
    parts = list(privacy.parts(card))
    texts = {part for part in parts if isinstance(part, str)}
    assert "finance" in texts and "astronaut" not in texts
    assert not any(isinstance(part, Ensemble) for part in parts)


def test_another_tolerance_is_another_card(card):
    free = card.with_tolerance(1)
    assert not free.points_.equals(card.points_) and free.rule_.gap > 0.1 > card.rule_.gap
    assert list(by_hand(free, NEW).sum(axis=1)) == list(free.total(NEW))
    assert list(card.predict_by_tolerance(NEW)[1.0]) == list(free.predict(NEW))


def along(card, X, name):
    """The steps in the total as one feature rises, and the others stay."""
    values = np.linspace(X[name].min() - 1, X[name].max() + 1, 500)
    return np.diff(card.total(X.iloc[[0] * 500].assign(**{name: values})))


def test_points_turn_only_where_the_data_clearly_do_and_never_against_monotone():
    rng = np.random.default_rng(0)
    s = rng.integers(2, size=1500)
    X = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["arch", "slope", "proxy"])
    X[["slope", "proxy"]] += np.outer(s, [1, 2])
    y = 1 - X.arch**2 + X.slope + rng.logistic(size=1500) / 2 > 0
    free = FairScorecard(random_state=0).fit(X, y, s)
    assert along(free, X, "arch").min() < 0 < along(free, X, "arch").max()
    assert along(free, X, "slope").min() == 0 == np.ptp(along(free, X, "proxy"))
    assert not free.reversed_features_
    turned = clone(free).set_params(allow_reversal=True).fit(X, y, s)
    assert along(turned, X, "proxy").min() < 0 and "proxy" in turned.reversed_features_

    forced = clone(turned).set_params(monotone={"arch": -1, "slope": 1, 2: 1}).fit(X, y, s)
    for each in map(forced.with_tolerance, forced.tolerances_):
        assert along(each, X, "arch").max() == 0
        assert along(each, X, "slope").min() == 0 == along(each, X, "proxy").min()


def test_points_count_toward_the_favourable_label_which_is_never_guessed_from_words():
    X = np.random.default_rng(0).normal(size=(200, 1))
    y = np.where(X[:, 0] > 0, "approved", "denied")
    with refuses("pos_label_needed"):
        FairScorecard(random_state=0).fit(X, y)
    named, other = (FairScorecard(pos_label=each).fit(X, y) for each in ("approved", "denied"))
    ends = [[-2], [2]]
    assert list(named.predict(ends)) == list(other.predict(ends)) == ["denied", "approved"]
    assert np.diff(named.total(ends)) > 0 > np.diff(other.total(ends))
    assert list(named.decision_function(ends) > 0) == [True, False]


def test_a_card_that_misses_its_limits_says_so(card):
    aim, s = Aim(0.01, selection_rate=0.5, min_ratio=0.8), np.arange(100) % 2
    scores = known_group_scores(np.full(100, 0.5), s, np.zeros(100, np.uint64))
    problem = pose(scores, s, s, np.ones((1, 2), bool), solver=ThresholdSolver())
    with warnings.catch_warnings(action="error"):
        _check_card(
            problem, aim, replace(card.rule_, gap=0.02, ratio=0.8, selection_rate=0.5), 0.8, 0.3
        )
    with warns("card_misses_aim", missed=["rate", "ratio", "gap"]):
        _check_card(
            problem, aim, replace(card.rule_, gap=0.2, ratio=0.6, selection_rate=0.3), 0.8, 0.3
        )


def test_features_that_say_nothing_give_an_empty_card_and_a_warning():
    X = pd.DataFrame({"same": 1.0, "none": np.nan, "text": "a"}, range(60))
    with warns("card_misses_aim", missed=["constant"]):
        empty = FairScorecard().fit(X, np.arange(60) % 3 == 0, np.arange(60) % 2)
    assert empty.points_.empty and not empty.total(X).any()
    assert empty.reasons(X).isna().all(axis=None)


@pytest.mark.parametrize(
    ("monotone", "code"),
    [
        (["income"], "monotone_not_a_dict"),
        ({"income": 2}, "monotone_not_a_direction"),
        ({"incomes": 1}, "monotone_names_no_feature"),
        ({"sector": 1}, "monotone_names_category"),
    ],
)
def test_a_wrong_monotone_is_refused(monotone, code):
    model = FairScorecard(monotone=monotone)
    with refuses(code):
        model.fit(NEW[:50], np.arange(50) % 2)
    with pytest.raises(NotFittedError):
        model.total(NEW)


@pytest.mark.parametrize("seed", range(5))
def test_the_runs_are_the_best_of_all_partitions(seed):
    rng = np.random.default_rng(seed)
    values, weight, cost = rng.normal(size=9), rng.random(9) + 0.1, rng.random() ** 4

    def price(fitted):
        return weight @ (fitted - values) ** 2 / 2 + cost * np.count_nonzero(np.diff(fitted))

    def means(edges):
        runs = np.searchsorted(edges, range(9), side="right")
        return (np.bincount(runs, weight * values) / np.bincount(runs, weight))[runs]

    every = (each for size in range(MAX_BINS) for each in itertools.combinations(range(1, 9), size))
    assert price(_runs(values, weight, cost)) == pytest.approx(min(map(price, map(means, every))))


@pytest.mark.parametrize("scale", [1e-12, 1, 1e18])
def test_cuts_part_the_values_at_any_scale_and_leave_no_range_to_a_few(scale):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(3000) < 0.9, 0, rng.normal(size=3000) * scale)
    cuts = _cuts(np.append(values, np.nan), is_date=False)
    assert len(cuts) > 6 and np.bincount(np.searchsorted(cuts, values, side="right")).min() >= 30


@pytest.mark.slow
@pytest.mark.skipif("FAIR_SSL_DATA_DIR" not in os.environ, reason="needs the public data")
def test_adults_card_fits_on_two_pages_of_fifty_lines():
    recipe, table = BUILT_IN["adult"], load_dataset("adult", data_folder())[:2500]
    y = table[recipe.target].where(table.index < 500)
    card = FairScorecard(pos_label=y.dropna().max(), random_state=0)
    card.fit(table[recipe.features(table)], y, table[recipe.sensitive])
    lines = card.describe().splitlines()
    assert 20 < len(lines) <= 100 and max(map(len, lines)) <= 80
    assert card.points_.groupby("feature").size().max() <= 8


@pytest.mark.slow
def test_the_example_of_the_manual_runs():
    page = (Path(__file__).parents[3] / "docs/scorecard.md").read_text("utf-8")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(block, names)
    assert names["card"].describe().startswith("Decide 'repaid' when the points add up to")
