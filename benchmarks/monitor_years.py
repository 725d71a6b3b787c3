"""Simulated years of nightly batches with a known gap, as counts, for `monitor.py`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import norm

from fair_ssl_pipeline.auditing.monitoring.detector import Detector, pairs
from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
from fair_ssl_pipeline.auditing.monitoring.tally import Tally

# Twelve equally common weights, the heaviest 32 times the lightest.
SKEWED = dict.fromkeys(np.exp(norm.ppf((np.arange(12) + 0.5) / 12)), 1 / 12)


@dataclass
class World:
    """Who applies. Every other group, from the first, has the higher rate.

    `known` and `weights` take a row of `kinds`. `weights` gives each weight's share of the people
    who are stood for; a kind is sampled in inverse proportion to its weight.
    """

    shares: tuple[float, ...] = (0.5, 0.5)
    rows: int = 500
    base: float = 0.45  # the lower rate
    moving: float = 0  # how far a night's base rate strays
    uneven: bool = False  # whether the batches' sizes and their mix of groups vary
    wobble: float = 0  # how far a night's gap strays
    split: float = 0  # the gap is so much wider in one half of the people, and narrower in the rest
    known: Callable = lambda kind: 1.0
    weights: Callable = lambda kind: {1.0: 1.0}
    requirement: dict = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.monitor = lambda: Monitor(**self.requirement)
        needs = self.monitor().history.requirement
        self.classes = needs.n_classes
        outcomes = range(self.classes) if needs.needs_outcome else [-1]
        axes = range(len(self.shares)), outcomes, range(self.classes), range(1 + bool(self.split))
        plain = pd.DataFrame(product(*axes), columns=["group", "y", "decision", "half"])
        self.kinds = pd.DataFrame(
            (*kind, seen, weight, share * chance / weight)
            for kind in plain.itertuples(index=False)
            for weight, share in self.weights(kind).items()
            for seen, chance in ((kind.group, self.known(kind)), (-1, 1 - self.known(kind)))
            if chance
        ).set_axis([*plain, "seen", "weight", "chance"], axis=1)
        self.is_weighted = self.kinds.weight.nunique() > 1

    def draw(self, rng: np.random.Generator, gaps: np.ndarray, years: int) -> np.ndarray:
        """(nights, years, kinds) rows. Under `min_ratio`, `gaps` is 1 minus the ratio."""
        shape, kinds = (len(gaps), years, 1), self.kinds
        stray = rng.uniform(-1, 1, shape)
        base = self.base + self.moving * stray
        gap = gaps[:, None, None] + self.wobble * rng.uniform(-1, 1, shape)
        if "min_ratio" in self.requirement:
            gap = base / (1 - gap) - base
        group, decision = kinds.group.to_numpy(), kinds.decision.to_numpy()
        best = base + (group % 2 == 0) * (gap + self.split * (2 * kinds.half.to_numpy() - 1))
        # With three grades the middle one is fixed, so both "at least" rates have the gap.
        middle = 0.2 * (self.classes > 2)
        chance = np.select(
            [decision == self.classes - 1, decision == 0], [best, 1 - best - middle], middle
        )
        chance = chance * kinds.chance.to_numpy() * np.array(self.shares)[group]
        rows = np.full(shape[:2], self.rows)
        if self.uneven:
            rows = np.ceil(self.rows * rng.lognormal(-0.75, 1.22, shape[:2])).astype(int)
            chance = chance * np.exp((group == 0) * stray)
        return rng.multinomial(rows, chance / chance.sum(axis=-1, keepdims=True))

    def sums(self, counts: np.ndarray) -> np.ndarray:
        """The monitor's sums of `draw`'s rows, with the years after the nights."""
        kinds, shape = self.kinds, (len(self.shares) + 1, self.classes + 1, self.classes)
        into = np.zeros((len(kinds), *shape, 4))
        moments = kinds.weight.to_numpy()[:, None] ** np.arange(4)
        into[np.arange(len(kinds)), kinds.seen, kinds.y, kinds.decision] = moments
        return np.tensordot(counts, into, 1)

    def alarms(self, sums: np.ndarray) -> np.ndarray:
        """(nights, years): whether an alarm has come by then. `Detector.crossings`, by year."""
        requirement, groups = self.monitor().history.requirement, range(len(self.shares))
        detector = Detector(requirement, {"group": Tally([*map(str, groups)], sums)})
        is_judged = sums[..., 0].sum(axis=(-2, -1)).cumsum(axis=0) >= requirement.min_group_size
        found = np.zeros(sums.shape[:2], dtype=bool)
        for null, measures in detector.nulls.values():
            for measure, (higher, lower) in product(measures, pairs(groups)):
                level = detector.series("group", measure).log_statistic(
                    higher, lower, null, slice(None)
                )
                reached = np.maximum.accumulate(level, axis=0) >= detector.log_threshold
                found |= (reached & is_judged[..., higher] & is_judged[..., lower]).any(axis=-1)
        return found

    def batches(self, counts: np.ndarray) -> Iterator[dict]:
        """One year's (nights, kinds) rows as `Monitor.update` takes them."""
        for night in counts:
            rows = self.kinds.iloc[np.repeat(np.arange(len(night)), night)]
            yield {
                "decisions": rows.decision.to_numpy(),
                "sensitive_features": np.where(rows.seen < 0, np.nan, rows.seen),
                "y_true": np.where(rows.y < 0, np.nan, rows.y),
                "sample_weight": rows.weight.to_numpy() if self.is_weighted else None,
            }
