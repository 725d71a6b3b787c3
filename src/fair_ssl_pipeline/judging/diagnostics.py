"""Whether the blanks fall at random, and which features are proxies for a group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy  # It loads `stats`, which takes long, only when that is used.

from fair_ssl_pipeline.core.intervals import Rate
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.binning import band_codes, fit_bands
from fair_ssl_pipeline.judging.coded import Grouping
from fair_ssl_pipeline.judging.nuisance import MIN_ROWS, cross_fit, draw_rows, encode
from fair_ssl_pipeline.judging.records import ProxyFeature, Randomness
from fair_ssl_pipeline.sample import UNKNOWN

# What the blanks leave unknown: the worst case, and whether they fall at random.


# A warning needs a difference that is both certain and large enough to matter. The level is
# strict because a cross-fitted AUC varies more than the rank test assumes.
LEVEL = 1e-4
MIN_AUC = 0.55
MIN_DIFFERENCE = 0.02
UNLIKE_QUANTILE = 0.01


def worst_case_gap(grouping: Grouping, requirement: Requirement) -> float:
    """The largest gap on these rows that any way of filling the blanks could give.

    One group takes every favourable decision that could be its own, and another takes every
    unfavourable one. No row is needed twice, so the bound is reached.
    """
    counts, groups = grouping.weighted_counts, requirement.judged_groups(grouping.counts)
    if len(groups) < 2 or grouping.is_proxy:
        return np.nan
    # The same counts with every blank outcome read as either outcome.
    either = counts.copy()
    if requirement.needs_outcome:
        either[:, :-1] += counts[:, -1:]
    gaps = []
    for measure in requirement.gap_measures:
        known = Rate.from_counts(counts, measure).take(groups)
        possible = Rate.from_counts(either, measure)
        hits = possible.hits[groups] + possible.hits[-1]
        misses = possible.rows[groups] + possible.rows[-1] - hits
        highest = ratio(hits, hits + known.rows - known.hits)
        lowest = ratio(known.hits, known.hits + misses)
        # A group with only one kind of decision to draw on has that rate, however it is filled.
        highest = np.where(np.isnan(highest), lowest, highest)
        lowest = np.where(np.isnan(lowest), highest, lowest)
        gaps.append((highest[:, None] - lowest)[~np.eye(len(groups), dtype=bool)])
    return float(np.fmax.reduce(np.concatenate(gaps)))


def _tell_apart(known: np.ndarray, decided: np.ndarray, X: pd.DataFrame) -> Randomness:
    """How well a classifier tells the known rows from the blank ones."""
    sides = draw_rows(known), draw_rows(~known)
    rows = np.concatenate(sides)
    # Trained on equal numbers, the forest ranks well even when one side is tiny.
    trained = np.concatenate([np.arange(len(side)) < min(map(len, sides)) for side in sides])
    score = cross_fit(encode(X, decided, rows), np.where(trained, known[rows], UNKNOWN), 2)[:, 1]
    of_known, of_blank = score[known[rows]], score[~known[rows]]
    test = scipy.stats.mannwhitneyu(of_known, of_blank, alternative="greater")
    auc = test.statistic / (len(of_known) * len(of_blank))
    unlike = (of_blank < np.quantile(of_known, UNLIKE_QUANTILE, method="lower")).mean()
    return {
        "auc": auc,
        "unlike_share": unlike * (~known).mean(),
        "features_differ": bool(test.pvalue < LEVEL and auc >= MIN_AUC),
    }


def _p_value(hits: np.ndarray, rows: np.ndarray) -> float:
    return float(scipy.stats.fisher_exact(np.column_stack([rows - hits, hits])).pvalue)


def randomness(
    codes: np.ndarray,
    decided: np.ndarray,
    X: pd.DataFrame | None,
    clusters: np.ndarray | None = None,
    labels: Sequence[str] = (),
) -> Randomness:
    """Compare the rows where a column is known with those where it is blank.

    The decisions are compared even without X, which catches outcomes that are recorded only
    after an approval. `unlike_share` is the share of all rows that are blank and look less like
    the known rows than 99% of those do. Of more than two `labels`, the one that differs most is
    reported.
    """
    known = codes != UNKNOWN
    found: Randomness = {
        "blank_rows": int((~known).sum()),
        "selection_rate_known": None,
        "selection_rate_blank": None,
        "decisions_differ": None,
        "auc": None,
        "unlike_share": None,
        "features_differ": None,
    }
    if clusters is not None:
        # The tests need independent rows: a forest would know a person again.
        first = np.unique(clusters, return_index=True)[1]
        known, decided, X = known[first], decided[first], None if X is None else X.iloc[first]
    if min(known.sum(), (~known).sum()) < MIN_ROWS:
        return found
    size = len(labels) or 2
    table = np.bincount(size * known + decided, minlength=2 * size).reshape(2, size)
    rows, counted = table.sum(axis=1), 1
    if labels:
        counted = int(np.ptp(table / rows[:, None], axis=0).argmax())
        found["label"] = labels[counted]
    hits, level = table[:, counted], LEVEL / (len(labels) or 1)
    of_blank, of_known = hits / rows
    differ = abs(of_known - of_blank) >= MIN_DIFFERENCE and _p_value(hits, rows) < level
    found |= {
        # Rounded, or subtracting the groups' rates would give a withheld one back.
        "selection_rate_known": round(of_known, 2),
        "selection_rate_blank": round(of_blank, 2),
        "decisions_differ": bool(differ),
    }
    return found if X is None else found | _tell_apart(known, decided, X)


# The feature columns that stand in for a sensitive column.


MIN_STRENGTH = 0.1
PROXY_LEVEL = 0.01
MAX_LISTED = 8


def _association(column: pd.Series, s: np.ndarray) -> tuple[float, float]:
    """Cramér's V, less what chance alone gives a column of many levels, and its p-value."""
    table = scipy.stats.contingency.crosstab(band_codes(fit_bands(column), column)[0], s).count
    if min(table.shape) < 2:
        return 0.0, 1.0
    test = scipy.stats.chi2_contingency(table, correction=False)
    excess = max(test.statistic - test.dof, 0) / (len(s) * (min(table.shape) - 1) - test.dof)
    return float(np.sqrt(excess)), float(test.pvalue)


def proxy_features(
    grouping: Grouping, requirement: Requirement, X: pd.DataFrame
) -> list[ProxyFeature]:
    """The columns that go with the group, strongest first: 0 is unrelated and 1 is a copy."""
    s = grouping.s
    if grouping.is_proxy:
        s = np.where(grouping.blank, s, grouping.membership.argmax(axis=0))
    rows = draw_rows(np.isin(s, requirement.judged_groups(grouping.counts)))
    found: list[ProxyFeature] = []
    if len(rows) == 0:
        return found
    for name, column in X.iloc[rows].infer_objects().items():
        strength, p_value = _association(column, s[rows])
        if strength >= MIN_STRENGTH and p_value < PROXY_LEVEL / X.shape[1]:
            found.append({"feature": str(name), "strength": strength})
    return sorted(found, key=lambda proxy: -proxy["strength"])[:MAX_LISTED]
