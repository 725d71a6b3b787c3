"""`fair-ssl monitor`."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fair_ssl_pipeline.commands import flags
from fair_ssl_pipeline.commands.terminal import for_command, refusals, say
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.progress import doing

if TYPE_CHECKING:
    from fair_ssl_pipeline.workspaces.monitoring.counting import Counted
    from fair_ssl_pipeline.workspaces.monitoring.store import MonitorStore

_ALARM = 3


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@flags.decisions
@flags.reading
@flags.requirement
@flags.evidence
@click.option(
    "--state",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Where the sums are kept; the page goes beside it. Default: monitor.json, which a "
    "workspace keeps in data/09_monitoring.",
)
@click.option("--clear", is_flag=True, help="End the alarm by hand. It stays on record.")
def monitor(file: Path | None, state: Path | None, clear: bool, **options: Any) -> None:
    """Add the decisions in FILE to those so far, and alarm if the gap has passed its limit.

    The first run's flags are remembered. A workspace supplies them, and its champion decides if
    no decision or score is named. With --id, an id counts once, and a later FILE can bring its
    group or outcome. With no FILE, show the state. The exit code is 3 while an alarm is on.
    """
    given = flags.given(options)
    if file is None and given:
        raise click.UsageError("The options describe a file of decisions, so FILE is needed too.")
    if file is not None and clear:
        raise click.UsageError("--clear takes no FILE: an alarm should be seen before it ends.")
    if "probabilities" in given:
        raise click.UsageError(
            "The monitor needs known groups for some rows. Use `fair-ssl audit` on probabilities."
        )
    from fair_ssl_pipeline.workspaces.folder import ignore_private
    from fair_ssl_pipeline.workspaces.monitoring import options as workspace
    from fair_ssl_pipeline.workspaces.monitoring.counting import count_file
    from fair_ssl_pipeline.workspaces.monitoring.store import locked

    root = workspace.find_root(Path.cwd())
    path = state or (root / workspace.STATE if root else Path(workspace.STATE.name))
    with _errors(bool(root and file)), refusals("monitor"), locked(path) as store:
        if file is None:
            done = _without_file(store, clear)
        else:
            found = workspace.Workspace.open(root) if root else None
            check = partial(_check, has_champion=found is not None)
            doing("Counting the file")
            done = count_file(store, file, given, found, check)
            if root:
                ignore_private(root, file.absolute())
        _show(done)
        store.draw(done.monitor)
    say(f"Page: {path.with_suffix('.html')}")
    if done.monitor.state.alarm:
        sys.exit(_ALARM)


def _errors(uses_workspace: bool) -> AbstractContextManager[None]:
    """Kedro's and MLflow's faults get their short messages only where those two are loaded."""
    if not uses_workspace:
        return nullcontext()
    from fair_ssl_pipeline.commands.exits import short_errors

    return short_errors()


def _check(options: Mapping[str, Any], *, has_champion: bool) -> None:
    if not options.get("sensitive"):
        raise click.UsageError("Name the column of groups to compare in --sensitive.")
    if has_champion and "decision" not in options and "score" not in options:
        if "outcome" not in options or options.keys() & {"positive", "cutoff", "lower_is_better"}:
            raise click.UsageError(
                "Name the column that these flags are for: --decision or --score."
            )
        return
    flags.check_decisions(options)


def _without_file(store: "MonitorStore", clear: bool) -> "Counted":
    from fair_ssl_pipeline.workspaces.monitoring.counting import Counted

    watching = store.monitor()
    if watching is None:
        raise InputError(f"There is no monitor in '{store.state}' yet. Name a FILE of decisions.")
    if not clear:
        return Counted(watching)
    if not watching.state.alarm:
        return Counted(watching, ["There was no alarm to clear."])
    watching.clear()
    store.commit(watching)
    return Counted(watching)


def _show(done: "Counted") -> None:
    from fair_ssl_pipeline.auditing.monitoring import state as words
    from fair_ssl_pipeline.data.reader.notes import printed

    state, history = done.monitor.state, done.monitor.history
    summary = state.summary.removesuffix(".") + " with --clear." if state.alarm else state.summary
    lines = [*done.said, history.source.get("words", ""), f"\n{summary}"]
    lines += words.assumptions(history)
    if state.drifted and history.drift:
        lines.append(f"Drifted from {history.drift['against']}: {listing(state.drifted)}.")
        features = history.drift["features"]
        done.warnings += [f"{each['name']!r} {each['note']}." for each in features if each["note"]]
    warnings = dict.fromkeys(map(printed, [*done.warnings, *state.warnings]))
    lines += [f"Warning: {for_command(each, 'monitor')}" for each in warnings]
    say("\n".join(filter(None, lines)).lstrip())
