"""What FairClassifier and FairScorecard share: a fair problem, and a rule for each tolerance."""

from copy import copy
from dataclasses import asdict, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import OPERATING_POINT, Goal
from fair_ssl_pipeline.core.intervals import FOUR_FIFTHS
from fair_ssl_pipeline.core.measure import MAX_CLASSES
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.arguments import KnownGroups
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.errors import (
    Argument,
    InputError,
    listing,
    require_choice,
    require_number,
    warn,
)
from fair_ssl_pipeline.methods.base import FairEstimator, fit_many, read_weights
from fair_ssl_pipeline.methods.fair_classifier.columns import read_columns
from fair_ssl_pipeline.methods.fair_classifier.groupings import Groupings
from fair_ssl_pipeline.methods.fair_classifier.incumbent import read_incumbent
from fair_ssl_pipeline.methods.fair_classifier.outcome import OutcomeFit, fit_outcome
from fair_ssl_pipeline.methods.fair_classifier.problem import Aim, FairProblem
from fair_ssl_pipeline.methods.fair_classifier.table import TrainingTable
from fair_ssl_pipeline.methods.fair_classifier.tolerance import PlannedAudit, TolerancePath
from fair_ssl_pipeline.methods.fair_classifier.training import Training
from fair_ssl_pipeline.methods.privacy import stores_rows
from fair_ssl_pipeline.sample import (
    Codebook,
    Sample,
    check_row_order,
    intersect,
    label_key,
    sensitive_columns,
    sensitive_names,
    warn_of,
)


