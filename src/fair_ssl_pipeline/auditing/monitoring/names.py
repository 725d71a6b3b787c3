"""A monitor stores a rare group or label under its alias, until enough people have it."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.words import ALIAS, alias, fold
from fair_ssl_pipeline.sample import UNKNOWN, Codebook, label_key

# So few that a bucket points to nobody, and enough that five people seldom share one.
_BUCKETS = 256


@dataclass(frozen=True, eq=False)
class Holders:
    """Counts the people who have a value, in this batch and those before it."""

    fewest: int  # who must have a value for it to be named
    clusters: pd.Series | None
    buckets: dict[str, list[int]]  # by alias, a hash of each person who has been seen with it

    def suffice(self, name: str, rows: np.ndarray, earlier_rows: float = 0) -> bool:
        """Whether enough people have the value with this alias, which these rows have."""
        if self.clusters is None:
            return bool(rows.sum() + earlier_rows >= self.fewest)
        ids = self.clusters[rows]
        people, seen = ids.dropna().unique(), set(self.buckets.pop(name, ()))
        seen |= {crc32(str(label_key(each)).encode()) % _BUCKETS for each in people[: self.fewest]}
        if max(len(seen), len(people)) + ids.isna().sum() >= self.fewest:
            return True
        self.buckets[name] = sorted(seen)
        return False


def name_groups(
    column: str,
    coded: tuple[np.ndarray, list[str]],
    earlier_rows: np.ndarray,
    holders: Holders,
) -> tuple[np.ndarray, list[str]]:
    """The codes and names to store. `earlier_rows` has the size of each group stored so far."""
    (s, found), known = coded, len(earlier_rows)
    names, places = found[:known], list(range(known))
    for code, group in enumerate(found[known:], known):
        hidden = alias(group, column)
        at = names.index(hidden) if hidden in names else len(names)
        is_common = holders.suffice(hidden, s == code, earlier_rows[at] if at < known else 0)
        names[at : at + 1] = [group if is_common else hidden]
        places.append(at)
    return np.array([*places, UNKNOWN])[s], names


def under_aliases(column: pd.Series, stored: list[str]) -> pd.Series:
    """A column of labels, with its alias in place of each label that is stored under one."""
    if not any(map(ALIAS.fullmatch, stored)):
        return column
    labels = [each for each in column.dropna().unique() if str(each) not in stored]
    hidden = {each: alias(str(each)) for each in labels if alias(str(each)) in stored}
    return column.astype(object).replace(hidden) if hidden else column


def name_labels(
    columns: list[pd.Series], free: list[str], earlier_rows: dict[str, float], holders: Holders
) -> dict[str, str]:
    """What to store for each `free` label that these decisions and outcomes show."""
    names = {}
    for value in (each for column in columns for each in column.dropna().unique()):
        name = "".join(Codebook.fit(pd.Series([value]), "decisions").names)
        hidden = alias(name)
        # Whether "None" is a blank depends on a 0 and a 1 beside it, which tell nothing.
        if (name in free or hidden in free) and fold(name) not in ("0", "1"):
            rows = np.any([column.isin([value]) for column in columns], axis=0)
            stored = name if name in free else hidden
            is_common = holders.suffice(hidden, rows, earlier_rows.get(stored, 0))
            names[stored] = name if is_common else hidden
    return names
