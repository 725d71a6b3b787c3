"""Run the real command line in a process of its own, without paying for the imports each time."""

import ctypes
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from serving.desk import blank_plots


class Ended(NamedTuple):
    code: int
    output: str


def command(root, *words, before=None, env=None):
    """Run `kedro ...` or `fair-ssl ...` in `root`. The child first calls `before`."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["serving.warm"])
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        child = context.Process(target=_main, args=(root, words, before, env or {}, log))
        with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
            child.start()
        child.join(600)
        child.kill()
        return Ended(child.exitcode, log.read_text())


def _main(root, words, before, env, log):
    from kedro.framework.cli import main as kedro

    from fair_ssl_pipeline.commands.main import main as fair_ssl

    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.chdir(root)
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_ID", "MLFLOW_RUN_ID"):
        os.environ.pop(name, None)
    os.environ.update(env)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    sys.argv = list(words)
    if before:
        before()
    with blank_plots():
        {"kedro": kedro, "fair-ssl": fair_ssl}[words[0]]()


def at_write(number, action, journal=None):
    """Call `action` just before the process's n-th durable write: a commit or a file's rename.

    With `number` None, call it before each one.
    """
    from sqlalchemy import Engine, event

    writes, statements = [], []

    def reached(what):
        writes.append(what)
        if journal:
            with Path(journal).open("a") as file:
                print(what, file=file)
        if number in (None, len(writes)):
            action()

    @event.listens_for(Engine, "before_cursor_execute")
    def note(connection, cursor, statement, *_):
        if statement.startswith(("INSERT", "UPDATE", "DELETE")):
            statements.append(" ".join(statement.split()[:3]))

    @event.listens_for(Engine, "commit")
    def commit(connection):
        if statements:
            reached(statements[-1])
            statements.clear()

    def audit(name, arguments):
        if name == "os.rename" and Path(arguments[0]).name.startswith(".partial-"):
            reached(Path(arguments[1]).name)

    sys.addaudithook(audit)


def snapshot(root, folder, *patterns):
    """Copy what `kill -9` would leave of these files to the next numbered folder."""
    image = folder / str(len(list(folder.iterdir())))
    for file in [file for pattern in patterns for file in root.glob(pattern)]:
        (image / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, image / file.relative_to(root))


def send(number):
    os.kill(os.getpid(), number)


def fill_disk():
    raise OSError(28, "No space left on device")


def obey_permissions():
    """Give up root's power to write anywhere."""
    if os.geteuid() == 0:
        header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, sets) == 0


def write_as_windows_does():
    sys.stdout.reconfigure(encoding="cp1252", errors="strict")
