"""Learn the groupings from the training rows, and pose the problem that a `Requirement` sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.errors import warn
from fair_ssl_pipeline.methods.fair_classifier import checks
from fair_ssl_pipeline.methods.fair_classifier.class_solver import ClassSolver
from fair_ssl_pipeline.methods.fair_classifier.columns import SensitiveColumn
from fair_ssl_pipeline.methods.fair_classifier.dependence import credibility
from fair_ssl_pipeline.methods.fair_classifier.groupings import (
    Grouping,
    Groupings,
    Intersections,
    label,
    side_by_side,
)
from fair_ssl_pipeline.methods.fair_classifier.problem import (
    FEW_ROWS,
    FairProblem,
    join,
    pose,
    spacing,
)
from fair_ssl_pipeline.methods.fair_classifier.recall import Recall
from fair_ssl_pipeline.methods.fair_classifier.rule import Scores, class_jitter
from fair_ssl_pipeline.methods.fair_classifier.scores import Blend, GroupModel
from fair_ssl_pipeline.methods.fair_classifier.table import TrainingTable
from fair_ssl_pipeline.methods.fair_classifier.threshold_solver import ThresholdSolver
from fair_ssl_pipeline.sample import INTERSECTION, MAX_GROUPS, UNKNOWN

MIN_KNOWN_ROWS = 5  # a model of fewer people would describe those people, and little else
# Each column's model has more rows than that of the intersections, so their product leads.
PRODUCT_POWER = 0.8
MIN_COMPLETE_ROWS = 1000  # rows with every column, which put a rate within about 0.025


@dataclass(frozen=True, eq=False)
class _GroupEvidence:
    """What the training rows show of one grouping."""

    s: np.ndarray  # as `pose` takes it
    proba: np.ndarray  # (rows, classes) P(s | x), out of fold
    informed: np.ndarray | None  # the same, given `group_proba` too
    constrained: np.ndarray
    credibility: float  # of the gaps that a rule which reads no group shows on these rows


@dataclass(frozen=True, eq=False)
class Training:
    """The fitted groupings, with all that is needed to pose their problem."""

    table: TrainingTable
    groupings: Groupings
    seen: list[_GroupEvidence]
    adapt: bool

    @classmethod
    def fit(
        cls,
        table: TrainingTable,
        outcome: np.ndarray,
        requirement: Requirement,
        min_group_size: int | None,
    ) -> Self:
        """Learn each column from the rows where it is known, and then the intersections.

        With no `min_group_size`, a small group bends the rule as far as its rows support.
        """
        fitter = _GroupingFitter(table, outcome, requirement, min_group_size)
        for at in range(len(table.columns)):
            fitter.add_column(at)
        both = fitter.add_intersections() if requirement.judge_intersections else None
        names, books = zip(*((each.name, each.book) for each in table.columns), strict=True)
        groupings = Groupings([*names], [*books], table.passed, fitter.members, both, fitter.small)
        return cls(table, groupings, fitter.seen, min_group_size is None)

    def pose(self, outcome: np.ndarray, read: Sequence[int] = ()) -> FairProblem:
        """The problem of a rule that reads these columns, on the rows that have them."""
        table = self.table
        rows = (table.codes[:, list(read)] != UNKNOWN).all(axis=1)
        problem = self._rates(outcome if table.counted is None else outcome[:, 0], rows, read)
        at = np.flatnonzero(rows)
        at = at[:: -(-len(at) // len(problem.outcome))]  # A huge problem takes spaced rows.
        if table.counted is not None:  # Its rates need no outcome, so any column has served.
            jitter = class_jitter(table.rows.content[at], len(table.counted))
            return replace(problem, outcome=outcome[at], jitter=jitter, counted=table.counted)
        covered = np.broadcast_to(table.covered, len(rows))[at]
        recall = Recall.of(problem.outcome, problem.weight, table.y[at], covered)
        return replace(problem, recall=recall, positions=at)

    def _rates(self, outcome: np.ndarray, rows: np.ndarray, read: Sequence[int]) -> FairProblem:
        table, codes = self.table, self.table.codes
        outcome, y, content = outcome[rows], table.y[rows], table.rows.content[rows]
        weight = None if table.weight is None else table.weight[rows]
        solver = ThresholdSolver() if table.counted is None else ClassSolver(table.sides)
        if not self.seen:
            nobody = np.zeros((1, 0), dtype=bool)
            scores = side_by_side([], outcome, content)
            return pose(scores, y, np.zeros_like(y), nobody, weight, solver=solver)

        def by_term(proba: list[np.ndarray]) -> list[np.ndarray]:
            return self.groupings.by_term(
                [each[rows] for each in proba], outcome, codes[rows], read
            )

        groups = informed = by_term([each.proba for each in self.seen])
        if any(each.informed is not None for each in self.seen):
            informed = by_term([e.proba if e.informed is None else e.informed for e in self.seen])
        # A large group can have few rows among those with several columns, so those adapt too.
        every = spacing(sum(group.size for group in groups))
        return join(
            [
                pose(
                    Scores(outcome, group, content),
                    y,
                    seen.s[rows],
                    seen.constrained,
                    weight,
                    solver=solver,
                    informed=best,
                    adapt=self.adapt or len(read) > 1,
                    every=every,
                    drawn=np.broadcast_to(table.drawn, len(rows))[rows],
                    credibility=1.0 if read else seen.credibility,
                )
                for seen, group, best in zip(self.seen, groups, informed, strict=True)
            ]
        )

    def readable_columns(self) -> list[list[int]]:
        """The sets of columns that a group-aware model gets a rule for, the fullest first."""
        members = [each.column for each in self.groupings.members]
        columns = [at for at in members if not self.table.columns[at].is_proxy]
        known = self.table.codes[:, columns] != UNKNOWN
        alone, together = known.sum(axis=0), known.all(axis=1).sum()
        if len(columns) < 2:
            return [columns] if columns else []
        # A rule for the few rows that have every column would know less than one for a column.
        every = [columns] if together >= min(MIN_COMPLETE_ROWS, alone.min() / 2) else []
        return every + [
            [at] for at, rows in zip(columns, alone, strict=True) if rows > together or not every
        ]


class _GroupingFitter:
    """Collects the groupings, and tells the user what each cannot promise."""

    def __init__(
        self,
        table: TrainingTable,
        outcome: np.ndarray,
        requirement: Requirement,
        min_size: int | None,
    ) -> None:
        self.table, self.outcome, self.requirement = table, outcome, requirement
        self.fewest, self.enough = min_size or MIN_KNOWN_ROWS, min_size or FEW_ROWS
        self.members: list[Grouping] = []
        self.seen: list[_GroupEvidence] = []
        self.small: list[str] = []

    def add_column(self, at: int) -> None:
        table, column = self.table, self.table.columns[at]
        labels = np.array(
            [label(column.name, name, len(table.columns)) for name in column.book.names],
            dtype=object,
        )
        drawn = _imputed_groups(column, table.seed + at)
        where = column.name if len(table.columns) > 1 else None
        large = checks.large_groups(drawn, list(labels), self.fewest, where)
        self.small += list(labels[~large])
        if large.sum() < 2:
            return
        sizes = np.bincount(drawn[drawn != UNKNOWN], minlength=len(large))
        if few := list(labels[large & (sizes < self.enough)]):
            warn(
                "These groups have fewer than {rows} known rows, so the rule narrows their gap "
                "only as far as those rows support: {groups}. Record more of them, or merge them.",
                code="groups_partly_constrained",
                rows=self.enough,
                groups=few,
            )
        recode = np.append(np.where(large, large.cumsum() - 1, large.sum()), UNKNOWN)
        s, drawn = recode[column.codes], recode[drawn]
        constrained = self._rates(drawn, list(labels[large]))
        known, drawn = (np.where(each < large.sum(), each, UNKNOWN) for each in (s, drawn))

        scorer, proba = table.learn(drawn)
        model, informed = GroupModel(scorer, None), None
        if column.is_proxy:
            warn(
                "The rule is fitted to the probabilities of {column!r}, so an audit on the same "
                "probabilities cannot show that it is fair. Check it on rows whose group is known.",
                code="fitted_to_probabilities",
                column=column.name,
            )
            s, known = column.members[:, large], drawn
        elif column.proba is not None:
            # Drawn groups blur the scorer, and the given probabilities may be off: the known
            # groups put both right.
            given = np.where(np.isnan(column.proba[:, large]), proba, column.proba[:, large])
            informed = Blend.fit([given, proba], [1, 0], known, table.weight)(given, proba)
            blend = Blend.fit([proba], [1], known, table.weight)
            model, proba = replace(model, blend=blend), blend(proba)
        names = np.array(column.book.names, dtype=object)[large].tolist()
        self.members.append(Grouping(at, names, recode, self._tilted(model, proba, known)))
        credible = self._credibility(s, proba) if column.proba is None else 1.0
        self.seen.append(_GroupEvidence(s, proba, informed, constrained, credible))

    def add_intersections(self) -> Intersections | None:
        table = self.table
        crossed = [at for at, seen in enumerate(self.seen) if seen.s.ndim == 1]
        if len(crossed) < 2:
            return None
        members = [self.members[at] for at in crossed]
        codes = np.column_stack([self.seen[at].s for at in crossed])
        known = (codes != UNKNOWN).all(axis=1)
        parts, kinds, sizes = np.unique(
            codes[known], axis=0, return_inverse=True, return_counts=True
        )
        is_named = (parts < [len(each.names) for each in members]).all(axis=1)
        names = np.full(len(parts), "", dtype=object)
        for at in np.flatnonzero(is_named):
            names[at] = INTERSECTION.join(
                m.names[i] for m, i in zip(members, parts[at], strict=True)
            )
        large = is_named & (sizes >= self.enough) & ((-sizes).argsort().argsort() < MAX_GROUPS)
        self.small += list(names[is_named & ~large])
        checks.check_intersections(list(names[is_named & ~large]), large.sum(), self.enough)
        if large.sum() < 2:
            return None

        s = np.full(len(known), UNKNOWN)
        s[known] = np.where(large, large.cumsum() - 1, large.sum())[kinds]
        scorer, own = table.learn(s)
        found = Intersections(crossed, list(names[large]), parts[large], GroupModel(scorer, None))
        guess = found.guess([seen.proba for seen in self.seen], own.shape[1])
        blend = Blend.fit([own, guess], [1 - PRODUCT_POWER, PRODUCT_POWER], s, table.weight)
        proba = blend(own, guess)
        rates, credible = self._rates(s, found.names), self._credibility(s, proba)
        self.seen.append(_GroupEvidence(s, proba, None, rates, credible))
        return replace(found, model=self._tilted(replace(found.model, blend=blend), proba, s))

    def _rates(self, s: np.ndarray, names: list[str]) -> np.ndarray:
        """The (terms, groups) mask of the rates that the requirement limits."""
        requirement, cells = self.requirement, self.table.cells(s, len(names))
        rates = checks.constrained_rates(
            requirement.constraint, cells, names, self.table.sides, self.enough
        )
        if requirement.min_ratio and requirement.needs_outcome:
            return np.vstack([rates, np.ones(len(names), dtype=bool)])
        return rates

    def _credibility(self, s: np.ndarray, proba: np.ndarray) -> float:
        scores, y = self.outcome.reshape(len(s), -1), self.table.y
        if self.requirement.needs_outcome:  # Error rates differ too if only the outcome does.
            scores = np.column_stack([scores, np.where(y == UNKNOWN, np.nan, y - self.outcome)])
        return credibility(s, proba, scores, self.table.weight)

    def _tilted(self, model: GroupModel, proba: np.ndarray, s: np.ndarray) -> GroupModel:
        if not self.requirement.needs_outcome:
            return model
        return model.tilted(proba, self.outcome, self.table.y, s, self.table.weight)


def _imputed_groups(column: SensitiveColumn, seed: int) -> np.ndarray:
    """The known groups, and for each other row a draw from its probabilities, if it has any."""
    if column.proba is None:
        return column.codes
    uniform = np.random.default_rng(seed).random((len(column.codes), 1))
    drawn = (column.proba.cumsum(axis=1)[:, :-1] <= uniform).sum(axis=1)
    is_drawn = (column.codes == UNKNOWN) & ~np.isnan(column.proba[:, 0])
    # Checked against known groups, the probabilities of one that is never known come to nothing.
    is_drawn &= column.is_proxy or column.sizes[drawn] > 0
    return np.where(is_drawn, drawn, column.codes)
