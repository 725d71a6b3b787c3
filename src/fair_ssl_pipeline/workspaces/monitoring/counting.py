"""Count one file into a monitor's store."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
from fair_ssl_pipeline.data.rare import redacted
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import normalize_value
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.report.terms import plural
from fair_ssl_pipeline.sample import typed
from fair_ssl_pipeline.workspaces.monitoring import ledger as columns
from fair_ssl_pipeline.workspaces.monitoring import options as settings
from fair_ssl_pipeline.workspaces.monitoring.ledger import DecisionLedger, Joined
from fair_ssl_pipeline.workspaces.monitoring.options import Workspace
from fair_ssl_pipeline.workspaces.monitoring.reading import (
    FileBatch,
    Fingerprint,
    batch_of,
    check_columns,
    has_ids,
    read_file,
)
from fair_ssl_pipeline.workspaces.monitoring.store import MonitorStore


@dataclass
class Counted:
    """A monitor after a file, and what became of the file's rows."""

    monitor: Monitor
    said: list[str] = field(default_factory=list)
    warnings: list[DataWarning | str] = field(default_factory=list)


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
    source = monitor.history.source
    options, flags = _options(monitor, given, workspace)
    check(options)
    read, raw = read_file(file, options, monitor.history)
    warnings = check_columns(raw, options, given)
    mark = Fingerprint.of(raw, [*options["sensitive"], *filter(None, [options.get("outcome")])])
    if mark.digest in source.get("files", {}):
        store.sweep(monitor)
        earlier = source["files"][mark.digest]
        return Counted(monitor, [f"{file.name} was counted before, as {earlier}. Nothing changed."])

    warnings += _settle_weight(monitor, raw, options, given)
    night = batch_of(file, read, raw, options, monitor.history, workspace)
    if not monitor.history.batches:
        monitor = settings.new_monitor(options, read.description.labels, read.description.pos_label)
    of_cells = [redacted(each, night.read.rare) for each in night.warnings]
    done = Counted(monitor, warnings=[*warnings, *of_cells])
    ledger, is_whole = None, True
    is_new = pd.Series(mark.rows_after(source.get("latest")), raw.cells.index)
    if has_ids(raw, options):
        if monitor.history.batches and "ledger" not in source:
            done.warnings.append(_first_ids(overlaps=not is_new.all()))
        joined = _join(done, store.ledger(monitor), night, file, options, workspace)
        ledger, is_whole = joined.ledger, not joined.unmatched
    else:
        _add_without_ids(done, night, file, is_new[night.rows.index].to_numpy(), options)
    if not monitor.history.batches:
        raise InputError("No row of the file has a decision, so there is nothing to count.")
    monitor.judge()

    # A file with values that found no decision may be given again once they can.
    files = source.get("files", {}) | ({mark.digest: file.name} if is_whole else {})
    kept = {
        "flags": flags,
        "fixed": settings.fixed_part(options),
        "files": files,
        "latest": mark.mark if night.rows[columns.DECISION].notna().any() else source.get("latest"),
    }
    monitor.history = replace(monitor.history, source=source | night.notes | kept)
    store.commit(monitor, ledger)
    return done


def _options(
    monitor: Monitor, given: Mapping[str, Any], workspace: Workspace | None
) -> tuple[settings.Options, settings.Options]:
    """This run's options, and the flags to remember."""
    source = monitor.history.source
    if monitor.history.batches and "fixed" not in source:
        raise InputError("This state was written from Python. Go on there, or name a new --state.")
    before = source.get("flags", {})
    standing = settings.over(workspace.defaults({**before, **given}) if workspace else {}, before)
    options = settings.over(standing, given)
    if not source:
        return options, settings.to_remember(given, ())
    settings.require_same(source["fixed"], options, source["unfavourable"])
    return options, settings.over(before, settings.to_remember(given, standing))


def _settle_weight(
    monitor: Monitor, raw: RawTable, options: settings.Options, given: Mapping[str, Any]
) -> list[str]:
    """A workspace's weight counts if the first file has it. A survey's may not reach applicants."""
    coding = monitor.history.coding
    if "weight" in given or "weight" not in options:
        return []
    if coding.is_weighted if coding else options["weight"] in raw:
        return []
    name = options.pop("weight")
    return [] if coding else [f"The file has no weight {name!r}, so this monitor uses none."]


def _first_ids(*, overlaps: bool) -> str:
    if overlaps:
        raise InputError(
            "This file repeats rows that were counted without their ids, so they would count "
            "twice. Go on without --id, or start a new monitor with --state NEW.json."
        )
    return "The earlier batches have no ids. Rows of theirs in this file would count twice."


