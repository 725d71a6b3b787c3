"""A monitor's files: one run at a time, and a crash leaves all of the old or all of the new.

The state names its ledger. A run writes the ledger under a new name and then replaces the state,
so that one rename commits both.
"""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import (
    SCRATCH,
    SCRATCH_NAME,
    atomic_path,
    copy_permissions,
    ignore_in_git,
    output_path,
)
from fair_ssl_pipeline.workspaces.folder import LEDGERS
from fair_ssl_pipeline.workspaces.monitoring.ledger import DecisionLedger

WAIT_SECONDS = 600


@dataclass(frozen=True)
class MonitorStore:
    """The files that go with one state. Use `locked` to get one."""

    state: Path

    def monitor(self) -> Monitor | None:
        """The saved monitor, if there is one."""
        return Monitor.from_json(self.state) if self.state.exists() else None

    def ledger(self, monitor: Monitor) -> DecisionLedger:
        """The monitor's ledger, or an empty one."""
        name = monitor.history.source.get("ledger")
        return DecisionLedger.read(self.state.with_name(name)) if name else DecisionLedger()

    def commit(self, monitor: Monitor, ledger: DecisionLedger | None = None) -> None:
        """Save the monitor, with its ledger if that has changed."""
        source = monitor.history.source
        if ledger is not None:
            ignore_in_git(self.state.parent, [LEDGERS, f"{SCRATCH}*"])
            # The salt keeps a state that was set aside from losing its ledger to a new one.
            name = f"{self.state.stem}.ids-{ledger.salt[:6]}-{secrets.token_hex(4)}.parquet"
            with atomic_path(self.state.with_name(name), self.state.name) as scratch:
                ledger.write(scratch)
                if "ledger" in source:
                    copy_permissions(self.state.with_name(source["ledger"]), scratch)
            monitor.history = replace(monitor.history, source=source | {"ledger": name})
        with atomic_path(self.state, self.state.name) as scratch:
            monitor.to_json(scratch)
        self.delete_old_ledgers(monitor)

    def delete_old_ledgers(self, monitor: Monitor) -> None:
        """Delete the ledgers that this state wrote, unless it or a copy beside it names them."""
        name = monitor.history.source.get("ledger", "")
        if name.rpartition(".ids-")[0] != self.state.stem:  # A copy still names its original's.
            return
        own = re.compile(rf"{re.escape(name.rpartition('-')[0])}-[0-9a-f]+\.parquet")
        files = [file for file in self.state.parent.iterdir() if file.is_file()]
        states = b"".join(map(_state_text, files))
        for file in files:
            is_spent = own.fullmatch(file.name) and file.name != name
            if is_spent and json.dumps(file.name).encode() not in states:
                file.unlink()

    def draw(self, monitor: Monitor) -> None:
        """Write the page, beside the state."""
        with output_path(self.state.with_suffix(".html"), tag=self.state.name) as scratch:
            monitor.to_html(scratch)


def _state_text(file: Path) -> bytes:
    """A state's content, under any name, such as monitor.json.bak. Of other files, nothing."""
    with suppress(FileNotFoundError, PermissionError), file.open("rb") as opened:
        if b'"format_version"' in (start := opened.read(100)):
            return start + opened.read()
    return b""


@contextmanager
def locked(state: Path) -> Iterator[MonitorStore]:
    """Wait for any other run on this state. The system frees the lock when its process dies."""
    if state.is_dir() or state.suffix.lower() == ".html":
        raise InputError(
            f"--state is '{state}', but must name a file such as monitor.json.",
            code="state_is_no_file",
        )
    store = MonitorStore(state.resolve())
    store.state.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(store.state.with_name(f".{store.state.name}.lock"))
    try:
        lock.acquire(timeout=WAIT_SECONDS)
    except Timeout:
        raise InputError(
            f"Another run has been using '{state}' for {WAIT_SECONDS // 60} minutes. "
            "Nothing was counted; try again when it has finished.",
            code="state_locked",
        ) from None
    try:
        for file in store.state.parent.glob(f"{SCRATCH}*"):
            if (name := SCRATCH_NAME.fullmatch(file.name)) and name["tag"] == store.state.name:
                file.unlink()
        yield store
    finally:
        lock.release()
