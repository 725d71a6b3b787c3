"""A workspace's folder: lock it, and keep its rows and credentials out of git.

One command at a time may write to it. Scoring only reads, and takes no lock.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import CHECKSUMS, SCRATCH, SCRATCH_NAME, git_pattern, ignore_in_git

LEDGERS = "*.ids-*.parquet"
PRIVATE = (
    *("conf/local/", "/conf/**/credentials*", "/conf-before-*/", "/data/", "/.viz/"),
    *("/mlflow.db*", "/mlartifacts/", "/mlruns/", LEDGERS, f"{SCRATCH}*", CHECKSUMS),
)
# Only for a folder that `init` starts: in any other, they would hide the user's own files.
TABLES = tuple(
    f"*.{suffix}"
    for suffix in ("csv", "tsv", "xlsx", "xls", "parquet", "sav", "dta", "sas7bdat", "gz", "zip")
)
_ABANDONED_SECONDS = 24 * 3600  # longer than any command that writes without the lock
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
            "Nothing was changed; try again when it has finished.",
            code="workspace_locked",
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


def ignore_private(root: Path, *tables: str | Path | None) -> None:
    """Add the lines that .gitignore lacks, with one for each of `tables` in the workspace."""
    root, patterns = root.resolve(), list(PRIVATE)
    file = root / ".gitignore"
    present = file.read_text("utf-8", "replace").splitlines() if file.exists() else []
    for table in (root / Path(each).expanduser() for each in tables if each):
        # A link may be in the workspace, or the file that it leads to.
        for path in {table.parent.resolve() / table.name, table.resolve()}:
            is_covered = root / "data" in path.parents or f"*{path.suffix}" in present
            if root in path.parents and not is_covered:
                patterns.append(git_pattern(path.relative_to(root).as_posix()))
    ignore_in_git(root, dict.fromkeys(patterns))
