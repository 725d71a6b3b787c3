"""A report names no group or label that few people have. Only names change, so no verdict does."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from fair_ssl_pipeline.core.frequency import tally
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.rare import MIN_HOLDERS, RARE
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.sample import Sample


def fewest_named(requirement: Requirement) -> int:
    """How many people must have a value. A user who judges smaller groups needs their names."""
    return min(MIN_HOLDERS, requirement.min_group_size)


def holders(
    codes: np.ndarray, size: int, people: np.ndarray | None, counts: np.ndarray | None = None
) -> np.ndarray:
    """How many people have each of so many codes. A negative code is a blank.

    `counts` says how many people each row stands for or, beside `people`, each of those codes.
    """
    known = codes >= 0
    if people is None:
        return tally(codes[known], None if counts is None else counts[known], size)
    person, held = np.divmod(np.unique((people * size + codes)[known]), size)
    return tally(held, None if counts is None else counts[person], size)


def numbered(names: Sequence[str], is_rare: Iterable[bool]) -> list[str]:
    """Number the rare names, for values that have figures of their own.

    >>> numbered(["a", "b", "c"], [True, False, True])
    ['(rare 1)', 'b', '(rare 2)']
    """
    free = (name for number in count(1) if (name := f"(rare {number})") not in names)
    return [next(free) if rare else name for name, rare in zip(names, is_rare, strict=True)]


def hide_groups(grouping: GroupedDecisions, requirement: Requirement) -> GroupedDecisions:
    """Rename the rare groups. Those too small for any figure share a name, and are `pooled`."""
    if grouping.is_proxy:
        return grouping
    size, fewest = len(grouping.groups), fewest_named(requirement)
    decisions = grouping.decisions
    is_tiny = holders(grouping.s, size, None, decisions.frequency) < fewest
    is_rare = holders(grouping.s, size, decisions.clusters, decisions.frequency) < fewest
    names = numbered(grouping.groups, is_rare & ~is_tiny)
    names = [RARE if tiny else name for name, tiny in zip(names, is_tiny, strict=True)]
    return replace(grouping, groups=names, given=tuple(grouping.groups))


def hide_labels(sample: Sample, decided: np.ndarray, requirement: Requirement) -> Sample:
    """Rename the rare labels that were found in the rows, and not named by the user."""
    labels = sample.labels
    if labels.is_favourable or requirement.classes:
        return sample
    codes = np.concatenate([decided, sample.y])
    people = np.tile(np.arange(len(sample)) if sample.clusters is None else sample.clusters, 2)
    is_rare = holders(codes, sample.n_classes, people, sample.counts) < fewest_named(requirement)
    if labels.names:
        labels = labels._replace(names=tuple(numbered(labels.names, is_rare)))
    elif is_rare[1]:
        labels = labels._replace(counted=RARE)
    return replace(sample, labels=labels)


def pooled(
    records: Iterable[dict[str, Any]], name: str = "group", rows: str = "rows"
) -> list[dict[str, Any]]:
    """Add up the rows of records that share a name. All their other figures are withheld."""
    by_name: dict[Any, dict[str, Any]] = {}
    for at, record in enumerate(records):
        first = by_name.setdefault(record[name] if RARE in record[name] else at, record)
        if first is not record:
            first[rows] += record[rows]
    return list(by_name.values())
