"""to_label.csv: written for a spreadsheet, and read back however that saved it."""

import codecs
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.ids import answer_keys
from fair_ssl_pipeline.data.reader import formats
from fair_ssl_pipeline.data.reader.labels import as_text, read_ids
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import column_key, normalize_value, tidy
from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path, copy_permissions
from fair_ssl_pipeline.lifecycle.labeling.ledger import AnswerLedger, Ask

SHEET = Path("data/07_model_output/to_label.csv")
ARCHIVE = SHEET.with_name("labeled")
# A spreadsheet turns a long id into 1.23457E+15, and 1-2 into a date. It leaves "T12" alone.
TICKET = "label_ticket"
_TEXTS, _WORKBOOKS = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls")


class SheetLine(NamedTuple):
    """A line of a sheet, with the position of its ask in the ledger."""

    ask: int
    answer: str
    file: str
    row: int
    is_ticketed: bool = False
    other_id: str | None = None  # what the line has in place of its ticket's id
    column: str | None = None  # the sensitive one that it answers; None for the target

    @property
    def where(self) -> str:
        """For a message."""
        return f"row {self.row:,} of {self.file}"


def write_sheet(
    root: Path,
    rows: pd.DataFrame,
    asks: Sequence[int],
    ledger: AnswerLedger,
    table: TableDescription,
) -> None:
    """Write these rows of the table, with what it takes to find each and a blank to fill in."""
    shown = [table.id, table.split_by, table.time]
    if any(ledger.asks[at].repeats for at in asks):  # The id alone would not find the row.
        shown += table.features
    sheet = rows[list(dict.fromkeys(filter(None, shown)))].reset_index(drop=True).convert_dtypes()
    purpose = _purpose_column(table)
    sheet = sheet.rename(columns=lambda n: f"{n} (table)" if column_key(n) == purpose else n)
    sheet.insert(1, purpose, [ledger.asks[at].purpose for at in asks])
    sheet.insert(2, table.target, "")
    if any(ledger.asks[at].chance for at in asks):
        for place, name in enumerate(each for each in ledger.followed if each in table.sensitive):
            sheet.insert(2 + place, name, rows[name].to_numpy())
    write_csv(sheet.assign(**{TICKET: [f"T{at + 1}" for at in asks]}), root / SHEET)


def find_sheets(folder: Path) -> dict[Path, int]:
    """to_label.csv and its copies under any name, each with the time when it was saved."""
    # Editors keep their locks in hidden files and in ~$NAME.
    paths = sorted(folder.glob("[!.~]*"))
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file() and _is_sheet(path)}


def archive_sheets(root: Path, read: dict[Path, int]) -> None:
    """Move the sheets that were read to labeled/, with whatever else was typed on them.

    to_label.csv stays until the next replaces it, which so inherits its permissions.
    """
    if find_sheets(root / SHEET.parent) != read:
        raise InputError(
            f"A sheet in {SHEET.parent.as_posix()} was saved while suggest ran. Run it again.",
            code="sheet_saved_meanwhile",
        )
    for path in read:
        names = (root / ARCHIVE / f"{path.stem}-{number}{path.suffix}" for number in count(1))
        with atomic_path(next(name for name in names if not name.exists())) as scratch:
            scratch.touch(0o600)
            shutil.copyfile(path, scratch)
            copy_permissions(path, scratch)
        if path != root / SHEET:
            path.unlink()


