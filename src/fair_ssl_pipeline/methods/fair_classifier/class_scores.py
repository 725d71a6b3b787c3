"""The model of an outcome with three or more classes."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.pipeline import Pipeline

from fair_ssl_pipeline.methods.fair_classifier import ensemble
from fair_ssl_pipeline.methods.fair_classifier.scores import (
    MIN_SLOPE,
    OUTSIDE_DOUBT,
    SUREST,
    EncodedRows,
)
from fair_ssl_pipeline.methods.fair_classifier.table import TrainingTable
from fair_ssl_pipeline.sample import UNKNOWN, Codebook


@dataclass(frozen=True, eq=False)
class ClassModel:
    """P(class | x), from the built-in scorer or the user's classifier."""

    model: Any
    columns: list[int]  # of each class in the model's probabilities
    reads_raw: bool = False
    slope: float = 1.0  # with `intercepts`, the correction of the logarithms that a rule applies
    intercepts: np.ndarray | None = None

    @classmethod
    def fit(
        cls, estimator: Any, table: TrainingTable, classes: Codebook
    ) -> tuple[Self, np.ndarray]:
        """Fit or adopt the model. Also return the training rows' probabilities."""
        columns, rows, y = list(range(len(classes))), table.rows, table.y
        if estimator is None:
            scorer, proba = table.learn(y)
            return cls(scorer, columns), proba
        if ensemble.is_fitted(estimator):
            columns = [ensemble.favourable_column(estimator, classes, at) for at in columns]
            found = cls(deepcopy(estimator), columns, reads_raw=True)
            held_out = proba = found.probability(rows)
        else:
            reads_raw = isinstance(estimator, Pipeline)
            X = rows.raw if reads_raw else rows.encoded
            model, held_out, proba = ensemble.fit_estimator(
                estimator, X, y, table.seed, table.weight, classes
            )
            found = cls(model, columns, reads_raw)
        known = y != UNKNOWN
        logs = ensemble.safe_log(held_out[known].astype(float), SUREST)[:, :, None]
        own = ensemble.effective_weights(table.weight, known)
        (slope,), intercepts = ensemble.calibrate(logs, y[known], np.ones(1), OUTSIDE_DOUBT, own)
        found = replace(found, slope=max(float(slope), MIN_SLOPE), intercepts=intercepts)
        return found, proba.astype(float)

    def probability(self, rows: EncodedRows) -> np.ndarray:
        """(rows, classes) as the model gives it."""
        proba = self.model.predict_proba(rows.raw if self.reads_raw else rows.encoded)
        return np.array(proba, dtype=float)[:, self.columns]

    def corrected(self, proba: np.ndarray) -> np.ndarray:
        """(rows, classes) as a rule reads it."""
        if self.intercepts is None:
            return proba
        return softmax(self.slope * ensemble.safe_log(proba, SUREST) + self.intercepts, axis=1)
