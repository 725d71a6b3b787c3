"""Each counted decision under its id, so that it counts once and late values can find it.

Unlike the monitor's state, this is a row for each person. Ids are stored as keyed hashes, which
keeps them from a casual reader, but not from one who has the file and a list of ids.
"""

import json
import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet

from fair_ssl_pipeline.auditing.monitoring.history import newer_format
from fair_ssl_pipeline.data.ids import NO_ID, monitor_hashes
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.files import atomic_path

FORMAT_VERSION = 1
_METADATA = b"fair_ssl_monitor_ids"
# A few decisions and answers get corrected. If so many differ, the ids name other people.
_COMPARED, _MOST_CHANGED = 20, 0.2

# The columns of a file's rows, and of the ledger. Each sensitive column is GROUP and its name.
ID, PERSON, WEIGHT, BATCH = "id", "person", "weight", "batch"
DECISION, OUTCOME, GROUP = "decision", "outcome", "group:"


class Joined(NamedTuple):
    """What a file's rows came to."""

    ledger: "DecisionLedger"
    new: np.ndarray  # positions of the rows that are new decisions
    revised: list[int]  # the batches that gained or changed a value
    values: int  # how many they were
    known: int  # rows whose id had been counted
    unmatched: int  # rows with a value, but no decision here or in the ledger
    warnings: list[DataWarning]


