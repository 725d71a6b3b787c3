"""Bayesian search for a model's settings. A search resumes by replaying its stored trials."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna import Trial

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.data.dataset import Dataset, digest
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.lifecycle.fitting import fit_models
from fair_ssl_pipeline.lifecycle.scoring import group_recovery, score_decisions
from fair_ssl_pipeline.lifecycle.study_config import SearchSettings
from fair_ssl_pipeline.lifecycle.trained import Trained, reason_of
from fair_ssl_pipeline.methods.heads import HEADS, make_head
from fair_ssl_pipeline.research.cells import CellResult, CellStore, ModelSpec, jobs_for
from fair_ssl_pipeline.research.processes import Task, run_tasks

Point = dict[str, Any]  # the settings of one trial

_RANDOM_TRIALS = 8  # before TPE takes over


def _schedule(trial: Trial, max_epochs: int) -> Point:
    return {
        "learning_rate": trial.suggest_categorical("learning_rate", [0.01, 0.001]),
        "epochs": trial.suggest_int("epochs", min(10, max_epochs), max_epochs),
    }


def _fairswirl(trial: Trial, max_epochs: int) -> Point:
    def layers(name: str, most: int) -> list[int]:
        depth = trial.suggest_int(f"{name}_layers", 1, most)
        return [trial.suggest_int(f"{name}_{layer}", 2, 16) for layer in range(depth)]

    return {
        "encoder": layers("encoder", 4),
        "z": trial.suggest_int("z", 2, 16),
        "classifier": layers("classifier", 3),
        "adversary": layers("adversary", 3),
        **{name: trial.suggest_float(name, 0.1, 100) for name in ("w_rec", "w_cla", "w_fair")},
        **_schedule(trial, max_epochs),
        "steps": None,  # or an entry's own count of steps would win over the epochs
    }


def _vfae(trial: Trial, max_epochs: int) -> Point:
    """The paper sizes five hidden layers one by one. Our VFAE has one width for all."""
    return {
        "n_fourier": trial.suggest_int("n_fourier", 5, 200),
        **{name: trial.suggest_float(name, 0.1, 10) for name in ("alpha", "beta")},
        "hidden": [trial.suggest_int("hidden", 4, 32)],
        **{name: trial.suggest_int(name, 4, 16) for name in ("z1", "z2")},
        **_schedule(trial, max_epochs),
    }


def _fesf(trial: Trial, max_epochs: int) -> Point:
    return {
        "n_models": trial.suggest_int("n_models", 1, 500),
        "head": trial.suggest_categorical("head", HEADS),
    }


def _fairssl(trial: Trial, max_epochs: int) -> Point:
    return {
        **{name: trial.suggest_float(name, 0.1, 1) for name in ("crossover", "mutation")},
        "head": trial.suggest_categorical("head", HEADS),
    }


def _forest(trial: Trial, max_epochs: int) -> Point:
    """The paper does not list its ranges, so these are ours."""
    return {
        "head": {
            "method": "sklearn.ensemble.RandomForestClassifier",
            "n_estimators": trial.suggest_int("n_estimators", 10, 200, log=True),
            "max_depth": trial.suggest_int("max_depth", 1, 32, log=True),
            "min_samples_leaf": trial.suggest_int("min_samples_leaf", 1, 50, log=True),
            "criterion": trial.suggest_categorical("criterion", ["gini", "entropy"]),
            "class_weight": trial.suggest_categorical("class_weight", [None, "balanced"]),
        }
    }


# Each space, and the methods whose settings it holds. The first four are Table 6 of the FairSwiRL
# paper, and the forest is that of its Appendix 2.
SPACES: dict[str, tuple[Callable[[Trial, int], Point], tuple[str, ...]]] = {
    "fairswirl": (_fairswirl, ("FairSwiRL",)),
    "vfae": (_vfae, ("VFAE",)),
    "fesf": (_fesf, ("FESF",)),
    "fairssl": (_fairssl, ("FairSSL",)),
    "forest": (_forest, ("FairSwiRL", "VFAE")),
}


def check_space(space: str, name: str, estimator: Any) -> None:
    """Refuse a model whose method lacks the space's settings."""
    methods, method = SPACES[space][1], type(estimator).__name__
    if method not in methods:
        raise InputError(
            "The space {space!r} is for {methods}, but the model {model!r} is a {method}. "
            "Name another space or model.",
            code="space_for_other_method",
            space=space,
            methods=" or ".join(methods),
            model=name,
            method=method,
        )


