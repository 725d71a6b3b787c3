"""Work out a table's full description from the file and the few things only its user knows."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader import checks, formats
from fair_ssl_pipeline.data.reader.inference import guess_kind, objection
from fair_ssl_pipeline.data.reader.labels import as_text, read_labels
from fair_ssl_pipeline.data.reader.layout import RawTable
from fair_ssl_pipeline.data.reader.reading import ColumnReader, Ingested, ingest
from fair_ssl_pipeline.data.words import Kind, fold, tidy
from fair_ssl_pipeline.errors import InputError, listing, suggestion

MAX_OUTCOMES = 50


def describe(
    path: Path,
    *,
    target: str,
    positive: Sequence[str],
    sensitive: Sequence[str],
    id: str | None = None,
    split_by: str | None = None,
    drop: Sequence[str] = (),
    unknown: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str = "utf-8",
    **settings: Any,
) -> Ingested:
    """Describe the file and ingest it. `settings` are further fields of the description."""
    target, sensitive = tidy(target), list(dict.fromkeys(map(tidy, sensitive)))
    named = [target, *sensitive, *filter(None, [id, split_by]), *drop]
    raw = formats.load(path, named, encoding, sheet)
    raw.require(named)
    candidates = raw.others(named)
    blanks = _place_unknown(raw, unknown, [target, *sensitive], candidates)
    # Beside 0 and 1, -1 is scikit-learn's mark of a row without a label.
    if _values(raw, target) == {"-1", "0", "1"} and "-1" not in map(fold, positive):
        blanks.setdefault(target, ["-1"])
    kinds: dict[str, Kind] = {}
    for name in candidates:
        # `ingest` reports each column that is left out here, with the reason.
        with suppress(InputError):
            kinds[name] = guess_kind(raw.column(name), blanks.get(name, []))
    if not kinds:
        raise InputError("The table has no column left to be a feature.")
    draft = TableDescription.parse(
        {
            **settings,
            **_sides(raw.column(target), positive, blanks.get(target, [])),
            "path": str(path),
            "sheet": raw.sheet,
            "encoding": encoding,
            "target": target,
            "sensitive": sensitive,
            "id": id,
            "split_by": split_by,
            "features": kinds,
            "drop": drop,
            "unknown": blanks,
        }
    )
    return ingest(raw, _keep_usable(raw, draft))


def _values(raw: RawTable, name: str) -> set[str]:
    return set(map(fold, as_text(raw.column(name)).dropna().unique()))


def _place_unknown(
    raw: RawTable, values: Sequence[str], labels: list[str], features: list[str]
) -> dict[str, list[str]]:
    """Return the columns in which each of the values is a blank."""
    # A number such as 0 can be the code for no answer, and a real amount in other columns.
    words = [value for value in values if any(map(str.isalpha, value))]
    placed = {}
    for name in labels + (features if words else []):
        present = _values(raw, name)
        found = [value for value in (values if name in labels else words) if fold(value) in present]
        if found:
            placed[name] = found
    if absent := [v for v in values if not any(v in found for found in placed.values())]:
        raise InputError(f"--unknown is {listing(absent)}, which the table does not have.")
    return placed


def _sides(column: pd.Series, positive: Sequence[str], unknown: list[str]) -> dict[str, list[str]]:
    """Split the target's values into the favourable ones and the rest."""
    wanted = list(dict.fromkeys(map(fold, positive)))
    # A favourable value is an outcome even if it looks like a word for a blank.
    spelled = set(map(fold, read_labels(column)[0].dropna().unique()))
    labels, _ = read_labels(column, [v for v in positive if fold(v) not in spelled], unknown)
    checks.require_outcomes(labels)
    seen = {fold(value): value for value in sorted(labels.dropna().unique())}
    if len(seen) > MAX_OUTCOMES:
        raise InputError(
            f"{column.name!r} has {len(seen):,} different values, and a target may have "
            f"{MAX_OUTCOMES}. Name a column of outcomes, or cut an amount into bands."
        )
    for value in positive:
        if fold(value) not in seen:
            raise InputError(
                f"--positive is {value!r}, but {column.name!r} has {listing(seen.values(), 12)}."
                + suggestion(value, seen.values())
            )
    if len(wanted) == len(seen):
        raise InputError(f"--positive names every value of {column.name!r}. Leave one out.")
    return {
        "positive": [seen[key] for key in wanted],
        "negative": [value for key, value in seen.items() if key not in wanted],
    }


def _keep_usable(raw: RawTable, draft: TableDescription) -> TableDescription:
    reader = ColumnReader(raw, draft, draft.features)
    problems = {}
    for name in draft.features:
        try:
            problems[name] = objection(reader.read(name))
        except InputError as fault:
            problems[name] = str(fault)
    features = {name: kind for name, kind in draft.features.items() if not problems[name]}
    if not features:
        reasons = [str(problem) for problem in problems.values()]
        raise InputError("\n".join(["No column can be a feature.", *reasons[:5]]))
    return draft.model_copy(update={**reader.settings, "features": features})
