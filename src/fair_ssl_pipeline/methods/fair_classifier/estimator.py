"""FairClassifier: a fair threshold on ordinary scores, fitted on rows with any blanks."""

from copy import copy
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.measure import MAX_CLASSES
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.errors import InputError, listing, require_choice, require_number
from fair_ssl_pipeline.methods.base import FairEstimator, fit_many, read_weights
from fair_ssl_pipeline.methods.fair_classifier import checks
from fair_ssl_pipeline.methods.fair_classifier import scores as fair_scores
from fair_ssl_pipeline.methods.fair_classifier.class_scores import ClassModel
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble, is_fitted
from fair_ssl_pipeline.methods.fair_classifier.groupings import Grouping, Groupings, side_by_side
from fair_ssl_pipeline.methods.fair_classifier.incumbent import IncumbentLabels, read_incumbent
from fair_ssl_pipeline.methods.fair_classifier.problem import Aim, FairProblem
from fair_ssl_pipeline.methods.fair_classifier.rule import content_hash
from fair_ssl_pipeline.methods.fair_classifier.scores import EncodedRows, OutcomeModel
from fair_ssl_pipeline.methods.fair_classifier.table import TrainingTable, read_columns
from fair_ssl_pipeline.methods.fair_classifier.tolerance import PlannedAudit, choose, solve
from fair_ssl_pipeline.methods.fair_classifier.training import Training
from fair_ssl_pipeline.methods.heads import class_weights
from fair_ssl_pipeline.methods.privacy import stores_rows
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    Codebook,
    Sample,
    check_row_order,
    doubtful_labels,
    intersect,
    label_key,
    match_sensitive,
    one_hot,
    sensitive_columns,
    sensitive_names,
    warn_of,
)

# How a fitted FairClassifier decides.


@dataclass(frozen=True, eq=False)
class GroupAwareRules:
    """How a group-aware model decides the rows that have these sensitive columns."""

    columns: list[int]
    scorer: Ensemble | None  # of the outcome, given those columns too
    rules: list[Any]  # one for each tolerance


