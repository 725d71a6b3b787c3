"""The audit's nuisance models, which predict a blank value, or that it is blank, from X.

They are cross-fitted ridge logistic regressions on binned features. They run for every model that
is selected or gated, so they are cheap: all folds are fitted at once, by a few conjugate-gradient
steps that share one matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fair_ssl_pipeline.core.contingency import cross_table, pearson_test
from fair_ssl_pipeline.core.frequency import SortedValues, draw, tally
from fair_ssl_pipeline.core.intervals import MIN_SHOWN
from fair_ssl_pipeline.core.logistic import fit_logistic
from fair_ssl_pipeline.judging.coded import Decisions
from fair_ssl_pipeline.sample import UNKNOWN

QUANTILES = np.array([0, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 1])
FEW_VALUES = 16  # A number with no more distinct values may be a code, so each is a band.
MAX_LEVELS = 30
# A wider X is screened, on a sample of so many cells, down to so many inputs.
MAX_UNSCREENED = 30
SCREENED_CELLS = 20_000_000
MAX_INPUTS = 400
SCREENING_LEVEL = 0.05

MAX_DRAWN_ROWS = 12_000  # keeps the cost of a test flat, however many rows are audited
FOLDS = 5
FOLD_CYCLE = 100_000  # people, after whom the folds repeat, so that a billion need no shuffle
RIDGE = 3.0  # A level or a band moves the log odds by about 1 / √RIDGE, until rows show more.
PLAIN_SCALE = 10  # keeps the ridge from shrinking the few inputs that are not binned
MAX_ROWS = 50_000  # of each sort of row, to learn from; also scored at a time
GRADIENT_STEPS = 5
CURVATURE_ROWS = 15  # for each input; the curvature only speeds the steps up
MAX_STEP = 6.0  # in any row's log odds. A rare target would otherwise overshoot.
CURVE_RIDGE = 0.25  # light, since a curve has few inputs


@dataclass(frozen=True, eq=False)
class BinnedFeature:
    """One column of X. A number's inputs rise along each band; a level's is 0 or 1."""

    codes: np.ndarray  # (rows,) the band or level. The last is for blanks and rare levels.
    size: int
    place: np.ndarray | None = None  # (rows,) for a number: 1.5 is halfway from knot 1 to knot 2

    @classmethod
    def of(
        cls, column: pd.Series, frequency: np.ndarray | None = None, most: int = MAX_LEVELS
    ) -> Self:
        """Bands for numbers and dates, and levels for anything else."""
        column = column.infer_objects()
        if column.dtype.kind in "mM":
            column = (column - column.min()) / pd.Timedelta(days=1)
        if column.dtype.kind in "biuf":
            return cls.of_numbers(column.to_numpy(dtype=float, na_value=np.nan), frequency)
        codes, values = pd.factorize(column)
        sizes = tally(codes + 1, frequency)[1:]
        if len(values) > MAX_LEVELS:
            # Numbers kept as text, perhaps for one "?", would lose their order and most levels.
            numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").astype(float)
            if sizes @ numbers.notna() > sizes.sum() / 2:
                return cls.of_numbers(np.append(numbers, np.nan)[codes], frequency)
        return cls.of_levels(codes, frequency, most)

    @classmethod
    def of_levels(
        cls, codes: np.ndarray, frequency: np.ndarray | None = None, most: int = MAX_LEVELS
    ) -> Self:
        """So many of the commonest codes are levels of their own. A negative code is a blank."""
        sizes = tally(codes + 1, frequency)[1:]
        kept = np.argsort(-sizes, kind="stable")[: min(most, (sizes >= MIN_SHOWN).sum())]
        levels = np.full(len(sizes) + 1, len(kept) + 1)
        levels[kept], levels[-1] = np.arange(len(kept)), len(kept)
        return cls(levels[codes], len(kept) + 2)

    @classmethod
    def of_numbers(cls, values: np.ndarray, frequency: np.ndarray | None = None) -> Self:
        """Bands between quantiles, so that neither units nor outliers matter."""
        known = np.isfinite(values)
        ordered = SortedValues(values[known], None if frequency is None else frequency[known])
        knots = ordered.distinct if known.any() else np.zeros(1)
        if len(knots) > FEW_VALUES:
            # The second value parts a column that is mostly 0 from its other values.
            knots = np.union1d(ordered.at((QUANTILES * (len(ordered) - 1)).astype(int)), knots[:2])
        place = np.where(known, np.interp(values, knots, np.arange(len(knots))), 0)
        codes = np.where(known, np.ceil(place), len(knots)).astype(int)
        return cls(codes, len(knots) + 1, place.astype(np.float32))

    @property
    def width(self) -> int:
        """How many inputs it gives a model."""
        return self.size if self.place is None else self.size - 1

    def take(self, rows: np.ndarray | slice) -> Self:
        """Keep these rows."""
        place = None if self.place is None else self.place[rows]
        return type(self)(self.codes[rows], self.size, place)

    def write_inputs(self, rows: np.ndarray, inputs: np.ndarray) -> None:
        """Fill (width, rows) with numbers from 0 to 1."""
        if self.place is None:
            inputs[:] = 0
            inputs[self.codes[rows], np.arange(len(rows))] = 1
            return
        np.subtract(self.place[rows], np.arange(self.width, dtype=np.float32)[:, None], out=inputs)
        np.clip(inputs, 0, 1, out=inputs)
        inputs[-1] = self.codes[rows] == self.size - 1


def _p_value(feature: BinnedFeature, target: np.ndarray, rows: np.ndarray | slice) -> float:
    """Of the chi-square test that the feature is unrelated to the target on these rows."""
    table = cross_table(feature.codes[rows], target[rows])
    return pearson_test(table).p_value


class Features:
    """The columns of X, each converted when a model first needs it.

    `causes` are further columns that blanks may follow, such as an older rule's decisions.
    """

    def __init__(self, X: pd.DataFrame | None = None, causes: Sequence[np.ndarray] = ()) -> None:
        self.X, self.causes = X, causes
        self._converted: dict[int, BinnedFeature] = {}

    @property
    def with_causes(self) -> pd.DataFrame | None:
        """X, and the causes as further columns."""
        if self.X is None or not self.causes:
            return self.X
        return self.X.assign(**{f"(cause {at})": each for at, each in enumerate(self.causes)})

    def take(self, rows: np.ndarray) -> Self:
        """Keep these rows."""
        X = None if self.X is None else self.X.iloc[rows]
        return type(self)(X, [each[rows] for each in self.causes])

    def useful_for(self, codes: np.ndarray, decisions: Decisions) -> list[BinnedFeature]:
        """The columns that may tell these codes, or where they are blank."""
        causes = [BinnedFeature.of_numbers(each, decisions.frequency) for each in self.causes]
        if self.X is None:
            return causes
        width = self.X.shape[1]
        chosen = range(width) if width <= MAX_UNSCREENED else _screened(self.X, codes, decisions)
        for at in chosen:
            if at not in self._converted:
                self._converted[at] = BinnedFeature.of(self.X.iloc[:, at], decisions.frequency)
        return [self._converted[at] for at in chosen] + causes


def _screened(X: pd.DataFrame, codes: np.ndarray, decisions: Decisions) -> list[int]:
    """The columns that clearly go with the codes or with their blanks, the clearest first.

    A column biases an estimate only if it goes with both, so one that shows neither can go. The
    level allows for the number of columns: chance finds would flatter the cross-fitted models.
    """
    known, independent = codes != UNKNOWN, np.ones(len(codes), dtype=bool)
    if (clusters := decisions.clusters) is not None:
        independent = np.isin(np.arange(len(codes)), np.unique(clusters, return_index=True)[1])
    size = SCREENED_CELLS // (2 * X.shape[1])
    sides = [draw(side & independent, decisions.frequency, size) for side in (known, ~known)]
    rows = np.sort(np.concatenate(sides))
    codes, known = codes[rows], known[rows]
    found = []
    for at, (_, column) in enumerate(X.items()):
        feature = BinnedFeature.of(column.take(rows))
        by_code = _p_value(feature, codes, known) if known.any() else 1.0
        p_value = min(by_code, _p_value(feature, known.astype(int), slice(None)))
        if p_value < SCREENING_LEVEL / X.shape[1]:
            found.append((p_value, at, feature.width))
    found.sort()
    fits = np.cumsum([width for _, _, width in found]) <= MAX_INPUTS
    return [at for _, at, _ in found[: fits.sum()]]


def _deal(people: int) -> np.ndarray:
    """The folds of so many people, or of one `FOLD_CYCLE` of them."""
    return (np.random.default_rng(0).permutation(min(people, FOLD_CYCLE)) % FOLDS).astype(np.int8)


@dataclass(frozen=True, eq=False)
class Folds:
    """The rows of a cross-fit. One that stands for several people is split by their folds.

    Each of those people is in the fold that they would have in the rows written out.
    """

    source: np.ndarray | slice  # for each row here, the row that it was split from
    decisions: Decisions  # of the rows here
    split_fold: np.ndarray | None = None

    @classmethod
    def of(cls, decisions: Decisions) -> Self:
        """Split the rows that have a frequency."""
        if decisions.frequency is None:
            return cls(slice(None), decisions)
        edges = np.append(0, decisions.frequency.cumsum())
        dealt = _deal(edges[-1])
        cycles, rest = np.divmod(edges, len(dealt))
        places = [np.flatnonzero(dealt == fold) for fold in range(FOLDS)]
        people = np.diff([cycles * len(each) + each.searchsorted(rest) for each in places])
        fold, source = np.nonzero(people)
        return cls(source, replace(decisions.take(source), frequency=people[fold, source]), fold)

    @cached_property
    def fold(self) -> np.ndarray:
        """Each row's fold, which is that of its person."""
        if self.split_fold is not None:
            return self.split_fold
        clusters = self.decisions.clusters
        people = np.arange(len(self.decisions.y)) if clusters is None else clusters
        return _deal(people.max() + 1).take(people, mode="wrap")

    def draw(self, mask: np.ndarray) -> np.ndarray:
        """Rows to learn from. They are drawn in the order of the folds, which split rows have."""
        if self.split_fold is not None:
            return draw(mask, self.decisions.frequency, MAX_ROWS)
        return self._in_order[draw(mask[self._in_order], None, MAX_ROWS)]

    @cached_property
    def _in_order(self) -> np.ndarray:
        return np.argsort(self.fold, kind="stable")


