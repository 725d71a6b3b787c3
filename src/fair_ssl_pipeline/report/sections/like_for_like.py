"""The way from the raw gap to the like-for-like one, and each stratum's own gap."""

from itertools import groupby
from typing import Any

from fair_ssl_pipeline.core.requirement import VERDICTS
from fair_ssl_pipeline.judging.records import AlikeColumn, AuditRecord, Explained
from fair_ssl_pipeline.report import like_for_like
from fair_ssl_pipeline.report.section import Section

MAX_BARS, MAX_STRATA = 8, 15


def _bars(explained: Explained) -> dict[str, Any]:
    """A waterfall. Each bar's ends are shares of the picture's width."""
    parts = list(explained["parts"].items())
    if len(parts) > MAX_BARS:
        rest = parts[MAX_BARS - 1 :]
        parts[MAX_BARS - 1 :] = [(f"{len(rest)} other controls", sum(part for _, part in rest))]
    bars, level = [("Raw gap", 0.0, explained["raw"], True)], explained["raw"]
    for name, part in parts:
        bars.append((name, level, level - part, False))
        level -= part
    bars.append(("Like for like", 0.0, explained["left"], True))
    ends = [end for bar in bars for end in bar[1:3]]
    low, width = min(ends), max(ends) - min(ends) or 1
    drawn = [
        {
            "name": name,
            "value": end - start,
            "start": (min(start, end) - low) / width,
            "width": abs(end - start) / width,
            "is_total": is_total,
        }
        for name, start, end, is_total in bars
    ]
    return {"bars": drawn, "zero": -low / width}


def _strata(column: AlikeColumn) -> dict[str, Any]:
    """The failing strata, and then the largest."""
    table = column["strata"] or {}
    lines = (dict(zip(table, line, strict=True)) for line in zip(*table.values(), strict=True))
    strata = [list(own) for _, own in groupby(lines, lambda line: line["stratum"])]
    total = len(strata)
    if total > MAX_STRATA:
        strata.sort(
            key=lambda own: (own[0]["verdict"] != VERDICTS[-1], -sum(e["rows"] for e in own))
        )
    return {"shown": strata[:MAX_STRATA], "total": total}


SECTION = Section(
    "like_for_like",
    view=lambda audit: {"waterfall": _bars, "strata_of": _strata},
    applies=like_for_like.holds_equal,
    is_folded=False,
)


def has_amounts(audit: AuditRecord) -> bool:
    """Whether amounts were judged, and no decisions."""
    return "amounts" in audit


AMOUNTS = Section("amounts", applies=has_amounts, is_folded=False)
STAGES = Section("stages", applies=lambda audit: "stages" in audit, is_folded=False)
