"""FairScorecard: a table of points that a reviewer can read, fitted on rows with any blanks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.errors import InputError, listing, require_number, suggestion
from fair_ssl_pipeline.methods.fair_classifier.checks import (
    RATIO_SLACK,
    SLACK,
    check_recall,
    why_constant,
)
from fair_ssl_pipeline.methods.fair_classifier.estimator import FairClassifier
from fair_ssl_pipeline.methods.fair_classifier.groupings import Groupings
from fair_ssl_pipeline.methods.fair_classifier.problem import Aim
from fair_ssl_pipeline.methods.fair_classifier.scores import EncodedRows, GroupModel
from fair_ssl_pipeline.methods.scorecard import card as writing
from fair_ssl_pipeline.methods.scorecard import features, sql
from fair_ssl_pipeline.methods.scorecard.card import Card, add_up, by_feature
from fair_ssl_pipeline.methods.scorecard.search import PointsSolver
from fair_ssl_pipeline.sample import Sample, label_key, warn_of

# What a scorecard refuses in `monotone`, and what it warns of beyond FairClassifier.


def check_monotone(monotone: Any) -> None:
    """Refuse a setting that is wrong for any table."""
    if not isinstance(monotone, Mapping | None):
        raise InputError(f"monotone must be a dict such as {{'income': 1}}, not {monotone!r}.")
    for name, direction in (monotone or {}).items():
        if isinstance(direction, bool) or direction not in (-1, 0, 1):
            raise InputError(
                f"monotone[{name!r}] must be 1 (higher is better), -1 (lower is better) or 0 "
                f"(the data decide), not {direction!r}."
            )


def monotone_directions(monotone: Mapping[Any, int] | None, kinds: dict[str, str]) -> list[int]:
    """Each feature's entry in `monotone`, or 0."""
    found = dict.fromkeys(kinds, 0)
    for key, direction in (monotone or {}).items():
        is_position = str(key) not in kinds and key in range(len(kinds))
        name = list(kinds)[int(key)] if is_position else str(key)
        if name not in kinds:
            raise InputError(
                f"monotone names {key!r}, but the features are {listing(kinds)}."
                + suggestion(key, kinds)
            )
        if direction and kinds[name] == "category":
            raise InputError(
                f"monotone names {name!r}, which is a category and so has no order. Code its "
                "values as numbers, or leave it out."
            )
        found[name] = int(direction)
    return list(found.values())


def side_was_guessed(unfavourable: str, favourable: str) -> None:
    """Say which label the points count toward, where nothing told."""
    doubt = f"The points count toward {favourable!r}, and {unfavourable!r} gets reasons."
    warn_of([f"{doubt} Set pos_label to the favourable one of the two."])


def check_card(
    card: Card, aim: Aim, min_ratio: float | None, leeway: float, if_constant: str | None = None
) -> None:
    """Say so when the best card found is constant or misses what was asked.

    `leeway` is how far the rate of a very small group was allowed to stray.
    """
    missed, wanted = [], aim.selection_rate
    advice = "Add rows or features, loosen the limits or monotone, or try FairClassifier."
    if np.isclose(card.selection_rate, (0, 1), rtol=0, atol=1e-9).any():
        missed.append("gives every training row the same decision")
        advice = "Use objective='mcc', set selection_rate, loosen monotone, or add features."
        if if_constant:
            advice = if_constant[0].upper() + if_constant[1:]
    elif wanted is not None and abs(card.selection_rate - wanted) > SLACK:
        missed.append(f"selects {card.selection_rate:.3f}, not the selection_rate of {wanted}")
    if aim.min_recall and wanted is None and (card.recall or 0) < aim.min_recall - SLACK:
        missed.append(f"has a recall of {card.recall:.2f}, under min_recall ({aim.min_recall})")
    if min_ratio and card.ratio is not None and card.ratio < min_ratio - RATIO_SLACK:
        missed.append(f"has an estimated ratio of {card.ratio:.2f}, under min_ratio ({min_ratio})")
    if card.gap > aim.tolerance + SLACK + 2 * leeway:
        missed.append(
            f"has an estimated gap of {card.gap:.3f}, above the tolerance of {aim.tolerance}"
        )
    if missed:
        warn_of([f"The nearest scorecard {', and '.join(missed)}. {advice}"])


