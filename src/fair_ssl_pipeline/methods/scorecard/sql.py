"""A card as one SELECT that SQLite and PostgreSQL both run, and answer as Python does."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS, read_labels
from fair_ssl_pipeline.data.reader.quantities import blank_words
from fair_ssl_pipeline.errors import InputError, warn
from fair_ssl_pipeline.methods.scorecard.card import Card, day, ranges
from fair_ssl_pipeline.methods.scorecard.features import Feature

RESULTS = ("points", "decision")
_TRUTH = {"1": "true", "0": "false"}  # PostgreSQL writes its booleans so, and SQLite as 1 and 0
_MARKS = ("'’‘", "-–—‐")


class Spellings(NamedTuple):
    """How one feature's values may be written."""

    cells: dict[str, int]  # of a number or a date, only the blanks
    is_loose: bool  # whether letter case and doubled spaces do not count
    codes: tuple[float, ...] = ()  # numbers that stand for a blank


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
    is_loose = feature.is_text or reading is not None
    merge, unknown, spellings = (
        ((reading or {}).get(setting) or {}).get(feature.name)
        for setting in ("merge", "unknown", "spellings")
    )
    merge = {str(value): _texts(others) for value, others in (merge or {}).items()}
    unknown, spellings = _texts(unknown), _texts(spellings)
    if feature.kind != "category":
        reads_bounds = encoder.reads_bounds if reading is None else reading.get("bounds") == "ends"
        return _blanks(feature, unknown, is_loose, reads_bounds)
    if reading is None:
        return Spellings(_as_fitted(feature), is_loose)

    # Every likely text goes through the reader itself, so that the two cannot differ on it.
    listed = [*feature.levels, *spellings, *merge, *chain(*merge.values()), *unknown]
    texts = pd.Series(
        [*sorted(MISSING_WORDS), *listed, *chain(*map(_variants, listed))]
    ).drop_duplicates()
    are_codes = feature.name in (reading.get("codes") or ())
    labels, _ = read_labels(
        texts.rename(feature.name), spellings or feature.levels, unknown, merge, are_codes=are_codes
    )
    return Spellings(dict(zip(texts, encoder.level_codes(labels).tolist(), strict=True)), True)


def _as_fitted(feature: Feature) -> dict[str, int]:
    cells = dict.fromkeys(sorted(MISSING_WORDS) if feature.is_text else [""], len(feature) - 1)
    cells |= {text: cell for cell, own in enumerate(feature.spellings) for text in own}
    aliases = {
        alias: cell for cell, level in enumerate(feature.levels) for alias in _aliases(level)
    }
    return cells | {alias: cell for alias, cell in aliases.items() if alias not in cells}


def _blanks(feature: Feature, unknown: list[str], is_loose: bool, reads_bounds: bool) -> Spellings:
    texts, codes = ["", "NaN"], []
    if is_loose:
        texts = [*blank_words(reads_bounds), *unknown]
    if feature.kind == "date":
        texts += [f"{each} 00:00:00" for each in unknown if each[:1].isdigit()]
    elif unknown:
        found = pd.to_numeric(unknown, errors="coerce")
        codes = [float(each) for each in found if np.isfinite(each)]
    return Spellings(dict.fromkeys(texts, len(feature) - 1), is_loose, tuple(codes))


def _texts(values: Any) -> list[str]:
    if values is None:
        return []
    return [*map(str, values)] if isinstance(values, list | tuple) else [str(values)]


def _aliases(level: str) -> list[str]:
    """Other ways in which a database may write a level that is a whole number."""
    is_whole = level.removeprefix("-").isdecimal() and str(int(level)) == level
    aliases = [f"{level}.0"] if is_whole else []
    return [*aliases, _TRUTH[level]] if level in _TRUTH else aliases


def _variants(text: str) -> Iterator[str]:
    yield from _aliases(text)
    yield from (digit for digit, word in _TRUTH.items() if word == text.lower())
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
    used = [each for each in zip(features, card.points, spellings, strict=True) if each[1].any()]
    _check([feature for feature, *_ in used], keep)
    source = ".".join(map(_name, [table] if isinstance(table, str) else table))
    total = "\n    + ".join(_case(*each) for each in used) or "0"
    outer, inner = ("".join(f"{each}{_name(name)}, " for name in keep) for each in ("", "t."))
    no, yes = map(_literal, sides)
    return (
        f"SELECT {outer}points,\n"
        f"  CASE WHEN points >= {card.cutoff} THEN {yes} WHEN points < {card.cutoff} THEN {no}"
        " END AS decision\n"
        f"FROM (\n  SELECT {inner}".rstrip(" ")
        + f"\n    {total} AS points\n"
        f"  FROM {source} AS t\n) AS scored"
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


def _case(feature: Feature, points: np.ndarray, spellings: Spellings) -> str:
    # With its table, since SQLite takes a lone quoted name that it cannot find for a string.
    column = f"t.{_name(feature.name)}"
    text = f"COALESCE(TRIM(CAST({column} AS TEXT)), '')"
    tests: list[tuple[str, Any]] = []
    if feature.kind == "category":
        otherwise = points[-2]
        for height in np.unique(points[points != otherwise])[::-1]:
            values = [value for value, cell in spellings.cells.items() if points[cell] == height]
            tests += [(_among(text, values, spellings.is_loose), height)] if values else []
    else:
        *bins, last = ranges(feature, points)
        tests.append((_among(text, spellings.cells, spellings.is_loose), points[-1]))
        # SQLite would take $1,200 for 0 and 31/12/2024 for any other text, without a word.
        if feature.kind == "number":
            tests.append((f"LTRIM({text}, '0123456789.+-eE') <> ''", "NULL"))
        elif feature.kind == "date":
            tests.append((f"{text} NOT LIKE '____-__-__%'", "NULL"))
        if codes := ", ".join(map(_number, spellings.codes)):
            tests.append((f"CAST({column} AS DOUBLE PRECISION) IN ({codes})", points[-1]))
        tests += [(_below(feature, column, each.high or 0.0), each.points) for each in bins]
        otherwise = last.points
    lines = [f"WHEN {test} THEN {value}" for test, value in tests]
    return "\n      ".join(["CASE", *lines, f"ELSE {otherwise} END"])


def _below(feature: Feature, column: str, cut: float) -> str:
    if feature.kind == "date":
        # The one form that sorts rightly among SQLite's ISO texts, and is UTC to PostgreSQL.
        return f"{column} <= '{day(cut - 1)}T23:59:59.999999Z'"
    # Without the cast, SQLite would compare a column of the type TEXT letter by letter.
    kind = "INTEGER" if feature.kind == "flag" else "DOUBLE PRECISION"
    return f"CAST({column} AS {kind}) < {_number(cut)}"


def _among(text: str, values: Collection[str], is_loose: bool) -> str:
    if not is_loose:
        return f"{text} IN ({', '.join(map(_literal, values))})"
    if any(" " in value for value in values):
        text = f"REPLACE(REPLACE({text}, '  ', ' '), '  ', ' ')"
        values = [re.sub(" +", " ", value) for value in values]
    return f"LOWER({text}) IN ({', '.join(dict.fromkeys(_lowered(values)))})"


def _lowered(values: Iterable[str]) -> Iterable[str]:
    for value in values:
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
