"""Row weights and class weights: each is used or refused, and never ignored."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.sample import Codebook, as_column, label_key


def read_weights(given: Any, rows: int, name: str = "sample_weight") -> np.ndarray:
    """Return one checked weight for each row; ones when none are given."""
    if given is None:
        return np.ones(rows)
    column = as_column(given, name)
    try:
        weights = column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from error
    if weights.shape != (rows,):
        raise InputError(f"{name} needs the shape ({rows},), but has {weights.shape}.")
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError(f"{name} must be finite, not negative, and not all zero.")
    return weights


def takes_weights(estimator: Any, weights: str = "sample_weight") -> bool:
    """Whether this estimator's `fit`, ours or another library's, uses such weights."""
    if hasattr(type(estimator), "_uses"):
        return estimator._uses(weights)
    return has_fit_parameter(estimator, weights)


def usable_options(estimator: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The further arguments of a fit. Weights that it cannot use are refused, unless all equal."""
    usable = dict(options)
    for name in ("sample_weight", "fairness_weight"):
        if (given := usable.pop(name, None)) is None:
            continue
        if takes_weights(estimator, name):
            usable[name] = given
        elif np.ptp(read_weights(given, len(as_column(given, name)), name)):
            inner = getattr(estimator, "estimator", None)
            wrapped = "" if inner is None else f"({type(inner).__name__})"
            others = "FairClassifier, " * (name == "sample_weight") + "MFD, FairHSIC or LBC"
            raise InputError(
                f"{type(estimator).__name__}{wrapped} cannot use {name}. "
                f"Leave it out, or use {others}."
            )
    return usable


def by_code(class_weight: Any, classes: Codebook) -> Any:
    """A `class_weight` in the user's labels, for a model that is fitted on their codes."""
    if not isinstance(class_weight, Mapping):
        return class_weight
    codes = {label_key(label): code for code, label in enumerate(classes.labels)}
    if all(label_key(label) in codes for label in class_weight):
        return {codes[label_key(label)]: weight for label, weight in class_weight.items()}
    if set(class_weight) <= set(codes.values()):
        return class_weight
    raise InputError(
        f"class_weight names {listing(class_weight)}, but the classes are "
        f"{listing(classes.names)}. Use those as its keys."
    )
