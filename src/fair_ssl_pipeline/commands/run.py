"""Kedro's own `run`, under the workspace lock, with short refusals and documented exit codes."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import click
import mlflow
from kedro.framework.cli.project import run as kedro_run
from kedro.framework.cli.utils import CONTEXT_SETTINGS
from kedro.framework.project import pipelines
from sqlalchemy import Pool, event

from fair_ssl_pipeline.commands.exits import NO_FIT_MODEL, short_errors, stop
from fair_ssl_pipeline.errors import require_choice
from fair_ssl_pipeline.workspaces.lock import workspace_lock


@click.group(context_settings=CONTEXT_SETTINGS, name="fair-ssl-pipeline")
def cli() -> None:
    """Commands of this project."""


@cli.command(params=kedro_run.params, help=kedro_run.help)
@click.pass_context
def run(context: click.Context, **options: Any) -> None:
    if options["pipeline"] and not options["pipelines"]:
        # Kedro warns about the singular flag.
        options |= {"pipeline": None, "pipelines": [options["pipeline"]]}
    with short_errors(), workspace_lock(context.obj.project_path), _honest_run_status():
        for name in options["pipelines"]:
            require_choice("--pipeline", name, pipelines)
        outputs = context.invoke(kedro_run, **options)
    if "fit_to_serve" in outputs and not outputs["fit_to_serve"].load():
        sys.exit(NO_FIT_MODEL)


@contextmanager
def _honest_run_status() -> Iterator[None]:
    """Close the MLflow run of a command that ends early. MLflow would call it FINISHED."""
    received = signal.SIGINT

    def interrupt(number: int, _: FrameType | None) -> None:
        nonlocal received
        received = signal.Signals(number)
        raise KeyboardInterrupt

    def roll_back(connection: Any, _: Any) -> None:
        # A commit that a signal cuts short keeps SQLite locked, and the status could not be set.
        if connection is not None:
            connection.rollback()

    previous = signal.signal(signal.SIGTERM, interrupt)
    event.listen(Pool, "checkin", roll_back)
    try:
        yield
    except KeyboardInterrupt:
        _end_runs("KILLED")
        stop(f"Stopped by {received.name}.", 128 + received)
    except Exception:
        _end_runs("FAILED")
        raise
    finally:
        event.remove(Pool, "checkin", roll_back)
        signal.signal(signal.SIGTERM, previous)


def _end_runs(status: str) -> None:
    while mlflow.active_run():
        mlflow.end_run(status)
