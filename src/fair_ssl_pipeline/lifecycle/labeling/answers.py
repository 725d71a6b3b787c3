"""Merge the outcomes that `suggest` asked for into an ingested table."""

from collections import Counter
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.dataset import ASKED, CHANCE, Asked, Dataset, digest
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.ids import answer_keys
from fair_ssl_pipeline.data.reader.columns import ColumnReader
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import DataWarning, InputError, listing
from fair_ssl_pipeline.judging.follow_up import KNOWN, NOT_DRAWN
from fair_ssl_pipeline.lifecycle.labeling.ledger import LEDGER, AnswerLedger
from fair_ssl_pipeline.lifecycle.labeling.linkage import MISSING, RowLinker
from fair_ssl_pipeline.lifecycle.labeling.sheet import (
    SHEET,
    TICKET,
    SheetLine,
    enter_answers,
    find_sheets,
)

_CONFLICTING = (
    "conflict with the export, whose outcome is used",
    f"Correct the export, or the answer with a line in {SHEET.name}.",
)
_REPLACED = (
    "were replaced by a different one",
    f"The later one is used, and {LEDGER.name} keeps both.",
)
_MOVED = (
    "are for people who have a new id",
    "Each follows its person, who was found by the cells.",
)
_WITHHELD = (
    "are withheld, since the row with that id has changed so much that it may be another person",
    "They are kept, and return with their rows. If the ids still name the same people, run "
    "`fair-ssl suggest N --trust-ids`.",
)
_ABSENT = ("are for rows that the export no longer has", "They are kept, in case those return.")


def has_asked(root: Path) -> bool:
    """Whether this workspace has a ledger or a sheet."""
    return (root / LEDGER).exists() or bool(find_sheets(root / SHEET.parent))


