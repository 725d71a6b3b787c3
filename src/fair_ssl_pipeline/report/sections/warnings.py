"""What weakens the verdict or the table."""

from collections.abc import Iterator

from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.section import NextStep, Section


def next_steps(audit: AuditRecord) -> Iterator[NextStep]:
    if count := len(audit["warnings"]):
        which = "the warning" if count == 1 else f"the {count} warnings"
        yield NextStep(f"Read {which} before relying on this.", "warnings")


SECTION = Section(
    "warnings",
    next_steps=next_steps,
    applies=lambda audit: bool(audit["warnings"]),
    is_folded=False,
)
