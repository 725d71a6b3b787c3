"""Check a batch, code it as the batches before it were coded, and reduce it to moments.

A rare group or label is stored under its alias, until enough people have it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.tally import Variants, batch_moments, variant
from fair_ssl_pipeline.core.measure import MAX_CLASSES
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.arguments import read_decision_arguments, read_group_argument
from fair_ssl_pipeline.data.spellings import ALIAS, alias, normalize_value
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.judging.coded import Decisions
from fair_ssl_pipeline.judging.imputation import known_weights
from fair_ssl_pipeline.judging.inputs import checked_weights, code_decisions, require_length
from fair_ssl_pipeline.judging.nuisance import Features, Folds
from fair_ssl_pipeline.judging.privacy import fewest_named
from fair_ssl_pipeline.sample import (
    INTERSECTION,
    MAX_GROUPS,
    UNKNOWN,
    Codebook,
    as_column,
    label_key,
    match_sensitive,
    sensitive_columns,
)

# So few that a bucket points to nobody, and enough that five people seldom share one.
_BUCKETS = 256
# Beyond these, a batch's blanks are corrected for by the decision alone.
_MIN_MODELLED, _MOST_UNASKED = 20, 0.05


@dataclass(frozen=True)
class Coding:
    """What the first batch settled, and the labels that have turned up since."""

    columns: list[str]  # the sensitive ones, without their intersection
    is_weighted: bool
    counted: str | None  # the label that the rates count, when two sides are judged
    classes: list[str]  # otherwise all of them
    seen: list[str]
    buckets: dict[str, list[int]] | None = None  # see `HolderCounter`

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same coding, with other names for some labels."""
        classes, seen = ([names.get(x, x) for x in each] for each in (self.classes, self.seen))
        counted = self.counted and names.get(self.counted, self.counted)
        return replace(self, counted=counted, classes=classes, seen=seen)


class BatchSummary(NamedTuple):
    """A batch, reduced to what is kept of it."""

    coding: Coding
    columns: dict[str, tuple[list[str], np.ndarray, Variants]]  # its groups so far, and its sums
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
    X: pd.DataFrame | None,
    is_new: np.ndarray | None,
) -> BatchSummary:
    """Read `Monitor.update`'s arguments. `coding` and `groups` are those of the batches so far.

    `earlier` has each column's rows by group, outcome and decision, in all batches but this one.
    `is_new` marks the rows of people who have not been counted before.
    """
    known_labels = [*_named(coding.seen if coding else []), *requirement.named_labels]
    decisions, y_true, notes = read_decision_arguments(
        decisions, y_true, known_labels, keeps_answers=True
    )
    decided = as_column(decisions, "decisions")
    rows = len(decided)
    y = as_column(np.full(rows, np.nan) if y_true is None else y_true, "y_true")
    require_length("y_true", len(y), rows)
    columns, said = read_group_argument(
        _sensitive_columns(sensitive_features, coding, rows),
        {name: _named(each) for name, each in groups.items()},
    )
    listed = [*map(str, requirement.order or requirement.classes or ())]
    stored, as_given = coding.seen if coding else listed, [decided, y]
    decided, y = (_under_aliases(each, stored) for each in as_given)
    if coding is None:
        stored = []
        first = code_decisions(decided, y, requirement)[0]
        counted, classes = None if first.names else first.counted, list(first.names)
        coding = Coding(list(columns), sample_weight is not None, counted, classes, classes)
    weight, people = _weights(sample_weight, coding, rows), _people(clusters, rows)
    coding, decision, outcome, warnings = _code_labels(requirement, coding, decided, y)
    warnings += [note.worded(stored=True) for note in notes + said]

    ids = None if clusters is None else as_column(clusters, "clusters")
    holders = HolderCounter(fewest_named(requirement), ids, dict(coding.buckets or {}))
    # A label that the user typed is no secret, and one that is stored by name stays so.
    typed_keys = set(map(_key, [*listed, requirement.pos_label]))
    maybe_rare = [each for each in coding.seen if each not in stored or ALIAS.fullmatch(each)]
    maybe_rare = [each for each in maybe_rare if _key(each) not in typed_keys]
    by_decision = next((each.sum(axis=(0, 1)) for each in earlier.values()), ())
    received = dict(zip(coding.classes, by_decision, strict=False))
    coding = coding.renamed(
        _stored_labels(as_given, maybe_rare, received, holders) if maybe_rare else {}
    )

    coded, named = {}, dict[str, str]()
    for name, column in columns.items():
        known = groups.get(name, [])
        sizes = earlier[name].sum(axis=(1, 2))[:-1] if name in earlier else np.zeros(0)
        coded[name] = _stored_groups(name, _code_values(column, known, name), sizes, holders)
        named |= dict(zip(known, coded[name][1], strict=False))
    if requirement.judge_intersections and len(coded) > 1:
        parts = [pd.Series([*names, None], dtype="str").array[s] for s, names in coded.values()]
        joint = pd.Series(parts[0]).str.cat(map(pd.Series, parts[1:]), sep=INTERSECTION)
        name = INTERSECTION.join(coded)
        cells = [ALIAS.sub(lambda m: named.get(m[0], m[0]), each) for each in groups.get(name, [])]
        coded[name] = _code_values(joint, cells, name)
    # A row of no weight is no evidence, so it must not count toward a group's size.
    kept = weight > 0
    summed, size = {}, len(coding.classes) or 2
    features = None if X is None or requirement.blanks == "group" else Features(X.iloc[kept])
    for name, (s, names) in coded.items():
        if len(names) > MAX_GROUPS:
            raise InputError(
                f"{name!r} would have {len(names):,} groups; the limit is {MAX_GROUPS}. "
                "Merge rare values, or cut a number such as age into bands.",
                code="too_many_groups",
            )
        codes = s[kept], outcome[kept], decision[kept]
        persons = None if people is None else people[kept]
        weights = {variant(False): weight[kept]}
        if features:
            weights |= _for_blanks(requirement, codes, size, weight[kept], persons, features)
        sums = {
            key: batch_moments(codes, len(names), size, w, persons) for key, w in weights.items()
        }
        if is_new is not None and not (new := is_new[kept]).all():
            own = codes[0][new], codes[1][new], codes[2][new]
            for key, each in weights.items():
                who = None if persons is None else persons[new]
                sums[key.replace("all", "new")] = batch_moments(
                    own, len(names), size, each[new], who
                )
        summed[name] = names, sums.pop(variant(False)), sums
    return BatchSummary(replace(coding, buckets=holders.buckets), summed, people, warnings)


