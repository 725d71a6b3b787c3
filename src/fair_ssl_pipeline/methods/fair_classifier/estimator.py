"""FairClassifier: a fair threshold on ordinary scores, fitted on rows with any blanks."""

from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline import metrics
from fair_ssl_pipeline.errors import InputError, listing, require_choice, require_number
from fair_ssl_pipeline.methods.base import FairEstimator
from fair_ssl_pipeline.methods.fair_classifier import checks
from fair_ssl_pipeline.methods.fair_classifier import scores as fair_scores
from fair_ssl_pipeline.methods.fair_classifier.problem import pose
from fair_ssl_pipeline.methods.fair_classifier.rule import Rule, Scores, content_hash
from fair_ssl_pipeline.methods.fair_classifier.scorers import Scorer
from fair_ssl_pipeline.methods.fair_classifier.scores import GroupModel, Rows
from fair_ssl_pipeline.methods.fair_classifier.search import search
from fair_ssl_pipeline.methods.heads import stores_rows
from fair_ssl_pipeline.sample import UNKNOWN, Sample, encode_groups

TOLERANCES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 1.0)


class FairClassifier(FairEstimator):
    """A fair yes/no classifier for tables whose outcome and group may both be mostly blank.

    It learns the outcome's probability from the rows with an outcome and the groups' from the
    rows with a group, then fits a small decision rule on all rows.

    Parameters
    ----------
    constraint : {"demographic_parity", "equal_opportunity", "equalized_odds"}
    tolerance : float
        The gap between groups to allow. 0 means as close as possible, and 1 unconstrained.
    objective : {"mcc", "accuracy", "balanced_accuracy"}
    group_aware : bool
        Whether decisions read the group. A blank one is then estimated from the features.
    selection_rate : float, optional
        The overall share of favourable decisions.
    estimator : classifier with `predict_proba`, optional
        Replaces the built-in model of the outcome. A fitted one is used as it is. A fitted one
        or a `Pipeline` receives X as given; any other receives it encoded.
    min_group_size : int
        A group with fewer known rows is reported and does not bend the rule.
    pos_label : label, optional
        The favourable outcome: 1 or True by default. `equal_opportunity` and `selection_rate`
        need it for other labels.
    random_state : int, optional

    Attributes
    ----------
    rule_ : Rule
        The fitted rule, which `describe` writes out.
    small_groups_ : list of str
        The groups under `min_group_size`.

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
    __metadata_request__decision_function: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        constraint: str = "demographic_parity",
        tolerance: float = 0.01,
        *,
        objective: str = "mcc",
        group_aware: bool = False,
        selection_rate: float | None = None,
        estimator: Any = None,
        min_group_size: int = 30,
        pos_label: Any = None,
        random_state: Any = None,
    ) -> None:
        self.constraint = constraint
        self.tolerance = tolerance
        self.objective = objective
        self.group_aware = group_aware
        self.selection_rate = selection_rate
        self.estimator = estimator
        self.min_group_size = min_group_size
        self.pos_label = pos_label
        self.random_state = random_state

    def decision_function(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return (rows,) margins to the fair threshold: above 0 decides `classes_[1]`."""
        return self.proba_and_margin(X, sensitive_features)[1]

    def proba_and_margin(
        self, X: Any, sensitive_features: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `predict_proba` and `decision_function` in the time of the second alone."""
        rows, s = self._inputs(X, sensitive_features)
        probability = self._probability(rows, s)
        margin = self._margins(rows, s, probability, [self.tolerance_])[0]
        return self._by_class(probability), margin if self.positive_ else -margin

    def tradeoff(self, X: Any, y: Any, sensitive_features: Any) -> pd.DataFrame:
        """Measure each stored tolerance's rule on these rows. The last is unconstrained."""
        rows, s = self._inputs(X, sensitive_features)
        truth = self.outcome_.encode(y, "y")
        book, groups = encode_groups(sensitive_features)
        check_consistent_length(rows.encoded, truth, groups)
        judged = [code for code, name in enumerate(book.names) if name not in self.small_groups_]
        groups = np.where(np.isin(groups, judged), groups, UNKNOWN)
        points = []
        margins = self._margins(rows, s, self._probability(rows, s), self.tolerances_)
        for tolerance, margin in zip(self.tolerances_, margins, strict=True):
            counts = metrics.count(groups, truth, self._codes(margin), len(book), 2)
            points.append(
                {
                    "tolerance": tolerance,
                    "gap": metrics.gap(counts, self.constraint, self.positive_),
                }
                | {name: figure(counts) for name, figure in metrics.OBJECTIVES.items()}
                | {"selection_rate": (margin > 0).mean()}
            )
        return pd.DataFrame(points)

    def predict_by_tolerance(
        self, X: Any, sensitive_features: Any = None
    ) -> dict[float, np.ndarray]:
        """Return `predict` at each of `tolerances_`, in about the time of one."""
        rows, s = self._inputs(X, sensitive_features)
        margins = self._margins(rows, s, self._probability(rows, s), self.tolerances_)
        decisions = [self.outcome_.decode(self._codes(margin)) for margin in margins]
        return dict(zip(self.tolerances_, decisions, strict=True))

    def with_tolerance(self, tolerance: float) -> Self:
        """Return this model at another of its `tolerances_`, with no refit; 1 is unconstrained."""
        check_is_fitted(self)
        if tolerance not in self.tolerances_:
            raise InputError(
                f"The fit holds rules for the tolerances {listing(self.tolerances_, 9)}, not "
                f"{tolerance!r}. Pick one, or set tolerance and fit again."
            )
        other = copy(self)
        other.tolerance = other.tolerance_ = tolerance
        return other

    def describe(self) -> str:
        """Return the decision rule as text."""
        check_is_fitted(self)
        label, model = self.outcome_.names[self.positive_], self.outcome_model_
        names = [name for name in self.groups_.names if name not in self.small_groups_]
        names = names if len(names) > 1 else []
        lines = [f"p is the probability of {label!r}."]
        if (model.slope, model.intercept) != (1, 0):
            lines.append(
                f"Its log odds z are first set to {model.slope:.3f} z {model.intercept:+.3f}."
            )
        lead = f"Decide {label!r} when"
        if self.aware_rules_:
            lines += [lead, self.rule_.describe(names, "[group is {group}]")]
            lead = "or, for a row whose group is blank, when"
        blind = self.rules_[self.tolerances_.index(self.tolerance_)]
        return "\n".join([*lines, lead, blind.describe(names, "P({group} | features{outcome})")])

    @property
    def rule_(self) -> Rule:
        """The rule in force; of a group-aware model, the one for rows with a known group."""
        return (self.aware_rules_ or self.rules_)[self.tolerances_.index(self.tolerance_)]

    def _check_settings(self) -> None:
        require_choice("constraint", self.constraint, metrics.CONSTRAINTS)
        require_choice("objective", self.objective, metrics.OBJECTIVES)
        require_choice("group_aware", self.group_aware, (False, True))
        require_number("tolerance", self.tolerance, 0, 1)
        require_number("min_group_size", self.min_group_size, 1, whole=True)
        if self.selection_rate is not None:
            require_number("selection_rate", self.selection_rate, 0.0001, 0.9999)
        if self.estimator is not None and not hasattr(self.estimator, "predict_proba"):
            raise InputError(
                f"estimator must be a classifier with predict_proba, not {self.estimator!r}. "
                "CalibratedClassifierCV adds that method to a classifier without it."
            )

    def _prepare(self, X: Any, y: Any, sensitive_features: Any = None) -> Sample:  # type: ignore[override]
        sample = super()._prepare(X, y, sensitive_features)
        if sample.n_classes > 2:
            raise InputError(
                f"Only binary classification is supported, but y holds {sample.n_classes} values: "
                f"{listing(self.outcome_.names)}. Merge them into two, or blank the unknown ones."
            )
        has_side = self.constraint == "equal_opportunity" or self.selection_rate is not None
        is_named = has_side or self.pos_label is not None
        self.positive_ = self.outcome_.positive(self.pos_label) if is_named else 1
        self._raw = X
        return sample

    def _fit(self, sample: Sample) -> None:
        rows = Rows(self.__dict__.pop("_raw"), sample.X, content_hash(sample.X))
        y = np.where(sample.labeled, sample.y == self.positive_, UNKNOWN)
        large = checks.large_groups(sample.s, self.groups_.names, self.min_group_size)
        self.small_groups_ = np.array(self.groups_.names)[~large].tolist()
        large &= large.sum() > 1
        names = np.array(self.groups_.names)[large].tolist()
        # Small groups share the code after the last large one. The final entry maps the blanks.
        self.recode_ = np.append(np.where(large, large.cumsum() - 1, len(names)), UNKNOWN)
        s = self.recode_[sample.s]

        cells = metrics.count(s, y, np.zeros_like(y), len(names) + 1, 2)[:-2, :-1, 0].T
        sides = [self.outcome_.names[code] for code in (1 - self.positive_, self.positive_)]
        rates = checks.constrained_rates(self.constraint, cells, names, sides, self.min_group_size)
        rates = rates if names else rates[:1]
        is_biased = checks.outcome_copies_group(cells)

        model, probability = fair_scores.fit_outcome(
            self.estimator, rows, y, self.outcome_, self.positive_, self.seed_
        )
        if is_biased and not sample.labeled.all():
            model = fair_scores.doubt_base_rate(model, probability, y[sample.labeled].mean())
        self.outcome_model_, self.stores_rows_ = model, stores_rows(model.model)
        outcome = model.corrected(probability)
        self.group_model_, scores = GroupModel.fit(
            rows, outcome, y, np.where(s < len(names), s, UNKNOWN), len(rates), self.seed_
        )
        self.tolerance_ = self.tolerance
        self.tolerances_ = sorted({*TOLERANCES, float(self.tolerance)})
        self.rules_ = self._search(scores, y, s, rates)

        # Rows with and without a group get a rule each, so that any mix of the two is fair.
        self.aware_rules_: list[Rule] = []
        self.aware_scorer_: Scorer | None = None
        if self.group_aware and names:
            if self.estimator is None and not is_biased:
                features = self._features(sample.X, sample.s)
                self.aware_scorer_, proba = Scorer.fit(features, y, rows.content, self.seed_)
                outcome = proba[:, 1]
            known = sample.grouped
            scores = fair_scores.known_group_scores(
                outcome[known], s[known], rows.content[known], rates.shape
            )
            self.aware_rules_ = self._search(scores, y[known], s[known], rates)
        checks.check_rule(self.rule_, self.tolerance, self.selection_rate)

    def _search(
        self, scores: Scores, y: np.ndarray, s: np.ndarray, rates: np.ndarray
    ) -> list[Rule]:
        problem = pose(scores, y, s, rates)
        return [
            search(problem, tolerance, self.objective, self.selection_rate)
            for tolerance in self.tolerances_
        ]

    def _inputs(self, X: Any, sensitive_features: Any) -> tuple[Any, np.ndarray | None]:
        encoded, s = super()._inputs(X, sensitive_features)
        return Rows(X, encoded, content_hash(encoded)), s

    def _probability(self, rows: Rows, s: np.ndarray | None) -> np.ndarray:
        probability = self.outcome_model_.probability(rows)
        if s is None or self.aware_scorer_ is None:
            return probability
        aware = self.aware_scorer_.predict_proba(self._features(rows.encoded, s))[:, 1]
        return np.where(s == UNKNOWN, probability, aware)

    def _proba(self, X: Any, s: np.ndarray | None) -> np.ndarray:
        return self._by_class(self._probability(X, s))

    def _by_class(self, favourable: np.ndarray) -> np.ndarray:
        columns = [1 - favourable, favourable]
        return np.column_stack(columns if self.positive_ else columns[::-1])

    def _margins(
        self, rows: Rows, s: np.ndarray | None, probability: np.ndarray, tolerances: list[float]
    ) -> np.ndarray:
        """(tolerances, rows), above 0 for a favourable decision."""
        outcome = self.outcome_model_.corrected(probability)
        picked = [self.tolerances_.index(tolerance) for tolerance in tolerances]
        scores = self.group_model_.scores(rows, outcome)
        margins = np.array([self.rules_[i].margin(scores) for i in picked])
        if s is None or not self.aware_rules_:
            return margins
        shape = scores.group.shape[1:]
        scores = fair_scores.known_group_scores(outcome, self.recode_[s], rows.content, shape)
        return np.where(
            s == UNKNOWN, margins, [self.aware_rules_[i].margin(scores) for i in picked]
        )

    def _decide(self, X: Any, s: np.ndarray | None) -> np.ndarray:
        return self._codes(self._margins(X, s, self._probability(X, s), [self.tolerance_])[0])

    def _codes(self, margin: np.ndarray) -> np.ndarray:
        return np.where(margin > 0, self.positive_, 1 - self.positive_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
