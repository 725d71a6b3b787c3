"""What the controls predict of the group and of the value, cross-fitted.

A ridge regression on each control's bands and on their products finds the smooth part, and boosted
trees the rest. The contrast is then taken at equal predictions, along curves. So a model that is
merely too timid leaves no bias, as it would if its predictions were subtracted.

What the models fail to learn leaves a bias toward the raw gap, which shrinks about as 1 / √rows.
Models that learn from a quarter of the rows have twice as much, so the two estimates' difference
measures it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.frequency import SortedValues
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.errors import InputError, Setting
from fair_ssl_pipeline.judging.alike.contrast import PairRows
from fair_ssl_pipeline.judging.nuisance import FOLDS, BinnedFeature

MAX_LEVELS, MAX_CONTROLS = 200, 200
MAX_MULTIPLIED = 24  # terms, whose products grow with the square
MAX_LEARNED, CHUNK = 400_000, 25_000  # rows
TWO_FOLDS_FROM = 100_000  # rows, at which half of them teach the trees enough
# The folds choose among these ridge penalties: on the bands and levels, and on the products.
PENALTIES = list(product((0.3, 5.0, 50.0), (30.0, 500.0, 1e7)))
CURVE_NOISE = 0.4  # standard errors by which the two estimates differ when neither is biased
PEOPLE_PER_KNOT = 60  # of the smaller group
MAX_KNOTS, ROUNDS, PATIENCE = 5, 150, 8
_TREES = {
    "objective": "regression",
    "learning_rate": 0.12,
    "min_sum_hessian_in_leaf": 30,
    "min_data_in_leaf": 1,
    "min_data_per_group": 20,
    "min_data_in_bin": 1,
    "lambda_l2": 20,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}


class Controls:
    """A table of controls as bands and levels. Their order plays no part."""

    def __init__(self, table: pd.DataFrame, frequency: np.ndarray | None) -> None:
        self.names = sorted(table.columns)
        self.features = [
            BinnedFeature.of(table[name], frequency, MAX_LEVELS + 1) for name in self.names
        ]
        for name, feature in zip(self.names, self.features, strict=True):
            if feature.size > MAX_LEVELS + 2:
                raise InputError(
                    "The control {column!r} has over {most} categories. Name it in {within.name}.",
                    code="control_with_many_levels",
                    column=name,
                    most=MAX_LEVELS,
                    within=Setting("within"),
                )


@dataclass(frozen=True, eq=False)
class ControlModels:
    """The models of one comparison."""

    controls: Controls
    source: np.ndarray  # each of the pair's rows, in the table of controls
    rows: PairRows
    fold: np.ndarray
    share: float = 1.0  # of the people, to learn from

    def controlled(self) -> PairRows:
        """The pair's rows, to be compared at equal predictions."""
        covariates = self.covariates()
        whole, quarter = (
            self.rows.controlled(each).pooled()
            for each in (covariates, replace(self, share=0.25).covariates())
        )
        step, noise = whole.difference - quarter.difference, CURVE_NOISE * whole.error
        unlearned = np.nan_to_num(step * ratio(step**2, step**2 + noise**2))
        return self.rows.controlled(covariates, unlearned[0])

    @cached_property
    def predictions(self) -> np.ndarray:
        """(targets, rows): the membership, any other groups', and last the value net of the gap."""
        smooth, targets = self._net
        left = [self.rows.centred(each) for each in targets - smooth]
        return smooth + self._boosted(left, [smooth[0], smooth[-1]])

    @cached_property
    def _net(self) -> tuple[np.ndarray, np.ndarray]:
        """The smooth predictions and the targets, with a first estimate taken out of the value."""
        first = np.nan_to_num(self.rows.controlled(self._smooth).pooled().difference[0])
        both = np.array([self._smooth, self._targets])
        both[:, -1] -= first * both[:, 0]
        return both[0], both[1]

    def _confounder(self) -> list[np.ndarray]:
        """Trees on the sum of both targets. A sharp rule that moves both is clearer there."""
        if len(self.fold) >= TWO_FOLDS_FROM:
            return []
        member, values = (self.rows.centred(each) for each in self._net[1][[0, -1]])
        sign = 1 if self.rows.mass @ (self._net[0][0] * values) >= 0 else -1
        both = member / (member.std() or 1) + sign * values / (values.std() or 1)
        return [*self._boosted([both], [])]

    def covariates(self) -> np.ndarray:
        """(terms, rows): curves in the predictions, as many as the smaller group can bear."""
        rows, found, confounder = self.rows, self.predictions, self._confounder()
        smaller = min(rows.frequency @ rows.member, rows.frequency @ (1 - rows.member))
        knots = int(min(MAX_KNOTS, smaller // PEOPLE_PER_KNOT))
        terms = [*found, *self._smooth, *confounder]
        for each in (found[0], found[-1], *confounder):
            ordered = SortedValues(each, rows.frequency)
            ranks = (np.arange(1, knots + 1) * len(ordered) / (knots + 1)).astype(int)
            terms += [np.maximum(each - knot, 0) for knot in ordered.at(ranks)]
        if knots:
            terms.append(found[0] * found[-1])
        if knots and len(rows.sizes) > 1:
            # A control moves a rate least where the stratum has already put it near 0 or 1.
            share = rows.member - rows.centred(rows.member)
            terms += [each * share**power for each in (found[0], found[-1]) for power in (1, 2)]
        return np.array(terms)

    def contributions(self, difference: float) -> np.ndarray:
        """What each control adds to the raw gap, by Gelbach's (2016) decomposition.

        Each term gives its slope times the groups' difference in it. A product's goes half to each
        of its controls, so no order is implied.
        """
        rows, (grams, crosses, _) = self.rows, self._sums
        cross = crosses.sum(axis=0)
        ridge = np.diag(self._penalty(PENALTIES[1]))
        slopes = np.linalg.solve(grams.sum(axis=0) + ridge, cross[:, -1] - difference * cross[:, 0])
        member = rows.member - np.average(rows.member, weights=rows.mass)
        leverage = rows.mass * member / (rows.mass @ member**2)
        apart = sum(self._design(part) @ leverage[part] for part in _chunks(np.arange(len(member))))
        halves = np.tile(slopes * apart / 2, 2)
        return np.bincount(self._owners.ravel(), halves, len(self._features))

    @cached_property
    def _features(self) -> list[BinnedFeature]:
        return [each.take(self.source) for each in self.controls.features]

    @cached_property
    def _targets(self) -> np.ndarray:
        others = [] if self.rows.others is None else list(self.rows.others)
        return np.array([self.rows.member, *others, self.rows.values])

    @cached_property
    def _mass(self) -> np.ndarray:
        """Each row's weight, for those of its people whom the models learn from."""
        people = np.random.default_rng(1).binomial(self.rows.frequency, self.share)
        return self.rows.weight * people if people.any() else self.rows.mass

    @cached_property
    def _learned(self) -> np.ndarray:
        """The rows to learn from, shuffled, and then in the order of their strata."""
        drawn = np.random.default_rng(0).permutation(len(self.fold))[:MAX_LEARNED]
        drawn = drawn[self._mass[drawn] > 0]
        return drawn[np.argsort(self.rows.strata[drawn], kind="stable")]

    @cached_property
    def _multiplied(self) -> tuple[np.ndarray, np.ndarray]:
        """The standardised (terms, rows) that go most with a target, and the control of each."""
        mass = self.rows.mass / self.rows.mass.sum()
        targets = [_standardised(each, mass) for each in self._targets[[0, -1]]]
        found: list[tuple[float, int, np.ndarray]] = []
        for at, feature in enumerate(self._features):
            if feature.place is None:
                shares = np.bincount(feature.codes, mass)
                common = [code for code in np.argsort(-shares)[1:5] if shares[code] > 0.02]
                terms = [feature.codes == code for code in common]
            else:
                terms = [feature.place]
            for term in (_standardised(each, mass) for each in terms):
                strength = max(abs(float(mass @ (term * each))) for each in targets)
                found.append((strength, at, term))
            found = sorted(found, key=lambda each: -each[0])[:MAX_MULTIPLIED]
        terms_kept = np.reshape([term for *_, term in found], (len(found), len(mass)))
        return terms_kept, np.array([at for _, at, _ in found], dtype=int)

    @cached_property
    def _owners(self) -> np.ndarray:
        """(2, inputs): the two controls behind each input, which are the same for a band."""
        own = np.repeat(np.arange(len(self._features)), [each.width for each in self._features])
        owners = self._multiplied[1]
        return np.hstack([[own, own], owners[np.array(np.triu_indices(len(owners)))]])

    def _design(self, part: np.ndarray) -> np.ndarray:
        design, end = np.empty((self._owners.shape[1], len(part)), dtype="f4"), 0
        for each in self._features:
            each.write_inputs(part, design[end : (end := end + each.width)])
        terms = self._multiplied[0][:, part]
        for at, term in enumerate(terms):
            np.multiply(terms[at:], term, out=design[end : (end := end + len(terms) - at)])
        return design

    def _penalty(self, penalties: tuple[float, float]) -> np.ndarray:
        bands = sum(each.width for each in self._features)
        return np.where(np.arange(self._owners.shape[1]) < bands, *penalties)

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each fold's XᵀX and Xᵀy within strata, and the inputs' means."""
        width, rows = self._owners.shape[1], self.rows
        grams, means = np.zeros((FOLDS, width, width)), np.zeros(width)
        crosses = np.zeros((FOLDS, width, len(self._targets)))
        for part in _chunks(self._learned):
            mass = self._mass[part].astype("f4")
            both = np.vstack([self._design(part), self._targets[:, part].astype("f4")])
            starts = np.flatnonzero(np.diff(rows.strata[part], prepend=-1))
            sums = np.add.reduceat(both * mass, starts, axis=1)
            means += sums[:width].sum(axis=1)
            sizes = np.diff(starts, append=len(part))
            both -= np.repeat(sums / np.add.reduceat(mass, starts), sizes, axis=1)
            both *= np.sqrt(mass)
            for fold in range(FOLDS):
                own = both[:, self.fold[part] == fold]
                products = own @ own.T
                grams[fold] += products[:width, :width]
                crosses[fold] += products[:width, width:]
        return grams, crosses, means / self._mass[self._learned].sum()

    @cached_property
    def _smooth(self) -> np.ndarray:
        """(targets, rows): the ridge regressions, each with the penalties that its folds like."""
        grams, crosses, means = self._sums
        taught, cross = grams.sum(axis=0) - grams, crosses.sum(axis=0) - crosses
        # Beside a very large table's sums, the penalties alone would be lost in rounding.
        floor = 1e-5 * np.diag(grams.sum(axis=0))
        tried = np.array(
            [np.linalg.solve(taught + np.diag(self._penalty(p) + floor), cross) for p in PENALTIES]
        )
        errors = (tried * (grams @ tried - 2 * crosses)).sum(axis=(1, 2))
        slopes = tried[errors.argmin(axis=0), :, :, np.arange(len(self._targets))]
        found = np.empty(self._targets.shape)
        for part in _chunks(np.arange(len(self.fold))):
            by_fold = slopes.reshape(-1, len(means)).astype("f4") @ self._design(part)
            by_fold = by_fold.reshape(len(slopes), FOLDS, -1) - (slopes @ means)[:, :, None]
            found[:, part] = by_fold[:, self.fold[part], np.arange(len(part))]
        return found

    def _boosted(self, targets: list[np.ndarray], further: list[np.ndarray]) -> np.ndarray:
        """(targets, rows): trees on the controls, the stratum and any further inputs."""
        import lightgbm  # An audit without controls starts sooner.

        rows, learned = self.rows, np.sort(self._learned)
        inputs = [
            each.codes
            if each.place is None
            else np.where(each.codes == each.size - 1, np.nan, each.place)
            for each in self._features
        ]
        levels = [at for at, each in enumerate(self._features) if each.place is None]
        if 1 < len(rows.sizes) <= MAX_LEVELS:
            inputs, levels = [*inputs, rows.strata], [*levels, len(inputs)]
        table = np.array([*inputs, *further], dtype="f4").T.copy()
        is_large = len(table) >= TWO_FOLDS_FROM
        settings = _TREES | {"num_leaves": 31 if is_large else 12}
        fold = np.where(self.fold < 2, 0, 1) if is_large else self.fold
        binned = lightgbm.Dataset(
            table[learned], weight=self._mass[learned], categorical_feature=levels, params=settings
        ).construct()
        found = np.zeros((len(targets), len(table)))
        for own in np.unique(fold):
            sides = [np.flatnonzero((fold[learned] == own) == each) for each in (False, True)]
            if min(map(len, sides)) < 2:
                continue
            taught, held_out = (binned.subset(each.tolist()).construct() for each in sides)
            for target, predicted in zip(targets, found, strict=True):
                unit = target.std() or 1.0
                for dataset, side in zip((taught, held_out), sides, strict=True):
                    dataset.set_label(target[learned[side]] / unit)
                stop = lightgbm.early_stopping(PATIENCE, verbose=False)
                trees = lightgbm.train(settings, taught, ROUNDS, [held_out], callbacks=[stop])
                predicted[fold == own] = unit * np.asarray(trees.predict(table[fold == own]))
        return found


def _standardised(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    centred = values - shares @ values
    return (centred / (np.sqrt(shares @ centred**2) or 1.0)).astype("f4")


def _chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK))
