"""Which rows to ask for, and what more outcomes would bring.

Held-out rows are drawn at random, as evidence. Training rows are chosen by active learning.
"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.spellings import column_key
from fair_ssl_pipeline.data.splits import Split
from fair_ssl_pipeline.errors import DataWarning, InputError, listing, require_choice
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.lifecycle.config import DatasetSettings, Limit, SplitSettings
from fair_ssl_pipeline.lifecycle.labeling import sheet
from fair_ssl_pipeline.lifecycle.labeling.answers import Answers
from fair_ssl_pipeline.lifecycle.labeling.evidence import (
    by_group,
    last_audit,
    lots,
    next_draw,
    scarce_groups,
    tilt,
)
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
    columns: list[str]  # to fill in
    aim: str  # why the budget was so split, and what it should buy


@dataclass(frozen=True, eq=False)
class _Round:
    """The rows of a table that a round asks for."""

    picks: np.ndarray  # chosen for training
    drawn: np.ndarray
    columns: list[str]
    aim: str = ""
    chance: np.ndarray | None = None  # of every row, in a follow-up


@dataclass(frozen=True, eq=False)
class _Planner:
    """A table with its answers so far."""

    rows: Dataset
    split: SplitSettings
    ledger: AnswerLedger
    asked: dict[int, int]  # each row's position in the ledger
    audit: dict[str, Any]

    @cached_property
    def linker(self) -> RowLinker:
        return RowLinker(self.rows.table, self.rows.description)

    @cached_property
    def sides(self) -> Split:
        return place_rows(self.rows, self.split)[0]

    @property
    def needs_outcome(self) -> bool:
        table = self.rows.description
        return table.constraint != "demographic_parity" and table.max_gap is not None

    def _askable(self, column: str | None) -> np.ndarray:
        """A mask of the rows that can be found, count, and have no answer for this column."""
        mask = self.linker.ids.notna().to_numpy().copy()
        mask[[row for row, at in self.asked.items() if self.ledger.asks[at].answer_to(column)]] = 0
        return mask if self.rows.weight is None else mask & (self.rows.weight > 0)

    def outcomes(self, n: int, evidence: int | None) -> _Round:
        """Evidence at random from the held-out rows, and the rest chosen for training."""
        rows, sides, ledger, linker = self.rows, self.sides, self.ledger, self.linker
        is_open, keys = ~rows.labeled & self._askable(None), _random_keys(linker, self.split.seed)
        queue = _evidence_queue(sides, is_open, keys)
        # After a change of the split, a held-out row may have been a candidate.
        chosen = [row for row, at in self.asked.items() if ledger.asks[at].purpose == "training"]
        queue = queue[~linker.has_tag(queue, ledger.tags) & ~np.isin(queue, chosen)]
        pool = _shuffled(np.flatnonzero(is_open[sides.train]), keys[sides.train])
        if not len(queue) + len(pool):
            raise InputError(
                "No row is left to ask for: each has an outcome or an answer, or lacks an id.",
                code="nothing_to_ask",
            )
        if evidence == n and not len(queue):
            raise InputError(
                "No held-out row is left to draw as evidence. Add rows to the table, or leave out "
                "--evidence to choose rows for training.",
                code="no_evidence_left",
            )
        wanted, judged = round(n * _evidence_share(rows, sides)), queue[:0]
        if self.needs_outcome:
            # Only a row whose group is known enters a group's recall, or teaches it.
            is_open_verdict = self.audit.get("verdict") == "inconclusive"
            is_judged = np.isin(queue, sides.test) | (
                self.split.mode == "cross" or not is_open_verdict
            )
            judged = by_group(rows, queue[is_judged])
            queue = np.concatenate([judged, queue[~np.isin(queue, judged)]])
            pool = pool[np.argsort(~rows.grouped[sides.train[pool]], kind="stable")]
            wanted = max(wanted, min(n, len(judged))) if is_open_verdict else wanted
        drawn = queue[: max(wanted if evidence is None else evidence, n - len(pool))]
        # A chosen row enters no figure, so it cannot stand in for evidence that was asked for.
        left = n - max(len(drawn), evidence or 0)
        picks, candidates = _choose(rows.take(sides.train), pool, left, self.split.seed)
        ledger.add_candidates(linker.tags(sides.train[candidates]))
        aim = self._of_outcomes(np.intersect1d(drawn, judged))
        return _Round(sides.train[picks], drawn, [rows.description.target], aim)

    def _of_outcomes(self, judged: np.ndarray) -> str:
        """What these rows should add to the verdict, or else what it lacks."""
        rows, audit = self.rows, self.audit
        if not len(judged) or audit.get("verdict") != "inconclusive":
            is_open = audit.get("assumption") or audit.get("verdict") == "inconclusive"
            if self.needs_outcome or rows.grouped.all() or not is_open:
                return ""
            blank = shlex.quote(str(rows.s.isna().sum().idxmax()))
            follow = command("fair-ssl suggest", f"N --sensitive {blank}")
            return f"Outcomes improve the model, but its verdict lacks groups. For those: {follow}."
        column = min(audit["columns"], key=lambda each: each["evidence_rows"])
        entering = column["evidence_rows"] / max(column["rows_used"], 1)
        now, more = column["evidence_rows"], round(len(judged) * entering)
        said = (
            "The verdict lacks outcomes, so the evidence is drawn where the group is known, and "
            "first from the smaller groups."
        )
        if not now:
            return said
        return (
            f"{said} It rests on {now:,} rows. These should add about {more:,}, and narrow its "
            f"interval by about {1 - (now / (now + more)) ** 0.5:.0%}."
        )

    def follow_up(self, n: int, sensitive: list[str]) -> _Round:
        """Blank rows at random, at recorded chances. Those drawn before and skipped come first."""
        rows, ledger, target = self.rows, self.ledger, self.rows.description.target
        named = dict.fromkeys([*ledger.followed, *sensitive])
        groups = [name for name in rows.description.sensitive if name in named]
        asked: dict[str, str | None] = {name: name for name in groups}
        asked |= {target: None} if self.needs_outcome else {}
        lacks = {name: rows.table[name].isna().to_numpy() for name in asked}
        is_open = np.any([lacks[name] & self._askable(key) for name, key in asked.items()], axis=0)
        was_drawn = np.zeros(len(rows), dtype=bool)
        was_drawn[[row for row, at in self.asked.items() if ledger.asks[at].chance]] = True
        if not is_open.any():
            raise InputError(
                "No row is left to ask for: each has {columns} or an answer, or lacks an id.",
                code="nothing_to_ask",
                columns=list(asked),
            )
        skipped, tags = (
            np.flatnonzero(is_open & was_drawn)[:n],
            self.linker.tags(np.arange(len(rows))),
        )
        # A row stays in the pool when its value arrives by another route, which is no random one.
        pool = is_open | np.isin(tags, ledger.pool_tags)
        scarce = scarce_groups(rows.take(self.sides.train), groups)
        relative = tilt(rows, self.sides.train, scarce)
        lot = lots(tags, self.split.seed)
        drawn, chance = next_draw(lot, relative, pool & ~was_drawn, n - len(skipped))
        if len(drawn):
            ledger.followed = groups
            ledger.add_to_pool(tags[pool])
        aim = "They stand for the other blank rows, so the verdict needs no assumption about those."
        if scarce:
            names = listing(group for _, group in scarce)
            aim += f" Training has few of {names}, so likely members had a higher chance."
        batch = np.concatenate([skipped, drawn])
        return _Round(batch[:0], batch, list(asked), aim, chance if len(drawn) else None)


def suggest(
    root: Path,
    source: Path | pd.DataFrame,
    dataset: DatasetSettings,
    table: TableDescription | Limit,
    split: SplitSettings,
    n: int,
    evidence: int | None = None,
    trust_ids: bool = False,
    sensitive: Sequence[str] = (),
) -> Suggestion:
    """Keep the sheets' answers, and write n rows to to_label.csv. The caller holds the lock."""
    table = _require_own_table(dataset, table, split)
    if evidence is not None and (evidence > n or sensitive):
        raise InputError(
            f"--evidence is {evidence:,}, more than the {n:,} rows asked for."
            if evidence > n
            else "With --sensitive every row is drawn at random, so leave out --evidence.",
            code="evidence_over_total",
        )
    spelled = {column_key(name): name for name in table.sensitive}
    for name in sensitive:
        require_choice("--sensitive", spelled.get(column_key(name), name), table.sensitive)
    answers = Answers(root, table)
    if trust_ids:
        answers.trust_ids()
    rows = answers.merged_into(read_source(source, dataset, table, root))
    ledger, so_far = answers.ledger, answers.summary if answers.digest else ""
    answers.save()
    asked = {int(row): at for at, row in enumerate(answers.places) if row != MISSING}
    planner = _Planner(rows, split, ledger, asked, last_audit(root))
    followed = [spelled[column_key(name)] for name in sensitive]
    if not followed and rows.labeled.all() and evidence is None:
        followed = [name for name in table.sensitive if rows.table[name].hasnans]
    found = planner.follow_up(n, followed) if followed else planner.outcomes(n, evidence)

    ledger.round += 1
    batch = _interleaved(found.picks, found.drawn)
    is_drawn = np.isin(batch, found.drawn)
    purposes: list[Purpose] = ["evidence" if each else "training" for each in is_drawn]
    tickets = _enter(ledger, planner.linker, asked, batch, purposes)
    if found.chance is not None:
        earlier = {row: at for row, at in asked.items() if ledger.asks[at].chance}
        for row, at in (earlier | dict(zip(batch.tolist(), tickets, strict=True))).items():
            ledger.asks[at].chance = max(ledger.asks[at].chance or 0, float(found.chance[row]))
    # In this order a kill loses nothing, and no row is on a sheet without being remembered.
    answers.save()
    sheet.archive_sheets(root, answers.sheets)
    sheet.write_sheet(root, rows.table.iloc[batch], tickets, ledger, rows.description)
    train = rows.take(planner.sides.train)
    sizes = len(found.picks), len(found.drawn)
    return Suggestion(*sizes, so_far, train, rows.problems, found.columns, found.aim)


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
        # An outcome that was chosen stays a chosen one when its row's group is asked for.
        ask.purpose, ask.round = ask.purpose if ask.answer else purpose, ledger.round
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
