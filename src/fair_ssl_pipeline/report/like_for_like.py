"""A like-for-like verdict, or one on amounts, in sentences."""

from typing import Any

from fair_ssl_pipeline.core.requirement import is_pass
from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.judging.records import AlikeColumn, AuditRecord, ColumnRecord, PairRecord
from fair_ssl_pipeline.report import terms

CAUTION = (
    "A control can itself carry discrimination: holding it equal hides whatever unfairness "
    "shaped it. The raw gap is what people experience."
)
_LEFT_OUT = {"small_group": "small group", "pooled_groups": "small groups"}


def holds_equal(audit: AuditRecord) -> bool:
    """Whether the verdict is on the gap among like people."""
    record = audit.get("like_for_like")
    return bool(record and (record["within"] or record["controls"]))


def among(audit: AuditRecord) -> str:
    """Who is compared with whom: "among people with the same job"."""
    record, parts = audit["like_for_like"], []
    if record["within"]:
        parts.append(f"the same {record['within']}")
    if names := record["controls"]:
        is_short = len(names) <= terms.MAX_NAMED
        parts.append(
            f"like {terms.joined(names)}" if is_short else f"like values of {len(names)} controls"
        )
    return f"among people with {' and '.join(parts)}" if parts else ""


def beside(column: ColumnRecord, audit: AuditRecord) -> AlikeColumn:
    """A judged column's raw gap, strata and controls."""
    return next(e for e in audit["like_for_like"]["columns"] if e["name"] == column["name"])


def compared(pair: PairRecord, audit: AuditRecord) -> str:
    """What two groups are compared on."""
    if "amounts" in audit:
        return f"mean {audit['amounts']['name'] or 'amount'}"
    return terms.rate_name(pair, audit["settings"])


def deciding_veto(audit: AuditRecord) -> dict[str, Any] | None:
    """The veto that gave the verdict, unless a column's own gap gives it too."""
    found = [e for e in audit["like_for_like"]["vetoes"] if e["verdict"] == audit["verdict"]]
    columns = (each for each in audit["columns"] if each["verdict"])
    pairs = [pair["verdict"] for column in columns for pair in column["pairs"]]
    return found[0] if found and "fail" not in pairs else None


def veto_claim(veto: dict[str, Any], audit: AuditRecord) -> str:
    """Which groups differ, and where."""
    higher, lower = listing([veto["higher"]]), listing([veto["lower"]])
    where = among(audit)
    if veto["kind"] == "stratum":
        where = f"where {audit['like_for_like']['within']} is {listing([veto['stratum']])}"
    start = ", ".join(filter(None, [f"By {veto['column']}", where]))
    max_gap, min_ratio = veto["requirement"]
    if max_gap is None:
        shown = "is" if veto["verdict"] == "fail" else "may be"
        return f"{start}, the rate of {lower} {shown} under {min_ratio:g} of that of {higher}"
    kind = "mean" if "amounts" in audit else "rate"
    limit = f"the limit of {terms.limit(audit, max_gap)}"
    if min_ratio:
        limit += f", or the ratio of {min_ratio:g},"
    if veto["kind"] == "intersection":
        limit = f"{terms.limit(audit, max_gap)}, more than gaps within the limit can add up to,"
    elif veto["kind"] in _LEFT_OUT:
        limit += f", which holds for the {_LEFT_OUT[veto['kind']]} too,"
    said = f"the {kind} is higher for {higher} than for {lower}"
    return f"{start}, {said} by more than {limit.rstrip(',')}"


def figures(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    """The gap that the verdict rests on, and the raw one."""
    said, lead = [], "Like for like, the" if holds_equal(audit) else "The"
    if column["gap"] is None:
        said.append("No gap could be measured: too few people of different groups are alike.")
    else:
        pair = column["pairs"][0]
        lower, upper = terms.gap_limits(audit, column["interval"])
        is_share = "amounts" in audit and not audit["amounts"]["absolute"]
        first, second = (
            (pair["lower"], pair["higher"]) if is_share else (pair["higher"], pair["lower"])
        )
        said.append(
            f"{lead} {compared(pair, audit)} is {terms.gap(audit, pair['gap'])} "
            f"{'lower' if is_share else 'higher'} for {listing([first])} than for "
            f"{listing([second])}{', the widest gap' if len(column['pairs']) > 1 else ''} "
            f"({terms.percent(audit['settings']['confidence'])}% interval: {lower} to {upper})."
        )
    own = beside(column, audit)
    if holds_equal(audit) and own["raw_gap"] is not None:
        ahead = f", higher for {listing([own['explained']['higher']])}" if own["explained"] else ""
        said.append(f"The raw gap is {terms.gap(audit, own['raw_gap'])}{ahead}.")
    return said


def unmatched(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    """The rows that have nobody of another group to compare with."""
    own = beside(column, audit)
    if not own["unmatched"]:
        return []
    rows = [
        f"{terms.plural(n, 'row')} of {listing([name])}" for name, n in own["unmatched"].items()
    ]
    said = [f"Nobody of another group is like {terms.joined(rows)}."]
    if strata := own["unmatched_strata"]:
        within = audit["like_for_like"]["within"]
        said.append(f"One group alone has the {within} {terms.first_few(strata)}.")
    return said


def next_step(audit: AuditRecord) -> str:
    """What follows a verdict that needs no more evidence."""
    if audit["verdict"] == "fail":
        veto = deciding_veto(audit)
        if veto and veto["kind"] == "stratum":
            return f"Find out why the groups differ in {listing([veto['stratum']])}."
        if holds_equal(audit):
            return "Review the files of like people who fared differently."
        return "See if the gap remains among like people, with controls or within jobs."
    if is_pass(audit["verdict"]) and holds_equal(audit):
        return "Justify each thing that was held equal, since it can itself carry discrimination."
    return ""
