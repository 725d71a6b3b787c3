"""Find the public benchmark files, and download those that are missing."""

import hashlib
import io
import logging
import os
import urllib.request
import zipfile
import zlib
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class PublicFile:
    """A published file. `members` is the way to it through nested zip archives."""

    name: str
    url: str
    sha256: str
    members: tuple[str, ...] = ()


def data_folder(root: Path = Path()) -> Path:
    """The folder that holds the public files."""
    return Path(os.environ.get("FAIR_SSL_DATA_DIR") or root / "data" / "01_raw")


def fetch(file: PublicFile, folder: Path) -> Path:
    """Return the file's path. One that is already in the folder is taken as it is."""
    path = folder / file.name
    if path.exists():
        return path
    by_hand = (
        f"Get {file.name!r} from {file.url} and put it in {folder.absolute()}, "
        "or set FAIR_SSL_DATA_DIR to a folder that holds it."
    )
    logger.info("Downloading %s", file.url)
    try:
        with urllib.request.urlopen(file.url, timeout=TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, HTTPException) as error:
        raise InputError(f"The download failed ({error}). {by_hand}") from error
    try:
        for member in file.members:
            content = zipfile.ZipFile(io.BytesIO(content)).read(member)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise InputError(f"The download is damaged ({error}). {by_hand}") from error
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise InputError(f"The download is damaged (its checksum is wrong). {by_hand}")
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
    return path
