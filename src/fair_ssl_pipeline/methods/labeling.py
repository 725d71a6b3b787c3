"""Active learning: which rows to label next, and what more labels would bring.

Both rest on a Bayesian logistic model of the outcome, on the columns that FairClassifier's own
additive model reads. How much a label would shrink its posterior variance does not depend on the
label's value, so it is known in advance.
"""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.extmath import randomized_svd

from fair_ssl_pipeline.core.logistic import fit_logistic
from fair_ssl_pipeline.data.arguments import read_group_argument, read_label_argument
from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.errors import DataWarning, InputError, Setting, require_number, warn
from fair_ssl_pipeline.methods.base import read_weights, require_rows
from fair_ssl_pipeline.methods.fair_classifier.additive import Basis
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    check_row_order,
    encode_groups,
    encode_outcome,
    sensitive_columns,
    to_pandas,
    warn_of,
)

PRIOR_VARIANCE = 0.05  # of a weight; a third of it, or four times it, chose worse rows
INTERCEPT_VARIANCE = 4.0  # keeps the base rate off 0 while only one outcome has been seen
MIN_VARIANCE = 0.05  # of a column: a level of under 2% of the rows is not worth a label
MAX_COLUMNS = 200  # beyond them, the leading principal components stand in
# The variance of the base rate counts this much more. Where the chosen rows are unlike the rest,
# an error there moves the threshold, and with it the share of rows that are selected.
BASE_RATE_WEIGHT = 5.0
MAX_CLASS_LABELS = 2_000  # of more, a weighted sample of this size is used
POOL_ROWS = 2_000  # rows that stand for the table

# The picks come from so many rows. Among more, they are outliers, and teach less.
CANDIDATES, CANDIDATES_PER_PICK = 1_500, 10
MAX_PLANNED = 1_000  # further picks are random: planning so far ahead of the labels gains nothing
MIN_QUOTA_SHARE = 0.75  # A group gets at least this share of its proportional labels.
MIN_GROUP_LABELS = 10  # however small the group, while that takes at most half of all labels

MIN_PER_CLASS = 5  # known outcomes of each kind
MIN_USEFUL_GAIN = 0.005  # of MCC for 100 labels: a test would need tens of thousands to show less
DRAWS = 200  # from the posterior, for the expected gain
PRIOR_SCALES = 3.0 ** np.arange(-3, 4)  # of the prior's variance, among which the labels decide


@dataclass(frozen=True, eq=False)
class DesignMatrices:
    """Three sets of rows as (rows, columns) numbers. The last column is the intercept's."""

    labeled: np.ndarray
    y: np.ndarray  # (labeled rows,) class codes
    label_weight: np.ndarray  # (labeled rows,) how many labels each counts for
    pool: np.ndarray  # drawn from all rows by their weights
    candidates: np.ndarray

    @classmethod
    def of(
        cls,
        X: Any,
        y: np.ndarray,
        weight: np.ndarray,
        candidates: np.ndarray,
        rng: np.random.Generator,
    ) -> Self:
        """Encode only the rows that are needed, so that the table's length costs nothing."""
        known = rng.permutation(np.flatnonzero((y != UNKNOWN) & (weight > 0)))
        labeled = known[pd.Series(known).groupby(y[known]).cumcount().to_numpy() < MAX_CLASS_LABELS]
        inflation = np.maximum(np.bincount(y[known]) / MAX_CLASS_LABELS, 1)
        label_weight = weight[labeled] / weight.mean() * inflation[y[labeled]]
        pool = rng.choice(len(y), POOL_ROWS, p=weight / weight.sum())
        needed, at = np.unique(np.concatenate([labeled, pool, candidates]), return_inverse=True)
        # The fit warns of odd values itself, and counts them on the whole table.
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            encoder = TableEncoder().set_output(transform="default")
            encoded = encoder.fit_transform(_safe_indexing(to_pandas(X), needed))
        columns = Basis.fit(encoded).transform(encoded)
        parts = np.split(at, np.cumsum([len(labeled), POOL_ROWS]))
        columns -= columns[parts[1]].mean(axis=0)
        columns = columns[:, columns[parts[1]].var(axis=0) > MIN_VARIANCE]
        if columns.shape[1] > MAX_COLUMNS:
            columns = columns @ randomized_svd(columns[parts[1]], MAX_COLUMNS, random_state=0)[2].T
        columns = np.column_stack([columns, np.ones(len(columns))])
        return cls(
            columns[parts[0]], y[labeled], label_weight, columns[parts[1]], columns[parts[2]]
        )


