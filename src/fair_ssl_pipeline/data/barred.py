"""The columns that must not decide: those that give away a group or the outcome, or say a trait."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.binning import band_codes, fit_bands
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.protected import protected_trait
from fair_ssl_pipeline.data.reader.arrays import each_column, is_known
from fair_ssl_pipeline.data.spellings import column_key
from fair_ssl_pipeline.errors import Problem

_GIVES_AWAY = 0.85  # of `_Clue.predictability`; a copy with a few slips stays above it
_MIN_ROWS = 20  # fewer can be predicted by chance
_MAX_ROWS = 20_000  # enough to tell a copy
_SLIPS = 0.01  # of the rows that chance would put on the wrong side of a mark
_MARKED = 1 / 3  # of one side; marks that settle fewer are a strong signal, and no copy
_COMMON = 0.01  # of the rows; a number that fewer hold may be one person's, on each of their rows


def barred_columns(
    rows: Dataset, spare: Mapping[str, pd.Series] | None = None
) -> dict[str, Problem]:
    """Each feature or `spare` column that must not decide and is not allowed, with the reason."""
    described = rows.description
    columns = {name: rows.table[name] for name in described.features} | dict(spare or {})
    found: dict[str, Problem] = {}
    for secret in (described.target, *described.sensitive):
        for name in _giving_away(columns, rows, secret):
            found.setdefault(name, _leak(name, secret, is_target=secret == described.target))
    for name, column in columns.items():
        if name not in found and (trait := protected_trait(column)):
            found[name] = Problem(
                "{column!r} seems to record {trait}.",
                code="protected_trait",
                column=name,
                trait=trait,
            )
    allowed = set(map(column_key, described.allow))
    return {n: found[n] for n in columns if n in found and column_key(n) not in allowed}


def strongest_features(rows: Dataset, count: int = 3) -> list[str]:
    """The features that alone say most of the outcome, of those that clearly say anything."""
    at, codes = _known_rows(rows, rows.description.target)
    strength = {}
    for name in rows.description.features if len(at) >= _MIN_ROWS else ():
        column = rows.table[name].iloc[at]
        bands = np.unique(band_codes(fit_bands(column), column)[0], return_inverse=True)[1]
        table = np.zeros((bands.max() + 1, codes.max() + 1))
        np.add.at(table, (bands, codes), 1)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(at)
        freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
        # Pearson's statistic beyond its mean under independence, and two standard deviations.
        excess = ((table - expected) ** 2 / expected).sum() - freedom - 2 * np.sqrt(2 * freedom)
        if freedom and excess > 0:
            strength[name] = excess
    return sorted(strength, key=lambda name: -strength[name])[:count]


def _leak(name: str, leaked: str, *, is_target: bool) -> Problem:
    if is_target:
        return Problem(
            "{column!r} gives away the target {target!r}, as a column does that is filled in "
            "after the outcome.",
            code="target_leak",
            column=name,
            target=leaked,
        )
    return Problem(
        "{column!r} is a copy of the sensitive column {sensitive!r}, or gives part of it away.",
        code="sensitive_copy",
        column=name,
        sensitive=leaked,
    )


def _known_rows(rows: Dataset, secret: str) -> tuple[np.ndarray, np.ndarray]:
    """Some shuffled positions where a column is known, one for each person, and its codes there."""
    at = np.random.default_rng(0).permutation(np.flatnonzero(is_known(rows.table[secret])))
    at = at[:_MAX_ROWS]
    if rows.clusters is not None:
        at = at[~pd.Series(rows.clusters[at]).duplicated().to_numpy()]
    return at, pd.factorize(rows.table[secret].array.take(at))[0]


def _giving_away(columns: Mapping[str, pd.Series], rows: Dataset, secret: str) -> Iterator[str]:
    """The columns that tell who has one of the secret's values, alone or by marks together.

    A mark is a set of rows of which nobody has the value. A flag is no mark of an outcome, since a
    bankruptcy may well rule out a loan. Nor is anything a mark of one grade among several.
    """
    at, codes = _known_rows(rows, secret)
    if len(at) < _MIN_ROWS:
        return

    def marks_of(clue: _Clue) -> list[np.ndarray]:
        if secret in rows.description.sensitive:
            return clue.flags + clue.entries
        return [] if rows.description.classes else clue.entries

    clues = each_column(lambda name: _Clue(columns[name].iloc[at]), columns, len(rows))
    for code in range(codes.max() + 1):
        inside, marked, markers = codes == code, np.zeros(len(at), dtype=bool), []
        for name, clue in zip(columns, clues, strict=True):
            if clue.predictability(inside) >= _GIVES_AWAY:
                yield name
            for mark in marks_of(clue):
                by_chance = mark.sum() * inside.mean()
                if by_chance >= _MIN_ROWS and (mark & inside).sum() <= _SLIPS * by_chance:
                    marked |= mark
                    markers.append(name)
        if markers and marked[~inside].mean() >= _MARKED:
            yield from markers


class _Clue:
    """What one column could tell, on shuffled rows."""

    def __init__(self, column: pd.Series) -> None:
        self.column, is_text = column, column.dtype == "str"
        self.codes = pd.factorize(column, sort=not is_text)[0]
        order = np.argsort(self.codes, kind="stable")
        if not is_text:
            is_common = np.bincount(self.codes + 1)[self.codes[order] + 1] >= _COMMON * len(order)
            order = order[is_common | (np.diff(self.codes[order], prepend=-2) != 0)]
        self.order = order

    def predictability(self, inside: np.ndarray) -> float:
        """Return 1 when the column alone fixes the mask, and about 0 when it says nothing.

        With the rows sorted by the column, each predicts the next. No row predicts itself, so a
        column of unique values scores nothing, and one rule serves numbers, dates and text.
        """
        inside = inside[self.order]
        # Even a perfect copy changes once.
        changes = np.count_nonzero(np.diff(inside)) - 1
        by_chance = 2 * inside.sum() * (1 - inside.mean()) - 1
        return float(1 - changes / by_chance) if by_chance >= _MIN_ROWS // 4 else 0.0

    @cached_property
    def flags(self) -> list[np.ndarray]:
        """The rows with each value, if there are just two."""
        return [self.codes == 0, self.codes == 1] if self.codes.max() == 1 else []

    @cached_property
    def entries(self) -> list[np.ndarray]:
        """The rows that are filled in, where the others are blank or an amount of 0."""
        filled = self.codes >= 0
        if self.column.dtype.kind in "iuf" and not self.flags:
            filled &= (self.column != 0).to_numpy(bool, na_value=False)
        return [] if filled.all() else [filled]
