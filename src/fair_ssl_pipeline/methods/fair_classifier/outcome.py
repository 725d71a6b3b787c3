"""Fit the model of the outcome: the built-in ensemble, or the user's own classifier."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fair_ssl_pipeline.errors import Argument, InputError, warn
from fair_ssl_pipeline.methods.fair_classifier import ensemble
from fair_ssl_pipeline.methods.fair_classifier.ensemble import (
    calibrate,
    effective_weights,
    safe_log,
)
from fair_ssl_pipeline.methods.fair_classifier.incumbent import Extension, IncumbentLabels
from fair_ssl_pipeline.methods.fair_classifier.scores import (
    GIVEN_FLOOR,
    GIVEN_SLOPE_SD,
    ClassModel,
    OutcomeModel,
    safe_logit,
)
from fair_ssl_pipeline.methods.fair_classifier.table import TrainingTable
from fair_ssl_pipeline.methods.heads import class_weights, make_head
from fair_ssl_pipeline.sample import UNKNOWN, Codebook, label_key, one_hot

MIN_SLOPE = 0.05  # an unlucky few labels must not flatten or reverse the user's ranking
BIASED_TRUST = 1 / 3  # of a biased base rate's distance from a half: its side is mostly right
LITTLE_OVERFIT = 0.9  # of the held-out squared error, which the model's own error then exceeds


@dataclass(frozen=True, eq=False)
class OutcomeFit:
    """The outcome's model, and what it says of the training rows."""

    model: OutcomeModel | ClassModel
    probability: np.ndarray  # (rows,) or (rows, classes), out of fold, as a rule reads it
    is_biased: bool  # whether the labeled rows are plainly no random sample
    is_one_sided: bool  # whether it learned from the incumbent


def fit_outcome(
    table: TrainingTable, estimator: Any = None, outcome_limits: Sequence[str] = ()
) -> OutcomeFit:
    """`outcome_limits` names the settings that count outcomes, which declined rows lack."""
    is_biased = table.check_bias()
    is_given = estimator is not None and is_fitted(estimator)
    _warn_of_settings(table, estimator, is_given, outcome_limits)
    model, probability = _built_in(table) if estimator is None else _users_own(table, estimator)
    y, weight = table.y, table.weight
    if isinstance(model, OutcomeModel):
        if table.incumbent is not None and not is_given:
            labels = IncumbentLabels(y, table.incumbent, table.covered, weight)
            log_odds = safe_logit(probability)
            extension = Extension.fit(table.rows.encoded, log_odds, labels, table.seed)
            model = replace(model, slope=1.0, intercept=0.0, extension=extension)
            return OutcomeFit(model, extension(table.rows.encoded, log_odds), is_biased, True)
        if is_biased and (y == UNKNOWN).any():
            labeled = (y != UNKNOWN) * (1.0 if weight is None else weight)
            model = shrink_base_rate(model, probability, np.average(y, weights=labeled), weight)
    return OutcomeFit(model, model.corrected(probability), is_biased, False)


def is_fitted(estimator: Any) -> bool:
    """Whether it is used as it is."""
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def shrink_base_rate(
    model: OutcomeModel, probability: np.ndarray, labeled: float, weight: np.ndarray | None = None
) -> OutcomeModel:
    """Move the mean probability from the `labeled` rows' base rate most of the way to a half."""
    log_odds, goal = model.slope * safe_logit(probability), 0.5 + (labeled - 0.5) * BIASED_TRUST
    reach = np.abs(log_odds).max() + 5  # every row is then within 1% of 0 or of 1
    intercept = brentq(
        lambda shift: np.average(expit(log_odds + shift), weights=weight) - goal, -reach, reach
    )
    return replace(model, intercept=intercept)


def _warn_of_settings(
    table: TrainingTable, estimator: Any, is_given: bool, outcome_limits: Sequence[str]
) -> None:
    if estimator is not None and not is_given and (weights := list(class_weights(estimator))):
        warn(
            "The estimator's {weights} shapes its scores, but does not shift the decisions: the "
            "rule calibrates the scores and sets its own threshold. To select more or fewer rows, "
            "set {setting} or objective.",
            code="class_weight_is_undone",
            weights=weights,
            setting=Argument("selection_rate"),
        )
    if table.incumbent is not None and outcome_limits:
        warn(
            "Only one side of incumbent has outcomes, so {limits} can be met only by estimate for "
            "the other. To check it, approve some of those rows at random.",
            code="declined_rows_are_modelled",
            limits=" and ".join(outcome_limits),
        )
    if table.incumbent is not None and is_given:
        warn(
            "Only one side of incumbent has outcomes, but the {setting} is already fitted and is "
            "used as it is. Pass an unfitted one, or none, to learn from incumbent.",
            code="incumbent_is_unused",
            setting=Argument("estimator"),
        )