@dataclass(frozen=True, eq=False)
class Inputs:
    """What the models may see of each row, and the fold of its person."""

    features: Sequence[BinnedFeature]
    plain: np.ndarray  # (inputs, rows) numbers that enter unbinned
    folds: Folds

    def design(self, rows: np.ndarray) -> np.ndarray:
        """(inputs, rows). The first input is the constant 1."""
        ends = np.cumsum([1 + len(self.plain), *(each.width for each in self.features)])
        design = np.empty((ends[-1], len(rows)), dtype="f4")
        design[0], design[1 : ends[0]] = 1, PLAIN_SCALE * self.plain[:, rows]
        for each, end in zip(self.features, ends[1:], strict=True):
            each.write_inputs(rows, design[end - each.width : end])
        return design

    def scores(self, targets: np.ndarray, taught: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """Log odds of each of the (targets, rows), learned on `taught`; 0 outside `scored`.

        Both are masks. No person is scored by a model that saw them.
        """
        fold = self.folds.fold
        rows = np.concatenate(
            [self.folds.draw(taught & side) for side in (targets[0], ~targets[0])]
        )
        design, scores = self.design(rows), np.zeros(targets.shape)
        betas = _fit(design, targets[:, rows], fold[rows])

        def score(part: np.ndarray, inputs: np.ndarray) -> None:
            own = fold[part], np.arange(len(part))
            # In single precision, BLAS rounds a product by its place in the matrix, and equal rows
            # that are scored apart could fall into different strata.
            inputs = inputs.astype(float)
            scores[:, part] = [(beta @ inputs)[own].astype("f4") for beta in betas]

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
    beta = fit_logistic(inputs[:, rows].T, target[rows], precision=CURVE_RIDGE)
    return expit(beta @ inputs)
