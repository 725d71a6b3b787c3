"""The veto that decided a verdict, in sentences.

A rate is quoted only from the audit's own table of groups, so what that withholds stays withheld.
"""

from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.judging.records import AuditRecord, VetoRecord
from fair_ssl_pipeline.report.terms import percent, plural, rate_name, ratio_limits


def deciding_veto(audit: AuditRecord) -> VetoRecord | None:
    """The veto that gave the verdict, if one did. A stored audit of release 1 or 2 has none."""
    vetoes = [each for each in audit.get("vetoes", []) if each["verdict"] == audit["verdict"]]
    return min(vetoes, key=lambda each: each["assumption"] is not None, default=None)


def claim(veto: VetoRecord, audit: AuditRecord) -> str:
    """Which groups differ, and why that rules out a pass, as a sentence without its full stop."""
    said = _of_ratio(veto, audit) if veto["kind"] == "ratio" else _of_gap(veto, audit)
    return f"By {veto['column']}, {said}"


def _groups(veto: VetoRecord, audit: AuditRecord) -> dict[str, dict]:
    columns = (each for each in audit["columns"] if each["name"] == veto["column"])
    return {group["group"]: dict(group) for column in columns for group in column["groups"]}


def _rates(veto: VetoRecord, audit: AuditRecord) -> str:
    """The two observed rates in brackets, where they are the evidence and the table shows both."""
    groups = _groups(veto, audit)
    rates = [groups.get(name, {}).get(veto["rate"]) for name in (veto["lower"], veto["higher"])]
    if veto["estimate"] == "adjusted":
        return " once the blanks are corrected for"
    if None in rates or veto["counts_other_label"]:
        return ""
    is_partial = any(each["status"] == "unknown" for each in groups.values())
    where = " on the known rows" if is_partial else ""
    return f" ({rates[0]:.1%} against {rates[1]:.1%}{where})"


def _of_gap(veto: VetoRecord, audit: AuditRecord) -> str:
    settings, groups = audit["settings"], _groups(veto, audit)
    small = f"the groups of under {settings['min_group_size']} rows together"
    higher, lower = (
        small if veto["kind"] == "pooled_groups" and name not in groups else listing([name])
        for name in (veto["higher"], veto["lower"])
    )
    how = f"over {percent(veto['limit'])} points lower for {lower} than for {higher}"
    if veto["setting"] == "min_ratio":
        how = f"under {veto['limit']:g} times as high for {lower} as for {higher}"
    said = f"the {rate_name(veto, settings)} is shown to be {how}{_rates(veto, audit)}"
    if veto["verdict"] == "inconclusive":
        return f"{said}, though by only one of the two estimates, which rules out a pass"
    if veto["kind"] == "intersection":
        return f"{said}, which is more than differences within the limit could add up to"
    for name in (veto["higher"], veto["lower"]):
        if groups.get(name, {}).get("status") == "too small" and groups[name]["rows"]:
            rows = plural(groups[name]["rows"], "row")
            return f"{said}, although {listing([name])} has only {rows}"
    return said


def _of_ratio(veto: VetoRecord, audit: AuditRecord) -> str:
    settings = audit["settings"]
    said = (
        f"{listing([veto['lower']])} is selected at {_ratio(veto)} times the rate of "
        f"{listing([veto['higher']])}{_rates(veto, audit)}, which is "
    )
    if veto["verdict"] == "fail":
        said += "shown to be under four fifths"
    else:
        said += "under four fifths and beyond chance, and so rules out a pass"
    label = listing([settings["counted_label"]])
    if not settings["counted_label_is_favourable"]:
        side = "unfavourable" if veto["counts_other_label"] else "favourable"
        return f"if {label} is the {side} decision (say which is favourable in pos_label), {said}"
    return said


def _ratio(veto: VetoRecord) -> str:
    """A ratio that is withheld, or would be rounded up to four fifths, is only said to be under."""
    is_clear = veto["ratio"] is not None and round(veto["ratio"], 2) < veto["limit"]
    return f"{veto['ratio']:.2f}" if is_clear else f"under {veto['limit']:g}"


def explanation(veto: VetoRecord, audit: AuditRecord) -> str:
    """Why a veto counts, and the setting that turns it off."""
    settings = audit["settings"]
    if veto["kind"] == "intersection":
        return (
            "Even where each column looks fair alone, a gap this wide between combinations of them "
            "vetoes a pass."
        )
    if veto["kind"] != "ratio":
        return (
            f"A group of under {settings['min_group_size']} rows need not be shown to be within "
            "the limit, but it vetoes a pass when it is shown to be beyond it."
        )
    said = "At low rates a small gap can hide a low ratio, so the four-fifths rule can veto a pass."
    if veto["ratio_interval"] is None:
        return said
    lower, upper = ratio_limits(veto["ratio_interval"])
    return (
        f"{said} With {percent(settings['confidence'])}% confidence, allowing for every comparison "
        f"made, the ratio is between {lower} and {upper}."
    )
