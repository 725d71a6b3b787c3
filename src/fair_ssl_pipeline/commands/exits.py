"""The exit codes, and the short message that goes with each."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import click
from kedro.config import MissingConfigException
from kedro.validation.exceptions import ParameterValidationError
from mlflow.exceptions import MlflowException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from fair_ssl_pipeline.errors import InputError, NoModelError

FAILED, REFUSED, NO_FIT_MODEL = 1, 2, 3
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
        yield
    except Exception as error:
        # Kedro wraps whatever a dataset raises.
        causes = list(_causes(error))
        for kinds, code in ((_BAD_INPUT, REFUSED), (NoModelError, NO_FIT_MODEL), (OSError, FAILED)):
            if found := [cause for cause in causes if isinstance(cause, kinds)]:
                stop(f"Error: {found[0]}", code)
        if faults := [cause for cause in causes if isinstance(cause, MlflowException)]:
            stop(f"Error: MLflow could not do its part: {str(faults[0]).splitlines()[0]}", FAILED)
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def stop(message: str, code: int) -> NoReturn:
    """End the command."""
    click.echo(message, err=True)
    sys.exit(code)
