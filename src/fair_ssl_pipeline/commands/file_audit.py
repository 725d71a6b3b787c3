"""The work of `fair-ssl audit`: from a file and the flags to a folder and a screen of text."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.audit import audit_of
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.commands.audit_screen import screen
from fair_ssl_pipeline.commands.terminal import as_flag
from fair_ssl_pipeline.core.doubt import Doubt, Reading, settle
from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import SIDES, DecisionDescription
from fair_ssl_pipeline.data.rare import RARE, is_rare, redacted
from fair_ssl_pipeline.data.reader.decisions import read_decisions, unexplained_blanks
from fair_ssl_pipeline.data.reader.doubts import undecided_rows
from fair_ssl_pipeline.data.reader.incumbent import is_reversed
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import alias, name_words
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import DataWarning, InputError, as_one, listing
from fair_ssl_pipeline.files import is_as_written, output_path
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import Judgement, judge, judge_cutoffs
from fair_ssl_pipeline.judging.privacy import numbered
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.report.of_file import file_sections
from fair_ssl_pipeline.report.sections.ll144 import ll144_frame
from fair_ssl_pipeline.sample import UNKNOWN

_REPORT, _GROUPS, _RECORD, _LL144 = "report.html", "groups.csv", "audit.json", "ll144.csv"
_REQUIREMENT = {field.name for field in fields(Requirement)} - {"order", "classes"}
_MANY_TIES = 0.02  # of the rows; fewer at the median hardly move a rate


@dataclass(frozen=True)
class _JudgedFile:
    """A file as one set of flags reads it, and its verdict."""

    raw: RawTable
    rows: Dataset[DecisionDescription]
    requirement: Requirement
    decisions: pd.Series
    score: ThresholdedScore | None
    judgement: Judgement
    warnings: list[DataWarning]  # the doubts among them


def run(file: Path, out: Path, options: dict[str, Any], *, ll144: bool) -> tuple[str, str]:
    """Audit a file, write the results to `out`, and return the verdict and the text to print."""
    names = [_REPORT, _GROUPS, _RECORD]
    if ll144:
        names.append(_LL144)
    _require_writable(file, out, names)

    doing("Reading the file")
    judged = _judged(file, options)
    rows, decisions, score = judged.rows, judged.decisions, judged.score
    doing(f"Auditing {len(rows.table):,} rows")

    def verdict_if(reading: Reading) -> str:
        return _judged(file, reading.added_to(options), judged.raw).judgement.finding.verdict

    verdict = judged.judgement.finding.verdict
    warnings = settle(judged.warnings, verdict, verdict_if, lambda reading: reading.flags)
    if score and ll144:
        warnings += _ties(score.as_given)
    result = audit_of(judged.judgement)
    described = rows.description
    side = score.side if score else _favourable(described)
    shown = _with_scores(rows) if score else rows
    sections = file_sections(
        judged.requirement,
        decisions[rows.y.notna()] if score else decisions,
        shown.s,
        file=file.name,
        favourable=side,
        is_assumed=bool(side and options.get("decision") and not options.get("positive")),
        score=score,
        outcome=_outcome(rows),
        ll144=ll144,
        **_per_row(shown),
    )
    of_audit = result.warnings
    sections["warnings"] = [
        redacted(warning, rows.rare).worded(as_flag, stored=True) for warning in warnings
    ]
    sections["provenance"] = {"Features": ", ".join(described.features) or "none"}
    if described.count:
        sections["provenance"]["Counts"] = f"a row here is one of the people in {described.count}"
    result = result.with_sections(**sections)
    _write(result, out, ll144)

    if not ll144 and (out / _LL144).exists():
        warnings.append(DataWarning(f"{out / _LL144} is not from this audit.", code="stale_file"))
    said = [*(warning.worded(as_flag) for warning in warnings), *of_audit]
    return result.verdict, screen(result, rows, decisions, side, said, [out / n for n in names])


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


def _judged(file: Path, options: dict[str, Any], raw: RawTable | None = None) -> _JudgedFile:
    """Read the file, or the `raw` cells that it was found to have, as these options say."""
    options = dict(options)
    requirement = Requirement(**{name: options.pop(name) for name in _REQUIREMENT & set(options)})
    cutoff, lower_is_better = options.pop("cutoff", None), options.pop("lower_is_better", False)
    undecided = options.pop("undecided", None)
    rows, raw = read_decisions(file, **options, raw=raw)
    if not (rows.description.pos_label or rows.description.order):
        rows = _without_rare_classes(rows)
    described, warnings = rows.description, list(rows.problems)
    blank = unexplained_blanks(rows, raw)
    blanks = total(blank.to_numpy(), rows.counts)

    decisions, score, deciles = rows.y, None, []
    if decisions.isna().all():
        raise InputError(
            f"{described.target!r} is blank in every row, so there is nothing to audit.",
            code="nothing_decided",
        )
    if described.has_scores:
        scored = _with_scores(rows)
        people = scored.column(described.person)
        score = ThresholdedScore(
            described.target, scored.y.to_numpy(), cutoff, lower_is_better, people, scored.counts
        )
        deciles = score.deciles if cutoff is None else []
        score = deciles[len(deciles) // 2] if deciles else score
        unknown = described.unknown.get(described.target, [])
        raw.quantities(described.target, "number", unknown).require_one_side(rows.y, [score.edge])
        codes = np.full(len(rows), UNKNOWN, "int8")
        codes[rows.y.notna()] = score.selected
        decisions = pd.Series(pd.Categorical.from_codes(codes, SIDES), rows.table.index)
    if undecided == "unfavourable" and blanks:
        decisions = decisions.mask(blank, SIDES[0])
        warnings.append(
            DataWarning(
                f"The {blanks:,} rows with a blank {described.target!r} count as not selected."
                + (" The sections on the score leave them out." if score else ""),
                code="undecided_as_unfavourable",
            )
        )
    warnings += _reversed_side(rows, decisions, score)

    classes = None if described.pos_label else tuple(described.labels)
    order = classes if described.order else None
    requirement = replace(requirement, pos_label=described.pos_label, order=order, classes=classes)
    features = rows.X if described.features else None
    sample, codes = read_rows(requirement, decisions, rows.s, X=features, **_per_row(rows))
    if undecided is None and described.pos_label:
        warnings += undecided_rows(described.target, blank.to_numpy(), sample, codes)
    if decisions.nunique() == 1:
        doubts = [each for each in warnings if isinstance(each, Doubt)]
        causes = [each for each in doubts if each.values.get("column") == described.target]
        raise as_one([_one_decision(described, decisions, score), *causes])
    if not deciles:
        judgement = judge(sample, codes, requirement)
    else:
        by_cutoff = np.tile(codes.astype("int8"), (len(deciles), 1))
        by_cutoff[:, rows.labeled] = [each.selected for each in deciles]
        at, judgement = judge_cutoffs(sample, list(by_cutoff), requirement)
        score = deciles[at]
        decisions = pd.Series(pd.Categorical.from_codes(by_cutoff[at], SIDES), decisions.index)
    return _JudgedFile(raw, rows, requirement, decisions, score, judgement, warnings)


def _with_scores(rows: Dataset[DecisionDescription]) -> Dataset[DecisionDescription]:
    return rows.take(rows.labeled) if rows.y.hasnans else rows


def _per_row(rows: Dataset[DecisionDescription]) -> dict[str, Any]:
    described = rows.description
    return {
        "y_true": rows.column(described.outcome),
        "group_proba": rows.group_proba_to_audit,
        "sample_weight": rows.column(described.weight),
        "clusters": rows.column(described.person),
        "counts": rows.counts,
    }


def _one_decision(
    described: DecisionDescription, decisions: pd.Series, score: ThresholdedScore | None
) -> InputError:
    if score:
        return InputError(
            f"{score.side} in {'every' if score.selected.any() else 'no'} row, so no group can "
            f"differ. It runs from {score.values.min():,.7g} to {score.values.max():,.7g}: give a "
            "--cutoff above the lowest.",
            code="cutoff_selects_all_or_none",
        )
    words, value = described.words.get(described.target), decisions.dropna().iloc[0]
    shown = words["positive" if value == SIDES[1] else "negative"] if words else [value]
    return InputError(
        f"Every known {described.target!r} is {listing(shown)}, so no group can differ.",
        code="one_decision",
    )


def _without_rare_classes(rows: Dataset[DecisionDescription]) -> Dataset[DecisionDescription]:
    """`audit` takes the classes that it is given for the user's words. These are the file's."""
    described = rows.description
    rare = set(rows.y[is_rare(rows.y, rows.clusters, rows.counts)])
    labels = numbered(described.labels, [label in rare for label in described.labels])
    names = dict(zip(described.labels, labels, strict=True))
    table = rows.table.replace(
        dict.fromkeys(filter(None, [described.target, described.outcome]), names)
    )
    return replace(rows, table=table, description=described.model_copy(update={"classes": labels}))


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


def _reversed_side(
    rows: Dataset[DecisionDescription], decisions: pd.Series, score: ThresholdedScore | None
) -> Iterator[DataWarning]:
    """With the wrong side taken as favourable, the impact ratio names the wrong group."""
    flag = "--lower-is-better" if score else "--positive"
    pos_label, outcome = rows.description.pos_label, rows.description.outcome
    if pos_label and (outcomes := rows.column(outcome)) is not None:
        is_good = (outcomes == pos_label).astype(float).where(outcomes.notna())
        is_selected = (decisions == pos_label).astype(float).where(decisions.notna())
        if is_reversed(is_selected, is_good, rows.counts):
            yield DataWarning(
                f"The selected rows have the favourable {outcome!r} less often than the "
                f"others. Check {flag} and --outcome-positive.",
                code="reversed_side",
            )
            return
    if score and not score.lower_is_better and "risk" in name_words(score.column):
        yield DataWarning(
            f"A high {score.column!r} was taken as favourable. If a low one is, add {flag}.",
            code="reversed_side",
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


def _write(result: AuditResult, out: Path, ll144: bool) -> None:
    """The page comes first, so that a fault in it leaves an earlier audit's files whole."""
    page = result.to_html()
    out.mkdir(parents=True, exist_ok=True)
    with output_path(out / _REPORT) as scratch:
        scratch.write_text(page, encoding="utf-8")
    groups = result.by_group.reset_index()
    with output_path(out / _GROUPS) as scratch:
        write_csv(groups[["column", *groups.columns.drop("column")]], scratch)
    if ll144:
        with output_path(out / _LL144) as scratch:
            write_csv(ll144_frame(result.to_dict()["sections"]["ll144"]), scratch)
    elif (out / _LL144).is_file() and is_as_written(out / _LL144):
        (out / _LL144).unlink()
    with output_path(out / _RECORD) as scratch:
        result.to_json(scratch)
