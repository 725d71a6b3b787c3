"""Which rows to ask for, and what more outcomes would bring.

Held-out rows are drawn at random, as evidence. Training rows are chosen by active learning.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.splits import Split
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.lifecycle.config import DatasetSettings, Limit, SplitSettings
from fair_ssl_pipeline.lifecycle.labeling import sheet
from fair_ssl_pipeline.lifecycle.labeling.answers import Answers
from fair_ssl_pipeline.lifecycle.labeling.ledger import AnswerLedger, Ask, Purpose
from fair_ssl_pipeline.lifecycle.labeling.linkage import MISSING, RowLinker
from fair_ssl_pipeline.lifecycle.tables import place_rows, read_source
from fair_ssl_pipeline.methods.labeling import (
    MAX_PLANNED,
    MIN_PER_CLASS,
    MIN_USEFUL_GAIN,
    expected_gain,
    group_codes,
    rows_to_label,
    shortlist,
)

# Selection compares models from 30 validation outcomes on. The gate tests a model against guessing
# from 100 held-out outcomes on, with 10 of each kind. Twice that leaves room for chance.
ENOUGH_EVIDENCE, ENOUGH_OF_EACH = 200, 20
EARLY_SHARE, LATER_SHARE = 0.4, 0.2  # of a batch; the first is the split's own
FORECAST_LABELS = 100
AMPLE_LABELS = 1_000  # known outcomes of each kind, beside which 100 more are lost in the noise


@dataclass(frozen=True, eq=False)
class Suggestion:
    """What was asked for, and what the user should know."""

    training: int
    evidence: int
    so_far: str  # how many answers there are, or nothing
    train: Dataset  # with those answers
    warnings: list[DataWarning]


def suggest(
    root: Path,
    source: Path | pd.DataFrame,
    dataset: DatasetSettings,
    table: TableDescription | Limit,
    split: SplitSettings,
    n: int,
    evidence: int | None = None,
    trust_ids: bool = False,
) -> Suggestion:
    """Keep the sheets' answers, and write n rows to to_label.csv. The caller holds the lock."""
    table = _require_own_table(dataset, table, split)
    if evidence is not None and evidence > n:
        raise InputError(
            f"--evidence is {evidence:,}, more than the {n:,} rows asked for.",
            code="evidence_over_total",
        )
    answers = Answers(root, table)
    if trust_ids:
        answers.trust_ids()
    rows = answers.merged_into(read_source(source, dataset, table))
    ledger, so_far = answers.ledger, answers.summary if answers.digest else ""
    answers.save()
    linker, sides = RowLinker(rows.table, rows.description), place_rows(rows, split)[0]
    found = [(int(row), at) for at, row in enumerate(answers.places) if row != MISSING]

    is_open = ~rows.labeled & linker.ids.notna().to_numpy()
    is_open[[row for row, at in found if ledger.asks[at].answer]] = False
    if rows.weight is not None:
        is_open &= rows.weight > 0
    keys = _random_keys(linker, split.seed)
    queue = _evidence_queue(sides, is_open, keys)
    # After a change of the split, a held-out row may have been a candidate.
    chosen = [row for row, at in found if ledger.asks[at].purpose == "training"]
    queue = queue[~linker.has_tag(queue, ledger.tags) & ~np.isin(queue, chosen)]
    pool = _shuffled(np.flatnonzero(is_open[sides.train]), keys[sides.train])
    if not len(queue) + len(pool):
        raise InputError(
            "No row is left to ask for: each has an outcome or an answer, or lacks an id.",
            code="nothing_to_ask",
        )
    wanted = round(n * _evidence_share(rows, sides)) if evidence is None else evidence
    if evidence == n and not len(queue):
        raise InputError(
            "No held-out row is left to draw as evidence. Add rows to the table, or leave out "
            "--evidence to choose rows for training.",
            code="no_evidence_left",
        )
    drawn = queue[: max(wanted, n - len(pool))]
    train = rows.take(sides.train)
    # A chosen row enters no figure, so it cannot stand in for evidence that was asked for.
    picks, candidates = _choose(train, pool, n - max(len(drawn), evidence or 0), split.seed)

    ledger.round += 1
    ledger.add_candidates(linker.tags(sides.train[candidates]))
    batch = _interleaved(sides.train[picks], drawn)
    purposes: list[Purpose] = ["evidence" if at else "training" for at in np.isin(batch, drawn)]
    tickets = _enter(ledger, linker, dict(found), batch, purposes)
    # In this order a kill loses nothing, and no row is on a sheet without being remembered.
    answers.save()
    sheet.archive_sheets(root, answers.sheets)
    sheet.write_sheet(root, rows.table.iloc[batch], tickets, ledger, rows.description)
    return Suggestion(len(picks), len(drawn), so_far, train, rows.problems)


def _require_own_table(
    dataset: DatasetSettings, table: TableDescription | Limit, split: SplitSettings
) -> TableDescription:
    if dataset.name or not isinstance(table, TableDescription):
        raise InputError(
            "suggest needs a table of your own. Describe one with `fair-ssl init`.",
            code="suggest_needs_a_table",
        )
    if table.id is None:
        raise InputError(
            "suggest needs table.id, the column by which you and it find a row again. Set it in "
            "conf/base/parameters_table.yml (--id in fair-ssl init).",
            code="suggest_needs_an_id",
        )
    if split.mode == "paper":
        raise InputError(
            "split.mode: paper hides outcomes for a benchmark. Set it to own.",
            code="suggest_on_a_benchmark",
        )
    return table


