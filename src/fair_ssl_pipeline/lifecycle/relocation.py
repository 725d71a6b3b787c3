"""Point MLflow at a moved workspace's files. This is the only code that knows MLflow's tables.

MLflow stores absolute paths, and has no call that changes one. A relative path would be read
from the working directory, and a scheme of our own would fail wherever this package is absent.
"""

import logging
import os
import sqlite3
from contextlib import closing
from pathlib import Path, PurePosixPath

import mlflow
from mlflow.entities import ViewType
from mlflow.utils.file_utils import local_file_uri_to_path

from fair_ssl_pipeline.errors import InputError

logger = logging.getLogger(__name__)

_KNOWN_MAJOR = "3"  # the MLflow whose tables these are
_ABSOLUTE_PATHS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
# Moves that a read-only database could not be told of: the stored folder, and where it is now.
_unrecorded: dict[str, str] = {}


def relocated(uri: str) -> str:
    """Where a file that MLflow stored as `uri` is now."""
    for stored, configured in _unrecorded.items():
        if uri.startswith(f"{stored}/"):
            return configured + uri.removeprefix(stored)
    return uri


def follow_move(database: Path, configured: str | None) -> None:
    """Rewrite the stored paths if the workspace's files are now at `configured`."""
    _unrecorded.clear()
    if not (configured and configured.startswith("file:")):
        return
    # Every experiment, since the champion's may have had another name than today's.
    experiments = mlflow.search_experiments(ViewType.ALL)
    for stored in {each.artifact_location for each in experiments} - {configured}:
        if (
            stored.startswith("file:")
            and PurePosixPath(stored).name == PurePosixPath(configured).name
        ):
            _follow(database, stored, configured)


def _follow(database: Path, stored: str, configured: str) -> None:
    old, new = (Path(local_file_uri_to_path(uri)) for uri in (stored, configured))
    # When only the setting changed, the files are still in the old place.
    if old == new or (old.exists() and not new.exists()):
        return
    # SQLite also needs the folder, for its journal.
    if not all(os.access(path, os.W_OK) for path in (database, database.parent)):
        _unrecorded[stored] = configured
        return
    with closing(sqlite3.connect(database)) as connection, connection:
        if not _is_known(connection):
            raise InputError(
                "The workspace has moved from {folder}, and this release cannot repair the paths "
                "that MLflow {mlflow} stored. Nothing was changed. Move it back, or upgrade "
                "fair-ssl-pipeline.",
                code="cannot_follow_move",
                folder=old.parent,
                mlflow=mlflow.__version__,
            )
        for table, column in _ABSOLUTE_PATHS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE instr({column} || '/', :old || '/') = 1",
                {"old": stored, "new": configured},
            )
    logger.info("The workspace has moved. MLflow now finds its files in %s.", new)


def _is_known(connection: sqlite3.Connection) -> bool:
    query = "SELECT 1 FROM pragma_table_info(?) WHERE name = ?"
    has_columns = all(connection.execute(query, place).fetchone() for place in _ABSOLUTE_PATHS)
    return has_columns and mlflow.__version__.partition(".")[0] == _KNOWN_MAJOR
