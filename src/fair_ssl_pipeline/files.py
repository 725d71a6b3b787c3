"""Write files so that nothing is lost: not in a crash, and not what a person saved in their place.

`atomic_path` is for a file that the caller names or that we read back, such as a state.
`output_path` is for a file that a command writes again on each run.
"""

import hashlib
import logging
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

logger = logging.getLogger(__name__)

SCRATCH = ".partial-"
KEPT = "kept"  # the folder, beside an output, for the files that stood in its way
# In each folder of outputs: one line for each file that we wrote, with its SHA-256 and its name.
CHECKSUMS = ".fair-ssl-checksums"


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block ends without an error.

    The new file has the old one's permissions, and a symbolic link stays a link. The scratch file
    keeps the suffix, because many writers choose their format by it.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f"{SCRATCH}{uuid.uuid4().hex[:12]}{Path(path).suffix}")
    try:
        if target.exists():  # It may be private, so its successor is private while it is written.
            scratch.touch(0o600)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            copy_permissions(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode and the access list, and the group and owner as far as the system allows."""
    if hasattr(os, "chown"):
        status = source.stat()
        with suppress(PermissionError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    written = destination.stat()
    shutil.copystat(source, destination)
    os.utime(destination, ns=(written.st_atime_ns, written.st_mtime_ns))


@contextmanager
def output_path(
    path: str | os.PathLike[str], is_ours: Callable[[Path], bool] | None = None
) -> Iterator[Path]:
    """`atomic_path`, which first keeps a copy of any file at `path` that is not as we wrote it.

    The folder's checksums tell. A format that nobody edits by hand may tell by `is_ours` instead.
    """
    target = Path(path)
    with atomic_path(target) as scratch:
        yield scratch
        if target.is_file() and not (is_ours or is_as_written)(target):
            keep_copy(target)
        if is_ours is None:
            _record(_checksum_line(scratch, target.name), target.with_name(CHECKSUMS))


def remove_output(path: Path, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Take away an output that no longer applies. As in `output_path`, a person's file is kept."""
    if path.is_file():
        if not (is_ours or is_as_written)(path):
            keep_copy(path)
        path.unlink()


def is_as_written(path: Path) -> bool:
    """Whether `output_path` wrote this content under this name."""
    return _checksum_line(path, path.name) in _lines(path.with_name(CHECKSUMS))


def keep_copy(path: Path) -> Path:
    """Copy a file into the folder `kept` beside it, under a name that is free, and say so."""
    names = (path.parent / KEPT / f"{path.stem}-{number}{path.suffix}" for number in count(1))
    copy = next(name for name in names if not name.exists())
    with atomic_path(copy) as scratch:
        scratch.touch(0o600)
        shutil.copyfile(path, scratch)
    copy_permissions(path, copy)
    logger.warning("Warning: %s may hold your own work, so it is kept as %s.", path.name, copy)
    return copy


def _checksum_line(file: Path, name: str) -> bytes:
    with file.open("rb") as content:
        return os.fsencode(f"{hashlib.file_digest(content, 'sha256').hexdigest()}  {name}")


def _lines(checksums: Path) -> list[bytes]:
    return checksums.read_bytes().splitlines() if checksums.exists() else []


def _record(line: bytes, checksums: Path) -> None:
    """Lines are only appended, so a crash or a second writer cannot lose one.

    Each starts with its line break, which also ends a line that a full disk cut short.
    """
    if line not in _lines(checksums):
        with checksums.open("ab") as file:
            file.write(b"\n" + line)
