"""A file as one set of flags reads it, and its verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.commands.follow_up_sheet import answered, asked_columns
from fair_ssl_pipeline.core.doubt import Doubt
from fair_ssl_pipeline.core.frequency import total
from fair_ssl_pipeline.core.requirement import AmountRequirement, Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import SIDES, DecisionDescription
from fair_ssl_pipeline.data.rare import is_rare
from fair_ssl_pipeline.data.reader.decisions import read_decisions, unexplained_blanks
from fair_ssl_pipeline.data.reader.doubts import undecided_rows
from fair_ssl_pipeline.data.reader.incumbent import is_reversed
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import name_words
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.errors import DataWarning, InputError, as_one, listing
from fair_ssl_pipeline.judging.alike.inputs import QUARTERS, checked_amounts, quarters
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import Judgement, judge, judge_cutoffs
from fair_ssl_pipeline.judging.privacy import numbered
from fair_ssl_pipeline.sample import UNKNOWN

_REQUIREMENT = {field.name for field in fields(Requirement)} - {"order", "classes"}


@dataclass(frozen=True)
class Stage:
    """A decision's place in a process."""

    shares: int = 1  # how many verdicts share the error of a fail
    earlier: pd.Series | None = None  # by row: whether it passed the stages before; or a blank
    is_whole: bool = False  # whether those who did not count as refused, or are left out


@dataclass(frozen=True)
class JudgedFile:
    """The rows, and what was made of them."""

    raw: RawTable
    rows: Dataset[DecisionDescription]
    requirement: Requirement
    decisions: pd.Series
    score: ThresholdedScore | None
    judgement: Judgement
    warnings: list[DataWarning]  # the doubts among them
    drawn: pd.Series | None  # a mask of the rows that were followed up


def judge_file(
    file: Path, options: dict[str, Any], raw: RawTable | None = None, stage: Stage | None = None
) -> JudgedFile:
    """Read the file, or the `raw` cells that it was found to have, as these options say."""
    options = dict(options)
    limits = {name: options.pop(name) for name in _REQUIREMENT & set(options)}
    if "amount" in options:
        return _of_amounts(file, options, limits, raw)
    requirement = Requirement(**limits)
    cutoff, lower_is_better = options.pop("cutoff", None), options.pop("lower_is_better", False)
    undecided = options.pop("undecided", None)
    rows, raw, drawn = _read(file, options, limits, raw)
    if not (rows.description.pos_label or rows.description.order):
        rows = _without_rare_classes(rows)
    blank = unexplained_blanks(rows, raw)
    if stage and stage.earlier is not None:
        rows, blank = _at_stage(rows, blank, stage.earlier, stage.is_whole)
    described, warnings = rows.description, list(rows.problems)
    blanks = total(blank.to_numpy(), rows.counts)

    decisions, score, deciles = rows.y, None, []
    if decisions.isna().all():
        raise InputError(
            f"{described.target!r} is blank in every row, so there is nothing to audit.",
            code="nothing_decided",
        )
    if described.has_scores:
        scored = with_scores(rows)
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
    sample, codes = read_rows(
        requirement, decisions, rows.s, X=features, **per_row(rows), **_alike(rows, drawn)
    )
    if undecided is None and described.pos_label:
        warnings += undecided_rows(described.target, blank.to_numpy(), sample, codes)
    if decisions.nunique() == 1 and not stage:
        doubts = [each for each in warnings if isinstance(each, Doubt)]
        causes = [each for each in doubts if each.values.get("column") == described.target]
        raise as_one([_one_decision(described, decisions, score), *causes])
    if not deciles:
        judgement = judge(sample, codes, requirement, cutoffs=stage.shares if stage else 1)
    else:
        by_cutoff = np.tile(codes.astype("int8"), (len(deciles), 1))
        by_cutoff[:, rows.labeled] = [each.selected for each in deciles]
        at, judgement = judge_cutoffs(sample, list(by_cutoff), requirement)
        score = deciles[at]
        decisions = pd.Series(pd.Categorical.from_codes(by_cutoff[at], SIDES), decisions.index)
    return JudgedFile(raw, rows, requirement, decisions, score, judgement, warnings, drawn)


def _of_amounts(
    file: Path, options: dict[str, Any], limits: dict[str, Any], raw: RawTable | None
) -> JudgedFile:
    is_absolute, column = options.pop("absolute", False), options.pop("amount")
    requirement = AmountRequirement(**limits, classes=QUARTERS, absolute=is_absolute)
    rows, raw, drawn = _read(file, options | {"score": column}, limits, raw)
    amounts = checked_amounts(rows.y)
    decisions = pd.Series(quarters(amounts, rows.counts), rows.table.index)
    given = (
        per_row(rows) | _alike(rows, drawn) | {"X": rows.X if rows.description.features else None}
    )
    judgement = judge(
        *read_rows(requirement, decisions, rows.s, amounts=amounts, **given), requirement
    )
    return JudgedFile(
        raw, rows, requirement, decisions, None, judgement, list(rows.problems), drawn
    )


def _at_stage(
    rows: Dataset[DecisionDescription], blank: pd.Series, earlier: pd.Series, is_whole: bool
) -> tuple[Dataset[DecisionDescription], pd.Series]:
    """The rows that a stage judges, and which of them lack its decision."""
    earlier, name = earlier.reindex(rows.table.index), rows.description.target
    reached = earlier == SIDES[1]
    if is_whole:
        table = rows.table.assign(**{name: rows.y.where(reached, earlier)})
        return replace(rows, table=table), blank & reached
    if not reached.any():
        raise InputError(
            "No row reaches the stage {column!r}. Check the values in --stage, and their order.",
            code="stage_not_reached",
            column=name,
        )
    if skipped := total((~reached & (rows.y == SIDES[1])).to_numpy(), rows.counts):
        warning = DataWarning(
            "{rows:,} row(s) pass {column!r} without passing an earlier stage, and are left out of "
            "it. Check the order of --stage.",
            code="stage_skipped",
            rows=skipped,
            column=name,
        )
        rows = rows.warned([warning])
    return replace(rows, table=rows.table[reached]), blank[reached]


def _read(
    file: Path, options: dict[str, Any], limits: dict[str, Any], raw: RawTable | None
) -> tuple[Dataset[DecisionDescription], RawTable, pd.Series | None]:
    """The rows with any follow-up's answers, the file's own cells, and the rows drawn."""
    options = dict(options)
    sheet = options.pop("follow_up", None)
    rows, raw = read_decisions(file, **options, raw=raw)
    if sheet is None:
        return rows, raw, None
    found = answered(sheet, raw, rows, asked_columns(rows, limits.get("constraint")))
    filled = read_decisions(file, **options, raw=found.raw)[0]
    return filled.warned(found.warnings), raw, found.drawn


def _alike(rows: Dataset[DecisionDescription], drawn: pd.Series | None) -> dict[str, Any]:
    named = {"within": rows.description.within, "controls": rows.description.controls}
    tables = {role: rows.table[names] for role, names in named.items() if names}
    return tables | {"followed_up": None if drawn is None else drawn.loc[rows.table.index]}


def with_scores(rows: Dataset[DecisionDescription]) -> Dataset[DecisionDescription]:
    """The rows whose score is known."""
    return rows.take(rows.labeled) if rows.y.hasnans else rows


def per_row(rows: Dataset[DecisionDescription]) -> dict[str, Any]:
    """The further columns that `read_rows` takes."""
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
