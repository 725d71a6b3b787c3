"""The saved model: a fitted estimator, and all that is needed to use it and to judge it later.

These classes' names and fields are a stored format; see `saving.FORMAT_VERSION`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.embedding.columns import NO_FILES, Storage, with_embeddings
from fair_ssl_pipeline.data.embedding.projection import projected, projections_of
from fair_ssl_pipeline.data.reader.reading import read_features
from fair_ssl_pipeline.data.spellings import column_key
from fair_ssl_pipeline.judging.operating_point import gives_reasons
from fair_ssl_pipeline.methods.screening import blank_rows
from fair_ssl_pipeline.sample import typed

FILE_NAME = "model.skops"
MAIN_COLUMNS = ("decision", "probability", "score")
_WON_TIE = 1e-12  # the score of a favourable decision at the very threshold
_CHUNK_ROWS = 50_000  # bounds the encoded matrix, which can be far wider than the table
# Not an attribute, which would be saved with the model.
_parsed: WeakKeyDictionary["Decider", TableDescription] = WeakKeyDictionary()

Count = tuple[str, int]  # what is counted, in words, and how many
# Calls a method of the estimator, by its name, on some rows and with any keywords.
Ask = Callable[..., Any]
# By name. Each frame that is built or joined costs a served row a tenth of its time.
Columns = dict[str, Any]


@dataclass(frozen=True)
class Score:
    """A model's figures on validation rows; NaN when none of them has an outcome."""

    objective: float  # higher is better, so a cost is negative
    mcc: float
    labeled_rows: int
    effective_rows: float | None = None  # fewer than those, with weights or repeated people

    @property
    def size(self) -> float:
        """The n of the MCC's variance, 1/n."""
        return self.effective_rows or self.labeled_rows


@dataclass(frozen=True, eq=False)
class Decider:
    """An estimator and the description of its table: raw rows in, decisions out."""

    estimator: Any
    table: dict[str, Any]  # a settled `TableDescription`
    group_aware: bool

    @property
    def description(self) -> TableDescription:
        """How the training table was read, and so how rows to score are read."""
        if self not in _parsed:
            _parsed[self] = TableDescription.parse(self.table)
        return _parsed[self]

    @property
    def inputs(self) -> list[str]:
        """The columns that rows to score must have."""
        description = self.description
        return [*description.features, *(description.sensitive if self.group_aware else [])]

    @property
    def used_features(self) -> list[str]:
        """Those of the features that can change a decision."""
        features, embedded = list(self.description.features), self.description.embedded
        used = getattr(self.estimator, "used_features_", features)
        return [name for name in features if name in used or name in embedded]

    def read(self, source: Any, **layout: Any) -> Dataset:
        """Read a file or a raw DataFrame as the training table was, but for `layout` settings."""
        description = self.description.model_copy(update=layout)
        return read_features(source, description, with_groups=self.group_aware)

    def unseen_levels(self, rows: pd.DataFrame) -> dict[str, list[str]]:
        """Return each category's values that the model does not know, of rows that `read` gave."""
        X = rows[list(self.description.features)]
        encoder = self.estimator.encoder_
        if self.description.embedded:  # Components have no levels, so they can stay blank.
            X = X.reindex(columns=encoder.feature_names_in_)
        return encoder.unseen_levels(X)

    def _ask(self, method: str, rows: pd.DataFrame, **keywords: Any) -> Any:
        rows, description = typed(rows), self.description
        groups = {"sensitive_features": rows[description.sensitive]} if self.group_aware else {}
        # pandas is slow to look up names that Arrow holds, which one served row feels.
        places = {name: at for at, name in enumerate(rows.columns.tolist())}
        X = rows.take([places[name] for name in description.features], axis=1)
        X.columns = pd.Index(description.features, dtype=object)
        X = projected(X, rows, projections_of(self.estimator))
        return getattr(self.estimator, method)(X, **groups, **keywords)

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the decisions alone, of one or more rows that `read` gave."""
        return np.concatenate([self._ask("predict", part) for part in _chunks(rows)])

    def margin(self, rows: pd.DataFrame) -> np.ndarray:
        """Return a yes-or-no rule's margins alone, above 0 for the favourable decision."""
        margins = np.concatenate([self._ask("proba_and_margin", part)[1] for part in _chunks(rows)])
        return margins if self.estimator.classes_[-1] == self.description.favourable else -margins

    def dropped_from(self, today: TableDescription) -> list[str]:
        """Return its features that are no longer among today's."""
        kept = {column_key(name) for name in today.features} - set(map(column_key, today.drop))
        return [name for name in self.description.features if column_key(name) not in kept]

    def decide(self, rows: pd.DataFrame, storage: Storage = NO_FILES) -> pd.DataFrame:
        """Return the id, `decision`, `probability` and `score` of rows that `read` gave.

        A scorecard's reasons and details follow, or the probability of each of many classes.
        A row whose every feature is blank has only its id.
        """
        description = self.description
        rows = with_embeddings(rows, description, storage)
        columns_of = _one_of_many if description.classes else _yes_or_no
        parts = [
            pd.DataFrame(columns_of(self.estimator, self._ask, part, description), part.index)
            for part in _chunks(rows)
        ] or [pd.DataFrame(columns=MAIN_COLUMNS)]
        decided = pd.concat(parts) if len(parts) > 1 else parts[0]
        if len(empty := blank_rows(rows, list(description.features))):
            decided.iloc[empty] = np.nan
        if description.id is not None and description.id in rows:
            decided.insert(0, description.id, rows[description.id].array, allow_duplicates=True)
        return decided