class FittedRules(FairEstimator):
    """A rule for each of several tolerances, on one set of scores."""

    __metadata_request__decision_function: ClassVar = {"sensitive_features": True}

    constraint: str
    tolerance: float | str
    objective: str
    selection_rate: float | None
    # A model that release 1 stored lacks these seven.
    order: Any = None
    counted_: np.ndarray | None = None  # as `Problem` has it; None with two classes
    min_ratio: float | None = None
    cost_ratio: float | None = None
    min_recall: float | None = None
    pass_chance_: float | None = None
    one_sided_: bool = False
    positive_: int
    tolerance_: float
    tolerances_: list[float]
    outcome_model_: OutcomeModel | ClassModel
    groupings_: Groupings
    rules_: list[Any]  # a `Rule` for each tolerance, or a `ClassRule`
    # Each kind of row gets a rule that is fair by itself, so that any mix of them is fair.
    readings_: list[GroupAwareRules]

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
                f"The fit holds rules for the tolerances {listing(self.tolerances_, 9)}, not "
                f"{tolerance!r}. Pick one, or set tolerance and fit again."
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
        """The rule in force; of a group-aware model, the one for rows with a known group."""
        rules = self.readings_[0].rules if self.readings_ else self.rules_
        return rules[self.tolerances_.index(self.tolerance_)]

    @property
    def small_groups_(self) -> list[str]:
        """The groups with too few known rows to bend the rule."""
        return self.groupings_.small

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a model. One of release 1 held a single grouping, in attributes of its own."""
        if "recode_" in state:
            state, book = dict(state), state["groups_"]
            small, recode, model = map(state.pop, ("small_groups_", "recode_", "group_model_"))
            names = [name for name in book.names if name not in small]
            members = [Grouping(0, names, recode, model)] if len(names) > 1 else []
            state["groupings_"] = Groupings(["group"], [book], 1, members, None, small, True)
            scorer, rules = state.pop("aware_scorer_"), state.pop("aware_rules_")
            state["readings_"] = [GroupAwareRules([0], scorer, rules)] if rules else []
        super().__setstate__(state)

    def _goal(self) -> Goal:
        return Goal(self.objective, self.cost_ratio, self.selection_rate, self.min_recall)

    def _matched(self, sensitive_features: Any) -> Any:
        return match_sensitive(sensitive_features, self._sensitive_names)

    def _inputs(self, X: Any, sensitive_features: Any) -> tuple[Any, np.ndarray | None]:
        """The rows, and for a group-aware model their (rows, columns) group codes."""
        check_is_fitted(self)
        encoded = self.encoder_.transform(X)
        rules = chain(self.rules_, *(each.rules for each in self.readings_))
        has_lots = any(rule.tie_break for rule in rules)
        content = content_hash(encoded) if has_lots else np.zeros(len(encoded), dtype=np.uint64)
        rows = EncodedRows(X, encoded, content)
        if not self.group_aware:
            return rows, None
        if sensitive_features is None:
            raise InputError("This model is group-aware: pass sensitive_features to decide.")
        warn_of(check_row_order(X=X, sensitive_features=sensitive_features))
        s = self.groupings_.encode(self._matched(sensitive_features))
        if len(s) != len(encoded):
            raise InputError(f"X has {len(encoded):,} rows, but sensitive_features has {len(s):,}.")
        return rows, s

    def _scored(self, X: Any, sensitive_features: Any) -> tuple[np.ndarray, np.ndarray]:
        """`_probability`, and `_margins` at the tolerance in force."""
        rows, s = self._inputs(X, sensitive_features)
        probability = self._probability(rows, s)
        return probability, self._margins(rows, s, probability, [self.tolerance_])[0]

    def _read(self, s: np.ndarray | None) -> list[tuple[GroupAwareRules, np.ndarray]]:
        """Each reading in use, with the mask of the rows that no fuller one takes."""
        if s is None:
            return []
        found, left = [], np.ones(len(s), dtype=bool)
        for reading in self.readings_:
            if (rows := left & (s[:, reading.columns] != UNKNOWN).all(axis=1)).any():
                found.append((reading, rows))
                left = left & ~rows
        return found

    def _with_groups(self, X: np.ndarray, s: Any, columns: list[int]) -> np.ndarray:
        books = self.groupings_.books
        return np.hstack([X, *(one_hot(s[:, at], len(books[at])) for at in columns)])

    def _probability(self, rows: EncodedRows, s: np.ndarray | None) -> np.ndarray:
        probability = self.outcome_model_.probability(rows)
        for reading, own in self._read(s):
            if reading.scorer is not None:
                features = self._with_groups(rows.encoded, s, reading.columns)[own]
                probability[own] = self._as_read(reading.scorer.predict_proba(features))
        return probability

    def _as_read(self, proba: np.ndarray) -> np.ndarray:
        """Of a scorer's probabilities, those that a rule reads."""
        return proba[:, 1] if self.counted_ is None else proba

    def _proba(self, X: Any, s: np.ndarray | None) -> np.ndarray:
        return self._by_class(self._probability(X, s))

    def _by_class(self, favourable: np.ndarray) -> np.ndarray:
        if self.counted_ is not None:
            return favourable
        columns = [1 - favourable, favourable]
        return np.column_stack(columns if self.positive_ else columns[::-1])

    def _margins(
        self,
        rows: EncodedRows,
        s: np.ndarray | None,
        probability: np.ndarray,
        tolerances: list[float],
    ) -> np.ndarray:
        """(tolerances, rows), above 0 for a favourable decision; or (tolerances, rows, classes)."""
        outcome, proba = self.outcome_model_.corrected(probability), self.groupings_.proba(rows)

        def margins_of(rules: list[Any], read: list[int]) -> np.ndarray:
            groups = self.groupings_.by_term(proba, outcome, s, read)
            scores = side_by_side(groups, outcome, rows.content)
            return np.array([rules[self.tolerances_.index(at)].margin(scores) for at in tolerances])

        margins = margins_of(self.rules_, [])
        for reading, own in self._read(s):
            margins[:, own] = margins_of(reading.rules, reading.columns)[:, own]
        return margins

    def _decide(self, X: Any, s: np.ndarray | None) -> np.ndarray:
        return self._codes(self._margins(X, s, self._probability(X, s), [self.tolerance_])[0])

    def _codes(self, margin: np.ndarray) -> np.ndarray:
        if self.counted_ is not None:
            return margin.argmax(axis=1)
        return np.where(margin > 0, self.positive_, 1 - self.positive_)


