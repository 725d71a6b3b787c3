"""The exit codes, and the short message that goes with each."""

import errno
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

import click
from kedro.config import MissingConfigException
from kedro.validation.exceptions import ParameterValidationError
from mlflow.exceptions import MlflowException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from fair_ssl_pipeline.errors import InputError, NoModelError
from fair_ssl_pipeline.files import reporting_kept

FAILED, REFUSED, NO_FIT_MODEL = 1, 2, 3
_FREE_SPACE = "Free some space, and run the command again. `fair-ssl prune` deletes old runs."
_BAD_INPUT = (
    InputError,
    MissingConfigException,
    OmegaConfBaseException,
    ParameterValidationError,
    YAMLError,
)


@contextmanager
def short_errors() -> Iterator[None]:
    """End with a message and an exit code when the fault is not a bug in the code."""
    try:
        with reporting_kept(partial(click.echo, err=True)):
            yield
    except Exception as error:
        # Kedro wraps whatever a dataset raises.
        causes = list(_causes(error))
        if message := _storage_fault(causes):
            stop(f"Error: {message}", FAILED)
        for kinds, code in ((_BAD_INPUT, REFUSED), (NoModelError, NO_FIT_MODEL), (OSError, FAILED)):
            if found := [cause for cause in causes if isinstance(cause, kinds)]:
                stop(f"Error: {found[0]}{_hint(found[0])}", code)
        if faults := [cause for cause in causes if isinstance(cause, MlflowException)]:
            stop(f"Error: MLflow could not do its part: {str(faults[0]).splitlines()[0]}", FAILED)
        raise


def _storage_fault(causes: list[BaseException]) -> str:
    """Word a full disk or an unusable database, which libraries report in many ways."""
    full = (errno.ENOSPC, errno.EDQUOT)
    if found := [each for each in causes if isinstance(each, OSError) and each.errno in full]:
        return f"{found[0].strerror}. {_FREE_SPACE}"
    fault = next((each for each in causes if isinstance(each, sqlite3.Error)), None)
    if fault is None:
        return ""
    kind = getattr(fault, "sqlite_errorname", "")
    if kind == "SQLITE_FULL":
        return f"No space left for the database. {_FREE_SPACE}"
    if not any(isinstance(each, MlflowException) for each in causes):
        return f"An SQLite database cannot be used: {fault}."
    # SQLite raises this very class, and none below it, for a file that it cannot make sense of.
    if type(fault) is sqlite3.DatabaseError:
        return (
            f"MLflow's database is damaged: {fault}. It is mlflow.db, unless MLFLOW_TRACKING_URI "
            "names another. Restore it from a backup, or move it away and train a first champion "
            "again with `kedro run`."
        )
    return (
        f"MLflow's database cannot be used: {fault}. Check that its disk has room, that you may "
        "write to it, and that no other program holds it."
    )


def _hint(error: BaseException) -> str:
    if isinstance(error, YAMLError) and "double-quoted" in str(error):
        return "\nBetween double quotes a backslash is an escape. Write a path with /."
    return ""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def stop(message: str, code: int) -> NoReturn:
    """End the command."""
    click.echo(message, err=True)
    sys.exit(code)
