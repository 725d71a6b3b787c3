"""Find the combinations of features that blanks follow, which an additive model cannot see.

The additive model's residuals get a score test in the cells of each pair of features. A clear
combination becomes one more feature, and the models are fitted again. Most tables have none.
"""

from collections.abc import Sequence
from itertools import combinations
from math import prod

import numpy as np
from scipy.special import chdtrc

from fair_ssl_pipeline.judging.nuisance import BinnedFeature

LEVEL = 0.001  # shared among the combinations; a chance find would only add variance
MAX_PAIRED = 32  # the first features; the pairs grow with the square
MAX_FOUND = 3
MAX_CELLS = 128  # of one combination, each an input of the models
FEW_LEVELS = 5  # Features with no more are also crossed all at once.


def interactions(
    features: Sequence[BinnedFeature],
    known: np.ndarray,
    propensity: np.ndarray,
    samples: Sequence[np.ndarray],
) -> list[BinnedFeature]:
    """The clearest combinations, as features. `samples` are sets of rows that each had a model."""
    features = features[:MAX_PAIRED]
    candidates = [*combinations(range(len(features)), 2), *_few_valued(features, samples)]
    statistic, freedom = np.zeros((2, len(candidates)))
    for rows in samples if candidates else ():
        drawn, chance = [each.take(rows) for each in features], propensity[rows]
        residual = known[rows] - chance
        terms = residual, residual**2, chance * (1 - chance)
        # What the model left of a feature's own effect is no interaction.
        alone = [_squared_z(each.codes, terms).sum() for each in drawn]
        for at, crossed in enumerate(candidates):
            cells = _squared_z(_cells([drawn[each] for each in crossed]), terms)
            statistic[at] += cells.sum() - sum(alone[each] for each in crossed)
            freedom[at] += np.count_nonzero(cells)
    p_values = chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0))
    clear = np.flatnonzero(p_values * len(candidates) < LEVEL)
    clearest = clear[np.argsort(freedom[clear] - statistic[clear], kind="stable")][:MAX_FOUND]
    return [_crossed([features[each] for each in candidates[at]], samples) for at in clearest]


def _few_valued(
    features: Sequence[BinnedFeature], samples: Sequence[np.ndarray]
) -> list[tuple[int, ...]]:
    """The features with the fewest levels as one combination, if three or more fit in it."""
    rows = np.concatenate(samples)
    levels = [np.count_nonzero(np.bincount(each.codes[rows])) for each in features]
    chosen: list[int] = []
    for at in np.argsort(levels, kind="stable").tolist():
        cells = prod(levels[each] for each in [*chosen, at])
        if 1 < levels[at] <= FEW_LEVELS and cells <= MAX_CELLS:
            chosen.append(at)
    return [tuple(chosen)] if len(chosen) > 2 else []


def _cells(features: Sequence[BinnedFeature]) -> np.ndarray:
    cells = features[0].codes
    for each in features[1:]:
        cells = cells * each.size + each.codes
    return cells


def _squared_z(cells: np.ndarray, terms: Sequence[np.ndarray]) -> np.ndarray:
    """Of each cell's mean residual, from the rows' residuals, their squares and their variances.

    In a sparse cell either measure of the variance can be far too low, so the larger is taken.
    """
    total, observed, expected = (np.bincount(cells, each) for each in terms)
    variance = np.maximum(observed, expected)
    return total**2 / np.where(variance > 0, variance, 1)


def _crossed(features: Sequence[BinnedFeature], samples: Sequence[np.ndarray]) -> BinnedFeature:
    """One feature whose levels are the largest cells. The others share the last."""
    cells = _cells(features)
    sizes = np.bincount(cells[np.concatenate(samples)], minlength=cells.max() + 1)
    kept = np.argsort(-sizes, kind="stable")[: min(MAX_CELLS, np.count_nonzero(sizes))]
    levels = np.full(len(sizes), len(kept))
    levels[kept] = np.arange(len(kept))
    return BinnedFeature(levels[cells], len(kept) + 1)
