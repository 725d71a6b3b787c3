"""The tables of New York City's rules on automated employment decision tools, 6 RCNY 5-301.

They count rows, so weights play no part. The rule lets an auditor leave a category of under 2% "of
the data being used" out of the impact ratios. Here it keeps its ratio, but is never the category
that others are divided by.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.measure import SELECTION_RATE
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.rare import MIN_HOLDERS, RARE
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.figures import UNKNOWN_GROUP
from fair_ssl_pipeline.judging.privacy import fewest_named, pooled
from fair_ssl_pipeline.report.section import Section, SectionInputs
from fair_ssl_pipeline.sample import INTERSECTION

SMALL_SHARE = 0.02  # of those whose category is known: the rule uses no others in a ratio
COLUMNS = ["section", "category", "applicants", "selected", "rate", "impact_ratio", "note"]


def _table(grouping: GroupedDecisions, requirement: Requirement) -> dict[str, Any]:
    if grouping.is_proxy:
        raise InputError(
            "The ll144 layout counts people in recorded categories, but {column} has only "
            "probabilities. Leave out the layout, or that column.",
            code="ll144_with_probabilities",
            column=grouping.name,
        )
    counts = grouping.counts
    applicants, selected = counts.sum(axis=(1, 2)), counts[:, :, 1].sum(axis=1)
    is_shown = (applicants >= fewest_named(requirement)) & ~grouping.is_withheld(SELECTION_RATE)
    is_small = applicants < SMALL_SHARE * applicants[:-1].sum()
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
    table = {"name": grouping.name, "categories": categories, "unknown": int(applicants[-1])}
    # The verdict excludes no category for its share, so its ratio can be lower than any here.
    judged = requirement.judged_groups(counts)
    if np.fmax.reduce(rates[judged], initial=0.0) > highest:
        top = judged[np.nanargmax(rates[judged])]
        lowest = float(np.nanmin(rates[judged]) / rates[top])
        table["excluded_highest"] = {"category": grouping.groups[top], "lowest_ratio": lowest}
    return table


def figures(inputs: SectionInputs) -> dict[str, Any]:
    """Each sensitive column, each two of them, and all. At the median, rates are scoring rates."""
    people, score = inputs.applicants, inputs.cutoff and inputs.cutoff.as_given
    if people is None:
        return {}
    if people.decisions.labels:
        raise InputError(
            "The ll144 layout needs each row to be selected or not. Name the favourable "
            "decisions with --positive.",
            code="ll144_with_classes",
        )
    tables = [_table(each, inputs.requirement) for each in people.suppression.tables.values()]
    entry = {
        "median": score.edge if score and score.cutoff is None else None,
        "applicants": people.decisions.rows(),
        "unknown": people.decisions.rows(np.any([each.blank for each in people.columns], axis=0)),
        "tables": sorted(tables, key=lambda table: table["name"].count(INTERSECTION)),
    }
    return {"ll144": entry}


def ll144_frame(section: Mapping[str, Any]) -> pd.DataFrame:
    """The rows of ll144.csv. Each table ends with the rows whose category is unknown."""
    lines = []
    for table in section["tables"]:
        for each in table["categories"]:
            notes = ["under 2%"] if each["under_2_percent"] else []
            if each["selected"] is None:
                is_few = each["applicants"] < MIN_HOLDERS or RARE in each["category"]
                notes.append("too few to show" if is_few else "withheld to protect a smaller one")
            if (top := table.get("excluded_highest")) and top["category"] == each["category"]:
                notes.append(f"against its rate, the lowest ratio is {top['lowest_ratio']:.2f}")
            lines.append({"section": table["name"], **each, "note": "; ".join(notes)})
        unknown = {"category": UNKNOWN_GROUP, "applicants": table["unknown"], "note": ""}
        lines.append({"section": table["name"], **unknown})
    types = {"selected": "Int64", "rate": float, "impact_ratio": float}
    return pd.DataFrame(lines, columns=COLUMNS).astype(types)


SECTION = Section(
    "ll144", {"ll144": {"median", "applicants", "unknown", "tables"}}, figures, is_folded=False
)
