"""Another library's fair classifier, such as Fairlearn's, behind this project's interface."""

from inspect import Parameter, signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from fair_ssl_pipeline.errors import InputError, Setting
from fair_ssl_pipeline.methods.base import FairEstimator, takes_weights
from fair_ssl_pipeline.methods.heads import check_unfitted, seed_and_recode, settings_named
from fair_ssl_pipeline.sample import Sample

# These take two classes only, and their tags do not say so.
_BINARY_ONLY = ("fairlearn.postprocessing", "fairlearn.reductions")


class Foreign(FairEstimator):
    """Give `estimator` encoded features as float64, class codes from 0, and only labeled rows.

    `CGL` wraps other libraries' estimators in this. The fitted one is `estimator_`.
    """

    _draws_by_content = False  # as in a model that release 1 fitted

    def __init__(self, estimator: Any, random_state: Any = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    @property
    def group_aware(self) -> bool:  # type: ignore[override]
        """Whether the estimator's `predict` takes the group, as `ThresholdOptimizer`'s does."""
        return "sensitive_features" in signature(self.estimator.predict).parameters

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return (rows, classes) probabilities, in the order of `classes_`."""
        return self._call("predict_proba", *self._inputs(X, sensitive_features))

    def __sklearn_tags__(self) -> Tags:
        tags, given = super().__sklearn_tags__(), self.estimator
        own = get_tags(given).classifier_tags if isinstance(given, BaseEstimator) else None
        is_binary = any(each.__module__.startswith(_BINARY_ONLY) for each in type(given).__mro__)
        tags.classifier_tags.multi_class = not is_binary and (own is None or own.multi_class)
        return tags

    def _check_settings(self) -> None:
        arguments = signature(getattr(self.estimator, "fit", lambda: None)).parameters.values()
        if not any(
            each.name == "sensitive_features" or each.kind is Parameter.VAR_KEYWORD
            for each in arguments
        ):
            raise InputError(
                "{setting} must have a fit that takes sensitive_features, and {method} has none. "
                "Use a fair method, such as MFD().",
                code="estimator_takes_no_groups",
                setting=Setting("estimator"),
                method=type(self.estimator).__name__,
            )
        check_unfitted("estimator", self.estimator)

    def _uses(self, weights: str) -> bool:
        # `**kwargs` is not enough: `ThresholdOptimizer` would weigh its scores, but not its rule.
        return takes_weights(self.estimator, weights)

    def _prepare(self, X: Any, y: Any, sensitive_features: Any = None, **weights: Any) -> Sample:  # type: ignore[override]
        self._weights = list(weights)
        return self._labeled_only(super()._prepare(X, y, sensitive_features, **weights))

    def _fit(self, sample: Sample) -> None:
        self.estimator_ = seed_and_recode(
            clone(self.estimator, safe=False), self.seed_, self.outcome_
        )
        self._draws_by_content = True
        # Fairlearn's adversarial method takes its batches in the table's order, so on a sorted
        # table it would end by learning one outcome, or one group.
        if False in settings_named(self.estimator_, "shuffle").values():
            sample = sample.take(np.random.default_rng(self.seed_).permutation(len(sample)))
        weights = {"sample_weight": sample.weight, "fairness_weight": sample.fairness_weight}
        self.estimator_.fit(
            sample.X.astype(float),
            sample.y,
            sensitive_features=self.groups_.decode(sample.s),
            **{name: weights[name].astype(float) for name in self._weights},
        )

    def _decide(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        return np.asarray(self._call("predict", X, s), dtype=int)

    def _call(self, method: str, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        call = getattr(self.estimator_, method)
        offered = {
            "sensitive_features": None if s is None else self.groups_.decode(s),
            "random_state": _RowKeyedRandomState(X, s, self.seed_)
            if self._draws_by_content
            else self.seed_,
        }
        taken = signature(call).parameters
        return call(X.astype(float), **{name: offered[name] for name in offered if name in taken})


class _RowKeyedRandomState(np.random.RandomState):
    """The draws behind Fairlearn's random decisions, each tied to its row and not to its place.

    With a plain seed, sorting the rows would change their decisions, and all rows that are sent
    one at a time would get the same draw. Copies of a row within one call still get one each.
    """

    def __init__(self, X: np.ndarray, s: np.ndarray | None, seed: int) -> None:
        super().__init__(seed)
        rows = pd.DataFrame(X).assign(group=0 if s is None else s, seed=seed)
        content = pd.util.hash_pandas_object(rows, index=False)
        copy = content.groupby(content).cumcount().to_numpy(np.uint64)
        self._draws = pd.util.hash_array(content.to_numpy() + copy) / 2.0**64

    def rand(self, *shape: int) -> Any:
        return self._draws if shape == self._draws.shape else super().rand(*shape)
