"""Complementary suppression: which figures to withhold, so that no small cell can be worked out.

A rate gives the sum of the decisions in its cell, and a reader can add and subtract such sums. So
the cells are published one by one, the most needed first, and one that would reveal the sum over a
handful of people is withheld. Only the sizes of the cells decide this, never a decision.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.rare import RARE
from fair_ssl_pipeline.judging.coded import ALL_OUTCOMES, GroupedDecisions, outcome_cells
from fair_ssl_pipeline.judging.privacy import fewest_named
from fair_ssl_pipeline.sample import INTERSECTION, MAX_GROUPS, UNKNOWN

_ZERO = 1e-9  # The sums' coefficients are ratios of small whole numbers, so less is rounding.


class KnownSums:
    """The span of the published sums, in reduced row echelon form.

    Its coordinates are *atoms*: sets of rows that no cell splits. Large atoms are the first pivots,
    so a sum over a few protected people shows as a row of its own. `protected` has (cells, atoms)
    masks that are checked exactly. `sizes` is infinite for an atom that needs no protection.
    """

    def __init__(self, sizes: np.ndarray, protected: np.ndarray, fewest: int) -> None:
        self._sizes, self._fewest, self._protected = sizes, fewest, protected
        self._residuals = protected.astype(float)  # what the span lacks of each protected cell
        self._basis, self._pivots = np.zeros((0, len(sizes))), np.zeros(0, dtype=int)

    def add(self, cell: np.ndarray, *, always: bool = False) -> list[np.ndarray]:
        """Return masks of the few atoms whose sums this cell reveals. With none, it is added."""
        used = np.flatnonzero(cell[self._pivots])
        new = cell - self._basis[used].sum(axis=0)
        if not (support := np.flatnonzero(np.abs(new) > _ZERO)).size:
            return []
        pivot = support[self._sizes[support].argmax()]
        new /= new[pivot]
        changed, touched = (
            np.flatnonzero(np.abs(each[:, pivot]) > _ZERO)
            for each in (self._basis, self._residuals)
        )
        rows = self._basis[changed] - np.outer(self._basis[changed, pivot], new)
        residuals = self._residuals[touched] - np.outer(self._residuals[touched, pivot], new)
        revealed = list(self._protected[touched[(np.abs(residuals) <= _ZERO).all(axis=1)]])
        supports = np.abs(np.vstack([rows, new])) > _ZERO
        revealed += [each for each in supports if self._sizes[each].sum() < self._fewest]
        if always or not revealed:
            self._basis[changed], self._residuals[touched] = rows, residuals
            self._basis = np.vstack([self._basis, new])
            self._pivots = np.append(self._pivots, pivot)
        return revealed


class _GroupCell(NamedTuple):
    """The rows behind one rate."""

    table: int
    group: int  # UNKNOWN for the blanks
    outcome: int  # or ALL_OUTCOMES
    atoms: np.ndarray
    size: float
    is_estimated: (
        bool  # whether a verdict on its table would use it: a large group's, or the blanks'
    )


def _codes(table: GroupedDecisions) -> np.ndarray:
    """Rates from probabilities show no group's sum, but do add up to that of all their rows."""
    return np.where(table.blank, UNKNOWN, 0) if table.is_proxy else table.s


