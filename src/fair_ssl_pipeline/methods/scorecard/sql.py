"""A card as one SELECT that SQLite and PostgreSQL both run. It gives Python's points, or NULL."""

import re
import string
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS, read_labels
from fair_ssl_pipeline.data.reader.quantities import blank_words
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import InputError, warn
from fair_ssl_pipeline.methods.scorecard.card import Card, day, ranges
from fair_ssl_pipeline.methods.scorecard.constraints import MIN_BIN_ROWS
from fair_ssl_pipeline.methods.scorecard.features import Feature, with_rounding
from fair_ssl_pipeline.sample import is_numeral, label_key

RESULTS = ("points", "decision")
_TRUTHS = ("1", "true", "True", "TRUE"), ("0", "false", "False", "FALSE")
_MARKS = ("'’‘", "-–—‐")
_DIGITS = string.digits
# Python reads these as the database does. It also mends tabs, invisible marks and other forms.
_PLAIN = string.ascii_letters + _DIGITS + " !\"#$%&'()*+,-./:<=>?@[]_|àáâãäåæçèéêëìíîïñòóôõöøùúûü"

Test = tuple[str, Any]  # a WHEN and its THEN


class Spellings(NamedTuple):
    """How one feature's values may be written."""

    cells: dict[str, int]  # of a number or a date, only the blanks
    is_loose: bool  # whether letter case and doubled spaces do not count
    codes: tuple[float, ...] = ()  # numbers that stand for a blank
    has_twin_codes: bool = False  # whether 250.1 and 250.10 are two values
    may_group_by_points: bool = False  # whether 1.200 may be twelve hundred


def spellings_of(
    feature: Feature, encoder: TableEncoder, reading: Mapping[str, Any] | None
) -> Spellings:
    """`reading` holds a workspace's settings, if the query is for that workspace's raw export."""
    if not isinstance(reading, Mapping | None):
        raise InputError(
            "reading must be a dict such as {{'unknown': {{'income': ['-1']}}}}, not a {kind}.",
            code="reading_not_a_dict",
            kind=type(reading).__name__,
        )
    settings, is_loose = reading or {}, feature.is_text or reading is not None
    merge, unknown, spellings = (
        (settings.get(setting) or {}).get(feature.name)
        for setting in ("merge", "unknown", "spellings")
    )
    merge = {str(value): _texts(others) for value, others in (merge or {}).items()}
    unknown, spellings = _texts(unknown), _texts(spellings)
    if feature.kind != "category":
        reads_bounds = encoder.reads_bounds if reading is None else reading.get("bounds") == "ends"
        blanks = _blanks(feature, unknown, is_loose, reads_bounds)
        may_group = feature.is_text or settings.get("decimal") == ","
        return blanks._replace(may_group_by_points=may_group and any(feature.cuts >= 1000))

    # Every likely text goes through the reader itself, so that the two cannot differ on it.
    listed = [*chain(*feature.spellings), *spellings, *merge, *chain(*merge.values()), *unknown]
    likely = [*sorted(MISSING_WORDS), *listed, *chain(*map(_variants, listed))]
    labels = texts = pd.Series(likely, name=feature.name).drop_duplicates()
    are_codes = feature.name in (settings.get("codes") or ())
    if reading is not None:
        known = spellings or feature.levels
        labels, _ = read_labels(texts, known, unknown, merge, are_codes=are_codes)
    cells = dict(zip(texts, encoder.level_codes(labels).tolist(), strict=True))
    return Spellings(cells, is_loose, has_twin_codes=are_codes or encoder.has_codes(feature.name))


def _blanks(feature: Feature, unknown: list[str], is_loose: bool, reads_bounds: bool) -> Spellings:
    texts, codes = ["", "NaN"], []
    if is_loose:
        texts = [*blank_words(reads_bounds), *unknown]
    if feature.kind == "date":
        texts += [f"{each} 00:00:00" for each in unknown if each[:1].isdigit()]
    elif unknown:
        found = pd.to_numeric(unknown, errors="coerce")
        codes = [float(each) for each in found if np.isfinite(each)]
    return Spellings(dict.fromkeys(texts, len(feature) - 1), True, tuple(codes))


def _texts(values: Any) -> list[str]:
    if values is None:
        return []
    return [*map(str, values)] if isinstance(values, list | tuple) else [str(values)]


def _variants(text: str) -> Iterator[str]:
    """Other ways in which a database or a person may write the same value."""
    yield from chain(*(words for words in _TRUTHS if normalize_value(text) == words[0]))
    for marks in _MARKS:
        for mark in marks:
            yield text.translate(dict.fromkeys(map(ord, marks), mark))


