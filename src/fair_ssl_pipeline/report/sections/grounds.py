"""What the verdict rests on, and the groups that it leaves out."""

from collections.abc import Iterator
from typing import Any

from fair_ssl_pipeline.core.requirement import is_pass
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report import settling, summary, terms
from fair_ssl_pipeline.report.section import NextStep, Section


def view(audit: AuditRecord) -> dict[str, Any]:
    """The verdict's paragraphs after the first, less what the first screen says."""
    step = settling.next_step(summary.deciding_column(audit), audit)
    return {"paragraphs": summary.paragraphs(audit)[2 if step else 1 :]}


def next_steps(audit: AuditRecord) -> Iterator[NextStep]:
    columns = summary.judged_columns(audit) if is_pass(audit["verdict"]) else []
    groups = [group for column in columns for group in column["groups"]]
    if names := [each["group"] for each in groups if each["status"] == "too small"]:
        yield NextStep(
            f"Do not apply this pass to {terms.first_few(names)}: too few rows to judge.", "grounds"
        )


SECTION = Section("grounds", view=view, next_steps=next_steps, is_folded=False)
