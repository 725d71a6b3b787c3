"""A typed table with its columns' roles, its fingerprints and its stored form."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from typing_extensions import TypeVar

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.data.description import LIMIT_FIELDS, DecisionDescription, TableDescription
from fair_ssl_pipeline.data.embedding.columns import to_profile
from fair_ssl_pipeline.data.embedding.projection import (
    PrincipalAxes,
    fit_projections,
    projected,
    projections_of,
)
from fair_ssl_pipeline.data.rare import redacted
from fair_ssl_pipeline.data.reader.arrays import people_of
from fair_ssl_pipeline.data.reader.labels import MAX_SPELLINGS, commonest
from fair_ssl_pipeline.data.splits import hashed_folds
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.files import atomic_path
from fair_ssl_pipeline.sample import UNKNOWN, label_key, typed

FORMAT_VERSION = 1
_HEADER_KEY = b"fair_ssl"
_HEADER_FIELDS = ("description", "warnings", "origin", "fingerprint", "split_rule")
# The column of `Asked` codes. A table has it only once `fair-ssl suggest` bears on an outcome.
ASKED = "fair_ssl.asked"
CHANCE = "fair_ssl.chance"  # `Sample.chance`, once blank groups have been followed up


class Asked(IntEnum):
    """What `fair-ssl suggest` had to do with a row's outcome. The codes are stored."""

    NEVER = 0
    FOR_EVIDENCE = 1  # drawn at random
    FOR_TRAINING = 2  # chosen for what it would teach
    PASSED_OVER = 3  # could have been chosen and was not, so it is no random row either


def digest(*parts: Any) -> str:
    """A short fingerprint of plain data."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def canonical_order(table: pd.DataFrame, description: TableDescription) -> np.ndarray:
    """The rows' positions by id, and then by content: an order that no export's sorting changes."""
    keys = {}
    if description.id is not None:
        ids = table[description.id]
        keys = {"length": pa.array(ids.str.len()), "id": pa.array(ids)}  # 9 comes before 10
    if not keys or not ids.is_unique:
        keys["content"] = pa.array(pd.util.hash_pandas_object(table, index=False))
    order = pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys])
    return order.to_numpy().astype(int)


def table_fingerprint(table: pd.DataFrame, description: TableDescription) -> str:
    """A fingerprint of a table's content, meaning and limit, whatever its file and order."""
    hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
    hashes = hashes[canonical_order(table, description)]
    meaning = description.model_dump(exclude={"path", "sheet", "encoding"})
    # A stored description leaves out rare values, for privacy. Release 1's had them all.
    meaning["spellings"] = {n: commonest(table[n], MAX_SPELLINGS) for n in description.spellings}
    return digest(hashlib.sha256(hashes.tobytes()).hexdigest(), meaning)


def data_fingerprint(table: pd.DataFrame, description: TableDescription) -> str:
    """`table_fingerprint`, whatever the limit: a new limit leaves rows and models fresh."""
    at_default = {name: TableDescription.model_fields[name].default for name in LIMIT_FIELDS}
    return table_fingerprint(table, description.model_copy(update=at_default))


_Description = TypeVar("_Description", bound=TableDescription, default=TableDescription)


