"""Check a batch, code it as the batches before it were coded, and reduce it to moments."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.intervals import Share
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.core.requirement import MAX_CLASSES, Requirement
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.data.spellings import ALIAS, alias, normalize_value
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.judging.inputs import checked_weights, code_decisions, require_length
from fair_ssl_pipeline.judging.privacy import fewest_named, holders
from fair_ssl_pipeline.sample import (
    INTERSECTION,
    MAX_GROUPS,
    UNKNOWN,
    Codebook,
    as_column,
    is_typed,
    label_key,
    match_sensitive,
    sensitive_columns,
    typed,
)

# All that the monitor keeps of the rows: sums[batch, group, outcome, decision, moment].
#
# As in `metrics.count`, the group and outcome axes end with a slot for blanks. The moments are the
# rows, and the sums of each person's weight, its square and its cube.


MOMENTS = ("rows", "weight", "squares", "cubes")
ROWS, WEIGHT = 0, 1
# What the earlier batches' answer rates count for in a batch. It must be little: where the selected
# answer sooner, a young batch is nothing like the old ones.
_PRIOR_ROWS = 1


@dataclass(frozen=True, eq=False)
class Tally:
    """The sums of one sensitive column, or of the intersection of several."""

    groups: list[str]
    sums: np.ndarray

    def with_batch(self, at: int, groups: list[str], sums: np.ndarray) -> Self:
        """Put a batch's sums at this position, or after the last. `groups` may have grown."""
        before = self.sums
        if new := len(groups) - len(self.groups):
            before = np.insert(before, [len(self.groups)] * new, 0, axis=1)
        return type(self)(groups, np.concatenate([before[:at], [sums], before[at + 1 :]]))

    def rows(self, batches: slice = slice(None)) -> np.ndarray:
        """Each group's rows in these batches, and last the blank ones."""
        return self.sums[batches, ..., ROWS].sum(axis=(0, 2, 3))


def batch_moments(
    codes: tuple[np.ndarray, np.ndarray, np.ndarray],
    n_groups: int,
    n_classes: int,
    weight: np.ndarray,
    people: np.ndarray | None,
) -> np.ndarray:
    """One batch's sums, from each row's group, outcome and decision."""
    shape = (n_groups + 1, n_classes + 1, n_classes)
    cells = np.ravel_multi_index(codes, shape, mode="wrap")
    if (weight != 1).any():
        # The sum over a few people could be one person's exact weight.
        is_few = (holders(cells, int(np.prod(shape)), people) < MIN_HOLDERS)[cells]
        weight = weight.copy()
        weight[is_few] = [float(f"{each:.3g}") for each in weight[is_few]]
    own = weight
    if people is not None:
        # A person's rows with one decision move a rate together, whatever their outcomes.
        together = pd.Series(weight).groupby([people, codes[0], codes[2]])
        own = together.transform("sum").to_numpy()
    powers = None, weight, weight * own, weight * own**2
    moments = [np.bincount(cells, each, np.prod(shape)) for each in powers]
    return np.stack(moments, axis=-1).reshape(*shape, -1)


def has_blanks(sums: np.ndarray, rate: str) -> bool:
    """Whether any row lacks something that this rate needs."""
    return bool(_known(sums, rate)[..., ROWS].sum() < sums[..., ROWS].sum())


def rate_moments(sums: np.ndarray, rate: str, estimate: str) -> np.ndarray:
    """(batches, groups, 2, 4): the moments of a rate's misses and hits, by one estimate.

    `observed` takes the known rows as they are. `adjusted` lets each stand for the blank rows
    that got the same decision.
    """
    share, known = Share.of(rate), _known(sums, rate)
    among = known.sum(axis=-3) if share.outcome is None else known[..., share.outcome, :, :]
    if estimate == "adjusted":
        everyone, answered = (each[..., ROWS].sum(axis=(-3, -2)) for each in (sums, known))
        stands_for = _stands_for(everyone, answered)[..., None, :, None]
        among = among * (stands_for > 0) * stands_for ** np.arange(len(MOMENTS))
    hit = share.counts(np.arange(sums.shape[-2]))
    return np.stack([among[..., side, :].sum(axis=-2) for side in (~hit, hit)], axis=-2)


def _known(sums: np.ndarray, rate: str) -> np.ndarray:
    outcomes = slice(None) if Share.of(rate).outcome is None else slice(-1)
    return sums[..., :-1, outcomes, :, :]


