"""Open a workspace for a command that is not `kedro run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
from kedro.utils import find_kedro_project

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.serving.registry import Registry
from fair_ssl_pipeline.workspaces.lock import workspace_lock


def find_root(folder: Path) -> Path:
    """The workspace that holds this folder."""
    root = find_kedro_project(folder)
    if root is None:
        raise InputError(f"{folder} is not in a workspace. Run this where you run `kedro run`.")
    return root


@contextmanager
def open_registry(folder: Path) -> Iterator[Registry]:
    """Open MLflow exactly as a run does, with the workspace's settings, hooks and lock."""
    root = find_root(folder)
    bootstrap_project(root)
    with workspace_lock(root), KedroSession.create(root) as session:
        cast(KedroSession, session).load_context()
        yield Registry()
