"""A generated problem whose true probabilities, and so whose best fair rule, are known."""

from itertools import permutations

import numpy as np
from scipy.optimize import linprog, minimize_scalar
from scipy.special import expit

from fair_ssl_pipeline.core import metrics


class World:
    """Equal groups, each a unit Gaussian in the plane. The outcome depends on x and the group."""

    def __init__(self, groups):
        self.groups = groups
        self.lean = np.linspace(-1, 1, groups)
        self.centres = np.column_stack([0.6 * self.lean, 1.5 * np.cos(np.arange(groups) * 2.4)])

    def outcome(self, X, s):
        return expit(1.8 * X[:, 0] + 0.3 * X[:, 1] + 0.3 * self.lean[s] - 0.4)

    def draw(self, rows, seed):
        rng = np.random.default_rng(seed)
        s = rng.integers(self.groups, size=rows)
        X = self.centres[s] + rng.normal(size=(rows, 2))
        return X, (rng.random(rows) < self.outcome(X, s)).astype(int), s

    def population(self, steps):
        """A grid of (x, s), and the probability of each point with each y, as (points, 2)."""
        axis = np.linspace(-4, 4, steps)
        # Turned, so that no split of a tree runs along a line of the grid.
        plane = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2) @ [[0.8, 0.6], [-0.6, 0.8]]
        X, s = np.tile(plane * 1.3, (self.groups, 1)), np.arange(self.groups).repeat(len(plane))
        density, p = np.exp(-((X - self.centres[s]) ** 2).sum(axis=1) / 2), self.outcome(X, s)
        return X, s, np.column_stack([1 - p, p]) * (density / density.sum())[:, None]

    def counts(self, s, mass, decisions):
        """The population's counts, for decisions that may be fractions."""
        counts = np.zeros((self.groups + 1, 3, 2))
        np.add.at(counts[:, :2], s, mass[:, :, None] * np.c_[1 - decisions, decisions][:, None])
        return counts

    def best(
        self, constraint, tolerance, objective, aware=False, selection_rate=None, min_ratio=None
    ):
        """The best value that any rule reaches, random ones included, by linear programming."""
        _, s, mass = self.population(32)
        sides = {"demographic_parity": [[1, 1]], "equal_opportunity": [[0, 1]]}
        sides = np.array(sides.get(constraint, [[1, 0], [0, 1]]))
        copies = 1 if aware else self.groups

        def pooled(weights):
            return weights.reshape(copies, -1).sum(axis=0)

        def pairs(side):
            cells = [(mass @ side) * (s == group) for group in range(self.groups)]
            return permutations([pooled(cell / cell.sum()) for cell in cells], 2)

        bounded = [(a - b, tolerance) for side in sides for a, b in pairs(side)]
        bounded += [(min_ratio * a - b, 0) for a, b in pairs([1, 1]) if min_ratio]
        limits = dict(zip(("A_ub", "b_ub"), zip(*bounded, strict=True), strict=True), bounds=(0, 1))

        def value(gain, **more):
            found = linprog(-1e3 * pooled(gain), **limits, **more, options={"presolve": False})
            return metrics.OBJECTIVES[objective](self.counts(s, mass, np.tile(found.x, copies)))

        def at_rate(rate):
            return value(mass[:, 1], A_eq=[pooled(mass.sum(axis=1))], b_eq=[rate])

        if selection_rate is not None:
            return at_rate(selection_rate)
        if objective == "mcc":
            options = {"xatol": 0.02}
            return -minimize_scalar(lambda q: -at_rate(q), bounds=(0.1, 0.9), options=options).fun
        scale = 1 if objective == "accuracy" else mass.sum(axis=0)
        return value((mass / scale) @ [-1, 1])
