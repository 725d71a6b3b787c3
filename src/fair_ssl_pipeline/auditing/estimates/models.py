"""The audit's own models: cross-fitted ridge logistic regressions, and a curve on their scores.

They run for every model that is selected or gated, so they are cheap: all folds are fitted at
once, by a few conjugate-gradient steps that share one matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from fair_ssl_pipeline.auditing.estimates.features import Feature
from fair_ssl_pipeline.auditing.guessing import draw

FOLDS = 5
RIDGE = 3.0  # A level or a band moves the log odds by about 1 / √RIDGE, until rows show more.
MAX_ROWS = 50_000  # of each sort of row, to learn from; also scored at a time
GRADIENT_STEPS = 5
CURVATURE_ROWS = 15  # for each input; the curvature only speeds the steps up
MAX_STEP = 6.0  # in any row's log odds. A rare target would otherwise overshoot.
NEWTON_STEPS = 7


@dataclass(frozen=True, eq=False)
class Inputs:
    """What the models may see of each row, and the fold of its person."""

    features: Sequence[Feature]
    plain: np.ndarray  # (inputs, rows) numbers that enter as they are
    fold: np.ndarray

    @classmethod
    def of(
        cls, features: Sequence[Feature], plain: np.ndarray, clusters: np.ndarray | None
    ) -> Self:
        """Deal the people into folds."""
        people = np.arange(plain.shape[1]) if clusters is None else clusters
        fold = np.random.default_rng(0).permutation(people.max() + 1)[people] % FOLDS
        # The factor keeps the ridge from shrinking these few inputs.
        return cls(features, 10 * plain, fold)

    def design(self, rows: np.ndarray) -> np.ndarray:
        """(inputs, rows). The first input is the constant 1."""
        ends = np.cumsum([1 + len(self.plain), *(each.width for each in self.features)])
        design = np.empty((ends[-1], len(rows)), dtype="f4")
        design[0], design[1 : ends[0]] = 1, self.plain[:, rows]
        for each, end in zip(self.features, ends[1:], strict=True):
            each.write_inputs(rows, design[end - each.width : end])
        return design

    def scores(self, targets: np.ndarray, taught: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """Log odds of each of the (targets, rows), learned on `taught`; 0 outside `scored`.

        Both are masks. No person is scored by a model that saw them.
        """
        rows = np.concatenate([draw(taught & side, MAX_ROWS) for side in (targets[0], ~targets[0])])
        design, scores = self.design(rows), np.zeros(targets.shape)
        betas = _fit(design, targets[:, rows], self.fold[rows])

        def score(part: np.ndarray, inputs: np.ndarray) -> None:
            own = self.fold[part], np.arange(len(part))
            scores[:, part] = [(beta @ inputs)[own] for beta in betas]

        score(rows, design)
        rest = scored.copy()
        rest[rows] = False
        for part in np.array_split(np.flatnonzero(rest), 1 + rest.sum() // MAX_ROWS):
            score(part, self.design(part))
        return scores


def _fit(design: np.ndarray, targets: np.ndarray, fold: np.ndarray) -> list[np.ndarray]:
    """For each target, (folds, inputs) coefficients from the rows of all other folds."""
    penalty = np.array([1e-3] + [RIDGE] * (len(design) - 1), dtype="f4")
    # About the curvature of any fold's loss. It holds no target, so sharing it leaks none.
    stride = 1 + design.shape[1] // (CURVATURE_ROWS * len(design))
    sample = np.ascontiguousarray(design[:, ::stride])
    curvature = 0.1 * stride * (sample @ sample.T).astype(float) + np.diag(penalty)
    inverse = np.linalg.inv(curvature).astype("f4")
    trained = (fold != np.arange(FOLDS)[:, None]).astype("f4")
    is_pair = len(targets) == 2 and (targets[0] != targets[1]).all()
    fitted = targets[:1] if is_pair else targets
    betas = [_descend(design, each.astype("f4"), trained, penalty, inverse) for each in fitted]
    return [betas[0], -betas[0]] if is_pair else betas


def _descend(
    design: np.ndarray,
    target: np.ndarray,
    trained: np.ndarray,
    penalty: np.ndarray,
    inverse: np.ndarray,
) -> np.ndarray:
    """Preconditioned Polak–Ribière steps, each as long as Newton's method makes it."""

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("fi,fi->f", a, b)[:, None]

    beta, direction, last = np.zeros((3, FOLDS, len(design)), dtype="f4")
    beta[:, 0] = logit((trained @ target + 0.5) / (trained.sum(axis=1) + 1))
    log_odds, slope = np.repeat(beta[:, :1], len(target), axis=1), np.ones((FOLDS, 1), dtype="f4")
    for _ in range(GRADIENT_STEPS):
        p = 0.5 + 0.5 * np.tanh(log_odds / 2)
        gradient = (trained * (target - p)) @ design.T - penalty * beta
        steepest = gradient @ inverse
        direction = steepest + np.maximum(dot(steepest, gradient - last) / slope, 0) * direction
        last, slope = gradient, dot(steepest, gradient) + 1e-12
        moves = direction @ design
        bend = dot(trained * p * (1 - p) * moves, moves) + dot(penalty * direction, direction)
        longest = MAX_STEP / (np.abs(moves).max(axis=1, keepdims=True) + 1e-12)
        step = np.clip(dot(direction, gradient) / (bend + 1e-12), -longest, longest)
        beta, log_odds = beta + step * direction, log_odds + step * moves
    return beta


def logistic_curve(inputs: np.ndarray, target: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each row's probability of the target, by a light ridge on a few (inputs, rows).

    It is fitted on the given `rows`, where the target is known.
    """
    x, wanted = inputs[:, rows], target[rows]
    penalty = np.eye(len(x)) / 4
    beta = np.zeros(len(x))
    for _ in range(NEWTON_STEPS):
        p = expit(beta @ x)
        curvature = (x * (p * (1 - p))) @ x.T + penalty
        beta += np.linalg.solve(curvature, x @ (wanted - p) - penalty @ beta)
    return expit(beta @ inputs)
