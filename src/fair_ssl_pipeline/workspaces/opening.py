"""Open a workspace for a command that is not `kedro run`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import mlflow
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
from kedro.utils import find_kedro_project

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.lifecycle.config import GateSettings
from fair_ssl_pipeline.lifecycle.pruning import TrackingStore
from fair_ssl_pipeline.lifecycle.registry import ChampionFiles, Registry
from fair_ssl_pipeline.workspaces.folder import workspace_lock
from fair_ssl_pipeline.workspaces.loader import database_of


def find_root(folder: Path) -> Path:
    """The workspace that holds this folder."""
    root = find_kedro_project(folder)
    if root is None:
        raise InputError(
            f"{folder} is not in a workspace. Run this where you run `kedro run`.",
            code="not_a_workspace",
        )
    return root


@contextmanager
def open_store(folder: Path, *, lock: bool = True) -> Iterator[TrackingStore]:
    """Open MLflow exactly as a run does, with the workspace's settings, hooks and lock."""
    root = find_root(folder).resolve()
    bootstrap_project(root)
    with workspace_lock(root) if lock else nullcontext(), KedroSession.create(root) as session:
        context: Any = cast(KedroSession, session).load_context()
        gate = GateSettings.model_validate(context.config_loader["parameters"].get("register", {}))
        database = database_of(context.mlflow.server.mlflow_tracking_uri)
        experiment = context.mlflow.tracking.experiment
        yield TrackingStore(
            Registry(gate.name, ChampionFiles(context.catalog) if lock else None),
            mlflow.set_experiment(experiment.name),
            root,
            is_shared=not (database and database.is_relative_to(root)),
            files=experiment.create_experiment_kwargs.artifact_location,
        )


@contextmanager
def open_registry(folder: Path) -> Iterator[Registry]:
    """The workspace's model in the registry, under the lock."""
    with open_store(folder) as store:
        yield store.registry
