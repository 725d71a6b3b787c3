"""A card as one SELECT that SQLite and PostgreSQL both run, and answer as Python does."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.methods.scorecard.card import Card
from fair_ssl_pipeline.methods.scorecard.features import Feature
from fair_ssl_pipeline.methods.scorecard.writing import day, level_sets, ranges
from fair_ssl_pipeline.sample import warn_of

RESULTS = ("points", "decision")
_TRUTH = {"1": "true", "0": "false"}  # PostgreSQL writes its booleans so, and SQLite as 1 and 0


def select(
    features: list[Feature],
    card: Card,
    sides: Sequence[Any],
    table: str | Sequence[str],
    keep: Sequence[str],
) -> str:
    """`sides` are the labels of the unfavourable and the favourable decision."""
    used = [pair for pair in zip(features, card.points, strict=True) if pair[1].any()]
    _check([feature for feature, _ in used], keep)
    source = ".".join(map(_name, [table] if isinstance(table, str) else table))
    total = "\n    + ".join(_case(*pair) for pair in used) or "0"
    outer, inner = ("".join(f"{each}{_name(name)}, " for name in keep) for each in ("", "t."))
    no, yes = map(_literal, sides)
    return (
        f"SELECT {outer}points,\n"
        f"  CASE WHEN points >= {card.cutoff} THEN {yes} ELSE {no} END AS decision\n"
        f"FROM (\n  SELECT {inner}".rstrip(" ")
        + f"\n    {total} AS points\n"
        f"  FROM {source} AS t\n) AS scored"
    )


def _check(features: list[Feature], keep: Sequence[str]) -> None:
    if taken := [name for name in keep if str(name).lower() in RESULTS]:
        raise InputError(f"keep names {listing(taken)}, which the query writes itself. Rename it.")
    if durations := [each.name for each in features if each.kind == "duration"]:
        raise InputError(
            f"{listing(durations)} holds durations, which databases store in different ways. "
            "Turn it into a number of days, and fit again."
        )
    if texts := [each.name for each in features if each.is_text and each.kind != "category"]:
        advice = "The query needs plain numbers and ISO dates there, and NULL for a blank."
        warn_of([f"The fit read {listing(texts)} from text. {advice}"])


def _case(feature: Feature, points: np.ndarray) -> str:
    # With its table, since SQLite takes a lone quoted name that it cannot find for a string.
    column = f"t.{_name(feature.name)}"
    text = f"COALESCE(TRIM(CAST({column} AS TEXT)), '')"
    if feature.kind == "category":
        tests, otherwise = _level_tests(feature, points, text), points[-2]
    else:
        *bins, last = ranges(feature, points)
        tests = [(f"{text} IN ('', 'NaN')", points[-1])]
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
    return f"CAST({column} AS {kind}) < {repr(cut).removesuffix('.0')}"


def _level_tests(feature: Feature, points: np.ndarray, text: str) -> list[tuple[str, Any]]:
    def among(values: Iterable[str]) -> str:
        if not feature.is_text:
            return f"{text} IN ({', '.join(map(_literal, dict.fromkeys(values)))})"
        return f"LOWER({text}) IN ({', '.join(dict.fromkeys(_lowered(values)))})"

    taken = {spelling for each in feature.spellings for spelling in each}
    tests = []
    if points[-1] != points[-2]:
        tests.append((among(sorted(MISSING_WORDS) if feature.is_text else [""]), points[-1]))
    for height, levels in level_sets(points).items():
        if height != points[-2]:
            spelt = [feature.spellings[at] for at in levels]
            twins = [twin for own in spelt for twin in _twins(own[0]) if twin not in taken]
            tests.append((among([*(each for own in spelt for each in own), *twins]), height))
    return tests


def _twins(level: str) -> list[str]:
    """Other ways in which a database may write a level that is a whole number."""
    is_whole = level.removeprefix("-").isdecimal() and str(int(level)) == level
    return [f"{level}.0"] * is_whole + ([_TRUTH[level]] if level in _TRUTH else [])


def _lowered(values: Iterable[str]) -> Iterable[str]:
    for value in values:
        if value.isascii() or value.lower() == value.upper():
            yield _literal(value.lower())
        else:  # SQLite's LOWER knows only A to Z, so each usual case goes through the same one.
            cases = (value, value.lower(), value.upper(), value.title(), value.capitalize())
            yield from (f"LOWER({_literal(each)})" for each in cases)


def _name(name: object) -> str:
    return '"' + str(name).replace('"', '""') + '"'


def _literal(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, int | float | np.number):
        return str(value)
    return "'" + str(value).replace("'", "''") + "'"
