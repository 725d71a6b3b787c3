"""Convert one column's cells to typed values. `CONVERTERS`, at the end, lists the ways.

A converter takes plain values and no `TableDescription`, so it loads without pydantic.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.data.reader.arrays import Distinct
from fair_ssl_pipeline.data.reader.labels import (
    as_text,
    blank_note,
    implied_blanks,
    is_declined,
    joined_note,
    read_free_text,
    read_ids,
    read_labels,
)
from fair_ssl_pipeline.data.reader.quantities import (
    ENOUGH_TO_TELL,
    SETTING,
    Readings,
    read_quantities,
    within_ends,
    years_as_dates,
)
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.reader.sentinels import far_values
from fair_ssl_pipeline.data.spellings import (
    EMBEDDED,
    Kind,
    column_key,
    normalize_value,
    same_answers,
)
from fair_ssl_pipeline.errors import DataWarning, InputError, Setting
from fair_ssl_pipeline.sample import label_key

Converted = tuple[pd.Series, list[DataWarning]]


@dataclass(frozen=True)
class ColumnSpec:
    """What the user has stated about a column, or what an earlier reading has settled."""

    name: str
    kind: Kind | Literal["id"]
    unknown: Sequence[str] = ()  # the values that mean a blank
    spellings: Sequence[str] = ()  # how values are written; none of them is a blank
    merge: Mapping[str, Sequence[str]] = field(default_factory=dict)
    are_codes: bool = False  # whether 250.1 and 250.10 are two values
    declined_is_blank: bool = False  # whether "prefer not to say" is a blank
    forgives_typos: bool = False  # whether a few unreadable cells are blanks, or are refused
    typos_among: int = ENOUGH_TO_TELL  # the fewest cells among which one can be a typo
    reads_bounds: bool = True  # whether "<20" and "inf" are numbers
    keeps_infinity: bool = False  # for a model, which knows where its own scale ends
    is_past: bool = False  # whether no two-digit year lies in the future
    is_period: bool = False  # whether 2024 and 202403 are dates
    cuts: Sequence[float] = ()  # between the bands of a number
    approvals: Sequence[str] = ()  # the words for a favourable decision
    finds_answers: bool = False  # whether no `merge` or `unknown` was worked out in advance
    person: str | None = None  # the column that tells which rows are one person's


class Converter(ABC):
    """Converts a column that it accepts, and keeps what it has learned of it."""

    # Where a cell may have two readings, both. All of a table's columns settle the choice together.
    readings: Readings | None = None

    def __init__(self, raw: RawTable, spec: ColumnSpec) -> None:
        self.raw, self.spec = raw, spec

    @staticmethod
    @abstractmethod
    def accepts(spec: ColumnSpec) -> bool:
        """Whether this converter is for such a column."""

    @abstractmethod
    def convert(self, settings: Mapping[str, Any]) -> Converted:
        """Return the typed column under the table's `decimal` and `day_first`, and warnings."""

    def _cells(self) -> pd.Series:
        """A column that the file may lack is blank."""
        if self.spec.name not in self.raw:
            return pd.Series(index=self.raw.cells.index, dtype="str", name=self.spec.name)
        return self.raw.column(self.spec.name)

    def _declined(self, cells: pd.Series, listed: Iterable[str] = ()) -> list[str]:
        """The answers that name no group, less those that the user has listed as one."""
        if not self.spec.declined_is_blank:
            return []
        kept = set(map(normalize_value, listed))
        declined = filter(is_declined, Distinct(as_text(cells)).values)
        return [answer for answer in declined if normalize_value(answer) not in kept]


class ToId(Converter):
    """Text as it is written."""

    @staticmethod
    def accepts(spec: ColumnSpec) -> bool:
        return spec.kind == "id"

    def convert(self, settings: Mapping[str, Any]) -> Converted:
        return read_ids(self._cells(), self.spec.unknown), []


