"""`incumbent`: learn the outcome when only the rows that an older score approved have one.

A model of the approved rows has never met what got the others declined. The old score has, so

    log odds = slope × old score + share × residual + intercept

where the *residual* is what our own model says beyond the score. The features stand in for the
score, which a decision therefore does not need. Past the old cutoff, where no label can tell, the
slope has a floor. No outcome is made up, so none can pass for evidence.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, xlogy

from fair_ssl_pipeline.core.logistic import fit_logistic
from fair_ssl_pipeline.data.rare import blur_cuts
from fair_ssl_pipeline.errors import InputError, warn
from fair_ssl_pipeline.methods.base import require_rows
from fair_ssl_pipeline.methods.fair_classifier.additive import Additive, Basis
from fair_ssl_pipeline.methods.fair_classifier.ensemble import effective_weights
from fair_ssl_pipeline.methods.fair_classifier.trees import Trees
from fair_ssl_pipeline.sample import UNKNOWN, Codebook, as_column, label_key, label_keys

MAX_OVERRIDES = 0.25  # of the approved rows' share of outcomes, which the declined rows may have
MIN_DECLINED = 0.02  # of the rows: fewer leave nothing to extend the model to
MIN_LOG_LIKELIHOOD_RATIO = 12.0  # the best of all cuts of random labels gains about 3
REVERSAL_Z = 3.0  # standard errors by which the labels must contradict the score's direction
# Log odds for a standard deviation of the score, as in a model with an AUC near .7. Among the
# approved a good score can look flat, since it has removed those whom it tells apart.
MIN_SLOPE = 0.8
SLOPE_SD, INTERCEPT_SD = 0.5, 3.0  # of their priors; the second allows any usual base rate
FAR = 100.0  # standard deviations: beyond any score
RESIDUAL_SHARE, RESIDUAL_SD = 0.6, 0.3  # expected, and how far the labels may move it
BANDS = 12  # of the score, within each of which the residual averages 0
MAX_ROWS = 50_000  # that the imitation is fitted on; a score has no noise to average out


def read_incumbent(given: Any, rows: int, classes: Codebook, positive: int) -> np.ndarray:
    """Return (rows,) numbers, NaN for a blank. Decisions in the labels of y become 1 and 0."""
    column = as_column(given, "incumbent")
    require_rows(rows, incumbent=column)
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    texts = set(label_keys(column[np.isnan(numbers)])) - {None}
    if not texts:
        if np.isinf(numbers).any():
            raise InputError(
                "incumbent holds infinity. Give a number, or leave it blank.",
                code="incumbent_is_infinite",
            )
        return numbers
    if not np.isnan(numbers).all() or not texts <= set(map(label_key, classes.labels)):
        raise InputError(
            "incumbent must hold numbers, True and False, or the labels of y, but holds {texts}. "
            "Pass the old score, or True where a row was approved.",
            code="incumbent_is_text",
            texts=sorted(texts),
        )
    codes = classes.encode(column, "incumbent")
    return np.where(codes == UNKNOWN, np.nan, codes == positive)


def covered_rows(incumbent: np.ndarray, labeled: np.ndarray) -> np.ndarray | None:
    """Mask of the rows on the side of the score that has the outcomes; None if both sides do."""
    known = ~np.isnan(incumbent)
    values, kinds, sizes = np.unique(incumbent[known], return_inverse=True, return_counts=True)
    if len(values) < 2:
        warn(
            "incumbent has the same value, or none, in every row, so the fit ignores it.",
            code="incumbent_is_constant",
        )
        return None
    below = np.array([np.bincount(kinds, labeled[known]), sizes]).cumsum(axis=1)
    whole, below = below[:, -1:], below[:, :-1]

    def likelihood(side: np.ndarray) -> np.ndarray:
        share = side[0] / side[1]
        return xlogy(side[0], share) + xlogy(side[1] - side[0], 1 - share)

    gain = likelihood(below) + likelihood(whole - below) - likelihood(whole)
    at = gain.argmax()
    unlabeled_side, labeled_side = sides = below[:, at], whole[:, 0] - below[:, at]
    is_high = unlabeled_side[0] / unlabeled_side[1] < labeled_side[0] / labeled_side[1]
    unlabeled_side, labeled_side = sides if is_high else sides[::-1]
    most_overrides = MAX_OVERRIDES * labeled_side[0] / labeled_side[1]
    if (
        gain[at] < MIN_LOG_LIKELIHOOD_RATIO
        or unlabeled_side[0] / unlabeled_side[1] > most_overrides
        or unlabeled_side[1] < MIN_DECLINED * known.sum()
    ):
        return None
    unscored = labeled[~known].sum() > most_overrides * (~known).sum()
    return np.where(known, (incumbent > values[at]) == is_high, unscored)


@dataclass(frozen=True, eq=False)
class Imitation:
    """The old score, from the features."""

    basis: Basis
    slopes: np.ndarray  # with `intercept`, of a line
    intercept: float
    trees: Trees  # of what the line leaves

    @classmethod
    def fit(cls, X: np.ndarray, score: np.ndarray, weight: np.ndarray | None, seed: int) -> Self:
        """Fit on the rows that have a score."""
        from sklearn.ensemble import HistGradientBoostingRegressor  # Scoring needs neither.
        from sklearn.linear_model import Ridge

        known = np.flatnonzero(~np.isnan(score))
        rows = np.sort(np.random.default_rng(seed).permutation(known)[:MAX_ROWS])
        basis, own = Basis.fit(X), effective_weights(weight, rows)
        design = basis.transform(X[rows])
        line = Ridge().fit(design, score[rows], own)
        rough = line.predict(design)
        trees = HistGradientBoostingRegressor(
            learning_rate=0.25,
            max_iter=60,
            max_leaf_nodes=8,
            early_stopping=True,
            n_iter_no_change=4,
            tol=1e-4,
            random_state=seed,
        )
        columns = np.c_[X[rows], rough]
        plain = Trees.of_scikit_learn(trees.fit(columns, score[rows] - rough, own))
        blur_cuts([(plain.splits[1], plain.cuts)], columns)
        return cls(basis, line.coef_, float(line.intercept_), plain)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """(rows,)."""
        rough = self.basis.transform(X) @ self.slopes + self.intercept
        return rough + self.trees.predict(np.c_[X, rough])


class IncumbentLabels(NamedTuple):
    """What an `Extension` learns from, beside the features."""

    y: np.ndarray  # (rows,) 1 is favourable
    incumbent: np.ndarray  # (rows,)
    covered: np.ndarray  # (rows,) from `covered_rows`
    weight: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Extension:
    """Carries a model of the approved rows over to all rows."""

    imitation: Imitation
    usual: np.ndarray  # (2, bands) old scores, and our own model's mean log odds at each
    slope: float
    share: float
    intercept: float
    declined: tuple[float, float]  # the range of old scores that have no outcomes
    steeper: float  # what the floor adds to the slope within that range

    @classmethod
    def fit(cls, X: np.ndarray, own: np.ndarray, labels: IncumbentLabels, seed: int) -> Self:
        """`own` holds the log odds of the approved rows' model, out of fold."""
        y, weight, known = labels.y, labels.weight, labels.y != UNKNOWN
        score = _standard_score(X, labels)
        imitation = Imitation.fit(X, score, weight, seed)
        guess = imitation(X)
        score = np.where(np.isnan(score), guess, score)
        is_high, share = _approved_side(labels)
        edge = float(np.quantile(score, 1 - share if is_high else share))
        direction = _direction(score[known], y[known], 1 if is_high else -1)

        bands = np.array_split(np.argsort(guess, kind="stable"), BANDS)
        usual = np.array([[guess[rows].mean(), own[rows].mean()] for rows in bands]).T
        residual = own - np.interp(guess, *usual)
        # What the features do not show of the score may be knowledge or noise, so it has a slope
        # of its own. The approved rows have more of it than the others.
        unseen = direction * (score - guess)
        design = np.column_stack([direction * guess, residual, unseen, np.ones(len(y))])
        found = fit_logistic(
            design[known],
            y[known],
            effective_weights(weight, known),
            precision=np.array([SLOPE_SD, RESIDUAL_SD, SLOPE_SD, INTERCEPT_SD]) ** -2.0,
            prior_mean=[MIN_SLOPE, RESIDUAL_SHARE, MIN_SLOPE / 2, 0],
            lower=[0, 0, 0, -np.inf],
        )
        slope, share, _, intercept = found / np.sqrt(1 + np.pi / 8 * found[2] ** 2 * unseen.var())
        declined = (-FAR, edge) if is_high else (edge, FAR)
        steeper = direction * max(MIN_SLOPE - slope, 0)
        return cls(imitation, usual, direction * slope, share, intercept, declined, steeper)

    def __call__(self, X: np.ndarray, own: np.ndarray) -> np.ndarray:
        """(rows,) probabilities, from the log odds of the approved rows' model."""
        guess = self.imitation(X)
        residual = own - np.interp(guess, *self.usual)
        beyond = guess.clip(*self.declined) - min(self.declined, key=abs)
        return expit(
            self.slope * guess + self.steeper * beyond + self.share * residual + self.intercept
        )


