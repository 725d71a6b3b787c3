"""The sections of a report on anyone's decisions or scores."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.description import SIDES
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
    is_assumed: bool = False,
    score: ThresholdedScore | None = None,
    outcome: Mapping[str, str | None] | None = None,
    ll144: bool = False,
    **beside: Any,
) -> dict[str, Any]:
    """What to add to the audit of these decisions.

    `favourable` says in words which rows were selected, unless `score` does, and `is_assumed` that
    the user did not name them. `outcome` has the `column` behind `y_true`, and its `favourable` and
    `unfavourable` values. `beside` holds `audit`'s `y_true`, `group_proba`, `sample_weight`,
    `clusters` and `counts`, none of them 0.
    """

    @cache
    def read(is_weighted: bool, is_at_median: bool) -> Judgement:
        given = beside if is_weighted else beside | {"sample_weight": None}
        decided = decisions
        if score and is_at_median:
            decided = np.where(score.as_given.selected, SIDES[1], SIDES[0])
        return judge(*read_rows(requirement, decided, sensitive_features, **given), requirement)

    # An audit leaves out the rows of no weight, which the Local Law 144 tables still count.
    weight, ranking = beside.get("sample_weight"), None
    kept = np.ones(len(decisions), bool) if weight is None else np.asarray(weight, dtype=float) > 0
    if score:
        ranking = (-score.values if score.lower_is_better else score.values)[kept]
    inputs = SectionInputs(
        requirement,
        lambda: read(True, False),
        has_outcomes=beside.get("y_true") is not None,
        score=ranking,
        cutoff=score,
        outcome=outcome,
        applicants=read(bool(kept.all()), bool(score and score.is_decile)) if ll144 else None,
    )
    source = {
        "file": file,
        "favourable": score.side if score else favourable,
        "is_assumed": is_assumed,
        "is_decile": bool(score and score.is_decile),
    }
    return {"source": source, **section_figures(inputs)}