class ToContent(Converter):
    """Free text, or the paths of images, for an encoder to read."""

    @staticmethod
    def accepts(spec: ColumnSpec) -> bool:
        return spec.kind in EMBEDDED

    def convert(self, settings: Mapping[str, Any]) -> Converted:
        return read_free_text(self._cells(), self.spec.unknown), []


class ToLabel(Converter):
    """Text with one spelling for each value."""

    @staticmethod
    def accepts(spec: ColumnSpec) -> bool:
        return spec.kind == "category"

    def convert(self, settings: Mapping[str, Any]) -> Converted:
        spec, cells = self.spec, self._cells()
        spellings = spec.approvals or spec.spellings
        unknown = [self.raw.labelled(spec.name, value) for value in spec.unknown]
        unknown += self._declined(cells, chain(spellings, spec.merge, *spec.merge.values()))
        return read_labels(cells, spellings, unknown, spec.merge, are_codes=spec.are_codes)


class ToAnswer(ToLabel):
    """Labels that no description has settled: Y is joined to yes, and -1 beside both is a blank."""

    @staticmethod
    def accepts(spec: ColumnSpec) -> bool:
        return spec.finds_answers

    def convert(self, settings: Mapping[str, Any]) -> Converted:
        labels, notes = super().convert(settings)
        counts, known = Distinct(labels).counts, self.spec.spellings
        blanks = [v for v in implied_blanks({*counts, *known}, known) if v in counts]
        # One row has too few values to show that F is short for female. The known labels show it.
        words = [label for label in known if normalize_value(label)[:1].isalpha()]
        values = {*counts, *words}.difference(blanks)
        if any(len(value) == 1 for value in counts):
            initials = {word[0].lower() for word in words} - set(map(str.lower, values))
            values |= initials
        rare = [value for value, count in counts.items() if count < MIN_HOLDERS]
        joined = {
            other: value
            for value, others in same_answers(values, known, rare).items()
            for other in others
            if other in counts and other not in known
        }
        if not (blanks or joined):
            return labels, notes
        notes += blank_note(labels.name, {value: counts[value] for value in blanks})
        notes += joined_note(labels, joined, list(joined))
        read = [None if value in blanks else joined.get(value, value) for value in counts]
        return Distinct(labels).as_labels(read), notes


class ToApproval(ToLabel):
    """1.0 for an approval and 0.0 for any other decision."""

    @staticmethod
    def accepts(spec: ColumnSpec) -> bool:
        return bool(spec.approvals)

    def convert(self, settings: Mapping[str, Any]) -> Converted:
        labels, notes = super().convert(settings)
        decisions = list(labels.dropna().unique())
        wanted = set(map(normalize_value, self.spec.approvals))
        approved = [value for value in decisions if normalize_value(value) in wanted]
        if decisions and not approved:
            raise InputError(
                "{setting} is {approvals}, but {column!r} has {decisions}. Name its word for an "
                "approval.",
                code="approval_absent",
                setting=Setting("incumbent_cutoff"),
                approvals=list(self.spec.approvals),
                column=labels.name,
                decisions=decisions,
            )
        return labels.isin(approved).astype(float).where(labels.notna()), notes


