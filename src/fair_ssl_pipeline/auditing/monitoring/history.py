"""All that a monitor remembers: its batches and its alarms, and their form as JSON."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fair_ssl_pipeline.auditing.monitoring.batches import MOMENTS, ROWS, Coding, Tally
from fair_ssl_pipeline.auditing.monitoring.evidence import Comparison, Evidence
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path

# When an alarm starts, and when it ends.
#
# It stays on until the latest batches show every comparison that raised it to be within the limit,
# or until a person clears it. Either way it is kept on record, and the detector starts afresh.


@dataclass(frozen=True)
class Alarm:
    """One alarm. Batches go by their position."""

    raised: int  # the latest batch at that time
    first: int  # the batches with the clearest breach
    last: int
    causes: list[Comparison]  # the clearest first
    is_shown: bool = True  # False once later values or groups have left it too little evidence
    ended: int | None = None
    ended_by: Literal["evidence", "hand"] | None = None
    restart: int | None = None  # the first batch that counts toward the next alarm

    def renamed(self, before: Mapping[str, Tally], now: Mapping[str, Tally]) -> Self:
        """The same alarm, once a group that it names has lost its alias."""
        causes = []
        for cause in self.causes:
            old, new = before[cause.column].groups, now[cause.column].groups
            higher, lower = new[old.index(cause.higher)], new[old.index(cause.lower)]
            causes.append(cause._replace(higher=higher, lower=lower))
        return replace(self, causes=causes)


def active_alarm(alarms: list[Alarm]) -> Alarm | None:
    """The alarm that is on."""
    return alarms[-1] if alarms and alarms[-1].ended is None else None


def detector_start(alarms: list[Alarm]) -> int:
    """The first batch that the detector looks at."""
    return max((each.restart or 0 for each in alarms), default=0)


def review_alarms(alarms: list[Alarm], evidence: Evidence, batches: int) -> list[Alarm]:
    """The alarms after a look at the evidence. One that this look raises does not end in it."""
    before = active_alarm(alarms)
    past, start = alarms[:-1] if before else alarms, detector_start(alarms)
    if peaks := sorted(evidence.peaks(start), key=lambda peak: -peak[1]):
        clearest, _, last = peaks[0]
        causes = [*(cause for cause, *_ in peaks), *(before.causes if before else ())]
        first = evidence.onset(clearest, slice(start, last + 1))
        raised = before.raised if before else batches - 1
        alarm = Alarm(raised, first, last, list(dict.fromkeys(causes)))
    elif before:
        alarm = replace(before, is_shown=False)
    else:
        return alarms
    if not before or len(alarm.causes) > len(before.causes):
        return [*past, alarm]
    # Each cause has its own worst moment, and only what came after that can mend it.
    worst = {cause: last for cause, _, last in peaks}
    restart = start
    for cause in alarm.causes:
        since = evidence.mended_since(cause, worst[cause] + 1 if cause in worst else start)
        if since is None:
            return [*past, alarm]
        restart = max(restart, since)
    ended = replace(alarm, ended=batches - 1, ended_by="evidence", restart=restart)
    return review_alarms([*past, ended], evidence, batches)


def clear_alarm(alarms: list[Alarm], batches: int) -> list[Alarm]:
    """End the alarm that is on, and forgive the batches so far."""
    if (alarm := active_alarm(alarms)) is None:
        return alarms
    return [*alarms[:-1], replace(alarm, ended=batches - 1, ended_by="hand", restart=batches)]


# All that a monitor remembers, and its form as JSON.


FORMAT_VERSION = 2  # 1 had no aliases
_KIND = "fair-ssl monitor"


class Batch(NamedTuple):
    """What is known of a batch beside its sums."""

    name: str | int
    added: str  # the day, in ISO form
    drifted: list[str]  # features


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

    @cached_property
    def evidence(self) -> Evidence:
        """What the sums show, under the requirement with the labels that were found."""
        classes = self.coding.classes if self.coding else []
        return Evidence(self.requirement.over(classes), self.tallies)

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
        }
        text = json.dumps(stored, default=_plain, allow_nan=False, separators=(",", ":"))
        with atomic_path(path) as scratch:
            scratch.write_text(text + "\n", encoding="utf-8")

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Open what `write` wrote."""
        fault = f"'{path}' is not a monitor's state, or is damaged. Restore it, or name a new file."
        try:
            stored = json.loads(Path(path).read_bytes())
        except ValueError:
            raise InputError(fault) from None
        if not isinstance(stored, dict) or stored.get("kind") != _KIND:
            raise InputError(fault)
        if (version := stored.get("format_version")) not in (1, FORMAT_VERSION):
            raise InputError(
                f"'{path}' has format version {version!r}, but this release reads version "
                f"{FORMAT_VERSION}. Upgrade fair-ssl-pipeline."
            )
        try:
            return cls._of(stored)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(fault) from error

    @classmethod
    def _of(cls, stored: dict[str, Any]) -> Self:
        coding = stored["coding"] and Coding(**stored["coding"])
        batches = [Batch(**each) for each in stored["batches"]]
        return cls(
            Requirement(**stored["requirement"]),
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
        )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _packed(tally: Tally) -> dict[str, Any]:
    """Where every row weighs 1, the counts say all."""
    packed = {"groups": tally.groups, "rows": tally.sums[..., ROWS].astype(int).tolist()}
    if np.ptp(tally.sums, axis=-1).any():
        packed.update(zip(MOMENTS[1:], np.moveaxis(tally.sums, -1, 0)[1:].tolist(), strict=True))
    return packed


def _unpacked(packed: dict[str, Any], batches: int, classes: int) -> Tally:
    moments = [packed.get(name, packed["rows"]) for name in MOMENTS]
    shape = batches, len(packed["groups"]) + 1, classes + 1, classes, len(MOMENTS)
    return Tally(packed["groups"], np.stack(moments, axis=-1, dtype=float).reshape(shape))