@dataclass(frozen=True, eq=False)
class LaplacePosterior:
    """A normal distribution of the weights. With three classes or more, each against the rest."""

    mean: np.ndarray  # (columns, classes), or (columns, 1) for two classes
    covariance: np.ndarray  # (columns, columns), shared by the classes
    log_evidence: float  # of the labels under the prior, for two classes

    @classmethod
    def fit(cls, design: DesignMatrices, prior: float = PRIOR_VARIANCE) -> Self:
        """Fit on any number of labels, also on none or on one class."""
        Z, weight, classes = design.labeled, design.label_weight, design.y.max(initial=1) + 1
        targets = design.y[:, None] == ([1] if classes == 2 else np.arange(classes))
        precision = 1 / np.append(np.full(Z.shape[1] - 1, prior), INTERCEPT_VARIANCE)
        mean = np.column_stack(
            [fit_logistic(Z, target, weight, precision=precision) for target in targets.T]
        )
        odds = Z @ mean
        hessian = (Z.T * (weight * _bernoulli_variance(expit(odds)))) @ Z + np.diag(precision)
        fit = weight @ (targets * odds - np.logaddexp(0, odds)) - precision @ mean**2 / 2
        volume = (np.log(precision).sum() - np.linalg.slogdet(hessian)[1]) / 2
        return cls(mean, np.linalg.inv(hessian), float(fit.sum() + volume))

    def outcome_variance(self, rows: np.ndarray) -> np.ndarray:
        """(rows,) the variance of each row's outcome."""
        return _bernoulli_variance(expit(rows @ self.mean))


def _bernoulli_variance(proba: np.ndarray) -> np.ndarray:
    """(rows,) p (1 - p), averaged over the columns of (rows, classes) probabilities."""
    return (proba * (1 - proba)).mean(axis=1)


class VarianceReduction:
    """How much each candidate's label would shrink the variance of the pool's probabilities.

    With the covariance S, a label at z of precision w shrinks it by w z'SMSz / (1 + w z'Sz), where
    M is the mean of gg' over the pool, for the slopes g = p (1 - p) z, plus a term for the slope of
    the base rate. Both forms are kept up to date for every z.
    """

    def __init__(
        self, posterior: LaplacePosterior, design: DesignMatrices, precision: np.ndarray
    ) -> None:
        self.covariance, self._Z, self._precision = (
            posterior.covariance,
            design.candidates,
            precision,
        )
        slopes = design.pool * posterior.outcome_variance(design.pool)[:, None]
        overall = slopes.mean(axis=0)
        self._M = slopes.T @ slopes / len(slopes) + BASE_RATE_WEIGHT * np.outer(overall, overall)
        spread = self._Z @ self.covariance
        self._own = (spread * self._Z).sum(axis=1)
        self._shared = ((spread @ self._M) * spread).sum(axis=1)

    def gains(self) -> np.ndarray:
        """(candidates,) what each label would take off the variance."""
        return self._precision * self._shared / (1 + self._precision * self._own)

    def add(self, candidate: int) -> None:
        """Count on this candidate's label."""
        precision, along = self._precision[candidate], self.covariance @ self._Z[candidate]
        size, pulled = precision / (1 + precision * self._own[candidate]), self._M @ along
        a, b = (self._Z @ np.column_stack([along, self.covariance @ pulled])).T
        self._shared += size * a * (size * a * (along @ pulled) - 2 * b)
        self._own -= size * a**2
        self.covariance = self.covariance - size * np.outer(along, along)


