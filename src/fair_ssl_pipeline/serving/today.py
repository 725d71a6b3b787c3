"""Measure a model on today's held-out rows, for the gate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fair_ssl_pipeline import metrics
from fair_ssl_pipeline.auditing.of_rows import audit_rows, measure_gap
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data.description import LIMIT_FIELDS, TableDescription, fold
from fair_ssl_pipeline.data.rows import Rows, table_fingerprint
from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.intervals import UNDEFINED, Gap
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.serving.model import Decider, SavedModel, Score


@dataclass(frozen=True, eq=False)
class Today:
    """Today's table, and the rules by which a model is judged on it."""

    table: Rows
    validation: Rows
    test: Rows
    objective: str
    requirement: Requirement

    def validate(self, decider: Decider) -> tuple[Score, Gap]:
        """Return a model's score and gap on the validation rows."""
        rows = self.validation
        if rows.table.empty:
            return Score(np.nan, np.nan, 0), UNDEFINED
        favoured = _favoured(decider, rows)
        labeled = rows.labeled
        truth = (rows.y[labeled] == rows.description.favourable).to_numpy(int)
        counts = metrics.count(np.zeros_like(truth), truth, favoured[labeled].astype(int), 1, 2)
        score = Score(metrics.OBJECTIVES[self.objective](counts), metrics.mcc(counts), len(truth))
        return score, measure_gap(rows, _in_labels(favoured, rows), self.requirement)

    def audit(self, decider: Decider) -> AuditResult:
        """Audit a model on the test rows, under today's constraint and limit."""
        decisions = _in_labels(_favoured(decider, self.test), self.test)
        return audit_rows(self.test, decisions, self.requirement)

    @property
    def rules(self) -> list[Any]:
        """The settings that a version's fingerprint holds, in release 1's form if they can be."""
        given = self.requirement.keywords
        limit = {name: given.pop(name) for name in LIMIT_FIELDS}
        del given["pos_label"]
        under_limit = self.table.description.model_copy(update=limit)
        if table_fingerprint(self.table.table, under_limit) != self.table.fingerprint:
            given |= limit
        return [self.objective, given | {"reference_group": None}]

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
        if model.split_rule != self.validation.split_rule:
            return "the split rule has changed, so it may have trained on today's validation rows"
        return ""


def _favoured(decider: Decider, rows: Rows) -> np.ndarray:
    # An earlier model may spell the labels otherwise; the sign of its score cannot differ.
    return decider.decide(decider.read(rows.table).table)["score"].to_numpy() > 0


def _in_labels(favoured: np.ndarray, rows: Rows) -> np.ndarray:
    return np.where(favoured, rows.description.favourable, rows.description.unfavourable)


def _outcome(table: TableDescription) -> tuple[str, set[str]]:
    return fold(table.target), set(map(fold, table.positive))


def _meaning(table: TableDescription, column: str) -> tuple[Any, ...]:
    """The settings that decide which values a column has once it is ingested."""
    kind = "category" if column in table.sensitive else table.features.get(column)
    return kind, table.merge.get(column), table.unknown.get(column)
