"""Measure a model on today's held-out rows, for the gate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline import metrics
from fair_ssl_pipeline.auditing.audit import audit
from fair_ssl_pipeline.auditing.intervals import UNDEFINED, Gap
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data.description import TableDescription, fold
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.serving.model import Decider, SavedModel, Score


@dataclass(frozen=True, eq=False)
class Today:
    """Today's table, and the rules by which a model is judged on it."""

    table: Rows
    validation: Rows
    test: Rows
    objective: str
    audit_settings: dict[str, Any]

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
        audited = self._audit(favoured, rows)
        return score, Gap(audited.gap, *audited.interval)

    def audit(self, decider: Decider) -> AuditResult:
        """Audit a model on the test rows, under today's constraint and limit."""
        return self._audit(_favoured(decider, self.test), self.test)

    def _audit(self, favoured: np.ndarray, rows: Rows) -> AuditResult:
        table = rows.description
        # The reference group changes no gap, and these rows may lack it.
        settings: dict[str, Any] = {**self.audit_settings, "reference_group": None}
        return audit(
            pd.Series(np.where(favoured, table.favourable, table.unfavourable)),
            sensitive_features=rows.s,
            y_true=rows.y,
            constraint=table.constraint,
            max_gap=table.max_gap,
            pos_label=table.favourable,
            **settings,
        )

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


def _outcome(table: TableDescription) -> tuple[str, set[str]]:
    return fold(table.target), set(map(fold, table.positive))


def _meaning(table: TableDescription, column: str) -> tuple[Any, ...]:
    """The settings that decide which values a column has once it is ingested."""
    kind = "category" if column in table.sensitive else table.features.get(column)
    return kind, table.merge.get(column), table.unknown.get(column)
