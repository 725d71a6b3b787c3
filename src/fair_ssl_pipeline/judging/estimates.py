"""The ways to estimate the groups' rates. `evidence.py` picks those that a verdict rests on.

- `observed`: the known rows alone. Right when blanks are random, or follow the group alone.
- `adjusted`: all rows, with blanks imputed. Right when blanks follow X or the decision.
- `linear`: probabilities in place of a group. Right when they are calibrated, and tell nothing of a
  decision that the group does not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np

from fair_ssl_pipeline.core.intervals import Rate
from fair_ssl_pipeline.core.measure import Measure, cells_of
from fair_ssl_pipeline.core.metrics import count, ratio
from fair_ssl_pipeline.judging.coded import Decisions, GroupedDecisions
from fair_ssl_pipeline.judging.imputation import Imputed, impute
from fair_ssl_pipeline.judging.nuisance import BinnedFeature, Features, Folds
from fair_ssl_pipeline.sample import UNKNOWN

# A few known rows can miss every heavy row, or make a model look flawless. Counting so many more
# people of the usual weight with each decision keeps the coverage, as in Agresti and Coull (1998).
# Plain counts are unchanged.
PSEUDO_PEOPLE = 2


def by_person(values: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    """Sum (groups, rows) values over each person's rows."""
    if clusters is None:
        return values
    sums = [np.bincount(clusters, each) for each in values]
    return np.reshape(sums, (len(values), clusters.max() + 1))


def for_squares(sums: np.ndarray, decisions: Decisions) -> np.ndarray:
    """Scale `by_person`'s sums so that their squares add up as those of single people do.

    The f people of a row each hold 1 / f of its sum, so their squares add up to sum² / f.
    """
    frequency = decisions.frequency
    if frequency is None:
        return sums
    if decisions.clusters is not None:  # Beside frequencies, these join only a row's completions.
        frequency = np.ones(sums.shape[1])
        frequency[decisions.clusters] = decisions.frequency
    return sums / np.sqrt(frequency)


def _by_decision(member: np.ndarray, decisions: Decisions) -> list[np.ndarray]:
    weighted = member * decisions.weights
    hits = weighted * decisions.decided
    return [by_person(each, decisions.clusters) for each in (hits, weighted - hits)]


def _squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("gp,gp->g", values, values)


def _usual_weights(hits: np.ndarray, misses: np.ndarray, decisions: Decisions) -> list[np.ndarray]:
    """In each group, the weight of the person behind a random unit of weight, by decision.

    A group that never had a decision borrows from the other groups, or from the other decision.
    """
    squares = np.array([_squares(for_squares(each, decisions)) for each in (hits, misses)])
    sums = np.array([hits.sum(axis=1), misses.sum(axis=1)])
    own, pooled = ratio(squares, sums), ratio(squares.sum(axis=1), sums.sum(axis=1))
    borrowed = np.fmax(pooled[:, None], own[::-1])
    return list(np.where(np.isnan(own), borrowed, own))


