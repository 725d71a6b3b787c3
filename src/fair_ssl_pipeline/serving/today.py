"""Measure a model on today's held-out rows, for the gate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fair_ssl_pipeline import metrics
from fair_ssl_pipeline.auditing.of_rows import audit_rows, judge_rows
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data.description import LIMIT_FIELDS, TableDescription, fold
from fair_ssl_pipeline.data.rows import Rows, table_fingerprint
from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.intervals import UNDEFINED, Gap
from fair_ssl_pipeline.requirement import Finding, Requirement
from fair_ssl_pipeline.serving.model import Decider, SavedModel, Score

MIN_EACH_OUTCOME = 10  # With fewer, the MCC of a guess is not near normal.


class Entrant(NamedTuple):
    """A model, with the fits that did not see each fold if it was trained on all rows."""

    decider: Decider
    folds: Sequence[Any] = ()


@dataclass(frozen=True, eq=False)
class Today:
    """Today's table, and the rules by which a model is judged on it."""

    table: Rows
    validation: Rows
    test: Rows
    objective: str
    requirement: Requirement

    @cached_property
    def _all(self) -> Rows:
        return replace(self.table, split_rule=self.validation.split_rule)

    def comparing(self, *entrants: Entrant) -> Rows:
        """The rows that none of these models trained on, and that may choose between them."""
        return self._all if all(each.folds for each in entrants) else self.validation

    def measure(self, entrant: Entrant, rows: Rows) -> tuple[Score, Finding]:
        """Return a model's score on these rows, and what they show of its fairness."""
        if rows.table.empty:
            return Score(np.nan, np.nan, 0), Finding(UNDEFINED, UNDEFINED, "inconclusive")
        decisions = _decisions(entrant, rows)
        return self._score(rows, decisions), judge_rows(rows, decisions, self.requirement)

    def validate(self, decider: Decider) -> tuple[Score, Gap]:
        """Return a model's score and gap on the validation rows."""
        score, found = self.measure(Entrant(decider), self.validation)
        return score, found.gap

    def audit(self, decider: Decider, folds: Sequence[Any] = ()) -> AuditResult:
        """Audit a model under today's requirement: on the test rows, or with folds on all."""
        rows = self._all if folds else self.test
        return audit_rows(rows, _decisions(Entrant(decider, folds), rows), self.requirement)

    def held_out_score(self, entrant: Entrant) -> Score:
        """A model's score on every labeled row that it did not train on."""
        rows = self._all
        if not entrant.folds:
            both = pd.concat([self.validation.table, self.test.table], ignore_index=True)
            rows = replace(self.test, table=both)
        rows = rows.take(rows.labeled)
        if rows.y.value_counts().reindex(_labels(rows), fill_value=0).min() < MIN_EACH_OUTCOME:
            return Score(np.nan, np.nan, 0)
        return self._score(rows, _decisions(entrant, rows))

    def _score(self, rows: Rows, decisions: np.ndarray) -> Score:
        labeled, favourable = rows.take(rows.labeled), rows.description.favourable
        truth = (labeled.y == favourable).to_numpy(int)
        decided = (decisions[rows.labeled] == favourable).astype(int)
        counts = metrics.count(np.zeros_like(truth), truth, decided, 1, 2, labeled.weight)
        objective = metrics.OBJECTIVES[self.objective](counts)
        return Score(objective, metrics.mcc(counts), len(truth), labeled.effective_rows())

    @property
    def rules(self) -> list[Any]:
        """The settings that a version's fingerprint holds, in release 1's form if they can be."""
        named = ("confidence", "min_group_size", "judge_intersections")
        given = self.requirement.keywords
        rules = {name: given[name] for name in named} | {"reference_group": None}
        if given["blanks"] != Requirement.blanks:
            rules["blanks"] = given["blanks"]
        limit = {name: given[name] for name in LIMIT_FIELDS}
        under_limit = self.table.description.model_copy(update=limit)
        is_covered = table_fingerprint(self.table.table, under_limit) == self.table.fingerprint
        return [self.objective, rules if is_covered else rules | limit]

    def obstacle(self, model: SavedModel) -> str:
        """Say why today's rows cannot judge an earlier model, or return "" when they can."""
        then, now = model.decider.description, self.table.description
        if _outcome(then) != _outcome(now):
            return (
                f"the champion predicts {then.target} = {then.favourable}, and the table now "
                f"describes {now.target} = {now.favourable}"
            )
        inputs = model.decider.inputs
        if changed := [name for name in inputs if _meaning(then, name) != _meaning(now, name)]:
            return f"the champion reads {listing(changed)}, since dropped or described otherwise"
        if _sides(model.split_rule) != _sides(self.validation.split_rule):
            return "the split rule has changed, so it may have trained on today's validation rows"
        return ""


def _decisions(entrant: Entrant, rows: Rows) -> np.ndarray:
    """Each row's decision, in today's labels."""

    def favoured(estimator: Any, part: Rows) -> np.ndarray:
        # An earlier model may spell the labels otherwise; the sign of its score cannot differ.
        decider = replace(entrant.decider, estimator=estimator)
        return decider.decide(decider.read(part.table).table)["score"].to_numpy() > 0

    if entrant.folds:
        return np.where(rows.by_fold(entrant.folds, favoured), *_labels(rows))
    return np.where(favoured(entrant.decider.estimator, rows), *_labels(rows))


def _labels(rows: Rows) -> tuple[str, str]:
    return rows.description.favourable, rows.description.unfavourable


def _sides(rule: dict[str, Any]) -> dict[str, Any]:
    """The modes `own` and `cross` put every row on the same side."""
    return rule | {"mode": "own"} if rule["mode"] == "cross" else rule


def _outcome(table: TableDescription) -> tuple[str, set[str]]:
    return fold(table.target), set(map(fold, table.positive))


def _meaning(table: TableDescription, column: str) -> tuple[Any, ...]:
    """The settings that decide which values a column has once it is ingested."""
    kind = "category" if column in table.sensitive else table.features.get(column)
    lists = (table.merge, table.unknown, table.bands)
    declined = table.declined if column in table.sensitive else None
    return kind, *(each.get(column) for each in lists), column in table.codes, declined
