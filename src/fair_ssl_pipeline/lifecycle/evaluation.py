"""A model's score and verdict on held-out rows.

The leaderboard, selection, the gate and the report all call `evaluate`, so they agree.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Finding, Requirement, is_pass
from fair_ssl_pipeline.data.dataset import Dataset, count_all, decision_codes, outcome_codes
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.embedding.projection import vector_column
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.data.splits import FOLDS
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.judging.judge import Judgement, judge
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.lifecycle.fitting import takes
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.sample import UNKNOWN, encode_groups
from fair_ssl_pipeline.serving.model import Decider, Score

DEFAULT_GOAL = Goal()
NO_SCORE = Score(np.nan, np.nan, 0)
HOMOGENEITY_LEVEL = 0.001  # how often folds that share one gap may be said to disagree
MIN_FOLD_ROWS = 20  # behind a rate in each fold, for the normal approximation
# The settings of a description that decide how a file's cells become a model's inputs.
_READING = ("features", "sensitive", "spellings", "merge", "unknown", "codes", "bands")


@dataclass(frozen=True, eq=False)
class CandidateModel:
    """A model as the registry holds it, which may have been trained on an earlier table."""

    decider: Decider
    folds: Sequence[Any] = ()  # as in `Trained`

    def can_read(self, table: TableDescription) -> bool:
        """Whether such a table has the embeddings that the model needs, if it needs any."""
        own = self.decider.description
        has_columns = own.embedded.items() <= table.embedded.items()
        return has_columns and own.encoders.items() <= table.encoders.items()

    def _ask(self, rows: Dataset, question: Callable[[Decider, pd.DataFrame], Any]) -> np.ndarray:
        then, now = self.decider.description, rows.description
        is_read_alike = all(getattr(then, name) == getattr(now, name) for name in _READING)

        if not self.can_read(now):
            raise InputError(
                "the champion reads {columns} through another encoder than today's",
                code="champion_encoder_changed",
                columns=list(then.embedded),
            )

        def ask(estimator: Any, part: Dataset) -> np.ndarray:
            table = part.table
            if not is_read_alike:
                vectors = {name: table[name].array for name in map(vector_column, then.embedded)}
                table = self.decider.read(table).table.assign(**vectors)
            return question(replace(self.decider, estimator=estimator), table)

        return rows.by_fold(self.folds, ask) if self.folds else ask(self.decider.estimator, rows)

    def margin(self, rows: Dataset) -> np.ndarray:
        """What a yes-or-no rule ranks each row by, higher where more favourable."""
        return self._ask(rows, Decider.margin)

    def decide(self, rows: Dataset) -> np.ndarray:
        """Each row's decision, in the labels of today's table."""
        then, now = self.decider.description, rows.description
        decisions = self._ask(rows, Decider.predict)
        # An earlier table may spell the same labels otherwise.
        labels = now.labels
        if now.classes:
            by_key = {normalize_value(label): label for label in labels}
            labels = [by_key[normalize_value(label)] for label in then.labels]
        return np.array(labels)[pd.Index(then.labels).get_indexer(pd.Index(decisions))]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What some decisions show on held-out rows. Each figure is computed when it is first read."""

    rows: Dataset
    decisions: np.ndarray  # in the table's own labels
    requirement: Requirement
    goal: Goal = DEFAULT_GOAL
    final_fit: Trained | CandidateModel | None = None  # if the decisions pool several folds' fits
    is_fitted_to_probabilities: bool = False

    @cached_property
    def counts(self) -> np.ndarray:
        """The weighted `metrics.count` table of all rows, less any few that it would reveal."""
        if not len(self.rows) or (in_totals := self.judgement.suppression.in_totals).all():
            return count_all(self.rows, self.decisions)
        given = self.judgement.decisions.take(in_totals)
        nobody = np.full(len(given.y), UNKNOWN)
        return metrics.count(nobody, given.y, given.decided, 0, given.size, given.weights)

    @cached_property
    def score(self) -> Score:
        """The objective and the MCC, on the rows that have an outcome."""
        if not len(self.rows):
            return NO_SCORE
        labeled = self.rows.take(self.rows.labeled)
        figures = self.goal.value(self.counts), metrics.mcc(self.counts)
        return Score(*figures, len(labeled), labeled.effective_rows())

    @property
    def shown_objective(self) -> float:
        """The objective as a reader expects it: a cost is positive, and lower is better."""
        return -self.score.objective if self.goal.objective == "cost" else self.score.objective

    @cached_property
    def judgement(self) -> Judgement:
        """The verdict with its evidence, from which a report takes its figures."""
        sample, codes = sample_of(self.rows), decision_codes(self.rows, self.decisions)
        pooled = judge(
            sample,
            codes,
            self.requirement,
            is_fitted_to_probabilities=self.is_fitted_to_probabilities,
            is_scored=True,
        )
        # Only a pass can be withheld, and the check costs as much as another verdict.
        if self.final_fit is None or not is_pass(pooled.finding.verdict) or self.is_steady:
            return pooled
        return replace(pooled, steady=False)

    @property
    def finding(self) -> Finding:
        """The gap, the ratio and the verdict."""
        return self.judgement.finding

    @cached_property
    def is_steady(self) -> bool:
        """Whether the verdict on out-of-fold decisions can speak for the fit on all rows.

        The folds must agree on each gap, since +.08 and −.08 would pool to 0, and the final fit
        must not be shown to break the limit.
        """
        if self.final_fit is None:
            return True
        counted = slice(None) if self.rows.weight is None else self.rows.weight > 0
        rows = self.rows.as_evidence().take(counted)
        if evaluate(self.final_fit, rows, self.requirement).finding.verdict == "fail":
            return False
        p_values = _homogeneity_p_values(rows, self.decisions[counted], self.requirement)
        return all(p * len(p_values) >= HOMOGENEITY_LEVEL for p in p_values)


