"""Type the columns of one raw table under one number format and one date order."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from itertools import chain
from typing import Any

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader import labels as bands
from fair_ssl_pipeline.data.reader import roles
from fair_ssl_pipeline.data.reader.arrays import Distinct, each_column
from fair_ssl_pipeline.data.reader.checks import far_values
from fair_ssl_pipeline.data.reader.incumbent import as_decisions
from fair_ssl_pipeline.data.reader.labels import (
    MISSING_WORDS,
    as_text,
    is_declined,
    read_labels,
)
from fair_ssl_pipeline.data.reader.notes import Note
from fair_ssl_pipeline.data.reader.privacy import people_in
from fair_ssl_pipeline.data.reader.quantities import (
    SETTING,
    Readings,
    periods_as_dates,
    read_quantities,
    shown_by,
)
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import Kind, normalize_value
from fair_ssl_pipeline.errors import InputError, listing


class ColumnReader:
    """Reads the columns in `kinds`. `settings` holds the format and the order that they show.

    With `trust_file`, what the columns show wins over the description. With `rows_apart`, no
    row's reading depends on the others, so a typo is refused however rare it is.
    """

    def __init__(
        self,
        raw: RawTable,
        description: TableDescription,
        kinds: Mapping[str, Kind],
        *,
        trust_file: bool = False,
        rows_apart: bool = False,
    ) -> None:
        self._raw, self._description = raw, description
        self._forgiven = [] if rows_apart else description.typos
        names = [name for name, kind in kinds.items() if kind != "category"]
        found = each_column(lambda name: self._both_ways(name, kinds[name]), names, len(raw.cells))
        self._readings = dict(zip(names, found, strict=True))
        self._readings |= {name: self._uncut(name) for name in kinds if name in description.bands}
        self.notes = list(raw.notes)
        self.settings: dict[str, Any] = {}
        for kind, setting in SETTING.items():
            given, shown = getattr(description, setting), shown_by(self._readings.values(), kind)
            self.settings[setting] = shown if given is None else given
            if trust_file and shown not in (None, self.settings[setting]):
                self.settings[setting] = shown
                self.notes.append(
                    f"This file writes {kind}s another way than the training table did, "
                    f"so it was read with `{setting}` {shown!r}."
                )

    def readings(self, kind: str) -> list[Readings]:
        """Return the columns of numbers, or of dates, before a setting picks their values."""
        return [readings for readings in self._readings.values() if readings.kind == kind]

    def read(self, name: str) -> pd.Series:
        """Return one typed column, and add to `notes` what reading it changed."""
        if name in self._description.bands:
            numbers = self._quantities(name)
            self.notes += far_values(numbers, people_in(self._raw, self._description.person))
            return bands.cut_into_bands(numbers, self._description.bands[name]).fillna(
                self._named_bands(name)
            )
        if name in self._readings:
            return self._quantities(name)
        given = self._description
        if name == given.incumbent and isinstance(approvals := given.incumbent_cutoff, list):
            return as_decisions(self.labels(name, approvals), approvals)
        groups = [
            g for g in given.probabilities.get(name, ()) if normalize_value(g) not in MISSING_WORDS
        ]
        return self.labels(name, [*given.spellings.get(name, []), *groups])

    def typed(self, name: str) -> tuple[pd.Series, list[str]]:
        """Return what `read` gives and notes, and leave `notes` as they are."""
        apart = copy(self)
        apart.notes = []
        return apart.read(name), apart.notes

    def read_all(self, names: Collection[str]) -> dict[str, pd.Series]:
        """`read` each of these columns."""
        found = each_column(self.typed, names, len(self._raw.cells))
        self.notes += chain.from_iterable(notes for _, notes in found)
        return {name: column for name, (column, _) in zip(names, found, strict=True)}

    def outcomes(self) -> pd.Series:
        """Return the target under its labels. An empty `negative` is settled in `settings`."""
        given, spellings = self._description, {}
        if not given.negative and not given.classes:
            shown = self.labels(given.target, given.positive).dropna().unique()
            other = roles.infer_negative(given.target, list(shown), given.positive)
            self.settings["negative"], spellings = other["negative"], other["merge"]
            given = given.model_copy(update={"negative": other["negative"]})
        # The labels themselves are outcomes too, so an ingested table can be read again.
        sides = {label: label for label in given.labels}
        sides |= dict.fromkeys(given.positive, given.favourable)
        sides |= dict.fromkeys(given.negative, given.unfavourable)
        sides |= {other: sides[value] for value, others in spellings.items() for other in others}
        distinct = Distinct(labels := self.labels(given.target, [*sides]))
        if new := [value for value in distinct.values if value not in sides]:
            lists = "`classes` (and `order`)" if given.classes else "`positive`, `negative`"
            raise InputError(
                f"{given.target!r} has the new value {listing(new)} (first in row "
                f"{(labels == new[0]).idxmax():,}). List it under {lists} or `unknown`."
            )
        return distinct.as_labels([sides[value] for value in distinct.values])

    def _cells(self, name: str) -> pd.Series:
        """A column that the description lets the file lack is blank."""
        if name not in self._raw:
            return pd.Series(index=self._raw.cells.index, dtype="str", name=name)
        return self._raw.column(name)

    def labels(self, name: str, spellings: list[str]) -> pd.Series:
        """Return a column of text, with the values among `spellings` written as they are there."""
        given, cells = self._description, self._cells(name)
        merge = given.merge.get(name, {})
        unknown = [self._raw.labelled(name, value) for value in given.unknown.get(name, [])]
        unknown += self._declined(cells, chain(spellings, merge, *merge.values()))
        labels, notes = read_labels(cells, spellings, unknown, merge, are_codes=name in given.codes)
        self.notes += [note for note in notes if note not in self.notes]
        return labels

    def _declined(self, cells: pd.Series, listed: Iterable[str] = ()) -> list[str]:
        """The answers that name no group, less those that the user has listed as one."""
        if self._description.declined == "group" or cells.name not in self._description.sensitive:
            return []
        kept = set(map(normalize_value, listed))
        answers = Distinct(as_text(cells)).values
        return [
            answer
            for answer in answers
            if is_declined(answer) and normalize_value(answer) not in kept
        ]

    def _named_bands(self, name: str) -> pd.Series:
        """The cells that name their band: those of an ingested table, and merged ones."""
        names = bands.band_names(self._description.bands[name])
        labels, _ = read_labels(self._cells(name), names, (), self._description.merge.get(name))
        return labels.where(labels.isin(names))

    def _both_ways(self, name: str, kind: Kind) -> Readings:
        unknown = self._description.unknown.get(name, [])
        if name != self._description.time:
            return self._raw.quantities(name, kind, unknown)
        cells = periods_as_dates(self._raw.amounts(name, unknown)[0], unknown)
        return read_quantities(cells, kind, unknown, self._raw.day_zero)

    def _uncut(self, name: str) -> Readings:
        unknown = self._description.unknown.get(name, [])
        cells, notes = self._cells(name), list[str]()
        if name in self._raw:
            cells, notes = self._raw.amounts(name, unknown)
        numbers = cells.where(self._named_bands(name).isna())
        readings = read_quantities(numbers, "number", [*unknown, *self._declined(numbers)])
        readings.notes += notes
        return readings

    def _quantities(self, name: str) -> pd.Series:
        readings = self._readings[name]
        if name in self._forgiven:
            readings = readings.without_typos()
        self.notes += readings.notes
        return readings.values(self._setting_for(readings))

    def _setting_for(self, readings: Readings) -> Any:
        setting = self.settings[SETTING[readings.kind]]
        # Semicolons are what a spreadsheet writes where the decimal mark is a comma.
        if setting is not None or readings.kind == "date" or self._raw.separator == ";":
            return setting
        unclear = readings.ambiguous
        if len(unclear) and len(grouped := unclear[unclear.astype("str").str.contains(",")]):
            start = f"{readings.cells.name!r}: read the comma in"
            end = 'as a thousands separator. If it is a decimal mark, set `decimal` to ",".'
            shown, stored = repr(grouped.iloc[0]), f"row {grouped.index[0]:,}"
            self.notes.append(Note(f"{start} {shown} {end}", f"{start} {stored} {end}"))
        return "."
