"""All that a monitor remembers: its batches and its alarms, and their form as JSON."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fair_ssl_pipeline.auditing.monitoring.batches import Coding
from fair_ssl_pipeline.auditing.monitoring.detector import Alarm, Comparison, Detector
from fair_ssl_pipeline.auditing.monitoring.performance import MARGIN, Expected
from fair_ssl_pipeline.auditing.monitoring.returning import SeenPeople
from fair_ssl_pipeline.auditing.monitoring.tally import MOMENTS, ROWS, Tally
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.spellings import ALIAS
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path
from fair_ssl_pipeline.sample import is_numeral

FORMAT_VERSION = 3  # 1 had no aliases, and in 2 `blanks` defaulted to "either"
_KIND = "fair-ssl monitor"


class Batch(NamedTuple):
    """What is known of a batch beside its sums."""

    name: str | int
    added: str  # the day, in ISO form
    drifted: list[str]  # features
    expected: Expected | None = None  # the errors of its model's audit


@dataclass(frozen=True, eq=False)
class MonitorHistory:
    """The batches so far. A change makes a new one, so a refused batch leaves no trace."""

    requirement: Requirement
    coding: Coding | None = None
    batches: list[Batch] = field(default_factory=list)
    tallies: dict[str, Tally] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)
    reference: dict[str, Any] | None = None  # for drift: a `name` and a `profile`
    drift: dict[str, Any] | None = None  # the latest comparison with it
    source: dict[str, Any] = field(default_factory=dict)  # the command's own notes
    margin: float | None = MARGIN  # by which a rate of error may grow
    people: SeenPeople | None = None
    had_old_default: bool = False  # whether reading it changed `blanks`; never stored

    @cached_property
    def detector(self) -> Detector:
        """The tests on these sums, under the requirement with the labels that were found."""
        classes = self.coding.classes if self.coding else []
        # A rare label is stored under an alias, in its place among the others.
        named = [each for each in classes if not ALIAS.fullmatch(each)]
        are_numbers = len(named) > 1 and all(map(is_numeral, named))
        requirement = self.requirement.over(classes, are_numbers=are_numbers)
        return Detector(requirement, self.tallies, self.margin, [b.expected for b in self.batches])

    def write(self, path: str | os.PathLike[str]) -> None:
        """Replace the file whole, or not at all."""
        stored = {
            "kind": _KIND,
            "format_version": FORMAT_VERSION,
            "requirement": self.requirement.keywords,
            "coding": self.coding and asdict(self.coding),
            "source": self.source,
            "alarms": [asdict(each) for each in self.alarms],
            "batches": [each._asdict() for each in self.batches],
            "columns": {name: _packed(each) for name, each in self.tallies.items()},
            "reference": self.reference,
            "drift": self.drift,
            "performance_margin": self.margin,
            "people": self.people and asdict(self.people),
        }
        text = json.dumps(stored, default=_plain, allow_nan=False, separators=(",", ":"))
        with atomic_path(path) as scratch:
            scratch.write_text(text + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Open what `write` wrote."""
        try:
            stored = json.loads(Path(path).read_bytes())
            is_state = stored["kind"] == _KIND
            if is_state and stored.get("format_version") in range(1, FORMAT_VERSION + 1):
                return cls._of(stored)
        except (KeyError, TypeError, ValueError):
            is_state = False
        if is_state:
            raise newer_format(path, stored.get("format_version"), FORMAT_VERSION)
        raise InputError(
            f"'{path}' is not a monitor's state, or is damaged. Restore it, or name a new file.",
            code="damaged_state",
        )

    @classmethod
    def _of(cls, stored: dict[str, Any]) -> Self:
        coding = stored["coding"] and Coding(**stored["coding"])
        batches = [Batch(**each) for each in stored["batches"]]
        requirement = Requirement(**stored["requirement"])
        is_old_default = (
            stored["format_version"] < 3
            and requirement.blanks == "either"
            and "blanks" not in stored["source"].get("flags", {})
        )
        return cls(
            replace(requirement, blanks="unknown") if is_old_default else requirement,
            coding,
            batches,
            {
                name: _unpacked(each, len(batches), len(coding.classes) or 2)
                for name, each in stored["columns"].items()
            },
            [
                Alarm(**each | {"causes": [Comparison(*cause) for cause in each["causes"]]})
                for each in stored["alarms"]
            ],
            stored["reference"],
            stored["drift"],
            stored["source"],
            stored.get("performance_margin", MARGIN),
            stored.get("people") and SeenPeople(**stored["people"]),
            is_old_default,
        )


def newer_format(path: str | os.PathLike[str], found: object, readable: int) -> InputError:
    """The refusal of a state or a ledger that a later release wrote."""
    return InputError(
        "'{path}' has format version {found!r}, but this release reads version {readable}. "
        "Upgrade fair-ssl-pipeline.",
        code="newer_format",
        path=path,
        found=found,
        readable=readable,
    )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _packed(tally: Tally) -> dict[str, Any]:
    """Where every row weighs 1, the counts say all."""
    packed = {"groups": tally.groups, "rows": tally.sums[..., ROWS].astype(int).tolist()}
    if np.ptp(tally.sums, axis=-1).any():
        packed.update(zip(MOMENTS[1:], np.moveaxis(tally.sums, -1, 0)[1:].tolist(), strict=True))
    if tally.variants:
        variants = tally.variants.items()
        packed["variants"] = {at: {k: v.tolist() for k, v in own.items()} for at, own in variants}
    return packed


def _unpacked(packed: dict[str, Any], batches: int, classes: int) -> Tally:
    moments = [packed.get(name, packed["rows"]) for name in MOMENTS]
    shape = batches, len(packed["groups"]) + 1, classes + 1, classes, len(MOMENTS)
    variants = {
        int(at): {name: np.array(sums) for name, sums in own.items()}
        for at, own in packed.get("variants", {}).items()
    }
    return Tally(packed["groups"], np.stack(moments, axis=-1, dtype=float).reshape(shape), variants)
