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
from fair_ssl_pipeline.commands.terminal import as_flag
from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import SIDES, DecisionDescription
from fair_ssl_pipeline.data.rare import RARE, is_rare, redacted
from fair_ssl_pipeline.data.reader.decisions import read_decisions
from fair_ssl_pipeline.data.reader.incumbent import is_reversed
from fair_ssl_pipeline.data.spellings import alias, name_words
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import DataWarning, InputError, listing
from fair_ssl_pipeline.files import is_as_written, output_path
from fair_ssl_pipeline.judging.privacy import numbered
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.report.of_file import file_sections
from fair_ssl_pipeline.report.sections.ll144 import ll144_frame

_REPORT, _GROUPS, _RECORD, _LL144 = "report.html", "groups.csv", "audit.json", "ll144.csv"
_REQUIREMENT = {field.name for field in fields(Requirement)} - {"order", "classes"}
_MANY_TIES = 0.02  # of the rows; fewer at the median hardly move a rate
_STANDARD_ERRORS = 3  # between two groups' shares of blanks; 2 would often be chance among many


def run(file: Path, out: Path, options: dict[str, Any], *, ll144: bool) -> tuple[str, str]:
    """Audit a file, write the results to `out`, and return the verdict and the text to print."""
    options = dict(options)
    requirement = Requirement(**{name: options.pop(name) for name in _REQUIREMENT & set(options)})
    cutoff, lower_is_better = options.pop("cutoff", None), options.pop("lower_is_better", False)
    names = [_REPORT, _GROUPS, _RECORD]
    if ll144:
        names.append(_LL144)
    _require_writable(file, out, names)

    doing("Reading the file")
    rows, warnings = _decided(read_decisions(file, **options)[0])
    if not (rows.description.pos_label or rows.description.order):
        rows = _without_rare_classes(rows)
    doing(f"Auditing {len(rows.table):,} rows")
    described, people = rows.description, rows.column(rows.description.person)
    decisions, score = rows.table[described.target], None
    if described.has_scores:
        scores = decisions.to_numpy()
        score = ThresholdedScore(
            described.target, scores, cutoff, lower_is_better, people, rows.counts
        )
        decisions = pd.Series(pd.Categorical.from_codes(_selected(score), SIDES), rows.table.index)
        warnings += _ties(score)
    warnings += _reversed_side(rows, decisions, score)
    classes = None if described.pos_label else tuple(described.labels)
    order = classes if described.order else None
    requirement = replace(requirement, pos_label=described.pos_label, order=order, classes=classes)

    per_row: dict[str, Any] = {
        "y_true": rows.column(described.outcome),
        "group_proba": rows.group_proba_to_audit,
        "sample_weight": rows.column(described.weight),
        "clusters": people,
        "counts": rows.counts,
    }
    sensitive = rows.table[described.sensitive]
    features = rows.table[list(described.features)] if described.features else None
    result = audit(decisions, sensitive, X=features, **per_row, **requirement.keywords)
    side = score.side if score else _favourable(described)
    sections = file_sections(
        requirement,
        decisions,
        sensitive,
        file=file.name,
        favourable=side,
        score=score,
        outcome=_outcome(rows),
        ll144=ll144,
        **per_row,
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
    shown = [*(warning.worded(as_flag) for warning in warnings), *of_audit]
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


def _decided(
    rows: Dataset[DecisionDescription],
) -> tuple[Dataset[DecisionDescription], list[DataWarning]]:
    """The rows that have a decision or a score, and all the warnings so far."""
    column, warnings = rows.table[rows.description.target], list(rows.problems)
    blank = column.isna()
    if blank.all():
        raise InputError(
            f"{column.name!r} is blank in every row, so there is nothing to audit.",
            code="nothing_decided",
        )
    if not rows.description.has_scores and column.nunique() == 1:
        words = rows.description.words.get(str(column.name))
        value = column.dropna().iloc[0]
        shown = words["positive" if value == SIDES[1] else "negative"] if words else [value]
        raise InputError(
            f"Every known {column.name!r} is {listing(shown)}, so no group can differ. If a blank "
            "stands for the other decision, write that in.",
            code="one_decision",
        )
    if blank.any():
        warnings.append(
            DataWarning(
                f"{column.name!r} is blank in {blank.sum():,} of {len(blank):,} rows, first in row "
                f"{blank.idxmax():,}. They are left out, and the verdict says nothing of them."
                + "".join(_uneven_blanks(blank, groups) for _, groups in rows.s.items()),
                code="undecided_rows",
            )
        )
        rows = rows.take(~blank.to_numpy())
    return rows, warnings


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


def _uneven_blanks(blank: pd.Series, groups: pd.Series) -> str:
    """Say so if the rows that are left out fall on one group, beyond chance."""
    shares = blank.groupby(groups).agg(["mean", "size"])
    shares = shares[shares["size"] >= Requirement.min_group_size]
    if len(shares) < 2:
        return ""
    most, least = shares.loc[shares["mean"].idxmax()], shares.loc[shares["mean"].idxmin()]
    error = np.sqrt(blank.mean() * (1 - blank.mean()) * (1 / most["size"] + 1 / least["size"]))
    if most["mean"] - least["mean"] <= _STANDARD_ERRORS * error:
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


def _ties(score: ThresholdedScore) -> Iterator[DataWarning]:
    tied, rows = (
        total(mask, score.counts)
        for mask in (score.values == score.edge, np.isfinite(score.values))
    )
    if score.cutoff is None and tied > max(1, _MANY_TIES * rows):
        yield DataWarning(
            f"{tied:,} rows have the median score, {score.edge:.12g}, and are not selected. If "
            "the score is used with a cutoff, give it in --cutoff.",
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
        if is_reversed((decisions == pos_label).astype(float), is_good, rows.counts):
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
