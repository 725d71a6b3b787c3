"""Release 1's parts of the audit, with the arguments that they had. Only `moved` leads here."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing import blanks, columns, groups, inputs, records
from fair_ssl_pipeline.auditing.coded import Decisions, Grouping
from fair_ssl_pipeline.auditing.estimates.evidence import Evidence
from fair_ssl_pipeline.auditing.estimates.features import Features
from fair_ssl_pipeline.auditing.proxies import stand_ins
from fair_ssl_pipeline.auditing.rows_needed import need_of
from fair_ssl_pipeline.intervals import Gap, Tails
from fair_ssl_pipeline.requirement import Requirement

DOUBTED_ROWS = 3
HEADLINES = {
    "pass": "The gap between groups is within the limit.",
    "fail": "The gap between groups is over the limit.",
    "inconclusive": "These rows cannot show whether the gap is within the limit.",
}
not_computed = columns.not_computed


def _known_rows(grouping: Grouping, requirement: Requirement, tails: Tails) -> Evidence:
    return Evidence(grouping, replace(requirement, blanks="group"), tails, Features())


def read_decisions(
    decisions: Any, y_true: Any, pos_label: object, settings: Requirement
) -> Decisions:
    return inputs.code_decisions(decisions, y_true, replace(settings, pos_label=pos_label))


def group_table(
    grouping: Grouping, settings: Requirement, reference: int | None
) -> list[records.GroupRecord]:
    return groups.group_records(grouping, settings, reference)


def judgement(gap: Gap, max_gap: float) -> records.Judgement:
    return {"verdict": gap.verdict(max_gap), "gap": gap.value, "interval": [gap.lower, gap.upper]}


def other_gaps(grouping: Grouping, settings: Requirement) -> list[records.OtherGap]:
    return groups.other_gap_records(grouping, settings)


def pair_table(grouping: Grouping, settings: Requirement, tails: Tails) -> list[records.PairRecord]:
    return groups.pair_records(_known_rows(grouping, settings, tails))


def rows_needed(grouping: Grouping, settings: Requirement, tails: Tails) -> records.Need:
    return need_of(_known_rows(grouping, settings, tails))


def worst_case(grouping: Grouping, settings: Requirement) -> float:
    return blanks.widest_possible(grouping, settings)


def proxies(grouping: Grouping, settings: Requirement, X: pd.DataFrame) -> list[records.StandIn]:
    return stand_ins(grouping, settings, X)


def assisted_gap(
    grouping: Grouping,
    settings: Requirement,
    tails: Tails,
    X: pd.DataFrame | None,
    group_proba: np.ndarray | None,
) -> records.Assisted:
    grouping = replace(grouping, proba=group_proba)
    return columns.assisted(Evidence(grouping, settings, tails, Features(X)))
