"""What FairClassifier accepts. Everything else is refused here, before any work."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from fair_ssl_pipeline import metrics
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.errors import InputError, listing, require_choice, require_number
from fair_ssl_pipeline.methods.fair_classifier.columns import read_columns
from fair_ssl_pipeline.methods.fair_classifier.incumbent import read_incumbent
from fair_ssl_pipeline.methods.fair_classifier.showing import ShownRules
from fair_ssl_pipeline.methods.fair_classifier.table import Table
from fair_ssl_pipeline.methods.fair_classifier.tolerance import Audit
from fair_ssl_pipeline.requirement import MAX_CLASSES, Requirement
from fair_ssl_pipeline.sample import (
    Codebook,
    Sample,
    doubtful_labels,
    intersect,
    label_key,
    sensitive_columns,
    sensitive_names,
    warn_of,
)


class CheckedInputs(ShownRules):
    """Turns the settings and the arguments of a fit into a `Table` and an `Audit`."""

    estimator: Any
    min_group_size: int | None
    pos_label: Any
    # A model that release 1 stored lacks these.
    max_gap: float | None = 0.05
    intersections: bool = True

    def _requirement(self, audit: Requirement | None = None) -> Requirement:
        """This model's limits, as the audit will judge them."""
        require_choice("constraint", self.constraint, metrics.CONSTRAINTS)
        has_no_gap = self.tolerance == "auto" and self.max_gap is None
        return replace(
            audit or Requirement(),
            constraint="demographic_parity" if has_no_gap else self.constraint,
            max_gap=self.max_gap,
            min_ratio=self.min_ratio,
        )

    def _check_settings(self) -> None:
        self._requirement()
        self._goal()
        # It checks that `order` is a list of labels, and agrees with `pos_label`.
        if len(Requirement(pos_label=self.pos_label, order=self.order).order or ()) > 2:
            self._require_two(list(self.order))
        require_choice("group_aware", self.group_aware, (False, True))
        require_choice("intersections", self.intersections, (False, True))
        if isinstance(self.tolerance, str) and self.tolerance != "auto":
            raise InputError(
                f"tolerance must be a number from 0 to 1 or 'auto', not {self.tolerance!r}."
            )
        if self.tolerance != "auto":
            require_number("tolerance", self.tolerance, 0, 1)
        if self.min_group_size is not None:
            require_number("min_group_size", self.min_group_size, 1, whole=True)
        if self.estimator is not None and not hasattr(self.estimator, "predict_proba"):
            raise InputError(
                f"estimator must be a classifier with predict_proba, not {self.estimator!r}. "
                "CalibratedClassifierCV adds that method to a classifier without it."
            )

    def _needs_two(self) -> str | None:
        """The setting, if any, that rules out three or more classes."""
        if self.constraint != "demographic_parity":
            return f"under {self.constraint}"
        if self.min_ratio is not None and self.order is None:
            return "with min_ratio and no order"
        sided = ("pos_label", "cost_ratio", "min_recall", "selection_rate")
        return next((f"with {name}" for name in sided if getattr(self, name) is not None), None)

    def _require_two(self, classes: list[Any], reason: str | None = None) -> None:
        if reason := self._needs_two() or reason:
            raise InputError(  # Its first words are those that scikit-learn's checks look for.
                f"Only binary classification is supported {reason}, but there are {len(classes)} "
                f"classes: {listing(classes)}. Merge them into two, blank the unknown ones, or "
                "use FairClassifier without that."
            )

    def _check_classes(self, sample: Sample, has_incumbent: bool) -> None:
        """Settle which class is favourable, or how three or more are counted."""
        names, keys = self.outcome_.names, list(map(label_key, self.classes_))
        order = keys if self.order is None else list(map(label_key, self.order))
        if unlisted := [name for name, key in zip(names, keys, strict=True) if key not in order]:
            raise InputError(
                f"y holds {listing(unlisted)}, which order lacks. List every label, worst first."
            )
        if "-1" in order and "-1" not in keys and -1 in list(self.order):
            raise InputError("order lists -1, which in y means a blank. Add 1 to every label.")
        if unseen := [key for key in order if key not in keys]:
            warn_of(
                [f"order lists {listing(unseen)}, which no labeled row has, so nobody gets it."]
            )
        ranks = np.argsort(np.argsort([order.index(key) for key in keys]))
        if len(names) == 2:
            goal = (self.selection_rate, self.cost_ratio, self.min_recall)
            is_named = any(each is not None for each in (self.pos_label, self.min_ratio, *goal))
            is_named |= has_incumbent or self.constraint == "equal_opportunity"
            self.positive_, self.counted_ = int(ranks.argmax()), None
            if is_named and self.order is None:
                self.positive_ = self.outcome_.positive(self.pos_label)
            return
        self._require_two(names, "with an incumbent" if has_incumbent else None)
        if len(names) > MAX_CLASSES:
            raise InputError(
                f"y holds {len(names):,} classes; the limit is {MAX_CLASSES}. Cut it into bands."
            )
        if len(np.unique(sample.y[sample.labeled & (sample.weight > 0)])) < len(names):
            raise InputError("sample_weight must be above 0 for some labeled row of each class.")
        at_least = ranks[:, None] >= np.arange(1, len(names))
        self.counted_ = np.eye(len(names)) if self.order is None else at_least.astype(float)
        self.positive_ = 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._needs_two() is None
        return tags

    def _pooled(self, sensitive_features: Any, options: dict[str, Any]) -> Any:
        wants_small = self.min_group_size in range(MIN_HOLDERS)
        return sensitive_features if wants_small else super()._pooled(sensitive_features, options)

    def _fit_encoder(self, X: Any) -> np.ndarray:
        """No columns yet: the `Table` encodes the rows that it keeps."""
        return np.empty((len(self.encoder_.fit(X).align(X)), 0), dtype=np.float32)

    def _prepare(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        group_proba: Any = None,
        incumbent: Any = None,
        audit_share: float = 1.0,
        requirement: Requirement | None = None,
        max_tolerance: float | None = None,
    ) -> Sample:
        """Validate. The last three options of `fit_many` tell "auto" of the audit to come.

        They are its rows over the training rows, how it judges, and a cap on the choice.
        """
        given = {} if sensitive_features is None else sensitive_columns(sensitive_features)
        # The base limits the number of intersections, of which only the large ones count here.
        sample = super()._prepare(
            X, y, None if len(given) > 1 else sensitive_features, sample_weight
        )
        columns = read_columns(sensitive_features, group_proba, len(sample))
        if len(given) > 1:
            warn_of(doubtful_labels(sensitive_features=sensitive_features))
            self._sensitive_names = sensitive_names(sensitive_features)
            self.groups_ = Codebook.fit(intersect(given), "sensitive_features")
        self._check_classes(sample, incumbent is not None)
        require_number("audit_share", audit_share)
        if max_tolerance is not None:
            require_number("max_tolerance", max_tolerance, 0, 1)

        if incumbent is not None:
            incumbent = read_incumbent(incumbent, len(sample), self.outcome_, self.positive_)
        requirement = self._requirement(requirement)
        # A user's own estimator may take no weights, and is left every row.
        needs = replace(requirement, judge_intersections=self.intersections)
        table = Table.of(
            X,
            self.encoder_,
            sample,
            columns,
            self.outcome_,
            self.positive_,
            self.seed_,
            incumbent,
            needs if self.estimator is None else None,
        )
        table = replace(table, counted=self.counted_)
        has_blanks = table.has_blanks(requirement.needs_outcome)
        audit = Audit(requirement, audit_share, has_blanks, max_tolerance)
        self._pending = table, len(given), audit
        return sample
