"""Keep the answers that fewer than five people gave out of stored settings."""

from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.rare import is_rare
from fair_ssl_pipeline.data.reader.arrays import Distinct
from fair_ssl_pipeline.data.reader.labels import as_text
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import ALIAS, alias, normalize_value, tidy


def rare_cells(raw: RawTable, names: Iterable[str], people: np.ndarray | None) -> list[str]:
    """Return the rare values of these columns, in every spelling that the file has."""
    found: list[str] = []
    for name in filter(raw.__contains__, names):
        distinct = Distinct(text := as_text(raw.column(name)))
        values = distinct.as_labels([*map(normalize_value, distinct.values)])
        found.extend(text[is_rare(values, people, raw.counts)].unique())
    return found


def answer_columns(description: TableDescription) -> list[str]:
    """Return the columns whose values the settings and the warnings may name."""
    names = [description.target, *description.sensitive]
    if description.incumbent and isinstance(description.incumbent_cutoff, list):
        names.append(description.incumbent)
    return names


def with_aliases(
    description: TableDescription, rare: Mapping[str, list[str]], typed: Collection[str]
) -> TableDescription:
    """Put its alias in place of each column's `rare` values, unless the user `typed` them."""
    kept = set(map(alias, typed))
    hidden = {name: set(map(alias, cells)) - kept for name, cells in rare.items()}
    target, negative = description.target, description.negative
    if len(negative) == 1 and alias(negative[0]) in hidden[target]:
        # This word labels the model's decisions, so each run takes it from the table.
        merge = {k: v for k, v in description.merge.get(target, {}).items() if k not in negative}
        update = {"negative": [], "merge": description.merge | {target: merge}}
        description = description.model_copy(update=update)
    return _renamed(description, lambda name, v: alias(v) if alias(v) in hidden[name] else v)


def without_aliases(
    description: TableDescription, raw: RawTable, rare: Collection[str]
) -> TableDescription:
    """Name each value that has become common since it got its alias."""

    def named(name: str, value: str) -> str:
        cell = raw.labelled(name, value) if ALIAS.fullmatch(value) else value
        return value if cell == value or cell in rare else tidy(cell)

    return _renamed(description, named)


def _renamed(given: TableDescription, rename: Callable[[str, str], str]) -> TableDescription:
    """Apply `rename(column, value)` to every setting that `init` fills from the table."""
    update = {
        "negative": [rename(given.target, value) for value in given.negative],
        "classes": [rename(given.target, value) for value in given.classes],
        "order": [rename(given.target, value) for value in given.order],
        "merge": {
            name: {rename(name, k): [rename(name, v) for v in rest] for k, rest in merge.items()}
            for name, merge in given.merge.items()
        },
        "probabilities": {
            name: {rename(name, group): column for group, column in by_group.items()}
            for name, by_group in given.probabilities.items()
        },
    }
    if given.incumbent and isinstance(given.incumbent_cutoff, list):
        update["incumbent_cutoff"] = [rename(given.incumbent, v) for v in given.incumbent_cutoff]
    return given.model_copy(update=update)