# What a fitted FairClassifier shows of itself: its shifts, its trade-off and its rule.


class ShownRules(FittedRules):
    """Fitted rules, measured and written out."""

    def shifts(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return how much more probability each row needs than `rule_.threshold`, as (rows,).

        With three or more classes, return what is taken off each score, as (rows, classes).
        """
        probability, margin = self._scored(X, sensitive_features)
        rule, probability = self.rule_, self.outcome_model_.corrected(probability)
        if self.counted_ is not None:
            return probability * rule.scales + rule.offsets - margin
        return probability - margin - rule.threshold

    def score(
        self, X: Any, y: Any, sensitive_features: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the objective on the rows that have an outcome; of a cost, minus its mean."""
        if self.cost_ratio is None:
            return super().score(X, y, sensitive_features, sample_weight)
        decisions = self._decide(*self._inputs(X, sensitive_features))
        warn_of(check_row_order(X=X, y=y, sample_weight=sample_weight))
        truth = self.outcome_.encode(y, "y")
        check_consistent_length(decisions, truth)
        weight = read_weights(sample_weight, len(truth))
        counts = metrics.count(np.zeros_like(truth), truth, decisions, 0, 2, weight)
        return self._goal().value(self._favourable_last(counts))

    def tradeoff(
        self, X: Any, y: Any, sensitive_features: Any, sample_weight: Any = None
    ) -> pd.DataFrame:
        """Measure each stored tolerance's rule on these rows. The last is unconstrained.

        `gap` and `ratio` are those of the worst sensitive column, among the groups that bend the
        rule or are new to it. `cost` and `recall` follow where the goal has them.
        """
        rows, s = self._inputs(X, sensitive_features)
        if sensitive_features is None:
            raise InputError(
                "tradeoff needs known groups. With probabilities alone, pass each decision of "
                "predict_by_tolerance to audit, with group_proba."
            )
        warn_of(
            check_row_order(
                X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight
            )
        )
        truth = self.outcome_.encode(y, "y")
        groupings = self.groupings_.compared(self._matched(sensitive_features))
        check_consistent_length(rows.encoded, truth, *groupings)
        weight = read_weights(sample_weight, len(truth))
        points, classes = [], len(self.classes_)
        margins = self._margins(rows, s, self._probability(rows, s), self.tolerances_)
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
            points.append(point | {"ratio": np.fmin.reduce(ratios)} | self._goal_figures(tables[0]))
        return pd.DataFrame(points)

    def describe(self) -> str:
        """Return the decision rule as text."""
        check_is_fitted(self)
        lines, lead, link = self._opening()
        at, columns = self.tolerances_.index(self.tolerance_), self.groupings_.columns
        for reading in self.readings_:
            known = " and ".join(columns[each] for each in reading.columns)
            lead += f", for a row with a known {known}," if len(columns) > 1 else ""
            lines += [f"{lead} {link}", self._written(reading.rules[at], reading.columns)]
            lead = "or else"
        if self.readings_:
            lead = (
                "or, for a row whose group is blank,"
                if len(columns) < 2
                else "or, for any other row,"
            )
        lines += [f"{lead} {link}", self._written(self.rules_[at], [])]
        return "\n".join(lines)

    def _opening(self) -> tuple[list[str], str, str]:
        """`describe`'s first lines, and the words before and after a rule's condition."""
        names, model = self.outcome_.names, self.outcome_model_
        if isinstance(model, ClassModel):
            lines = ["p(c) is the probability of the class c."]
            if model.intercepts is not None:
                shown = ", ".join(f"{each:+.3f}" for each in model.intercepts)
                lines.append(
                    f"The logarithms z are first set to {model.slope:.3f} z + ({shown}), and the "
                    "results scaled to add up to 1."
                )
            return lines, "Decide", "by the highest of"
        lines = [f"p is the probability of {names[self.positive_]!r}."]
        if (model.slope, model.intercept) != (1, 0):
            lines.append(
                f"Its log odds z are first set to {model.slope:.3f} z {model.intercept:+.3f}."
            )
        return lines, f"Decide {names[self.positive_]!r}", "when"

    def _written(self, rule: Any, read: list[int]) -> str:
        classes = [] if self.counted_ is None else [self.outcome_.names]
        return rule.describe(*classes, *self.groupings_.terms(read))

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


# What FairClassifier accepts. Everything else is refused here, before any work.


class CheckedInputs(ShownRules):
    """Turns the settings and arguments of a fit into a `TrainingTable` and a `PlannedAudit`."""

    estimator: Any
    min_group_size: int | None
    pos_label: Any
    # A model that release 1 stored lacks these.
    max_gap: float | None = 0.05
    intersections: bool = True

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
        """No columns yet: the `TrainingTable` encodes the rows that it keeps."""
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
        table = replace(table, counted=self.counted_)
        has_blanks = table.has_blanks(requirement.needs_outcome)
        audit = PlannedAudit(requirement, audit_share, has_blanks, max_tolerance)
        self._pending = table, len(given), audit
        return sample


# A rule is stored for each: round steps on both sides of the usual limit, and then none.
TOLERANCES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 1.0)


