"""Work out a table's full description from the file and the few things only its user knows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader import checks, formats
from fair_ssl_pipeline.data.reader.columns import ColumnReader
from fair_ssl_pipeline.data.reader.hints import hints
from fair_ssl_pipeline.data.reader.inference import guess_stored_kind, lossy_codes, objection
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS, as_text, read_labels
from fair_ssl_pipeline.data.reader.layout import RawTable
from fair_ssl_pipeline.data.reader.reading import Ingested, ingest
from fair_ssl_pipeline.data.reader.shares import name_groups
from fair_ssl_pipeline.data.reader.spellings import same_answers
from fair_ssl_pipeline.data.words import Kind, column_key, fold, tidy
from fair_ssl_pipeline.errors import InputError, listing, suggestion

MAX_OUTCOMES = 50
_T = TypeVar("_T")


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
    weight: str | None = None,
    probabilities: Mapping[str, Sequence[str]] | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    **settings: Any,
) -> Ingested:
    """Describe the file and ingest it. `settings` are further fields of the description.

    An entry of `unknown` is VALUE or COL=VALUE. `probabilities` lists the columns of each
    sensitive column, which it makes sensitive if `sensitive` does not.
    """
    target, sensitive = tidy(target), list(dict.fromkeys(map(tidy, sensitive)))
    estimated = _respelled(probabilities or {}, sensitive)
    sensitive = list(dict.fromkeys([*sensitive, *estimated]))
    shares = [*filter(None, [weight]), *chain(*estimated.values())]
    stated = [name for name in sensitive if name not in estimated]
    named = [target, *stated, *filter(None, [id, split_by]), *shares, *drop]

    raw = formats.load(path, named, encoding, sheet)
    raw.require(named)
    labels = [name for name in (target, *sensitive) if name in raw]
    candidates = raw.others([*named, *sensitive])
    blanks = _place_unknown(raw, unknown, labels, [*candidates, *shares], [*named, *sensitive])
    # Beside 0 and 1, -1 is scikit-learn's mark of a row without a label.
    if _values(raw, target) == {"-1", "0", "1"} and "-1" not in map(fold, positive):
        blanks.setdefault(target, ["-1"])
    cuts = _respelled(bands or {}, sensitive)
    groupings = [name for name in labels[1:] if name not in cuts]
    draft = TableDescription.parse(
        {
            "declined": "blank",
            **_meanings(raw, target, positive, groupings, estimated, blanks),
            **settings,
            "path": str(path),
            "sheet": raw.sheet,
            "encoding": encoding,
            "target": target,
            "sensitive": sensitive,
            "id": id,
            "split_by": split_by,
            "features": _guess_kinds(raw, candidates, blanks),
            "drop": drop,
            "unknown": blanks,
            "weight": weight,
            "bands": cuts,
        }
    )
    ingested = ingest(raw, _keep_usable(raw, draft))
    return ingested.warned(hints(raw, ingested.table, ingested.description))


def _meanings(
    raw: RawTable,
    target: str,
    positive: Sequence[str],
    groupings: list[str],
    estimated: Mapping[str, Sequence[str]],
    blanks: dict[str, list[str]],
) -> dict[str, Any]:
    """The settings that follow from the values of the target and of the sensitive columns."""
    positive = [raw.labelled(target, value) for value in positive]
    answers = {target: _answers(raw, target, blanks, positive)}
    answers |= {name: _answers(raw, name, blanks, []) for name in groupings}
    merge = {name: same_answers(values, positive) for name, values in answers.items()}
    distinct = {name: _unmerged(values, merge[name]) for name, values in answers.items()}
    return {
        **_sides(target, distinct[target], positive, merge[target]),
        "merge": {name: joined for name, joined in merge.items() if joined},
        "probabilities": {
            name: name_groups(columns, distinct.get(name, []))
            for name, columns in estimated.items()
        },
    }


def _respelled(by_column: Mapping[str, _T], names: Sequence[str]) -> dict[str, _T]:
    """Spell each column as `names` do, since flags match whatever their letter case."""
    spelled = {column_key(name): name for name in names}
    return {spelled.get(column_key(name), tidy(name)): value for name, value in by_column.items()}


def _answers(
    raw: RawTable, name: str, blanks: dict[str, list[str]], positive: list[str]
) -> list[str]:
    """The distinct values of the target or of a sensitive column."""
    column = raw.column(name)
    # A favourable value is an outcome even if it looks like a word for a blank.
    words = [value for value in positive if fold(value) in MISSING_WORDS]
    unknown = [raw.labelled(name, value) for value in blanks.get(name, [])]
    return sorted(read_labels(column, words, unknown)[0].dropna().unique())


def _unmerged(values: list[str], merge: Mapping[str, list[str]]) -> list[str]:
    joined = set(chain(*merge.values()))
    return [value for value in values if value not in joined]


def _guess_kinds(raw: RawTable, names: list[str], blanks: dict[str, list[str]]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for name in names:
        # `ingest` reports each column that is left out here, with the reason.
        with suppress(InputError):
            kinds[name] = guess_stored_kind(raw, name, blanks.get(name, []))
    if not kinds:
        raise InputError("The table has no column left to be a feature.")
    return kinds


def _values(raw: RawTable, name: str) -> set[str]:
    """A column's codes and labels, folded."""
    cells = pd.concat([as_text(raw.stored(name)), as_text(raw.column(name))])
    return set(map(fold, cells.dropna().unique()))