def _for_blanks(
    requirement: Requirement,
    codes: tuple[np.ndarray, np.ndarray, np.ndarray],
    n_classes: int,
    weight: np.ndarray,
    people: np.ndarray | None,
    features: Features,
) -> dict[str, np.ndarray]:
    """Weights under which the known rows stand for the blank ones of their kind, as in an audit."""
    (s, y, decided), found = codes, {}
    clusters = None if people is None else pd.factorize(people)[0]
    labels = ("",) * n_classes if n_classes > 2 else ()
    decisions = Decisions(decided.astype(int), y, "", True, None, clusters, labels)
    for by_outcome in {each.needs_outcome for each in requirement.limited_measures}:
        known = (s != UNKNOWN) & ((y != UNKNOWN) | (not by_outcome))
        if min(known.sum(), (~known).sum()) < _MIN_MODELLED:
            continue
        inputs = features.useful_for(np.where(known, s, UNKNOWN), decisions)
        stands_for, is_unasked = known_weights(known, Folds.of(decisions), inputs)
        if is_unasked.mean() <= _MOST_UNASKED:
            found[variant(False, by_outcome)] = weight * stands_for / stands_for[known].mean()
    return found


def _named(stored: list[str]) -> list[str]:
    """Without the aliases, which the reader would put in place of the values they stand for."""
    return [each for each in stored if not ALIAS.fullmatch(each)]


def _key(label: object) -> str | None:
    """`label_key`, under which a stored name also meets its label."""
    key = label_key(label)
    return {"True": "1", "False": "0"}.get(key or "", key)


