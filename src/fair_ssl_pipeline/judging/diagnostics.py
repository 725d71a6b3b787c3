"""Whether the blanks fall at random, and which features are proxies for a group."""

import numpy as np
import pandas as pd
import scipy  # It loads `stats`, which takes long, only when that is used.

from fair_ssl_pipeline.core.frequency import draw, tally
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.binning import band_codes, fit_bands
from fair_ssl_pipeline.judging.coded import Decisions, GroupedDecisions
from fair_ssl_pipeline.judging.imputation import levels_without_overlap
from fair_ssl_pipeline.judging.nuisance import MAX_DRAWN_ROWS, BinnedFeature
from fair_ssl_pipeline.judging.records import ProxyFeature, Randomness
from fair_ssl_pipeline.sample import UNKNOWN

# A warning needs a difference that is both certain and large enough to matter. The level is
# strict because a cross-fitted AUC varies more than the rank test assumes.
LEVEL = 1e-4
MIN_AUC = 0.55
MIN_DIFFERENCE = 0.02
UNLIKE_QUANTILE = 0.01
MIN_ROWS = 30  # With fewer known or blank rows, a test says nothing useful.
MAX_TREE_ROWS = 1_500  # keeps the forest's cost flat, however many rows are audited
FOREST_FOLDS = 2
MAX_FISHER_ROWS = 10_000_000  # SciPy's test multiplies the margins, which overflows in the billions

MIN_STRENGTH = 0.1  # Cramér's V below this is conventionally negligible.
PROXY_LEVEL = 0.01  # shared among the features
MAX_LISTED = 8