def rows_to_label(
    model: Any,
    X: Any,
    y: Any,
    n: int,
    *,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    among: Any = None,
    random_state: Any = 0,
) -> np.ndarray:
    """Return the positions of the n rows without an outcome that are most worth labeling.

    Chosen rows are no random sample, and neither are those left. Set the test rows aside first,
    and measure nothing on the rest.

    Parameters
    ----------
    model : fitted classifier with `predict_proba`, or None
        Adds its view of which outcomes are in doubt. The choice works without one.
    X, y
        As for `FairClassifier.fit`. y may be all blank, and may hold any number of classes.
    n : int
        With fewer blank rows than this, all of them are returned, with a warning.
    sensitive_features : one or several columns, optional
        No group then gets much less than its share of the labels, and a small one gets more.
    sample_weight : (rows,), optional
        A row that weighs nothing is never chosen.
    among : (rows,) mask, optional
        The rows that can be labeled.
    random_state : int, optional

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> y = np.where(np.arange(500) < 20, X[:, 0] > 0, np.nan)
    >>> rows = rows_to_label(None, X, y, 10)
    >>> len(set(rows)), bool(np.isnan(y[rows]).all())
    (10, True)
    """
    require_number("n", n, 0, whole=True)
    X = to_pandas(X)
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    given = {"y": y, "sensitive_features": sensitive_features, "among": among}
    warn_of(check_row_order(X=X, sample_weight=sample_weight, **given))
    codes = (
        np.full(rows, UNKNOWN) if y is None else encode_outcome(read_label_argument(y, "y")[0])[1]
    )
    groups = group_codes(sensitive_features)
    allowed = np.ones(rows, bool) if among is None else np.asarray(among)
    if allowed.dtype != bool:
        raise InputError(
            "{setting} must be a mask of True and False, not of {dtype}.",
            code="not_a_mask",
            setting=Setting("among"),
            dtype=str(allowed.dtype),
        )
    require_rows(rows, y=codes, among=allowed)
    for column in groups:
        require_rows(rows, sensitive_features=column)
    weight = read_weights(sample_weight, rows)
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))

    blank = rng.permutation(np.flatnonzero((codes == UNKNOWN) & allowed & (weight > 0)))
    if n > len(blank):
        warn(
            "Only {available:,} rows can be labeled, not {n:,}. A blank in y is None or NaN.",
            code="too_few_rows_to_label",
            available=len(blank),
            n=n,
        )
    if not 0 < n < len(blank):
        return blank[:n]
    planned = min(n, MAX_PLANNED)
    candidates = shortlist(blank, planned, groups)
    design = DesignMatrices.of(X, codes, weight, candidates, rng)
    posterior = LaplacePosterior.fit(design)
    variance = posterior.outcome_variance(design.candidates)
    if model is not None:
        variance = np.sqrt(variance * _models_variance(model, X, sensitive_features, candidates))
    planner = VarianceReduction(posterior, design, variance * weight[candidates] / weight.mean())
    picks = candidates[
        _pick_greedily(planner, planned, *_quotas(groups, codes, candidates, planned))
    ]
    return np.concatenate([picks, blank[~np.isin(blank, picks)][: n - planned]])


def group_codes(sensitive_features: Any) -> list[np.ndarray]:
    """The codes of each sensitive column."""
    sensitive_features = read_group_argument(sensitive_features)[0]
    given = {} if sensitive_features is None else sensitive_columns(sensitive_features)
    return [encode_groups(column)[1] for column in given.values()]


def shortlist(blank: np.ndarray, n: int, groups: list[np.ndarray]) -> np.ndarray:
    """The rows to choose n from: the first of the shuffled `blank`, and enough of each group."""
    kept = np.arange(len(blank)) < max(CANDIDATES, CANDIDATES_PER_PICK * n)
    for s in groups:
        own = s[blank]
        for group in range(own.max(initial=UNKNOWN) + 1):
            kept[np.flatnonzero(own == group)[: 3 * MIN_GROUP_LABELS]] = True
    return blank[kept]


