"""Each group's rates and each pair's gap, which the audit itself holds."""

import math
from typing import Any

from fair_ssl_pipeline.core.measure import CONSTRAINTS, SHOWN_RATES, names_of
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.section import Section


def _axis(groups: list[dict[str, Any]], rate: str) -> tuple[float, float]:
    """The round range that holds every judged group's interval for this rate."""
    drawn = [each for each in groups if each["status"] == "judged" and each[rate] is not None]
    lowest = min((each[f"{rate}_lower"] for each in drawn), default=0)
    highest = max((each[f"{rate}_upper"] for each in drawn), default=1)
    return math.floor(lowest * 10) / 10, math.ceil(highest * 10) / 10


def view(audit: AuditRecord) -> dict[str, Any]:
    limited = CONSTRAINTS[audit["settings"]["constraint"]].measures
    shown = dict.fromkeys(SHOWN_RATES + limited)
    return {
        "rates": [each.name for each in shown if audit["labeled_rows"] or not each.needs_outcome],
        "limited": names_of(limited),
        "axis": _axis,
    }


SECTION = Section(
    "groups", view=view, applies=lambda audit: "amounts" not in audit, is_folded=False
)