def _encoded(X: pd.DataFrame, decided: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows' features as numbers, with the decision as one more."""
    from fair_ssl_pipeline.data.encoder import TableEncoder

    features = TableEncoder().fit_transform(X.iloc[rows])
    return np.column_stack([features, decided[rows].astype(np.float32)])


def _cross_fit(features: np.ndarray, codes: np.ndarray, n_codes: int) -> np.ndarray:
    """(rows, n_codes) probabilities, learnt from the rows whose code is not UNKNOWN.

    Every row, known or not, is scored by one forest that never saw it, so the guesses are as
    good on the known rows as on the blank ones. The rows must be in random order.
    """
    # Loading scikit-learn would take longer than an audit that has no X.
    from sklearn.ensemble import RandomForestClassifier

    fold = np.arange(len(codes)) % FOREST_FOLDS
    proba = np.zeros((len(codes), n_codes))
    for held_out in range(FOREST_FOLDS):
        train = (fold != held_out) & (codes != UNKNOWN)
        if train.any():
            forest = RandomForestClassifier(
                n_estimators=16,
                max_depth=10,
                min_samples_leaf=5,
                max_features=min(features.shape[1], max(3, round(2 * features.shape[1] ** 0.5))),
                max_samples=min(MAX_TREE_ROWS, int(train.sum())),
                random_state=held_out,
            ).fit(features[train], codes[train])
            scored = fold == held_out
            proba[np.ix_(scored, forest.classes_)] = forest.predict_proba(features[scored])
    return proba


def _classifier_test(known: np.ndarray, decisions: Decisions, X: pd.DataFrame) -> Randomness:
    """A classifier two-sample test: how well a forest tells known rows from blank ones."""
    sides = [draw(side, decisions.frequency, MAX_DRAWN_ROWS) for side in (known, ~known)]
    rows = np.concatenate(sides)
    # Trained on equal numbers, the forest ranks well even when one side is tiny.
    trained = np.concatenate([np.arange(len(side)) < min(map(len, sides)) for side in sides])
    features = _encoded(X, decisions.decided, rows)
    score = _cross_fit(features, np.where(trained, known[rows], UNKNOWN), 2)[:, 1]
    of_known, of_blank = score[known[rows]], score[~known[rows]]
    test = scipy.stats.mannwhitneyu(of_known, of_blank, alternative="greater")
    auc = test.statistic / (len(of_known) * len(of_blank))
    unlike = (of_blank < np.quantile(of_known, UNLIKE_QUANTILE, method="lower")).mean()
    return {
        "auc": auc,
        "unlike_share": unlike * np.average(~known, weights=decisions.frequency),
        "features_differ": bool(test.pvalue < LEVEL and auc >= MIN_AUC),
    }


def _p_value(hits: np.ndarray, rows: np.ndarray) -> float:
    if rows.sum() > MAX_FISHER_ROWS:
        # So large a whole fixes the rate that the smaller side is tested against.
        side, rate = rows.argmin(), hits.sum() / rows.sum()
        return float(scipy.stats.binomtest(hits[side], rows[side], rate).pvalue)
    return float(scipy.stats.fisher_exact(np.column_stack([rows - hits, hits])).pvalue)


def randomness(
    codes: np.ndarray, decisions: Decisions, X: pd.DataFrame | None, in_totals: np.ndarray
) -> Randomness:
    """Compare the rows where a column is known with those where it is blank.

    The decisions are compared even without X, which catches outcomes that are recorded only
    after an approval. `unlike_share` is the share of all rows that are blank and look less like
    the known rows than 99% of those do. Of more than two labels, the one that differs most is
    reported. Only the rows `in_totals` are compared.
    """
    known, labels, size = codes != UNKNOWN, decisions.labels, decisions.size
    found: Randomness = {
        "blank_rows": decisions.rows(~known),
        "selection_rate_known": None,
        "selection_rate_blank": None,
        "decisions_differ": None,
        "auc": None,
        "unlike_share": None,
        "features_differ": None,
    }
    kept = np.flatnonzero(in_totals)
    if decisions.clusters is not None:
        # The tests need independent rows: a forest would know a person again.
        kept = kept[np.unique(decisions.clusters[kept], return_index=True)[1]]
    if len(kept) < len(known):
        known, decisions = known[kept], decisions.take(kept)
        X = None if X is None else X.iloc[kept]
    if min(decisions.rows(known), decisions.rows(~known)) < MIN_ROWS:
        return found
    table = tally(size * known + decisions.decided, decisions.frequency, 2 * size).reshape(2, size)
    rows, counted = table.sum(axis=1), 1
    if labels:
        counted = int(np.ptp(table / rows[:, None], axis=0).argmax())
        found["label"] = labels[counted]
    hits, level = table[:, counted], LEVEL / (len(labels) or 1)
    of_blank, of_known = hits / rows
    differ = abs(of_known - of_blank) >= MIN_DIFFERENCE and _p_value(hits, rows) < level
    found |= {
        "selection_rate_known": round(of_known, 2),
        "selection_rate_blank": round(of_blank, 2),
        "decisions_differ": bool(differ),
    }
    return found if X is None else found | _classifier_test(known, decisions, X)


def feature_without_overlap(known: np.ndarray, decisions: Decisions, X: pd.DataFrame) -> str | None:
    """The feature whose values mark the most rows that are almost never known, if any does."""
    rows = draw(np.ones(len(known), dtype=bool), decisions.frequency, MAX_DRAWN_ROWS)
    beside = known[rows], decisions.decided[rows], np.ones(len(rows))
    by_decision = levels_without_overlap([], *beside).sum()
    marked = [
        levels_without_overlap([BinnedFeature.of(column)], *beside).sum() - by_decision
        for _, column in X.iloc[rows].items()
    ]
    return str(X.columns[np.argmax(marked)]) if max(marked) > by_decision else None


def _association(column: pd.Series, s: np.ndarray) -> tuple[float, float]:
    """Cramér's V, less what chance alone gives a column of many levels, and its p-value."""
    table = scipy.stats.contingency.crosstab(band_codes(fit_bands(column), column)[0], s).count
    if min(table.shape) < 2:
        return 0.0, 1.0
    test = scipy.stats.chi2_contingency(table, correction=False)
    excess = max(test.statistic - test.dof, 0) / (len(s) * (min(table.shape) - 1) - test.dof)
    return float(np.sqrt(excess)), float(test.pvalue)


def proxy_features(
    grouping: GroupedDecisions, requirement: Requirement, X: pd.DataFrame
) -> list[ProxyFeature]:
    """The columns that go with the group, strongest first: 0 is unrelated and 1 is a copy."""
    s = grouping.s
    if grouping.is_proxy:
        s = np.where(grouping.blank, s, grouping.membership.argmax(axis=0))
    is_judged = np.isin(s, requirement.judged_groups(grouping.counts))
    rows = draw(is_judged, grouping.decisions.frequency, MAX_DRAWN_ROWS)
    found: list[ProxyFeature] = []
    if len(rows) == 0:
        return found
    for name, column in X.iloc[rows].infer_objects().items():
        strength, p_value = _association(column, s[rows])
        if strength >= MIN_STRENGTH and p_value < PROXY_LEVEL / X.shape[1]:
            found.append({"feature": str(name), "strength": strength})
    return sorted(found, key=lambda proxy: -proxy["strength"])[:MAX_LISTED]