def _code_values(column: pd.Series, known: list[str], name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the known values and then the new ones, and all those values."""
    positions, distinct = pd.factorize(column)
    at = {_key(each): position for position, each in enumerate(known)}
    names = known
    if any(label_key(each) not in at for each in distinct):
        # Whether -1 is a blank depends on the other values, also of earlier batches.
        values = pd.Series([*distinct, *known], dtype=object)
        found = Codebook.fit(values, name).names
        names = [*known, *{_key(each): each for each in found if _key(each) not in at}.values()]
        at = {_key(each): position for position, each in enumerate(names)}
    codes = [at.get(_key(each), UNKNOWN) for each in distinct]
    return np.array([*codes, UNKNOWN])[positions], names


def _sensitive_columns(
    sensitive_features: Any, coding: Coding | None, rows: int
) -> dict[str, pd.Series]:
    if sensitive_features is None:
        raise InputError(
            "The monitor compares groups, so it needs sensitive_features. "
            "Where none is known yet, pass a column of None.",
            code="no_sensitive_features",
        )
    names = None if coding is None else coding.columns
    columns = sensitive_columns(match_sensitive(sensitive_features, names))
    for column in columns.values():
        require_length("sensitive_features", len(column), rows)
    if names is not None and len(columns) != len(names):
        raise InputError(
            f"sensitive_features has {len(columns)} column(s), but this monitor watches "
            f"{listing(names)}. Pass those, or start a new monitor.",
            code="other_sensitive_columns",
        )
    return dict(zip(names or columns, columns.values(), strict=True))


def _code_labels(
    requirement: Requirement, coding: Coding, decided: pd.Series, y: pd.Series
) -> tuple[Coding, np.ndarray, np.ndarray, list[str]]:
    """The coding with this batch's labels, the decisions' and outcomes' codes, and warnings."""
    if not len(decided):
        raise InputError("decisions is empty, so there is nothing to count.", code="empty_batch")
    if decided.nunique() > MAX_CLASSES or y.nunique() > MAX_CLASSES:
        raise InputError(
            f"decisions or y_true has over {MAX_CLASSES} values, which look like scores. "
            "Apply your threshold first.",
            code="scores_as_decisions",
        )
    decision, decided_as = _code_values(decided, coding.seen, "decisions")
    if blank := int((decision == UNKNOWN).sum()):
        raise InputError(
            f"decisions is blank (or -1) in {blank:,} of {len(decision):,} rows. "
            "Every row needs a decision: fill those in, or leave the rows out.",
            code="blank_decisions",
        )
    outcome, seen = _code_values(y, decided_as, "y_true")
    new = seen[len(coding.seen) :]
    if coding.classes:
        if new:
            raise InputError(
                f"This batch has {listing(new)}, but the monitor's labels are "
                f"{listing(coding.classes)}. Correct it, or list every label in a new monitor's "
                "classes or order.",
                code="new_class",
            )
        codes, warnings = list(range(len(seen))), []
    else:
        if len(seen) > max(2, len(decided_as), len(np.unique(outcome[outcome != UNKNOWN]))):
            raise InputError(
                f"decisions holds {listing(decided_as)}, but y_true has "
                f"{listing(seen[len(decided_as) :])}. Use the same labels in both.",
                code="outcome_labels_differ",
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
            "Correct the labels, or start a new monitor with another pos_label.",
            code="favourable_label_absent",
        )
    if len(seen) <= 2 or not coding.seen:
        return []
    if requirement.pos_label is None:
        raise InputError(
            f"This batch has {new}, but those before it had {listing(coding.seen)}. Correct it, "
            "or start a new monitor with pos_label, classes or order.",
            code="third_label",
        )
    return [f"{new} is a new label. It counts as unfavourable: only {coding.counted!r} is not."]


def _weights(sample_weight: Any, coding: Coding, rows: int) -> np.ndarray:
    if coding.is_weighted != (sample_weight is not None):
        now, then = ("no ", "them") if coding.is_weighted else ("", "none")
        raise InputError(
            f"This batch has {now}weights, but those before it had {then}. "
            "Weigh every batch or none, or start a new monitor.",
            code="weights_in_some_batches",
        )
    return np.ones(rows) if sample_weight is None else checked_weights(sample_weight, rows)


def _people(clusters: Any, rows: int) -> np.ndarray | None:
    """A code for each row's person. A blank is a person of its own."""
    if clusters is None:
        return None
    codes = pd.factorize(as_column(clusters, "clusters"))[0]
    require_length("clusters", len(codes), rows)
    return np.where(codes >= 0, codes, -1 - np.arange(rows))


@dataclass(frozen=True, eq=False)
class HolderCounter:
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


def _stored_groups(
    column: str,
    coded: tuple[np.ndarray, list[str]],
    earlier_rows: np.ndarray,
    holders: HolderCounter,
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


def _under_aliases(column: pd.Series, stored: list[str]) -> pd.Series:
    """A column of labels, with its alias in place of each label that is stored under one."""
    if not any(map(ALIAS.fullmatch, stored)):
        return column
    labels = [each for each in column.dropna().unique() if str(each) not in stored]
    hidden = {each: alias(str(each)) for each in labels if alias(str(each)) in stored}
    return column.astype(object).replace(hidden) if hidden else column


def _stored_labels(
    columns: list[pd.Series],
    maybe_rare: list[str],
    earlier_rows: dict[str, float],
    holders: HolderCounter,
) -> dict[str, str]:
    """The name or the alias to store, for each of these labels that the `columns` show."""
    names = {}
    for value in (each for column in columns for each in column.dropna().unique()):
        name = "".join(Codebook.fit(pd.Series([value]), "decisions").names)
        hidden = alias(name)
        # Whether "None" is a blank depends on a 0 and a 1 beside it, which tell nothing.
        if (name in maybe_rare or hidden in maybe_rare) and normalize_value(name) not in ("0", "1"):
            rows = np.any([column.isin([value]) for column in columns], axis=0)
            stored = name if name in maybe_rare else hidden
            is_common = holders.suffice(hidden, rows, earlier_rows.get(stored, 0))
            names[stored] = name if is_common else hidden
    return names
