"""`fair-ssl monitor`."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fair_ssl_pipeline.commands import flags
from fair_ssl_pipeline.commands.exits import NOT_FAIR, FlagsError, short_errors
from fair_ssl_pipeline.commands.terminal import as_flag
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.startup import quick_imports

if TYPE_CHECKING:
    from fair_ssl_pipeline.workspaces.monitoring.counting import Counted
    from fair_ssl_pipeline.workspaces.monitoring.store import MonitorStore


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@flags.judging
@click.option(
    "--state",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Where the sums are kept; the page goes beside it. Default: monitor.json, which a "
    "workspace keeps in data/09_monitoring.",
)
@click.option(
    "--performance-margin",
    metavar="SHARE",
    type=click.FloatRange(0, 1),
    help="By how much the bad outcomes among the selected may rise, or the recall fall, before an "
    "alarm. Default: 0.05; 1 turns it off.",
)
@click.option("--clear", is_flag=True, help="End the alarm by hand. It stays on record.")
@flags.env
def monitor(file: Path | None, state: Path | None, clear: bool, **options: Any) -> None:
    """Add the decisions in FILE to those so far, and alarm if the gap has passed its limit.

    The first run's flags are remembered. A workspace supplies them, and its champion decides if
    no decision or score is named. With --id, an id counts once, and a later FILE can bring its
    group or outcome. With no FILE, show the state. The exit code is 3 while an alarm is on.
    """
    with short_errors("monitor"):
        given = flags.given(options)
        _check_usage(file, given, clear)
        page, is_alarm = _run(file, state, given, clear)
    click.echo(f"Page: {page}")
    if is_alarm:
        sys.exit(NOT_FAIR)


def _check_usage(file: Path | None, given: Mapping[str, Any], clear: bool) -> None:
    if file is None and given:
        raise FlagsError(
            "The options describe a file of decisions, so FILE is needed too.", code="no_file"
        )
    if file is not None and clear:
        raise FlagsError(
            "--clear takes no FILE: an alarm should be seen before it ends.", code="clear_with_file"
        )
    if given.keys() & {"count", "selected_count"}:
        raise FlagsError(
            "The monitor needs a row for each decision. Use `fair-ssl audit` on a table of counts.",
            code="monitor_needs_rows",
        )
    if "probabilities" in given:
        raise FlagsError(
            "The monitor needs known groups for some rows. Use `fair-ssl audit` on probabilities.",
            code="monitor_needs_groups",
        )


def _check_options(options: Mapping[str, Any], *, has_champion: bool) -> None:
    """Check the flags together with those that are remembered, and the workspace's settings."""
    flags.require_sensitive(options)
    if not has_champion or "decision" in options or "score" in options:
        flags.check_decisions(options)
    elif "outcome" not in options or options.keys() & {"positive", "cutoff", "lower_is_better"}:
        raise FlagsError(
            "Name the column that these flags are for: --decision or --score.",
            code="decision_or_score",
        )


def _run(
    file: Path | None, state: Path | None, given: Mapping[str, Any], clear: bool
) -> tuple[Path, bool]:
    """Count, print and draw. Returns where the page is, and whether an alarm is on."""
    with quick_imports(skops=False):
        from fair_ssl_pipeline.workspaces.folder import ignore_private
        from fair_ssl_pipeline.workspaces.monitoring.counting import count_file
        from fair_ssl_pipeline.workspaces.monitoring.options import STATE, Workspace, find_root
        from fair_ssl_pipeline.workspaces.monitoring.store import locked

    root = find_root(Path.cwd())
    path = state or (root / STATE if root else Path(STATE.name))
    with locked(path) as store:
        if file is None:
            done = _without_file(store, clear)
        else:
            workspace = Workspace.open(root) if root else None
            check = partial(_check_options, has_champion=workspace is not None)
            doing("Counting the file")
            done = count_file(store, file, given, workspace, check)
            if root:
                ignore_private(root, file.absolute())
        _show(done)
        store.draw(done.monitor)
    return path.with_suffix(".html"), done.monitor.state.alarm


def _without_file(store: "MonitorStore", clear: bool) -> "Counted":
    from fair_ssl_pipeline.workspaces.monitoring.counting import Counted

    saved = store.monitor()
    if saved is None:
        raise InputError(
            f"There is no monitor in '{store.state}' yet. Name a FILE of decisions.",
            code="no_monitor_yet",
        )
    if not clear:
        return Counted(saved)
    if not saved.state.alarm:
        return Counted(saved, ["There was no alarm to clear."])
    saved.clear()
    store.commit(saved)
    return Counted(saved)


def _show(done: "Counted") -> None:
    from fair_ssl_pipeline.auditing.monitoring.state import assumptions

    state, history = done.monitor.state, done.monitor.history
    summary = state.summary.removesuffix(".") + " with --clear." if state.alarm else state.summary
    lines = [*done.said, history.source.get("words", ""), f"\n{summary}"]
    lines += assumptions(history)
    if history.had_old_default:
        lines.append(
            "This monitor's --blanks was an earlier release's default, either, and is now unknown. "
            "Its alarms are the same."
        )
    warnings = [each.printed(as_flag) for each in done.warnings]
    if state.drifted and history.drift:
        lines.append(f"Drifted from {history.drift['against']}: {listing(state.drifted)}.")
        features = history.drift["features"]
        warnings += [f"{each['name']!r} {each['note']}." for each in features if each["note"]]
    lines += [f"Warning: {each}" for each in dict.fromkeys([*warnings, *state.warnings])]
    click.echo("\n".join(filter(None, lines)).lstrip())
