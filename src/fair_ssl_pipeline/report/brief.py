"""The verdict in five lines, for the terminal."""

from collections.abc import Mapping
from typing import Any

from fair_ssl_pipeline.core.text_table import wrapped
from fair_ssl_pipeline.judging.records import AuditRecord, ColumnRecord, current
from fair_ssl_pipeline.report import like_for_like, settling, terms, vetoes
from fair_ssl_pipeline.report.summary import deciding_column, first_sentence, ratio_sentence

_MAX_LINES = 5


def for_terminal(audit: Mapping[str, Any]) -> str:
    """The verdict and its assumption, with its figure and its next step if they fit five lines."""
    record = current(audit)
    column, first = deciding_column(record), first_sentence(record)
    figure, step = _figure(column, record), settling.next_step(column, record)
    for own_figure, own_step in ((figure, step), ("", step), (figure, ""), ("", "")):
        text = wrapped(" ".join(filter(None, [first, own_figure, record["assumption"], own_step])))
        if text.count("\n") < _MAX_LINES:
            break
    return text


def _figure(column: ColumnRecord, audit: AuditRecord) -> str:
    """The gap or the ratio that decides. A veto, or a lack of overlap, has it in the headline."""
    is_alike_veto = "like_for_like" in audit and like_for_like.deciding_veto(audit)
    if vetoes.deciding_veto(audit) or is_alike_veto or settling.lacks_overlap(column):
        return ""
    if audit["settings"]["max_gap"] is None:
        return ratio_sentence(column, audit)
    if column["gap"] is None or column["interval"] == [0, 1]:
        return ""
    lower, upper = terms.gap_limits(audit, column["interval"])
    return f"The gap is {terms.gap(audit, column['gap'])} ({lower} to {upper})."