def select(
    features: list[Feature],
    spellings: list[Spellings],
    card: Card,
    sides: Sequence[Any],
    table: str | Sequence[str],
    keep: Sequence[str],
) -> str:
    """`sides` are the labels of the unfavourable and the favourable decision."""
    names = [*map(str, keep), *(each.name for each in features)]
    prefix = "text_"
    while any(name.lower().startswith(prefix) for name in names):
        prefix += "_"
    every = [
        _FeatureQuery(*each, text=f"{prefix}{at}")
        for at, each in enumerate(zip(features, card.points, spellings, strict=True), 1)
    ]
    used = [each for each in every if each.points.any()]
    _check([each.feature for each in used], keep)
    # Where each of the card's blanks is usual, only the other features tell an empty row.
    read = every if card.fewest_blanks(features) >= MIN_BIN_ROWS else used
    terms = [each.case() for each in used] or ["0"]
    if used:
        is_empty = " AND ".join(each.is_blank for each in read)
        terms.append(f"CASE WHEN {is_empty} THEN NULL ELSE 0 END")
    flags = ["t.*", *(flag for each in read for flag in each.flags())]
    given = dict.fromkeys([*map(str, keep), *(each.feature.name for each in used)])
    # With its table, since SQLite takes a lone quoted name that it cannot find for a string.
    inputs = [f"t.{_name(name)}" for name in given] + [each.as_text() for each in read]
    kept, (no, yes) = "".join(f"{_name(name)}, " for name in keep), map(_literal, sides)
    return "\n".join(
        [
            f"SELECT {kept}points,",
            f"  CASE WHEN points >= {card.cutoff} THEN {yes} WHEN points < {card.cutoff} THEN {no}"
            " END AS decision",
            "FROM (",
            f"  SELECT {kept}".rstrip(),
            "    " + "\n    + ".join(terms) + " AS points",
            "  FROM (",
            "    SELECT " + ",\n      ".join(flags),
            "    FROM (",
            "      SELECT " + ",\n        ".join(inputs or ["1"]),
            f"      FROM {'.'.join(map(_name, [table] if isinstance(table, str) else table))} AS t",
            "    ) AS t",
            "  ) AS t",
            ") AS scored",
        ]
    )


def _check(features: list[Feature], keep: Sequence[str]) -> None:
    if taken := [name for name in keep if str(name).lower() in RESULTS]:
        raise InputError(
            "keep names {columns}, which the query writes itself. Rename it.",
            code="keep_names_result",
            columns=taken,
        )
    if durations := [each.name for each in features if each.kind == "duration"]:
        raise InputError(
            "{columns} holds durations, which databases store in different ways. Turn it into a "
            "number of days, and fit again.",
            code="query_of_durations",
            columns=durations,
        )
    if texts := [each.name for each in features if each.is_text and each.kind != "category"]:
        warn(
            "The fit read {columns} from text. The query needs plain numbers and ISO dates there, "
            "and leaves other rows undecided.",
            code="query_of_text",
            columns=texts,
        )


