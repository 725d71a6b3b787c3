"""FairClassifier: a fair threshold on ordinary scores, fitted on rows with any blanks."""

from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.errors import Argument, InputError, warn
from fair_ssl_pipeline.methods.base import require_rows
from fair_ssl_pipeline.methods.fair_classifier.constrained import ConstrainedClassifier
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble
from fair_ssl_pipeline.methods.fair_classifier.groupings import Grouping, Groupings, side_by_side
from fair_ssl_pipeline.methods.fair_classifier.outcome import OutcomeFit, is_fitted
from fair_ssl_pipeline.methods.fair_classifier.problem import FEW_ROWS
from fair_ssl_pipeline.methods.fair_classifier.rule import content_hash
from fair_ssl_pipeline.methods.fair_classifier.scores import ClassModel, OutcomeModel
from fair_ssl_pipeline.methods.fair_classifier.table import EncodedRows, TrainingTable
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    Sample,
    check_row_order,
    one_hot,
    warn_of,
)


@dataclass(frozen=True, eq=False)
class GroupAwareRules:
    """How a group-aware model decides the rows that have these sensitive columns."""

    columns: list[int]
    scorer: Ensemble | None  # of the outcome, given those columns too
    rules: list[Any]  # one for each tolerance


class FairClassifier(ConstrainedClassifier):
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
    max_gini_loss : float, optional
        The largest share of the unconstrained rule's Gini (2 AUC - 1) to give up. If the limits
        would cost more, the rule is the fairest that does not.
    group_aware : bool
        Whether decisions read the group. A blank one is then estimated from the features.
    selection_rate : float, optional
        The overall share of favourable decisions.
    estimator : classifier with `predict_proba`, optional
        Replaces the built-in model of the outcome. A fitted one is used as it is, also by a
        clone. A fitted one or a `Pipeline` receives X as given; any other receives it encoded.
    max_gap : float or None
        The audit's limit, which `tolerance="auto"` aims at. None leaves `min_ratio` alone.
    min_ratio : float, optional
        The least that the lowest selection rate may be of the highest, beside the tolerance. With
        None it is 0.8 where a lower ratio would veto the audit's pass; 0 turns that off.
    intersections : bool or None
        Whether to constrain the intersections of several sensitive columns too, where they have
        `min_group_size` known rows, or else 30. With None, a workspace constrains them only if
        they veto a pass on its validation rows.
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

    _added_settings: ClassVar = {
        "max_gap": Requirement.max_gap,
        "min_ratio": None,
        "intersections": True,
        "cost_ratio": None,
        "min_recall": None,
        "max_gini_loss": None,
        "order": None,
    }
    outcome_model_: OutcomeModel | ClassModel
    # Each kind of row gets a rule that is fair by itself, so that any mix of them is fair.
    readings_: list[GroupAwareRules]

    def __init__(
        self,
        constraint: str = Requirement.constraint,
        tolerance: float | str = 0.01,
        *,
        objective: str = Goal.objective,
        group_aware: bool = False,
        cost_ratio: float | None = None,
        min_recall: float | None = None,
        max_gini_loss: float | None = None,
        selection_rate: float | None = None,
        estimator: Any = None,
        max_gap: float | None = Requirement.max_gap,
        min_ratio: float | None = None,
        intersections: bool | None = True,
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
        self.max_gini_loss = max_gini_loss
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

    @property
    def rule_(self) -> Any:
        """The rule in force; of a group-aware model, the one for rows with a known group."""
        rules = self.readings_[0].rules if self.readings_ else self.rules_
        return rules[self.tolerances_.index(self.tolerance_)]

    def shifts(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return how much more probability each row needs than `rule_.threshold`, as (rows,).

        With three or more classes, return what is taken off each score, as (rows, classes).
        """
        probability, margin = self._scored(X, sensitive_features)
        rule, probability = self.rule_, self.outcome_model_.corrected(probability)
        if self.counted_ is not None:
            return probability * rule.scales + rule.offsets - margin
        return probability - margin - rule.threshold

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

    def _fit(self, sample: Sample) -> None:
        outcome, training, audit = self._fit_models()
        self.outcome_model_, self.groupings_ = outcome.model, training.groupings
        blind = training.pose(outcome.probability)
        column_sets = training.readable_columns() if self.group_aware else []
        scorers, aware = [], []
        for columns in column_sets:
            scorer, probability = self._fit_with_groups(training.table, outcome, columns)
            scorers.append(scorer)
            aware.append(training.pose(probability, columns))
        if self.group_aware and self.groupings_.members and not aware:
            warn(
                "{setting} is set, but too few groups are known to fit a rule that reads them, so "
                "decisions use the features alone. Record {rows} rows in each of two groups.",
                code="no_groups_to_read",
                setting=Argument("group_aware"),
                rows=FEW_ROWS,
            )

        # An audit measures the rows with a known group, so it sees their rule if there is just one.
        path = self._plan_path(aware[0] if len(aware) == 1 else blind, audit)
        self.rules_ = path.solve(blind)
        self.readings_ = list(map(GroupAwareRules, column_sets, scorers, map(path.solve, aware)))
        if aware:
            path.check(aware[0], self.readings_[0].rules, self.min_ratio)
        else:
            path.check(blind, self.rules_, self.min_ratio)

    def _fit_with_groups(
        self, table: TrainingTable, outcome: OutcomeFit, columns: list[int]
    ) -> tuple[Ensemble | None, np.ndarray]:
        """A model of the outcome given these columns too, if the labels can be trusted with it."""
        if self.estimator is not None or outcome.is_biased or outcome.is_one_sided:
            return None, outcome.probability
        features = self._with_groups(table.rows.encoded, table.codes, columns)
        scorer, proba = table.learn(table.y, features)
        return scorer, self._as_read(proba)

    def _inputs(self, X: Any, sensitive_features: Any) -> tuple[Any, np.ndarray | None]:
        """The rows, and for a group-aware model their (rows, columns) group codes."""
        table = self._checked(X)
        encoded = self.encoder_.transform(table)
        rules = chain(self.rules_, *(each.rules for each in self.readings_))
        has_jitter = any(rule.tie_break for rule in rules)
        content = content_hash(encoded) if has_jitter else np.zeros(len(encoded), dtype=np.uint64)
        rows = EncodedRows(X, encoded, content)
        if not self.group_aware:
            return rows, None
        if sensitive_features is None:
            raise InputError(
                "This model is group-aware: pass sensitive_features to decide.",
                code="groups_needed_to_decide",
            )
        warn_of(check_row_order(X=X, sensitive_features=sensitive_features))
        s = self.groupings_.encode(self._matched(sensitive_features))
        require_rows(len(encoded), sensitive_features=s)
        return rows, s

    def _rows_by_reading(self, s: np.ndarray | None) -> list[tuple[GroupAwareRules, np.ndarray]]:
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
        for reading, own in self._rows_by_reading(s):
            if reading.scorer is not None:
                features = self._with_groups(rows.encoded, s, reading.columns)[own]
                probability[own] = self._as_read(reading.scorer.predict_proba(features))
        return probability

    def _as_read(self, proba: np.ndarray) -> np.ndarray:
        """Of a scorer's probabilities, those that a rule reads."""
        return proba[:, 1] if self.counted_ is None else proba

    def _margins(
        self,
        rows: EncodedRows,
        s: np.ndarray | None,
        probability: np.ndarray,
        tolerances: list[float],
    ) -> np.ndarray:
        outcome, proba = self.outcome_model_.corrected(probability), self.groupings_.proba(rows)

        def margins_of(rules: list[Any], read: list[int]) -> np.ndarray:
            groups = self.groupings_.by_term(proba, outcome, s, read)
            scores = side_by_side(groups, outcome, rows.content)
            return np.array([rules[self.tolerances_.index(at)].margin(scores) for at in tolerances])

        margins = margins_of(self.rules_, [])
        for reading, own in self._rows_by_reading(s):
            margins[:, own] = margins_of(reading.rules, reading.columns)[:, own]
        return margins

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

    def __sklearn_clone__(self) -> Self:
        """Clone the settings. A fitted `estimator` is one of them, and so stays fitted."""
        other, given = super().__sklearn_clone__(), self.estimator
        if hasattr(given, "fit") and is_fitted(given) and not isinstance(given, FrozenEstimator):
            other.estimator = FrozenEstimator(given)
        return other