class ToQuantity(Converter):
    """Numbers or dates."""

    readings: Readings

    def __init__(self, raw: RawTable, spec: ColumnSpec) -> None:
        super().__init__(raw, spec)
        self.readings = self._read()

    @staticmethod
    def accepts(spec: ColumnSpec) -> bool:
        return spec.kind in SETTING

    def _read(self) -> Readings:
        spec = self.spec
        return self.raw.quantities(
            spec.name, spec.kind, spec.unknown, bounds=spec.reads_bounds, is_past=spec.is_past
        )

    def convert(self, settings: Mapping[str, Any]) -> Converted:
        values, notes = self._values(settings)
        if self.readings.sides is None or self.spec.keeps_infinity:
            return values, notes
        return within_ends(values), notes

    def _values(self, settings: Mapping[str, Any]) -> Converted:
        readings = self.readings
        if self.spec.forgives_typos:
            readings = readings.without_typos(self.spec.typos_among)
        setting = settings[SETTING[readings.kind]]
        # Semicolons are what a spreadsheet writes where the decimal mark is a comma.
        if setting is not None or readings.kind == "date" or self.raw.separator == ";":
            return readings.values(setting), readings.notes
        return readings.values("."), [*readings.notes, *self._assumed_thousands(readings.ambiguous)]

    def _assumed_thousands(self, unclear: pd.Series) -> list[DataWarning]:
        if unclear.empty or (grouped := unclear[unclear.astype("str").str.contains(",")]).empty:
            return []
        end = ' as a thousands separator. If it is a decimal mark, set {setting} to ",".'
        return [
            DataWarning(
                "{column!r}: read the comma in {cell!r}" + end,
                stored="{column!r}: read the comma in row {row:,}" + end,
                code="assumed_thousands",
                column=self.spec.name,
                cell=grouped.iloc[0],
                row=grouped.index[0],
                setting=Setting("decimal"),
            )
        ]


class ToPeriod(ToQuantity):
    """Dates, of which a year or a month may be written as a number."""

    @staticmethod
    def accepts(spec: ColumnSpec) -> bool:
        return spec.is_period

    def _read(self) -> Readings:
        if column_key(self.spec.name) in self.raw.date_units:
            return super()._read()
        unknown = self.spec.unknown
        cells = years_as_dates(self.raw.amounts(self.spec.name, unknown)[0], unknown)
        return read_quantities(cells, "date", unknown, self.raw.day_zero)


class ToBand(ToQuantity):
    """The name of each number's band. A cell may name its band already."""

    @staticmethod
    def accepts(spec: ColumnSpec) -> bool:
        return bool(spec.cuts)

    def _read(self) -> Readings:
        spec, cells, notes = self.spec, self._cells(), list[DataWarning]()
        labels, _ = read_labels(cells, names := band_names(spec.cuts), (), spec.merge)
        self._named = labels.where(labels.isin(names))
        if spec.name in self.raw:
            cells, notes = self.raw.amounts(spec.name, spec.unknown)
        numbers = cells.where(self._named.isna())
        blanks = [*spec.unknown, *self._declined(numbers)]
        readings = read_quantities(numbers, "number", blanks, bounds=spec.reads_bounds)
        readings.notes += notes
        return readings

    def convert(self, settings: Mapping[str, Any]) -> Converted:
        numbers, notes = self._values(settings)
        cuts, people = self.spec.cuts, self.raw.people(self.spec.person)
        self.readings.require_one_side(numbers, cuts)
        names = np.array(band_names(cuts))[np.searchsorted(cuts, numbers, side="right")]
        bands = pd.Series(names, numbers.index, "str", numbers.name).where(numbers.notna())
        return bands.fillna(self._named), [
            *notes,
            *far_values(within_ends(numbers), people, self.raw.counts),
        ]


def band_names(cuts: Sequence[float]) -> list[str]:
    """Name the bands, lowest first. A value at a cut belongs to the band above it.

    >>> band_names([40, 62.5])
    ['under 40', '40 to under 62.5', '62.5 and over']
    """
    edges = list(map(label_key, cuts))
    between = [f"{low} to under {high}" for low, high in pairwise(edges)]
    return [f"under {edges[0]}", *between, f"{edges[-1]} and over"]


# The first that accepts a column converts it.
CONVERTERS: tuple[type[Converter], ...] = (
    ToId,
    ToContent,
    ToBand,
    ToApproval,
    ToPeriod,
    ToQuantity,
    ToAnswer,
    ToLabel,
)


def converter_for(raw: RawTable, spec: ColumnSpec) -> Converter:
    """Return the converter of a column."""
    return next(each for each in CONVERTERS if each.accepts(spec))(raw, spec)
