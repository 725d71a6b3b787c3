"""Count one file into a monitor's store."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.report.terms import plural
from fair_ssl_pipeline.sample import typed
from fair_ssl_pipeline.workspaces.monitoring.fingerprint import FileFingerprint
from fair_ssl_pipeline.workspaces.monitoring.ledger import (
    DECISION,
    GROUP,
    OUTCOME,
    PERSON,
    WEIGHT,
    DecisionLedger,
    Joined,
)
from fair_ssl_pipeline.workspaces.monitoring.options import (
    Workspace,
    fixed_part,
    new_monitor,
    settle,
)
from fair_ssl_pipeline.workspaces.monitoring.reading import FileBatch
from fair_ssl_pipeline.workspaces.monitoring.store import MonitorStore


@dataclass
class Counted:
    """A monitor after a file, and what became of the file's rows."""

    monitor: Monitor
    said: list[str] = field(default_factory=list)
    warnings: list[DataWarning] = field(default_factory=list)


def count_file(
    store: MonitorStore,
    file: Path,
    given: Mapping[str, Any],
    workspace: Workspace | None,
    check: Callable[[Mapping[str, Any]], None],
) -> Counted:
    """Add the file's new decisions and its late values, judge, and save.

    `check` refuses options that do not go together. Any refusal leaves the store as it was.
    """
    monitor = store.monitor() or Monitor()
    source, is_first = monitor.history.source, not monitor.history.batches
    options, flags = settle(monitor.history, given, workspace)
    check(options)
    batch = FileBatch(file, options, given, monitor.history)
    may_come_late = [*options["sensitive"], *filter(None, [options.get("outcome")])]
    fingerprint, files = FileFingerprint.of(batch.raw, may_come_late), source.get("files", {})
    if earlier := files.get(fingerprint.digest):
        store.delete_old_ledgers(monitor)
        return Counted(monitor, [f"{file.name} was counted before, as {earlier}. Nothing changed."])

    batch.complete(workspace)
    if is_first:
        described = batch.read.description
        monitor = new_monitor(options, described.labels, described.pos_label)
    counter, joined = _FileCounter(monitor, batch), None
    is_new = pd.Series(fingerprint.rows_after(source.get("latest")), batch.raw.cells.index)
    overlaps = fingerprint.overlaps(source.get("latest"), is_new.to_numpy())
    if overlaps and not batch.has_ids:
        raise InputError(
            "This file repeats rows of the last one, which would count twice. Nothing was counted. "
            "Export only new rows, or start a new monitor with --id and --state NEW.json.",
            code="overlap_needs_ids",
        )
    if batch.has_ids:
        if not is_first and "ledger" not in source:
            counter.start_ids(overlaps=overlaps or not is_new.all())
        joined = counter.count_by_id(store.ledger(monitor), batch.lacking(workspace))
    else:
        counter.count_without_ids(is_new[batch.rows.index].to_numpy())
    if not monitor.history.batches and batch.is_past.any():
        raise InputError(
            "Every row of the file is in the table that the workspace trained on. Give the monitor "
            "later rows, before they are trained on.",
            code="only_training_rows",
        )
    if not monitor.history.batches:
        raise InputError(
            "No row of the file has a decision, so there is nothing to count.",
            code="nothing_decided",
        )
    if "performance_margin" in options:
        monitor.history = replace(monitor.history, margin=options["performance_margin"])
    monitor.judge()

    # A file with values that found no decision may be given again once they can.
    if not (joined and joined.unmatched):
        files = files | {fingerprint.digest: file.name}
    latest = fingerprint.mark if batch.rows[DECISION].notna().any() else source.get("latest")
    kept = {"flags": flags, "fixed": fixed_part(options), "files": files, "latest": latest}
    monitor.history = replace(monitor.history, source=source | batch.notes | kept)
    store.commit(monitor, joined.ledger if joined else None)
    return Counted(monitor, counter.said, batch.warnings)


