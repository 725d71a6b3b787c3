"""Judge decisions on an ingested table's rows.

The leaderboard, selection, the gate and the report all come through here, so that they agree.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing import inputs
from fair_ssl_pipeline.auditing.audit import audit
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.intervals import UNDEFINED, Gap
from fair_ssl_pipeline.requirement import Finding, Requirement

if TYPE_CHECKING:  # At run time the audit does without pydantic.
    from fair_ssl_pipeline.data.rows import Rows


def audit_rows(
    rows: Rows, decisions: np.ndarray, requirement: Requirement, reference_group: Any = None
) -> AuditResult:
    """The whole audit of decisions in the table's own labels."""
    return audit(
        decisions,
        rows.s,
        y_true=rows.y,
        X=rows.X,
        reference_group=reference_group,
        **requirement.keywords,
    )


def judged_counts(rows: Rows, decisions: np.ndarray, requirement: Requirement) -> list[np.ndarray]:
    """`metrics.count` of each column that the verdict rests on."""
    decided = inputs.read_decisions(
        pd.Series(decisions), rows.y, requirement.pos_label, requirement
    )
    groupings = inputs.read_groupings(rows.s, decided)
    return [grouping.counts for grouping in inputs.shown_and_judged(groupings, requirement)[1]]


def measure_gap(rows: Rows, decisions: np.ndarray, requirement: Requirement) -> Gap:
    """The gap and interval of `audit_rows`, without the cost of its other figures."""
    return requirement.gap(judged_counts(rows, decisions, requirement)) if len(rows) else UNDEFINED


def judge_rows(rows: Rows, decisions: np.ndarray, requirement: Requirement) -> Finding:
    """The gap, the ratio and the verdict of `audit_rows`, without its other figures."""
    gap = measure_gap(rows, decisions, requirement)
    return Finding(gap, Gap(np.nan, 0.0, 1.0), requirement.verdict(gap))