class ConstrainedClassifier(FairEstimator):
    """Checks the inputs, poses the `FairProblem`, and decides by the rule in force.

    A subclass's `_fit` takes the result of `_fit_models`, poses its problem with a solver, and
    solves it along `_plan_path`. It supplies `_inputs`, `_probability` and `_margins` to score
    rows. The fitted attributes are a stored format.
    """

    _needs_every_group = False
    _takes_weights = True
    _encodes_all_rows = False  # The `TrainingTable` encodes the rows that it keeps.
    __metadata_request__fit: ClassVar = {"group_proba": True, "incumbent": True}
    __metadata_request__decision_function: ClassVar = {"sensitive_features": True}

    constraint: str
    tolerance: float | str
    objective: str
    selection_rate: float | None
    min_group_size: int | None
    pos_label: Any
    positive_: int
    tolerance_: float
    tolerances_: list[float]
    groupings_: Groupings
    rules_: list[Any]  # one for each tolerance
    # A scorecard, or a model that release 1 stored, lacks some of these.
    estimator: Any = None
    order: Any = None
    max_gap: float | None = Requirement.max_gap
    min_ratio: float | None = None
    cost_ratio: float | None = None
    min_recall: float | None = None
    max_gini_loss: float | None = None
    intersections: bool | None = True
    counted_: np.ndarray | None = None  # as `FairProblem` has it; None with two classes
    pass_chance_: float | None = None
    one_sided_: bool = False

    def fit(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        incumbent: Any = None,
        group_proba: Any = None,
    ) -> Self:
        """Fit on X (rows, columns), y (rows,) and one or several sensitive columns.

        None, NaN and `pd.NA` mean unknown. `group_proba` is a DataFrame of probabilities with a
        column for each group, or a dict of them by sensitive column. `incumbent` (rows,) is the
        score in use today, higher where more favourable, or its decisions. It is learned from
        when only the rows that it approved have an outcome. Only the fit needs either.
        """
        options = {
            "sample_weight": sample_weight,
            "incumbent": incumbent,
            "group_proba": group_proba,
        }
        return fit_many([self], [(X, y, sensitive_features, options)])[0]

    def decision_function(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return (rows,) margins to the fair threshold: above 0 decides `classes_[1]`.

        With three or more classes, return (rows, classes) scores, of which the highest decides.
        """
        margin = self._scored(X, sensitive_features)[1]
        return margin if self.positive_ else -margin

    def proba_and_margin(
        self, X: Any, sensitive_features: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the last two results of `decide`."""
        return self.decide(X, sensitive_features)[1:]

    def decide(
        self, X: Any, sensitive_features: Any = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `predict`, `predict_proba` and (rows,) margins, in the time of one.

        The margin is `decision_function`, or with three or more classes the lead of the class that
        is decided over the next.
        """
        probability, margin = self._scored(X, sensitive_features)
        decisions = self.outcome_.decode(self._codes(margin))
        if self.counted_ is not None:
            margin = np.diff(np.sort(margin)[:, -2:])[:, 0]
        return decisions, self._by_class(probability), margin if self.positive_ else -margin

    def predict_by_tolerance(
        self, X: Any, sensitive_features: Any = None
    ) -> dict[float, np.ndarray]:
        """Return `predict` at each of `tolerances_`, in about the time of one."""
        rows, s = self._inputs(X, sensitive_features)
        margins = self._margins(rows, s, self._probability(rows, s), self.tolerances_)
        decisions = [self.outcome_.decode(self._codes(margin)) for margin in margins]
        return dict(zip(self.tolerances_, decisions, strict=True))

    def with_tolerance(self, tolerance: float) -> Self:
        """Return this model at another of its `tolerances_`, with no refit; 1 is unconstrained.

        The others keep `min_ratio`, and so does 1 where the fit itself asked for it.
        """
        check_is_fitted(self)
        if tolerance not in self.tolerances_:
            raise InputError(
                "The fit holds rules for the tolerances {stored_tolerances}, not {value!r}. Pick "
                "one, or set {setting} and fit again.",
                code="tolerance_not_stored",
                stored_tolerances=listing(self.tolerances_, 9),
                value=tolerance,
                setting=Argument("tolerance"),
            )
        other = copy(self)
        other.tolerance = other.tolerance_ = tolerance
        if tolerance != self.tolerance_:
            other.pass_chance_ = None
        if tolerance == 1 and other.rule_.ratio is None:
            other.min_ratio = None
        return other

    @property
    def rule_(self) -> Any:
        """The rule in force."""
        check_is_fitted(self)
        return self.rules_[self.tolerances_.index(self.tolerance_)]

    @property
    def small_groups_(self) -> list[str]:
        """The groups with too few known rows to bend the rule."""
        return self.groupings_.small

    def score(
        self, X: Any, y: Any, sensitive_features: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the objective on the rows that have an outcome; of a cost, minus its mean."""
        if self.cost_ratio is None:
            return super().score(X, y, sensitive_features, sample_weight)
        decisions = self._decide(*self._inputs(X, sensitive_features))
        warn_of(check_row_order(X=X, y=y, sample_weight=sample_weight))
        truth = self._outcomes(y)
        check_consistent_length(decisions, truth)
        weight = read_weights(sample_weight, len(truth))
        counts = metrics.count(np.zeros_like(truth), truth, decisions, 0, 2, weight)
        return self._goal().value(self._favourable_last(counts))

    def tradeoff(
        self, X: Any, y: Any, sensitive_features: Any, sample_weight: Any = None
    ) -> pd.DataFrame:
        """Measure each stored tolerance's rule on these rows. The last is unconstrained.

        `gap` and `ratio` are those of the worst sensitive column, among the groups that bend the
        rule or are new to it. `cost` and `recall` follow where the goal has them. Last come
        `bad_rate`, the share of unfavourable outcomes among the selected, and the margins' `auc`.
        """
        rows, s = self._inputs(X, sensitive_features)
        if sensitive_features is None:
            raise InputError(
                "tradeoff needs known groups. With probabilities alone, pass each decision of "
                "predict_by_tolerance to audit, with group_proba.",
                code="tradeoff_needs_groups",
            )
        warn_of(
            check_row_order(
                X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight
            )
        )
        truth = self._outcomes(y)
        groupings = self.groupings_.compared(self._matched(sensitive_features))
        margins = self._margins(rows, s, self._probability(rows, s), self.tolerances_)
        check_consistent_length(margins[0], truth, *groupings)
        weight = read_weights(sample_weight, len(truth))
        points, classes = [], len(self.classes_)
        for tolerance, margin in zip(self.tolerances_, margins, strict=True):
            decisions = self._codes(margin)
            tables = [
                metrics.count(s, truth, decisions, s.max() + 1, classes, weight) for s in groupings
            ]
            gaps, ratios = zip(*map(self._gap_and_ratio, tables), strict=True)
            point = {"tolerance": tolerance, "gap": np.fmax.reduce(gaps)}
            point |= {name: figure(tables[0]) for name, figure in metrics.OBJECTIVES.items()}
            if self.counted_ is None:
                point["selection_rate"] = np.average(margin > 0, weights=weight)
            point |= {"ratio": np.fmin.reduce(ratios)} | self._goal_figures(tables[0])
            if self.counted_ is None:
                selected = metrics.confusion(self._favourable_last(tables[0]))[:, 1]
                point["bad_rate"] = float(metrics.ratio(selected[0], selected.sum()))
                sides = truth == self.positive_, truth == 1 - self.positive_
                point["auc"] = metrics.auc(margin, *(side * weight for side in sides))
            points.append(point)
        return pd.DataFrame(points)

    # Checking the settings and the arguments, before any work

    def _goal(self) -> Goal:
        return Goal(**{field.name: getattr(self, field.name) for field in fields(Goal)})

    def _requirement(self, audit: Requirement | None = None) -> Requirement:
        """This model's limits, as the audit will judge them."""
        require_choice("constraint", self.constraint, metrics.TRAINABLE_CONSTRAINTS)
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
            self._require_binary(list(self.order))
        require_choice("group_aware", self.group_aware, (False, True))
        require_choice("intersections", self.intersections, (False, True, None))
        if isinstance(self.tolerance, str) and self.tolerance != "auto":
            raise InputError(
                "{setting} must be a number from 0 to 1 or 'auto', not {value!r}.",
                code="tolerance_not_a_number",
                setting=Argument("tolerance"),
                value=self.tolerance,
            )
        if self.tolerance != "auto":
            require_number("tolerance", self.tolerance, 0, 1)
        if self.min_group_size is not None:
            require_number("min_group_size", self.min_group_size, 1, whole=True)
        if self.estimator is not None and not hasattr(self.estimator, "predict_proba"):
            raise InputError(
                "{setting} must be a classifier with predict_proba, not {value}. "
                "CalibratedClassifierCV adds that method to a classifier without it.",
                code="estimator_lacks_probabilities",
                setting=Argument("estimator"),
                value=repr(self.estimator),
            )

    def _binary_only_reason(self) -> str | None:
        """The setting, if any, that rules out three or more classes."""
        if self.constraint != "demographic_parity":
            return f"under {self.constraint}"
        if self.min_ratio and self.order is None:
            return "with min_ratio and no order"
        sided = ("pos_label", *OPERATING_POINT)
        return next((f"with {name}" for name in sided if getattr(self, name) is not None), None)

    def _require_binary(self, classes: list[Any], reason: str | None = None) -> None:
        if reason := self._binary_only_reason() or reason:
            raise InputError(  # Its first words are those that scikit-learn's checks look for.
                "Only binary classification is supported {reason}, but there are {count} classes: "
                "{classes}. Merge them into two, blank the unknown ones, or use FairClassifier "
                "without that.",
                code="needs_two_classes",
                reason=reason,
                count=len(classes),
                classes=list(classes),
            )

    def _check_classes(self, sample: Sample, has_incumbent: bool) -> None:
        """Settle which class is favourable, or how three or more are counted."""
        names, keys = self.outcome_.names, list(map(label_key, self.classes_))
        order = keys if self.order is None else list(map(label_key, self.order))
        if unlisted := [name for name, key in zip(names, keys, strict=True) if key not in order]:
            raise InputError(
                "y holds {labels}, which {setting} lacks. List every label, worst first.",
                code="order_lacks_labels",
                labels=unlisted,
                setting=Argument("order"),
            )
        if "-1" in order and "-1" not in keys and -1 in list(self.order):
            raise InputError(
                "order lists -1, which in y means a blank. Add 1 to every label.",
                code="order_lists_blank",
            )
        if unseen := [key for key in order if key not in keys]:
            warn(
                "{setting} lists {labels}, which no labeled row has, so nobody gets it.",
                code="order_lists_unseen_labels",
                setting=Argument("order"),
                labels=unseen,
            )
        ranks = np.argsort(np.argsort([order.index(key) for key in keys]))
        if len(names) == 2:
            goal = (self.selection_rate, self.cost_ratio, self.min_recall)
            is_named = any(each is not None for each in (self.pos_label, *goal))
            is_named |= bool(self.min_ratio)
            is_named |= has_incumbent or self.constraint == "equal_opportunity"
            self.positive_, self.counted_ = int(ranks.argmax()), None
            if is_named and self.order is None:
                self.positive_ = self.outcome_.positive(self.pos_label)
            return
        self._require_binary(names, "with an incumbent" if has_incumbent else None)
        if len(names) > MAX_CLASSES:
            raise InputError(
                "y holds {count:,} classes; the limit is {limit}. Cut it into bands.",
                code="too_many_classes",
                count=len(names),
                limit=MAX_CLASSES,
            )
        if len(np.unique(sample.y[sample.labeled & (sample.weight > 0)])) < len(names):
            raise InputError(
                "sample_weight must be above 0 for some labeled row of each class.",
                code="class_has_no_weight",
            )
        at_least = ranks[:, None] >= np.arange(1, len(names))
        self.counted_ = np.eye(len(names)) if self.order is None else at_least.astype(float)
        self.positive_ = 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self._binary_only_reason() is None
        return tags

    def _pooled(self, sensitive_features: Any, options: dict[str, Any]) -> Any:
        wants_small = self.min_group_size in range(MIN_HOLDERS)
        return sensitive_features if wants_small else super()._pooled(sensitive_features, options)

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
        table = TrainingTable.of(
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
        table = replace(table, counted=self.counted_, passed=len(given))
        has_blanks = table.has_blanks(requirement.needs_outcome)
        audit = PlannedAudit(requirement, audit_share, has_blanks, max_tolerance)
        self._pending = table, audit
        return sample

    # The steps of a fit

    def _fit_models(self) -> tuple[OutcomeFit, Training, PlannedAudit]:
        """Learn the outcome, and the groups to constrain, which the audit may not all judge."""
        table, audit = self.__dict__.pop("_pending")
        outcome_limits = [] if self.constraint == "demographic_parity" else [self.constraint]
        if self.min_recall:
            outcome_limits.append("min_recall")
        outcome = fit_outcome(table, self.estimator, outcome_limits)
        constrained = replace(audit.requirement, judge_intersections=self.intersections)
        training = Training.fit(table, outcome.probability, constrained, self.min_group_size)
        if training.groupings.intersections and not audit.requirement.judge_intersections:
            audit = replace(audit, unjudged=len(training.groupings.members))
        self.one_sided_, self.stores_rows_ = outcome.is_one_sided, stores_rows(outcome.model.model)
        return outcome, training, audit

    def _plan_path(self, problem: FairProblem, audit: PlannedAudit) -> TolerancePath:
        """Settle the tolerance in force, and the others that get a rule."""
        is_auto = self.tolerance == "auto"
        tolerance = 1.0 if is_auto else float(self.tolerance)
        aim = Aim(tolerance, min_ratio=audit.requirement.min_ratio or None, **asdict(self._goal()))
        if audit.requirement.has_ratio_veto and self.counted_ is None:
            aim = replace(aim, veto_ratio=FOUR_FIFTHS)
        path = TolerancePath.plan(problem, aim, audit if is_auto else None)
        self.tolerances_, self.tolerance_ = list(path.aims), path.tolerance
        self.pass_chance_ = path.pass_chance
        return path

    # Scoring rows

    def _probability(self, rows: Any, s: np.ndarray | None) -> np.ndarray:
        """(rows,) of the favourable outcome, or (rows, classes), from `_inputs`' result."""
        raise NotImplementedError

    def _margins(
        self, rows: Any, s: np.ndarray | None, probability: np.ndarray, tolerances: list[float]
    ) -> np.ndarray:
        """(tolerances, rows), above 0 for a favourable decision; or (tolerances, rows, classes)."""
        raise NotImplementedError

    def _known_groups(self, columns: int) -> KnownGroups:
        fitted = self.groupings_
        if fitted.is_joined or columns < fitted.passed:
            return super()._known_groups(columns)
        labels = [list(book.labels) for book in fitted.books]
        return dict([*enumerate(labels), *zip(fitted.columns, labels, strict=False)])

    def _scored(self, X: Any, sensitive_features: Any) -> tuple[np.ndarray, np.ndarray]:
        """`_probability`, and `_margins` at the tolerance in force."""
        rows, s = self._inputs(X, sensitive_features)
        probability = self._probability(rows, s)
        return probability, self._margins(rows, s, probability, [self.tolerance_])[0]

    def _proba(self, X: Any, s: np.ndarray | None) -> np.ndarray:
        return self._by_class(self._probability(X, s))

    def _by_class(self, favourable: np.ndarray) -> np.ndarray:
        if self.counted_ is not None:
            return favourable
        columns = [1 - favourable, favourable]
        return np.column_stack(columns if self.positive_ else columns[::-1])

    def _decide(self, X: Any, s: np.ndarray | None) -> np.ndarray:
        return self._codes(self._margins(X, s, self._probability(X, s), [self.tolerance_])[0])

    def _codes(self, margin: np.ndarray) -> np.ndarray:
        if self.counted_ is not None:
            return margin.argmax(axis=1)
        return np.where(margin > 0, self.positive_, 1 - self.positive_)

    def _gap_and_ratio(self, counts: np.ndarray) -> tuple[float, float]:
        rates = metrics.selection_rates(counts)
        if self.counted_ is None:
            gap = metrics.gap(counts, self.constraint, self.positive_)
            return gap, _ratio(rates[:, self.positive_])
        rates = rates @ self.counted_
        ratio = np.nan if self.order is None else np.fmin.reduce([*map(_ratio, rates.T)])
        return float(metrics.spread(rates).max()), ratio

    def _favourable_last(self, counts: np.ndarray) -> np.ndarray:
        """A `metrics.count` table in the codes that a `Goal` takes."""
        return counts if self.positive_ else counts[:, [1, 0, 2], ::-1]

    def _goal_figures(self, counts: np.ndarray) -> dict[str, float]:
        counts = self._favourable_last(counts)
        figures, favourable = {}, metrics.confusion(counts)[1]
        if self.cost_ratio is not None:
            figures["cost"] = self._goal().cost(counts)
        if self.min_recall is not None:
            figures["recall"] = float(metrics.ratio(favourable[1], favourable.sum()))
        return figures


def _ratio(rates: np.ndarray) -> float:
    """The lowest rate over the highest; NaN with fewer than two, or with nobody selected."""
    rates = rates[~np.isnan(rates)]
    return float(metrics.ratio(rates.min(), rates.max())) if len(rates) > 1 else np.nan
