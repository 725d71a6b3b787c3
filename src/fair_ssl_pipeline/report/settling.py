"""What keeps a verdict conditional or inconclusive, and the one step that would settle it."""

import shlex

from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.judging.assumptions import UNMATCHED
from fair_ssl_pipeline.judging.records import AuditRecord, ColumnRecord, RowsNeeded
from fair_ssl_pipeline.report.terms import joined, plural, setting

SIDES_PER_TEST = 5
# What the user must know of the blanks to rely on one estimate alone.
CAUSES = {
    "group": "are random or follow the group alone",
    "features": "are random or follow the features or the decision",
}


def needs_outcomes(audit: AuditRecord) -> bool:
    """Whether the verdict rests on rates that only labeled rows show."""
    settings = audit["settings"]
    return settings["constraint"] != "demographic_parity" and settings["max_gap"] is not None


def has_blank_groups(column: ColumnRecord) -> bool:
    """Whether any row lacks this column's value."""
    return any(group["status"] == "unknown" for group in column["groups"])


def blank_values(column: ColumnRecord, audit: AuditRecord) -> str:
    """Which values are blank, of those that the limited rates need."""
    values = []
    if has_blank_groups(column) and column["basis"] != "proxy":
        values.append(column["name"])
    if needs_outcomes(audit) and audit["labeled_rows"] < audit["rows"]:
        values.append("the outcome")
    return " or ".join(values)


def obstacle_of(column: ColumnRecord) -> str | None:
    """Why no number of rows like these would settle an inconclusive column."""
    return column["rows_needed"].get("obstacle") if column["rows_needed"] else None


def lacks_overlap(column: ColumnRecord) -> bool:
    """Whether rows that no known ones stand for leave only the known rows worth showing."""
    is_on_known_rows = column["basis"] == "observed" and column["assumption"] is not None
    has_known_rows = "observed" in column["estimates"] and column["unasked_rows"] > 0
    return has_known_rows and (is_on_known_rows or obstacle_of(column) == "unasked")


def no_overlap(column: ColumnRecord, audit: AuditRecord) -> str:
    """Which rows no known ones stand for, as a clause."""
    rows, feature = column["unasked_rows"], column.get("unasked_by")
    nouns: dict[int | None, str] = {0: "unselected row", rows: "selected row"}
    noun = nouns.get(column["unasked_selected"], "row")
    kind = " of one kind" if noun == "row" else ""
    if feature:
        kind = f" with certain values of {feature}"
    return f"{blank_values(column, audit)} is almost never known for {plural(rows, noun)}{kind}"


def named_groups(needed: RowsNeeded) -> str:
    """The groups whose rows are wanted."""
    groups = needed.get("groups") or [str(needed["scarcest"])]
    return listing(groups) if len(groups) > 3 else joined([listing([each]) for each in groups])


def needed_outcome(audit: AuditRecord) -> str:
    """The outcome without which a group has no rate."""
    settings = audit["settings"]
    is_one = settings["constraint"] == "equal_opportunity" and not settings["labels"]
    return "the favourable outcome" if is_one else "one of the outcomes"


def next_step(column: ColumnRecord, audit: AuditRecord) -> str:
    """The step that would settle the verdict, which this column decides. A plain one needs none."""
    if column["basis"] != "proxy" and (step := _follow_up(column, audit)):
        return step
    if audit["rows_needed"]:
        return _for_inconclusive(audit["rows_needed"], column, audit)
    if column["basis"] == "proxy":
        return check_of_probabilities(column)
    if not audit["assumption"]:
        return ""
    if UNMATCHED in audit["assumption"]:
        return "To compare more of the rows, hold less equal, or use broader strata."
    verdict = "fail" if audit["verdict"] == "fail" else "pass"
    # Only the known rows' estimate can be vouched for where the adjusted one leaves rows out.
    cause = "group" if lacks_overlap(column) or audit["undecided_rows"] else "either"
    return (
        f"If those who keep the records confirm the assumption, state it with "
        f"{setting(audit, 'blanks', cause)} for a plain {verdict}."
    )


