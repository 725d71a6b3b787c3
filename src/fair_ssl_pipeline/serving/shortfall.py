"""Whether today's table has clearly less to learn from and to judge by than the champion's had."""

from math import sqrt
from typing import Any

from fair_ssl_pipeline.errors import listing

# A rolling window, a few more blanks or a quiet month keep well over this share of each count.
MIN_SHARE = 2 / 3
MIN_ROWS = 30  # A smaller count was no evidence to begin with.

Count = tuple[str, int]  # what is counted, in words, and how many


def evidence_of(profile: dict[str, Any]) -> list[Count]:
    """All rows, and those that have the outcome, each sensitive column and each value of them."""
    counts = [("rows", profile["rows"])]
    for column in profile["columns"]:
        if column["role"] == "feature":
            continue
        name, tally = listing([column["name"]]), column["counts"]
        counts.append((f"rows where {name} is known", sum(tally[:-1])))
        for level, rows in zip(column["bands"]["levels"], tally, strict=False):
            counts.append((f"rows where {name} is {listing([level])}", rows))
    return counts


def shortfall(then: list[Count], today: list[Count]) -> str:
    """Name the first count that has clearly fallen, or return "" when none has."""
    now = dict(today)
    for what, before in then:
        left = now.get(what, 0)
        # Two standard errors, since a small group's count swings from export to export.
        if before >= MIN_ROWS and left < MIN_SHARE * before - 2 * sqrt(before):
            return f"the table has {left:,} {what}, and it had {before:,}"
    return ""


def high_water(then: list[Count], today: list[Count]) -> list[Count]:
    """The larger of each count, so that many small losses add up to a clear one."""
    before = dict(then)
    return [(what, max(rows, before.get(what, 0))) for what, rows in today]
