"""The work of `fair-ssl audit`: from a file and the flags to a folder and a screen of text."""

from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.audit import audit
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.commands.audit_screen import screen
from fair_ssl_pipeline.commands.terminal import for_command
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.rare import RARE, is_rare
from fair_ssl_pipeline.data.reader import checks
from fair_ssl_pipeline.data.reader.decisions import SIDES, DecisionFile, read_decisions
from fair_ssl_pipeline.data.reader.incumbent import runs_against
from fair_ssl_pipeline.data.reader.privacy import redacted
from fair_ssl_pipeline.data.spellings import alias, name_words
from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.files import is_as_written, output_path
from fair_ssl_pipeline.judging.privacy import numbered
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.report.of_file import file_sections
from fair_ssl_pipeline.report.sections.cutoffs import ThresholdedScore
from fair_ssl_pipeline.report.sections.ll144 import ll144_frame

_REPORT, _GROUPS, _RECORD, _LL144 = "report.html", "groups.csv", "audit.json", "ll144.csv"
_LIMITS = {field.name for field in fields(Requirement)} - {"order", "classes"}
_MANY_TIES = 0.02  # of the rows; fewer at the median hardly move a rate


def run(file: Path, out: Path, options: dict[str, Any], *, ll144: bool) -> tuple[str, str]:
    """Audit a file, write the results to `out`, and return the verdict and the text to print."""
    options = dict(options)
    requirement = Requirement(**{name: options.pop(name) for name in _LIMITS & set(options)})
    cutoff, lower_is_better = options.pop("cutoff", None), options.pop("lower_is_better", False)
    names = [_REPORT, _GROUPS, _RECORD]
    if ll144:
        names.append(_LL144)
    _require_writable(file, out, names)

    doing("Reading the file")
    rows, warnings = _decided(read_decisions(file, **options))
    if not (rows.pos_label or rows.order):
        rows = _without_rare_classes(rows)
    doing(f"Auditing {len(rows.table):,} rows")
    decisions, score = rows.decisions, None
    if rows.scores is not None:
        score = ThresholdedScore(
            rows.description.target, rows.scores.to_numpy(), cutoff, lower_is_better, rows.people
        )
        decisions = pd.Series(pd.Categorical.from_codes(_selected(score), SIDES), rows.table.index)
        warnings += _ties(score)
    assert decisions is not None
    warnings += _reversed_side(rows, decisions, score)
    classes = None if rows.pos_label else tuple(rows.labels)
    order = classes if rows.order else None
    requirement = replace(requirement, pos_label=rows.pos_label, order=order, classes=classes)

    beside: dict[str, Any] = {
        "y_true": rows.outcomes,
        "group_proba": rows.group_proba,
        "sample_weight": rows.weight,
        "clusters": rows.people,
    }
    result = audit(decisions, rows.sensitive, X=rows.X, **beside, **requirement.keywords)
    side = score.side if score else _favourable(rows, rows.description.target)
    sections = file_sections(
        requirement,
        decisions,
        rows.sensitive,
        file=file.name,
        favourable=side,
        score=score,
        outcome=_outcome(rows),
        ll144=ll144,
        **beside,
    )
    of_audit = result.warnings
    sections["warnings"] = [
        for_command(redacted(warning, rows.rare).stored, "audit") for warning in warnings
    ]
    sections["provenance"] = {"Features": ", ".join(rows.description.features) or "none"}
    result = result.with_sections(**sections)
    _write(result, out, ll144)

    if not ll144 and (out / _LL144).exists():
        warnings.append(f"{out / _LL144} is not from this audit.")
    shown = [for_command(warning, "audit") for warning in (*warnings, *of_audit)]
    return result.verdict, screen(result, rows, decisions, side, shown, [out / n for n in names])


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


