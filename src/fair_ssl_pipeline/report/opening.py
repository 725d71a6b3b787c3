"""The verdict's first sentences. They speak of one column, so that no two are spliced."""

from fair_ssl_pipeline.core.intervals import FOUR_FIFTHS, Gap
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.judging.records import AuditRecord, ColumnRecord, PairRecord
from fair_ssl_pipeline.report.terms import (
    GAP_NAMES,
    limits,
    percent,
    points,
    rate_name,
    ratio_limits,
)

_KINDS_OF_RATE = {
    "demographic_parity": "rate",
    "equal_opportunity": "true-positive rate",
    "equalized_odds": "rate within each outcome",
}
FIRST_ESTIMATE = {
    "observed": "The",
    "both": "On the known rows, the",
    "adjusted": "Adjusted for the blanks, the",
    "proxy": "Weighted by probability, the",
}


def judged_columns(audit: AuditRecord) -> list[ColumnRecord]:
    """The columns that count toward the verdict."""
    return [column for column in audit["columns"] if column["verdict"] is not None]


def has_low_ratio(column: ColumnRecord, audit: AuditRecord) -> bool:
    """Whether a pass hides a ratio that is shown to be under four fifths, and has no limit."""
    is_free = audit["verdict"] == "pass" and audit["settings"]["min_ratio"] is None
    return is_free and column["ratio_interval"][1] < FOUR_FIFTHS


def subject(audit: AuditRecord) -> ColumnRecord:
    """The column that decides the verdict, or that weakens a pass most."""

    def weight(column: ColumnRecord) -> tuple[bool, bool, bool, float]:
        end = 0 if audit["verdict"] == "fail" else 1
        by_ratio = audit["settings"]["max_gap"] is None
        return (
            column["rows_needed"] == audit["rows_needed"],
            has_low_ratio(column, audit),
            column["basis"] == "proxy" and audit["verdict"] == "pass",
            -column["ratio_interval"][1 - end] if by_ratio else column["interval"][end],
        )

    deciding = [each for each in audit["columns"] if each["verdict"] == audit["verdict"]]
    return max(deciding, key=weight)


def _rates(column: ColumnRecord, audit: AuditRecord) -> str:
    """The limited rates. Of several labels' rates, a fail names one that is over the limit."""
    stored = audit["settings"]
    if not stored["labels"]:
        return GAP_NAMES[stored["constraint"]]
    if column["verdict"] == "fail" and column["pairs"]:
        return f"the {rate_name(_telling_pair(column, audit), stored)}"
    every = "every grade's" if stored["ordered"] else "every label's"
    return f"{every} {_KINDS_OF_RATE[stored['constraint']]}"


def _telling_pair(column: ColumnRecord, audit: AuditRecord) -> PairRecord:
    """The widest pair. A rare outcome's can be mere noise, so a fail names one that fails."""
    pairs, limit = column["pairs"], audit["settings"]["max_gap"]
    if not audit["settings"]["labels"] or limit is None:
        return pairs[0]
    return next((pair for pair in pairs if pair["interval"][0] > limit), pairs[0])


def _claim(column: ColumnRecord, audit: AuditRecord) -> str:
    """What is shown of the limits that gave the verdict."""
    stored, verdict = audit["settings"], audit["verdict"]
    if audit["sections"].get("procedure", {}).get("pass_withheld"):
        return "the folds' models differ too much for their pooled gap to speak for the final model"
    requirement = Requirement(max_gap=stored["max_gap"], min_ratio=stored["min_ratio"])
    gap, ratio = (
        Gap(float("nan") if value is None else value, *interval)
        for value, interval in (
            (column["gap"], column["interval"]),
            (column["ratio"], column["ratio_interval"]),
        )
    )
    claims = []
    if requirement.max_gap is not None and requirement.gap_verdict(gap) == verdict:
        side, limit = "over" if verdict == "fail" else "within", percent(requirement.max_gap)
        unit = "point" if limit == "1" else "points"
        claims.append(f"the gap in {_rates(column, audit)} is {side} the limit of {limit} {unit}")
    if requirement.ratio_verdict(ratio) == verdict:
        side = "under the limit of" if verdict == "fail" else "at least"
        claims.append(f"the impact ratio is {side} {requirement.min_ratio:g}")
    claim = " and ".join(claims)
    if has_low_ratio(column, audit):
        return f"{claim}, but the impact ratio is only {column['ratio']:.2f}, under four fifths"
    return f"it cannot be shown whether {claim}" if verdict == "inconclusive" else claim