@dataclass(frozen=True, eq=False)
class TuningObjective:
    """eDisMCC, as Appendix 1 of the FairSwiRL paper measures it.

    MCC is taken on the validation rows, and SAD and MCC_s on half of the unlabeled training rows.
    With `head_only`, every trial shares the network of `model`, and fits only its own head.
    """

    model: ModelSpec
    train: Dataset
    validation: Dataset
    head_only: bool

    def __post_init__(self) -> None:
        if self.validation.y.nunique() < 2:
            raise InputError(
                "Tuning needs validation rows with each outcome, and {labeled} have one. "
                "Label more rows; in paper mode, use protocol A or C.",
                code="too_few_labels_to_tune",
                labeled=int(self.validation.y.count()),
            )

    def __call__(self, settings: dict[str, Any]) -> CellResult:
        """The figures of the model with these settings, or the reason that it has none."""
        start = time.process_time()
        try:
            result = CellResult(self._figures(self.model.changed(settings), bool(settings)))
        except Exception as error:  # a setting that diverges must not end the search
            result = CellResult(problem=reason_of(error))
        return replace(result, cpu_seconds=time.process_time() - start)

    def _figures(self, model: ModelSpec, changed: bool) -> dict[str, float]:
        trained, mcc_s = self._network if self.head_only else self._fit(model)
        decide = self._new_head(model, trained) if self.head_only and changed else trained.decide
        mcc, sad = (
            score_decisions(rows, decide(rows), model.audit.requirement(rows))[figure]
            for figure, rows in {"mcc": self.validation, "sad": self._halves[1]}.items()
        )
        edis_mcc = mcc * metrics.discount(sad + abs(mcc_s))
        if np.isnan(edis_mcc):
            raise InputError(
                "SAD is undefined: the rows that judge it hold fewer than two groups.",
                code="sad_undefined",
            )
        return {"edis_mcc": edis_mcc, "mcc": mcc, "sad": sad, "mcc_s": mcc_s}

    def _fit(self, model: ModelSpec) -> tuple[Trained, float]:
        (trained,) = fit_models(jobs_for([(model, self.train, self.validation)]))
        if trained.problem:
            raise InputError(trained.problem, code="trial_failed")
        if not trained.has_representation:
            return trained, 0.0
        return trained, group_recovery(trained, *self._halves, model.seed)

    @cached_property
    def _network(self) -> tuple[Trained, float]:
        return self._fit(self.model)

    def _new_head(self, model: ModelSpec, trained: Trained) -> Callable[[Dataset], np.ndarray]:
        labeled = self.train.take(self.train.labeled)
        head = make_head(model.build().head, model.seed, len(labeled))
        head.fit(trained.embed(labeled), labeled.y)
        return lambda rows: head.predict(trained.embed(rows))

    @cached_property
    def _halves(self) -> tuple[Dataset, Dataset]:
        """The rows that teach the forest behind MCC_s, and those that judge fairness.

        A table with few unlabeled rows is judged on its validation rows, which are then more.
        """
        train, rng = self.train, np.random.default_rng(self.model.seed)
        unlabeled = rng.permutation(np.flatnonzero(~train.labeled & train.grouped))
        judged = np.isin(np.arange(len(train)), unlabeled[: len(unlabeled) // 2])
        if judged.sum() < self.validation.grouped.sum() / 2:
            return train, self.validation
        return train.take(~judged), train.take(judged)


@dataclass(frozen=True)
class TuningResult:
    """Every trial, and the settings of the best. Trial 0 is the model as it was."""

    trials: pd.DataFrame
    best: int

    @property
    def settings(self) -> Point:
        """What to change in the model's entry; nothing when no trial beat it."""
        return self.trials["settings"][self.best]


def tune(
    model: ModelSpec,
    search: SearchSettings,
    train: Dataset,
    validation: Dataset,
    store: CellStore | None = None,
    jobs: int = 1,
    progress: Callable[[list[dict[str, Any]]], None] = lambda trials: None,
) -> TuningResult:
    """Maximise eDisMCC. The sampler is seeded, so the same results give the same next trials."""
    check_space(search.space, model.name, model.build())
    objective = TuningObjective(model, train, validation, head_only=search.space == "forest")
    logging.getLogger("optuna").setLevel(logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=model.seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    rows: list[dict[str, Any]] = []

    def run(batch: list[Point]) -> list[CellResult]:
        results = _run_trials(objective, batch, store, 1 if objective.head_only else jobs)
        for settings, result in zip(batch, results, strict=True):
            notes = {"cpu_seconds": result.cpu_seconds, "problem": result.problem}
            rows.append({"trial": len(rows), **result.figures, **notes, "settings": settings})
        progress(rows)
        return results

    run([{}])
    for start in range(0, search.trials, search.batch):
        trials = [study.ask() for _ in range(min(search.batch, search.trials - start))]
        batch = [SPACES[search.space][0](trial, search.max_epochs) for trial in trials]
        for trial, result in zip(trials, run(batch), strict=True):
            state = optuna.trial.TrialState.FAIL if result.problem else None
            study.tell(trial, result.figures.get("edis_mcc"), state)
    table = pd.DataFrame(rows)
    if "edis_mcc" not in table:
        raise InputError(
            "Every trial of {model} failed. The first: {reason}",
            code="every_trial_failed",
            model=model.name,
            reason=rows[0]["problem"],
        )
    return TuningResult(table, int(table["edis_mcc"].idxmax()))


def _run_trial(objective: TuningObjective, key: str, settings: Point) -> tuple[str, CellResult]:
    return key, objective(settings)


def _run_trials(
    objective: TuningObjective, batch: list[Point], store: CellStore | None, jobs: int
) -> list[CellResult]:
    data = "trial", objective.train.fingerprint, objective.head_only
    keys = [digest(*data, objective.model.changed(settings).key) for settings in batch]
    found = store.finished(keys) if store else {}
    pending = {key: each for key, each in zip(keys, batch, strict=True) if key not in found}
    tasks = [
        Task([objective.model.changed(settings)], partial(_run_trial, objective, key, settings))
        for key, settings in pending.items()
    ]
    for key, result in run_tasks(tasks, jobs):
        found[key] = result
        if store:
            store.save(key, result)
    return [found[key] for key in keys]
