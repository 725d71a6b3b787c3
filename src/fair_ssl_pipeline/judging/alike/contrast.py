"""One estimator for every like-for-like gap: a weighted regression within strata.

With s the membership, d the value, and a tilde for what is left after the stratum's mean and the
covariates, the difference is Σ u s̃ d̃ / Σ u s̃². A row's u is its weight times its stratum's
weighted share of known rows. That equals a sum over the pairs of rows in a stratum, so it is
unbiased in tiny strata with blanks. With neither blanks nor covariates it is the Mantel–Haenszel
risk difference, and the ratio of the two levels is their risk ratio.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from fair_ssl_pipeline.core.intervals import Tails
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.judging.estimates import PSEUDO_PEOPLE

_ROUNDING = 1e-9  # of the membership's variance; with less left, the covariates give the group away
_MOST_LEVERAGE = 0.95


class Contrast(NamedTuple):
    """Two groups' levels among like people. Each field has a value for each stratum, or one."""

    levels: np.ndarray  # (2, cells); NaN where nobody can be compared
    variances: np.ndarray  # (2, cells)
    covariance: np.ndarray
    freedom: np.ndarray  # of the variances
    slack: float = 0.0  # how far rows that nothing is known about could move the difference
    bias: float = 0.0  # how far the models of the controls may have left it off

    @property
    def difference(self) -> np.ndarray:
        """The first level less the second."""
        return self.levels[0] - self.levels[1]

    @property
    def error(self) -> np.ndarray:
        """The standard error of the difference."""
        return np.sqrt(np.maximum(self.variances.sum(axis=0) - 2 * self.covariance, 0))

    def grown(self, times: float) -> "Contrast":
        """The same estimate on so many times the rows."""
        variances, covariance = self.variances / times, self.covariance / times
        bias = self.bias / times**0.5
        return Contrast(self.levels, variances, covariance, self.freedom * times, self.slack, bias)

    def gaps(self, tails: Tails) -> np.ndarray:
        """(cells, 3): the size of the difference, and its limits."""
        size = np.abs(self.difference)
        room = self.slack + self.bias
        below, above = (self._quantile(tail) * self.error + room for tail in tails)
        lower, upper = np.fmax(size - below, 0), np.nan_to_num(size + above, nan=np.inf)
        return np.column_stack([size, lower, upper])

    def ratios(self, tails: Tails) -> np.ndarray:
        """(cells, 3): the lower level over the higher, with Fieller's limits."""
        strict, plain = map(self._ratio_floors, tails)
        value = np.maximum(ratio(self.levels.min(axis=0), self.levels.max(axis=0)), 0)
        return np.column_stack([value, plain.min(axis=0), 1 / np.maximum(strict.max(axis=0), 1)])

    def _ratio_floors(self, tail: float) -> np.ndarray:
        """(2, cells): the lower limit of each level over the other."""
        square = self._quantile(tail) ** 2
        own = np.maximum(self.levels - self.slack - self.bias / 2, 0)
        other = np.maximum(self.levels[::-1] + self.bias / 2, 0)
        top = np.maximum(own**2 - square * self.variances, 0)
        product = own * other - square * self.covariance
        spread = product**2 - top * (other**2 - square * self.variances[::-1])
        return np.nan_to_num(ratio(top, product + np.sqrt(np.maximum(spread, 0))))

    def _quantile(self, tail: float) -> np.ndarray:
        return -stdtrit(self.freedom, tail)


