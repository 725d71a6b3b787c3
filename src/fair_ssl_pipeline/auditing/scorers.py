"""The audit's figures as scorers for scikit-learn's searches. Higher is always better."""

from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.arguments import (
    read_decision_arguments,
    read_group_argument,
    read_label_argument,
)
from fair_ssl_pipeline.errors import InputError, require_choice
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import Judgement, judge
from fair_ssl_pipeline.sample import UNKNOWN, Codebook, as_column, check_row_order

_GROUPS = "sensitive_features"


def gap_scorer(constraint: str = Requirement.constraint, **requirement: Any) -> "Scorer":
    """A scorer of minus the gap that `audit` reports, on the rows with a group.

    `requirement` takes `audit`'s `pos_label`, `order`, `min_group_size` and
    `judge_intersections`. The groups reach a scorer by metadata routing, which must be on.
    """
    return Scorer("gap", _requirement(constraint=constraint, **requirement))


def ratio_scorer(**requirement: Any) -> "Scorer":
    """A scorer of the lowest selection rate over the highest. It takes `gap_scorer`'s settings."""
    return Scorer("ratio", _requirement(**requirement))


def objective_scorer(
    objective: str = Goal.objective,
    *,
    max_gap: float | None = None,
    min_ratio: float | None = None,
    **requirement: Any,
) -> "Scorer":
    """A scorer of "mcc", "accuracy" or "balanced_accuracy", on the rows with an outcome.

    Given `max_gap` or `min_ratio`, it loses 10 times the amount by which a limit is missed. It
    then takes `gap_scorer`'s settings too.
    """
    require_choice("objective", objective, metrics.OBJECTIVES)
    if max_gap is None and min_ratio is None:
        if requirement:
            raise InputError(
                f"{', '.join(requirement)} needs a limit: set max_gap or min_ratio.",
                code="scorer_needs_limit",
            )
        return Scorer(objective, None)
    return Scorer(objective, _requirement(max_gap=max_gap, min_ratio=min_ratio, **requirement))


def _requirement(**settings: Any) -> Requirement:
    # A score is the observed figure, so the audit need not model the blanks.
    return Requirement(blanks="group", **settings)


@dataclass(frozen=True)
class Scorer:
    """One figure of a fitted classifier's decisions, on rows with any blanks."""

    figure: str
    requirement: Requirement | None
    # A slope and not a cliff, since one fold's gap is noisy.
    penalty: float = 10.0

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        sensitive_features: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """Score the estimator's decisions on these rows."""
        decisions = _decide(estimator, X, sensitive_features)
        requirement = self.requirement and _with_favourable_label(self.requirement, estimator)
        classes = read_label_argument(getattr(estimator, "classes_", []), "y", keeps_answers=True)
        learned = Codebook.fit(classes[0], "classes_").labels
        named = requirement.named_labels if requirement else []
        decisions, y, _ = read_decision_arguments(decisions, y, [*named, *learned])
        if requirement is None:
            return _objective(self.figure, decisions, y, sample_weight)
        if sensitive_features is None:
            raise InputError(
                "This scorer needs sensitive_features. Pass them to the search's fit, after "
                "sklearn.set_config(enable_metadata_routing=True).",
                code="no_groups",
            )
        requirement = _knowing_labels(requirement, learned, y)
        given = {
            "sensitive_features": sensitive_features,
            "y_true": y if requirement.needs_outcome else None,
            "sample_weight": sample_weight,
        }
        check_row_order(decisions=decisions, **given)
        given[_GROUPS] = read_group_argument(sensitive_features)[0]
        judgement = judge(*read_rows(requirement, decisions, **given), requirement)
        gap = judgement.finding.gap.value
        if np.isnan(gap):
            raise InputError(
                f"These {len(decisions):,} rows have too few known groups or outcomes to measure "
                "a gap. Use fewer folds, or lower min_group_size.",
                code="too_few_to_score",
            )
        if self.figure == "gap":
            return -gap
        missed = 0.0 if requirement.max_gap is None else max(gap - requirement.max_gap, 0)
        if self.figure == "ratio" or requirement.min_ratio:
            ratio = _ratio(judgement)
            if self.figure == "ratio":
                return ratio
            missed += max((requirement.min_ratio or 0) - ratio, 0)
        return _objective(self.figure, decisions, y, sample_weight) - self.penalty * missed

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask a search for the groups and the weights."""
        request = MetadataRequest(owner=type(self).__name__)
        for name in (_GROUPS, "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request


def _with_favourable_label(requirement: Requirement, estimator: Any) -> Requirement:
    """The model's own `pos_label` or `order`, inside any pipeline or search, unless one is set."""
    if requirement.pos_label is not None or requirement.order or requirement.classes:
        return requirement
    estimator = getattr(estimator, "best_estimator_", estimator)
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    for name, value in settings.items():
        key = name.rpartition("__")[2]
        if (key == "pos_label" and value is not None) or (key == "order" and np.ndim(value) == 1):
            return replace(requirement, **{key: value})
    return requirement


def _knowing_labels(requirement: Requirement, learned: np.ndarray, y: Any) -> Requirement:
    """A fold may show only some of the classes, and must be judged as the others are."""
    if len(learned) <= 2 or requirement.order or requirement.classes:
        return requirement
    shown = () if y is None or not requirement.needs_outcome else Codebook.fit(y, "y").labels
    return replace(requirement, classes=tuple(Codebook.fit([*learned, *shown], "y").labels))


def _ratio(judgement: Judgement) -> float:
    if not judgement.decisions.is_favourable:
        raise InputError(
            "A ratio counts favourable decisions. Set the scorer's pos_label or order.",
            code="pos_label_needed",
        )
    # Where nobody is selected there is no ratio, and NaN would make a search's mean NaN.
    return float(np.nan_to_num(judgement.finding.ratio.value))


def _decide(estimator: Any, X: Any, groups: Any) -> Any:
    takes_groups = _GROUPS in signature(estimator.predict).parameters or bool(
        get_routing_for_object(estimator).consumes("predict", [_GROUPS])
    )
    return estimator.predict(
        X, **({_GROUPS: groups} if takes_groups and groups is not None else {})
    )


def _objective(name: str, decisions: Any, y: Any, weight: Any) -> float:
    if y is None:
        raise InputError(f"Scoring {name} needs y.", code="outcome_needed")
    labels = [*Codebook.fit(decisions, "decisions").labels, *Codebook.fit(y, "y").labels]
    classes = Codebook.fit(labels, "y")
    truth, decided = classes.encode(y, "y"), classes.encode(decisions, "decisions")
    weight = None if weight is None else as_column(weight, "sample_weight").to_numpy(float)
    counts = metrics.count(np.full(len(truth), UNKNOWN), truth, decided, 0, len(classes), weight)
    return metrics.OBJECTIVES[name](counts)
