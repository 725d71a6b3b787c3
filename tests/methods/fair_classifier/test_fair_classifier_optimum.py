"""With many rows, the fitted rule is the best fair rule of a problem where that is known."""

from functools import cache

import numpy as np
import pytest
from known_optimum import World

from fair_ssl_pipeline import FairClassifier
from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.methods.fair_classifier import tolerance
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble

TOLERANCE = 0.02


@pytest.fixture(scope="module", autouse=True)
def shared_scorers():
    """The scorers do not depend on the constraint, so equal fits are made once."""
    fit, done = Ensemble.fit, {}

    def fit_once(X, codes, *rest):
        key = X.shape, codes.tobytes()
        if key not in done:
            done[key] = fit(X, codes, *rest)
        return done[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Ensemble, "fit", fit_once)
        patch.setattr(tolerance, "TOLERANCES", (1.0,))
        yield


@cache
def training_rows(groups, known):
    # The largest of ten differences strays further than one does, so five groups need more each.
    X, y, s = World(groups).draw({2: 40_000, 5: 300_000}[groups], seed=groups)
    hidden = np.random.default_rng(0).random((2, len(y))) > known
    return X, np.where(hidden[0], np.nan, y), np.where(hidden[1], np.nan, s)


def check(groups, constraint, objective="mcc", aware=False, known=1.0, selection_rate=None):
    world = World(groups)
    model = FairClassifier(
        constraint,
        TOLERANCE,
        objective=objective,
        group_aware=aware,
        selection_rate=selection_rate,
        random_state=0,
    ).fit(*training_rows(groups, known))
    X, s, mass = world.population(120)
    # A blind model decides once for each point of the plane.
    rows = slice(None if aware else len(X) // groups)
    fair, control = (
        world.counts(s, mass, np.resize(each.predict(X[rows], s[rows]), len(X)))
        for each in (model, model.with_tolerance(1))
    )
    best = world.best(constraint, TOLERANCE, objective, aware, selection_rate)
    assert metrics.OBJECTIVES[objective](fair) == pytest.approx(best, abs=0.01)
    assert metrics.gap(fair, constraint) == pytest.approx(TOLERANCE, abs=0.01)
    assert metrics.gap(control, constraint) > TOLERANCE + 0.05
    return fair


@pytest.mark.parametrize("groups", [2, 5])
@pytest.mark.parametrize("constraint", metrics.TRAINABLE_CONSTRAINTS)
def test_each_constraint(constraint, groups):
    check(groups, constraint)


@pytest.mark.parametrize("constraint", metrics.TRAINABLE_CONSTRAINTS)
def test_group_aware(constraint):
    check(2, constraint, aware=True)


@pytest.mark.parametrize("objective", ["accuracy", "balanced_accuracy"])
def test_other_objectives(objective):
    check(2, "demographic_parity", objective)


def test_with_half_of_each_column_blank():
    check(2, "equal_opportunity", known=0.5)


def test_a_fixed_selection_rate():
    counts = check(2, "demographic_parity", selection_rate=0.2)
    assert counts[..., 1].sum() == pytest.approx(0.2, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("constraint", ["demographic_parity", "equal_opportunity"])
def test_a_ratio_beside_the_tolerance(constraint):
    world, model = World(2), FairClassifier(constraint, 0.1, min_ratio=0.8, random_state=0)
    X, s, mass = world.population(120)
    decisions = model.fit(*training_rows(2, 1.0)).predict(X[: len(X) // 2])
    counts = world.counts(s, mass, np.tile(decisions, 2))
    rates = metrics.selection_rates(counts)[:, 1]
    assert metrics.mcc(counts) == pytest.approx(
        world.best(constraint, 0.1, "mcc", min_ratio=0.8), abs=0.01
    )
    assert rates.min() / rates.max() == pytest.approx(0.8, abs=0.025)
    assert metrics.gap(counts, constraint) < 0.11