@dataclass(frozen=True, eq=False)
class SavedModel:
    """One version in the registry."""

    decider: Decider
    method: str
    split_rule: dict[str, Any]
    data_fingerprint: str
    fingerprint: str  # of the data and of every setting that shapes the model or its promotion
    validation: Score
    profile: dict[str, Any]  # of the table, from `drift.profile`
    evidence: list[Count] | None = None  # the most that it, or a champion before it, has had
    folds: Sequence[Any] = ()  # packed, if it was trained on all rows: a fit without each fold


def _chunks(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for start in range(0, len(rows), _CHUNK_ROWS):
        yield rows.iloc[start : start + _CHUNK_ROWS] if len(rows) > _CHUNK_ROWS else rows


def _yes_or_no(
    estimator: Any, ask: Ask, rows: pd.DataFrame, description: TableDescription
) -> Columns:
    """The favourable outcome's probability, and a score above 0 when it is the decision."""
    favoured = list(estimator.classes_).index(description.favourable)
    probabilities, margin = ask("proba_and_margin", rows)
    score = np.asarray(margin, float) * (1.0 if favoured else -1.0)
    if (tied := score == 0).any():  # Methods differ in which side a tie takes.
        score[tied] = _WON_TIE * (ask("predict", rows[tied]) == description.favourable)
    decision = np.where(score > 0, description.favourable, description.unfavourable)
    decided = _main(decision, probabilities[:, favoured], score)
    if not gives_reasons(estimator):
        return decided
    has_details = getattr(estimator, "serves_details_", False)
    reasons = ask("reasons", rows, detail=True) if has_details else ask("reasons", rows)
    return decided | {name: column.array for name, column in reasons.items()}


def _one_of_many(
    estimator: Any, ask: Ask, rows: pd.DataFrame, description: TableDescription
) -> Columns:
    """The decided class's probability and its lead over the next, then each class's probability."""
    known = pd.Index(estimator.classes_)
    if hasattr(estimator, "decide"):  # A fair rule compares shifted probabilities.
        decision, probabilities, lead = ask("decide", rows)
    else:
        decision, probabilities = ask("predict", rows), ask("predict_proba", rows)
        lead = np.diff(np.sort(probabilities)[:, -2:])[:, 0]
    won = probabilities[np.arange(len(rows)), known.get_indexer(decision)]
    each = pd.DataFrame(probabilities, rows.index, known, dtype=float)
    each = each.reindex(columns=description.labels, fill_value=0.0).add_prefix("probability_")
    return _main(decision, won, np.abs(lead)) | {name: own.array for name, own in each.items()}


def _main(decision: np.ndarray, probability: np.ndarray, score: np.ndarray) -> Columns:
    columns = pd.array(decision, dtype="str"), probability.astype(float), score.astype(float)
    return dict(zip(MAIN_COLUMNS, columns, strict=True))
