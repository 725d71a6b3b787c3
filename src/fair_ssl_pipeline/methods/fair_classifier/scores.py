"""From rows to the `Scores` that a rule reads: which model supplies what, and how it is fitted."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn.pipeline import Pipeline

from fair_ssl_pipeline.methods.fair_classifier import ensemble
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble, effective_weights
from fair_ssl_pipeline.methods.fair_classifier.incumbent import Extension, IncumbentLabels
from fair_ssl_pipeline.methods.fair_classifier.rule import Scores
from fair_ssl_pipeline.sample import UNKNOWN, Codebook, one_hot

OUTSIDE_DOUBT = 0.5  # of the slope of probabilities made elsewhere, which may be far off
MIN_SLOPE = 0.05  # an unlucky few labels must not flatten or reverse the user's ranking
SUREST = 1e-4  # a given 0 or 1 is mostly rounding, and would outweigh every other row
BIASED_TRUST = 1 / 3  # of a biased base rate's distance from a half: its side is mostly right


@dataclass(frozen=True, eq=False)
class EncodedRows:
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
    extension: Extension | None = None  # where only one side of an old score has outcomes

    def probability(self, rows: EncodedRows) -> np.ndarray:
        """(rows,) as the model gives it."""
        proba = self.model.predict_proba(rows.raw if self.reads_raw else rows.encoded)
        own = np.array(proba, dtype=float)[:, self.column]
        return own if self.extension is None else self.extension(rows.encoded, _log_odds(own))

    def corrected(self, probability: np.ndarray) -> np.ndarray:
        """(rows,) as a rule reads it."""
        if (self.slope, self.intercept) == (1, 0):
            return probability
        return expit(self.slope * _log_odds(probability) + self.intercept)


def fit_outcome(
    estimator: Any,
    rows: EncodedRows,
    y: np.ndarray,
    classes: Codebook,
    positive: int,
    seed: int,
    weight: np.ndarray | None = None,
) -> tuple[OutcomeModel, np.ndarray]:
    """Fit or adopt the outcome's model; y is 1 where favourable. Also score the rows."""
    if estimator is None:
        scorer, proba = Ensemble.fit(rows.encoded, y, rows.content, seed, weight)
        return OutcomeModel(scorer), proba[:, 1]
    if ensemble.is_fitted(estimator):
        column = ensemble.favourable_column(estimator, classes, positive)
        found = OutcomeModel(deepcopy(estimator), column, reads_raw=True)
        held_out = probability = found.probability(rows)
    else:
        reads_raw = isinstance(estimator, Pipeline)
        # In the order of the user's labels, so that a setting such as class_weight means the same.
        codes = np.where(y == UNKNOWN, UNKNOWN, y if positive else 1 - y)
        X = rows.raw if reads_raw else rows.encoded
        model, *probas = ensemble.fit_estimator(estimator, X, codes, seed, weight, classes)
        found = OutcomeModel(model, positive, reads_raw)
        held_out, probability = (proba[:, positive].astype(float) for proba in probas)
    # The best threshold follows from the probabilities, so they must mean what they say.
    known = y != UNKNOWN
    logs = np.outer(_log_odds(held_out[known]), [0, 1])[:, :, None]
    own = effective_weights(weight, known)
    (slope,), (low, high) = ensemble.calibrate(logs, y[known], np.ones(1), OUTSIDE_DOUBT, own)
    found = replace(found, slope=max(float(slope), MIN_SLOPE), intercept=float(high - low))
    return found, probability


def extend(
    model: OutcomeModel,
    probability: np.ndarray,
    rows: EncodedRows,
    labels: IncumbentLabels,
    seed: int,
) -> tuple[OutcomeModel, np.ndarray]:
    """Carry `fit_outcome`'s result over to the rows that the incumbent declined."""
    own = _log_odds(probability)
    extension = Extension.fit(rows.encoded, own, labels, seed)
    extended = replace(model, slope=1.0, intercept=0.0, extension=extension)
    return extended, extension(rows.encoded, own)


def doubt_base_rate(
    model: OutcomeModel, probability: np.ndarray, labeled: float, weight: np.ndarray | None = None
) -> OutcomeModel:
    """Move the mean probability from the `labeled` rows' base rate most of the way to a half."""
    log_odds, goal = model.slope * _log_odds(probability), 0.5 + (labeled - 0.5) * BIASED_TRUST
    reach = np.abs(log_odds).max() + 5  # every row is then within 1% of 0 or of 1
    intercept = brentq(
        lambda shift: np.average(expit(log_odds + shift), weights=weight) - goal, -reach, reach
    )
    return replace(model, intercept=intercept)


