"""The ordinary classifiers that the papers put on top of a representation or a resample."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from fair_ssl_pipeline.errors import require_choice

HEADS = ("rf", "knn", "lr", "svc")


def check_head(setting: str, head: Any, names: tuple[str, ...] = HEADS) -> None:
    """Refuse a head that is neither one of `names`, in any letter case, nor a classifier."""
    if not hasattr(head, "fit"):
        require_choice(setting, str(head).lower(), names)


def make_head(head: Any, seed: int, rows: int) -> Any:
    """Return an unfitted, seeded classifier for `rows` training rows, from a name or a model."""
    if isinstance(head, str):
        head = {
            "rf": RandomForestClassifier(),
            "knn": KNeighborsClassifier(min(5, rows), algorithm="brute"),
            "lr": LogisticRegression(max_iter=1000),
            "svc": SVC(),
        }[head.lower()]
    model = clone(head)
    if model.get_params().get("random_state", seed) is None:
        model.set_params(random_state=seed)
    return model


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


def stores_rows(model: Any) -> bool:
    """Whether a fitted head keeps training rows, as KNN and SVC do."""
    return hasattr(model, "n_samples_fit_") or hasattr(model, "support_vectors_")