@dataclass(frozen=True, eq=False)
class DecisionLedger:
    """The rows, and the key of their hashes."""

    rows: pd.DataFrame | None = None
    salt: str = field(default_factory=lambda: secrets.token_hex(16))

    def join(self, incoming: pd.DataFrame, batch: int, *, is_rescored: bool = False) -> Joined:
        """Add a file's new decisions as `batch`, and lay its other values over their decisions.

        An id counts once, with its first decision. Of its groups and outcome the latest stands,
        and a blank erases nothing. `is_rescored` says that the decisions were made just now, so
        they may well differ from those that were counted.
        """
        incoming = incoming.reset_index(drop=True)
        hashed = {
            name: monitor_hashes(incoming[name], self.salt)
            for name in (ID, PERSON)
            if name in incoming
        }
        incoming = incoming.assign(**hashed)
        rows = incoming.iloc[:0].assign(**{BATCH: 0}) if self.rows is None else self.rows.copy()
        is_known = _positions(rows[ID], incoming[ID]) >= 0
        is_new, is_repeat, warnings = _new_decisions(incoming, is_known)
        new, old_rows = np.flatnonzero(is_new & ~is_repeat), len(rows)
        rows = pd.concat([rows, incoming.iloc[new].assign(**{BATCH: batch})], ignore_index=True)

        at = _positions(rows[ID], incoming[ID])
        is_late = (at >= 0) & ~is_new
        late = incoming[is_late].set_axis(at[is_late])
        columns = late_columns(incoming)
        decided = late[late[DECISION].notna()]
        _require_same_people(rows, decided, columns if is_rescored else [*columns, DECISION])
        if not is_rescored and (other := _differs(rows, late, DECISION)).any():
            warnings.append(
                DataWarning(
                    f"{other.sum():,} id(s) now have another decision. The first one stands, and "
                    "the later one's outcome is not used.",
                    code="other_decision",
                )
            )
            late = late.assign(**{OUTCOME: late[OUTCOME].mask(other)})
        changed = np.concatenate([_overwrite(rows, late[name]) for name in columns])
        changed = changed[changed < old_rows]
        has_value = incoming[columns].notna().any(axis=1).to_numpy()
        unmatched = int(((at < 0) & has_value & incoming[DECISION].isna().to_numpy()).sum())
        revised = np.unique(rows[BATCH].to_numpy()[changed]).tolist()
        ledger = replace(self, rows=rows)
        return Joined(ledger, new, revised, len(changed), int(is_known.sum()), unmatched, warnings)

    def batch(self, at: int) -> pd.DataFrame:
        """One batch's rows."""
        assert self.rows is not None
        rows = self.rows[self.rows[BATCH] == at]
        if PERSON in rows:
            rows = rows.assign(**{PERSON: rows[PERSON].astype("UInt64").replace(NO_ID, pd.NA)})
        return rows

    def write(self, path: Path) -> None:
        """Write a file that only its owner can read."""
        table = pyarrow.Table.from_pandas(self.rows, preserve_index=False)
        header = json.dumps({"format_version": FORMAT_VERSION, "salt": self.salt})
        with atomic_path(path) as scratch:
            scratch.touch(mode=0o600)
            pyarrow.parquet.write_table(table.replace_schema_metadata({_METADATA: header}), scratch)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open what `write` wrote."""
        try:
            table = pyarrow.parquet.read_table(path)
            header = json.loads((table.schema.metadata or {})[_METADATA])
        except (FileNotFoundError, KeyError, ValueError):
            raise InputError(
                f"'{path}' is missing or damaged. It has the ids that this monitor has counted: "
                "restore it with the state, or start again with another --state.",
                code="damaged_ledger",
            ) from None
        if header["format_version"] != FORMAT_VERSION:
            raise newer_format(path, header["format_version"], FORMAT_VERSION)
        return cls(table.to_pandas(), header["salt"])


def late_columns(rows: pd.DataFrame) -> list[str]:
    """The columns whose values may come after the decision."""
    return [name for name in rows if name == OUTCOME or name.startswith(GROUP)]


def _new_decisions(
    incoming: pd.DataFrame, is_known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[DataWarning]]:
    """Masks of the decisions that the ledger lacks, and of those of them that repeat an id."""
    is_new, warnings = ~is_known & incoming[DECISION].notna().to_numpy(), []
    has_id = (incoming[ID] != NO_ID).to_numpy()
    if is_known.any() and (unsure := is_new & ~has_id).any():
        message = (
            f"Left out {unsure.sum():,} row(s) with no id: this file repeats earlier ones, "
            "so they may have been counted."
        )
        warnings.append(DataWarning(message, code="rows_without_id"))
        is_new &= has_id
    is_repeat = is_new & has_id & incoming[ID].where(is_new, NO_ID).duplicated().to_numpy()
    if is_repeat.any():
        message = (
            f"{is_repeat.sum():,} row(s) repeat an id of this file, and only its first decision "
            "counts. If a person can be decided on again, give each decision its own id."
        )
        warnings.append(DataWarning(message, code="repeated_id"))
    return is_new, is_repeat, warnings


def _positions(stored: pd.Series, wanted: pd.Series) -> np.ndarray:
    """Where each wanted id is among the stored ones, or -1."""
    named = np.flatnonzero(stored != NO_ID)
    return np.append(named, -1)[pd.Index(stored.to_numpy()[named]).get_indexer(wanted.to_numpy())]


def _differs(rows: pd.DataFrame, late: pd.DataFrame, name: str) -> np.ndarray:
    """Mask the late rows whose value contradicts the ledger's. Their index is their place there."""
    then, now = rows[name].iloc[late.index], late[name]
    return (then.notna() & now.notna() & (then != now)).to_numpy()


def _require_same_people(rows: pd.DataFrame, decided: pd.DataFrame, columns: list[str]) -> None:
    for name in (name for name in columns if name != OUTCOME):
        compared = int((rows[name].iloc[decided.index].notna() & decided[name].notna()).sum())
        changed = int(_differs(rows, decided, name).sum())
        if compared >= _COMPARED and changed > _MOST_CHANGED * compared:
            raise InputError(
                f"{changed:,} of {compared:,} ids that were counted before now have another "
                f"{name.removeprefix(GROUP)}, so they seem to name other people or other "
                "decisions. An id must name one decision in all files: a row number will not do.",
                code="ids_name_other_people",
            )


def _overwrite(rows: pd.DataFrame, late: pd.Series) -> np.ndarray:
    """Write the values that are news into `rows`, and return their positions."""
    late = late.dropna()
    late = late[~late.index.duplicated(keep="last")]
    news = late[(rows[late.name].iloc[late.index] != late).to_numpy()]
    rows.loc[news.index, late.name] = news
    return news.index.to_numpy(dtype=int)
