"""The sections of a report on anyone's decisions or scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import Judgement, judge
from fair_ssl_pipeline.report.contents import section_figures
from fair_ssl_pipeline.report.section import SectionInputs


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
) -> dict[str, Any]:
    """What to add to the audit of these decisions.

    `favourable` says in words which rows were selected, unless `score` does. `outcome` has the
    `column` behind `y_true`, and its `favourable` and `unfavourable` values. `beside` holds
    `audit`'s `y_true`, `group_proba`, `sample_weight` and `clusters`.
    """

    def read(**given: Any) -> Judgement:
        return judge(*read_rows(requirement, decisions, sensitive_features, **given), requirement)

    weight, ranking, applicants = beside.get("sample_weight"), None, None
    # An audit leaves out the rows of no weight.
    kept = slice(None) if weight is None else np.asarray(weight, dtype=float) > 0
    if score:
        ranking = (-score.values if score.lower_is_better else score.values)[kept]
    if ll144:
        applicants = read(**beside | {"sample_weight": None})
    inputs = SectionInputs(
        requirement,
        lambda: applicants if applicants and weight is None else read(**beside),
        has_outcomes=beside.get("y_true") is not None,
        score=ranking,
        cutoff=score,
        outcome=outcome,
        applicants=applicants,
    )
    source = {"file": file, "favourable": score.side if score else favourable}
    return {"source": source, **section_figures(inputs)}
