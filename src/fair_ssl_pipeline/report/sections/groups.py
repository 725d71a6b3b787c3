"""Each group's rates and each pair's gap, which the audit itself holds."""

import math
from typing import Any

from fair_ssl_pipeline.core.intervals import LIMITED_RATES, RATES
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.section import Section


def _axis(groups: list[dict[str, Any]], rate: str) -> tuple[float, float]:
    """The round range that holds every judged group's interval for this rate."""
    drawn = [each for each in groups if each["status"] == "judged" and each[rate] is not None]
    lowest = min((each[f"{rate}_lower"] for each in drawn), default=0)
    highest = max((each[f"{rate}_upper"] for each in drawn), default=1)
    return math.floor(lowest * 10) / 10, math.ceil(highest * 10) / 10


def view(audit: AuditRecord) -> dict[str, Any]:
    return {
        "rates": RATES if audit["labeled_rows"] else RATES[:1],
        "limited": LIMITED_RATES[audit["settings"]["constraint"]],
        "axis": _axis,
    }


SECTION = Section("groups", view=view)