@dataclass(frozen=True, eq=False)
class _FeatureQuery:
    """One feature's part of the query."""

    feature: Feature
    points: np.ndarray
    spellings: Spellings
    text: str  # the name of its value as text

    @property
    def _raw(self) -> str:
        return f"t.{_name(self.feature.name)}"

    @property
    def _is_binary(self) -> bool:
        """Whether a database may hold it as a boolean, which PostgreSQL casts to no number."""
        cuts = self.feature.cuts
        return self.feature.kind in ("number", "flag") and len(cuts) == 1 and 0 < cuts[0] <= 1

    def as_text(self) -> str:
        text = f"COALESCE(TRIM(CAST({self._raw} AS TEXT)), '')"
        if self.spellings.is_loose:
            if any(" " in each for each in self.spellings.cells):
                text = f"REPLACE(REPLACE({text}, '  ', ' '), '  ', ' ')"
            text = f"LOWER({text})"
        if self._is_binary:
            text = f"REPLACE(REPLACE({text}, 'true', '1'), 'false', '0')"
        return f"{text} AS {self.text}"

    @property
    def is_blank(self) -> str:
        return f"{self.text}_is_blank"

    def flags(self) -> Iterator[str]:
        blank, cells = len(self.feature) - 1, self.spellings.cells
        yield f"{self._among([text for text in cells if cells[text] == blank])} AS {self.is_blank}"
        if self.feature.kind in ("number", "flag") or _numerals(cells):
            text = self.text if self.spellings.is_loose else f"LOWER({self.text})"
            yield f"({_is_no_number(text)}) AS {self.text}_is_no_number"

    def case(self) -> str:
        if self.feature.kind == "category":
            tests, otherwise = list(self._level_tests()), self.points[-2]
        else:
            *bins, last = ranges(self.feature, self.points)
            lower = [(each.high or 0.0, each.points) for each in bins]
            below = self._date_tests if self.feature.kind == "date" else self._number_tests
            tests, otherwise = [(self.is_blank, self.points[-1]), *below(lower)], last.points
        lines = [f"WHEN {test} THEN {value}" for test, value in tests]
        label = re.sub(r"[^\w ]", " ", self.feature.name)
        return "\n      ".join([f"CASE /* {label} */", *lines, f"ELSE {otherwise} END"])

    def _number_tests(self, bins: list[tuple[float, int]]) -> Iterator[Test]:
        # SQLite would take $1,200 for 0 and 2024-01-31 for 2024, without a word.
        yield f"{self.text}_is_no_number", "NULL"
        if self.spellings.may_group_by_points:
            decimals = f"LTRIM({self.text}, '+-{_DIGITS}')"
            is_short = f"LENGTH(LTRIM({self.text}, '+-')) <= 7"
            yield f"{decimals} LIKE '.___' AND {is_short} AND {self.text} NOT LIKE '0%'", "NULL"
        # Without the cast, SQLite would compare a column of the type TEXT letter by letter.
        number = f"CAST({self.text if self._is_binary else self._raw} AS DOUBLE PRECISION)"
        if codes := ", ".join(map(_number, self.spellings.codes)):
            yield f"CAST({self.text} AS DOUBLE PRECISION) IN ({codes})", self.points[-1]
        for cut, points in bins:
            yield f"{number} < {_number(with_rounding(cut))}", points

    def _date_tests(self, bins: list[tuple[float, int]]) -> Iterator[Test]:
        yield f"{self.text} NOT LIKE '____-__-__%'", "NULL"
        if bins:  # Beside a cut, the offset of a time in text would decide, and it is not read.
            days = ", ".join(f"'{day(cut + step)}'" for cut, _ in bins for step in (-1, 0))
            offset = f"LTRIM(SUBSTR({self.text}, 12), '{_DIGITS}:. ')"
            is_near = f"SUBSTR({self.text}, 1, 10) IN ({days})"
            yield f"{is_near} AND LENGTH({offset}) > 3 AND LTRIM({offset}, '+-0:') <> ''", "NULL"
        for cut, points in bins:
            # The one form that sorts rightly among SQLite's ISO texts, and is UTC to PostgreSQL.
            yield f"{self._raw} <= '{day(cut - 1)}T23:59:59.999999Z'", points

    def _level_tests(self) -> Iterator[Test]:
        yield self.is_blank, self.points[-1]
        blank, other = len(self.feature) - 1, self.points[-2]
        cells = {
            text: cell
            for text, cell in self.spellings.cells.items()
            if cell != blank or _numerals([text])
        }
        numbers: list[Test] = []
        for height in np.unique(self.points)[::-1]:
            values = [text for text, cell in cells.items() if self.points[cell] == height]
            if listed := [each for each in values if height != other or not each.isascii()]:
                yield self._among(listed), height
            if height != other and (keys := _numerals(values)):
                then = "NULL" if self.spellings.has_twin_codes else height
                numbers.append((f"CAST({self.text} AS NUMERIC) IN ({keys})", then))
        own = {each for text in cells for each in text if normalize_value(each) == each}
        plain = _literal(_PLAIN + "".join(sorted(own - set(_PLAIN))))
        yield f"LTRIM({self.text}, {plain}) <> '' OR {self.text} LIKE '%  %'", "NULL"
        if numbers:  # 1.50 is 1.5, but 01 is a code and no number.
            is_code = f"{self.text} LIKE '0_%' AND LTRIM(SUBSTR({self.text}, 2, 1), '.eE') <> ''"
            yield f"{is_code} OR {self.text}_is_no_number", other
            yield from numbers

    def _among(self, values: Collection[str]) -> str:
        literals = _lowered(values) if self.spellings.is_loose else map(_literal, values)
        return f"{self.text} IN ({', '.join(dict.fromkeys(literals))})"


def _numerals(texts: Iterable[str]) -> str:
    keys = (label_key(each) or "" for each in texts if each.isascii())
    numbers = (key for key in keys if is_numeral(key) and not re.match(r"0\d", key))
    return ", ".join(dict.fromkeys(numbers))


def _is_no_number(text: str) -> str:
    """True unless lower-case text is a sign, digits with one point at most, and an exponent."""
    exponent_mark = f"RTRIM(LTRIM(LTRIM({text}, '+-'), '.{_DIGITS}'), '{_DIGITS}')"
    return "\n        OR ".join(
        [
            f"{exponent_mark} NOT IN ('', 'e', 'e+', 'e-')",
            f"LTRIM({text}, '+-.') = LTRIM({text}, '+-.{_DIGITS}') OR {text} LIKE '%.%.%'",
            f"LENGTH({text}) > LENGTH(LTRIM({text}, '+-')) + 1 OR RTRIM({text}, 'e+-') <> {text}",
        ]
    )


def _lowered(values: Iterable[str]) -> Iterable[str]:
    for value in (re.sub(" +", " ", each) for each in values):
        if value.isascii() or value.lower() == value.upper():
            yield _literal(value.lower())
        else:  # SQLite's LOWER knows only A to Z, so each usual case goes through the same one.
            cases = (value, value.lower(), value.upper(), value.title(), value.capitalize())
            yield from (f"LOWER({_literal(each)})" for each in cases)


def _name(name: object) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")


def _literal(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, int | float | np.number):
        return str(value)
    return "'" + str(value).replace("'", "''") + "'"
