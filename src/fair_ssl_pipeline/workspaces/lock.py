"""One writing command at a time in a workspace. Scoring only reads it, and takes no lock."""

import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from fair_ssl_pipeline.errors import InputError

_SCRATCH = ".partial-"
_ABANDONED_SECONDS = 24 * 3600
_holders: dict[Path, int] = {}  # the thread of this process that holds each workspace


@contextmanager
def workspace_lock(root: Path) -> Iterator[None]:
    """Hold the workspace, or refuse at once. The system frees the lock when its process dies."""
    root = root.resolve()
    lock = FileLock(root / "data" / ".run.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another run is using {root}, and a workspace takes one at a time. "
            "Nothing was changed; try again when it has finished."
        ) from None
    try:
        _holders[root] = threading.get_ident()
        _clear_leftovers(root)
        yield
    finally:
        _holders.pop(root, None)
        lock.release()


def join_lock(root: Path) -> AbstractContextManager[None]:
    """As `workspace_lock`, but do nothing where the caller holds it already."""
    is_held = _holders.get(root.resolve()) == threading.get_ident()
    return nullcontext() if is_held else workspace_lock(root)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Where a command without the lock may write: a run that starts meanwhile leaves it alone."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=parent) as name:
        yield Path(name)


def _clear_leftovers(root: Path) -> None:
    """A scratch file is what a killed run left behind. A scratch folder may be in use."""
    for leftover in [*root.glob(f"{_SCRATCH}*"), *root.glob(f"data/**/{_SCRATCH}*")]:
        try:
            if leftover.is_dir():
                if time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                    shutil.rmtree(leftover)
            elif not leftover.parent.name.startswith(_SCRATCH):
                leftover.unlink()
        except FileNotFoundError:  # The command that was using it has just ended.
            continue
