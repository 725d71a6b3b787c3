"""What the verdict rests on, and the groups that it leaves out."""

from collections.abc import Iterator
from typing import Any

from fair_ssl_pipeline.core.requirement import is_pass
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import summary, terms
from fair_ssl_pipeline.report.section import NextStep, Section


def view(audit: AuditRecord) -> dict[str, Any]:
    """The verdict's paragraphs after the first, less what the first screen says."""
    needed = summary.what_would_settle(audit["rows_needed"]) if audit["rows_needed"] else ""
    rest = (each.replace(needed, "").strip() for each in summary.paragraphs(audit)[1:])
    return {"paragraphs": [each for each in rest if each]}


def next_steps(audit: AuditRecord) -> Iterator[NextStep]:
    columns = summary.judged_columns(audit) if is_pass(audit["verdict"]) else []
    groups = [group for column in columns for group in column["groups"]]
    if names := [each["group"] for each in groups if each["status"] == "too small"]:
        yield NextStep(
            f"Do not apply this pass to {terms.first_few(names)}: too few rows to judge.", "grounds"
        )


SECTION = Section("grounds", view=view, next_steps=next_steps)
