"""The first screen: the verdict, and what to do about it."""

from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import like_for_like, settling, summary, vetoes
from fair_ssl_pipeline.report.section import NextStep, Section
from fair_ssl_pipeline.report.sections import cost
from fair_ssl_pipeline.report.terms import first_few


def _next_steps(audit: AuditRecord) -> list[NextStep]:
    steps = _of_verdict(audit)
    if ages := audit["sections"].get("age"):
        steps.append(NextStep(f"The model uses age, in {first_few(ages)}. Check that it may."))
    return steps


def _of_verdict(audit: AuditRecord) -> list[NextStep]:
    step = settling.next_step(summary.deciding_column(audit), audit)
    if audit["verdict"] == "inconclusive":
        said = "Do not report this as a pass."
        return [NextStep(f"{said} {step}") if step else NextStep(said, "grounds")]
    if "like_for_like" in audit:
        return [NextStep(each) for each in (like_for_like.next_step(audit), step) if each] or [
            NextStep("Keep this page, and audit again on later rows.")
        ]
    settle = [NextStep(step, "blanks")] if step else []
    if audit["verdict"] == "fail":
        return [_after_a_fail(audit), *settle]
    watch = "To see that the limit stays met, watch later decisions with fair-ssl monitor."
    return settle or [NextStep(watch)]


def _after_a_fail(audit: AuditRecord) -> NextStep:
    sections, veto = audit["sections"], vetoes.deciding_veto(audit)
    if veto and veto["kind"] == "intersection" and "model" in sections:
        return NextStep(
            "Do not use this model as it is. Train it with intersections: true.", "groups"
        )
    points = sections.get("tradeoff", {}).get("points")
    if points and (points[0].get("gap") or 0) > (audit["settings"]["max_gap"] or 1):
        return NextStep(
            "Do not use this model as it is. Even its tightest rule misses the limit. Keep the "
            "trade-off as evidence of that search, and look for other features.",
            "tradeoff",
        )
    if points:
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
    if veto:
        return NextStep("Find out why these groups differ.", "groups")
    return NextStep("Find out why the groups differ, starting with the widest gap.", "groups")


def _cost(audit: AuditRecord) -> str:
    sections = audit["sections"]
    in_people = cost.in_people(audit) if "outcomes" in sections else ""
    return in_people or (cost.in_scores(sections["cost"]) if "cost" in sections else "")


SECTION = Section("verdict", view=lambda audit: {"cost": _cost(audit)}, next_steps=_next_steps)