def enter_answers(
    root: Path, paths: Iterable[Path], ledger: AnswerLedger, table: TableDescription
) -> list[SheetLine]:
    """Enter the sheets' answers in the ledger, and return the lines that are still to be checked.

    A blank says nothing, since that line may have been answered in another copy.
    """
    ledger_is_lost = not ledger.asks  # The sheets are then all that says why a row was asked for.
    lines = [
        line for path in paths for line in _lines(path, path.name, ledger, table, ledger_is_lost)
    ]
    _require_one_answer(lines, ledger)
    # A sheet that was archived may have been corrected since, so it can only fill a blank.
    answered = {(line.ask, line.column) for line in lines}
    lines += [
        line
        for line in _archived_lines(root, ledger, table)
        if (line.ask, line.column) not in answered
    ]
    _require_one_answer(lines, ledger)
    # to_label.csv goes first, since it may correct any answer.
    lines.sort(key=lambda line: Path(line.file).stem != SHEET.stem)
    return [line for line in lines if _enter(line, ledger.asks[line.ask]) or line.other_id]


def _enter(line: SheetLine, ask: Ask) -> bool:
    """Give the ask the line's answer, and say whether it is new."""
    before = ask.answer_to(line.column)
    if before and normalize_value(before) == normalize_value(line.answer):
        return False
    if before:
        if Path(line.file).stem != SHEET.stem and line.file != ask.sheet:
            raise InputError(
                f"The id {ask.id!r} has {line.answer!r} in {line.where}, but was answered with "
                f"{before!r} before. Clear that cell, or to change the answer copy the line "
                f"to {SHEET.name}.",
                code="answer_changed_in_a_copy",
            )
        ask.replaced.append(before)
    if line.column is None:
        ask.answer = line.answer
    else:
        ask.groups[line.column] = line.answer
    ask.sheet = line.file
    return True


def _archived_lines(
    root: Path, ledger: AnswerLedger, table: TableDescription
) -> Iterator[SheetLine]:
    """The answers in labeled/ that the ledger lacks, by their tickets."""
    for path in find_sheets(root / ARCHIVE):
        with suppress(InputError):  # It may be of an earlier table, or of a ledger that was lost.
            file = f"{ARCHIVE.name}/{path.name}"
            for line in _lines(path, file, ledger, table, ledger_is_lost=False, needs_ticket=True):
                if not (line.other_id or ledger.asks[line.ask].answer_to(line.column)):
                    yield line


