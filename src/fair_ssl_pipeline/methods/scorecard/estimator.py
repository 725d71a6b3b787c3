"""FairScorecard: a table of points that a reviewer can read, fitted on rows with any blanks."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.errors import Argument, InputError, require_choice, require_number, warn
from fair_ssl_pipeline.methods.fair_classifier.constrained import ConstrainedClassifier
from fair_ssl_pipeline.methods.fair_classifier.table import TrainingTable
from fair_ssl_pipeline.methods.scorecard import features, sql
from fair_ssl_pipeline.methods.scorecard.card import (
    Card,
    add_up,
    as_table,
    as_text,
    by_feature,
    details,
)
from fair_ssl_pipeline.methods.scorecard.constraints import FeatureConstraint, is_reversed, screen
from fair_ssl_pipeline.methods.scorecard.features import Feature
from fair_ssl_pipeline.methods.scorecard.settings import (
    apply_bins,
    by_name,
    check_settings,
    read_directions,
)
from fair_ssl_pipeline.methods.scorecard.solver import PointsSolver
from fair_ssl_pipeline.sample import UNKNOWN, Sample, label_key


class FairScorecard(ConstrainedClassifier):
    """A fair table of points, for tables whose outcome and group may both be mostly blank.

    Each feature has up to eight bins, each worth some whole points, and a row whose points reach
    the cutoff gets the favourable decision. The groups shape the points during the fit. Neither
    they nor any estimate of them is in the rule.

    Parameters
    ----------
    constraint : {"demographic_parity", "equal_opportunity", "equalized_odds"}
    tolerance : float or "auto"
        The gap between groups to allow. 0 means as close as possible, and 1 any gap. "auto" picks
        the loosest card that is likely to pass an audit of `max_gap` and `min_ratio` on as many
        new rows.
    monotone : dict, optional
        Maps the name of a number or a date to 1 if a higher value may never cost points, or to -1
        if it may never gain any. For an array, the keys are positions.
    bins : dict, optional
        Maps a number or a date to the values at which its bins start, or a category to lists of
        the values that share a bin. Neighbouring bins that get the same points are shown as one.
    allow_reversal : bool
        By default a feature needs evidence of a link to the outcome, and the limit on the gap may
        flatten its points but not turn them round. True lifts both restrictions.
    max_gini_loss : float, optional
        The largest share of the unconstrained card's Gini (2 AUC - 1) to give up. If the limits
        would cost more, the card is the fairest that does not.
    reason_text : dict, optional
        Maps a feature to the wording or the code that `reasons` gives for it.
    objective : {"mcc", "accuracy", "balanced_accuracy", "cost"}
    cost_ratio : float, optional
        How many wrong unfavourable decisions cost as much as one wrong favourable decision. It
        makes the objective "cost".
    min_recall : float, optional
        The least share of the favourable outcomes to select. The fit aims above it, so that it is
        likely to hold on new rows. Beside `selection_rate` it is only checked.
    selection_rate : float, optional
        The overall share of favourable decisions.
    max_gap : float or None
        The audit's limit, which `tolerance="auto"` aims at. None leaves `min_ratio` alone.
    min_ratio : float, optional
        The least that the lowest selection rate may be of the highest, beside the tolerance. With
        None it is 0.8 where a lower ratio would veto the audit's pass; 0 turns that off.
    intersections : bool or None
        Whether to constrain the intersections of several sensitive columns too, where they have
        `min_group_size` known rows, or else 30. With None, a workspace constrains them only if
        they veto a pass on its validation rows.
    min_group_size : int, optional
        A group with fewer known rows is reported and does not shape the points. By default a group
        shapes them from 5 known rows on, as far as those support.
    pos_label : label, optional
        The favourable outcome, toward which the points count: 1 or True by default. Labels that are
        words, other than yes and no, need it.
    random_state : int, optional

    Attributes
    ----------
    points_ : DataFrame
        The columns `feature`, `bin` and `points`, then the bin's training `rows` and the
        `bad_rate` of those with an outcome. A figure of under five rows is blank. A feature that
        is not in it counts for nothing.
    cutoff_ : int
        The least total that is favourable.
    reversed_features_ : list of str
        The features whose points run against those of the card with no constraint, or that have
        none there.
    rule_ : Card
        The fitted rule, with its `gap`, `ratio` and `selection_rate` on the training rows.
    tolerance_ : float
        The tolerance in force, which is one of `tolerances_`.
    pass_chance_ : float or None
        Under "auto", the estimated chance that the card passes its audit.
    one_sided_ : bool
        Whether only one side of `incumbent` had outcomes, so that the fit learned from it.
    small_groups_ : list of str
        The groups that do not shape the points.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> s = rng.integers(2, size=2000)
    >>> X = pd.DataFrame({"income": rng.normal(s), "debt": rng.normal(size=2000)})
    >>> y = np.where(np.arange(2000) < 100, X.income > X.debt, np.nan)
    >>> card = FairScorecard(monotone={"debt": -1}, random_state=0).fit(X, y, s)
    >>> selected = card.total(X) >= card.cutoff_
    >>> bool(abs(selected[s == 0].mean() - selected[s == 1].mean()) < 0.05)
    True
    """

    _added_settings: ClassVar = {
        "max_gap": Requirement.max_gap,
        "cost_ratio": None,
        "min_recall": None,
        "bins": None,
        "max_gini_loss": None,
        "reason_text": None,
    }
    rules_: list[Card]
    # A card that release 2 stored lacks these.
    allow_reversal: bool = True
    bins: Mapping[Any, Sequence[Any]] | None = None
    reason_text: Mapping[Any, str] | None = None
    # By the feature that is left out; only under `max_gini_loss`.
    rules_without_: Mapping[str, Card] = MappingProxyType({})
    serves_details_: bool = False  # whether a saved model's answer has the `detail_` columns

    def __init__(
        self,
        constraint: str = Requirement.constraint,
        tolerance: float | str = 0.01,
        *,
        monotone: Mapping[Any, int] | None = None,
        bins: Mapping[Any, Sequence[Any]] | None = None,
        allow_reversal: bool = False,
        max_gini_loss: float | None = None,
        reason_text: Mapping[Any, str] | None = None,
        objective: str = Goal.objective,
        cost_ratio: float | None = None,
        min_recall: float | None = None,
        selection_rate: float | None = None,
        max_gap: float | None = Requirement.max_gap,
        min_ratio: float | None = None,
        intersections: bool | None = True,
        min_group_size: int | None = None,
        pos_label: Any = None,
        random_state: Any = None,
    ) -> None:
        self.constraint = constraint
        self.tolerance = tolerance
        self.monotone = monotone
        self.bins = bins
        self.allow_reversal = allow_reversal
        self.max_gini_loss = max_gini_loss
        self.reason_text = reason_text
        self.objective = objective
        self.cost_ratio = cost_ratio
        self.min_recall = min_recall
        self.selection_rate = selection_rate
        self.max_gap = max_gap
        self.min_ratio = min_ratio
        self.intersections = intersections
        self.min_group_size = min_group_size
        self.pos_label = pos_label
        self.random_state = random_state

    @property
    def points_(self) -> pd.DataFrame:
        """The table of points: a row for each bin, with its `rows` and `bad_rate`."""
        card = self.rule_
        return as_table(self.features_, card)

    @property
    def used_features_(self) -> list[str]:
        """The features that give points."""
        pairs = zip(self.rule_.points, self.features_, strict=True)
        return [feature.name for points, feature in pairs if points.any()]

    @property
    def cutoff_(self) -> int:
        """The least total that gets the favourable decision."""
        return self.rule_.cutoff

    @property
    def reversed_features_(self) -> list[str]:
        """The features whose points run against the unconstrained card's, or that it leaves out."""
        pairs = zip(self.features_, self.rule_.points, self.rules_[-1].points, strict=True)
        return [feature.name for feature, own, free in pairs if is_reversed(feature, own, free)]

    def total(self, X: Any) -> np.ndarray:
        """Return the (rows,) sums of the points. At or above `cutoff_` is favourable."""
        return add_up(self.rule_.points, self._cells(X))

    def points_by_feature(self, X: Any) -> pd.DataFrame:
        """Return each row's points, with a column for each feature in `points_`."""
        card, index = self.rule_, X.index if isinstance(X, pd.DataFrame) else None
        names = [each.name for each in self.features_]
        points = pd.DataFrame(by_feature(card.points, self._cells(X)).T, index, names)
        return points.loc[:, [own.any() for own in card.points]]

    def reasons(
        self, X: Any, top: int = 4, *, detail: bool = False, selected: bool = False
    ) -> pd.DataFrame:
        """Name the features that most held each row back, in the columns `reason_1` and on.

        They are those on which it falls furthest below the average of the training rows just
        above the cutoff. A favourable decision has none, and any other has at least one. A further
        one is short by a whole point or more, and by at least a tenth as much as the first.

        `detail` adds `detail_1` and on, such as "income is under 32,000". `selected` explains the
        favourable decisions instead, against the training rows just under the cutoff.
        """
        require_number("top", top, 1, whole=True)
        card, cells = self.rule_, self._cells(X)
        worst = card.reasons(cells, top, bool(selected))
        names = [each.name for each in self.features_]
        wording = by_name("reason_text", self.reason_text, names)
        # Each column takes its text from a short list, by position. -1 takes a blank.
        found = {"reason": ([str(wording.get(name, name)) for name in names], worst)}
        if detail:
            said = list(map(details, self.features_, card.points))
            starts = np.cumsum([0, *map(len, said)])
            places = starts[worst] + cells[worst, np.arange(len(worst))[:, None]]
            found["detail"] = list(chain(*said)), np.where(worst < 0, -1, places)
        columns = {
            f"{kind}_{rank + 1}": pd.array(texts, "str").take(at[:, rank], allow_fill=True)
            for kind, (texts, at) in found.items()
            for rank in range(top)
        }
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None, copy=False)

    def without(self, feature: str) -> Self:
        """Return the card for the same limits that gives this feature no points.

        A fit under `max_gini_loss` holds one for each feature. It has no other tolerance.
        """
        check_is_fitted(self)
        require_choice("feature", feature, [each.name for each in self.features_])
        if feature not in self.rules_without_ and feature not in self.used_features_:
            return self
        if feature not in self.rules_without_:
            raise InputError(
                "Only a fit with {setting} holds a card without each feature. Set it, or drop "
                "{feature!r} and fit again.",
                code="no_card_without_feature",
                setting=Argument("max_gini_loss"),
                feature=feature,
            )
        other = copy(self)
        other.rules_, other.tolerances_ = [self.rules_without_[feature]], [self.tolerance_]
        other.rules_without_, other.pass_chance_ = {}, None
        return other

    def shifts(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return (rows,) zeros: a scorecard has one cutoff for everybody."""
        return np.zeros(len(self.total(X)))

    def to_sql(
        self,
        table: str | Sequence[str],
        keep: str | Sequence[str] = (),
        *,
        reading: Mapping[str, Any] | None = None,
    ) -> str:
        """Return a SELECT of `points` and `decision` for SQLite and PostgreSQL.

        `table` is a name, or a schema and a name. The columns in `keep`, such as an id, come first.
        `reading` holds a workspace's settings under `table`. The query then reads the raw export
        as that workspace does, by its `merge`, `unknown`, `spellings` and `codes`.
        """
        card = self.rule_
        sides = [self.classes_[code] for code in (1 - self.positive_, self.positive_)]
        kept = [keep] if isinstance(keep, str) else list(keep)
        spelt = [sql.spellings_of(each, self.encoder_, reading) for each in self.features_]
        return sql.select(self.features_, spelt, card, sides, table, kept)

    def describe(self) -> str:
        """Return the card as text to print."""
        return as_text(self.points_, self.cutoff_, self.outcome_.names[self.positive_])

    def _binary_only_reason(self) -> str:
        return "on a scorecard"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_settings(self.monotone, self.bins, self.reason_text)
        require_choice("allow_reversal", self.allow_reversal, (False, True))

    def _fit(self, sample: Sample) -> None:
        directions = read_directions(self.monotone, self.encoder_.kinds_)
        by_name("reason_text", self.reason_text, list(self.encoder_.kinds_))
        self._check_favourable_label()
        outcome, training, audit = self._fit_models()
        # The points are the whole model: those of the outcome and the groups only shape them.
        self.groupings_ = training.groupings.without_models()
        table = training.table
        self.features_, joined = self._learn_features(table.rows.raw)
        cells = features.read(self.encoder_, self.features_, table.rows.raw)
        constraints = list(map(FeatureConstraint.of, self.features_, cells, directions, joined))
        if not self.allow_reversal:
            constraints = screen(constraints, cells, table, outcome.probability)
        problem = training.pose(outcome.probability)
        solver = PointsSolver.of(problem, training, cells, constraints, self.allow_reversal)
        problem = replace(problem, solver=solver)
        path = self._plan_path(problem, audit)
        cards = path.solve(problem)
        path.check(problem, cards, self.min_ratio)
        tallies = list(map(partial(_tally, table), self.features_, cells))
        self.rules_ = [card.with_evidence(self.features_, tallies) for card in cards]
        without, self.serves_details_ = {}, True
        in_force = cards[self.tolerances_.index(self.tolerance_)]
        for at, feature in enumerate(self.features_):
            if self.max_gini_loss is not None and in_force.points[at].any():
                card = problem.solve(path.aims[path.tolerance], solver.without(at)).rule
                without[feature.name] = card.with_evidence(self.features_, tallies)
        self.rules_without_ = without

    def _check_favourable_label(self) -> None:
        """The wrong side would get the reasons, and the order of two words says nothing."""
        keys = [str(label_key(label)).lower() for label in self.classes_]
        if self.pos_label is not None or keys[self.positive_] == "1":
            return
        if isinstance(self.classes_[self.positive_], str) and keys != ["no", "yes"]:
            raise InputError(
                "Set {setting} to the favourable one of {labels}. The other gets the reasons.",
                code="pos_label_needed",
                setting=Argument("pos_label"),
                labels=self.outcome_.names,
            )
        warn(
            "The points count toward {favourable!r}, and {other!r} gets reasons. Set {setting} "
            "to the favourable one of the two.",
            code="favourable_label_guessed",
            favourable=self.outcome_.names[self.positive_],
            other=self.outcome_.names[1 - self.positive_],
            setting=Argument("pos_label"),
        )

    def _learn_features(self, X: Any) -> tuple[list[Feature], list[np.ndarray | None]]:
        """The features, and for each that `bins` names, which of its cells share a bin."""
        given = by_name("bins", self.bins, list(self.encoder_.kinds_))
        found = [
            apply_bins(each, given[each.name], self.encoder_, X)
            if each.name in given
            else (each, None)
            for each in features.learn(self.encoder_, X)
        ]
        return [feature for feature, _ in found], [joined for _, joined in found]

    def _cells(self, X: Any) -> np.ndarray:
        table = self._checked(X)
        return features.read(self.encoder_, self.features_, table)

    def _inputs(self, X: Any, sensitive_features: Any) -> tuple[np.ndarray, None]:
        """(rows, features) cells. A card never reads the groups."""
        return self._cells(X).T, None

    def _probability(self, rows: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        return self.rule_.probability(rows.T)

    def _margins(
        self,
        rows: np.ndarray,
        s: np.ndarray | None,
        probability: np.ndarray,
        tolerances: list[float],
    ) -> np.ndarray:
        """In points, from halfway between the cutoff and the total below it."""
        cards = [self.rules_[self.tolerances_.index(each)] for each in tolerances]
        return np.array([add_up(card.points, rows.T) - card.cutoff + 0.5 for card in cards])


def _tally(table: TrainingTable, feature: Feature, cells: np.ndarray) -> np.ndarray:
    """What `Card.with_evidence` takes. A huge table's rows are estimated from those it kept."""
    known, weight = table.y != UNKNOWN, 1.0 if table.weight is None else table.weight
    parts = 1 / table.drawn, known, known * weight, (table.y == 0) * weight
    return np.array([np.bincount(cells, part, len(feature)) for part in parts])
