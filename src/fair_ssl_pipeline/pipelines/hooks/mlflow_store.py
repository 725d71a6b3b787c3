"""Open MLflow so that a killed first run, a dead server or a moved workspace does no harm."""

import logging
import os
import sqlite3
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

import mlflow
from filelock import FileLock
from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.pipeline import Pipeline
from kedro_mlflow.framework.hooks.mlflow_hook import mlflow_hook
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.db import utils as mlflow_db
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import NullPool, Pool, create_engine, event, inspect, text
from sqlalchemy.exc import SQLAlchemyError

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import (
    atomic_path,
    copy_permissions,
    git_pattern,
    ignore_in_git,
    scratch_beside,
)
from fair_ssl_pipeline.lifecycle.relocation import follow_move
from fair_ssl_pipeline.workspaces.folder import join_lock
from fair_ssl_pipeline.workspaces.loader import database_of, sqlite_uri

logger = logging.getLogger(__name__)

WAIT_SECONDS = 20  # for another program's transaction, as MLflow waits
# MLflow's own limits wait for minutes. These apply to first contact only, not to uploads.
_FIRST_CONTACT = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "6", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}


class TrackingHooks:
    """Runs around kedro-mlflow's own hook, which opens the store."""

    @hook_impl(wrapper=True)
    def after_context_created(self, context: KedroContext) -> Generator[None, Any, Any]:
        uri = context.config_loader["mlflow"]["server"]["mlflow_tracking_uri"]
        if database := database_of(uri):
            _prepare_database(database, context.project_path)
        elif uri.partition(":")[0].partition("+")[0] in DATABASE_ENGINES:
            _require_migrated(uri)
        mlflow_hook.run_id = None  # Scoring would open the last session's run again.
        with _first_contact(uri):
            result = yield
        self._uri = uri
        self._experiment = experiment = context.mlflow.tracking.experiment  # type: ignore[attr-defined]
        if database and database.is_relative_to(context.project_path):
            with _as_mlflows_fault(database):
                files = experiment.create_experiment_kwargs.artifact_location
                follow_move(database, files)
        return result

    @hook_impl(tryfirst=True)
    def before_pipeline_run(self, pipeline: Pipeline) -> None:
        if self._uri.startswith("http") and "fit_to_serve" in pipeline.all_outputs():
            _require_mlflow_3(self._uri, self._experiment.name)


def _require_mlflow_3(uri: str, experiment: str) -> None:
    """Ask for what registering needs, since a hosted server need not tell its version."""
    client = MlflowClient()
    found = client.get_experiment_by_name(experiment)
    try:
        client.search_logged_models([found.experiment_id] if found else [], max_results=1)
    except MlflowException as error:
        if error.error_code != "ENDPOINT_NOT_FOUND":
            raise
        raise InputError(
            "The MLflow server at {server} is older than version 3, and could not register the "
            "model. Nothing was trained. Upgrade it, or unset MLFLOW_TRACKING_URI to use the "
            "workspace's mlflow.db.",
            code="mlflow_server_too_old",
            server=_without_password(uri),
        ) from None


def _require_migrated(uri: str) -> None:
    """We cannot back up a database server."""
    name = f"the database at {_without_password(uri)}"
    with suppress(SQLAlchemyError):  # MLflow tries again, and has its own message.
        if is_outdated(uri, name):
            raise InputError(
                "MLflow {mlflow} must migrate {database}. Nothing was changed. Back it up and run "
                "`mlflow db upgrade`, or install the MLflow that wrote it.",
                code="database_needs_migration",
                mlflow=mlflow.__version__,
                database=name,
            )


@contextmanager
def _lock(path: Path, root: Path) -> Iterator[None]:
    with join_lock(root) if path.is_relative_to(root) else FileLock(f"{path}.lock"):
        yield


def _prepare_database(path: Path, root: Path) -> None:
    if not path.exists():
        with _lock(path, root):
            if not path.exists():
                _create_database(path)
    # MLflow takes an empty file for a new store, and would forget the champion without a word.
    elif path.stat().st_size == 0 and any(path.with_name("mlruns").glob("*")):
        raise MlflowException(f"{path} is empty") from sqlite3.DatabaseError("it is empty")
    # MLflow tries a file that it cannot open ten times, for minutes.
    with _as_mlflows_fault(path):
        with closing(sqlite3.connect(path, timeout=WAIT_SECONDS)) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master")
        migrate(path, _lock(path, root))


@contextmanager
def _as_mlflows_fault(path: Path) -> Iterator[None]:
    """Tell this database's errors from those of a table that the user reads from SQLite."""
    try:
        yield
    except (sqlite3.Error, SQLAlchemyError) as error:
        raise MlflowException(f"{path}: {error}") from error


def _create_database(path: Path) -> None:
    """MLflow builds its schema in many steps, and cannot resume after a kill between two."""

    def without_syncing(connection: sqlite3.Connection, _: Any) -> None:
        # Waiting for the disk after each step takes most of the time, and the file is only scratch.
        connection.execute("PRAGMA synchronous = OFF")

    event.listen(Pool, "connect", without_syncing)
    try:
        with atomic_path(path) as scratch:
            store = SqlAlchemyStore(sqlite_uri(scratch), (path.parent / "mlruns").as_uri())
            store.engine.dispose()
    finally:
        event.remove(Pool, "connect", without_syncing)


@contextmanager
def _first_contact(uri: str) -> Iterator[None]:
    limits = {name: value for name, value in _FIRST_CONTACT.items() if name not in os.environ}
    was_unset = {"MLFLOW_TRACKING_URI"} if not os.environ.get("MLFLOW_TRACKING_URI") else set()
    os.environ.update(limits)
    try:
        yield
    except MlflowException as error:
        if not uri.startswith("http"):
            raise
        raise InputError(
            "The MLflow server at {server} is down or refuses this client. Nothing was changed. "
            "Start it, correct MLFLOW_TRACKING_URI, or unset that to use the workspace's "
            "mlflow.db.",
            code="mlflow_server_down",
            server=_without_password(uri),
        ) from error
    finally:
        # MLflow exports its URI, which would send a notebook's next workspace to this store.
        for name in limits.keys() | was_unset:
            os.environ.pop(name, None)


def _without_password(uri: str) -> str:
    scheme, _, rest = uri.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}"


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
            "A newer MLflow than the installed {mlflow} wrote {database}. Nothing was changed. "
            "Upgrade MLflow, or restore the backup from before that migration.",
            code="database_too_new",
            mlflow=mlflow.__version__,
            database=name,
        )
    return revision in _revisions()[1:]


def migrate(path: Path, lock: AbstractContextManager[object]) -> None:
    """Bring an SQLite store to the installed MLflow's schema, whole or not at all.

    MLflow itself would do it in place, in any command, with no backup.
    """
    if not is_outdated(sqlite_uri(path), path):
        return
    if not all(os.access(each, os.W_OK) for each in (path, path.parent)):
        raise InputError(
            "MLflow {mlflow} must migrate {database}, which is read-only. Run `fair-ssl status` "
            "once as a user who may write to it, or install the MLflow that wrote it.",
            code="migration_read_only",
            mlflow=mlflow.__version__,
            database=path,
        )
    with ExitStack() as stack:
        try:
            stack.enter_context(lock)
        except InputError as error:
            raise InputError(
                "MLflow {mlflow} must migrate {database}, but cannot now. {cause}",
                code="migration_locked",
                mlflow=mlflow.__version__,
                database=path,
                cause=error,
            ) from None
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