@dataclass(frozen=True, eq=False)
class GroupModel:
    """P(s | x), or P(s | x, y) for a constraint with two terms."""

    scorer: Ensemble | None  # None with fewer than two groups to tell apart
    tilt: np.ndarray | None  # None for demographic parity
    blend: "Blend | None" = None  # corrects the scorer, or joins it with another source

    @classmethod
    def fit(
        cls,
        rows: EncodedRows,
        outcome: np.ndarray,
        y: np.ndarray,
        s: np.ndarray,
        terms: int,
        seed: int,
        weight: np.ndarray | None = None,
    ) -> tuple[Self, Scores]:
        """Fit on the rows with a group code. Also score the rows, out of fold."""
        if s.max() < 1:
            model = cls(None, None)
            return model, model.scores(rows, outcome)
        scorer, group = Ensemble.fit(rows.encoded, s, rows.content, seed, weight)
        model = cls(scorer, None)
        model = model.tilted(group, outcome, y, s, weight) if terms > 1 else model
        return model, Scores(outcome, model.by_term(group, outcome), rows.content)

    def tilted(
        self,
        group: np.ndarray,
        outcome: np.ndarray,
        y: np.ndarray,
        s: np.ndarray,
        weight: np.ndarray | None,
    ) -> Self:
        """Learn how the outcome moves `group`, which is P(s | x), from the rows with both."""
        both = (y != UNKNOWN) & (s != UNKNOWN)
        tilt = ensemble.fit_tilt(
            group[both], (y - outcome)[both], s[both], effective_weights(weight, both)
        )
        return replace(self, tilt=tilt)

    def proba(self, rows: EncodedRows, *others: np.ndarray) -> np.ndarray:
        """(rows, groups) P(s | x). `others` are the further sources of the blend."""
        if self.scorer is None:
            return np.zeros((len(rows.encoded), 0))
        own = self.scorer.predict_proba(rows.encoded)
        return own if self.blend is None else self.blend(own, *others)

    def by_term(self, group: np.ndarray, outcome: np.ndarray) -> np.ndarray:
        """(rows, terms, groups) from P(s | x)."""
        if self.tilt is None:
            return group[:, None, :]
        return ensemble.apply_tilt(group, outcome, self.tilt)

    def scores(self, rows: EncodedRows, outcome: np.ndarray) -> Scores:
        """Score rows whose group is not given."""
        return Scores(outcome, self.by_term(self.proba(rows), outcome), rows.content)


@dataclass(frozen=True, eq=False)
class Blend:
    """One set of group probabilities from one or more, calibrated on the known groups."""

    powers: np.ndarray  # (sources,)
    intercepts: np.ndarray  # (groups,)

    @classmethod
    def fit(
        cls, sources: list[np.ndarray], prior: list[float], s: np.ndarray, weight: np.ndarray | None
    ) -> Self:
        """Fit on the rows with a code; `prior` holds the powers that are expected."""
        known = s != UNKNOWN
        logs = ensemble.safe_log(np.dstack(sources)[known], SUREST)
        own = effective_weights(weight, known)
        return cls(*ensemble.calibrate(logs, s[known], np.array(prior), OUTSIDE_DOUBT, own))

    def __call__(self, *sources: np.ndarray) -> np.ndarray:
        """(rows, groups) from the same sources, in the same order."""
        logs = ensemble.safe_log(np.dstack(sources), SUREST)
        return softmax(logs @ self.powers + self.intercepts, axis=1)


def known_group_scores(
    outcome: np.ndarray, s: np.ndarray, content: np.ndarray, shape: tuple[int, ...]
) -> Scores:
    """Score rows whose group is given; `shape` is (terms, groups)."""
    members = one_hot(s, shape[1]).astype(float)[:, None, :]
    return Scores(outcome, np.broadcast_to(members, (len(s), *shape)), content)


def _log_odds(probability: np.ndarray) -> np.ndarray:
    return ensemble.safe_log(probability, SUREST) - ensemble.safe_log(1 - probability, SUREST)
