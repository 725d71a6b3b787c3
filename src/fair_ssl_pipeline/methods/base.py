"""What every method shares: validation, encoding, weights, labels in and out, and `fit_many`."""

import warnings
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence, Sized
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.data.arguments import (
    KnownGroups,
    fitted_groups,
    named_groups,
    read_group_argument,
    read_label_argument,
)
from fair_ssl_pipeline.data.encoder import TableEncoder, as_table
from fair_ssl_pipeline.errors import InputError, listing, require_choice, warn
from fair_ssl_pipeline.methods import privacy, screening
from fair_ssl_pipeline.methods.privacy import as_pooled, pool_groups
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    GroupColumn,
    Sample,
    as_column,
    check_row_order,
    encode_groups,
    encode_outcome,
    intersect,
    is_typed,
    match_sensitive,
    one_hot,
    sensitive_columns,
    sensitive_names,
    to_pandas,
    warn_of,
)

_METHODS_THAT_USE = {
    "sample_weight": "FairClassifier, MFD, FairHSIC or LBC",
    "fairness_weight": "MFD, FairHSIC or LBC",
}


class FairEstimator(ClassifierMixin, BaseEstimator):
    """Base of every method.

    A subclass stores its settings in `__init__` and supplies `_fit` and `_proba`, which see only
    encoded arrays. One that can train many models at once supplies `_stack_key` and `_fit_stack`
    in place of `_fit`. One that uses `sample.weight` sets `_takes_weights`; the others refuse
    weights.
    """

    _scaling: ClassVar[str] = "standard"
    _needs_every_group: ClassVar[bool] = True
    _takes_weights: ClassVar[bool] = False
    _encodes_all_rows: ClassVar[bool] = True  # or else the sample's X has no columns

    _sensitive_names: list[str] | None = None
    # Of features that came from Python. A workspace keeps its own with the registered model.
    profile_: dict[str, Any] | None = None
    group_aware: bool = False
    random_state: Any = None
    _encoding_plan: tuple[Any, ...]  # from `fit_many`, for `_encode`
    _failure: InputError  # Set by a fit that failed without stopping the rest of its stack.

    # With metadata routing on, the group reaches these methods with no `set_*_request` call.
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "sample_weight": True}
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__predict_proba: ClassVar = {"sensitive_features": True}
    __metadata_request__score: ClassVar = {"sensitive_features": True, "sample_weight": True}

    def fit(
        self, X: Any, y: Any, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Fit on X (rows, columns), y (rows,) and one or several sensitive columns.

        X may hold strings, dates and blanks. None, NaN and `pd.NA` in y mean unlabeled.
        A method that cannot use `sample_weight` (rows,) refuses it.
        """
        return fit_many([self], [(X, y, sensitive_features, {"sample_weight": sample_weight})])[0]

    def predict(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return each row's decision, in the labels of y. Only a group-aware model needs s."""
        decisions = self._decide(*self._inputs(X, sensitive_features))
        return self.outcome_.decode(decisions)

    def predict_proba(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return (rows, classes) probabilities, in the order of `classes_`."""
        return self._proba(*self._inputs(X, sensitive_features))

    def proba_and_margin(
        self, X: Any, sensitive_features: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `predict_proba`, and (rows,) margins: above 0 decides the last class."""
        proba = self.predict_proba(X, sensitive_features).astype(float)
        return proba, (proba[:, -1] - proba[:, :-1].max(axis=1)) / 2

    def score(
        self, X: Any, y: Any, sensitive_features: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the MCC (or the method's own objective) on the rows that have an outcome."""
        decisions = self._decide(*self._inputs(X, sensitive_features))
        truth = self._outcomes(y)
        require_rows(len(decisions), y=truth)
        warn_of(check_row_order(X=X, y=y, sample_weight=sample_weight))
        if sample_weight is not None:
            sample_weight = read_weights(sample_weight, len(truth))
        ungrouped = np.full(len(truth), UNKNOWN)
        counts = metrics.count(ungrouped, truth, decisions, 0, len(self.outcome_), sample_weight)
        return metrics.OBJECTIVES[getattr(self, "objective", "mcc")](counts)

    def _check_settings(self) -> None:
        """Refuse bad settings, before any data is touched."""

    def _uses(self, weights: str) -> bool:
        """Whether the method uses these weights: by its flag, or by naming them in its own fit."""
        has_own_fit = type(self).fit is not FairEstimator.fit
        flagged = self._takes_weights and weights == "sample_weight"
        return flagged or (has_own_fit and has_fit_parameter(self, weights))

    def _read(self, y: Any, sensitive_features: Any, options: dict[str, Any]) -> tuple[Any, Any]:
        """The outcomes and the groups of a fit, with their text read as a file's is."""
        order: Any = getattr(self, "order", None)
        named = [getattr(self, "pos_label", None), *(order if np.ndim(order) == 1 else ())]
        y, notes = read_label_argument(y, "y", [each for each in named if isinstance(each, str)])
        # A method that refuses blank groups can still serve those who answered "unknown".
        groups, said = read_group_argument(
            sensitive_features,
            named_groups(options.get("group_proba")),
            keeps_answers=self._needs_every_group,
        )
        warn_of(notes + said)
        return y, groups

    def _outcomes(self, y: Any) -> np.ndarray:
        """The codes of further outcomes, however they spell the fit's labels."""
        return self.outcome_.encode(read_label_argument(y, "y", list(self.outcome_.labels))[0], "y")

    def _matched(self, sensitive_features: Any) -> Any:
        """The sensitive columns of further rows, named and spelled as in the fit."""
        matched = match_sensitive(sensitive_features, self._sensitive_names)
        if matched is None or is_typed(matched):
            return matched
        return read_group_argument(matched, self._known_groups(len(sensitive_columns(matched))))[0]

    def _known_groups(self, columns: int) -> KnownGroups:
        return fitted_groups(self.groups_, columns)

    def _pooled(self, sensitive_features: Any, options: dict[str, Any]) -> Any:
        """The groups as the fit may name them."""
        return pool_groups(sensitive_features, options.get("group_proba"))

    def _fit(self, sample: Sample) -> None:
        raise NotImplementedError

    def _stack_key(self, sample: Sample) -> Hashable:
        """Estimators of one class with equal keys go to `_fit_stack` together."""
        return id(self)

    @classmethod
    def _fit_stack(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        for estimator, sample in zip(estimators, samples, strict=True):
            estimator._fit(sample)

    def _proba(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        """(rows, classes) from encoded rows; s holds group codes when `group_aware`."""
        raise NotImplementedError

    def _decide(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        return self._proba(X, s).argmax(axis=1)

    def _features(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        """X, with one-hot s after it when the model decides with the group."""
        if s is None or not self.group_aware:
            return X
        return np.hstack([X, one_hot(s, len(self.groups_))])

    def _labeled_only(self, sample: Sample) -> Sample:
        """The rows with an outcome, for a method that can use no others."""
        if sample.labeled.all():
            return sample
        warn(
            "{method} trains on the {labeled:,} rows with an outcome and leaves out the "
            "{unlabeled:,} without.",
            code="unlabeled_rows_left_out",
            method=type(self).__name__,
            labeled=int(sample.labeled.sum()),
            unlabeled=int((~sample.labeled).sum()),
        )
        return sample.take(sample.labeled)

    def _prepare(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        fairness_weight: Any = None,
    ) -> Sample:
        """Validate once, and learn the encoder, the codebooks and the seed."""
        self._fitted = False
        self._check_settings()
        if y is None:
            raise InputError(
                "{method} requires y to be passed, but the target y is None.",
                code="y_missing",
                method=type(self).__name__,
            )
        for name in ("feature_names_in_", "stores_rows_"):
            self.__dict__.pop(name, None)
        encoded = self._encode(X)
        rows = len(encoded)
        y, sensitive_features = to_pandas(y), to_pandas(sensitive_features)
        self._sensitive_names = sensitive_names(sensitive_features)
        self.outcome_, outcomes = encode_outcome(y)
        if getattr(y, "ndim", 1) == 2:  # In scikit-learn's words, which its checks look for.
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        self.groups_, groups = encode_groups(
            np.full(rows, np.nan) if sensitive_features is None else sensitive_features
        )
        require_rows(rows, y=outcomes, sensitive_features=groups)
        if len(self.outcome_) < 2:
            found = f"one class, {listing(self.outcome_.names)}" if len(self.outcome_) else "none"
            raise InputError(
                "y needs labeled rows of two classes, but has {found}. Label more.",
                code="too_few_classes",
                found=found,
            )
        if self._needs_every_group:
            self._require_every_group(groups)
        self.classes_ = self.outcome_.labels
        self.seed_ = int(check_random_state(self.random_state).randint(2**31 - 1))
        weight = read_weights(sample_weight, rows).astype(np.float32)
        if len(np.unique(outcomes[(outcomes != UNKNOWN) & (weight > 0)])) < 2:
            raise InputError(
                "sample_weight must be above 0 for labeled rows of two classes.",
                code="too_few_weighted_classes",
            )
        return Sample(
            encoded,
            outcomes,
            [GroupColumn("group", self.groups_.names, groups)],
            len(self.outcome_),
            weight,
            read_weights(fairness_weight, rows, "fairness_weight").astype(np.float32),
        )

    def _copies_of_groups(self, X: Any, sensitive_features: Any) -> list[str]:
        """The columns of X that are the group, unless this model may read that."""
        if self.group_aware or sensitive_features is None or is_typed(X):
            return []
        copies = screening.copies_of_groups(as_table(to_pandas(X)), to_pandas(sensitive_features))
        seen = "{columns} in X follows from the group alone, and this model decides without that. "
        if copies and self._passes_rows_on():
            raise InputError(seen + "Drop it from X.", code="group_in_features", columns=copies)
        if copies:
            warn(seen + "It is left out.", code="group_in_features", columns=copies)
        return copies

    def _passes_rows_on(self) -> bool:
        """Whether another estimator may be handed X as it is."""
        return any(hasattr(each, "fit") for each in self.get_params(deep=False).values())

    def _checked(self, X: Any) -> Any:
        """The rows to decide on, with a warning of whatever in them is unlike the training rows."""
        check_is_fitted(self)
        if self.profile_ is None or is_typed(X):
            return X
        table = self.encoder_.align(X := to_pandas(X))
        if hasattr(self, "feature_names_in_") and not hasattr(X, "columns"):
            warn(
                "X has no column names, so its columns are taken to be {columns}, in that order.",
                code="columns_by_position",
                columns=list(self.encoder_.kinds_),
            )
        screening.warn_of_mismatch(self.profile_, self.encoder_, table)
        return table

    def _encode(self, X: Any) -> np.ndarray:
        """Set `encoder_` and `profile_`, and return the sample's X."""
        encodings, left_out, given = self.__dict__.pop("_encoding_plan", ({}, [], None))
        # Members of a stack often share their rows. X is kept, so that its id is not used again.
        if (key := (id(X), self._scaling, self._encodes_all_rows, *left_out)) not in encodings:
            if given is not None and not left_out:
                encoder = given.rescaled(self._scaling, X)
            else:
                encoder = TableEncoder(self._scaling).leaving_out(left_out).fit(X)
            table = encoder.set_output(transform="default").align(X)
            profile = None if is_typed(X) else screening.profile_of(encoder, table)
            encoded = np.empty((len(table), 0), dtype=np.float32)
            encoded = encoder.transform(table) if self._encodes_all_rows else encoded
            encodings[key] = X, encoder, profile, encoded
        _, self.encoder_, self.profile_, encoded = encodings[key]
        return encoded.copy()  # A user's own method may change it.

    def _note_stored_rows(self, X: Any) -> None:
        """Set `stores_rows_` when a model that the user supplied keeps rows, or rare text."""
        if not FairEstimator._passes_rows_on(self):
            return
        columns = privacy.columns_with_stored_text(self, to_pandas(X))
        self.stores_rows_ = bool(
            columns or getattr(self, "stores_rows_", False) or privacy.stores_rows(self)
        )
        if columns:
            warn(
                "The fitted estimator holds values of {columns} that fewer than five rows have. "
                "Before you share it, encode with TableEncoder, which keeps none.",
                code="estimator_stores_rare_values",
                columns=columns,
            )

    def _require_every_group(self, groups: np.ndarray) -> None:
        method, blanks = type(self).__name__, int((groups == UNKNOWN).sum())
        if blanks == len(groups):
            raise InputError(
                "{method} needs each row's group, and none is known. Pass sensitive_features; "
                "CGL({method}()) can fill the blanks once some rows have one.",
                code="no_known_group",
                method=method,
            )
        if blanks:
            raise InputError(
                "{method} needs each row's group, but {blanks:,} of {rows:,} are blank. "
                "Use CGL({method}()), which fills them, or FairClassifier.",
                code="blank_groups",
                method=method,
                blanks=blanks,
                rows=len(groups),
            )
        if len(self.groups_) < 2:
            raise InputError(
                "Fairness needs two groups, but every row is in {groups}.",
                code="too_few_groups",
                groups=self.groups_.names,
            )

    def _inputs(self, X: Any, sensitive_features: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """Encode rows to decide on. The groups are None unless the model is group-aware."""
        table = self._checked(X)
        encoded = self.encoder_.transform(table)
        if not self.group_aware:
            return encoded, None
        if sensitive_features is None:
            raise InputError(
                "This model is group-aware: pass sensitive_features to decide.",
                code="groups_needed_to_decide",
            )
        warn_of(check_row_order(X=X, sensitive_features=sensitive_features))
        pooled = as_pooled(self.groups_, intersect(self._matched(sensitive_features)))
        groups = self.groups_.encode(pooled, "sensitive_features")
        require_rows(len(encoded), sensitive_features=groups)
        if self._needs_every_group and (groups == UNKNOWN).any():
            raise InputError(
                "This model is group-aware, but {blanks:,} rows have no group. "
                "CGL({method}(...)) fills them.",
                code="blank_groups_to_decide",
                method=type(self).__name__,
                blanks=int((groups == UNKNOWN).sum()),
            )
        return encoded, groups

    @property
    def used_features_(self) -> list[str]:
        """The columns that can change a decision."""
        return [name for name in self.encoder_.kinds_ if name not in self.encoder_.left_out_]

    @property
    def n_features_in_(self) -> int:
        """The number of raw columns in the fit."""
        return self.encoder_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The raw columns' names, when the fit received a DataFrame."""
        if "feature_names_in_" in self.__dict__:
            return self.__dict__["feature_names_in_"]
        return self.encoder_.feature_names_in_

    @feature_names_in_.setter
    def feature_names_in_(self, names: np.ndarray) -> None:
        # SHAP sets this on a shallow copy, which shares its encoder with the original.
        self.__dict__["feature_names_in_"] = names

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted", False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


def fit_many(estimators: Sequence[Any], datasets: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Fit each estimator on its `(X, y, s)`, training compatible networks as one stack.

    A fourth item, a dict, holds further arguments of `fit`, such as `sample_weight`, or an
    `encoder` that is already fitted to X. The estimators are fitted in place and returned. Each
    matches its own `fit`, up to rounding. When a network diverges, the others are fitted before
    the error is raised.
    """
    estimators, datasets = list(estimators), list(datasets)
    if len(estimators) != len(datasets):
        raise InputError(
            "fit_many got {estimators} estimators for {datasets} datasets.",
            code="dataset_count_mismatch",
            estimators=len(estimators),
            datasets=len(datasets),
        )
    if len({id(estimator) for estimator in estimators}) < len(estimators):
        raise InputError(
            "fit_many got the same estimator twice. Use sklearn.base.clone.",
            code="repeated_estimator",
        )
    stacks, failures, encodings = defaultdict(list), [], dict[Hashable, Any]()
    for estimator, (X, y, s, *more) in zip(estimators, datasets, strict=True):
        options = dict(more[0]) if more else {}
        encoder = options.pop("encoder", None)
        warn_of(check_row_order(X=X, y=y, sensitive_features=s, **options))
        if isinstance(estimator, FairEstimator):
            y, s = estimator._read(y, s, options)
            estimator._encoding_plan = encodings, estimator._copies_of_groups(X, s), encoder
            s = estimator._pooled(s, options)
            try:
                sample = estimator._prepare(X, y, s, **_usable_options(estimator, options))
            finally:  # It holds rows, which a refused fit must not leave behind.
                estimator.__dict__.pop("_encoding_plan", None)
            stacks[type(estimator), estimator._stack_key(sample)].append((estimator, sample))
        else:
            estimator.fit(X, y, sensitive_features=s, **options)
    for (method, _), members in stacks.items():
        method._fit_stack(*zip(*members, strict=True))
        for estimator, _ in members:
            failure = estimator.__dict__.pop("_failure", None)
            estimator._fitted = failure is None
            if failure is not None:
                failures.append(failure)
    for estimator, (X, *_) in zip(estimators, datasets, strict=True):
        if isinstance(estimator, FairEstimator) and estimator._fitted:
            estimator._note_stored_rows(X)
    if failures:
        raise failures[0]
    return estimators


def require_rows(rows: int, **columns: Sized) -> None:
    """Refuse a column that is not as long as X, which has so many `rows`."""
    for name, column in columns.items():
        if len(column) != rows:
            raise InputError(
                "X has {rows:,} rows, but {name} has {length:,}.",
                code="row_count_mismatch",
                rows=rows,
                name=name,
                length=len(column),
            )


def read_weights(given: Any, rows: int, name: str = "sample_weight") -> np.ndarray:
    """Return one checked weight for each row; ones when none are given."""
    if given is None:
        return np.ones(rows)
    column = as_column(given, name)
    try:
        weights = column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            "{name} must hold numbers: {reason}.",
            code="weights_not_numbers",
            name=name,
            reason=str(error),
        ) from error
    if weights.shape != (rows,):
        raise InputError(
            "{name} needs the shape ({rows},), but has {shape}.",
            code="weights_shape",
            name=name,
            rows=rows,
            shape=weights.shape,
        )
    if not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise InputError(
            "{name} must be finite, not negative, and not all zero.",
            code="weights_out_of_range",
            name=name,
        )
    return weights


def takes_weights(estimator: Any, weights: str = "sample_weight") -> bool:
    """Whether this estimator's `fit`, ours or another library's, uses such weights."""
    if hasattr(type(estimator), "_uses"):
        return estimator._uses(weights)
    return has_fit_parameter(estimator, weights)


def _usable_options(estimator: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """The further arguments of a fit. Weights that it cannot use are refused, unless all equal."""
    usable = dict(options)
    for name, methods in _METHODS_THAT_USE.items():
        if (given := usable.pop(name, None)) is None:
            continue
        if takes_weights(estimator, name):
            usable[name] = given
        elif np.ptp(read_weights(given, len(as_column(given, name)), name)):
            inner = getattr(estimator, "estimator", None)
            wrapped = "" if inner is None else f"({type(inner).__name__})"
            raise InputError(
                "{method} cannot use {name}. Leave it out, or use {methods}.",
                code="weights_unsupported",
                method=type(estimator).__name__ + wrapped,
                name=name,
                methods=methods,
            )
    return usable


def preset_settings(model: Any, presets: Mapping[str, Any]) -> Any:
    """The model's preset, a dataclass, with each setting that the model gives itself."""
    require_choice("preset", model.preset, presets)
    preset = presets[model.preset]
    given = {field.name: getattr(model, field.name, None) for field in fields(preset)}
    return replace(preset, **{name: value for name, value in given.items() if value is not None})