def audited_rows(rows: Dataset) -> Dataset:
    """The rows and the outcomes that a figure may rest on."""
    rows = rows.as_evidence()
    # With no weight at all, the audit itself says what is wrong.
    return rows if rows.weight is None or not rows.weight.any() else rows.take(rows.weight > 0)


def evaluate(
    model: Trained | CandidateModel,
    rows: Dataset,
    requirement: Requirement,
    goal: Goal = DEFAULT_GOAL,
) -> Evaluation:
    """Have a model decide rows that it did not train on. A cross-fitted one does so by fold."""
    decisions = model.decide(rows) if len(rows) else np.zeros(0, object)
    is_pooled = model.folds and rows.split_rule and len(rows) and np.ptp(rows.folds) > 0
    final_fit = replace(model, folds=()) if is_pooled else None
    if isinstance(model, Trained):
        estimator, table = model.estimator, rows.description
    else:
        estimator, table = model.decider.estimator, model.decider.description
    is_fitted = bool(table.probabilities) and takes(estimator, "group_proba")
    return Evaluation(rows, decisions, requirement, goal, final_fit, is_fitted)


def gini(model: Trained | CandidateModel, rows: Dataset) -> float:
    """2 AUC - 1 of a yes-or-no rule's margins, on the rows that have an outcome."""
    rows = rows.take(rows.labeled)
    return gini_of(model.margin(rows), rows) if len(rows) else np.nan


def gini_of(scores: np.ndarray, rows: Dataset) -> float:
    """The same for any scores, higher where more favourable."""
    y, weight = outcome_codes(rows), 1.0 if rows.weight is None else rows.weight
    return 2 * metrics.auc(scores, (y == 1) * weight, (y == 0) * weight) - 1


def without_verdict(requirement: Requirement) -> Requirement:
    """The same, for figures alone.

    A model of the blanks for each rule would take as long as so many audits. So only the known
    rows count, unless the adjusted estimate is the one that the requirement shows.
    """
    return requirement if requirement.blanks == "features" else replace(requirement, blanks="group")


def evaluate_rules(
    model: Trained, rows: Dataset, requirement: Requirement, goal: Goal
) -> dict[float | None, Evaluation]:
    """A model's figures at each tolerance, or under None if it has one rule."""
    requirement = without_verdict(requirement)
    if not hasattr(model.estimator, "predict_by_tolerance"):
        return {None: evaluate(model, rows, requirement, goal)}
    return {
        tolerance: Evaluation(rows, decisions, requirement, goal)
        for tolerance, decisions in model.decide_by_tolerance(rows).items()
    }


def _homogeneity_p_values(
    rows: Dataset, decisions: np.ndarray, requirement: Requirement
) -> list[float]:
    """Cochran's Q test, for each pair of groups and each rate, that the folds share one gap."""
    y, decided = outcome_codes(rows), decision_codes(rows, decisions)
    folds, size = [rows.folds == fold for fold in range(FOLDS)], len(rows.description.labels)
    # A fit closes the gap on the other folds, so it leans against its own fold's luck.
    inflation = (FOLDS / (FOLDS - 1)) ** 2 / rows.independent_share
    p_values = []
    for name in rows.s:
        names, s = encode_groups(rows.s[name])
        counts = [metrics.count(s[at], y[at], decided[at], len(names), size) for at in folds]
        groups = np.arange(len(names))
        for rates in zip(*(requirement.rates(each, groups) for each in counts), strict=True):
            hits = np.array([rate.hits for rate in rates])  # (folds, groups)
            sizes = np.array([rate.rows for rate in rates])
            large = np.flatnonzero(sizes.min(axis=0) >= MIN_FOLD_ROWS)
            pooled = (hits.sum(axis=0) + 1) / (sizes.sum(axis=0) + 2)
            for pair in map(list, combinations(large, 2)):
                gaps = (hits[:, pair] / sizes[:, pair]) @ [1, -1]
                variance = inflation * ((pooled * (1 - pooled))[pair] / sizes[:, pair]).sum(axis=1)
                q = ((gaps - np.average(gaps, weights=1 / variance)) ** 2 / variance).sum()
                p_values.append(float(chi2.sf(q, FOLDS - 1)))
    return p_values
