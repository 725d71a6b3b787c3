"""Migrate MLflow's database after a backup. MLflow itself would do it in place, in any command."""

import logging
import os
import sqlite3
from contextlib import AbstractContextManager, ExitStack, closing
from datetime import datetime
from functools import cache
from pathlib import Path

import mlflow
from mlflow.store.db import utils as mlflow_db
from sqlalchemy import NullPool, create_engine, inspect, text

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import (
    atomic_path,
    copy_permissions,
    git_pattern,
    ignore_in_git,
    scratch_beside,
)
from fair_ssl_pipeline.workspaces.loader import sqlite_uri

logger = logging.getLogger(__name__)

WAIT_SECONDS = 20  # for another program's transaction, as MLflow waits


@cache
def _revisions() -> list[str]:
    """The schemas that the installed MLflow knows, newest first."""
    scripts = mlflow_db.ScriptDirectory.from_config(mlflow_db._get_alembic_config(""))
    return [script.revision for script in scripts.walk_revisions()]


def is_outdated(uri: str, name: object) -> bool:
    """Whether an older MLflow wrote this database. One that a newer MLflow wrote is refused."""
    with create_engine(uri, poolclass=NullPool).connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return False
        revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision and revision not in _revisions():
        raise InputError(
            f"A newer MLflow than the installed {mlflow.__version__} wrote {name}. Nothing was "
            "changed. Upgrade MLflow, or restore the backup from before that migration."
        )
    return revision in _revisions()[1:]


def migrate(path: Path, lock: AbstractContextManager[object]) -> None:
    """Bring an SQLite store to the installed MLflow's schema, whole or not at all."""
    if not is_outdated(sqlite_uri(path), path):
        return
    need = f"MLflow {mlflow.__version__} must migrate {path}"
    if not all(os.access(each, os.W_OK) for each in (path, path.parent)):
        raise InputError(
            f"{need}, which is read-only. Run `fair-ssl status` once as a user who may write to "
            "it, or install the MLflow that wrote it."
        )
    with ExitStack() as stack:
        try:
            stack.enter_context(lock)
        except InputError as error:
            raise InputError(f"{need}, but cannot now. {error}") from None
        if is_outdated(sqlite_uri(path), path):
            backup = _migrate_a_copy(path)
            logger.warning(
                "Migrated %s for MLflow %s. An older MLflow can open only its backup, %s.",
                *(path, mlflow.__version__, backup.name),
            )


def _migrate_a_copy(path: Path) -> Path:
    """Return the backup."""
    backup = path.with_name(f"{path.name}.before-{datetime.now():%Y%m%d-%H%M%S}")
    ignore_in_git(path.parent, [f"{git_pattern(path.name)}*"])
    trial = scratch_beside(path)
    try:
        trial.touch(0o600)
        with closing(sqlite3.connect(path, timeout=WAIT_SECONDS)) as database:
            # Until it closes: what another program wrote after the copy would be lost.
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            _copy(database, trial)
            mlflow_db._upgrade_db(create_engine(sqlite_uri(trial), poolclass=NullPool))
            with atomic_path(backup) as scratch:
                scratch.touch(0o600)
                _copy(database, scratch)
            copy_permissions(path, backup)
            # One transaction. Unlike a rename, it is safe while `mlflow ui` has the file open.
            with closing(sqlite3.connect(trial)) as migrated:
                migrated.backup(database)
    finally:
        trial.unlink(missing_ok=True)
    return backup


def _copy(database: sqlite3.Connection, path: Path) -> None:
    with closing(sqlite3.connect(path)) as copy:
        database.backup(copy)
