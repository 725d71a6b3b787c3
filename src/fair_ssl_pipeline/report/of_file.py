"""The sections of a report on anyone's decisions or scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.report.cohort import Cohort
from fair_ssl_pipeline.report.section import Sections
from fair_ssl_pipeline.report.sections.approved_only import approved_only_section, declined_rows
from fair_ssl_pipeline.report.sections.cutoffs import ThresholdedScore, cutoffs_section
from fair_ssl_pipeline.report.sections.ll144 import ll144_section
from fair_ssl_pipeline.report.sections.performance import accuracy_section, performance_section
from fair_ssl_pipeline.sample import UNKNOWN


def file_sections(
    requirement: Requirement,
    decisions: Any,
    sensitive_features: Any,
    *,
    file: str,
    favourable: str | None = None,
    score: ThresholdedScore | None = None,
    outcome: Mapping[str, str | None] | None = None,
    ll144: bool = False,
    **beside: Any,
) -> Sections:
    """What to add to the audit of these decisions.

    `favourable` says in words which rows were selected, unless `score` does. `outcome` has the
    `column` behind `y_true`, and its `favourable` and `unfavourable` values. `beside` holds
    `audit`'s `y_true`, `group_proba`, `sample_weight` and `clusters`.
    """
    sections = Sections(source={"file": file, "favourable": score.side if score else favourable})
    if not (score or ll144 or beside.get("y_true") is not None):
        return sections
    audited = judge(*read_rows(requirement, decisions, sensitive_features, **beside), requirement)
    everyone, groupings = Cohort.of(audited.decisions, requirement), audited.judged
    if audited.decisions.labels:
        if ll144:
            raise InputError(
                "The ll144 layout needs each row to be selected or not. Name the favourable "
                "decisions with --positive."
            )
        return sections | Sections(performance=accuracy_section(everyone, groupings))

    ranking = None
    if score:
        values = _of_weight(score.values, beside.get("sample_weight"))
        sections["cutoffs"] = cutoffs_section(audited, requirement, score, values)
        ranking = -values if score.lower_is_better else values
    if ll144:
        median = score.edge if score and score.cutoff is None else None
        # These tables count people, even those whose weight is 0.
        plain: dict[str, Any] = beside | {"sample_weight": None}
        is_whole = everyone.rows == len(decisions)
        people = (
            audited
            if is_whole
            else judge(*read_rows(requirement, decisions, sensitive_features, **plain), requirement)
        )
        sections["ll144"] = ll144_section(people, requirement, median)
    if everyone.labeled.rows:
        known, approved = audited.decisions.y != UNKNOWN, audited.decisions.decided
        declined = declined_rows(known, approved, ranking)
        sections["outcome"] = outcome
        sections["performance"] = performance_section(everyone, groupings, ranking)
        sections["approved_only"] = approved_only_section(everyone, groupings, declined, None)
    return sections


def _of_weight(values: np.ndarray, sample_weight: Any) -> np.ndarray:
    """The values of the rows that an audit keeps: it leaves out those of no weight."""
    return values if sample_weight is None else values[np.asarray(sample_weight, dtype=float) > 0]
