"""Where a dataset's files lie: on any of fsspec's file systems, with or without versions."""

import logging
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import fsspec
from kedro.io import AbstractVersionedDataset, DatasetError, Version
from kedro.io.core import get_protocol_and_path

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import CHECKSUMS, KEPT, reporting_kept, scratch_beside

logger = logging.getLogger(__name__)


class FileDataset(AbstractVersionedDataset):
    """Kedro's versioned dataset, with the arguments of its own file datasets.

    Those write in place, so a killed run would leave half a file. A subclass of this one supplies
    `read` and `write`, which see only local paths and write through `files.output_path`.
    """

    is_folder: ClassVar[bool] = False

    def __init__(
        self,
        filepath: str | os.PathLike[str],
        metadata: dict[str, Any] | None = None,
        version: Version | None = None,
        credentials: dict[str, Any] | None = None,
        fs_args: dict[str, Any] | None = None,
    ) -> None:
        self.metadata = metadata
        protocol, path = get_protocol_and_path(filepath, version)
        self._fs, self._mirror = fsspec.filesystem("file"), None
        if protocol != "file":
            self._fs, path = fsspec.url_to_fs(filepath, **(credentials or {}), **(fs_args or {}))
            self._mirror = _Mirror(self._fs)
        super().__init__(PurePosixPath(path), version, self._fs.exists, self._fs.glob)

    def read(self, path: Path) -> Any:
        """The data at this local path. By default, that is the path itself."""
        return path

    def write(self, data: Any, path: Path) -> None:
        """Put the data at this local path, whole or not at all."""
        raise DatasetError(f"{self.location} is read-only.")

    @property
    def path(self) -> Path:
        """The file that a load reads. Of a remote one, a local copy."""
        path = self._get_load_path()
        return self._mirror.pull(path) if self._mirror else Path(path)

    @property
    def is_remote(self) -> bool:
        """Whether the files lie on another file system than this machine's."""
        return self._mirror is not None

    @property
    def location(self) -> str:
        """Where the files lie, for a message. It holds no credential."""
        path = self._get_load_path() if self._version and self.exists() else self._filepath
        return self._fs.unstrip_protocol(str(path)) if self._mirror else str(Path(path))

    def load(self) -> Any:
        return self.read(self.path)

    def save(self, data: Any) -> None:
        with self._place_to_save() as path:
            self.write(data, path)
            if self._version and not _files(path):
                # Without a file this version would not count, and the one before it would load.
                marker = path / ".empty" if self.is_folder else path
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()

    @contextmanager
    def _place_to_save(self) -> Iterator[Path]:
        path = self._filepath
        if version := self.resolve_save_version():
            if self._fs.isfile(str(path)):
                raise InputError(
                    "{path} is from before its catalog entry was versioned, and its versions need "
                    "a folder of that name. Move it away, and run again.",
                    code="file_in_place_of_versions",
                    path=self.location,
                )
            # Kedro's `_get_save_path` allows one save a run, and the gate amends the report.
            path = self._get_versioned_path(version)
        if self._mirror is None:
            yield Path(path)
        else:
            with self._mirror.editing(path) as copy:
                yield copy

    def _exists(self) -> bool:
        path = str(self._get_load_path())
        if not self._fs.exists(path):
            return False
        return self.is_folder or not self._version or self._fs.size(path) > 0

    def _describe(self) -> dict[str, Any]:
        path = str(self._filepath)
        return {
            "filepath": self._fs.unstrip_protocol(path) if self._mirror else path,
            "version": self._version,
        }


class _Mirror:
    """Private local copies of remote files, which go when the dataset does."""

    def __init__(self, fs: fsspec.AbstractFileSystem) -> None:
        self._fs, self._folder = fs, Path(tempfile.mkdtemp(prefix="fair-ssl-"))
        self._root = fs.root_marker
        self._pulled: dict[Path, Any] = {}  # each copy, with the listing of its original
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def pull(self, remote: PurePosixPath) -> Path:
        """Bring the copy of a file or a folder up to date."""
        self._fs.invalidate_cache()
        found = self._fs.find(str(remote), detail=True)
        listings = {self._local(name): listing for name, listing in found.items()}
        for gone in _files(self._local(remote)).keys() - listings.keys():
            gone.unlink()
        for name, (copy, listing) in zip(found, listings.items(), strict=True):
            if listing["type"] == "file" and self._pulled.get(copy) != listing:
                copy.parent.mkdir(parents=True, exist_ok=True)
                self._fs.get_file(name, str(copy))
                self._pulled[copy] = listing
        return self._local(remote)

    @contextmanager
    def editing(self, remote: PurePosixPath) -> Iterator[Path]:
        """Yield the copy. If the block ends well, do to the originals what it did to the copies."""
        for beside in (CHECKSUMS, KEPT):
            self.pull(remote.with_name(beside))
        copy, before = self.pull(remote), _files(self._folder)
        self._pulled.clear()
        with reporting_kept(self._warn):
            yield copy
        after = _files(self._folder)
        changed = [file for file in after if after[file] != before.get(file)]
        # A person's file is safe, and ours is known as ours, before anything is replaced.
        for file in sorted(changed, key=lambda f: (f.parent.name != KEPT, f.name != CHECKSUMS)):
            if file.name != ".gitignore":
                self._push(file)
        for file in before.keys() - after.keys():
            self._fs.rm_file(self._remote(file))

    def _push(self, file: Path) -> None:
        scratch = self._remote(scratch_beside(file))
        self._fs.makedirs(self._remote(file.parent), exist_ok=True)
        try:
            self._fs.put_file(str(file), scratch)
            self._fs.mv(scratch, self._remote(file))
        finally:
            if self._fs.exists(scratch):
                self._fs.rm_file(scratch)

    def _warn(self, message: str) -> None:
        url = self._fs.unstrip_protocol(self._root)
        logger.warning("%s", message.replace(f"{self._folder}{os.sep}", url))

    def _local(self, remote: object) -> Path:
        return self._folder / str(remote).lstrip("/")

    def _remote(self, local: Path) -> str:
        return self._root + local.relative_to(self._folder).as_posix()


def _files(path: Path) -> dict[Path, tuple[int, int, int]]:
    """The files at or below a path, each with a stamp that changes when it does."""
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    return {file: stamp(file) for file in files}


def stamp(file: Path) -> tuple[int, int, int]:
    """What tells a file from the one that replaces it."""
    status = file.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