def _stands_for(everyone: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """(batches, decisions): the inverse of how often a decision's rows are known, around 1.

    A batch with next to no answers leans on the batches before. While some decision's rows have
    never been known, nothing can stand for them, and the result is 0.
    """

    def spread(shares: np.ndarray) -> np.ndarray:
        total = answered.sum(axis=-1, keepdims=True)
        return np.nan_to_num(total * ratio(shares, shares.sum(axis=-1, keepdims=True)))

    usual = np.nan_to_num(ratio(answered.cumsum(axis=0), spread(everyone).cumsum(axis=0)))
    response = usual * (answered + _PRIOR_ROWS) / (spread(everyone * usual) + _PRIOR_ROWS)
    is_whole = ((usual > 0) | (everyone == 0)).all(axis=-1, keepdims=True)
    return np.nan_to_num(ratio(is_whole, response))


# A monitor stores a rare group or label under its alias, until enough people have it.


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
        if (name in free or hidden in free) and normalize_value(name) not in ("0", "1"):
            rows = np.any([column.isin([value]) for column in columns], axis=0)
            stored = name if name in free else hidden
            is_common = holders.suffice(hidden, rows, earlier_rows.get(stored, 0))
            names[stored] = name if is_common else hidden
    return names


# Check a batch, and code it as the batches before it were coded.


@dataclass(frozen=True)
class Coding:
    """What the first batch settled, and the labels that have turned up since."""

    columns: list[str]  # the sensitive ones, without their intersection
    is_weighted: bool
    counted: str | None  # the label that the rates count, when two sides are judged
    classes: list[str]  # otherwise all of them
    seen: list[str]
    buckets: dict[str, list[int]] | None = None  # see `Holders`

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same coding, with other names for some labels."""
        classes, seen = ([names.get(x, x) for x in each] for each in (self.classes, self.seen))
        counted = self.counted and names.get(self.counted, self.counted)
        return replace(self, counted=counted, classes=classes, seen=seen)


class BatchSummary(NamedTuple):
    """A batch, reduced to what is kept of it."""

    coding: Coding
    columns: dict[str, tuple[list[str], np.ndarray]]  # each one's groups so far, and its sums
    people: np.ndarray | None
    warnings: list[str]


def summarize_batch(
    requirement: Requirement,
    coding: Coding | None,
    groups: Mapping[str, list[str]],
    earlier: Mapping[str, np.ndarray],
    *,
    decisions: Any,
    sensitive_features: Any,
    y_true: Any,
    sample_weight: Any,
    clusters: Any,
) -> BatchSummary:
    """Read `Monitor.update`'s arguments. `coding` and `groups` are those of the batches so far.

    `earlier` has each column's rows by group, outcome and decision, in all batches but this one.
    """
    decided = as_column(decisions, "decisions")
    rows = len(decided)
    y = as_column(np.full(rows, np.nan) if y_true is None else y_true, "y_true")
    require_length("y_true", len(y), rows)
    columns = _columns(sensitive_features, coding, rows)
    listed = [*map(str, requirement.order or requirement.classes or ())]
    stored, as_given = coding.seen if coding else listed, [decided, y]
    decided, y = (under_aliases(each, stored) for each in as_given)
    if coding is None:
        stored = []
        first = code_decisions(decided, y, requirement)[0]
        counted, classes = None if first.names else first.counted, list(first.names)
        coding = Coding(list(columns), sample_weight is not None, counted, classes, classes)
    weight, people = _weights(sample_weight, coding, rows), _people(clusters, rows)
    coding, decision, outcome, warnings = _labels(requirement, coding, decided, y)

    ids = None if clusters is None else as_column(clusters, "clusters")
    holders = Holders(fewest_named(requirement), ids, dict(coding.buckets or {}))
    typed_keys = set(map(_key, [*listed, requirement.pos_label]))
    free = [each for each in coding.seen if each not in stored or ALIAS.fullmatch(each)]
    free = [each for each in free if _key(each) not in typed_keys]
    by_decision = next((each.sum(axis=(0, 1)) for each in earlier.values()), ())
    received = dict(zip(coding.classes, by_decision, strict=False))
    coding = coding.renamed(name_labels(as_given, free, received, holders) if free else {})

    coded, named = {}, dict[str, str]()
    for name, column in columns.items():
        known = groups.get(name, [])
        sizes = earlier[name].sum(axis=(1, 2))[:-1] if name in earlier else np.zeros(0)
        coded[name] = name_groups(name, _code(column, known, name), sizes, holders)
        named |= dict(zip(known, coded[name][1], strict=False))
    if requirement.judge_intersections and len(coded) > 1:
        parts = [pd.Series([*names, None], dtype="str").array[s] for s, names in coded.values()]
        joint = pd.Series(parts[0]).str.cat(map(pd.Series, parts[1:]), sep=INTERSECTION)
        name = INTERSECTION.join(coded)
        cells = [ALIAS.sub(lambda m: named.get(m[0], m[0]), each) for each in groups.get(name, [])]
        coded[name] = _code(typed(joint), cells, name)
    # A row of no weight is no evidence, so it must not count toward a group's size.
    kept = weight > 0
    summed = {}
    for name, (s, names) in coded.items():
        if len(names) > MAX_GROUPS:
            raise InputError(
                f"{name!r} would have {len(names):,} groups; the limit is {MAX_GROUPS}. "
                "Merge rare values, or cut a number such as age into bands."
            )
        codes = s[kept], outcome[kept], decision[kept]
        persons = None if people is None else people[kept]
        sums = batch_moments(codes, len(names), len(coding.classes) or 2, weight[kept], persons)
        summed[name] = names, sums
    return BatchSummary(replace(coding, buckets=holders.buckets), summed, people, warnings)


def _key(label: object) -> str | None:
    """`label_key`, under which a stored name also meets its label."""
    key = label_key(label)
    return {"True": "1", "False": "0"}.get(key or "", key)


def _code(column: pd.Series, known: list[str], name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the known values and then the new ones, and all those values."""
    positions, distinct = pd.factorize(column)
    at = {_key(each): position for position, each in enumerate(known)}
    names = known
    if any(label_key(each) not in at for each in distinct):
        # Whether -1 or "None" is a blank depends on the other values, also of earlier batches.
        values = pd.Series([*distinct, *known], dtype=object)
        found = Codebook.fit(typed(values) if is_typed(column) else values, name).names
        names = [*known, *{_key(each): each for each in found if _key(each) not in at}.values()]
        at = {_key(each): position for position, each in enumerate(names)}
    codes = [at.get(_key(each), UNKNOWN) for each in distinct]
    return np.array([*codes, UNKNOWN])[positions], names


def _columns(sensitive_features: Any, coding: Coding | None, rows: int) -> dict[str, pd.Series]:
    if sensitive_features is None:
        raise InputError(
            "The monitor compares groups, so it needs sensitive_features. "
            "Where none is known yet, pass a column of None."
        )
    names = None if coding is None else coding.columns
    columns = sensitive_columns(match_sensitive(sensitive_features, names))
    for column in columns.values():
        require_length("sensitive_features", len(column), rows)
    if names is not None and len(columns) != len(names):
        raise InputError(
            f"sensitive_features has {len(columns)} column(s), but this monitor watches "
            f"{listing(names)}. Pass those, or start a new monitor."
        )
    return dict(zip(names or columns, columns.values(), strict=True))


def _labels(
    requirement: Requirement, coding: Coding, decided: pd.Series, y: pd.Series
) -> tuple[Coding, np.ndarray, np.ndarray, list[str]]:
    """The coding with this batch's labels, the decisions' and outcomes' codes, and warnings."""
    if not len(decided):
        raise InputError("decisions is empty, so there is nothing to count.")
    if decided.nunique() > MAX_CLASSES or y.nunique() > MAX_CLASSES:
        raise InputError(
            f"decisions or y_true has over {MAX_CLASSES} values, which look like scores. "
            "Apply your threshold first."
        )
    decision, decided_as = _code(decided, coding.seen, "decisions")
    if blank := int((decision == UNKNOWN).sum()):
        raise InputError(
            f"decisions is blank (or -1) in {blank:,} of {len(decision):,} rows. "
            "Every row needs a decision: fill those in, or leave the rows out."
        )
    outcome, seen = _code(y, decided_as, "y_true")
    new = seen[len(coding.seen) :]
    if coding.classes:
        if new:
            raise InputError(
                f"This batch has {listing(new)}, but the monitor's labels are "
                f"{listing(coding.classes)}. Correct it, or list every label in a new monitor's "
                "classes or order."
            )
        codes, warnings = list(range(len(seen))), []
    else:
        if len(seen) > max(2, len(decided_as), len(np.unique(outcome[outcome != UNKNOWN]))):
            raise InputError(
                f"decisions holds {listing(decided_as)}, but y_true has "
                f"{listing(seen[len(decided_as) :])}. Use the same labels in both."
            )
        codes = [_key(each) == _key(coding.counted) for each in seen]
        warnings = _check_sides(requirement, coding, seen, any(codes)) if new else []
    recode = np.array([*codes, UNKNOWN])
    return replace(coding, seen=seen), recode[decision], recode[outcome], warnings


def _check_sides(
    requirement: Requirement, coding: Coding, seen: list[str], has_counted: bool
) -> list[str]:
    """A respelt favourable label would make every rate 0, and so hide any gap."""
    new = listing(seen[len(coding.seen) :])
    if len(seen) > 1 and not has_counted:
        raise InputError(
            f"The favourable label is {coding.counted!r}, but the batches hold {listing(seen)}. "
            "Correct the labels, or start a new monitor with another pos_label."
        )
    if len(seen) <= 2 or not coding.seen:
        return []
    if requirement.pos_label is None:
        raise InputError(
            f"This batch has {new}, but those before it had {listing(coding.seen)}. Correct it, "
            "or start a new monitor with pos_label, classes or order."
        )
    return [f"{new} is a new label. It counts as unfavourable: only {coding.counted!r} is not."]


def _weights(sample_weight: Any, coding: Coding, rows: int) -> np.ndarray:
    if coding.is_weighted != (sample_weight is not None):
        now, then = ("no ", "them") if coding.is_weighted else ("", "none")
        raise InputError(
            f"This batch has {now}weights, but those before it had {then}. "
            "Weigh every batch or none, or start a new monitor."
        )
    return np.ones(rows) if sample_weight is None else checked_weights(sample_weight, rows)


def _people(clusters: Any, rows: int) -> np.ndarray | None:
    """A code for each row's person. A blank is a person of its own."""
    if clusters is None:
        return None
    codes = pd.factorize(as_column(clusters, "clusters"))[0]
    require_length("clusters", len(codes), rows)
    return np.where(codes >= 0, codes, -1 - np.arange(rows))
