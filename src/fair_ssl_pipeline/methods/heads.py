"""The ordinary classifiers that the papers put on top of a representation or a resample."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from fair_ssl_pipeline.errors import InputError, Setting, require_choice, warn
from fair_ssl_pipeline.sample import Codebook, label_key

HEADS = ("rf", "knn", "lr", "svc")


def check_head(setting: str, head: Any, names: tuple[str, ...] = HEADS) -> None:
    """Refuse a head that is neither one of `names`, in any letter case, nor a classifier."""
    if not hasattr(head, "fit"):
        require_choice(setting, str(head).lower(), names)
    check_unfitted(setting, head)


def check_unfitted(setting: str, model: Any) -> None:
    """Refuse a part that stays fitted to the user's columns, since it would get encoded ones."""
    held = [model, *getattr(model, "get_params", dict)().values()]
    frozen = [each for each in held if isinstance(each, FrozenEstimator)]
    message = (
        "{setting} holds a model that is already fitted, but it receives scaled and encoded "
        "features. Pass it unfitted, or keep it with FairClassifier(estimator=model)."
    )
    is_prefit = any(settings_named(model, "prefit").values())
    if any(hasattr(each, "feature_names_in_") for each in frozen) or (is_prefit and not frozen):
        raise InputError(message, code="prefitted_part", setting=Setting(setting))
    if frozen:  # One that was fitted on an array may have been fitted on the encoded features.
        warn(message, code="prefitted_part", setting=Setting(setting))


def make_head(head: Any, seed: int, rows: int, classes: Codebook | None = None) -> Any:
    """Return an unfitted, seeded classifier for `rows` training rows, from a name or a model."""
    if isinstance(head, str):
        head = {
            "rf": RandomForestClassifier(),
            "knn": KNeighborsClassifier(min(5, rows), algorithm="brute"),
            "lr": LogisticRegression(max_iter=1000),
            "svc": SVC(),
        }[head.lower()]
    return seed_and_recode(clone(head), seed, classes)


def seed_and_recode(model: Any, seed: int, classes: Codebook | None = None) -> Any:
    """Seed every part of an unfitted model that has no seed, and key its class weights by code."""
    # Seeds differ, or two members of an ensemble with equal settings would be one model twice.
    unseeded = [
        name for name, value in settings_named(model, "random_state").items() if value is None
    ]
    unseeded.sort(key=lambda name: name.count("__"))
    changes: dict[str, Any] = {name: (seed + at) % 2**32 for at, name in enumerate(unseeded)}
    if classes is not None:
        changes |= {
            name: _keyed_by_code(each, classes) for name, each in class_weights(model).items()
        }
    if changes:
        model.set_params(**changes)
    for name, folds in settings_named(model, "cv").items():
        if getattr(folds, "random_state", seed) is None and getattr(folds, "shuffle", True):
            folds = copy(folds)
            folds.random_state = seed
            model.set_params(**{name: folds})
    return model


def _keyed_by_code(class_weight: Any, classes: Codebook) -> Any:
    """A `class_weight` in the user's labels, for a model that is fitted on their codes."""
    if not isinstance(class_weight, Mapping):
        return class_weight
    codes = {label_key(label): code for code, label in enumerate(classes.labels)}
    if all(label_key(label) in codes for label in class_weight):
        return {codes[label_key(label)]: weight for label, weight in class_weight.items()}
    if set(class_weight) <= set(codes.values()):
        return class_weight
    raise InputError(
        "{setting} names {keys}, but the classes are {classes}. Use those as its keys.",
        code="unknown_class_weight",
        setting=Setting("class_weight"),
        keys=list(class_weight),
        classes=classes.names,
    )


def class_weights(model: Any) -> dict[str, Any]:
    """Each `class_weight` that is set in a model or in its parts, under its `set_params` name."""
    given = settings_named(model, "class_weight")
    return {name: value for name, value in given.items() if value is not None}


def settings_named(model: Any, setting: str) -> dict[str, Any]:
    """The settings of this name in a model and in its parts."""
    settings: dict[str, Any] = getattr(model, "get_params", dict)()
    return {name: value for name, value in settings.items() if name.split("__")[-1] == setting}


def head_proba(model: Any, X: np.ndarray, n_classes: int) -> np.ndarray:
    """(rows, n_classes) from a head fitted on class codes; 0 for a class that it never saw.

    A head without probabilities (SVC) gives the softmax of its margins, which is not calibrated.
    """
    proba = np.zeros((len(X), n_classes))
    if hasattr(model, "predict_proba"):
        proba[:, model.classes_] = model.predict_proba(X)
    else:
        margin = model.decision_function(X)
        margins = np.column_stack([np.zeros(len(X)), margin]) if margin.ndim == 1 else margin
        proba[:, model.classes_] = softmax(margins, axis=1)
    return proba