def _standard_score(X: np.ndarray, labels: IncumbentLabels) -> np.ndarray:
    """The score's ranks as standard normal numbers, so that its own scale does not matter."""
    score, known, scale = labels.incumbent, ~np.isnan(labels.incumbent), 1.0
    if len(np.unique(score[known])) == 2:
        warn(
            "incumbent holds decisions, which do not say how far from the cutoff a row was. "
            "The fit guesses that from the features, and cannot use what else the old model "
            "knew. Pass the old score if you have it.",
            code="incumbent_is_decisions",
        )
        design, higher = Basis.fit(X).transform(X), score[known] == np.nanmax(score)
        model = Additive.fit(
            design[known], higher.astype(int), effective_weights(labels.weight, known)
        )
        score = design @ model.weights[:, 1]
        # The part of the score behind the decisions that the features explain.
        scale = np.sqrt(score.var() / (score.var() + np.pi**2 / 3))
    ranks = pd.Series(score).rank()
    return scale * ndtri((ranks.to_numpy() - 0.5) / ranks.count())


def _approved_side(labels: IncumbentLabels) -> tuple[bool, float]:
    """Whether the rows with outcomes have the higher scores, and their share of the scored rows."""
    scored = ~np.isnan(labels.incumbent)
    score, covered = labels.incumbent[scored], labels.covered[scored]
    return bool(score[covered].min() > score[~covered].min()), float(covered.mean())


def _direction(score: np.ndarray, y: np.ndarray, direction: int) -> int:
    """1 if a higher score is more favourable: `direction`, unless the labels contradict it."""
    agreement = (score - score.mean()) * (y - y.mean())
    if direction * agreement.sum() < -REVERSAL_Z * np.sqrt(agreement @ agreement):
        direction = -direction
    if direction < 0:
        warn(
            "A higher incumbent should be more favourable, but here a lower one seems to be, "
            "so the fit reads it that way. Check pos_label, or pass minus the score.",
            code="incumbent_is_reversed",
        )
    return direction