def _follow_up(column: ColumnRecord, audit: AuditRecord) -> str:
    """A random follow-up, where the blanks are what keeps the verdict from being plain."""
    rows, done = audit.get("follow_up_rows"), audit.get("follow_up")
    if done and audit["assumption"] and done["unanswered"]:
        lacking = plural(done["unanswered"], "row")
        return f"For a plain verdict, get an answer for the {lacking} drawn that still lack one."
    is_about_blanks = done or obstacle_of(column) in ("unasked", "disagree")
    is_assumed = (
        audit["assumption"] and not audit["undecided_rows"] and UNMATCHED not in audit["assumption"]
    )
    if not rows or not (is_about_blanks or is_assumed):
        return ""
    columns = [each for each in audit["columns"] if not each["intersection"]]
    names = [each["name"] for each in columns if done or has_blank_groups(each)]
    how = "pass them in followed_up"
    if "source" in audit["sections"]:
        how = f"--id COL --draw {rows}"
    elif "table" in audit["sections"]:
        # The audit has the test rows alone, unless every row was decided out of fold.
        rows *= 1 if "procedure" in audit["sections"] else SIDES_PER_TEST
        flags = "".join(f" --sensitive {shlex.quote(each)}" for each in names or [column["name"]])
        how = f"fair-ssl suggest {rows}{flags}"
    values = joined([*names, *(["outcome"] if needs_outcomes(audit) else [])])
    return (
        f"For a plain verdict, find out the {values} of {rows:,} {'more ' if done else ''}blank "
        f"rows, drawn at random ({how})."
    )


def check_of_probabilities(column: ColumnRecord) -> str:
    """How to test a verdict on probabilities alone."""
    known = column["groups_to_check"]
    rows = f"about {known:,} rows" if known else "as many rows as you can"
    return f"To check it, learn the true {column['name']} of {rows}, picked at random."


def _for_inconclusive(needed: RowsNeeded, column: ColumnRecord, audit: AuditRecord) -> str:
    kind, obstacle = needed["kind"], needed.get("obstacle")
    groups = named_groups(needed)
    if obstacle == "constant":
        return "Audit decisions that tell people apart, or check the cutoff and the column."
    if obstacle == "undecided":
        return f"Audit again when more rows of {groups} have a decision."
    if needed["scarcest"] is None:
        return f"Settling it takes {kind}."
    if obstacle == "unmeasured":
        return (
            f"Settling it takes rows of {groups} with that outcome. Check how their outcomes were "
            "recorded, or judge demographic parity, which needs none."
        )
    if obstacle == "unasked":
        takes = f"takes {kind}, picked at random from among those rows."
        if feature := column.get("unasked_by"):
            restates = f"If {feature} only restates {blank_values(column, audit)}, leave it out."
            return f"{restates} Otherwise, settling it {takes}"
        return f"Settling it {takes}"
    if obstacle == "disagree":
        return (
            "More rows like these may never settle it. Learning the true values for a random "
            "sample of all rows would."
        )
    rates = "prove alike" if needed.get("unmeasured") else "stay as they are"
    settles = f"would settle it as a {needed['toward']}, if the rates {rates}."
    if obstacle == "scarce":
        return f"About {needed['rows_of_scarcest']:,} more {kind}, all from {groups}, {settles}"
    if needed["rows"] is None:
        said = (
            f"The estimate sits on the limit, or so near it that no practical number of {kind} "
            "is sure to settle it."
        )
    else:
        said = f"About {needed['rows']:,} more {kind} {settles}"
    if needed["rows_if_equal"]:
        said += (
            f" If the true rates are equal, which these rows allow, about "
            f"{needed['rows_if_equal']:,} more would give a pass."
        )
    return f"{said} Rows from {groups} help most."


def by_stated_cause(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    """The verdicts that an inconclusive column would have under a narrower cause of its blanks."""
    # Rows that were never asked show that the blanks follow more than the group.
    is_open = column["verdict"] == "inconclusive" and column["basis"] == "both"
    if not is_open or obstacle_of(column) in ("unasked", "constant", "undecided"):
        return []
    estimates = {"group": "observed", "features": "adjusted"}
    return [
        f"If you know that the blanks {CAUSES[cause]}, the setting "
        f"{setting(audit, 'blanks', cause)} gives a {estimate['verdict']} for {column['name']}."
        for cause, name in estimates.items()
        if (estimate := column["estimates"].get(name)) and estimate["verdict"] != "inconclusive"
    ]