@dataclass(frozen=True, eq=False)
class _GroupTables:
    """The cells of some tables of the same rows, on their common atoms."""

    atom: np.ndarray  # (rows,)
    y: np.ndarray  # (atoms,)
    sizes: np.ndarray  # (atoms,) as `KnownSums` takes them
    cells: list[_GroupCell]  # by table, with the largest group first and the blanks last
    fewest: int

    @classmethod
    def of(cls, tables: Sequence[GroupedDecisions], requirement: Requirement) -> Self:
        decisions, fewest = tables[0].decisions, fewest_named(requirement)
        codes, groups = list(map(_codes, tables)), np.zeros(len(decisions.y), dtype=np.int64)
        for each in codes:
            groups = pd.factorize(groups * (each.max(initial=0) + 2) + each)[0]
        atom, distinct = pd.factorize(groups * (decisions.size + 1) + decisions.y)
        example = np.zeros(len(distinct), dtype=int)
        example[atom] = np.arange(len(atom))
        sizes, y = np.bincount(atom, decisions.frequency), decisions.y[example]
        outcomes = {ALL_OUTCOMES: True} | {each: y == each for each in np.unique(y[y != UNKNOWN])}
        cells = []
        for at, s in enumerate(each[example] for each in codes):
            largest_first = np.argsort(-np.bincount(s[s >= 0], sizes[s >= 0]), kind="stable")
            for group in [*largest_first, UNKNOWN]:
                is_used = group == UNKNOWN or sizes[s == group].sum() >= requirement.min_group_size
                for outcome, has_outcome in outcomes.items():
                    if (atoms := (s == group) & has_outcome).any():
                        cells.append(
                            _GroupCell(at, group, outcome, atoms, sizes[atoms].sum(), is_used)
                        )
        # That a few of a large group lack an outcome makes them no cell, and points to nobody.
        is_protected = np.bincount(groups[example], sizes)[groups[example]] < fewest
        for cell in cells:
            is_protected |= cell.atoms & (cell.size < fewest)
        return cls(atom, y, np.where(is_protected, sizes, np.inf), cells, fewest)

    @property
    def is_safe(self) -> bool:
        """Whether there is nobody to protect."""
        return bool(np.isinf(self.sizes).all())

    def small_pools(self, tables: int) -> Iterator[np.ndarray]:
        """In each of the first so many tables, its small groups, if even together they are few."""
        small = [c for c in self.cells if c.outcome == ALL_OUTCOMES and c.size < self.fewest]
        for table in range(tables):
            own = [cell for cell in small if cell.table == table]
            if 0 < sum(cell.size for cell in own) < self.fewest:
                yield np.any([cell.atoms for cell in own], axis=0)

    def known_sums(self, cells: Sequence[np.ndarray]) -> tuple[KnownSums, list[np.ndarray]]:
        """The span of these cells, and what they reveal."""
        small = [cell.atoms for cell in self.cells if cell.size < self.fewest]
        protected = np.array([*small, *self.small_pools(self.cells[-1].table + 1)], dtype=bool)
        known = KnownSums(self.sizes, protected.reshape(-1, len(self.sizes)), self.fewest)
        return known, [each for cell in cells for each in known.add(cell, always=True)]

    def estimated(self, outcomes: set[int], tables: int) -> list[_GroupCell]:
        """The cells of these outcomes that a verdict on the first so many tables would show."""
        cells = (cell for cell in self.cells if cell.is_estimated and cell.size >= self.fewest)
        return [cell for cell in cells if cell.outcome in outcomes and cell.table < tables]


def _limited_outcomes(requirement: Requirement) -> set[int]:
    """The outcome cells of the rates that the verdict's own figures give away."""
    size = requirement.n_classes
    return {at for each in requirement.limited_measures for at in outcome_cells(each, size)}


def revealed_by_verdict(
    judged: Sequence[GroupedDecisions], requirement: Requirement
) -> list[np.ndarray]:
    """Disjoint masks of a few rows each, whose decisions the judged columns' rates reveal.

    One person of a third sex is such a set beside a column of race: all races less two sexes.
    The gaps give these rates back, so to withhold one of them would not help.
    """
    tables = _GroupTables.of(judged, requirement)
    taken = np.zeros(len(tables.sizes), dtype=bool)
    found: list[np.ndarray] = []
    if tables.is_safe:
        return found
    for outcomes in ({ALL_OUTCOMES}, _limited_outcomes(requirement)):
        cells = [cell.atoms for cell in tables.estimated(outcomes, len(judged))]
        for atoms in tables.known_sums(cells)[1]:
            if (atoms & ~taken).any():
                found.append((atoms & ~taken)[tables.atom])
                taken |= atoms
    return found


def set_aside(
    column: GroupedDecisions, revealed: Sequence[np.ndarray], requirement: Requirement
) -> GroupedDecisions:
    """Move each of these sets of rows to a rare group of its own, which has no figures."""
    whole = column.with_undecided or column
    decided = np.flatnonzero(whole.decisions.decided != UNKNOWN)
    if whole.proba is not None and whole.is_proxy:
        proba = whole.proba.copy()
        proba[decided[np.any(revealed, axis=0)]] = np.nan
        return replace(whole, proba=proba).decided_only()
    has_figures = (column.counts.sum(axis=(1, 2)) >= fewest_named(requirement))[column.s]
    s, groups = whole.s.astype(int), list(column.groups)
    for rows in revealed:
        if (moved := rows & has_figures).any():
            s[decided[moved]] = len(groups)
            groups.append(RARE)
    added = (0, 0), (0, len(groups) - len(column.groups))
    padded = None if whole.proba is None else np.pad(whole.proba, added)
    return replace(whole, s=s, groups=groups, proba=padded).decided_only()


class Suppression(NamedTuple):
    """What may be published."""

    tables: dict[str, GroupedDecisions]  # by name, each with its `withheld` cells
    in_totals: np.ndarray  # (rows,) those that a figure on everybody may count


