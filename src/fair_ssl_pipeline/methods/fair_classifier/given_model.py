"""The user's own classifier as the model of the outcome: what it can take, and how it is fitted."""

from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.sample import Codebook, label_key


def is_fitted(estimator: Any) -> bool:
    """Whether it is used as it is."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def favourable_column(estimator: Any, classes: Codebook, positive: int) -> int:
    """Where a fitted classifier's probabilities have the favourable outcome."""
    theirs, ours = ([*map(label_key, labels)] for labels in (estimator.classes_, classes.labels))
    if set(theirs) != set(ours):
        raise InputError(
            f"estimator was fitted on the classes {listing(estimator.classes_)}, but y holds "
            f"{listing(classes.names)}. Give y the same labels, or pass an unfitted estimator."
        )
    return theirs.index(ours[positive])


def fit_weighted(model: Any, X: Any, codes: np.ndarray, weight: np.ndarray | None) -> Any:
    """Fit it, or a `Pipeline`'s last step, with the weights. One that takes none is refused."""
    if weight is None:
        return model.fit(X, codes)
    last, path = model, ""
    while isinstance(last, Pipeline):
        name, last = last.steps[-1]
        path += f"{name}__"
    if not has_fit_parameter(last, "sample_weight"):
        raise InputError(
            f"sample_weight is given, but the estimator {type(last).__name__} takes no weights. "
            "Use one that does, pass it already fitted, or leave estimator out."
        )
    # A step's argument has this form only without routing, which would need a request instead.
    with config_context(enable_metadata_routing=False):
        return model.fit(X, codes, **{f"{path}sample_weight": weight})
