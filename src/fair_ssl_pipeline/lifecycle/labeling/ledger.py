"""answers.json: every row that `suggest` asked for, why, and the answer. MLflow never gets it."""

import base64
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.spellings import column_key
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path

# With the raw data, since no run can make it again.
LEDGER = Path("data/01_raw/answers.json")
Purpose = Literal["training", "evidence"]


class Ask(BaseModel):
    """One row that was asked for, or that the user added."""

    model_config = ConfigDict(extra="forbid")

    id: str  # when it was first asked for
    later_ids: list[str] = []  # in exports that were renumbered
    purpose: Purpose = "training"
    round: int = 0  # the last one that asked for it
    answer: str | None = None  # as typed, so that it follows the description as the export does
    sheet: str = ""  # the name of the file that gave the answer
    replaced: list[str] = []  # its earlier answers
    groups: dict[str, str] = {}  # the answers for sensitive columns, likewise
    chance: float | None = None  # with which a follow-up drew it
    # The row, in the last export that had it:
    cells: dict[str, int] = {}  # a hash of each
    repeats: bool = False  # whether other rows had its id
    has_twin: bool | None = None  # whether other rows had its cells; version 1 does not say
    withheld: bool = False  # whether its id has since gone to a row that may be another person

    def answer_to(self, column: str | None) -> str | None:
        """For a sensitive column, or with None for the target."""
        return self.answer if column is None else self.groups.get(column)

    @property
    def is_answered(self) -> bool:
        """Whether anything was written for it."""
        return bool(self.answer or self.groups)

    @property
    def ids(self) -> list[str]:
        """Every id that the row has had, the latest at the end."""
        return [self.id, *self.later_ids]


class AnswerLedger(BaseModel):
    """Asks are only ever added, since an ask's position is its ticket in to_label.csv."""

    model_config = ConfigDict(extra="forbid")

    format_version: Literal[1, 2] = 2  # Version 2 only adds fields.
    id: str
    target: str
    round: int = 0
    asks: list[Ask] = []
    candidates: str = ""  # the tags of all rows that a choice was made among, in base 64
    followed: list[str] = []  # the columns whose blanks are followed up
    pool: str = ""  # the tags of all rows that a follow-up was drawn from

    @classmethod
    def load(cls, root: Path, description: TableDescription) -> Self:
        """The workspace's ledger, which is empty until something is asked."""
        if not (root / LEDGER).exists():
            return cls(id=str(description.id), target=description.target)
        try:
            ledger = cls.model_validate_json((root / LEDGER).read_bytes())
            _ = (
                ledger.tags,
                ledger.pool_tags,
            )  # Damaged base 64 raises here, and not in the middle of a run.
            ledger.format_version = 2
        except ValueError as error:
            faults = error.errors() if isinstance(error, ValidationError) else []
            is_newer = any(fault["loc"] == ("format_version",) for fault in faults)
            state = "is from a newer release. Upgrade." if is_newer else "is damaged. Restore it."
            raise InputError(
                f"{LEDGER.as_posix()}, which holds the answers to `fair-ssl suggest`, {state}",
                code="newer_format" if is_newer else "damaged_answers",
            ) from None
        for role in ("id", "target"):
            then, now = getattr(ledger, role), getattr(description, role)
            if column_key(then) != column_key(now):
                raise InputError(
                    f"The answers in {LEDGER.as_posix()} are for the {role} {then!r}, but "
                    f'table.{role} is {now!r}. If the column was renamed, correct "{role}" at the '
                    "top of that file. If not, move it and to_label.csv away.",
                    code="answers_of_another_column",
                )
        return ledger

    def save(self, root: Path) -> None:
        """Write it whole or not at all, and only if it has changed."""
        path, content = root / LEDGER, self.model_dump_json(indent=1).encode()
        if self.asks and not (path.exists() and path.read_bytes() == content):
            with atomic_path(path) as scratch:
                scratch.write_bytes(content)

    @property
    def tags(self) -> np.ndarray:
        """`candidates` as numbers."""
        return _decoded(self.candidates)

    @property
    def pool_tags(self) -> np.ndarray:
        """`pool` as numbers."""
        return _decoded(self.pool)

    def add_candidates(self, tags: np.ndarray) -> None:
        """Remember that a choice was made among these rows."""
        self.candidates = _encoded(np.union1d(self.tags, tags))

    def add_to_pool(self, tags: np.ndarray) -> None:
        """Remember that a follow-up was drawn from these rows."""
        self.pool = _encoded(np.union1d(self.pool_tags, tags))


def _decoded(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), "<u8")


def _encoded(tags: np.ndarray) -> str:
    return base64.b64encode(tags.astype("<u8").tobytes()).decode()
