"""Measure a model on today's held-out rows, for the gate."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.intervals import UNDEFINED
from fair_ssl_pipeline.core.requirement import Finding, Requirement
from fair_ssl_pipeline.data.dataset import Dataset, count_all, decision_codes
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.periods import unseen
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.judging.operating_point import not_aimed_at, reached
from fair_ssl_pipeline.lifecycle.fitting import is_steady
from fair_ssl_pipeline.serving.model import Decider, SavedModel, Score

MIN_EACH_OUTCOME = 10  # With fewer, the MCC of a guess is not near normal.
_NO_SCORE = Score(np.nan, np.nan, 0)
_READING = ("features", "sensitive", "spellings", "merge", "unknown", "codes", "bands")


class Entrant(NamedTuple):
    """A model, with the fits that did not see each fold if it was trained on all rows."""

    decider: Decider
    folds: Sequence[Any] = ()


@dataclass(frozen=True, eq=False)
class Today:
    """Today's table, and the rules by which a model is judged on it."""

    table: Dataset
    validation: Dataset
    test: Dataset
    objective: Goal | str
    requirement: Requirement
    explainable_only: bool = False

    @property
    def goal(self) -> Goal:
        """What the models are compared by."""
        return Goal(self.objective) if isinstance(self.objective, str) else self.objective

    @cached_property
    def _all(self) -> Dataset:
        return replace(self.table, split_rule=self.validation.split_rule).as_evidence()

    def comparing(self, *entrants: Entrant) -> Dataset:
        """The rows that none of these models trained on, and that may choose between them."""
        return self._all if all(each.folds for each in entrants) else self.validation

    def measure(self, entrant: Entrant, rows: Dataset) -> tuple[Score, Finding]:
        """Return a model's score on these rows, and what they show of its fairness."""
        if rows.table.empty:
            return _NO_SCORE, Finding(UNDEFINED, UNDEFINED, "inconclusive")
        decisions = _decisions(entrant, rows)
        return self._score(rows, decisions), judge(
            sample_of(rows), decision_codes(rows, decisions), self.requirement
        ).finding

    def score(self, entrant: Entrant, rows: Dataset) -> Score:
        """The score of `measure`, which needs only the rows that have an outcome."""
        rows = rows.take(rows.labeled)
        return self._score(rows, _decisions(entrant, rows)) if len(rows) else _NO_SCORE

    def off_goal(self, entrant: Entrant, rows: Dataset) -> str:
        """Say how a model is not at the operating point, or return "" when it may be."""
        if ignored := not_aimed_at(entrant.decider.estimator, self.goal):
            return f"it was not trained for today's selection.{ignored[0]}"
        if rows.table.empty or (self.goal.selection_rate, self.goal.min_recall) == (None, None):
            return ""
        shown = reached(rows, _decisions(entrant, rows), self.goal, self.requirement.confidence)
        return next((str(each) for each in shown if each.is_missed), "")

    def verdict(self, entrant: Entrant) -> Finding:
        """The finding of the model's report: on the test rows, or with folds on all."""
        rows = self._all if entrant.folds else self.test
        decisions = _decisions(entrant, rows)
        found = judge(sample_of(rows), decision_codes(rows, decisions), self.requirement).finding
        if entrant.folds and found.verdict == "pass":
            final = _decisions(Entrant(entrant.decider), rows)
            if not is_steady(rows, decisions, final, self.requirement):
                return found._replace(verdict="inconclusive")
        return found

    def held_out_score(self, entrant: Entrant) -> Score:
        """A model's score on every labeled row that it did not train on."""
        sides = [self._all] if entrant.folds else [self.validation, self.test]
        tables = [side.table[side.labeled] for side in sides]
        rows = replace(sides[0], table=pd.concat(tables, ignore_index=True))
        if (rows.y.value_counts() >= MIN_EACH_OUTCOME).sum() < 2:
            return _NO_SCORE
        return self._score(rows, _decisions(entrant, rows))

    def _score(self, rows: Dataset, decisions: np.ndarray) -> Score:
        counts, labeled = count_all(rows, decisions), rows.take(rows.labeled)
        figures = self.goal.value(counts), metrics.mcc(counts)
        return Score(*figures, len(labeled), labeled.effective_rows())

    @property
    def rules(self) -> list[Any]:
        """The settings by which a version is judged, for its fingerprint."""
        return [self.requirement.keywords, asdict(self.goal), self.explainable_only]

    def obstacle(self, model: SavedModel) -> str:
        """Say why today's rows cannot judge an earlier model, or return "" when they can."""
        then, now = model.decider.description, self.table.description
        if _outcome(then) != _outcome(now):
            return (
                f"the champion predicts {_named(then)}, and the table now describes {_named(now)}"
            )
        inputs = model.decider.inputs
        if changed := [name for name in inputs if _meaning(then, name) != _meaning(now, name)]:
            return f"the champion reads {listing(changed)}, since dropped or described otherwise"
        if _sides(model.split_rule) != _sides(self.validation.split_rule):
            return "the split rule has changed, so it may have trained on today's validation rows"
        return ""

    @property
    def is_by_time(self) -> bool:
        """Whether the held-out rows are the latest ones."""
        return self.validation.split_rule["mode"] == "time"

    def unseen_by(self, model: SavedModel) -> Self:
        """Today, without the held-out rows of anyone whom an earlier model trained on."""
        if not self.is_by_time:  # A hashed row never changes sides.
            return self
        validation, test = (
            side.take(unseen(model.split_rule, side, self.table))
            for side in (self.validation, self.test)
        )
        if not len(test):
            raise InputError("it may have trained on all of today's test rows")
        return replace(self, validation=validation, test=test)


def _decisions(entrant: Entrant, rows: Dataset) -> np.ndarray:
    """Each row's decision, in today's labels."""
    then, now = entrant.decider.description, rows.description
    is_read_alike = all(getattr(then, name) == getattr(now, name) for name in _READING)

    def decide(estimator: Any, part: Dataset) -> np.ndarray:
        table = part.table if is_read_alike else entrant.decider.read(part.table).table
        return replace(entrant.decider, estimator=estimator).predict(table)

    if entrant.folds:
        decisions = rows.by_fold(entrant.folds, decide)
    else:
        decisions = decide(entrant.decider.estimator, rows)
    # An earlier model may spell the labels otherwise, but `obstacle` saw that they mean the same.
    by_key = {normalize_value(label): label for label in now.labels}
    respelt = (
        [by_key[normalize_value(label)] for label in then.labels] if now.classes else now.labels
    )
    return np.array(respelt)[pd.Index(then.labels).get_indexer(pd.Index(decisions))]


def _sides(rule: dict[str, Any]) -> dict[str, Any]:
    """The modes `own` and `cross` put every row on the same side. The dates of `time` move."""
    if rule["mode"] == "time":
        return {"mode": "time"}
    return rule | {"mode": "own"} if rule["mode"] == "cross" else rule


def _outcome(table: TableDescription) -> tuple[str, set[str], set[str]]:
    return (
        normalize_value(table.target),
        set(map(normalize_value, table.positive)),
        set(map(normalize_value, table.classes)),
    )


def _named(table: TableDescription) -> str:
    return f"{table.target} = {' or '.join(table.classes) or table.favourable}"


def _meaning(table: TableDescription, column: str) -> tuple[Any, ...]:
    """The settings that decide which values a column has once it is ingested."""
    kind = "category" if column in table.sensitive else table.features.get(column)
    lists = (table.merge, table.unknown, table.bands)
    declined = table.declined if column in table.sensitive else None
    return kind, *(each.get(column) for each in lists), column in table.codes, declined
