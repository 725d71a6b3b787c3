"""The search, its spaces and its objective, with no Kedro."""

from dataclasses import replace

import numpy as np
import optuna
import pytest
from pandas.testing import assert_frame_equal
from problems import refuses
from small_studies import FAIRSWIRL, FESF, figures, setting

from fair_ssl_pipeline.lifecycle.study_config import SearchSettings
from fair_ssl_pipeline.research.cells import CellResult, CellStore
from fair_ssl_pipeline.research.tuning import SPACES, TuningObjective, tune


@pytest.mark.parametrize("space", SPACES)
def test_each_space_proposes_settings_that_fit(space):
    suggest, (method, *_) = SPACES[space]
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    proposed = [suggest(study.ask(), 1) for _ in range(20)]
    model, train, validation = setting(FAIRSWIRL if method == "FairSwiRL" else {"method": method})
    assert len({model.changed(settings).key for settings in proposed}) == 20
    cheapest = min(proposed, key=lambda settings: settings.get("n_models", 0))
    outcome = TuningObjective(model, train, validation, head_only=False)(cheapest)
    found = outcome.figures
    assert not outcome.problem
    assert (found["mcc_s"] == 0) == (space in ("fesf", "fairssl"))
    discount = np.exp(-30 * (found["sad"] + abs(found["mcc_s"])))
    assert found["edis_mcc"] == pytest.approx(found["mcc"] * discount)


def test_sad_comes_from_half_of_the_unlabeled_rows_and_mcc_from_the_validation_rows():
    model, train, validation = setting(FESF)
    objective = TuningObjective(model, train, validation, head_only=False)
    taught, judged = objective._halves
    assert (len(judged), judged.y.count(), len(taught)) == (150, 0, 250)
    flipped = validation.table.assign(Y=validation.y.map({"yes": "no", "no": "yes"}))
    before = objective({}).figures
    after = replace(objective, validation=replace(validation, table=flipped))({}).figures
    assert after["mcc"] == pytest.approx(-before["mcc"]) and before["mcc"] > 0.3
    assert after["sad"] == before["sad"]


def test_a_forest_on_the_shared_network_scores_as_the_whole_model_does():
    model, train, validation = setting(FAIRSWIRL)
    head = {"head": {"method": "sklearn.ensemble.RandomForestClassifier", "n_estimators": 5}}
    shared, whole = (TuningObjective(model, train, validation, only) for only in (True, False))
    assert shared(head).figures == whole(head).figures != shared({}).figures


@pytest.fixture
def tried(monkeypatch):
    """Replaces the objective by a hill whose top is at (0.3, 0.7), and lists what is tried."""
    seen = []

    def hill(self, settings):
        seen.append(settings)
        if settings.get("head") == "svc":
            return CellResult(problem="no svc")
        x, y = settings.get("crossover", 1), settings.get("mutation", 0)
        return CellResult({"edis_mcc": -np.hypot(x - 0.3, y - 0.7)})

    monkeypatch.setattr(TuningObjective, "__call__", hill)
    return seen


def test_the_search_learns_from_its_trials_and_survives_failures(tried):
    model, *rows = setting({"method": "FairSSL"})
    tuned = tune(model, SearchSettings(space="fairssl", trials=48), *rows)
    scores = tuned.trials["edis_mcc"]
    assert scores[-16:].mean() > scores[1:9].mean() + 0.1
    assert scores[tuned.best] == scores.max() > -0.1
    assert tuned.settings == tried[tuned.best]
    assert set(tuned.trials["problem"]) == {"", "no svc"}


def test_a_resumed_search_repeats_no_trial_and_ends_as_an_unbroken_one(tried, tmp_path):
    model, *rows = setting({"method": "FairSSL"})
    store, search = CellStore(tmp_path), SearchSettings(space="fairssl", trials=20)
    unbroken = tune(model, search, *rows)
    first = tune(model, SearchSettings(space="fairssl", trials=14), *rows, store).trials
    tried.clear()
    resumed = tune(model, search, *rows, store)
    assert_frame_equal(figures(resumed.trials), figures(unbroken.trials))
    assert len(tried) == 6 + (first["problem"] != "").sum()


def test_a_search_needs_validation_labels_and_a_model_of_its_space():
    model, train, validation = setting(FESF)
    with refuses("too_few_labels_to_tune", labeled=0):
        tune(model, SearchSettings(space="fesf"), train, validation.take(slice(0)))
    with refuses("space_for_other_method", methods="VFAE"):
        tune(model, SearchSettings(space="vfae"), train, validation)
