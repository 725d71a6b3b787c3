"""Write files so that nothing is lost: not in a crash, and not what a person saved in their place.

`atomic_path` is for a file that the caller names or that we read back, such as a state.
`output_path` is for a file that a command writes again on each run.
"""

import hashlib
import logging
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import count
from pathlib import Path

logger = logging.getLogger(__name__)

SCRATCH = ".partial-"
# SQLite adds the last part, for the files beside a database.
SCRATCH_NAME = re.compile(
    rf"{re.escape(SCRATCH)}(?:(?P<tag>.+)-)?[0-9a-f]{{12}}(\.[^.]+?)?(-journal|-wal|-shm)?"
)
KEPT = "kept"  # the folder, beside an output, for the files that stood in its way
# In each folder of outputs: one line for each file that we wrote, with its SHA-256 and its name.
CHECKSUMS = ".fair-ssl-checksums"

_kept: ContextVar[list[Path] | None] = ContextVar("kept", default=None)


@contextmanager
def atomic_path(path: str | os.PathLike[str], tag: str = "") -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block ends without an error.

    The new file has the old one's permissions, and a symbolic link stays a link. The scratch file
    keeps the suffix, because many writers choose their format by it. A writer without the
    workspace's lock gives a `tag`, so that a run that starts meanwhile leaves its scratch alone.
    """
    if SCRATCH_NAME.fullmatch(Path(path).name):  # An outer block will put it in place.
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_beside(target.with_name(Path(path).name), tag)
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


def scratch_beside(path: Path, tag: str = "") -> Path:
    """A free name that matches `SCRATCH_NAME`."""
    prefix = f"{SCRATCH}{tag}-" if tag else SCRATCH
    return path.with_name(f"{prefix}{uuid.uuid4().hex[:12]}{path.suffix}")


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
    path: str | os.PathLike[str], is_ours: Callable[[Path], bool] | None = None, tag: str = ""
) -> Iterator[Path]:
    """`atomic_path`, which first keeps a copy of any file at `path` that is not as we wrote it.

    The folder's checksums tell. A format that nobody edits by hand may tell by `is_ours` instead.
    """
    target = Path(path)
    with atomic_path(target, tag) as scratch:
        yield scratch
        if is_ours is None:  # First, so that a file with the very same content needs no copy.
            _add_lines(target.with_name(CHECKSUMS), [_checksum_line(scratch, target.name)])
        if target.is_file() and not (is_ours or is_as_written)(target):
            keep_copy(target)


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
    ignore_in_git(path.parent, [f"/{KEPT}/"])
    with atomic_path(copy, KEPT) as scratch:
        scratch.touch(0o600)
        shutil.copyfile(path, scratch)
    copy_permissions(path, copy)
    if (gathered := _kept.get()) is None:
        logger.warning("%s", _about_kept([copy]))
    else:
        gathered.append(copy)
    return copy


@contextmanager
def reporting_kept(say: Callable[[str], object]) -> Iterator[None]:
    """Name all the copies that the block keeps in one message, when it ends."""
    token = _kept.set(copies := list[Path]())
    try:
        yield
    finally:
        _kept.reset(token)
        if copies:
            say(_about_kept(copies))


def _about_kept(copies: list[Path]) -> str:
    places = (
        f"{', '.join(copy.name for copy in copies if copy.parent == folder)} in {folder}"
        for folder in dict.fromkeys(copy.parent for copy in copies)
    )
    return f"Warning: files that may hold your own work were kept: {'; '.join(places)}."


def git_pattern(relative: str) -> str:
    """The line of a .gitignore that matches this path below it, and no other."""
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[]| $", r"\\\g<0>", relative))


def ignore_in_git(folder: Path, patterns: Iterable[str]) -> None:
    """Add the patterns that the folder's .gitignore lacks, unless the folder is read-only."""
    try:
        _add_lines(folder / ".gitignore", map(os.fsencode, patterns))
    except OSError:
        if os.access(folder, os.W_OK):
            raise


def _checksum_line(file: Path, name: str) -> bytes:
    with file.open("rb") as content:
        return os.fsencode(f"{hashlib.file_digest(content, 'sha256').hexdigest()}  {name}")


def _lines(file: Path) -> list[bytes]:
    return file.read_bytes().splitlines() if file.exists() else []


def _add_lines(file: Path, lines: Iterable[bytes]) -> None:
    """Lines are appended, so a crash or a second writer cannot lose one."""
    content = file.read_bytes() if file.exists() else b""
    present = set(content.splitlines())
    if not (added := b"".join(line + b"\n" for line in lines if line not in present)):
        return
    if content and not content.endswith(b"\n"):
        added = b"\n" + added
    try:
        with file.open("ab") as opened:
            opened.write(added)
    except PermissionError:  # In a shared folder, the file may be a colleague's.
        with atomic_path(file, "lines") as scratch:
            scratch.write_bytes(content + added)
