"""Populations with a known true gap, and ways to sample them, for `audit_blanks.py`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

from fair_ssl_pipeline.data.built_in import BUILT_IN, data_folder, load_dataset

TABLES = ("adult", "compas", "generated")


@dataclass(frozen=True, eq=False)
class Population:
    """A whole table. Each audit draws from its rows, with replacement."""

    X: pd.DataFrame
    y: np.ndarray
    s: np.ndarray
    score: np.ndarray  # the chance of a favourable outcome
    proba: np.ndarray  # (rows, groups), from a model that saw X
    flag: np.ndarray  # a yes-or-no feature that goes with the group, as unmarried does with sex
    amount: np.ndarray  # a number that does, as hours of work do; standardised
    causes: list[str]  # the columns that give those two away


def _generated(rows: int = 100_000) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """The groups follow a product and a square, which the audit's additive models cannot fit."""
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, rows))
    region = rng.integers(6, size=rows)
    first = rng.random(rows) < expit(1.2 * a + 0.8 * a * b + 1.0 * (region < 2))
    second = rng.random(rows) < expit(b + 0.5 * c**2 - 1.2)
    y = rng.random(rows) < expit(1.5 * c + a + 0.5 * b)
    X = pd.DataFrame({"a": np.exp(a), "b": b, "c": c, "noise": noise, "region": region.astype(str)})
    return X, y, first, second


@cache
def population(name: str, groups: int) -> Population:
    """Adult by sex, and COMPAS by race; with four groups, each by both."""
    if name == "generated":
        X, y, first, second = _generated()
        flag, amount, causes = X.region < "2", np.log(X.a), ["region", "a"]
    else:
        table = load_dataset(name, data_folder(), 0)
        X, recipe = table[BUILT_IN[name].features(table)], BUILT_IN[name]
        y, first = (table[each] == table[each].max() for each in (recipe.target, recipe.sensitive))
    if name == "adult":
        second, X = X.race != "White", X.drop(columns=["race"] if groups == 4 else [])
        flag, amount = ~X.marital_status.str.startswith("Married"), -X.hours_per_week
        causes = ["marital_status", "relationship", "hours_per_week"]
    elif name == "compas":
        y, second, X = ~y, X.sex == "Female", X.drop(columns="sex")
        flag, amount, causes = X.priors_count > 2, -X.age, ["priors_count", "age"]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]).columns, "category"))
    y, s = np.asarray(y, dtype=int), np.asarray(first, dtype=int)
    s = s if groups == 2 else 2 * s + np.asarray(second)

    def predict(target: np.ndarray) -> np.ndarray:
        model = HistGradientBoostingClassifier(max_iter=40, max_depth=4, random_state=0)
        return model.fit(X[::3], target[::3]).predict_proba(X)

    amount = np.asarray((amount - amount.mean()) / amount.std()).clip(-2, 2)
    return Population(X, y, s, predict(y)[:, 1], predict(s), np.asarray(flag), amount, causes)


@cache
def decisions(people: Population, low: float, high: float, among_deserving: bool) -> np.ndarray:
    """A rule whose lowest group rate is about `low` and whose highest is about `high`.

    Like a fair rule, it shifts the score by group probabilities. They hold a little of the true
    group too, so that any rates can be reached.
    """
    groups = people.proba.shape[1]
    wanted = np.array([low, *[(low + high) / 2] * (groups - 2), high])
    guess = 0.8 * people.proba + 0.2 * np.eye(groups)[people.s]
    score = people.score + np.random.default_rng(0).normal(0, 0.02, len(people.s))
    rows = people.y == 1 if among_deserving else np.ones(len(score), dtype=bool)
    cutoffs = np.full(groups, np.quantile(score[rows], 1 - low))
    for _ in range(400):
        decided = score > guess @ cutoffs
        cutoffs += 0.2 * (rates(people, decided, among_deserving) - wanted)
    return decided.astype(int)


def rates(people: Population, decided: np.ndarray, among_deserving: bool) -> np.ndarray:
    """The true selection rates, or true-positive rates."""
    counts = people.y if among_deserving else np.ones(len(decided))
    return np.bincount(people.s, counts * decided) / np.bincount(people.s, counts)


Cause = Callable[[Population, np.ndarray], np.ndarray]
# The log odds that a row's value is known, up to a constant.
CAUSES: dict[str, Cause] = {
    "random": lambda people, d: np.zeros(len(d)),
    "features, mild": lambda people, d: 0.5 * people.flag + 0.2 * people.amount + 0.3 * d,
    "features, strong": lambda people, d: 1.5 * people.flag + 0.6 * people.amount + 1.0 * d,
    "a feature, for the selected": lambda people, d: 1.5 * people.flag * d,
    "group, mild": lambda people, d: 0.5 * (people.s == people.s.max()),
    "group, strong": lambda people, d: 1.8 * (people.s == people.s.max()),
    "declined never asked": lambda people, d: np.where(d == 1, 0.0, -np.inf),
    "group and decision": lambda people, d: 0.4 * (people.s == 0) * d,
    "flag": lambda people, d: 1.5 * people.flag,
}


def chance_known(people: Population, decided: np.ndarray, cause: str, share: float) -> np.ndarray:
    """Each row's chance of being known: `share` on average, among those who are asked."""
    log_odds = CAUSES[cause](people, decided)
    asked = log_odds[np.isfinite(log_odds)]
    return expit(log_odds + brentq(lambda shift: expit(asked + shift).mean() - share, -20, 20))
