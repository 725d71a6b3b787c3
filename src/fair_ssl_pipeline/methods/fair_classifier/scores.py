"""From rows to the `Scores` that a rule reads: which model supplies what, and how it is fitted."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.methods.fair_classifier import scorers
from fair_ssl_pipeline.methods.fair_classifier.rule import Scores
from fair_ssl_pipeline.methods.fair_classifier.scorers import Scorer
from fair_ssl_pipeline.sample import UNKNOWN, Codebook, label_key, one_hot


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows as the user gave them, encoded, and hashed."""

    raw: Any
    encoded: np.ndarray
    content: np.ndarray


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    """P(favourable | x), from the built-in scorer or the user's classifier."""

    model: Any
    column: int = 1  # of the favourable outcome in the model's probabilities
    reads_raw: bool = False
    slope: float = 1.0  # with `intercept`, the correction of the log odds that a rule applies
    intercept: float = 0.0

    def probability(self, rows: Rows) -> np.ndarray:
        """(rows,) as the model gives it."""
        proba = self.model.predict_proba(rows.raw if self.reads_raw else rows.encoded)
        return np.asarray(proba, dtype=float)[:, self.column]

    def corrected(self, probability: np.ndarray) -> np.ndarray:
        """(rows,) as a rule reads it."""
        if (self.slope, self.intercept) == (1, 0):
            return probability
        return expit(self.slope * _log_odds(probability) + self.intercept)


def fit_outcome(
    estimator: Any, rows: Rows, y: np.ndarray, classes: Codebook, positive: int, seed: int
) -> tuple[OutcomeModel, np.ndarray]:
    """Fit or adopt the outcome's model; y is 1 where favourable. Also score the rows."""
    if estimator is None:
        scorer, proba = Scorer.fit(rows.encoded, y, rows.content, seed)
        return OutcomeModel(scorer), proba[:, 1]
    if _is_fitted(estimator):
        column = _column(estimator, classes, positive)
        found = OutcomeModel(deepcopy(estimator), column, reads_raw=True)
        held_out = probability = found.probability(rows)
    else:
        reads_raw = isinstance(estimator, Pipeline)
        # In the order of the user's labels, so that a setting such as class_weight means the same.
        codes = np.where(y == UNKNOWN, UNKNOWN, y if positive else 1 - y)
        X = rows.raw if reads_raw else rows.encoded
        model, *probas = scorers.fit_estimator(estimator, X, codes, seed)
        found = OutcomeModel(model, positive, reads_raw)
        held_out, probability = (proba[:, positive].astype(float) for proba in probas)
    # The best threshold follows from the probabilities, so they must mean what they say.
    logs = np.outer(_log_odds(held_out[y != UNKNOWN]), [0, 1])[:, :, None]
    (slope,), (low, high) = scorers.calibrate(logs, y[y != UNKNOWN], np.ones(1), doubt=0.5)
    return replace(found, slope=max(float(slope), 0.05), intercept=float(high - low)), probability


def doubt_base_rate(model: OutcomeModel, probability: np.ndarray, labeled: float) -> OutcomeModel:
    """Move the mean probability from the `labeled` rows' base rate most of the way to a half."""
    log_odds, goal = model.slope * _log_odds(probability), 0.5 + (labeled - 0.5) / 3
    reach = np.abs(log_odds).max() + 5
    intercept = brentq(lambda shift: expit(log_odds + shift).mean() - goal, -reach, reach)
    return replace(model, intercept=intercept)


@dataclass(frozen=True, eq=False)
class GroupModel:
    """P(s | x), or P(s | x, y) for a constraint with two terms."""

    scorer: Scorer | None  # None with fewer than two groups to tell apart
    tilt: np.ndarray | None  # None for demographic parity

    @classmethod
    def fit(
        cls, rows: Rows, outcome: np.ndarray, y: np.ndarray, s: np.ndarray, terms: int, seed: int
    ) -> tuple[Self, Scores]:
        """Fit on the rows with a group code. Also score the rows, out of fold."""
        if s.max() < 1:
            model = cls(None, None)
            return model, model.scores(rows, outcome)
        scorer, group = Scorer.fit(rows.encoded, s, rows.content, seed)
        both = (y != UNKNOWN) & (s != UNKNOWN)
        tilt = scorers.fit_tilt(group[both], (y - outcome)[both], s[both]) if terms > 1 else None
        model = cls(scorer, tilt)
        return model, model._combine(rows, outcome, group)

    def scores(self, rows: Rows, outcome: np.ndarray) -> Scores:
        """Score rows whose group is not given."""
        if self.scorer is None:
            return self._combine(rows, outcome, np.zeros((len(outcome), 0)))
        return self._combine(rows, outcome, self.scorer.predict_proba(rows.encoded))

    def _combine(self, rows: Rows, outcome: np.ndarray, group: np.ndarray) -> Scores:
        if self.tilt is None:
            return Scores(outcome, group[:, None, :], rows.content)
        return Scores(outcome, scorers.apply_tilt(group, outcome, self.tilt), rows.content)


def known_group_scores(
    outcome: np.ndarray, s: np.ndarray, content: np.ndarray, shape: tuple[int, ...]
) -> Scores:
    """Score rows whose group is given; `shape` is (terms, groups)."""
    members = one_hot(s, shape[1]).astype(float)[:, None, :]
    return Scores(outcome, np.broadcast_to(members, (len(s), *shape)), content)


def _log_odds(probability: np.ndarray) -> np.ndarray:
    return scorers.safe_log(probability, 1e-4) - scorers.safe_log(1 - probability, 1e-4)


def _is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def _column(estimator: Any, classes: Codebook, positive: int) -> int:
    theirs, ours = ([*map(label_key, labels)] for labels in (estimator.classes_, classes.labels))
    if set(theirs) != set(ours):
        raise InputError(
            f"estimator was fitted on the classes {listing(estimator.classes_)}, but y holds "
            f"{listing(classes.names)}. Give y the same labels, or pass an unfitted estimator."
        )
    return theirs.index(ours[positive])
