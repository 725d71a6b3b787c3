"""What `fair-ssl audit` prints: the favourable side, the verdict, and each group's rate."""

from pathlib import Path

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.core.requirement import verdict_name
from fair_ssl_pipeline.core.text_table import text_table, wrapped
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import DecisionDescription
from fair_ssl_pipeline.data.reader.tallied import COUNT
from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.report.brief import for_terminal

_MOST_GROUPS = 20
_MOST_COLUMNS = 8
_OF_AMOUNTS = {"Mean": ("mean", ",.6g"), "Median": ("median", ",.6g")}
_OF_DECISIONS = {
    "Selected": ("selection_rate", ".1%"),
    "Impact ratio": ("impact_ratio", ".2f"),
    "z": ("z", ".1f"),
    "Shortfall": ("shortfall", ",.0f"),
}


def screen(
    result: AuditResult,
    rows: Dataset[DecisionDescription],
    decisions: pd.Series,
    side: str | None,
    warnings: list[str],
    written: list[Path],
) -> str:
    """Return the whole text. `side` says in words which rows were selected."""
    parts = [
        "\n".join(_opening(result, rows, decisions, side)),
        for_terminal(result.to_dict()),
        _stages(result),
        *_tables(result, rows),
        "\n".join(wrapped(f"Warning: {warning}") for warning in dict.fromkeys(warnings)),
        "\n".join([*_rare(rows), *_features(rows)]),
        f"Open {written[0]}. Beside it are {', '.join(path.name for path in written[1:])}.",
    ]
    return "\n\n".join(filter(None, parts))


def _opening(
    result: AuditResult, rows: Dataset[DecisionDescription], decisions: pd.Series, side: str | None
) -> list[str]:
    given = rows.description
    sheet = f" from the sheet {given.sheet!r}" if given.sheet else ""
    everyone = total(np.ones(len(decisions), dtype=bool), rows.counts)
    lines = [f"Audited {everyone:,} rows{sheet}."]
    if given.count not in (None, COUNT):
        lines[0] += f" Each of the people counted in {given.count} is a row."
    if "amounts" in (record := result.to_dict()):
        return lines
    if deciding := [each["name"] for each in record.get("stages", ()) if each["decides"]]:
        lines = [f"Audited {record['stages'][0]['rows']:,} rows{sheet}."]
        return [*lines, f"The figures below are those of {deciding[0]}."]
    if side is None:
        how = "from worst to best" if given.order else "and none counts as better than another"
        return [*lines, f"The decisions are {listing(given.labels, 12)}, {how}."]
    selected, counted = record["selected_rows"]
    of = "" if counted == everyone else f" of {counted:,}"
    lines.append(f"Favourable: {side}, in {selected:,}{of} rows.")
    if sides := given.words.get(given.target):
        lines.append(f"Unfavourable: {listing(sides['negative'], 12)}.")
    if given.outcome is not None:
        words = " or ".join(given.words[given.outcome]["positive"])
        known = total(rows.table[given.outcome].notna().to_numpy(), rows.counts)
        lines.append(f"Favourable outcome: {given.outcome} is {words}. {known:,} rows have one.")
    return lines


def _tables(result: AuditResult, rows: Dataset[DecisionDescription]) -> list[str]:
    """Each sensitive column's groups. Intersections and classes are left to the report."""
    if rows.description.pos_label is None:
        return []
    groups, tables = result.by_group, []
    shown = _OF_AMOUNTS if "mean" in groups else _OF_DECISIONS
    for name in rows.description.sensitive:
        cells = [[name, "Rows", *shown]]
        own = groups[groups["column"] == name]
        for group, row in own.head(_MOST_GROUPS).iterrows():
            figures = (_figure(row[key], form) for key, form in shown.values())
            cells.append([str(group), f"{row['rows']:,.0f}", *figures])
        if len(own) > _MOST_GROUPS:
            cells.append(["...", "", *[""] * len(shown)])
        tables.append("\n".join(text_table(cells, ["<", ">9", *">" * len(shown)])))
    return tables


def _stages(result: AuditResult) -> str:
    cells = [
        [
            each["name"],
            f"{each['rows']:,}",
            _figure(each["gap"], ".1%"),
            _figure(each["ratio"], ".2f"),
            verdict_name(each["verdict"], each["assumption"]),
        ]
        for each in result.to_dict().get("stages", ())
    ]
    header = ["Stage", "Rows", "Gap", "Ratio", "Verdict"]
    return "\n".join(text_table([header, *cells], "<>>><")) if cells else ""


def _figure(value: float, form: str) -> str:
    return "" if pd.isna(value) else format(value, form)


def _first_columns(names: list[str]) -> str:
    shown, more = listing(names[:_MOST_COLUMNS], _MOST_COLUMNS), len(names) - _MOST_COLUMNS
    return f"{shown} and {more:,} more" if more > 0 else shown


def _rare(rows: Dataset[DecisionDescription]) -> list[str]:
    if not rows.rare:
        return []
    said = f"Fewer than five people have {listing(rows.rare)}, so the report does not name them."
    return [wrapped(said)]


def _features(rows: Dataset[DecisionDescription]) -> list[str]:
    lines = []
    if features := rows.description.features:
        lines.append(f"Columns used for blanks and stand-ins: {_first_columns(list(features))}.")
    if unused := rows.description.unused:
        lines.append(f"Not used, as ids, free text or unreadable: {_first_columns(unused)}.")
    return list(map(wrapped, lines))