class Answers:
    """A workspace's ledger, with what its sheets say now."""

    def __init__(self, root: Path, description: TableDescription) -> None:
        self._root, self.ledger = root, AnswerLedger.load(root, description)
        self._stored = [ask.answer for ask in self.ledger.asks]
        self.sheets = find_sheets(root / SHEET.parent)
        self._lines: list[SheetLine] = enter_answers(root, self.sheets, self.ledger, description)
        self.places = np.empty(0, int)  # each ask's row, once `merged_into` has found them

    @property
    def digest(self) -> str:
        """It changes with any answer, and not when `suggest` keeps the answers or asks for more."""
        given = [(ask.id, ask.purpose, ask.answer) for ask in self.ledger.asks if ask.answer]
        groups = [(ask.id, ask.groups) for ask in self.ledger.asks if ask.groups]
        return digest([*given, *groups]) if given or groups else ""

    @property
    def summary(self) -> str:
        """How many answers there are, in a sentence."""
        asks, now = self.ledger.asks, self.ledger.round
        given = Counter(ask.purpose for ask in asks if ask.is_answered)
        blank = sum(not ask.is_answered and ask.round == now for ask in asks)
        return (
            f"The workspace holds {given.total():,} answers to `fair-ssl suggest`: "
            f"{given['training']:,} for training and {given['evidence']:,} as evidence."
            + (f" {blank:,} of the rows last asked for have none." if blank else "")
        )

    def save(self) -> None:
        """Store the answers, once `merged_into` has checked them, so that they outlast a sheet."""
        self.ledger.save(self._root)

    def merged_into(self, read: Dataset) -> Dataset:
        """Fill the table's blank outcomes, and mark each outcome that a choice bears on."""
        asks, linker = self.ledger.asks, RowLinker(read.table, read.description)
        before = [ask.ids[-1] for ask in asks]
        self.places = places = linker.find(asks)
        self._require_known_rows(linker, places)
        labels, description = self._parse(read.description)
        # Naming the other outcome can rename the favourable one.
        renamed = dict(zip(read.description.labels, description.labels, strict=True))
        outcomes = read.table[description.target].map(renamed).astype("str")
        is_found, has_answer = places != MISSING, labels.notna().to_numpy()
        exported = outcomes.iloc[places].reset_index(drop=True)
        fills = is_found & has_answer & exported.isna().to_numpy()
        clashes = is_found & has_answer & ~fills & (exported != labels).to_numpy()
        # A renumbered person can have two asks. The later one is their correction.
        fills[fills] = ~pd.Series(places[fills]).duplicated(keep="last").to_numpy()
        outcomes.iloc[places[fills]] = labels[fills].to_numpy()
        merged = outcomes.iloc[places].reset_index(drop=True)
        is_replaced = is_found & has_answer & ~clashes & (merged != labels).to_numpy()
        for at, answer in enumerate(self._stored):
            is_replaced[at] |= answer not in (None, asks[at].answer)

        table = read.table.assign(**{description.target: outcomes})
        table = table.assign(**self._groups(read, places), **self._chances(linker, places))
        if (marks := self._asked_codes(linker, places, outcomes.notna().to_numpy())).any():
            table[ASKED] = marks
        ids = np.array([ask.ids[-1] for ask in asks], dtype=object)
        is_withheld = np.array([ask.withheld for ask in asks], dtype=bool)
        is_answered = has_answer | np.array([bool(ask.groups) for ask in asks], dtype=bool)
        problems = {
            _CONFLICTING: clashes,
            _REPLACED: is_replaced,
            _MOVED: has_answer & (ids != np.array(before, dtype=object)),
            _WITHHELD: is_answered & is_withheld,
            _ABSENT: is_answered & ~is_found & ~is_withheld,
        }
        notes = [_note(ids[mask], *words) for words, mask in problems.items() if mask.any()]
        return replace(read, table=table, description=description).warned(notes)

    def _groups(self, read: Dataset, places: np.ndarray) -> dict[str, pd.Series]:
        """Each sensitive column that has answers, with them in its blanks."""
        asks, given, filled = self.ledger.asks, read.description, {}
        for name in given.sensitive:
            typed = pd.Series([ask.groups.get(name) for ask in asks], dtype="str")
            if typed.isna().all():
                continue
            reader = ColumnReader(RawTable(typed.to_frame(name)), given, {name: "category"})
            column, groups = read.table[name].astype("str"), reader.read_all([name])[name]
            known = [*column.dropna().unique(), *given.probabilities.get(name, ())]
            spelled = {
                normalize_value(each): each for each in [*given.spellings.get(name, ()), *known]
            }
            answers = groups.map(normalize_value, na_action="ignore").map(spelled)
            if (is_new := groups.notna() & answers.isna()).any():
                raise InputError(
                    "The answer {answer!r} for the id {id!r} is not a group of {column!r}. Write "
                    "{known}, or `unknown`. A new group must be listed under table.spellings.",
                    code="unknown_answer",
                    answer=typed[is_new.idxmax()],
                    id=asks[int(is_new.argmax())].id,
                    column=name,
                    known=listing(known, 12),
                )
            fills = (places != MISSING) & answers.notna() & column.isna().to_numpy()[places]
            column.iloc[places[fills]] = answers[fills].to_numpy()
            filled[name] = column
        return filled

    def _chances(self, linker: RowLinker, places: np.ndarray) -> dict[str, np.ndarray]:
        """The follow-up's column, once most of its rows have an answer."""
        drawn = [(ask, at) for ask, at in zip(self.ledger.asks, places, strict=True) if ask.chance]
        if 2 * sum(ask.is_answered for ask, _ in drawn) <= len(drawn):
            return {}
        everyone = np.arange(len(linker.ids))
        chance = np.where(linker.has_tag(everyone, self.ledger.pool_tags), NOT_DRAWN, KNOWN)
        # The pool is known by its ids, so it cannot be told from the rest once they have changed.
        if any(ask.later_ids or ask.withheld for ask, _ in drawn):
            return {}
        for ask, at in drawn:
            chance[at if at != MISSING else []] = ask.chance
        return {CHANCE: chance}

    def trust_ids(self) -> None:
        """Forget the cells of the withheld asks, so that their ids alone find them."""
        for ask in self.ledger.asks:
            if ask.withheld:
                ask.cells = {}

    def _require_known_rows(self, linker: RowLinker, places: np.ndarray) -> None:
        """Refuse a line that may be for another person than its ask's."""
        asks = self.ledger.asks
        # A ticket stands in for an id that a spreadsheet has spoilt, but not for another's.
        lines = [line for line in self._lines if line.other_id]
        written = answer_keys([str(line.other_id) for line in lines])
        is_real = written.isin(linker.keys) | written.isin(answer_keys([ask.id for ask in asks]))
        if line := next(compress(lines, is_real), None):
            raise InputError(
                f"The {TICKET} in {line.where} was given to the id {asks[line.ask].id!r}, not to "
                f"{line.other_id!r}. If one column was sorted alone, undo that. If you added the "
                "line, leave its ticket blank.",
                code="ticket_of_another_id",
            )
        for line in self._lines:
            ask = asks[line.ask]
            if line.ask >= len(self._stored) and places[line.ask] == MISSING:
                raise InputError(
                    f"The id {ask.id!r} in {line.where} was not suggested, and does not name one "
                    "row of the table. Correct it, or delete the line.",
                    code="unknown_id",
                )
            if not line.is_ticketed and (ask.withheld or ask.later_ids):
                raise InputError(
                    f"The id in {line.where} has named more than one person. If the line is for "
                    f"the one who was suggested as {ask.id!r}, write T{line.ask + 1} in its column "
                    f"{TICKET}. If not, put the outcome in the export instead.",
                    code="reused_id",
                )

    def _parse(self, description: TableDescription) -> tuple[pd.Series, TableDescription]:
        """Each ask's answer as the export's cell would be read, and the description after that."""
        typed = pd.Series([ask.answer for ask in self.ledger.asks], dtype="str")
        try:
            return _outcomes(typed, description)
        except InputError:
            pass
        # The commonest answers go first, so that the fault is merged on the slip.
        order = typed.value_counts().index
        for size in range(1, len(order) + 1):
            try:
                _outcomes(pd.Series(order[:size]), description)
            except InputError:
                break
        at = int((typed == order[size - 1]).argmax())
        where = next((line.where for line in self._lines if line.ask == at), LEDGER.as_posix())
        known = description.classes or [*description.positive, *description.negative]
        raise InputError(
            "The answer {answer!r} for the id {id!r} ({where}) is not an outcome of {target!r}. "
            "Write {known}, or `unknown` where it cannot be found out. A new outcome must be "
            "listed in the table's description.",
            code="unknown_answer",
            answer=typed[at],
            id=self.ledger.asks[at].id,
            where=where,
            target=description.target,
            known=listing(dict.fromkeys([*known, *order[: size - 1]]), 12),
        )

    def _asked_codes(
        self, linker: RowLinker, places: np.ndarray, labeled: np.ndarray
    ) -> np.ndarray:
        asks, marks = self.ledger.asks, np.zeros(len(labeled), np.int8)
        is_chosen = np.array([ask.purpose == "training" for ask in asks], dtype=bool)
        is_found, known = places != MISSING, np.flatnonzero(labeled)
        marks[places[is_found & ~is_chosen]] = Asked.FOR_EVIDENCE
        marks[known[linker.has_tag(known, self.ledger.tags)]] = Asked.PASSED_OVER
        # A chosen row whose cells have changed may be any row with its id.
        lost = [ask.ids[-1] for ask, at in zip(asks, is_chosen & ~is_found, strict=True) if at]
        marks[linker.keys.isin(answer_keys(lost)).to_numpy()] = Asked.PASSED_OVER
        marks[places[is_found & is_chosen]] = Asked.FOR_TRAINING
        return marks * labeled


def _outcomes(typed: pd.Series, given: TableDescription) -> tuple[pd.Series, TableDescription]:
    reader = ColumnReader(RawTable(typed.to_frame(given.target)), given, {})
    labels = reader.outcomes()
    negative = reader.settings.get("negative", given.negative)
    return labels, given.model_copy(update={"negative": negative})


def _note(ids: np.ndarray, problem: str, remedy: str) -> DataWarning:
    """Only the terminal shows the ids."""
    start = f"{len(ids):,} answer(s) to `fair-ssl suggest` {problem}"
    return DataWarning(
        f"{start}: the id(s) {listing(ids, 10)}. {remedy}",
        stored=f"{start}. {remedy}",
        code="doubtful_answers",
    )