def _built_in(table: TrainingTable) -> tuple[OutcomeModel | ClassModel, np.ndarray]:
    scorer, proba = table.learn(table.y)
    if table.counted is None:
        return OutcomeModel(scorer), proba[:, 1]
    return ClassModel(scorer, list(range(len(table.classes)))), proba


def _users_own(
    table: TrainingTable, estimator: Any
) -> tuple[OutcomeModel | ClassModel, np.ndarray]:
    """Adopt or fit it, and calibrate it, since the best threshold follows from probabilities."""
    if is_fitted(estimator):
        model, reads_raw = deepcopy(estimator), True
        columns = _class_columns(estimator, table.classes)
        held_out = proba = np.array(model.predict_proba(table.rows.raw))[:, columns]
    else:
        reads_raw, columns = isinstance(estimator, Pipeline), list(range(len(table.classes)))
        X = table.rows.raw if reads_raw else table.rows.encoded
        model, held_out, proba = _cross_fit(estimator, X, table)
    known = table.y != UNKNOWN
    held_out, proba = held_out[known].astype(float), proba.astype(float)
    if table.counted is None:
        logs = np.outer(safe_logit(held_out[:, table.positive]), [0, 1])
    else:
        logs = safe_log(held_out, GIVEN_FLOOR)
    weight = effective_weights(table.weight, known)
    (slope,), intercepts = calibrate(
        logs[:, :, None], table.y[known], np.ones(1), GIVEN_SLOPE_SD, weight
    )
    slope = max(float(slope), MIN_SLOPE)
    if table.counted is not None:
        return ClassModel(model, columns, reads_raw, slope, intercepts), proba
    column, intercept = columns[table.positive], float(intercepts[1] - intercepts[0])
    return OutcomeModel(model, column, reads_raw, slope, intercept), proba[:, table.positive]


def _cross_fit(estimator: Any, X: Any, table: TrainingTable) -> tuple[Any, np.ndarray, np.ndarray]:
    """Fit a copy on the labeled rows.

    Also return two (rows, classes) probabilities: out of fold, and those to search a rule on.
    """
    # In the order of the user's labels, so that a setting such as class_weight means the same.
    codes = table.y if table.positive else np.where(table.y == UNKNOWN, UNKNOWN, 1 - table.y)
    seed, weight = table.seed, table.weight

    def fitted(rows: np.ndarray) -> Any:
        model = make_head(estimator, seed, len(rows), table.classes)
        own = None if weight is None else weight[rows] / weight[rows].mean()
        return _fit_weighted(model, _safe_indexing(X, rows), codes[rows], own)

    known = np.flatnonzero(codes != UNKNOWN)
    model = fitted(known)
    own = model.predict_proba(X)
    held_out = own.copy()
    for train, test in ensemble.stratified_folds(codes, ensemble.FOLDS, seed, cap=False):
        if len(test):
            held_out[test] = fitted(train).predict_proba(_safe_indexing(X, test))
    # A model that hardly overfits is searched on its own scores: a shallow tree's few values
    # differ from fold to fold, and a threshold between them would not carry over.
    labels = one_hot(codes[known], own.shape[1]).astype(float)[:, 1:]
    errors = [
        np.average(
            ((proba[known, 1:] - labels) ** 2).sum(axis=1), weights=effective_weights(weight, known)
        )
        for proba in (own, held_out)
    ]
    return model, held_out, own if errors[0] > LITTLE_OVERFIT * errors[1] else held_out


def _class_columns(estimator: Any, classes: Codebook) -> list[int]:
    """Where a fitted classifier's probabilities have each class."""
    theirs, ours = ([*map(label_key, labels)] for labels in (estimator.classes_, classes.labels))
    if set(theirs) != set(ours):
        raise InputError(
            "{setting} was fitted on the classes {fitted}, but y holds {classes}. Give y the same "
            "labels, or pass an unfitted estimator.",
            code="estimator_has_other_classes",
            setting=Argument("estimator"),
            fitted=list(estimator.classes_),
            classes=list(classes.names),
        )
    return [theirs.index(key) for key in ours]


def _fit_weighted(model: Any, X: Any, codes: np.ndarray, weight: np.ndarray | None) -> Any:
    """Fit it, or a `Pipeline`'s last step, with the weights. One that takes none is refused."""
    if weight is None:
        return model.fit(X, codes)
    last, path = model, ""
    while isinstance(last, Pipeline):
        name, last = last.steps[-1]
        path += f"{name}__"
    if not has_fit_parameter(last, "sample_weight"):
        raise InputError(
            "sample_weight is given, but the estimator {name} takes no weights. Use one that does, "
            "pass it already fitted, or leave {setting} out.",
            code="estimator_takes_no_weights",
            name=type(last).__name__,
            setting=Argument("estimator"),
        )
    # A step's argument has this form only without routing, which would need a request instead.
    with config_context(enable_metadata_routing=False):
        return model.fit(X, codes, **{f"{path}sample_weight": weight})
