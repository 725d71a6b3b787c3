"""Open MLflow so that a killed first run, a dead server or a moved workspace does no harm."""

import os
import sqlite3
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import Pool, event, make_url

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path
from fair_ssl_pipeline.serving.relocation import follow_move

# MLflow's own limits wait for minutes. These apply to first contact only, not to uploads.
_FIRST_CONTACT = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "6", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}


class TrackingHooks:
    """Runs around kedro-mlflow's own hook, which opens the store."""

    @hook_impl(wrapper=True)
    def after_context_created(self, context: KedroContext) -> Generator[None, Any, Any]:
        uri = context.config_loader["mlflow"]["server"]["mlflow_tracking_uri"]
        database = Path(make_url(uri).database or "") if uri.startswith("sqlite:///") else None
        if database and not database.exists():
            _create_database(database)
        with _first_contact(uri):
            result = yield
        if database and database.resolve().is_relative_to(context.project_path):
            experiment = context.mlflow.tracking.experiment  # type: ignore[attr-defined]
            follow_move(
                database, experiment.name, experiment.create_experiment_kwargs.artifact_location
            )
        return result


def _create_database(path: Path) -> None:
    """MLflow builds its schema in many steps, and cannot resume after a kill between two."""

    def without_syncing(connection: sqlite3.Connection, _: Any) -> None:
        # Waiting for the disk after each step takes most of the time, and the file is only scratch.
        connection.execute("PRAGMA synchronous = OFF")

    event.listen(Pool, "connect", without_syncing)
    try:
        with atomic_path(path) as scratch:
            store = SqlAlchemyStore(f"sqlite:///{scratch.as_posix()}", str(path.parent / "mlruns"))
            store.engine.dispose()
    finally:
        event.remove(Pool, "connect", without_syncing)


@contextmanager
def _first_contact(uri: str) -> Iterator[None]:
    limits = {name: value for name, value in _FIRST_CONTACT.items() if name not in os.environ}
    os.environ.update(limits)
    try:
        yield
    except MlflowException as error:
        if not uri.startswith("http"):
            raise
        raise InputError(
            f"The MLflow server at {_without_password(uri)} is down or refuses this client. "
            "Nothing was changed. Start it, correct MLFLOW_TRACKING_URI, or unset that to use "
            "the workspace's mlflow.db."
        ) from error
    finally:
        for name in limits:
            del os.environ[name]


def _without_password(uri: str) -> str:
    scheme, _, rest = uri.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}"