def _is_sheet(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in (".csv", *_WORKBOOKS) and SHEET.stem in path.stem:
        return True
    if suffix in _TEXTS:
        with path.open("rb") as file:  # The folder holds predictions too, which may be large.
            return TICKET.encode() in file.readline(2**20).replace(b"\0", b"")
    if suffix in _WORKBOOKS:
        with suppress(InputError):
            return TICKET in formats.load_file(path, [TICKET], "utf-8", None, to_score=True)
    return False


def _purpose_column(table: TableDescription) -> str:
    is_taken = "purpose" in (column_key(table.id), column_key(table.target))
    return "label purpose" if is_taken else "purpose"


def _load(path: Path, table: TableDescription) -> RawTable:
    wanted = [str(table.id), table.target]
    try:
        encoding = _encoding(path.read_bytes(), table.encoding)
        raw = formats.load_file(path, wanted, encoding, None, to_score=True)
        escaped = {f"'{name}": name for name in wanted}
        raw = RawTable(raw.cells.rename(columns=escaped))
        if len(raw.cells):
            raw.require(wanted)
    except InputError as error:
        where = SHEET.with_name(path.name).as_posix()
        raise InputError(
            "In {sheet}: {fault}", code="unreadable_sheet", sheet=where, fault=error
        ) from None
    return raw


def _encoding(content: bytes, exports: str) -> str:
    """We write UTF-8. Excel saves UTF-16 with its mark, or the code page that exports have."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        content.decode()
    except UnicodeError:
        return "cp1252" if codecs.lookup(exports).name.startswith("utf") else exports
    return "utf-8"


def _lines(
    path: Path,
    file: str,
    ledger: AnswerLedger,
    table: TableDescription,
    ledger_is_lost: bool,
    needs_ticket: bool = False,
) -> Iterator[SheetLine]:
    """The lines that have an answer. One for a row that was not suggested gets a new ask."""
    raw = _load(path, table)

    def texts(name: str) -> list[str]:
        cells = as_text(raw.column(name)).fillna("") if name in raw else [""] * len(raw.cells)
        return list(map(tidy, cells))

    if not len(raw.cells):
        return
    ids, by_key = read_ids(raw.column(str(table.id))).fillna(""), defaultdict(list)
    known = [(at, name) for at, ask in enumerate(ledger.asks) for name in ask.ids]
    for (at, _), key in zip(known, answer_keys([name for _, name in known]), strict=True):
        by_key[key].append(at)
    tickets = [""] * len(ids) if ledger_is_lost else texts(TICKET)
    shared = ids.index, ids, answer_keys(ids), tickets, texts(_purpose_column(table))
    asked = [
        None,
        *(each for each in table.sensitive if each in raw and (ledger.followed or ledger_is_lost)),
    ]
    cells: Iterable[Any] = (
        (column, *each)
        for column in asked
        for each in zip(*shared, texts(column or table.target), strict=True)
    )
    for column, row, name, key, ticket, purpose, answer in cells:
        if not answer or (needs_ticket and not ticket):
            continue
        line = SheetLine(len(ledger.asks), answer, file, row, column=column)
        matches = by_key[key] if name else []
        if ticket:
            at = _ask_of_ticket(ticket, ledger, line.where)
            is_rounded = any(_is_rounded(name, asked) for asked in ledger.asks[at].ids)
            fits = at in matches or not name or is_rounded
            yield line._replace(ask=at, is_ticketed=True, other_id=None if fits else name)
            continue
        matches = _closest(matches, name, line, ledger)
        if len(set(matches)) == 1:
            yield line._replace(ask=matches[0])
        elif matches or not name:
            raise InputError(
                f"The id {name!r} in {line.where} does not name one row. Keep the column {TICKET}.",
                code="ambiguous_id",
            )
        else:
            is_evidence = ledger_is_lost and normalize_value(purpose) == "evidence"
            by_key[key].append(line.ask)
            ledger.asks.append(Ask(id=name, purpose="evidence" if is_evidence else "training"))
            yield line


def _closest(matches: list[int], name: str, line: SheetLine, ledger: AnswerLedger) -> list[int]:
    """Narrow down the asks whose id is like a line's: by its spelling, and then by its answer."""
    asks = ledger.asks
    matches = [at for at in matches if name in asks[at].ids] or matches
    # The line may have been entered before its id was shared.
    entered = [
        at
        for at in matches
        if (asks[at].sheet, asks[at].answer_to(line.column)) == (line.file, line.answer)
    ]
    return entered or matches


def _ask_of_ticket(ticket: str, ledger: AnswerLedger, where: str) -> int:
    number = re.fullmatch(r"[Tt]([1-9][0-9]{0,8})", ticket)
    if not number or int(number[1]) > len(ledger.asks):
        raise InputError(
            f"This workspace never gave out the {TICKET} {ticket!r} in {where}. If you added the "
            "line, leave its ticket blank.",
            code="unknown_ticket",
        )
    return int(number[1]) - 1


def _is_rounded(written: str, asked: str) -> bool:
    """A spreadsheet keeps 15 digits of a number, and what is left may be another row's id."""
    is_long = written.isdecimal() and asked.isdecimal() and int(asked) >= 10**15
    return is_long and abs(int(written) - int(asked)) * 10**14 <= int(asked)


def _require_one_answer(lines: list[SheetLine], ledger: AnswerLedger) -> None:
    said: dict[tuple[int, str | None], SheetLine] = {}
    for line in lines:
        first = said.setdefault((line.ask, line.column), line)
        if normalize_value(first.answer) != normalize_value(line.answer):
            raise InputError(
                f"The id {ledger.asks[line.ask].id!r} has {first.answer!r} in {first.where} and "
                f"{line.answer!r} in {line.where}. Keep one.",
                code="two_answers",
            )
