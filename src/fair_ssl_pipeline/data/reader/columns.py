"""Convert the columns of a described table, under one number format and one date order."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Literal

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader import roles
from fair_ssl_pipeline.data.reader.arrays import Distinct, each_column
from fair_ssl_pipeline.data.reader.converters import ColumnSpec, Converted, converter_for
from fair_ssl_pipeline.data.reader.labels import (
    MISSING_WORDS,
)
from fair_ssl_pipeline.data.reader.quantities import (
    SETTING,
    Readings,
    shown_by,
)
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import Kind, normalize_value
from fair_ssl_pipeline.errors import (
    DataWarning,
    InputError,
    Setting,
)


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
        self._rows_apart, self._is_to_score = rows_apart, trust_file or rows_apart
        specs = [self._spec(name, kind) for name, kind in kinds.items()]
        converters = each_column(partial(converter_for, raw), specs, len(raw.cells))
        self._converters = dict(zip(kinds, converters, strict=True))
        self.notes = list(raw.notes)
        self.settings: dict[str, Any] = {}
        for kind, setting in SETTING.items():
            given, shown = getattr(description, setting), shown_by(self.readings(kind), kind)
            self.settings[setting] = shown if given is None else given
            if trust_file and shown not in (None, self.settings[setting]):
                self.settings[setting] = shown
                self.notes.append(
                    DataWarning(
                        "This file writes {kind}s another way than the training table did, "
                        "so it was read with {setting} {value!r}.",
                        code="other_format",
                        kind=kind,
                        setting=Setting(setting),
                        value=shown,
                    )
                )

    def readings(self, kind: str) -> list[Readings]:
        """Return the columns of numbers, or of dates, before a setting picks their values."""
        found = (each.readings for each in self._converters.values())
        return [readings for readings in found if readings and readings.kind == kind]

    def read(self, name: str) -> pd.Series:
        """Return one typed column, and add to `notes` what reading it changed."""
        return self.read_all([name])[name]

    def typed(self, name: str) -> Converted:
        """Return one typed column and its warnings, and leave `notes` as they are."""
        return self._converters[name].convert(self.settings)

    def read_all(self, names: Collection[str]) -> dict[str, pd.Series]:
        """`read` each of these columns."""
        found = each_column(self.typed, names, len(self._raw.cells))
        self._note(chain.from_iterable(notes for _, notes in found))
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
            lists = "`classes` (and `order`)" if given.classes else "{positive}, `negative`"
            raise InputError(
                "{column!r} has the new value {new} (first in row {row:,}). List it under "
                + lists
                + " or {unknown}.",
                code="new_outcome",
                column=given.target,
                new=new,
                row=(labels == new[0]).idxmax(),
                positive=Setting("positive"),
                unknown=Setting("unknown"),
            )
        return distinct.as_labels([sides[value] for value in distinct.values])

    def labels(self, name: str, spellings: list[str]) -> pd.Series:
        """Return a column of text, with the values among `spellings` written as they are there."""
        spec = replace(self._spec(name, "category"), spellings=spellings)
        labels, notes = converter_for(self._raw, spec).convert(self.settings)
        self._note(notes)
        return labels

    def ids(self, name: str) -> pd.Series:
        """Return a column of ids."""
        return converter_for(self._raw, self._spec(name, "id")).convert(self.settings)[0]

    def _note(self, warnings: Iterable[DataWarning]) -> None:
        self.notes = list(dict.fromkeys([*self.notes, *warnings]))

    def _spec(self, name: str, kind: Kind | Literal["id"]) -> ColumnSpec:
        given = self._description
        groups = given.probabilities.get(name, ())
        named = [group for group in groups if normalize_value(group) not in MISSING_WORDS]
        cutoff = given.incumbent_cutoff if name == given.incumbent else None
        return ColumnSpec(
            name,
            kind,
            unknown=given.unknown.get(name, []),
            spellings=[*given.spellings.get(name, []), *named],
            merge=given.merge.get(name, {}),
            are_codes=name in given.codes,
            declined_is_blank=given.declined == "blank" and name in given.sensitive,
            forgives_typos=name in given.typos and not self._rows_apart,
            # "<5" is no weight, count or probability.
            reads_bounds=given.bounds == "ends" and name not in given.share_columns,
            keeps_infinity=self._is_to_score,
            is_past=name in given.past_dates,
            is_period=name == given.time,
            cuts=given.bands.get(name, ()),
            approvals=cutoff if isinstance(cutoff, list) else (),
            person=given.person,
        )
