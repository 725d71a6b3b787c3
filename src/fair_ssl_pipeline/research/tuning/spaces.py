"""What a search may change: Table 6 of the FairSwiRL paper, and the forest of its Appendix 2."""

from collections.abc import Callable
from typing import Any

from optuna import Trial

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.methods.heads import HEADS

Point = dict[str, Any]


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


# Each space, and the methods whose settings it holds.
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
            f"The space {space!r} is for {' or '.join(methods)}, but the model {name!r} is a "
            f"{method}. Name another space or model."
        )
