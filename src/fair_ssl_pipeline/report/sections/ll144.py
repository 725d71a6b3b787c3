"""The tables of New York City's rules on automated employment decision tools, 6 RCNY 5-301.

They count people, so weights play no part. The rule lets an auditor leave a category of under 2%
out of the impact ratios. Here it keeps its ratio, but is never the category that others are
divided by.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.figures import UNKNOWN_GROUP
from fair_ssl_pipeline.judging.privacy import pooled
from fair_ssl_pipeline.report.cohort import fewest_shown
from fair_ssl_pipeline.report.section import Section, SectionInputs

SMALL_SHARE = 0.02  # of all applicants, with or without a known category
COLUMNS = ["section", "category", "applicants", "selected", "rate", "impact_ratio", "note"]


def _table(grouping: GroupedDecisions, fewest: int) -> dict[str, Any]:
    if grouping.is_proxy:
        raise InputError(
            "The ll144 layout counts people in recorded categories, but {column} has only "
            "probabilities. Leave out the layout, or that column.",
            code="ll144_with_probabilities",
            column=grouping.name,
        )
    counts = grouping.counts
    applicants, selected = counts.sum(axis=(1, 2)), counts[:, :, 1].sum(axis=1)
    is_shown, is_small = applicants >= fewest, applicants < SMALL_SHARE * applicants.sum()
    rates = np.where(is_shown, ratio(selected, applicants), np.nan)
    highest = np.fmax.reduce(rates[:-1][~is_small[:-1]], initial=0.0)
    categories = [
        {
            "category": name,
            "applicants": int(applicants[at]),
            "selected": int(selected[at]) if is_shown[at] else None,
            "rate": float(rates[at]),
            "impact_ratio": float(ratio(rates[at], highest)),
            "under_2_percent": bool(is_small[at]),
        }
        for at, name in enumerate(grouping.groups)
        if applicants[at]
    ]
    categories = pooled(categories, "category", "applicants")
    return {"name": grouping.name, "categories": categories, "unknown": int(applicants[-1])}


def figures(inputs: SectionInputs) -> dict[str, Any]:
    """Each sensitive column, then their intersections. At the median, rates are scoring rates."""
    people, score = inputs.applicants, inputs.cutoff
    if people is None:
        return {}
    if people.decisions.labels:
        raise InputError(
            "The ll144 layout needs each row to be selected or not. Name the favourable "
            "decisions with --positive.",
            code="ll144_with_classes",
        )
    entry = {
        "median": score.edge if score and score.cutoff is None else None,
        "applicants": people.decisions.rows(),
        "unknown": people.decisions.rows(np.any([each.blank for each in people.columns], axis=0)),
        "tables": [_table(each, fewest_shown(inputs.requirement)) for each in people.shown],
    }
    return {"ll144": entry}


def ll144_frame(section: Mapping[str, Any]) -> pd.DataFrame:
    """The rows of ll144.csv. Each table ends with the people whose category is unknown."""
    lines = []
    for table in section["tables"]:
        for each in table["categories"]:
            notes = ["under 2%"] if each["under_2_percent"] else []
            if each["selected"] is None:
                notes.append("too few to show")
            lines.append({"section": table["name"], **each, "note": "; ".join(notes)})
        unknown = {"category": UNKNOWN_GROUP, "applicants": table["unknown"], "note": ""}
        lines.append({"section": table["name"], **unknown})
    types = {"selected": "Int64", "rate": float, "impact_ratio": float}
    return pd.DataFrame(lines, columns=COLUMNS).astype(types)


SECTION = Section("ll144", {"ll144": {"median", "applicants", "unknown", "tables"}}, figures)
