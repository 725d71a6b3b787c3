"""CGL: confidence-based group label assignment (Jung, Chun and Moon, CVPR 2022)."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.errors import InputError, Setting, require_choice
from fair_ssl_pipeline.methods.base import FairEstimator, fit_many, read_weights, takes_weights
from fair_ssl_pipeline.methods.cgl.completion import (
    PREDICTING,
    STRATEGIES,
    complete_groups,
    decode_with_blanks,
    encode_known_groups,
    warn_of_thin_intersections,
)
from fair_ssl_pipeline.methods.cgl.foreign import Foreign
from fair_ssl_pipeline.methods.cgl.group_classifier import GroupClassifier
from fair_ssl_pipeline.methods.neural.mfd import MFD
from fair_ssl_pipeline.sample import check_row_order, to_pandas, warn_of

_WEIGHT_ARGUMENTS = {"loss": "sample_weight", "fairness": "fairness_weight"}
_FORWARDED = ("history_", "history_steps_", "stores_rows_")


@dataclass(frozen=True, eq=False)
class _RawData:
    """The training data as it was given: each inner model encodes it in its own way."""

    X: Any
    y: Any
    s: Any
    weights: dict[str, np.ndarray]
    needs_classifier: bool


def _inner_has(method: str) -> Callable[["CGL"], bool]:
    return lambda cgl: hasattr(cgl._inner(), method)


class CGL(FairEstimator):
    """Complete the group column, then train a fair estimator on it.

    A known group is never changed. To decide, a group-aware estimator gets the group classifier's
    likeliest group for a blank; nothing is drawn then.

    Parameters
    ----------
    estimator : estimator or None
        Any classifier whose `fit` takes `sensitive_features`, Fairlearn's included. None is `MFD`.
    strategy : {"threshold", "gini", "pseudo", "random", "known_only"}
        What a row with a blank group gets: the prediction when its confidence reaches τ and a draw
        from P(s | y) otherwise; the prediction, weighted by its Gini purity; the prediction; the
        draw; or nothing, so that the row is left out.
    weight_on : {"loss", "fairness"}
        Whether a Gini weight scales the row's whole loss, or only its fairness term.
    co_teaching : bool
        Train the group classifier by co-teaching.
    group_classifier : GroupClassifier or None
        Its settings. To share one that is already fitted, wrap it in `FrozenEstimator`.
    random_state : int or None
        Seeds the draws, and the two models where they have no seed of their own.

    Attributes
    ----------
    estimator_, group_classifier_
        The fitted models. The second is None when nothing needed it.
    counts_ : dict
        How many rows were known, kept as predicted, drawn, down-weighted and left out.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 5], [8, 0], [9, 5]] * 5, [0, 0, 1, 1] * 5
    >>> s = ["a", "b"] * 6 + [None] * 8
    >>> CGL(random_state=0).fit(X, y, sensitive_features=s).counts_["kept"]
    8
    """

    _needs_every_group = False
    _encodes_all_rows = False
    _model: FairEstimator

    __metadata_request__transform: ClassVar = {"sensitive_features": True}
    __metadata_request__decision_function: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any = None,
        strategy: str = "threshold",
        *,
        weight_on: str = "loss",
        co_teaching: bool = False,
        group_classifier: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.weight_on = weight_on
        self.co_teaching = co_teaching
        self.group_classifier = group_classifier
        self.random_state = random_state

    @property
    def group_aware(self) -> bool:  # type: ignore[override]
        """Whether the fair estimator decides with the group."""
        return self._inner().group_aware

    @property
    def estimator_(self) -> Any:
        """The fitted fair estimator."""
        return self._model.estimator_ if isinstance(self._model, Foreign) else self._model

    def predict(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return each row's decision. A group-aware model accepts blanks in s."""
        return self._call("predict", X, sensitive_features)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return (rows, classes) probabilities, in the order of `classes_`."""
        return self._call("predict_proba", X, sensitive_features)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return the fair estimator's scores."""
        return self._call("decision_function", X, sensitive_features)

    def proba_and_margin(
        self, X: Any, sensitive_features: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the fair estimator's probabilities and margins."""
        return self._call("proba_and_margin", X, sensitive_features)

    @available_if(_inner_has("transform"))
    def transform(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return the fair estimator's representation."""
        return self._call("transform", X, sensitive_features)

    def score(
        self, X: Any, y: Any, sensitive_features: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the fair estimator's score on the rows that have an outcome."""
        return self._call("score", X, sensitive_features, y=y, sample_weight=sample_weight)

    def _call(self, method: str, X: Any, groups: Any, **more: Any) -> Any:
        check_is_fitted(self)
        X = self._screened(X)
        if self.group_aware and groups is not None:
            warn_of(check_row_order(X=X, sensitive_features=groups))
            groups = self.group_classifier_.fill(X, groups)
        return getattr(self._model, method)(X, sensitive_features=groups, **more)

    def _inner(self) -> FairEstimator:
        if self.estimator is None:
            return MFD()
        ours = isinstance(self.estimator, FairEstimator)
        return self.estimator if ours else Foreign(self.estimator)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = get_tags(self._inner()).classifier_tags.multi_class
        return tags

    def _uses(self, weights: str) -> bool:
        return self._inner()._uses(weights)

    def _check_settings(self) -> None:
        require_choice("strategy", self.strategy, STRATEGIES)
        require_choice("weight_on", self.weight_on, _WEIGHT_ARGUMENTS)
        require_choice("co_teaching", self.co_teaching, (False, True))
        self._inner()._check_settings()
        given = MFD() if self.estimator is None else self.estimator
        argument = _WEIGHT_ARGUMENTS[self.weight_on]
        if self.strategy == "gini" and not takes_weights(given, argument):
            raise InputError(
                "strategy='gini' with weight_on={weight_on!r} needs an estimator whose fit uses "
                "{argument}, and {method}'s does not. "
                "Use strategy='threshold', or MFD, FairHSIC or LBC.",
                code="gini_needs_weights",
                weight_on=self.weight_on,
                argument=argument,
                method=type(given).__name__,
            )
        if self.co_teaching and self.strategy not in PREDICTING:
            raise InputError(
                "{setting} trains a group classifier, and strategy={strategy!r} uses none. "
                "Turn {setting} off, or change the strategy.",
                code="co_teaching_unused",
                setting=Setting("co_teaching"),
                strategy=self.strategy,
            )
        frozen = isinstance(self.group_classifier, FrozenEstimator)
        classifier = self.group_classifier.estimator if frozen else self.group_classifier
        if not isinstance(classifier, GroupClassifier | None):
            raise InputError(
                "{setting} must be a GroupClassifier, not {value}.",
                code="not_a_group_classifier",
                setting=Setting("group_classifier"),
                value=repr(classifier),
            )
        if frozen and self.co_teaching and not self.group_classifier.co_teaching:
            raise InputError(
                "{setting} is on, but the frozen group_classifier was fit without.",
                code="frozen_without_co_teaching",
                setting=Setting("co_teaching"),
            )

    def _passes_rows_on(self) -> bool:
        return False  # `_screened` has the columns that are left out hold a constant.

    def _screened(self, X: Any) -> Any:
        return self.encoder_.align(X) if self.encoder_.left_out_ else X

    def _read(self, y: Any, sensitive_features: Any, options: dict[str, Any]) -> tuple[Any, Any]:
        y = self._inner()._read(y, None, {})[0]
        frozen = self.group_classifier
        if isinstance(frozen, FrozenEstimator) and isinstance(frozen.estimator, GroupClassifier):
            return y, frozen.estimator._matched(sensitive_features)
        return y, super()._read(None, sensitive_features, options)[1]

    def _prepare(self, X: Any, y: Any, sensitive_features: Any = None, **given: Any) -> Any:  # type: ignore[override]
        sample = super()._prepare(X, y, sensitive_features, **given)
        if sample.n_classes > 2 and not get_tags(self).classifier_tags.multi_class:
            raise InputError(
                "This {method} takes two classes only, but y holds {classes}. "
                "Use MFD or FairHSIC, or merge the classes.",
                code="estimator_needs_two_classes",
                method=type(self.estimator).__name__,
                classes=self.outcome_.names,
            )
        encode_known_groups([None] if sensitive_features is None else sensitive_features)
        predicts = self.strategy in PREDICTING and not sample.grouped.all()
        if not (predicts or self.group_aware):  # Otherwise the group classifier says it.
            warn_of_thin_intersections(sensitive_features)
        weights = {name: read_weights(each, len(sample), name) for name, each in given.items()}
        X, y, s = map(_by_position, (self._screened(to_pandas(X)), y, sensitive_features))
        return _RawData(X, y, s, weights, needs_classifier=predicts or self.group_aware)

    def _stack_key(self, sample: Any) -> Hashable:
        return None  # `fit_many` sorts the group classifiers, and then the estimators, into stacks.

    @classmethod
    def _fit_stack(cls, estimators: Sequence[Self], samples: Sequence[Any]) -> None:
        members = list(zip(estimators, samples, strict=True))
        classifiers, known = [], []
        for cgl, rows in members:
            cgl.group_classifier_ = None
            if isinstance(cgl.group_classifier, FrozenEstimator):
                cgl.group_classifier_ = cgl.group_classifier.estimator
            elif rows.needs_classifier:
                cgl.group_classifier_ = cgl._seeded(cgl.group_classifier or GroupClassifier())
                cgl.group_classifier_.co_teaching |= cgl.co_teaching
                classifiers.append(cgl.group_classifier_)
                known.append((rows.X, rows.s, None))
        fit_many(classifiers, known)

        completed = [cgl._complete(rows) for cgl, rows in members]
        fitted = fit_many([cgl._seeded(cgl._inner()) for cgl in estimators], completed)
        for cgl, estimator in zip(estimators, fitted, strict=True):
            cgl._model, cgl.classes_ = estimator, estimator.classes_
            for name in _FORWARDED:
                cgl.__dict__.pop(name, None)
                if hasattr(estimator, name):
                    setattr(cgl, name, getattr(estimator, name))

    def _seeded(self, estimator: Any) -> Any:
        """An unfitted copy, which takes this model's seed unless it has its own."""
        copy = clone(estimator)
        if copy.random_state is None:
            own = isinstance(self.random_state, int)
            copy.set_params(random_state=self.random_state if own else self.seed_)
        return copy

    def _complete(self, rows: _RawData) -> tuple[Any, ...]:
        """The fair estimator's training data."""
        # A draw from P(s | y) carries y, which a model with s among its inputs would learn to read.
        y = None if self.group_aware else rows.y
        completion = complete_groups(
            rows.X, y, rows.s, self.group_classifier_, self.strategy, self.random_state
        )
        self.counts_ = completion.counts
        weights = dict(rows.weights)
        if self.strategy == "gini":
            name = _WEIGHT_ARGUMENTS[self.weight_on]
            weights[name] = weights.get(name, 1) * completion.weight
        if not completion.counts["left_out"]:
            shared = {} if self.encoder_.left_out_ else {"encoder": self.encoder_}
            return rows.X, rows.y, completion.groups, weights | shared
        known = np.flatnonzero(completion.groups.notna())
        outcomes = decode_with_blanks(self.outcome_, self.outcome_.encode(rows.y, "y")[known])
        X, groups = _safe_indexing(rows.X, known), completion.groups.iloc[known]
        return X, outcomes, groups, {name: each[known] for name, each in weights.items()}


def _by_position(values: Any) -> Any:
    """Drop an index, which has been checked by now and which the completed groups lack."""
    if isinstance(values, dict):
        return {name: _by_position(column) for name, column in values.items()}
    return values.reset_index(drop=True) if isinstance(values, pd.DataFrame | pd.Series) else values
