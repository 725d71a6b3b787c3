"""When an alarm starts, and when it ends.

It stays on until the latest batches show every comparison that raised it to be within the limit,
or until a person clears it. Either way it is kept on record, and the detector starts afresh.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from fair_ssl_pipeline.auditing.monitoring.evidence import Comparison, Evidence
from fair_ssl_pipeline.auditing.monitoring.sums import Tally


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


def active(alarms: list[Alarm]) -> Alarm | None:
    """The alarm that is on."""
    return alarms[-1] if alarms and alarms[-1].ended is None else None


def start_of(alarms: list[Alarm]) -> int:
    """The first batch that the detector looks at."""
    return max((each.restart or 0 for each in alarms), default=0)


def review(alarms: list[Alarm], evidence: Evidence, batches: int) -> list[Alarm]:
    """The alarms after a look at the evidence. One that this look raises does not end in it."""
    before = active(alarms)
    past, start = alarms[:-1] if before else alarms, start_of(alarms)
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
    return review([*past, ended], evidence, batches)


def cleared(alarms: list[Alarm], batches: int) -> list[Alarm]:
    """End the alarm that is on, and forgive the batches so far."""
    if (alarm := active(alarms)) is None:
        return alarms
    return [*alarms[:-1], replace(alarm, ended=batches - 1, ended_by="hand", restart=batches)]