def suppress(
    tables: Sequence[GroupedDecisions], judged: int, requirement: Requirement, *, is_scored: bool
) -> Suppression:
    """Decide on every cell of these tables, of which the first so many are judged.

    The verdict's rates come first, then the totals, the selection rates and the rates by outcome.
    `is_scored` says that a model's accuracy is published too, which gives each outcome's total.
    """
    found, size = _GroupTables.of(tables, requirement), requirement.n_classes
    if found.is_safe:
        return Suppression({each.name: each for each in tables}, np.ones(len(found.atom), bool))
    limited = found.estimated(_limited_outcomes(requirement), judged)
    known, is_counted = _with_totals(found, limited, judged, size if is_scored else 0)
    withheld = [np.zeros((len(each.groups) + 1, size + 1), dtype=bool) for each in tables]
    is_limited = {cell[:3] for cell in limited}
    for cell in sorted(found.cells, key=lambda cell: (cell.outcome != ALL_OUTCOMES, cell.table)):
        is_shared = tables[cell.table].is_proxy and cell.group != UNKNOWN
        own = withheld[cell.table][slice(-1) if is_shared else cell.group]
        # The sizes of a withheld group's outcome cells would give a neighbour's outcome away.
        if cell[:3] not in is_limited and (
            cell.size < found.fewest or own[..., ALL_OUTCOMES].any() or known.add(cell.atoms)
        ):
            own[..., cell.outcome] = True
    published = (replace(each, withheld=mask) for each, mask in zip(tables, withheld, strict=True))
    return Suppression({each.name: each for each in published}, is_counted[found.atom])


def _with_totals(
    tables: _GroupTables, limited: list[_GroupCell], judged: int, outcomes: int
) -> tuple[KnownSums, np.ndarray]:
    """The span of the verdict's cells and the totals, and the atoms that the totals may count.

    To leave the rare groups out of the totals spares the other groups' cells. But where another
    column's groups add up to everybody, that very difference would reveal them.
    """
    everybody = np.ones(len(tables.y), dtype=bool)
    totals = [everybody, tables.y != UNKNOWN, *(tables.y == each for each in range(outcomes))]
    totals = [each for each in totals if tables.sizes[each].sum() >= tables.fewest]
    for is_counted in (everybody & ~np.any([*tables.small_pools(judged)], axis=0), everybody):
        while True:
            known = tables.known_sums([cell.atoms for cell in limited])[0]
            revealed = [one for each in totals for one in known.add(each & is_counted, always=True)]
            if not revealed:
                return known, is_counted
            if not (is_counted & np.any(revealed, axis=0)).any():
                break
            is_counted = is_counted & ~np.any(revealed, axis=0)
    return known, is_counted


def withheld_of_margins(
    columns: Sequence[Mapping[str, float]],
    crossed: Mapping[str, float],
    rows: float,
    fewest: int,
    order: Iterable[int],
) -> list[set[str]]:
    """The groups to withhold in each column and then their intersection, from their sizes alone.

    It is for a monitor, which keeps no rows. Each combination of groups and blanks is taken to hold
    as many of the `rows` as the sizes allow. The columns are published in this `order`. With over
    10,000 combinations, only the small groups are withheld.
    """
    margins = [{**each, None: rows - sum(each.values())} for each in columns]
    tables = [*columns, crossed]
    small = [[group for group, size in each.items() if size < fewest] for each in tables]
    if len(columns) < 2 or prod(map(len, margins)) > MAX_GROUPS**2:
        return list(map(set, small))
    atoms = np.array(list(product(*margins)), dtype=object).T
    names = np.array([None if None in each else INTERSECTION.join(each) for each in atoms.T])
    known = pd.Series([crossed.get(name, 0.0) for name in names])
    room = [
        [margin[group] for group in own] - known.groupby(own, dropna=False).transform("sum")
        for own, margin in zip(atoms, margins, strict=True)
    ]
    sizes = np.where(pd.notna(names) & bool(crossed), known, np.min(room, axis=0))
    codes = np.vstack([atoms, names])[:, sizes > 0]
    protected = []
    for table, own, groups in zip(tables, codes, small, strict=True):
        is_pool_small = sum(table[group] for group in groups) < fewest
        for each in [*([group] for group in groups), groups if is_pool_small else []]:
            protected.append(pd.Series(own).isin(each).to_numpy())
    sums = KnownSums(sizes[sizes > 0], np.array(protected), fewest)
    withheld = list(map(set, small))
    for at in [*order, len(columns)]:
        for group in sorted(tables[at], key=tables[at].__getitem__, reverse=True):
            if group not in withheld[at] and sums.add(codes[at] == group):
                withheld[at].add(group)
    return withheld