@dataclass(frozen=True, eq=False)
class Dataset(Generic[_Description]):
    """A typed table with its columns' roles: rows to train on, to score or to audit.

    `description` is settled: it has the number format, date order and spellings that the table
    showed. Stored with a model, it reads one new row as that row is read inside the table. It has
    no value of a feature or a group that fewer than five people hold.
    """

    table: pd.DataFrame
    description: _Description
    warnings: list[str] = field(default_factory=list)  # in a wording that may be stored
    origin: str = ""  # a digest of the settings that chose and described the table
    fingerprint: str = ""  # of the table; for one side, of the table and the split
    split_rule: dict[str, Any] = field(default_factory=dict)
    # These two may quote a person's cell, so they are for the terminal and are never saved.
    problems: list[DataWarning] = field(default_factory=list)  # the reader's warnings
    rare: list[str] = field(default_factory=list)  # outcomes and groups that few people hold

    def __len__(self) -> int:
        return len(self.table)

    def warned(self, problems: Iterable[DataWarning]) -> Self:
        """Return the same rows with further warnings."""
        found = [redacted(each, self.rare) for each in problems]
        stored = [each.worded(stored=True) for each in found]
        return replace(self, warnings=[*self.warnings, *stored], problems=[*self.problems, *found])

    def column(self, name: str | None) -> pd.Series | None:
        """The column of a role, or None if the description gives that role to none."""
        return None if name is None else typed(self.table[name])

    @property
    def X(self) -> pd.DataFrame:
        """The features, with embeddings reduced on these rows. A fitted model takes `X_for`."""
        return self._features(self.projections)

    def X_for(self, estimator: Any) -> pd.DataFrame:
        """The features, with embeddings reduced as on the rows that the estimator was fitted to."""
        return self._features(projections_of(estimator))

    @cached_property
    def projections(self) -> dict[str, PrincipalAxes]:
        """The principal components of each embedded column, on these rows."""
        return fit_projections(self.table, self.description.embedded)

    def _features(self, projections: Mapping[str, PrincipalAxes]) -> pd.DataFrame:
        cells = self.table[list(self.description.features)]
        return typed(projected(cells, self.table, projections))

    @property
    def X_to_profile(self) -> pd.DataFrame:
        """The features as drift is measured on them."""
        return to_profile(self._features({}), self.description)

    @property
    def y(self) -> pd.Series:
        """The target, blank where unknown."""
        return typed(self.table[self.description.target])

    @property
    def s(self) -> pd.DataFrame:
        """The sensitive columns, blank where unknown."""
        return typed(self.table[self.description.sensitive])

    @property
    def weight(self) -> np.ndarray | None:
        """Each row's weight, if the table has them."""
        name = self.description.weight
        return None if name is None else self.table[name].to_numpy(float)

    @property
    def counts(self) -> np.ndarray | None:
        """How many people each row stands for, in a table of counts."""
        given = self.description
        name = given.count if isinstance(given, DecisionDescription) else None
        return None if name is None else self.table[name].to_numpy()

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """A code for the person behind each row, if anyone has several. A blank is a person."""
        name = self.description.person
        return people_of(self.table[name]) if name in self.table else None

    @property
    def group_proba(self) -> dict[str, pd.DataFrame] | None:
        """For each sensitive column that has them, its probabilities under the groups' names."""
        return {
            name: self.table[list(by_group.values())].set_axis(list(by_group), axis=1)
            for name, by_group in self.description.probabilities.items()
        } or None

    @property
    def group_proba_to_audit(self) -> dict[str, pd.DataFrame] | None:
        """`group_proba`, with a column of zeros for each known group that has no column."""
        found = self.group_proba or {}
        for name, given in found.items():
            named = set(map(label_key, given.columns))
            known = self.table[name].dropna().unique()
            others = [str(group) for group in known if label_key(group) not in named]
            found[name] = given.assign(**dict.fromkeys(others, given.iloc[:, 0] * 0))
        return found or None

    @property
    def incumbent(self) -> np.ndarray | None:
        """The score in use today, or its decisions as 1 and 0, if the table has either."""
        name = self.description.incumbent
        return None if name is None else self.table[name].to_numpy(float, na_value=np.nan)

    @property
    def incumbent_approved(self) -> np.ndarray | None:
        """Today's decisions as 1, 0 or NaN. None without any, or for a score with no cutoff."""
        given, cutoff = self.incumbent, self.description.approved_from
        if given is None:
            return None
        if cutoff is None:
            return given if np.isin(given[~np.isnan(given)], (0, 1)).all() else None
        return np.where(np.isnan(given), np.nan, given >= cutoff)

    @property
    def time(self) -> pd.Series | None:
        """Each row's time, blank where unknown, if the table has them."""
        return self.column(self.description.time)

    @property
    def asked(self) -> np.ndarray:
        """Each row's `Asked` code. A row without an outcome has `NEVER`."""
        return self.table[ASKED].to_numpy() if ASKED in self.table else np.zeros(len(self), np.int8)

    @property
    def chosen(self) -> np.ndarray:
        """A mask of the rows whose outcome `fair-ssl suggest` chose to have for training."""
        return self.asked == Asked.FOR_TRAINING

    def as_evidence(self) -> Self:
        """The same rows, without the outcomes that are no random sample and may enter no figure."""
        barred = np.isin(self.asked, (Asked.FOR_TRAINING, Asked.PASSED_OVER))
        if not barred.any():
            return self
        target = self.description.target
        return replace(self, table=self.table.assign(**{target: self.table[target].mask(barred)}))

    @property
    def labeled(self) -> np.ndarray:
        """A mask of the rows with an outcome."""
        return self.y.notna().to_numpy()

    @property
    def grouped(self) -> np.ndarray:
        """A mask of the rows whose every sensitive column is known."""
        return self.s.notna().all(axis=1).to_numpy()

    @property
    def independent_share(self) -> float:
        """People for each row. A person's rows may all tell the same thing."""
        clusters = self.clusters
        return 1.0 if clusters is None else len(np.unique(clusters)) / len(self)

    def effective_rows(self) -> float:
        """The effective sample size, with each person's rows counted as one (Kish, 1965)."""
        weight, clusters = self.weight, self.clusters
        if weight is None and clusters is None:
            return len(self)
        totals = np.bincount(np.arange(len(self)) if clusters is None else clusters, weight)
        return float(totals.sum() ** 2 / max(totals @ totals, 1e-300))

    @cached_property
    def folds(self) -> np.ndarray:
        """Each row's fold under `split_rule`, which must be a hashed one."""
        rule = self.split_rule
        return hashed_folds(self.table, rule.get("key"), self.description.features, rule["seed"])

    def by_fold(self, models: Sequence[Any], ask: Callable[[Any, Self], Any]) -> np.ndarray:
        """What each fold's model says of its own fold's rows, in the order of the rows."""
        places = [np.flatnonzero(self.folds == fold) for fold in range(len(models))]
        said = [ask(m, self.take(at)) for m, at in zip(models, places, strict=True) if len(at)]
        return np.concatenate(said)[np.argsort(np.concatenate(places))]

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return the rows picked by a mask, by positions or by a slice."""
        return replace(self, table=self.table.iloc[rows].reset_index(drop=True))

    def save(self, path: Path) -> None:
        """Write an ordinary Parquet file, whose metadata holds the other fields."""
        header = {name: getattr(self, name) for name in _HEADER_FIELDS}
        header |= {"description": self.description.model_dump(), "format_version": FORMAT_VERSION}
        columns = pa.Table.from_pandas(self.table, preserve_index=False)
        metadata = columns.schema.metadata | {_HEADER_KEY: json.dumps(header)}
        with atomic_path(path) as scratch:
            # A dictionary of a column of amounts would double the time, and save nothing.
            coded = [name for name, kind in self.table.dtypes.items() if kind != np.float64]
            pq.write_table(columns.replace_schema_metadata(metadata), scratch, use_dictionary=coded)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        header = read_header(path)
        header["description"] = TableDescription.parse(header["description"])
        return cls(pd.read_parquet(path), **header)


def read_header(path: Path) -> dict[str, Any]:
    """Every field of saved rows but the table, which stays unread."""
    try:
        header = json.loads((pq.read_schema(path).metadata or {})[_HEADER_KEY])
    except (KeyError, pa.ArrowException) as error:
        raise InputError(
            f"{path} is damaged, or another program wrote it.", code="damaged_file"
        ) from error
    if (version := header.pop("format_version")) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}; this release reads {FORMAT_VERSION}.",
            code="unknown_format_version",
        )
    return header


def outcome_codes(rows: Dataset) -> np.ndarray:
    """Each row's outcome, and `UNKNOWN` for a blank."""
    return decision_codes(rows, rows.y)


def decision_codes(rows: Dataset, decisions: Any) -> np.ndarray:
    """Each decision's position in the description's `labels`. Of two, 1 is the favourable one."""
    positions, distinct = pd.factorize(
        decisions if hasattr(decisions, "dtype") else np.array(decisions)
    )
    codes = pd.Index(rows.description.labels).get_indexer(pd.Index(distinct))
    return np.append(codes, UNKNOWN)[positions]


def count_all(rows: Dataset, decisions: np.ndarray) -> np.ndarray:
    """Weighted `metrics.count` of these decisions, whatever the rows' groups."""
    nobody, size = np.full(len(rows), UNKNOWN), len(rows.description.labels)
    codes = outcome_codes(rows), decision_codes(rows, decisions)
    return metrics.count(nobody, *codes, 0, size, rows.weight)
