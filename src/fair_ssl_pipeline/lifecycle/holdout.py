"""The held-out rows of today's table on which the gate may judge and compare models."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.intervals import UNDEFINED
from fair_ssl_pipeline.core.requirement import Finding, Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.periods import unseen
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.judging.coded import Decisions
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.judging.operating_point import gives_reasons, not_aimed_at, reached
from fair_ssl_pipeline.lifecycle.evaluation import (
    NO_SCORE,
    CandidateModel,
    Evaluation,
    evaluate,
    gini,
    gini_of,
)
from fair_ssl_pipeline.lifecycle.gate import MIN_DROP, CandidateMetrics
from fair_ssl_pipeline.report.cohort import Cohort, auc_gain
from fair_ssl_pipeline.serving.model import SavedModel, Score

MIN_EACH_OUTCOME = 10  # With fewer, the MCC of a guess is not near normal.


@dataclass(frozen=True, eq=False)
class HoldoutEvaluator:
    """Today's table with its held-out sides, and the settings by which models are judged on it."""

    table: Dataset
    validation: Dataset
    test: Dataset
    requirement: Requirement
    goal: Goal
    explainable_only: bool = False
    barred: Collection[str] = ()  # the features that must not decide

    @property
    def is_by_time(self) -> bool:
        """Whether the held-out rows are the latest ones."""
        return self.validation.split_rule["mode"] == "time"

    @cached_property
    def _all_rows(self) -> Dataset:
        return replace(self.table, split_rule=self.validation.split_rule).as_evidence()

    @cached_property
    def _evaluate(self) -> Callable[[CandidateModel, Dataset], Evaluation]:
        """Cached, since a cross-fitted champion is judged and compared on the same rows."""
        return cache(partial(evaluate, requirement=self.requirement, goal=self.goal))

    def for_earlier(self, model: SavedModel) -> Self:
        """Keep the held-out rows that can judge an earlier version, and refuse if none can."""
        then, now = model.decider.description, self.table.description
        if _outcome(then) != _outcome(now):
            raise InputError(
                "the champion predicts {then}, and the table now describes {now}",
                code="champion_outcome_changed",
                then=_outcome_name(then),
                now=_outcome_name(now),
            )
        inputs = model.decider.inputs
        if changed := [name for name in inputs if _meaning(then, name) != _meaning(now, name)]:
            raise InputError(
                "the champion reads {columns}, since described otherwise",
                code="champion_inputs_changed",
                columns=changed,
            )
        if _placement(model.split_rule) != _placement(self.validation.split_rule):
            raise InputError(
                "the split rule has changed, so it may have trained on today's validation rows",
                code="champion_split_changed",
            )
        if not self.is_by_time:  # A hashed row never changes sides.
            return self
        validation, test = (
            side.take(unseen(model.split_rule, side, self.table))
            for side in (self.validation, self.test)
        )
        if not len(test):
            raise InputError(
                "it may have trained on all of today's test rows", code="champion_saw_test_rows"
            )
        return replace(self, validation=validation, test=test)

    def finding(self, model: CandidateModel) -> Finding:
        """What the model's report would find today: on the test rows, or with folds on all."""
        return self._audit(model).finding

    def _audit(self, model: CandidateModel, *others: CandidateModel) -> Evaluation:
        has_folds = all(each.folds for each in (model, *others))
        return self._evaluate(model, self._all_rows if has_folds else self.test)

    def shared_verdict(self, model: CandidateModel, other: CandidateModel) -> str:
        """Its verdict on the rows that can judge the other model too."""
        return self._audit(model, other).finding.verdict

    def over_limit(self, model: CandidateModel) -> str:
        """Say how an inconclusive model's estimate is beyond a limit, or return "" if it is not."""
        found = self._audit(model).judgement
        if found.finding.verdict != "inconclusive" or not found.is_estimate_over_limit:
            return ""
        limits, gap, ratio = self.requirement, found.finding.gap.value, found.finding.ratio.value
        if limits.max_gap is not None and gap > limits.max_gap:
            said = f"gap, {gap:.3f}, is over the limit of {limits.max_gap:g}"
        else:
            said = f"ratio, {ratio:.2f}, is under the limit of {limits.min_ratio:g}"
        return f"its audit is inconclusive, and its estimated {said}"

    def below_incumbent(self, model: CandidateModel) -> str:
        """Say how it ranks clearly worse than the table's incumbent, or else return nothing."""
        rows = self._held_out_outcomes(model)
        if rows.incumbent is None or rows.description.classes:
            return ""
        rows = rows.take(~np.isnan(rows.incumbent) & (rows.weight is None or rows.weight > 0))
        if (theirs := rows.incumbent) is None or not len(rows):
            return ""
        ours = model.margin(rows)
        if np.isin(theirs, (0, 1)).all():  # Decisions rank no finer than decisions do.
            ours = (ours > 0) * 1.0
        everyone = Cohort.of(Decisions.of(sample_of(rows), (ours > 0) * 1), self.requirement)
        gain = auc_gain(everyone, ours, theirs)
        if gain is None or gain["interval"][1] >= 0 or -2 * gain["value"] < MIN_DROP:
            return ""
        return (
            f"on {len(rows):,} held-out outcomes its Gini is {gini_of(ours, rows):.2f}, clearly "
            f"below the {gini_of(theirs, rows):.2f} of {listing([rows.description.incumbent])}"
        )

    def comparison_rows(self, *models: CandidateModel) -> Dataset:
        """The rows that none of these models trained on, and that may choose between them."""
        return self._all_rows if all(model.folds for model in models) else self.validation

    def measure(
        self,
        model: CandidateModel,
        version: str,
        verdict: str,
        rows: Dataset,
        *,
        with_gaps: bool = True,
    ) -> CandidateMetrics:
        """What the gate reads of a model. Only a figure that the requirement limits is compared."""
        gap, ratio, ranking, estimator = UNDEFINED, None, np.nan, model.decider.estimator
        if with_gaps:
            shown = self._evaluate(model, rows)
            score = shown.score
            ranking = score.mcc if rows.description.classes else gini(model, rows)
            if self.requirement.max_gap is not None:
                gap = shown.finding.gap
            if self.requirement.min_ratio:
                ratio = shown.finding.ratio
        else:
            score = self.score(model, rows)
        return CandidateMetrics(
            version,
            score,
            gap,
            verdict,
            group_aware=model.decider.group_aware,
            ratio=ratio,
            off_goal=self.off_goal(model, rows),
            lacks_reasons=self.explainable_only and not gives_reasons(estimator),
            gini=ranking,
            over_limit=self.over_limit(model) if verdict == "inconclusive" else "",
            barred=[name for name in model.decider.used_features if name in self.barred],
            reversed=getattr(estimator, "reversed_features_", ()),
        )

    def score(self, model: CandidateModel, rows: Dataset) -> Score:
        """The score alone, for which only the labeled rows need a decision."""
        return evaluate(model, rows.take(rows.labeled), self.requirement, self.goal).score

    def held_out_score(self, model: CandidateModel) -> Score:
        """The score on every labeled row that the model did not train on."""
        rows = self._held_out_outcomes(model)
        has_two_outcomes = (rows.y.value_counts() >= MIN_EACH_OUTCOME).sum() >= 2
        return self.score(model, rows) if has_two_outcomes else NO_SCORE

    def _held_out_outcomes(self, model: CandidateModel) -> Dataset:
        sides = [self._all_rows] if model.folds else [self.validation, self.test]
        labeled = pd.concat([side.table[side.labeled] for side in sides], ignore_index=True)
        return replace(sides[0], table=labeled)

    def off_goal(self, model: CandidateModel, rows: Dataset) -> str:
        """Say how a model is not at the operating point, or return "" when it may be."""
        if ignored := not_aimed_at(model.decider.estimator, self.goal):
            return f"it was not trained for today's selection.{ignored[0]}"
        if not len(rows) or (self.goal.selection_rate, self.goal.min_recall) == (None, None):
            return ""
        shown = reached(
            rows, self._evaluate(model, rows).decisions, self.goal, self.requirement.confidence
        )
        return next((str(each) for each in shown if each.is_missed), "")


def _placement(rule: dict[str, Any]) -> dict[str, Any]:
    """The modes `own` and `cross` put every row on the same side. The dates of `time` move."""
    if rule["mode"] == "time":
        return {"mode": "time"}
    return rule | {"mode": "own"} if rule["mode"] == "cross" else rule


def _outcome(table: TableDescription) -> tuple[str, set[str], set[str]]:
    return (
        normalize_value(table.target),
        set(map(normalize_value, table.positive)),
        set(map(normalize_value, table.classes)),
    )


def _outcome_name(table: TableDescription) -> str:
    return f"{table.target} = {' or '.join(table.classes) or table.favourable}"


def _meaning(table: TableDescription, column: str) -> tuple[Any, ...]:
    """The settings that decide which values a column has once it is ingested."""
    kind = "category" if column in table.sensitive else table.features.get(column)
    lists = (table.merge, table.unknown, table.bands)
    declined = table.declined if column in table.sensitive else None
    listed = column in table.codes, column in table.past_dates
    return kind, *(each.get(column) for each in lists), *listed, declined