class FairClassifier(CheckedInputs):
    """A fair classifier for tables whose outcome and group may both be mostly blank.

    It learns the outcome's probability from the rows with an outcome, and each sensitive column
    from the rows where that column is known. It then fits a small decision rule on all rows.

    Three or more classes need demographic parity, and no setting that names a favourable side.

    Parameters
    ----------
    constraint : {"demographic_parity", "equal_opportunity", "equalized_odds"}
    tolerance : float or "auto"
        The gap between groups to allow. 0 means as close as possible, and 1 any gap. "auto" picks
        the loosest rule that is likely to pass an audit of `max_gap` and `min_ratio` on as many
        new rows.
    objective : {"mcc", "accuracy", "balanced_accuracy", "cost"}
    cost_ratio : float, optional
        How many wrong unfavourable decisions cost as much as one wrong favourable decision. It
        makes the objective "cost".
    min_recall : float, optional
        The least share of the favourable outcomes to select. The fit aims above it, so that it is
        likely to hold on new rows. Beside `selection_rate` it is only checked.
    group_aware : bool
        Whether decisions read the group. A blank one is then estimated from the features.
    selection_rate : float, optional
        The overall share of favourable decisions.
    estimator : classifier with `predict_proba`, optional
        Replaces the built-in model of the outcome. A fitted one is used as it is, also by a
        clone. A fitted one or a `Pipeline` receives X as given; any other receives it encoded.
    max_gap : float or None
        The audit's limit. Only `tolerance="auto"` reads it. None leaves `min_ratio` alone.
    min_ratio : float, optional
        The least that the lowest selection rate may be of the highest, beside the tolerance.
    intersections : bool
        Whether to constrain the intersections of several sensitive columns too, where they have
        `min_group_size` known rows, or else 30.
    min_group_size : int, optional
        A group with fewer known rows is reported and does not bend the rule. By default a group
        bends it from 5 known rows on, as far as they support.
    pos_label : label, optional
        The favourable outcome: 1 or True by default. With other labels, every setting that
        speaks of a favourable side needs it, and so does `incumbent`.
    order : list of labels, optional
        The classes, worst first. The rate of "at least this grade" is then limited for each grade,
        in place of each class's own rate.
    random_state : int, optional

    Attributes
    ----------
    rule_ : Rule, or ClassRule with three or more classes
        The fitted rule, which `describe` writes out.
    tolerance_ : float
        The tolerance in force, which is one of `tolerances_`.
    pass_chance_ : float or None
        Under "auto", the estimated chance that the fitted rule passes its audit.
    one_sided_ : bool
        Whether only one side of `incumbent` had outcomes, so that the fit learned from it.
    small_groups_ : list of str
        The groups that do not bend the rule.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> s = rng.integers(2, size=2000)
    >>> X = rng.normal(size=(2000, 2)) + np.outer(s, [1, 0])
    >>> y = np.where(np.arange(2000) < 100, X.sum(axis=1) > 0.5, np.nan)
    >>> decisions = FairClassifier(random_state=0).fit(X, y, sensitive_features=s).predict(X)
    >>> bool(abs(decisions[s == 0].mean() - decisions[s == 1].mean()) < 0.05)
    True
    """

    _needs_every_group = False
    _takes_weights = True
    _added_settings: ClassVar = {
        "max_gap": 0.05,
        "min_ratio": None,
        "intersections": True,
        "cost_ratio": None,
        "min_recall": None,
        "order": None,
    }
    __metadata_request__fit: ClassVar = {"group_proba": True, "incumbent": True}

    def __init__(
        self,
        constraint: str = "demographic_parity",
        tolerance: float | str = 0.01,
        *,
        objective: str = "mcc",
        group_aware: bool = False,
        cost_ratio: float | None = None,
        min_recall: float | None = None,
        selection_rate: float | None = None,
        estimator: Any = None,
        max_gap: float | None = 0.05,
        min_ratio: float | None = None,
        intersections: bool = True,
        min_group_size: int | None = None,
        pos_label: Any = None,
        order: Any = None,
        random_state: Any = None,
    ) -> None:
        self.constraint = constraint
        self.tolerance = tolerance
        self.objective = objective
        self.cost_ratio = cost_ratio
        self.min_recall = min_recall
        self.group_aware = group_aware
        self.selection_rate = selection_rate
        self.estimator = estimator
        self.max_gap = max_gap
        self.min_ratio = min_ratio
        self.intersections = intersections
        self.min_group_size = min_group_size
        self.pos_label = pos_label
        self.order = order
        self.random_state = random_state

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

    def _fit(self, sample: Sample) -> None:
        table, passed, audit = self.__dict__.pop("_pending")
        is_biased = table.check_bias()
        outcome = self._fit_outcome(table, is_biased)
        training = self._fit_groups(table, outcome, audit, passed)
        self.groupings_ = training.groupings

        blind, aware = training.pose(outcome), []
        for columns in training.readings() if self.group_aware else []:
            scorer, own = None, outcome
            if self.estimator is None and not (is_biased or self.one_sided_):
                features = self._with_groups(table.rows.encoded, table.codes, columns)
                scorer, proba = table.learn(table.y, features)
                own = self._as_read(proba)
            aware.append((columns, scorer, training.pose(own, columns)))
        if self.group_aware and self.groupings_.members and not aware:
            checks.nothing_to_read()

        # An audit measures the rows with a known group, so it sees their rule if there is just one.
        aims = self._aims(aware[0][2] if len(aware) == 1 else blind, audit)
        self.rules_ = [solve(blind, aim)[0] for aim in aims]
        self.readings_ = [
            GroupAwareRules(columns, scorer, [solve(problem, aim)[0] for aim in aims])
            for columns, scorer, problem in aware
        ]
        aim = aims[self.tolerances_.index(self.tolerance_)]
        self._check_rule(aware[0][2] if aware else blind, aim)

    def _check_rule(self, problem: FairProblem, aim: Aim) -> None:
        rule, slack = self.rule_, problem.slack.max(initial=0)
        if self.counted_ is not None:
            checks.check_class_rule(rule, self.outcome_.names, aim.tolerance, self.min_ratio, slack)
            return
        why = checks.why_constant(problem, aim, rule.selection_rate) or checks.TOO_LITTLE
        checks.check_rule(rule, aim.tolerance, self.selection_rate, self.min_ratio, slack, why)
        checks.check_recall(problem, aim, lambda each: solve(problem, each)[0])

    def _fit_outcome(self, table: TrainingTable, is_biased: bool) -> np.ndarray:
        """Learn the outcome's model, and return the training rows' probabilities."""
        if self.estimator is not None and not is_fitted(self.estimator):
            checks.class_weight_is_undone(list(class_weights(self.estimator)))
        is_given = self.estimator is not None and is_fitted(self.estimator)
        self.one_sided_ = table.incumbent is not None and not is_given
        if table.incumbent is not None:
            needing = [self.constraint] * (self.constraint != "demographic_parity")
            checks.declined_are_modelled(needing + ["min_recall"] * bool(self.min_recall))
            if is_given:
                checks.incumbent_is_unused()
        if self.counted_ is None:
            model, probability = self._fit_two_sides(table, is_biased)
        else:
            model, probability = ClassModel.fit(self.estimator, table, self.outcome_)
        self.outcome_model_, self.stores_rows_ = model, stores_rows(model.model)
        return self.outcome_model_.corrected(probability)

    def _fit_two_sides(self, table: TrainingTable, is_biased: bool) -> tuple[Any, np.ndarray]:
        y, weight = table.y, table.weight
        model, probability = fair_scores.fit_outcome(
            self.estimator, table.rows, y, self.outcome_, self.positive_, table.seed, weight
        )
        if self.one_sided_ and table.incumbent is not None:
            labels = IncumbentLabels(y, table.incumbent, table.covered, weight)
            return fair_scores.extend(model, probability, table.rows, labels, table.seed)
        if is_biased and (y == UNKNOWN).any():
            labeled = (y != UNKNOWN) * (1.0 if weight is None else weight)
            base_rate = np.average(y, weights=labeled)
            model = fair_scores.doubt_base_rate(model, probability, base_rate, weight)
        return model, probability

    def _fit_groups(
        self, table: TrainingTable, outcome: np.ndarray, audit: PlannedAudit, passed: int
    ) -> Training:
        """Learn the groups that this model constrains, which the audit may not all judge."""
        constrained = replace(audit.requirement, judge_intersections=self.intersections)
        return Training.fit(table, outcome, constrained, self.min_group_size, passed)

    def _as_judged(self, audit: PlannedAudit) -> PlannedAudit:
        """The audit, told of intersections that are constrained but not judged."""
        if self.groupings_.intersections and not audit.requirement.judge_intersections:
            return replace(audit, unjudged=len(self.groupings_.members))
        return audit

    def _aims(self, problem: FairProblem, audit: PlannedAudit) -> list[Aim]:
        """Settle the tolerance in force, and return the aim of each rule to store."""
        plain = Aim(1.0, min_ratio=audit.requirement.min_ratio, **asdict(self._goal()))
        if isinstance(self.tolerance, str):
            aim, self.pass_chance_, is_in_reach = choose(problem, plain, self._as_judged(audit))
            if not is_in_reach and self.groupings_.members:
                checks.pass_out_of_reach(aim.tolerance)
        else:
            aim, self.pass_chance_ = replace(plain, tolerance=float(self.tolerance)), None
        aims = {each: replace(plain, tolerance=each) for each in TOLERANCES}
        aims |= {1.0: replace(plain, min_ratio=None), aim.tolerance: aim}
        self.tolerance_, self.tolerances_ = aim.tolerance, sorted(aims)
        return [aims[each] for each in self.tolerances_]

    def __sklearn_clone__(self) -> Self:
        """Clone the settings. A fitted `estimator` is one of them, and so stays fitted."""
        other, given = super().__sklearn_clone__(), self.estimator
        if hasattr(given, "fit") and is_fitted(given) and not isinstance(given, FrozenEstimator):
            other.estimator = FrozenEstimator(given)
        return other
