"""The audit's findings as plain sentences, for the log, audit.json and the report."""

import math
from typing import Any

from fair_ssl_pipeline.errors import listing

RATE_NAMES = {
    "selection_rate": "selection rate",
    "true_positive_rate": "true-positive rate",
    "false_positive_rate": "false-positive rate",
}
GAP_NAMES = {
    "demographic_parity": "selection rates",
    "equal_opportunity": "true-positive rates",
    "equalized_odds": "true- or false-positive rates",
}
MEANINGS = {
    "demographic_parity": "every group should receive the favourable decision about equally often.",
    "equal_opportunity": (
        "among people whose outcome was favourable, every group should receive the favourable "
        "decision about equally often."
    ),
    "equalized_odds": (
        "among people with the same outcome, every group should receive the favourable decision "
        "about equally often."
    ),
}
HEADLINES = {
    "pass": "The gap between groups is within the limit.",
    "fail": "The gap between groups is over the limit.",
    "inconclusive": "These rows cannot show whether the gap is within the limit.",
}


def points(share: float) -> str:
    """A difference of rates in percentage points."""
    return f"{100 * share:.1f}"


def limits(interval: list[float]) -> tuple[str, str]:
    """An interval in points, rounded outward, so that one past the limit never looks within it."""
    lower, upper = (round(1000 * limit, 6) for limit in interval)
    return points(math.floor(lower) / 1000), points(math.ceil(upper) / 1000)


def percent(share: float) -> str:
    """A setting as a percentage, with the digits that it was given."""
    return f"{100 * share:.10g}"


def plural(number: int, noun: str) -> str:
    """A count with its noun: 1 row, 1,200 rows."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def judged_columns(audit: dict[str, Any]) -> list[dict[str, Any]]:
    """The columns that count toward the verdict."""
    return [column for column in audit["columns"] if column["verdict"] is not None]


def _finding(audit: dict[str, Any]) -> list[str]:
    settings = audit["settings"]
    limit = f"The limit is {percent(settings['max_gap'])} points."
    if audit["gap"] is None:
        return [f"No gap in {GAP_NAMES[settings['constraint']]} could be measured.", limit]
    column = max(judged_columns(audit), key=lambda each: -1 if each["gap"] is None else each["gap"])
    pair, (lower, upper) = column["pairs"][0], limits(audit["interval"])
    rate, groups = RATE_NAMES[pair["rate"]], (listing([pair["higher"]]), listing([pair["lower"]]))
    observed = (
        f"By {column['name']}, the {rate} is {points(pair['gap'])} percentage points higher for "
        f"{groups[0]} than for {groups[1]}"
        + (", the widest gap." if sum(len(c["pairs"]) for c in judged_columns(audit)) > 1 else ".")
        if pair["gap"]
        else f"The groups' {GAP_NAMES[settings['constraint']]} do not differ on these rows."
    )
    interval = (
        f"With {percent(settings['confidence'])}% confidence, the true gap is between "
        f"{lower} and {upper} points."
    )
    return [observed, interval, limit]


def need(needed: dict[str, Any]) -> str:
    """What would settle an inconclusive verdict."""
    if needed["scarcest"] is None:
        return f"Settling it takes {needed['kind']}."
    if needed["rows"] is None:
        said = f"The gap sits on the limit, so no number of {needed['kind']} is sure to settle it."
    else:
        said = (
            f"About {needed['rows']:,} more {needed['kind']} would settle it as a "
            f"{needed['toward']}, if the rates stay as they are."
        )
    if needed["rows_if_equal"]:
        said += (
            f" If the true rates are equal, which these rows allow, about "
            f"{needed['rows_if_equal']:,} more would give a pass."
        )
    return f"{said} Rows from {listing([needed['scarcest']])} help most."


def _omissions(column: dict[str, Any], audit: dict[str, Any]) -> list[str]:
    name, size = column["name"], audit["settings"]["min_group_size"]
    by_status = {
        status: [group for group in column["groups"] if group["status"] == status]
        for status in ("judged", "too small", "unknown")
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
    rates = {pair["rate"] for pair in column["pairs"]}
    if unmeasured := [
        group["group"]
        for group in by_status["judged"]
        if any(group[rate] is None for rate in rates)
    ]:
        said.append(f"Too few outcomes are known to measure {listing(unmeasured)} of {name}.")
    if column["rows_used"] < audit["rows"]:
        both = audit["settings"]["constraint"] != "demographic_parity"
        said.append(
            f"The gap rests on the {column['rows_used']:,} of {audit['rows']:,} rows where "
            + (f"both {name} and the outcome are known." if both else f"{name} is known.")
        )
    return said


def paragraphs(audit: dict[str, Any]) -> list[str]:
    """What follows the headline: the finding, what would settle it, and what it leaves out."""
    omissions = [text for column in judged_columns(audit) for text in _omissions(column, audit)]
    settle = [need(audit["rows_needed"])] if audit["rows_needed"] else []
    return [" ".join(part) for part in (_finding(audit), settle, omissions) if part]


def summary(audit: dict[str, Any]) -> str:
    """The verdict in one paragraph."""
    verdict = audit["verdict"]
    return " ".join([f"{verdict.capitalize()}.", HEADLINES[verdict], *paragraphs(audit)])


def cost(section: dict[str, Any]) -> str:
    """How the model differs from the unconstrained one; empty when nothing is comparable."""
    fair, plain = section["model"], section["unconstrained"]
    changes = []
    for key, name, scale, pattern in (
        ("gap", "the gap", 100, "{:.1f} points"),
        ("accuracy", "accuracy", 100, "{:.1f} points"),
        ("mcc", "MCC", 1, "{:.3f}"),
    ):
        if fair[key] is not None and plain[key] is not None:
            size = pattern.format(scale * abs(fair[key] - plain[key]))
            way = "lower" if fair[key] < plain[key] else "higher"
            changes.append(
                f"{name} is " + ("the same" if size == pattern.format(0) else f"{size} {way}")
            )
    if len(changes) > 1:
        changes[-2:] = [" and ".join(changes[-2:])]
    return f"Against a model with no fairness constraint, {', '.join(changes)}." if changes else ""


def not_random(what: str, blanks: dict[str, Any]) -> str | None:
    """The warning for a column whose blanks are not random."""
    signs = []
    if blanks["decisions_differ"]:
        signs.append(
            f"The selection rate is {blanks['selection_rate_known']:.0%} where it is known and "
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
            f"Figures that use {what} describe the known rows and may not hold for the rest.",
        ]
    )