def _decided(rows: DecisionFile) -> tuple[DecisionFile, list[str]]:
    """The rows that have a decision or a score, and all the warnings so far."""
    column, warnings = rows.table[rows.description.target], list(rows.terminal_warnings)
    blank = column.isna()
    if blank.all():
        raise InputError(
            f"{column.name!r} is blank in every row, so there is nothing to audit.",
            code="nothing_decided",
        )
    if not rows.has_scores and column.nunique() == 1:
        words = rows.words.get(str(column.name))
        value = column.dropna().iloc[0]
        shown = words["positive" if value == SIDES[1] else "negative"] if words else [value]
        raise InputError(
            f"Every known {column.name!r} is {listing(shown)}, so no group can differ. If a blank "
            "stands for the other decision, write that in.",
            code="one_decision",
        )
    if blank.any():
        warnings.append(
            f"{column.name!r} is blank in {blank.sum():,} of {len(blank):,} rows, first in row "
            f"{blank.idxmax():,}. They are left out, and the verdict says nothing of them."
            + "".join(_uneven_blanks(blank, groups) for _, groups in rows.sensitive.items())
        )
    return rows.take(~blank), warnings


def _without_rare_classes(rows: DecisionFile) -> DecisionFile:
    """`audit` takes the classes that it is given for the user's words. These are the file's."""
    decisions = rows.table[rows.description.target]
    rare = set(decisions[is_rare(decisions, checks.people(rows.table, rows.description))])
    labels = numbered(rows.labels, [label in rare for label in rows.labels])
    names = dict(zip(rows.labels, labels, strict=True))
    columns = dict.fromkeys(filter(None, [rows.description.target, rows.outcome]), names)
    return replace(rows, table=rows.table.replace(columns), labels=labels)


def _uneven_blanks(blank: pd.Series, groups: pd.Series) -> str:
    """Say so if the rows that are left out fall on one group, by three standard errors."""
    shares = blank.groupby(groups).agg(["mean", "size"]).query("size >= 30")
    if len(shares) < 2:
        return ""
    most, least = shares.loc[shares["mean"].idxmax()], shares.loc[shares["mean"].idxmin()]
    error = np.sqrt(blank.mean() * (1 - blank.mean()) * (1 / most["size"] + 1 / least["size"]))
    if most["mean"] - least["mean"] <= 3 * error:
        return ""
    return (
        f" They are {most['mean']:.0%} of {most.name!r} and {least['mean']:.0%} of {least.name!r}: "
        "if a blank is a refusal, write that in."
    )


def _selected(score: ThresholdedScore) -> np.ndarray:
    selected = score.selected
    if selected.all() or not selected.any():
        raise InputError(
            f"{score.side} in {'every' if selected.any() else 'no'} row, so no group can differ. "
            f"It runs from {score.values.min():,.7g} to {score.values.max():,.7g}: give a --cutoff "
            "above the lowest.",
            code="cutoff_selects_all_or_none",
        )
    return selected.astype("int8")


def _ties(score: ThresholdedScore) -> Iterator[str]:
    tied = np.count_nonzero(score.values == score.edge)
    if score.cutoff is None and tied > max(1, _MANY_TIES * len(score.values)):
        yield (
            f"{tied:,} rows have the median score, {score.edge:.12g}, and are not selected. If "
            "the score is used with a cutoff, give it in --cutoff."
        )


def _reversed_side(
    rows: DecisionFile, decisions: pd.Series, score: ThresholdedScore | None
) -> Iterator[str]:
    """With the wrong side taken as favourable, the impact ratio names the wrong group."""
    flag = "--lower-is-better" if score else "--positive"
    if rows.pos_label and (outcomes := rows.outcomes) is not None:
        is_good = (outcomes == rows.pos_label).astype(float).where(outcomes.notna())
        if runs_against((decisions == rows.pos_label).astype(float), is_good):
            yield (
                f"The selected rows have the favourable {rows.outcome!r} less often than the "
                f"others. Check {flag} and --outcome-positive."
            )
            return
    if score and not score.lower_is_better and "risk" in name_words(score.column):
        yield f"A high {score.column!r} was taken as favourable. If a low one is, add {flag}."


def _favourable(rows: DecisionFile, name: str) -> str | None:
    if name in rows.words:
        return f"{name} is {' or '.join(rows.words[name]['positive'])}"
    return None


def _outcome(rows: DecisionFile) -> dict[str, str | None] | None:
    if (words := rows.words.get(rows.outcome or "")) is None:
        return None
    rare = set(map(alias, rows.rare))
    negative = dict.fromkeys(RARE if alias(word) in rare else word for word in words["negative"])
    return {
        "column": rows.outcome,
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
