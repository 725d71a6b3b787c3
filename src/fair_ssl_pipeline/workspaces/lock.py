"""One writing command at a time in a workspace. Scoring only reads it, and takes no lock."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import SCRATCH, SCRATCH_NAME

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


def _clear_leftovers(root: Path) -> None:
    """Delete the scratch files of a killed run. One with a tag may be in use without the lock."""
    for file in [*root.glob(f"{SCRATCH}*"), *root.glob(f"data/**/{SCRATCH}*")]:
        if (name := SCRATCH_NAME.fullmatch(file.name)) and file.is_file():
            with suppress(FileNotFoundError):  # The command that was using it has just ended.
                if not name["tag"] or time.time() - file.stat().st_mtime > _ABANDONED_SECONDS:
                    file.unlink()