def _random_keys(linker: RowLinker, seed: int) -> np.ndarray:
    """A permanent random number for each row, so that a skipped row is asked for again."""
    return pd.util.hash_array(linker.tags(np.arange(len(linker.ids))) + np.uint64(seed))


def _shuffled(rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return rows[np.argsort(keys[rows], kind="stable")]


def _evidence_queue(sides: Split, is_open: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The open held-out rows in random order, validation and test in turn."""
    held = [_shuffled(side[is_open[side]], keys) for side in (sides.test, sides.validation)]
    turns = np.concatenate([np.arange(len(side)) for side in held])
    return np.concatenate(held)[np.argsort(turns, kind="stable")]


def _evidence_share(rows: Dataset, sides: Split) -> float:
    held = rows.take(np.concatenate([sides.validation, sides.test])).as_evidence().y
    counts = held.value_counts().reindex(rows.description.labels, fill_value=0)
    is_enough = counts.sum() >= ENOUGH_EVIDENCE and counts.min() >= ENOUGH_OF_EACH
    return LATER_SHARE if is_enough else EARLY_SHARE


def _choose(train: Dataset, pool: np.ndarray, n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The picks, and the rows that they were picked from. No held-out outcome has a say."""
    if not (n and len(pool)):
        return pool[:0], pool[:0]
    candidates = shortlist(pool, min(n, MAX_PLANNED), group_codes(train.s))
    candidates = np.union1d(candidates, pool[: 2 * n])
    picks = rows_to_label(
        None,
        train.X,
        train.y,
        min(n, len(pool)),
        sensitive_features=train.s,
        sample_weight=train.weight,
        among=np.isin(np.arange(len(train)), candidates),
        random_state=seed % 2**32,
    )
    return picks, candidates


def _interleaved(*parts: np.ndarray) -> np.ndarray:
    """Spread each part evenly, in its order, so that a sheet left half done is still balanced."""
    along = np.concatenate([np.arange(len(part)) / max(len(part), 1) for part in parts])
    return np.concatenate(parts)[np.argsort(along, kind="stable")]


def _enter(
    ledger: AnswerLedger,
    linker: RowLinker,
    asked: dict[int, int],
    batch: np.ndarray,
    purposes: list[Purpose],
) -> list[int]:
    """Record the batch, and return each row's position in the ledger."""
    tickets = [asked.get(row, MISSING) for row in batch.tolist()]
    for line, (name, purpose) in enumerate(zip(linker.ids.iloc[batch], purposes, strict=True)):
        if tickets[line] == MISSING:
            tickets[line] = len(ledger.asks)
            ledger.asks.append(Ask(id=name))
        ask = ledger.asks[tickets[line]]
        ask.purpose, ask.round = purpose, ledger.round
    linker.remember([ledger.asks[at] for at in tickets], batch)
    return tickets


def labeling_section(train: Dataset) -> dict[str, Any] | None:
    """The report's section `labeling`; None where no outcome is blank and none was chosen.

    It reads only training rows. The estimate is of the MCC whatever the run's objective, since only
    that has been checked.
    """
    blank = int((~train.labeled).sum())
    if not (blank or train.chosen.any()):
        return None
    more = min(FORECAST_LABELS, blank)
    section = {
        "labels": len(train) - blank,
        "more": more,
        "objective": "mcc",
        "gain": None,
        "interval": None,
        "worth_it": None,
        "note": "",
        "chosen": int(train.chosen.sum()),
    }
    if not blank:
        return section
    if train.y.value_counts().reindex(train.description.labels, fill_value=0).min() >= AMPLE_LABELS:
        return section | {
            "worth_it": False,
            "note": f"Each outcome is known {AMPLE_LABELS:,} times or more.",
        }
    if train.description.classes:
        return section | {"note": "What more would bring is estimated only for two outcomes."}
    if (found := expected_gain(train.X, train.y, more, train.weight)) is None:
        note = f"Until each outcome is known {MIN_PER_CLASS} times, the gain cannot be estimated."
        return section | {"worth_it": True, "note": note}
    return section | {
        "gain": found.gain,
        "interval": [found.low, found.high],
        "worth_it": found.gain >= MIN_USEFUL_GAIN * more / FORECAST_LABELS,
        "note": "This is a forecast from the training rows, for rows that `fair-ssl suggest` "
        f"chooses, and no measurement. Under {MIN_USEFUL_GAIN} for {FORECAST_LABELS} "
        "counts as not worth it.",
    }


def advice(train: Dataset) -> str:
    """The same in a sentence, or nothing while there is no estimate."""
    found = labeling_section(train)
    if not found or found["gain"] is None:
        is_plenty = found and found["worth_it"] is False
        return "Training has so many outcomes that more will add little." if is_plenty else ""
    return (
        f"Training has {found['labels']:,} outcomes, and {found['more']} more should raise the MCC "
        f"by about {found['gain']:.3f}."
        + ("" if found["worth_it"] else " That is probably not worth their cost.")
    )
