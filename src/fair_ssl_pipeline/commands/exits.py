"""The one way from a problem to its message and its exit code."""

import errno
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import click

from fair_ssl_pipeline.commands.terminal import as_flag
from fair_ssl_pipeline.errors import InputError, NoModelError
from fair_ssl_pipeline.files import reporting_kept

FAILED, REFUSED = 1, 2
NOT_FAIR = 3  # a failed audit, an alarm, or no model that is fit to serve
# Libraries' errors go by name, so that a command loads no library just to catch them.
_BAD_SETTINGS = (
    "kedro.config.MissingConfigException",
    "kedro.validation.exceptions.ParameterValidationError",
    "omegaconf.errors.OmegaConfBaseException",
    "yaml.YAMLError",
)
_MLFLOW_ERROR = "mlflow.exceptions.MlflowException"
_DATASET_ERROR = "kedro.io.DatasetError"
# A fault in another dataset lies with its catalog entry or its source. In ours, it may be a bug.
_OUR_DATASET = re.compile(r"data (to|from) dataset fair_ssl_pipeline\.")


class FlagsError(InputError):
    """Flags that do not go together. The command's usage is printed above the message."""


@contextmanager
def short_errors(command: str | None = None) -> Iterator[None]:
    """End with a message and an exit code when the fault is not a bug in the code.

    Name the `command` if its flags, and not a workspace's settings, say what to read and write.
    """
    try:
        with reporting_kept(partial(click.echo, err=True)), _plain_warnings(command):
            yield
    except FlagsError as error:
        click.UsageError(str(error), click.get_current_context()).show()
        sys.exit(REFUSED)
    except Exception as error:
        if ending := _ending(list(_causes(error)), command):
            message, code = ending
            stop(f"Error: {message}", code)
        raise


@contextmanager
def _plain_warnings(command: str | None) -> Iterator[None]:
    """Print a warning's words, and not its file and line of source. Kedro logs a run's own."""
    usual = warnings.formatwarning
    if command is not None:
        warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        yield
    finally:
        warnings.formatwarning = usual


def stop(message: str, code: int) -> NoReturn:
    """End the command."""
    click.echo(message, err=True)
    sys.exit(code)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and all that lies behind it, since Kedro wraps whatever a dataset raises."""
    while error is not None:
        yield error
        error = error.__cause__


def _ending(causes: list[BaseException], command: str | None) -> tuple[str, int] | None:
    """The message and the exit code, or None for a bug."""
    free_space = "Free some space, and run the command again."
    if command is None:
        free_space += " `fair-ssl prune` deletes old runs."
    for cause in causes:
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"{cause.strerror}. {free_space}", FAILED
    if fault := _first(causes, "sqlite3.Error"):
        if getattr(fault, "sqlite_errorname", "") == "SQLITE_FULL":
            return f"No space left for the database. {free_space}", FAILED
        return _database_fault(fault, is_mlflows=bool(_first(causes, _MLFLOW_ERROR))), FAILED
    if fault := _first(causes, InputError, *_BAD_SETTINGS):
        if _first([fault], "yaml.YAMLError") and "double-quoted" in str(fault):
            hint = "Between double quotes a backslash is an escape. Write a path with /."
            return f"{fault}\n{hint}", REFUSED
        if isinstance(fault, InputError) and command in ("audit", "monitor"):
            return fault.worded(as_flag), REFUSED
        return str(fault), REFUSED
    if fault := _first(causes, NoModelError):
        return str(fault), NOT_FAIR
    if (fault := _first(causes, _DATASET_ERROR)) and not _OUR_DATASET.search(str(fault)):
        return str(fault).strip(), REFUSED
    if fault := _first(causes, OSError):
        # A path that a flag names and that cannot be used is bad input.
        return str(fault), REFUSED if command else FAILED
    if fault := _first(causes, _MLFLOW_ERROR):
        return f"MLflow could not do its part: {str(fault).splitlines()[0]}", FAILED
    return None


def _first(causes: list[BaseException], *kinds: type | str) -> BaseException | None:
    """The first cause of one of these classes."""
    classes = tuple(_if_loaded(kind) if isinstance(kind, str) else kind for kind in kinds)
    return next((cause for cause in causes if isinstance(cause, classes)), None)


def _if_loaded(path: str) -> Any:
    """A library's class, or no class: one that is not loaded has raised nothing."""
    module, _, name = path.rpartition(".")
    return getattr(sys.modules.get(module), name, ())


def _database_fault(fault: BaseException, *, is_mlflows: bool) -> str:
    if not is_mlflows:
        return f"An SQLite database cannot be used: {fault}."
    # SQLite raises this very class, and none below it, for a file that it cannot make sense of.
    if type(fault) is _if_loaded("sqlite3.DatabaseError"):
        return (
            f"MLflow's database is damaged: {fault}. It is mlflow.db, unless MLFLOW_TRACKING_URI "
            "names another. Restore it from a backup, or move it away and train a first champion "
            "again with `kedro run`."
        )
    return (
        f"MLflow's database cannot be used: {fault}. Check that its disk has room, that you may "
        "write to it, and that no other program holds it."
    )