def _join(
    done: Counted,
    ledger: DecisionLedger,
    night: FileBatch,
    file: Path,
    options: settings.Options,
    workspace: Workspace | None,
) -> Joined:
    batches, raw = done.monitor.history.batches, night.raw
    joined = ledger.join(night.rows, len(batches), is_rescored=night.version is not None)
    needed = [*filter(None, map(options.get, ("decision", "score")))]
    if not needed and workspace and night.version is None:
        needed = list(workspace.description.features)
    lacking = [name for name in needed if name not in raw]
    if lacking and not joined.known:
        try:
            raw.require(lacking)
        except InputError as error:
            raise InputError(
                f"{error}\nNor is it a file of late values: none of its ids has been counted."
            ) from None
    done.warnings += joined.warnings
    if len(joined.new):
        _add(done, night, file, joined.ledger.batch(len(batches)), joined.new, options)
    for at in joined.revised:
        _count(done.monitor, joined.ledger.batch(at), batches[at].name, None, options)
    if joined.known and not lacking:
        done.said.append(f"{plural(joined.known, 'row')} had been counted before, by id.")
    if joined.revised:
        where = f"{len(joined.revised):,} earlier {'batches' if joined.revised[1:] else 'batch'}"
        done.said.append(f"Joined {plural(joined.values, 'late value')} to {where}.")
    elif not len(joined.new):
        done.said.append(f"{file.name} has no new decision, and no new value.")
    if lacking and joined.unmatched:
        done.warnings.append(
            f"The file has no column {lacking[0]!r}, so it was read for late values. "
            f"{plural(joined.unmatched, 'row')} found no counted decision with that id: give the "
            "file again once there is one."
        )
    elif not lacking:
        _note_blanks(done, night)
    return joined


def _add_without_ids(
    done: Counted, night: FileBatch, file: Path, is_new: np.ndarray, options: settings.Options
) -> None:
    if not is_new.all():
        done.said.append(
            f"{plural(int((~is_new).sum()), 'row')} had been counted before, as the last file. "
            "Values filled in since then count only with --id."
        )
    _note_blanks(done, night)
    new = np.flatnonzero(is_new & night.rows[columns.DECISION].notna())
    if len(new):
        _add(done, night, file, night.rows.iloc[new], new, options)


def _note_blanks(done: Counted, night: FileBatch) -> None:
    if blank := int(night.rows[columns.DECISION].isna().sum()):
        done.warnings.append(
            f"Left out {plural(blank, 'row')} with no decision or score. "
            "If a blank is a refusal, write that in."
        )


def _add(
    done: Counted,
    night: FileBatch,
    file: Path,
    rows: pd.DataFrame,
    positions: np.ndarray,
    options: settings.Options,
) -> None:
    """Count `rows`, which are those at `positions` in the file, as a new batch."""
    monitor = done.monitor
    if "weight" in options and (blank := rows[columns.WEIGHT].isna()).any():
        raise InputError(
            f"The weight {options['weight']!r} is missing in {blank.sum():,} row(s) with a "
            "decision. Give each a weight."
        )
    taken = {each.name for each in monitor.history.batches}
    names = (file.name + f", no. {number}" * (number > 1) for number in count(1))
    name = next(each for each in names if each not in taken)
    features = None if night.features is None else night.features.iloc[positions]
    if night.reference:
        monitor.history = replace(monitor.history, reference=night.reference)
    done.warnings += _count(monitor, rows, name, features, options)
    if night.reference:  # It stays with its model.
        monitor.history = replace(monitor.history, reference=None)
    by = "" if night.version is None else f", decided by version {night.version}"
    done.said.append(f"Counted {plural(len(rows), 'row')} as batch {len(taken) + 1}{by}.")


def _count(
    monitor: Monitor,
    rows: pd.DataFrame,
    name: str | int,
    features: pd.DataFrame | None,
    options: settings.Options,
) -> list[str]:
    rows = typed(rows.reset_index(drop=True))
    groups = [each for each in rows if each.startswith(columns.GROUP)]
    for each in groups:
        # The ledger may spell a group as it was written while it was rare.
        tally = monitor.history.tallies.get(each.removeprefix(columns.GROUP))
        known = {normalize_value(group): group for group in (tally.groups if tally else ())}
        values = rows[each].dropna().unique()
        rows[each] = rows[each].replace(
            {v: known[normalize_value(v)] for v in values if normalize_value(v) in known}
        )
    return monitor.count(
        rows[columns.DECISION],
        {each.removeprefix(columns.GROUP): rows[each] for each in groups},
        rows[columns.OUTCOME],
        None if features is None else features.reset_index(drop=True),
        rows[columns.WEIGHT] if "weight" in options else None,
        name,
        clusters=rows[columns.PERSON] if rows[columns.PERSON].notna().any() else None,
    )