@dataclass
class _FileCounter:
    """Gives a file's rows to a monitor, each once, and says what it did."""

    monitor: Monitor
    batch: FileBatch
    said: list[str] = field(default_factory=list)

    def start_ids(self, *, overlaps: bool) -> None:
        """Check the first file with ids, after batches that had none."""
        if overlaps:
            raise InputError(
                "This file repeats rows that were counted without their ids, so they would count "
                "twice. Go on without --id, or start a new monitor with --state NEW.json.",
                code="overlap_without_ids",
            )
        self.batch.warn(
            "The earlier batches have no ids. Rows of theirs in this file would count twice.",
            code="earlier_batches_without_ids",
        )

    def count_by_id(self, ledger: DecisionLedger, lacking: list[str]) -> Joined:
        """Count the new ids as a batch, and recount each earlier batch that has late values.

        A file that is `lacking` columns to decide by may still be one of late values.
        """
        batch, earlier = self.batch, self.monitor.history.batches
        joined = ledger.join(batch.rows, len(earlier), is_rescored=batch.version is not None)
        if lacking and not joined.known:
            try:
                batch.raw.require(lacking)
            except InputError as error:
                raise InputError(
                    "{fault}\nNor is it a file of late values: none of its ids has been counted.",
                    code="neither_decisions_nor_late_values",
                    fault=error,
                ) from None
        batch.warnings += joined.warnings
        if len(joined.new):
            self._add(joined.ledger.batch(len(earlier)), joined.new)
        for at in joined.revised:
            self._count(joined.ledger.batch(at), earlier[at].name)
        if joined.known and not lacking:
            self.said.append(f"{plural(joined.known, 'row')} had been counted before, by id.")
        if revised := len(joined.revised):
            where = f"{revised:,} earlier {'batch' if revised == 1 else 'batches'}"
            self.said.append(f"Joined {plural(joined.values, 'late value')} to {where}.")
        elif not len(joined.new):
            self.said.append(f"{batch.file.name} has no new decision, and no new value.")
        if not lacking:
            self._warn_of_blanks()
        elif joined.unmatched:
            batch.warn(
                f"The file has no column {lacking[0]!r}, so it was read for late values. "
                f"{plural(joined.unmatched, 'row')} found no counted decision with that id: give "
                "the file again once there is one.",
                code="unmatched_late_values",
            )
        return joined

    def count_without_ids(self, is_new: np.ndarray) -> None:
        """Count as a batch the rows that the last file did not have."""
        if not is_new.all():
            self.said.append(
                f"{plural(int((~is_new).sum()), 'row')} had been counted before, as the last file. "
                "Values filled in since then count only with --id."
            )
        self._warn_of_blanks()
        new = np.flatnonzero(is_new & self.batch.rows[DECISION].notna())
        if len(new):
            self._add(self.batch.rows.iloc[new], new)

    def _warn_of_blanks(self) -> None:
        if past := int(self.batch.is_past.sum()):
            self.said.append(f"Left out {plural(past, 'row')} that the workspace has trained on.")
        if blank := int(self.batch.rows[DECISION].isna().sum()) - past:
            self.batch.warn(
                f"Left out {plural(blank, 'row')} with no decision or score. "
                "If a blank is a refusal, write that in.",
                code="undecided_rows",
            )

    def _add(self, rows: pd.DataFrame, positions: np.ndarray) -> None:
        """Count `rows`, which are those at `positions` in the file, as a new batch."""
        monitor, batch = self.monitor, self.batch
        if "weight" in batch.options and (blank := rows[WEIGHT].isna()).any():
            raise InputError(
                f"The weight {batch.options['weight']!r} is missing in {blank.sum():,} row(s) with "
                "a decision. Give each a weight.",
                code="blank_weights",
            )
        taken = {each.name for each in monitor.history.batches}
        numbered = (f"{batch.file.name}, no. {number}" for number in count(2))
        name = next(each for each in chain([batch.file.name], numbered) if each not in taken)
        features = None if batch.features is None else batch.features.iloc[positions]
        if batch.reference:
            monitor.history = replace(monitor.history, reference=batch.reference)
        for note in self._count(rows, name, features):
            batch.warn(note, code="doubtful_batch")
        if batch.reference:  # It stays with its model.
            monitor.history = replace(monitor.history, reference=None)
        by = "" if batch.version is None else f", decided by version {batch.version}"
        self.said.append(f"Counted {plural(len(rows), 'row')} as batch {len(taken) + 1}{by}.")

    def _count(
        self, rows: pd.DataFrame, name: str | int, features: pd.DataFrame | None = None
    ) -> list[str]:
        rows, groups = typed(rows.reset_index(drop=True)), {}
        for column in (each.removeprefix(GROUP) for each in rows if each.startswith(GROUP)):
            # The ledger may spell a group as it was written while it was rare.
            tally, values = self.monitor.history.tallies.get(column), rows[GROUP + column]
            known = {normalize_value(group): group for group in (tally.groups if tally else ())}
            groups[column] = values.replace(
                {
                    value: known.get(normalize_value(value), value)
                    for value in values.dropna().unique()
                }
            )
        return self.monitor.count(
            rows[DECISION],
            groups,
            rows[OUTCOME],
            None if features is None else features.reset_index(drop=True),
            rows[WEIGHT] if "weight" in self.batch.options else None,
            name,
            clusters=rows[PERSON] if rows[PERSON].notna().any() else None,
            expected=self.batch.expected,
        )
