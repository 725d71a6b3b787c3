"""The first screen's list of what to do next."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import opening, summary
from fair_ssl_pipeline.report.terms import percent

MAX_NAMED = 4


class NextStep(NamedTuple):
    """One thing to do, and the id of the section that says more."""

    text: str
    section: str | None = None


def _of_the_verdict(audit: AuditRecord) -> NextStep:
    sections, needed = audit["sections"], audit["rows_needed"]
    if audit["verdict"] == "pass" and audit["basis"] == "proxy":
        return NextStep(
            "Check this pass on people whose group is known before you use it.", "grounds"
        )
    if audit["verdict"] == "pass":
        return NextStep(
            "To see that the limit stays met, watch later decisions with fair-ssl monitor."
        )
    if audit["verdict"] == "inconclusive":
        said = "Do not report this as a pass."
        return NextStep(f"{said} {summary.need(needed)}") if needed else NextStep(said, "grounds")
    if sections.get("tradeoff", {}).get("points"):
        return NextStep(
            "Do not use this model as it is. Train it with a lower tolerance, or with more rows "
            "whose group is known.",
            "tradeoff",
        )
    if "model" in sections:
        return NextStep(
            "Do not use this model as it is. See if another has a smaller gap.", "leaderboard"
        )
    if "cutoffs" in sections:
        return NextStep(
            "Find out why the groups differ, and if another cutoff would serve.", "cutoffs"
        )
    return NextStep("Find out why the groups differ, starting with the widest gap.", "groups")


def _of_small_groups(audit: AuditRecord) -> Iterator[NextStep]:
    columns = opening.judged_columns(audit) if audit["verdict"] == "pass" else []
    groups = [group for column in columns for group in column["groups"]]
    if names := [each["group"] for each in groups if each["status"] == "too small"]:
        yield NextStep(
            f"Do not apply this pass to {_some(names)}: too few rows to judge.", "grounds"
        )


def _some(names: list[str]) -> str:
    shown = [f"“{name}”" for name in names[:MAX_NAMED]]
    shown += [f"{len(names) - MAX_NAMED} more"] * (len(names) > MAX_NAMED)
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _of_the_goal(sections: dict[str, Any]) -> Iterator[NextStep]:
    for each in sections.get("goal", {}).get("reached", []):
        if each["status"] != "met":
            what = "recall" if each["name"] == "min_recall" else "selection rate"
            how = "was missed" if each["status"] == "missed" else "is not shown to be met"
            goal = f"a {what} of {percent(each['asked'])}%"
            yield NextStep(f"Do not count on {goal}: that goal {how}.", "goal")


def _of_the_declined(audit: AuditRecord) -> Iterator[NextStep]:
    if section := audit["sections"].get("approved_only"):
        by, stored = "today's rule" if section["by"] else "these decisions", audit["settings"]
        is_judged = stored["constraint"] != "demographic_parity" and stored["max_gap"] is not None
        # On any other basis, the verdict takes the declined at their worst case.
        too = ", and this verdict," if is_judged and audit["basis"] == "observed" else ""
        said = f"Read the error rates{too} with care: they leave out the people whom {by} declined."
        yield NextStep(said, "approved")


def _of_the_rule(sections: dict[str, Any]) -> Iterator[NextStep]:
    features = sections.get("scorecard", {}).get("features", [])
    if names := [each["name"] for each in features if each["stands_in_for"]]:
        which = "which goes" if len(names) == 1 else "which go"
        said = f"Check that you can justify points for {_some(names)}, {which} with a group."
        yield NextStep(said, "rule")
    if is_shifted(sections):
        is_told = sections.get("model", {}).get("group_aware")
        by = "their group" if is_told else "a guess at their group"
        yield NextStep(
            f"Check that you may move people's thresholds by {by}, as this model does.", "rule"
        )


def is_shifted(sections: dict[str, Any]) -> bool:
    """Whether the model's threshold differs from person to person."""
    shifts = sections.get("shifts", {})
    spreads = [each["spread"] for each in shifts.get("lines", []) if each["spread"]]
    return bool(shifts.get("drivers")) or any(each[0] < each[-1] for each in spreads)


def next_steps(audit: AuditRecord) -> list[NextStep]:
    """What to do, or to know before relying on the verdict, the most pressing first."""
    sections = audit["sections"]
    steps = [_of_the_verdict(audit), *_of_small_groups(audit), *_of_the_goal(sections)]
    steps += [*_of_the_declined(audit), *_of_the_rule(sections)]
    if count := len(audit["warnings"]):
        which = "the warning" if count == 1 else f"the {count} warnings"
        steps.append(NextStep(f"Read {which} before relying on this.", "warnings"))
    return steps


def grounds(audit: AuditRecord) -> list[str]:
    """The verdict's paragraphs after the first, less what `next_steps` says."""
    needed = summary.need(audit["rows_needed"]) if audit["rows_needed"] else ""
    rest = (each.replace(needed, "").strip() for each in summary.paragraphs(audit)[1:])
    return [each for each in rest if each]
