"""The work of `fair-ssl audit`: from a file and the flags to a folder and a screen of text."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.audit import audit_of
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.commands.audit_screen import screen
from fair_ssl_pipeline.commands.follow_up_sheet import SHEET, asked_columns, draw
from fair_ssl_pipeline.commands.judged_file import JudgedFile, per_row, with_scores
from fair_ssl_pipeline.commands.large_file import as_counts
from fair_ssl_pipeline.commands.stages import deciding_stage, judge_stages, stage_record
from fair_ssl_pipeline.commands.terminal import as_flag
from fair_ssl_pipeline.core.doubt import Reading, settle
from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import DecisionDescription
from fair_ssl_pipeline.data.rare import RARE, redacted
from fair_ssl_pipeline.data.reader.tallied import COUNT
from fair_ssl_pipeline.data.spellings import alias
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import DataWarning, InputError, listing
from fair_ssl_pipeline.files import is_as_written, output_path
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.report.of_file import file_sections
from fair_ssl_pipeline.report.sections.ll144 import ll144_frame

_REPORT, _GROUPS, _RECORD, _LL144 = "report.html", "groups.csv", "audit.json", "ll144.csv"
_STRATA = "strata.csv"
_MANY_TIES = 0.02  # of the rows; fewer at the median hardly move a rate


def run(file: Path, out: Path, options: dict[str, Any], *, ll144: bool) -> tuple[str, str]:
    """Audit a file, write the results to `out`, and return the verdict and the text to print."""
    names = [_REPORT, _GROUPS, _RECORD]
    names += [_STRATA] * ("within" in options) + [_LL144] * ll144
    _require_writable(file, out, names + [SHEET] * ("draw" in options))
    options = dict(options)
    references, size = options.pop("reference_group", None), options.pop("draw", None)

    doing("Reading the file")
    try:
        stages = judge_stages(file, options)
    except InputError as refusal:
        options, counted = as_counts(file, options, refusal)
        stages = judge_stages(file, options, counted)
    judged = stages[deciding := deciding_stage(stages)]
    rows, score = judged.rows, judged.score
    doing(f"Auditing {len(rows.table):,} rows")

    def verdict_if(reading: Reading) -> str:
        other = judge_stages(file, reading.added_to(options), judged.raw)
        return other[deciding_stage(other)].judgement.finding.verdict

    found = {str(warning): warning for each in stages.values() for warning in each.warnings}
    verdict = judged.judgement.finding.verdict
    warnings = settle(found.values(), verdict, verdict_if, lambda reading: reading.flags)
    if score and ll144:
        warnings += _ties(score.as_given)
    results = {name: audit_of(each.judgement, references) for name, each in stages.items()}
    result, of_audit = results[deciding], results[deciding].warnings
    side = None if "amount" in options else score.side if score else _favourable(rows.description)
    result = result.with_sections(**_sections(file, judged, options, side, warnings, ll144))
    if "amount" in options:
        is_absolute = bool(options.get("absolute"))
        result = result.with_entries(
            amounts={"name": rows.description.target, "absolute": is_absolute}
        )
    if "stage" in options:
        records = [stage_record(name, each, name == deciding) for name, each in results.items()]
        result = result.with_entries(stages=records)
    everyone = list(stages.values())[-1]
    columns = asked_columns(rows, options.get("constraint"))
    sheet = None if size is None else draw(everyone.rows, columns, size, everyone.drawn)
    _write(result, results, out, names)

    for stale in (out / name for name in (_LL144, _STRATA) if name not in names):
        if stale.exists():
            warnings.append(DataWarning(f"{stale} is not from this audit.", code="stale_file"))
    said = [*(warning.worded(as_flag) for warning in warnings), *of_audit]
    written = [out / name for name in names]
    text = screen(result, rows, judged.decisions, side, said, written)
    if sheet is not None:
        with output_path(out / SHEET) as scratch:
            write_csv(sheet, scratch)
        text += (
            f"\nFill in {listing(columns)} for the {len(sheet):,} lines of {out / SHEET}, and "
            "audit again with --follow-up."
        )
    return result.verdict, text


def _sections(
    file: Path,
    judged: JudgedFile,
    options: dict[str, Any],
    side: str | None,
    warnings: list[DataWarning],
    ll144: bool,
) -> dict[str, Any]:
    rows, score, described = judged.rows, judged.score, judged.rows.description
    shown = with_scores(rows) if score else rows
    sections = file_sections(
        judged.judgement.raw.requirement if "amount" in options else judged.requirement,
        judged.decisions[rows.y.notna()] if score else judged.decisions,
        shown.s,
        file=file.name,
        favourable=side,
        is_assumed=bool(side and options.get("decision") and not options.get("positive")),
        score=score,
        outcome=_outcome(rows),
        ll144=ll144,
        **per_row(shown),
    )
    sections["warnings"] = [
        redacted(warning, rows.rare).worded(as_flag, stored=True) for warning in warnings
    ]
    sections["provenance"] = {"Features": ", ".join(described.features) or "none"}
    if described.count not in (None, COUNT):
        sections["provenance"]["Counts"] = f"a row here is one of the people in {described.count}"
    if where := options.get("where"):
        sections["source"]["where"] = " and ".join(
            f"{name} is {' or '.join(values)}" for name, values in where.items()
        )
    return sections


def _require_writable(file: Path, out: Path, names: list[str]) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(
            f"--out is {str(out)!r}, which is a file. Name a folder.", code="out_is_a_file"
        )
    for path in (out / name for name in names):
        if path.exists() and file.exists() and path.samefile(file):
            raise InputError(
                f"The audit would write {path.name} over the file that it reads. "
                "Name another folder in --out.",
                code="out_holds_the_input",
            )


def _ties(score: ThresholdedScore) -> Iterator[DataWarning]:
    tied, rows = (
        total(mask, score.counts)
        for mask in (score.values == score.edge, np.isfinite(score.values))
    )
    if score.cutoff is None and tied > max(1, _MANY_TIES * rows):
        yield DataWarning(
            f"{tied:,} rows have the median score, {score.edge:.12g}, and Local Law 144 "
            "does not count them as above it. If the score is used with a cutoff, give it in "
            "--cutoff.",
            code="ties_at_median",
        )


def _favourable(described: DecisionDescription) -> str | None:
    words = described.words.get(described.target)
    if not words and described.pos_label:
        return f"the person is counted in {described.target}"
    return f"{described.target} is {' or '.join(words['positive'])}" if words else None


def _outcome(rows: Dataset[DecisionDescription]) -> dict[str, str | None] | None:
    if (words := rows.description.words.get(rows.description.outcome or "")) is None:
        return None
    rare = set(map(alias, rows.rare))
    negative = dict.fromkeys(RARE if alias(word) in rare else word for word in words["negative"])
    return {
        "column": rows.description.outcome,
        "favourable": " or ".join(words["positive"]),
        "unfavourable": " or ".join(negative) or None,
    }


def _write(
    result: AuditResult, stages: dict[str, AuditResult], out: Path, names: list[str]
) -> None:
    """The page comes first, so that a fault in it leaves an earlier audit's files whole."""
    page = result.to_html()
    out.mkdir(parents=True, exist_ok=True)
    with output_path(out / _REPORT) as scratch:
        scratch.write_text(page, encoding="utf-8")

    def of_every_stage(table_of: Callable[[AuditResult], pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat({name: table_of(each) for name, each in stages.items()}, names=["stage"])
        table = table[["column", *table.columns.drop("column")]]
        return table.reset_index("stage", drop=len(stages) == 1)

    tables = {
        _GROUPS: lambda: of_every_stage(lambda each: each.by_group.reset_index()),
        _STRATA: lambda: of_every_stage(lambda each: each.by_stratum),
        _LL144: lambda: ll144_frame(result.to_dict()["sections"]["ll144"]),
    }
    for name, table in tables.items():
        if name in names:
            with output_path(out / name) as scratch:
                write_csv(table(), scratch)
        elif (out / name).is_file() and is_as_written(out / name):
            (out / name).unlink()
    with output_path(out / _RECORD) as scratch:
        result.to_json(scratch)