@dataclass(frozen=True, eq=False)
class PairRows:
    """The rows on which two groups are compared. Every field but `sizes` has a value for each."""

    member: np.ndarray  # 1 in the first group and 0 in the second, or the first's probability
    values: np.ndarray
    weight: np.ndarray  # of one person
    frequency: np.ndarray
    clusters: np.ndarray | None
    strata: np.ndarray
    sizes: np.ndarray  # (strata,) the weight of these rows and of the blank ones, before any model
    is_yes_or_no: bool
    others: np.ndarray | None = None  # (groups, rows) with probabilities: all but the pair's
    covariates: np.ndarray | None = None  # (terms, rows) what the controls predict
    # How much further perfect models would move the difference. The estimate takes that step, and
    # its interval allows for none of it, or twice as much.
    unlearned: float = 0.0

    def controlled(self, covariates: np.ndarray, unlearned: float = 0.0) -> Self:
        """The same rows, to be compared at equal values of these."""
        return replace(self, covariates=covariates, unlearned=unlearned)

    def pooled(self) -> Contrast:
        """The contrast over all strata."""
        return self._contrast(np.zeros(len(self.values), dtype=int), 1)

    def by_stratum(self) -> Contrast:
        """The contrast within each stratum."""
        return self._contrast(self.strata, len(self.sizes))

    @cached_property
    def mass(self) -> np.ndarray:
        """Each row's weight times its frequency."""
        return self.weight * self.frequency

    @cached_property
    def information(self) -> float:
        """Σ u s̃². A row that joins the comparison moves it by about its residual over this."""
        return float(self._pair_mass @ self._residuals[0] ** 2)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Less the mean of each row's stratum."""
        sums = np.bincount(self.strata, self.mass * values, len(self.sizes))
        return values - sums[self.strata] / self._stratum_mass

    @cached_property
    def _stratum_mass(self) -> np.ndarray:
        return np.bincount(self.strata, self.mass, len(self.sizes))[self.strata]

    @cached_property
    def _pair_mass(self) -> np.ndarray:
        return self.mass * self._stratum_mass / self.sizes[self.strata]

    @cached_property
    def _residuals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """s̃, d̃, (2, terms) coefficients of s and d, and how many terms count."""
        targets = np.array([self.centred(self.member), self.centred(self.values)])
        given = [each for each in (self.others, self.covariates) if each is not None and len(each)]
        if not given:
            return targets[0], targets[1], np.zeros((2, 0)), 0
        terms = np.array([self.centred(each) for part in given for each in part])
        weighted = terms * self._pair_mass
        gram = weighted @ terms.T
        scale = np.nan_to_num(ratio(np.ones(len(gram)), np.sqrt(np.diag(gram))))[:, None]
        solved, _, rank, _ = np.linalg.lstsq(
            scale * gram * scale.T, scale * (weighted @ targets.T), rcond=_ROUNDING
        )
        left = targets - (coefficients := (scale * solved).T) @ terms
        is_told = self._pair_mass @ left[0] ** 2 <= _ROUNDING * self._pair_mass @ targets[0] ** 2
        return left[0] * (not is_told), left[1], coefficients, int(rank)

    def _contrast(self, cells: np.ndarray, size: int) -> Contrast:
        (member, values, coefficients, terms), mass = self._residuals, self._pair_mass

        def total(of_rows: np.ndarray) -> np.ndarray:
            return np.bincount(cells, of_rows, size)

        def shares(of_rows: np.ndarray, whole: np.ndarray) -> np.ndarray:
            return of_rows * np.nan_to_num(ratio(np.ones(size), whole))[cells]

        information = total(mass * member**2)
        leverage = shares(mass * member, information)
        difference = total(leverage * values)
        # As in HC2, a residual is too small by the share that its row had in its own fit.
        fitted = self.weight / self._stratum_mass + leverage * member / self.frequency
        fitted += terms / self.frequency.sum()
        of_difference = leverage * (values - difference[cells] * member)
        of_difference /= np.sqrt(1 - np.minimum(fitted, _MOST_LEVERAGE))

        # The levels are those of the people who could be in either group.
        overlap = mass * np.abs(member) if self.others is None else mass
        overlap = shares(overlap, total(overlap))
        as_second = self.values - difference[cells] * self.member
        if self.others is not None:
            slopes = coefficients[1] - difference[0] * coefficients[0]
            as_second -= slopes[: len(self.others)] @ self.others
        second = total(overlap * as_second)
        of_second = overlap * (as_second - second[cells])
        of_second -= total(overlap * self.member)[cells] * of_difference

        per_person, owners = self._by_person([of_difference, of_second, leverage], cells, size)
        of_difference, of_second, leverage = per_person
        of_first = of_second + of_difference

        def summed(of_people: np.ndarray) -> np.ndarray:
            return np.bincount(owners, of_people, size)

        variances = np.array([summed(of_first**2), summed(of_second**2)])
        padding = PSEUDO_PEOPLE * summed(leverage**2) ** 2 * self.is_yes_or_no
        # Satterthwaite's rule, so that a few people who carry the estimate widen its interval.
        squares = of_difference**2
        fourths = squares**2 / (self.frequency if self.clusters is None else 1)
        freedom = 2 * ratio((summed(squares) + padding) ** 2, summed(fourths) + padding**2 / 2)
        levels = np.where(information > 0, [second + difference, second], np.nan)
        levels += np.array([[self.unlearned], [-self.unlearned]]) / 2
        spread = variances + padding / 2, summed(of_first * of_second), np.fmax(freedom, 1)
        return Contrast(levels, *spread, bias=abs(self.unlearned))

    def _by_person(
        self, influences: list[np.ndarray], cells: np.ndarray, size: int
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Influences whose squares add up as those of single people do, and the cell of each."""
        if self.clusters is None:
            root = np.sqrt(self.frequency)
            return [each / root for each in influences], cells
        keys, people = np.unique(self.clusters * size + cells, return_inverse=True)
        return [np.bincount(people, each) for each in influences], keys % size
