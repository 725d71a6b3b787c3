"""The first screen: the verdict, and what to do about it."""

from fair_ssl_pipeline.core.requirement import is_pass
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import summary
from fair_ssl_pipeline.report.section import NextStep, Section


def _first_step(audit: AuditRecord) -> NextStep:
    sections, needed = audit["sections"], audit["rows_needed"]
    if is_pass(audit["verdict"]) and audit["basis"] == "proxy":
        return NextStep(
            "Check this pass on people whose group is known before you use it.", "grounds"
        )
    if is_pass(audit["verdict"]):
        return NextStep(
            "To see that the limit stays met, watch later decisions with fair-ssl monitor."
        )
    if audit["verdict"] == "inconclusive":
        said = "Do not report this as a pass."
        return (
            NextStep(f"{said} {summary.what_would_settle(needed)}")
            if needed
            else NextStep(said, "grounds")
        )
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


SECTION = Section("verdict", next_steps=lambda audit: [_first_step(audit)])