def _place_unknown(
    raw: RawTable, entries: Sequence[str], labels: list[str], others: list[str], named: list[str]
) -> dict[str, list[str]]:
    """Return the columns in which each of the values is a blank."""
    spelled = {column_key(name): name for name in (*raw.others([]), *named) if name in raw}
    values_of = cache(partial(_values, raw))
    placed = defaultdict(list)
    for entry in entries:
        # A value may have "=" in it too, as "<=50K" does.
        pairs = [(entry[:at], entry[at + 1 :]) for at, sign in enumerate(entry) if sign == "="]
        column, value = next((p for p in pairs if column_key(p[0]) in spelled), (None, entry))
        if column is not None:
            columns = [spelled[column_key(column)]]
        else:
            # A number such as 0 can be the code for no answer, and a real amount in other columns.
            columns = labels + (others if any(map(str.isalpha, value)) else [])
        if not (found := [name for name in columns if fold(value) in values_of(name)]):
            hint = suggestion(pairs[0][0], spelled.values()) if pairs and column is None else ""
            if not pairs and columns == labels:
                hint = f" For a feature, name its column: --unknown COL={value}."
            raise InputError(f"--unknown is {entry!r}, which the table does not have.{hint}")
        for name in found:
            placed[name].append(value)
    return dict(placed)


def _sides(
    name: str, values: list[str], positive: Sequence[str], merge: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Split the target's values into the favourable ones and the rest."""
    joined = {fold(other): fold(value) for value, others in merge.items() for other in others}
    wanted = list(dict.fromkeys(joined.get(key, key) for key in map(fold, positive)))
    checks.require_outcomes(pd.Series(values, dtype="str", name=name))
    seen = {fold(value): value for value in values}
    if len(seen) > MAX_OUTCOMES:
        raise InputError(
            f"{name!r} has {len(seen):,} different values, and a target may have "
            f"{MAX_OUTCOMES}. Name a column of outcomes, or cut an amount into bands."
        )
    for value in positive:
        if fold(value) not in (*seen, *joined):
            raise InputError(
                f"--positive is {value!r}, but {name!r} has {listing(seen.values(), 12)}."
                + suggestion(value, seen.values())
            )
    if len(wanted) == len(seen):
        raise InputError(f"--positive names every value of {name!r}. Leave one out.")
    return {
        "positive": [seen[key] for key in wanted],
        "negative": [value for key, value in seen.items() if key not in wanted],
    }


def _keep_usable(raw: RawTable, draft: TableDescription) -> TableDescription:
    """Leave out the features that cannot be read or would teach nothing."""
    codes, typos = [], []
    for name, kind in draft.features.items():
        if kind == "category":
            codes += [name] * bool(lossy_codes(raw.column(name)))
        elif len(raw.quantities(name, kind, draft.unknown.get(name, [])).unreadable):
            typos.append(name)
    draft = draft.model_copy(update={"codes": codes, "typos": typos})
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
    lists = {"codes": codes, "typos": typos}
    lists = {key: [name for name in names if name in features] for key, names in lists.items()}
    return draft.model_copy(update={**reader.settings, **lists, "features": features})
