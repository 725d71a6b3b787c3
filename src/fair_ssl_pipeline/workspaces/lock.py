"""One command at a time in a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fair_ssl_pipeline.errors import InputError


@contextmanager
def workspace_lock(root: Path) -> Iterator[None]:
    """Hold the workspace, or refuse at once. The system frees the lock when its process dies."""
    lock = FileLock(root / "data" / ".run.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"Another run is using {root}, and a workspace takes one at a time. "
            "Nothing was changed; try again when it has finished."
        ) from None
    try:
        # Nobody else is writing now, so a scratch file is what a killed run left behind.
        for leftover in [*root.glob(".partial-*"), *root.glob("data/**/.partial-*")]:
            if leftover.is_file():
                leftover.unlink()
        yield
    finally:
        lock.release()