def _pick_greedily(
    planner: VarianceReduction, n: int, members: np.ndarray, owed: np.ndarray
) -> np.ndarray:
    """Take the best candidate n times. `members` is (groups, candidates), `owed` (groups,).

    Groups that are still owed labels get the last picks, but no more than half of them.
    """
    free, picks, owed = np.ones(members.shape[1], bool), [], owed.copy()
    for left in range(n, 0, -1):
        owed[~(members & free).any(axis=1)] = 0
        is_due = left <= min(owed.clip(min=0).sum(), (n + 1) // 2)
        allowed = free & members[owed.argmax()] if is_due else free
        picks.append(best := int(np.where(allowed, planner.gains(), -np.inf).argmax()))
        planner.add(best)
        free[best] = False
        owed -= members[:, best]
    return np.array(picks, dtype=int)


def _quotas(
    groups: list[np.ndarray], y: np.ndarray, candidates: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which candidates each group has, and how many of the n picks it is owed."""
    members, owed, total = [], [], (y != UNKNOWN).sum() + n
    for s in groups:
        sizes = np.bincount(s[s != UNKNOWN])
        for group, size in enumerate(sizes):
            least = max(
                MIN_QUOTA_SHARE * total * size / len(s),
                min(MIN_GROUP_LABELS, total / 2 / len(sizes)),
            )
            members.append(s[candidates] == group)
            owed.append(int(least) - (s[y != UNKNOWN] == group).sum())
    return np.array(members, dtype=bool).reshape(-1, len(candidates)), np.array(owed, dtype=int)


def _models_variance(model: Any, X: Any, sensitive_features: Any, rows: np.ndarray) -> np.ndarray:
    if not hasattr(model, "predict_proba"):
        raise InputError(
            "model must be None or have predict_proba, not {kind}.",
            code="model_without_probabilities",
            kind=type(model).__name__,
        )
    inputs = {}
    if getattr(model, "group_aware", False):
        if sensitive_features is None:  # Its probabilities cannot be had, and are not needed.
            return np.ones(len(rows)) / 4
        columns = sensitive_columns(sensitive_features)
        inputs["sensitive_features"] = {n: c.to_numpy()[rows] for n, c in columns.items()}
    proba = np.asarray(model.predict_proba(_safe_indexing(X, rows), **inputs), dtype=float)
    # A model that is sure on few labels is often wrong.
    return _bernoulli_variance(proba.clip(0.01, 0.99))


class ExpectedGain(NamedTuple):
    """The expected gain, and a range that the real one should fall in."""

    gain: float
    low: float
    high: float


def expected_gain(X: Any, y: Any, more: int, sample_weight: Any = None) -> ExpectedGain | None:
    """Draw the truth and the fit after `more` chosen labels from the posterior, and score both.

    None unless there are two outcomes, each known `MIN_PER_CLASS` times.
    """
    codes, rng = encode_outcome(read_label_argument(y, "y")[0])[1], np.random.default_rng(0)
    weight = read_weights(sample_weight, len(codes))
    counts = np.bincount(codes[(codes != UNKNOWN) & (weight > 0)])
    if len(counts) != 2 or counts.min() < MIN_PER_CLASS:
        return None
    candidates = rng.permutation(np.flatnonzero(codes == UNKNOWN))[:CANDIDATES]
    design = DesignMatrices.of(X, codes, weight, candidates, rng)
    posteriors = [LaplacePosterior.fit(design, PRIOR_VARIANCE * scale) for scale in PRIOR_SCALES]
    log_posteriors = (
        np.array([each.log_evidence for each in posteriors]) - np.log(PRIOR_SCALES) ** 2 / 2
    )
    posterior = posteriors[log_posteriors.argmax()]
    precision = posterior.outcome_variance(design.candidates) * weight[candidates] / weight.mean()
    planner = VarianceReduction(posterior, design, precision)
    _pick_greedily(
        planner, min(more, len(candidates)), np.zeros((0, len(candidates)), bool), np.zeros(0)
    )

    later = posterior.mean + _antithetic_draws(posterior.covariance - planner.covariance, rng)
    truth = expit(design.pool @ (later + _antithetic_draws(planner.covariance, rng)))
    now = _decide(design.pool, posterior.mean, posterior.covariance)
    gains = _mcc(_decide(design.pool, later, planner.covariance), truth) - _mcc(now, truth)
    return ExpectedGain(max(float(gains.mean()), 0.0), *np.quantile(gains, [0.05, 0.95]).tolist())


def _antithetic_draws(covariance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(columns, DRAWS) about 0, in opposite pairs, which steadies their mean effect."""
    sizes, axes = np.linalg.eigh(covariance)
    half = axes * np.sqrt(sizes.clip(min=0)) @ rng.normal(size=(len(sizes), DRAWS // 2))
    return np.hstack([half, -half])


def _decide(pool: np.ndarray, means: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(rows, draws) the decisions with the best expected MCC."""
    spread = ((pool @ covariance) * pool).sum(axis=1, keepdims=True)
    proba = expit(pool @ means / np.sqrt(1 + np.pi * spread / 8))  # MacKay's approximation
    ranked = -np.sort(-proba, axis=0)[:-1]
    share = np.arange(1, len(pool))[:, None] / len(pool)
    scaled_mcc = (
        ranked.cumsum(axis=0) / len(pool) - share * proba.mean(axis=0)
    ) / _bernoulli_deviation(share)
    return proba >= np.take_along_axis(ranked, scaled_mcc.argmax(axis=0)[None], axis=0)


def _mcc(decisions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    share, rate = decisions.mean(axis=0), truth.mean(axis=0)
    return ((decisions * truth).mean(axis=0) - share * rate) / (
        _bernoulli_deviation(share) * _bernoulli_deviation(rate)
    )


def _bernoulli_deviation(share: np.ndarray) -> np.ndarray:
    return np.sqrt(share * (1 - share)).clip(min=1e-9)
