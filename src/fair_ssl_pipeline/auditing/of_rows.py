"""Judge decisions on an ingested table's rows.

The leaderboard, selection, the gate and the report all come through here, so that they agree.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fair_ssl_pipeline.auditing.audit import audit_under
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.core.intervals import UNDEFINED, Gap
from fair_ssl_pipeline.core.requirement import Finding, Requirement
from fair_ssl_pipeline.judging.inputs import Audited, read_rows
from fair_ssl_pipeline.judging.judge import weigh
from fair_ssl_pipeline.sample import label_key

if TYPE_CHECKING:  # At run time the audit does without pydantic.
    from fair_ssl_pipeline.data.dataset import Dataset


def _beside_decisions(rows: Dataset) -> dict[str, Any]:
    """`audit`'s arguments that the table holds."""
    proba = rows.group_proba or {}
    for name, table in proba.items():
        # A known group may have no column of probabilities, and only some rows may show it.
        named = {label_key(each) for each in table.columns}
        others = [each for each in rows.s[name].dropna().unique() if label_key(each) not in named]
        proba[name] = table.assign(**dict.fromkeys(map(str, others), table.iloc[:, 0] * 0))
    return {
        "sensitive_features": rows.s,
        "y_true": rows.y,
        "X": rows.X,
        "group_proba": proba,
        "sample_weight": rows.weight,
        "clusters": rows.clusters,
        # An outcome may exist only where the rule in use approved, which X need not reveal.
        "causes": [each for each in (rows.incumbent, rows.incumbent_approved) if each is not None],
    }


def _for(rows: Dataset, requirement: Requirement) -> Requirement:
    """The requirement with the table's classes, which a part of its rows may not all show."""
    table = rows.description
    if not table.classes or requirement.labels or requirement.pos_label is not None:
        return requirement
    return replace(requirement, classes=tuple(table.labels), order=tuple(table.order or ()) or None)


def read_decided(rows: Dataset, decisions: np.ndarray, requirement: Requirement) -> Audited:
    """The rows and their decisions as codes."""
    return read_rows(_for(rows, requirement), decisions, **_beside_decisions(rows))


def audit_rows(
    rows: Dataset, decisions: np.ndarray, requirement: Requirement, reference_group: Any = None
) -> AuditResult:
    """The whole audit of decisions in the table's own labels."""
    given = {"decisions": decisions, **_beside_decisions(rows)}
    return audit_under(_for(rows, requirement), given, reference_group)


def judge_rows(rows: Dataset, decisions: np.ndarray, requirement: Requirement) -> Finding:
    """The gap, the ratio and the verdict of `audit_rows`, without its other figures.

    It fits no model under `blanks="group"`, or when nothing is blank.
    """
    if not len(rows) or (rows.weight is not None and not rows.weight.any()):
        return Finding(UNDEFINED, UNDEFINED, "inconclusive")
    requirement = _for(rows, requirement)
    audited = read_decided(rows, decisions, requirement)
    columns = weigh(audited, requirement)[: len(audited.judged)]
    return requirement.overall([each.finding for each in columns])


def measure_gap(rows: Dataset, decisions: np.ndarray, requirement: Requirement) -> Gap:
    """The gap of `judge_rows`."""
    return judge_rows(rows, decisions, requirement).gap


def judged_counts(
    rows: Dataset, decisions: np.ndarray, requirement: Requirement
) -> list[np.ndarray]:
    """Weighted `metrics.count` of each column that the verdict rests on.

    Groups that are too small to judge count as blanks, as in the audit, if two others remain.
    Where probabilities stand in place of a group, a row is shared among the groups by them.
    """
    tables = []
    for grouping in read_decided(rows, decisions, requirement).judged:
        counts, large = grouping.weighted_counts, requirement.judged_groups(grouping.counts)
        rest = np.delete(counts, large, axis=0).sum(axis=0, keepdims=True)
        tables.append(counts if len(large) < 2 else np.concatenate([counts[large], rest]))
    return tables