def _correlations(influence: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """(groups, groups) correlations, from each person's influence and the whole variances."""
    shared = ratio(influence @ influence.T, np.sqrt(np.outer(variance, variance)))
    return np.clip(np.nan_to_num(shared), -1, 1)


def weighted_rate(member: np.ndarray, decisions: Decisions, seen: np.ndarray | None = None) -> Rate:
    """Each group's rate, as the count that has its value and its variance.

    The rate is Σ w m d / Σ w m, for weights w, decisions d and the (groups, rows) `member` m. A
    person's influence is the sum of w m (d − rate) over their rows, so the variance is right
    whatever the weights follow, and however alike one person's rows are. Where `member` holds a
    model's guesses, `seen` is how many rows each known member stands for.
    """
    hits, misses = _by_decision(member, decisions)
    known = (hits, misses) if seen is None else _by_decision(seen, decisions)
    hit, miss = _usual_weights(known[0], known[1], decisions)
    total = hits.sum(axis=1) + misses.sum(axis=1)
    value = np.clip(ratio(hits.sum(axis=1), total), 0, 1)

    padded = total + PSEUDO_PEOPLE * (hit + miss)
    centre = ratio(value * total + PSEUDO_PEOPLE * hit, padded)
    influence = for_squares(hits - (hits + misses) * np.nan_to_num(centre)[:, None], decisions)
    variance = _squares(influence) + PSEUDO_PEOPLE * (
        (hit * (1 - centre)) ** 2 + (miss * centre) ** 2
    )
    rows = np.nan_to_num(ratio(centre * (1 - centre) * padded * total, variance))
    return Rate(np.nan_to_num(value) * rows, rows, _correlations(influence, variance))


def _slack(rate: Rate, total: np.ndarray, lower: np.ndarray, higher: np.ndarray) -> np.ndarray:
    """The `Rate.slack` that so much more weight of each decision gives rates on this `total`."""
    down, up = ratio(lower, total + lower), ratio(higher, total + higher)
    return np.nan_to_num([rate.value * down, (1 - rate.value) * up])


def observed_rate(grouping: GroupedDecisions, measure: Measure, min_group_size: int) -> Rate:
    """A rate in every group and then among the blanks; the linear estimate with no group."""
    counted, decisions = Rate.from_counts(grouping.counts, measure), grouping.decisions
    shown_rows = counted.rows * ~grouping.is_withheld(measure)
    is_count = decisions.weight is None and decisions.clusters is None and not grouping.is_proxy
    if is_count or not counted.rows.any():
        return counted.withheld(min_group_size, shown_rows)
    mask = measure.mask(decisions)
    if grouping.is_proxy:
        proba = regressors(grouping, min_group_size)
        rate = linear_rate(proba, mask, decisions.counting(measure)).take(
            np.arange(len(shown_rows))
        )
    else:
        rows = slice(None) if mask.all() else np.flatnonzero(mask)
        rate = weighted_rate(grouping.membership[:, rows], decisions.take(rows).counting(measure))
    return rate.withheld(min_group_size, shown_rows)


@dataclass(frozen=True, eq=False)
class _Completions:
    """Every row once for each outcome that a measure admits, so that a blank can be shared out."""

    outcomes: list[int]  # UNKNOWN alone for a measure that needs none
    decisions: Decisions  # with the measure's values in place of the decisions
    mask: np.ndarray

    @classmethod
    def of(cls, measure: Measure, decisions: Decisions) -> Self:
        rows, outcomes = len(decisions.y), [UNKNOWN]
        if measure.needs_outcome:
            outcomes = cells_of(measure, decisions.size).outcomes.tolist()
        if len(outcomes) > 1:
            # A row's copies are one person, which keeps the variance right.
            people = np.arange(rows) if decisions.clusters is None else decisions.clusters
            copies = np.tile(np.arange(rows), len(outcomes))
            decisions = replace(decisions, clusters=people).take(copies)
        decisions = replace(decisions, y=np.repeat(np.array(outcomes, dtype=np.int8), rows))
        return cls(outcomes, decisions.counting(measure), measure.mask(decisions))

    def stack(self, of_outcome: Callable[[int], np.ndarray]) -> np.ndarray:
        """(..., completions) from each outcome's (..., rows), and 0 outside the mask."""
        parts = [of_outcome(outcome) for outcome in self.outcomes]
        stacked = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
        return stacked if self.mask.all() else stacked * self.mask

    def in_any(self, marked: np.ndarray) -> np.ndarray:
        """A mask of the rows that have a marked completion."""
        return np.logical_or.reduce(marked.reshape(len(self.outcomes), -1))


class Adjusted(NamedTuple):
    """One rate in the judged groups, and what it takes to question the guesses behind it."""

    rate: Rate
    total: np.ndarray  # (groups,) the weight behind each rate
    worst_case: np.ndarray  # (rows of `Folds`,) those that no known rows stand for
    guess: np.ndarray  # (groups, completions) the chance that a blank counts toward each group
    values: np.ndarray  # (completions,)
    weight: np.ndarray  # (completions,)


def adjusted_rates(
    grouping: GroupedDecisions, groups: np.ndarray, measures: Sequence[Measure], features: Features
) -> dict[Measure, Adjusted]:
    """Rates on all rows, in these groups. Either all of the measures need the outcome, or none."""
    decisions, size, classes = grouping.decisions, len(groups), grouping.decisions.size
    # The groups that are not judged share the code `size`.
    recoded = np.full(len(grouping.groups) + 1, size)
    recoded[groups], recoded[UNKNOWN] = np.arange(size), UNKNOWN
    s, y = recoded[grouping.s], decisions.y
    folds, proba = Folds.of(decisions), None
    if grouping.proba is not None:
        proba = _filled(grouping.proba[:, groups], decisions.frequency).T

    def imputed(codes: np.ndarray, n_codes: int, beside: np.ndarray | None = None) -> Imputed:
        """A column with no blank is one more feature, whose effect may differ by decision."""
        inputs = features.useful_for(codes, decisions)
        if beside is not None:
            inputs.append(
                BinnedFeature(classes * beside + decisions.decided, classes * (beside.max() + 1))
            )
        return impute(codes, n_codes, folds, inputs, proba)

    has_every_outcome, has_every_group = (y != UNKNOWN).all(), (s != UNKNOWN).all()
    if not measures[0].needs_outcome:
        whole = imputed(s, size)
    elif has_every_outcome:
        whole = imputed(s, size, beside=y)
    elif has_every_group:
        whole = imputed(y, classes, beside=s)
    else:
        either = (s == UNKNOWN) | (y == UNKNOWN)
        whole = imputed(np.where(either, UNKNOWN, classes * s + y), classes * size)
    s, y = s[folds.source], y[folds.source]
    in_group = (s == np.arange(size)[:, None]) | (s == UNKNOWN)

    @cache
    def of_outcome(part: str, outcome: int) -> np.ndarray:
        """(groups, rows): a part of `Imputed`, for being in the group with this outcome."""
        by_code = getattr(whole, part)
        if outcome == UNKNOWN:
            return by_code
        if has_every_outcome:
            return by_code * (y == outcome)
        return by_code[outcome] * in_group if has_every_group else by_code[outcome::classes]

    @cache
    def may_count(outcome: int) -> np.ndarray:
        return in_group if outcome == UNKNOWN else in_group & ((y == outcome) | (y == UNKNOWN))

    def adjusted(measure: Measure) -> Adjusted:
        rows = _Completions.of(measure, folds.decisions)
        values, weights = rows.decisions.decided, rows.decisions.weights
        member, seen, guess = (
            rows.stack(partial(of_outcome, part)) for part in ("member", "seen", "guess")
        )
        rate, total = weighted_rate(member, rows.decisions, seen), member @ weights
        possible = rows.stack(may_count)
        worst_case = rows.stack(lambda outcome: whole.no_overlap) & possible.any(axis=0)
        if worst_case.any():
            weight = possible[:, worst_case] * weights[worst_case]
            hits = weight @ values[worst_case]
            rate = rate.loosened(_slack(rate, total, weight.sum(axis=1) - hits, hits))
        return Adjusted(rate, total, rows.in_any(worst_case), guess, values, weights)

    return {measure: adjusted(measure) for measure in measures}


def _filled(proba: np.ndarray, frequency: np.ndarray | None) -> np.ndarray:
    """A row with no probabilities gets the mean ones."""
    blank = np.isnan(proba)
    times = np.ones(len(proba)) if frequency is None else frequency
    return np.where(blank, times @ np.nan_to_num(proba) / np.maximum(times @ ~blank, 1), proba)


class ProxyRates(NamedTuple):
    """Two estimates from probabilities in place of a group, such as BISG's.

    The verdict rests on the second. The first is customary, and is only shown: it mixes the
    groups, so with real surnames its gap is about a third of the second's.
    """

    weighted: Rate  # counts a row toward each group by its probability
    linear: Rate  # see `linear_rate`
    worst_case: np.ndarray  # (rows of `Folds`,) those whose blank outcome no known ones stand for


def proxy_rates(
    grouping: GroupedDecisions, groups: np.ndarray, measures: Sequence[Measure], features: Features
) -> dict[Measure, ProxyRates]:
    """Rates in these groups. Known outcomes stand for blank ones, as in the adjusted estimate."""
    decisions, y = grouping.decisions, grouping.decisions.y
    proba, has_proba = grouping.membership[groups], ~grouping.blank
    folds, outcomes = Folds.of(decisions), None
    if (y == UNKNOWN).any() and any(measure.needs_outcome for measure in measures):
        outcomes = impute(y, decisions.size, folds, features.useful_for(y, decisions), proba)
    y, proba, has_proba = y[folds.source], proba[:, folds.source], has_proba[folds.source]
    with_others = _with_others(proba, has_proba, folds.decisions)

    def stands_for(outcome: int) -> np.ndarray:
        if outcome == UNKNOWN:
            return has_proba * 1.0
        return has_proba * 1.0 * (y == outcome if outcomes is None else outcomes.seen[outcome])

    def no_overlap(outcome: int) -> np.ndarray:
        if outcome == UNKNOWN or outcomes is None:
            return np.zeros(len(y), dtype=bool)
        return outcomes.no_overlap & has_proba

    def estimated(measure: Measure) -> ProxyRates:
        rows = _Completions.of(measure, folds.decisions)
        counts, worst_case = rows.stack(stands_for), rows.stack(no_overlap)
        shares, measured = rows.stack(lambda outcome: proba), rows.decisions
        weighted = weighted_rate(shares * counts, measured)
        linear = linear_rate(np.tile(with_others, len(rows.outcomes)), counts, measured)
        linear = linear.take(np.arange(len(groups)))
        if worst_case.any():
            total = shares @ (counts * measured.weights)
            sides = np.bincount(measured.decided, worst_case * measured.weights, minlength=2)
            weighted = weighted.loosened(_slack(weighted, total, *sides))
            linear = linear.loosened(_slack(linear, total, *sides))
        return ProxyRates(weighted, linear, rows.in_any(worst_case))

    return {measure: estimated(measure) for measure in measures}


def _with_others(proba: np.ndarray, has_proba: np.ndarray, decisions: Decisions) -> np.ndarray:
    """Probabilities must add up to 1, so the groups that are left out get one more row."""
    others = np.maximum(1 - proba.sum(axis=0), 0) * has_proba
    expected = others.sum() if decisions.frequency is None else others @ decisions.frequency
    return np.vstack([proba, others]) if expected >= 1 else proba


def regressors(grouping: GroupedDecisions, min_group_size: int) -> np.ndarray:
    """`membership` for `linear_rate`. The small groups are pooled after the blanks, and left 0."""
    proba = grouping.membership
    proba[:-1][grouping.counts[:-1].sum(axis=(1, 2)) < min_group_size] = 0
    return _with_others(proba, np.ones(proba.shape[1], dtype=bool), grouping.decisions)


def linear_leverage(proba: np.ndarray, decisions: Decisions) -> np.ndarray:
    """(groups, rows): least squares on these probabilities. Times any values, each group's mean.

    It is 0 for a group with no probabilities, and for all if they cannot tell the groups apart.
    """
    leverage, used = np.zeros(proba.shape), np.flatnonzero(proba.any(axis=1))
    weighted = proba[used] * decisions.weights
    gram = weighted @ proba[used].T
    if len(used) and np.linalg.matrix_rank(gram, rtol=1e-9) == len(gram):
        leverage[used] = np.linalg.inv(gram) @ weighted
    return leverage


def linear_counts(grouping: GroupedDecisions, min_group_size: int) -> np.ndarray:
    """`weighted_counts` from probabilities alone, with each cell's share found by regression."""
    decisions, sizes = grouping.decisions, grouping.weighted_counts.sum(axis=(1, 2))
    leverage = linear_leverage(regressors(grouping, min_group_size), decisions)
    cells = partial(count, grouping.s, decisions.y, decisions.decided, 0, decisions.size)
    counts = np.concatenate([cells(size * own) for size, own in zip(sizes, leverage, strict=False)])
    return counts * (counts.sum(axis=1, keepdims=True) > 0)  # as a rate is kept within 0 and 1


def linear_rate(proba: np.ndarray, counts: np.ndarray, decisions: Decisions) -> Rate:
    """Each group's rate, by regression on (groups, rows) probabilities (Elzayn et al., 2023).

    `counts` is how much each row enters the rate. Probabilities are calibrated on all rows, and no
    longer among those of one outcome. So the hits and the rows that enter are each regressed on all
    rows, and the rate is the ratio of the two, with its variance by the delta method.
    """
    leverage = linear_leverage(proba, decisions)
    sums = np.array([counts * decisions.decided, counts], dtype=float)
    hits, entering = means = sums @ leverage.T
    is_measured = entering > 0
    leverage *= np.nan_to_num(ratio(is_measured * 1.0, entering))[:, None]
    value = np.nan_to_num(ratio(hits, entering)) * is_measured
    of_hits, of_entering = sums - means @ proba
    influence, own_leverage = (
        for_squares(by_person(leverage * each, decisions.clusters), decisions)
        for each in (of_hits - np.outer(value, of_entering), counts)
    )
    variance = _squares(influence) + PSEUDO_PEOPLE * _squares(own_leverage) ** 2
    margin = np.minimum(np.sqrt(variance), 0.5)
    centre = np.clip(value, margin, 1 - margin)
    rows = np.nan_to_num(ratio(centre * (1 - centre), variance))
    return Rate(np.clip(value, 0, 1) * rows, rows, _correlations(influence, variance))
