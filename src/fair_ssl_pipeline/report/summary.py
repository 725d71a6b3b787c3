"""The verdict in plain sentences, for the terminal, audit.json and the page."""

from collections.abc import Mapping
from typing import Any

from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.judging.records import (
    AuditRecord,
    ColumnRecord,
    Randomness,
    RowsNeeded,
    current,
)
from fair_ssl_pipeline.report import opening
from fair_ssl_pipeline.report.opening import judged_columns
from fair_ssl_pipeline.report.terms import plural

# What the user must know of the blanks to rely on one estimate alone.
CAUSES = {
    "group": "are random or follow the group alone",
    "features": "are random or follow the features or the decision",
}


def need(needed: RowsNeeded) -> str:
    """What would settle an inconclusive verdict."""
    kind, obstacle = needed["kind"], needed.get("obstacle")
    if needed["scarcest"] is None:
        return f"Settling it takes {kind}."
    scarcest = listing([needed["scarcest"]])
    settles = f"would settle it as a {needed['toward']}, if the rates stay as they are."
    if obstacle == "unasked":
        return f"Settling it takes {kind}, picked at random from that kind. No others will do."
    if obstacle == "disagree":
        return (
            "The two estimates lie on opposite sides of the limit, so more rows like these may "
            "never settle it. Learning the true values for a random sample of all rows would."
        )
    if obstacle == "scarce":
        return f"About {needed['rows_of_scarcest']:,} more {kind}, all from {scarcest}, {settles}"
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
    return f"{said} Rows from {scarcest} help most."


def _blank_values(column: ColumnRecord, audit: AuditRecord) -> str:
    """Which values are blank, of those that the limited rates need."""
    values = []
    if any(group["status"] == "unknown" for group in column["groups"]):
        values += [] if column["basis"] == "proxy" else [column["name"]]
    stored = audit["settings"]
    if stored["constraint"] != "demographic_parity" and stored["max_gap"] is not None:
        values += ["the outcome"] if audit["labeled_rows"] < audit["rows"] else []
    return " or ".join(values)


