"""Record linkage: find a row again, after its id was respelt or the table was exported anew.

An id alone proves nothing, since an export may renumber or reuse it. So a link from an ask to a row
is accepted only where the cells agree better than strangers' would: see `_is_beyond_chance`.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.ids import answer_keys
from fair_ssl_pipeline.data.splits import value_hash
from fair_ssl_pipeline.lifecycle.labeling.ledger import Ask

MISSING = -1
_FALSE_LINK_RATE = 0.05  # the false discovery rate that a set of links may have
# Changed rows are tested in bands of their p-value, so that sure links do not carry doubtful ones.
_BANDS = (0.001, 0.01, 0.05, 0.25, 0.5, 0.8)
_PROBES = 15  # asks that are matched against the whole table
_STRANGERS = 5000  # rows that a changed row is compared with: enough for the smallest band


class RowLinker:
    """An ingested table's rows by their id, and where ids repeat by their cells too."""

    def __init__(self, table: pd.DataFrame, description: TableDescription) -> None:
        self._table, self.ids = table, table[description.id]
        self._time = description.time
        self._columns = [*filter(None, [description.time]), *description.features]

    @cached_property
    def keys(self) -> pd.Series:
        """Each row's `answer_keys`."""
        return answer_keys(self.ids)

    @cached_property
    def repeats(self) -> np.ndarray:
        """A mask of the rows that share their id."""
        return (self.keys.duplicated(keep=False) & self.keys.notna()).to_numpy()

    def find(self, asks: Sequence[Ask]) -> np.ndarray:
        """Each asked row's position, or `MISSING`. Each ask is brought up to date with its row."""
        named, places = self._by_id(asks), np.full(len(asks), MISSING)
        # Those that were withheld before go apart, or they would cast doubt on the rest for good.
        for withheld in (False, True):
            cohort = [at for at, ask in enumerate(asks) if ask.withheld == withheld]
            then = pd.DataFrame([asks[at].cells for at in cohort], dtype=float)
            then = then[[name for name in self._columns if name in then]]
            twins = np.array([bool(asks[at].has_twin) for at in cohort], dtype=bool)
            places[cohort] = self._link(then, named[cohort], twins, may_change=not withheld)
        for ask, row, place in zip(asks, named, places, strict=True):
            ask.withheld = bool(place == MISSING and (ask.withheld or row != MISSING))
        found = np.flatnonzero(places != MISSING).tolist()
        self.remember([asks[at] for at in found], places[found])
        return places

    def remember(self, asks: Sequence[Ask], rows: np.ndarray) -> None:
        """Record in each ask what its row is like now."""
        names = self.ids.iloc[rows].tolist()
        is_renamed = answer_keys([ask.ids[-1] for ask in asks]) != answer_keys(names)
        for ask, row, name, renamed, cells in zip(
            asks, rows, names, is_renamed, self._cells(rows).to_dict("records"), strict=True
        ):
            if renamed:
                ask.later_ids.append(name)
            if renamed or ask.cells != cells or ask.has_twin is None:
                ask.cells, ask.has_twin = cells, bool(self._twin_counts[row])
            ask.repeats |= bool(self.repeats[row])

    def _by_id(self, asks: Sequence[Ask]) -> np.ndarray:
        """The row that each ask's id names. Among a person's visits, the cells or time tell."""
        keys = answer_keys([ask.ids[-1] for ask in asks])
        near = np.flatnonzero(self.keys.isin(keys))
        cells, ids = self._cells(near).to_dict("records"), self.ids.iloc[near].tolist()
        by_key, found, taken = self.keys.iloc[near].groupby(self.keys).indices, [], set()
        for ask, key in zip(asks, keys, strict=True):
            alike = list(by_key.get(key, ()))
            rows = [at for at in alike if ids[at] == ask.ids[-1]] or alike
            if ask.repeats or len(rows) > 1:
                time = {name: cell for name, cell in ask.cells.items() if name == self._time}
                timed = [at for at in rows if _agree(time, cells[at])]
                same = [at for at in rows if _agree(ask.cells, cells[at]) and at not in taken]
                rows = same[:1] or (timed if len(timed) == 1 else [])
                taken.update(rows)
            found.append(near[rows[0]] if rows else MISSING)
        return np.array(found, dtype=int)

    def _link(
        self, then: pd.DataFrame, named: np.ndarray, has_twin: np.ndarray, may_change: bool
    ) -> np.ndarray:
        """Link rows that are unchanged, then those that have a new id, then those updated.

        `then` has each ask's cells, and NaN in a column that was no feature at the time.
        """
        is_named = named != MISSING
        agrees = (then.to_numpy() == self._cells(named)[then.columns].to_numpy()) | then.isna()
        is_same = is_named & agrees.to_numpy(bool).all(axis=1)
        if is_same.all():
            return named
        places = np.where(is_same, named, MISSING)
        moved = self._by_cells(then, named, ~is_same & ~has_twin)
        is_moved = (moved != MISSING) & ~np.isin(moved, places)
        places[is_moved] = moved[is_moved]
        is_changed = is_named & (places == MISSING) & ~np.isin(named, places)
        if may_change and is_changed.any():
            chance = np.ones(len(then))
            chance[is_changed] = self._p_values(then[is_changed], named[is_changed])
            is_updated = _accepted(chance, (is_named & ~is_same) | is_moved)
            places[is_updated] = named[is_updated]
        # Where many ids have gone to other people, some of those have the same cells by chance.
        strangers = (is_named & (places != named)).sum()
        shares = self._twin_counts[named] / len(self.ids)
        is_doubtful = is_same & ~_is_beyond_chance(is_same.sum(), strangers, shares)
        places[is_doubtful & then.notna().any(axis=1).to_numpy()] = MISSING
        return places

    def _by_cells(self, then: pd.DataFrame, named: np.ndarray, is_sought: np.ndarray) -> np.ndarray:
        """The only row with each sought ask's cells, if it has another id and that is no chance."""
        columns = self._stable_columns(then)
        places = np.full(len(then), MISSING)
        if columns:
            rows, asked = _row_hashes(self._all_cells[columns]), _row_hashes(then[columns])
            has_twin = rows.duplicated(keep=False)
            single = pd.Series(rows.index, rows)[(~has_twin & self.ids.notna().array).to_numpy()]
            found = asked.map(single).where(is_sought & ~asked.duplicated(keep=False))
            found = found.where(found != named)
            hits, misses = found.count(), (is_sought & ~asked.isin(rows)).sum()
            if _is_beyond_chance(hits, misses + 1, has_twin.mean()):
                places = found.fillna(MISSING).to_numpy(int)
        return places

    def _stable_columns(self, then: pd.DataFrame) -> list[str]:
        """The columns that did not change for most people, to judge by each one's best match."""
        if len(then) < _PROBES or then.empty:
            return list(then)
        now = self._all_cells[then.columns].to_numpy()
        probes = then.sample(_PROBES, random_state=0).to_numpy()
        agrees = [now[_match_weights(cells, now).argmax()] == cells for cells in probes]
        return list(then.columns[np.mean(agrees, axis=0) > 0.5])

    def _p_values(self, then: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
        """The share of the table that is as like each ask as its row is."""
        now = self._all_cells[then.columns]
        others = now.sample(min(len(now), _STRANGERS), random_state=0).to_numpy()
        shares = []
        for cells, row in zip(then.to_numpy(), now.iloc[rows].to_numpy(), strict=True):
            scores = _match_weights(cells, np.vstack([row, others]))
            shares.append(max((scores[1:] >= scores[0]).sum(), 1) / len(others))
        return np.array(shares)

    @cached_property
    def _all_cells(self) -> pd.DataFrame:
        return self._cells(np.arange(len(self.ids)))

    @cached_property
    def _twin_counts(self) -> np.ndarray:
        """How many other rows have each row's cells."""
        hashes = _row_hashes(self._all_cells)
        return hashes.map(hashes.value_counts()).to_numpy() - 1

    def _cells(self, rows: np.ndarray) -> pd.DataFrame:
        """A short hash of each feature of these rows. They are stored."""
        hashes = {name: each >> np.uint64(32) for name, each in self._hashes(rows).items()}
        return pd.DataFrame(hashes, dtype=np.uint32)

    def tags(self, rows: np.ndarray) -> np.ndarray:
        """64 bits by which `has_tag` knows each of these rows again. They are stored."""
        tags, repeats = self._id_tags(rows), self.repeats[rows]
        tags[repeats] = sum(self._hashes(rows[repeats]).values(), tags[repeats])
        return tags

    def has_tag(self, rows: np.ndarray, tags: np.ndarray) -> np.ndarray:
        """A mask along `rows`. An id may have come to repeat since it was tagged."""
        return np.isin(self.tags(rows), tags) | np.isin(self._id_tags(rows), tags)

    def _id_tags(self, rows: np.ndarray) -> np.ndarray:
        return pd.util.hash_array(self.keys.iloc[rows].to_numpy(object))

    def _hashes(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        table = self._table.iloc[rows]
        return {name: value_hash(table[name], exact=False) for name in self._columns}


def _match_weights(cells: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each row's match weight: an agreement on a rare value counts more (Fellegi and Sunter)."""
    agrees = rows == cells
    return (agrees * -np.log(agrees.mean(axis=0).clip(1 / len(rows)))).sum(axis=1)


def _is_beyond_chance(hits: int, misses: int, chance: np.ndarray | float) -> np.ndarray:
    """Whether few of the `hits` are strangers, each of whom is a hit with this `chance`.

    The `misses` tell how many strangers there are. This is the estimate of the false discovery rate
    in Barber and Candès's Selective SeqStep (2015), whose callers add one miss.
    """
    return np.asarray(misses * chance <= _FALSE_LINK_RATE * hits * (1 - chance))


def _accepted(p_values: np.ndarray, is_tested: np.ndarray) -> np.ndarray:
    """A mask of the tested rows that are too like their ask to be strangers."""
    is_open = is_tested.copy()
    for band in _BANDS:
        hits = is_open & (p_values <= band)
        misses = (is_open & ~hits).sum()
        if hits.any() and _is_beyond_chance(hits.sum(), misses + 1, p_values[hits].max()):
            is_open &= ~hits
    accepted = is_tested & ~is_open
    # A lone match among many strangers is chance.
    return accepted & (accepted.sum() > _FALSE_LINK_RATE * is_tested.sum())


def _row_hashes(cells: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(cells.astype(float), index=False)


def _agree(then: dict[str, int], now: dict[str, int]) -> bool:
    shared = then.keys() & now.keys()
    return bool(shared) and all(then[name] == now[name] for name in shared)