class FairScorecard(FairClassifier):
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
        The audit's limit. Only `tolerance="auto"` reads it. None leaves `min_ratio` alone.
    min_ratio : float, optional
        The least that the lowest selection rate may be of the highest, beside the tolerance.
    intersections : bool
        Whether to constrain the intersections of several sensitive columns too, where they have
        `min_group_size` known rows, or else 30.
    min_group_size : int, optional
        A group with fewer known rows is reported and does not shape the points. By default a group
        shapes them from 5 known rows on, as far as those support.
    pos_label : label, optional
        The favourable outcome, toward which the points count: 1 or True by default.
    random_state : int, optional

    Attributes
    ----------
    points_ : DataFrame
        The columns `feature`, `bin` and `points`. A feature that is not in it counts for nothing.
    cutoff_ : int
        The least total that is favourable.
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

    _added_settings: ClassVar = {"max_gap": 0.05, "cost_ratio": None, "min_recall": None}
    estimator = None
    rules_: list[Card]  # one for each tolerance, in place of its Rule

    def __init__(
        self,
        constraint: str = "demographic_parity",
        tolerance: float | str = 0.01,
        *,
        monotone: Mapping[Any, int] | None = None,
        objective: str = "mcc",
        cost_ratio: float | None = None,
        min_recall: float | None = None,
        selection_rate: float | None = None,
        max_gap: float | None = 0.05,
        min_ratio: float | None = None,
        intersections: bool = True,
        min_group_size: int | None = None,
        pos_label: Any = None,
        random_state: Any = None,
    ) -> None:
        self.constraint = constraint
        self.tolerance = tolerance
        self.monotone = monotone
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
        """The table of points: a row for each bin, with `feature`, `bin` and `points`."""
        card = self._card
        return writing.as_table(self.features_, card.points)

    @property
    def cutoff_(self) -> int:
        """The least total that gets the favourable decision."""
        return self._card.cutoff

    def total(self, X: Any) -> np.ndarray:
        """Return the (rows,) sums of the points. At or above `cutoff_` is favourable."""
        return add_up(self._card.points, self._cells(X))

    def points_by_feature(self, X: Any) -> pd.DataFrame:
        """Return each row's points, with a column for each feature in `points_`."""
        card, index = self._card, X.index if isinstance(X, pd.DataFrame) else None
        names = [each.name for each in self.features_]
        points = pd.DataFrame(by_feature(card.points, self._cells(X)).T, index, names)
        return points.loc[:, [own.any() for own in card.points]]

    def reasons(self, X: Any, top: int = 4) -> pd.DataFrame:
        """Name the features that most held each row back, in the columns `reason_1` and on.

        They are those on which it falls furthest below the average of the training rows just
        above the cutoff. A favourable decision has none, and any other has at least one. A further
        one is short by a whole point or more, and by at least a tenth as much as the first.
        """
        require_number("top", top, 1, whole=True)
        worst = self._card.reasons(self._cells(X), top)
        names = np.array([*(each.name for each in self.features_), None], dtype=object)
        index = X.index if isinstance(X, pd.DataFrame) else None
        columns = [f"reason_{rank + 1}" for rank in range(top)]
        return pd.DataFrame(names[worst], index, columns, dtype="str")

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
        card = self._card
        sides = [self.classes_[code] for code in (1 - self.positive_, self.positive_)]
        kept = [keep] if isinstance(keep, str) else list(keep)
        spelt = [sql.spellings_of(each, self.encoder_, reading) for each in self.features_]
        return sql.select(self.features_, spelt, card, sides, table, kept)

    def describe(self) -> str:
        """Return the card as text to print."""
        return writing.as_text(self.points_, self.cutoff_, self.outcome_.names[self.positive_])

    @property
    def _card(self) -> Card:
        check_is_fitted(self)
        return self.rules_[self.tolerances_.index(self.tolerance_)]

    def _needs_two(self) -> str:
        return "on a scorecard"

    def _check_settings(self) -> None:
        super()._check_settings()
        check_monotone(self.monotone)

    def _fit(self, sample: Sample) -> None:
        table, passed, audit = self.__dict__.pop("_pending")
        directions = monotone_directions(self.monotone, self.encoder_.kinds_)
        if self.pos_label is None and label_key(self.classes_[self.positive_]) != "1":
            side_was_guessed(*table.sides)
        outcome = self._fit_outcome(table, table.check_bias())
        training = self._fit_groups(table, outcome, audit, passed)
        # The points are the whole model, so it keeps nothing that could guess a person's group.
        self.groupings_ = _names_alone(training.groupings)
        del self.outcome_model_

        self.features_ = features.learn(self.encoder_, table.rows.raw)
        search = PointsSolver.of(
            self.features_, directions, self._cells(table.rows.raw), training, outcome
        )
        problem = search.rows.problem
        aims = self._aims(problem, audit)
        if self.pass_chance_ is not None:
            chosen = aims[self.tolerances_.index(self.tolerance_)]
            aim, self.pass_chance_ = search.tighten(
                chosen, self.pass_chance_, self._as_judged(audit)
            )
            stored = {each.tolerance: each for each in [*aims, aim]}
            self.tolerance_, self.tolerances_ = aim.tolerance, sorted(stored)
            aims = [stored[each] for each in self.tolerances_]
        self.rules_, self.readings_ = [search.solve(aim)[0] for aim in aims], []
        aim = aims[self.tolerances_.index(self.tolerance_)]
        card, slack = search.solve(aim)[0], problem.slack.max(initial=0)
        why = why_constant(problem, aim, card.selection_rate)
        check_card(card, aim, self.min_ratio, slack, why)
        check_recall(problem, aim, lambda each: search.solve(each)[0])

    def _cells(self, X: Any) -> np.ndarray:
        return features.read(self.encoder_, self.features_, X)

    def _inputs(self, X: Any, sensitive_features: Any) -> tuple[Any, None]:
        check_is_fitted(self)
        return EncodedRows(X, self._cells(X).T, np.empty(0)), None

    def _probability(self, rows: EncodedRows, s: np.ndarray | None) -> np.ndarray:
        return self._card.probability(rows.encoded.T)

    def _margins(
        self,
        rows: EncodedRows,
        s: np.ndarray | None,
        probability: np.ndarray,
        tolerances: list[float],
    ) -> np.ndarray:
        """In points, from halfway between the cutoff and the total below it."""
        cards = [self.rules_[self.tolerances_.index(each)] for each in tolerances]
        return np.array([add_up(card.points, rows.encoded.T) - card.cutoff + 0.5 for card in cards])


def _names_alone(groupings: Groupings) -> Groupings:
    none, both = GroupModel(None, None), groupings.intersections
    members = [replace(each, model=none) for each in groupings.members]
    return replace(groupings, members=members, intersections=both and replace(both, model=none))