def _settling(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    """Why the verdict is open, and what would close it."""
    said = []
    if column["unasked_rows"] and column["basis"] != "observed":
        rows = column["unasked_rows"]
        nouns: dict[int | None, str] = {0: "unselected row", rows: "selected row"}
        noun = nouns.get(column["unasked_selected"], "row")
        said.append(
            f"For {plural(rows, noun)} of a kind where "
            f"{_blank_values(column, audit)} is almost never known, the worst case is taken."
        )
    if not (needed := audit["rows_needed"]):
        return said
    said.append(need(needed))
    # Rows that were never asked show that the blanks follow more than the group.
    if column["basis"] == "both" and needed["obstacle"] != "unasked":
        for setting, name in (("group", "observed"), ("features", "adjusted")):
            estimate = column["estimates"].get(name)
            if estimate and estimate["verdict"] != "inconclusive":
                said.append(
                    f"If you know that the blanks {CAUSES[setting]}, the setting "
                    f'blanks="{setting}" gives a {estimate["verdict"]} for {column["name"]}.'
                )
    return said


def _assumptions(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    """What a pass or a fail takes for granted about the blanks, and how much that matters."""
    blank = _blank_values(column, audit)
    if column["verdict"] == "inconclusive" or column["basis"] == "proxy" or not blank:
        return []
    seen = "the features or the decision" if audit["has_features"] else "the decision"
    causes = {
        "observed": CAUSES["group"],
        "adjusted": f"are random or follow {seen}",
        "both": f"are random, follow the group alone, or follow {seen}",
    }
    said = [f"This assumes that the blanks in {blank} {causes[column['basis']]}."]
    if tipping := column["tipping_point"]:
        odds = "the odds of a group" if blank != "the outcome" else "the odds of an outcome"
        if tipping["factor"] is None:
            said.append(
                f"It stands even if {odds} among the blank rows are off by a factor of 100."
            )
        elif tipping["factor"] == 1:
            said.append(f"If they follow {seen} instead, it does not stand.")
        else:
            sides = "selected and unselected rows"
            if audit["settings"]["labels"]:
                sides = "the rows that a rate counts and the others"
            said.append(
                f"It would change if {odds} among the blank rows differed from the model's by a "
                f"factor of {tipping['factor']:g}, in opposite directions for {sides}."
            )
    return said


def _of_probabilities(audit: AuditRecord) -> list[str]:
    """What a verdict on probabilities is worth, and how to check it."""
    said = []
    columns = [each for each in judged_columns(audit) if each["basis"] == "proxy"]
    if columns and audit["sections"].get("fitted_to_probabilities"):
        said.append(
            "The rule was fitted to the same probabilities, so it passes on them almost by "
            "construction."
        )
    for column in columns:
        known = column["groups_to_check"]
        rows = f"about {known:,} rows" if known else "as many rows as you can"
        said.append(f"To check it, learn the true {column['name']} of {rows}, picked at random.")
    return said


def _of_procedure(audit: AuditRecord) -> list[str]:
    procedure = audit["sections"].get("procedure")
    if not procedure:
        return []
    said = [
        f"Every row was decided by a model that did not train on it, in {procedure['folds']} "
        "folds. The verdict therefore describes the training procedure, and the final model was "
        "fitted on all rows."
    ]
    if procedure.get("pass_withheld"):
        said.append("The setting split.mode: own judges one model on held-out rows.")
    return said


def _omissions(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    name, size = column["name"], audit["settings"]["min_group_size"]
    by_status = {
        status: [group for group in column["groups"] if group["status"] == status]
        for status in ("judged", "too small")
    }
    said = []
    if len(by_status["judged"]) < 2:
        said.append(f"Fewer than two groups of {name} have the {size} rows needed to be judged.")
    elif small := by_status["too small"]:
        rows = plural(sum(group["rows"] for group in small), "row")
        said.append(
            f"The verdict on {name} leaves out {listing(group['group'] for group in small)} "
            f"({rows}): a group under {size} rows is too small to judge."
        )
    if audit["settings"]["labels"]:
        return said + _rare_outcomes(column, audit)
    rates = {pair["rate"] for pair in column["pairs"]}
    if unmeasured := [
        group["group"]
        for group in by_status["judged"]
        if any(group.get(rate) is None for rate in rates)
    ]:
        said.append(f"Too few outcomes are known to measure {listing(unmeasured)} of {name}.")
    return said


def _rare_outcomes(column: ColumnRecord, audit: AuditRecord) -> list[str]:
    """With more than two classes, the outcomes among which some judged group has no rate."""
    open_ = {pair.get("outcome") for pair in column["pairs"] if pair["gap"] is None}
    if rare := [label for label in audit["settings"]["labels"] or () if label in open_]:
        return [
            f"Too few rows are known to have the outcome {listing(rare)} to measure every group "
            f"of {column['name']}."
        ]
    return []


def _of_labels(audit: AuditRecord) -> list[str]:
    """With three labels, each cutoff parts one label from the rest, so no sum can hide."""
    stored = audit["settings"]
    if audit["verdict"] != "pass" or stored["ordered"] or len(stored["labels"] or ()) < 4:
        return []
    return [
        "Each label was judged on its own. If they are grades, set order: small gaps can add up."
    ]


def counted(audit: Mapping[str, Any]) -> str:
    """What the rates count, as a sentence without its full stop."""
    stored = current(audit)["settings"]
    if labels := stored["labels"]:
        how = "The grades are, worst first," if stored["ordered"] else "The decisions are"
        return f"{how} {listing(labels, len(labels))}"
    is_favourable = stored["counted_label_is_favourable"]
    how = "The favourable decision is" if is_favourable else "Rates count the decision"
    return f"{how} {listing([stored['counted_label']])}"


def _of_the_sample(audit: AuditRecord) -> list[str]:
    said = ["Rates are weighted; row counts are not."] if audit["weighted"] else []
    if audit["people"]:
        people = "1 person" if audit["people"] == 1 else f"{audit['people']:,} people"
        said.append(f"The intervals allow for the {audit['rows']:,} rows being those of {people}.")
    return said


def paragraphs(audit: Mapping[str, Any]) -> list[str]:
    """What follows the headline: the finding, what would settle it, and what it leaves out."""
    record = current(audit)
    column = opening.subject(record)
    omissions = [text for each in judged_columns(record) for text in _omissions(each, record)]
    parts = (
        opening.figures(record),
        _of_procedure(record),
        _settling(column, record) + _assumptions(column, record),
        _of_probabilities(record),
        opening.other_columns(record) + omissions + _of_labels(record) + _of_the_sample(record),
    )
    return [" ".join(part) for part in parts if part]


def summary(audit: Mapping[str, Any]) -> str:
    """The verdict in one paragraph."""
    headline = opening.headline(current(audit))
    first = f"{audit['verdict'].capitalize()}: {headline[0].lower()}{headline[1:]}"
    return " ".join([first, *paragraphs(audit)])


def not_random(what: str, blanks: Randomness) -> str | None:
    """The warning for a column whose blanks are not random."""
    signs = []
    if blanks["decisions_differ"]:
        rate = f"rate of {listing([blanks['label']])}" if "label" in blanks else "selection rate"
        signs.append(
            f"The {rate} is {blanks['selection_rate_known']:.0%} where it is known and "
            f"{blanks['selection_rate_blank']:.0%} where it is blank."
        )
    if blanks["features_differ"]:
        signs.append(
            f"A classifier tells known rows from blank ones (AUC {blanks['auc']:.2f}), and "
            f"{blanks['unlike_share']:.0%} of all decisions were made on rows unlike the "
            "known ones."
        )
    if not signs:
        return None
    return " ".join(
        [
            f"The blanks in {what} are not random.",
            *signs,
            f"Observed figures that use {what} describe the known rows and may not hold for the "
            "rest.",
        ]
    )