def _grounds(column: ColumnRecord, audit: AuditRecord) -> str:
    """What the verdict on this column rests on."""
    name, used, rows = column["name"], column["evidence_rows"], audit["rows"]
    unpromised = f"which puts it outside the promise of {percent(audit['settings']['confidence'])}%"
    if column["basis"] == "proxy":
        return f"probabilities in place of known groups, {unpromised} confidence"
    constraint = None if audit["settings"]["max_gap"] is None else audit["settings"]["constraint"]
    where = [f"{name} is known"] * any(group["status"] == "unknown" for group in column["groups"])
    labels, is_ordered = audit["settings"]["labels"], audit["settings"]["ordered"]
    if constraint == "equal_opportunity" and (not labels or is_ordered):
        better = f"better than {listing(labels[:1])}" if labels else "favourable"
        where.append(f"the outcome is known to be {better}")
    elif constraint not in (None, "demographic_parity") and audit["labeled_rows"] < rows:
        where.append("the outcome is known")
    said = f"all {rows:,} rows" if used == rows else f"{used:,} of {rows:,} rows"
    if where and used < rows:
        said = f"{used:,} rows where {' and '.join(where)} (of {rows:,})"
    if column["basis"] == "both":
        said += ", both alone and adjusted for the blanks"
    elif column["basis"] == "adjusted":
        said += ", adjusted for the blanks"
    others = [each["name"] for each in judged_columns(audit) if each["basis"] == "proxy"]
    if others and audit["verdict"] == "pass":
        said += f"; the pass by {others[0]} rests on probabilities, {unpromised} confidence"
    return said


def headline(audit: AuditRecord) -> str:
    """One sentence: the column, what is shown of it, and what that rests on."""
    column = subject(audit)
    said = f"By {column['name']}, {_claim(column, audit)}"
    has_rows = column["evidence_rows"] and column["pairs"]
    return f"{said}, judged on {_grounds(column, audit)}." if has_rows else f"{said}."


def _gap(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    stored, basis = audit["settings"], column["basis"]
    rates = "rates" if stored["labels"] else GAP_NAMES[stored["constraint"]]
    if column["gap"] is None:
        return [f"No gap in {rates} could be measured."]
    pair, (lower, upper) = column["pairs"][0], limits(column["interval"])
    at_worst = basis in ("adjusted", "proxy") and column["unasked_rows"]
    how = FIRST_ESTIMATE[basis]
    said = [
        f"{how} {rate_name(pair, stored)} {'could be' if at_worst else 'is'} "
        f"{points(pair['gap'])} percentage points higher for {listing([pair['higher']])} than for "
        f"{listing([pair['lower']])}{', the widest gap' if len(column['pairs']) > 1 else ''}."
        if pair["gap"]
        else f"{how} groups' {rates} do not differ."
    ]
    if (telling := _telling_pair(column, audit)) is not pair and telling["gap"]:
        said.append(
            f"The {rate_name(telling, stored)} is {points(telling['gap'])} points higher for "
            f"{listing([telling['higher']])} than for {listing([telling['lower']])}, which is "
            "shown to be over the limit."
        )
    second = column["estimates"].get({"both": "adjusted", "proxy": "linear"}.get(basis, ""))
    if second and second["gap"] is not None:
        how = "Adjusted for the blanks" if basis == "both" else "By the linear estimate"
        verb = "could be" if column["unasked_rows"] else "is"
        said.append(f"{how}, the gap {verb} {points(second['gap'])} points.")
    return [*said, f"{_sure(column, audit)} gap is between {lower} and {upper} points."]


def _sure(column: ColumnRecord, audit: AuditRecord) -> str:
    if column["basis"] == "proxy":
        return "If the two estimates bracket the truth, the"
    return f"With {percent(audit['settings']['confidence'])}% confidence, the true"


def _ratio(column: ColumnRecord, audit: AuditRecord) -> str:
    if column["ratio"] is None:
        return "No impact ratio could be measured."
    lower, upper = ratio_limits(column["ratio_interval"])
    rate = rate_name(
        {"rate": "selection_rate", "label": column.get("ratio_label")}, audit["settings"]
    )
    return (
        f"The impact ratio, which is the lowest {rate} over the highest, is "
        f"{column['ratio']:.2f} ({lower} to {upper})."
    )


def figures(audit: AuditRecord) -> list[str]:
    """The subject's gap, and its ratio where that matters."""
    column, stored = subject(audit), audit["settings"]
    gap = _gap(column, audit)
    if stored["max_gap"] is None:
        return [_ratio(column, audit), *gap[:1]]
    shows_ratio = stored["min_ratio"] is not None or has_low_ratio(column, audit)
    return [*gap, _ratio(column, audit)] if shows_ratio else gap


def other_columns(audit: AuditRecord) -> list[str]:
    """The verdict on each other judged column."""
    column, said = subject(audit), {"pass": "a pass", "fail": "a fail"}
    return [
        f"By {each['name']}, the verdict is {said.get(str(each['verdict']), 'inconclusive')}"
        + (", on probabilities alone." if each["basis"] == "proxy" else ".")
        for each in judged_columns(audit)
        if each is not column
    ]
