"""Kedro's own `run`, under the workspace lock, with short refusals and the documented exit codes.

Kedro finds this module by its name.
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

import click
import mlflow
from kedro.config import MissingConfigException
from kedro.framework.cli.project import run as kedro_run
from kedro.framework.cli.utils import CONTEXT_SETTINGS
from kedro.framework.project import pipelines
from kedro.validation.exceptions import ParameterValidationError
from mlflow.exceptions import MlflowException
from omegaconf.errors import OmegaConfBaseException
from sqlalchemy import Pool, event
from yaml import YAMLError

from fair_ssl_pipeline.errors import InputError, NoModelError, require_choice
from fair_ssl_pipeline.serving.lock import workspace_lock

FAILED, REFUSED, NO_FIT_MODEL = 1, 2, 3
_BAD_INPUT = (
    InputError,
    MissingConfigException,
    OmegaConfBaseException,
    ParameterValidationError,
    YAMLError,
)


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
def short_errors() -> Iterator[None]:
    """End with a message and an exit code when the fault is not a bug in the code."""
    try:
        yield
    except Exception as error:
        # Kedro wraps whatever a dataset raises.
        causes = list(_causes(error))
        for kinds, code in ((_BAD_INPUT, REFUSED), (NoModelError, NO_FIT_MODEL), (OSError, FAILED)):
            if found := [cause for cause in causes if isinstance(cause, kinds)]:
                _stop(f"Error: {found[0]}", code)
        if faults := [cause for cause in causes if isinstance(cause, MlflowException)]:
            _stop(f"Error: MLflow could not do its part: {str(faults[0]).splitlines()[0]}", FAILED)
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _stop(message: str, code: int) -> NoReturn:
    click.echo(message, err=True)
    sys.exit(code)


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
        _stop(f"Stopped by {received.name}.", 128 + received)
    except Exception:
        _end_runs("FAILED")
        raise
    finally:
        event.remove(Pool, "checkin", roll_back)
        signal.signal(signal.SIGTERM, previous)


def _end_runs(status: str) -> None:
    while mlflow.active_run():
        mlflow.end_run(status)
