"""The fitted models of the outcome and of the groups, whose probabilities a rule reads."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax

from fair_ssl_pipeline.methods.fair_classifier import ensemble
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble, effective_weights
from fair_ssl_pipeline.methods.fair_classifier.incumbent import Extension
from fair_ssl_pipeline.methods.fair_classifier.table import EncodedRows
from fair_ssl_pipeline.sample import UNKNOWN

GIVEN_SLOPE_SD = 0.5  # the prior of the calibration of probabilities made elsewhere is wide
GIVEN_FLOOR = 1e-4  # a given 0 or 1 is mostly rounding, and would outweigh every other row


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
        return own if self.extension is None else self.extension(rows.encoded, safe_logit(own))

    def corrected(self, probability: np.ndarray) -> np.ndarray:
        """(rows,) as a rule reads it."""
        if (self.slope, self.intercept) == (1, 0):
            return probability
        return expit(self.slope * safe_logit(probability) + self.intercept)


@dataclass(frozen=True, eq=False)
class ClassModel:
    """P(class | x), from the built-in scorer or the user's classifier."""

    model: Any
    columns: list[int]  # of each class in the model's probabilities
    reads_raw: bool = False
    slope: float = 1.0  # with `intercepts`, the correction of the logarithms that a rule applies
    intercepts: np.ndarray | None = None

    def probability(self, rows: EncodedRows) -> np.ndarray:
        """(rows, classes) as the model gives it."""
        proba = self.model.predict_proba(rows.raw if self.reads_raw else rows.encoded)
        return np.array(proba, dtype=float)[:, self.columns]

    def corrected(self, proba: np.ndarray) -> np.ndarray:
        """(rows, classes) as a rule reads it."""
        if self.intercepts is None:
            return proba
        return softmax(self.slope * ensemble.safe_log(proba, GIVEN_FLOOR) + self.intercepts, axis=1)


@dataclass(frozen=True, eq=False)
class GroupModel:
    """P(s | x), or P(s | x, y) for a constraint with two terms."""

    scorer: Ensemble | None  # None on a scorecard, and with fewer than two groups
    tilt: np.ndarray | None  # None for demographic parity
    blend: "Blend | None" = None  # corrects the scorer, or joins it with another source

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
        logs = ensemble.safe_log(np.dstack(sources)[known], GIVEN_FLOOR)
        own = effective_weights(weight, known)
        return cls(*ensemble.calibrate(logs, s[known], np.array(prior), GIVEN_SLOPE_SD, own))

    def __call__(self, *sources: np.ndarray) -> np.ndarray:
        """(rows, groups) from the same sources, in the same order."""
        logs = ensemble.safe_log(np.dstack(sources), GIVEN_FLOOR)
        return softmax(logs @ self.powers + self.intercepts, axis=1)


def safe_logit(probability: np.ndarray) -> np.ndarray:
    """The logit, kept finite at 0 and 1."""
    return ensemble.safe_log(probability, GIVEN_FLOOR) - ensemble.safe_log(
        1 - probability, GIVEN_FLOOR
    )
