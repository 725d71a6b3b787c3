"""Printing and refusing, for the commands that load neither Kedro nor MLflow."""

import errno
import io
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import reporting_kept

_SETTING = re.compile(
    r"(?:`|\btable\.)(bands|decimal|drop|encoding|merge|positive|probabilities|sheet|unknown)`?"
)
_SAME_FLAG = re.compile(
    r" \((?:another )?--(?:decimal|drop|encoding|positive|sheet|unknown) in fair-ssl init\)"
)
_NO_FLAG = re.compile(r" If they differ, remove them from `merge`\.| from `negative`")


class _Refusal(click.ClickException):
    exit_code = 2


@contextmanager
def refusals(command: str = "init") -> Iterator[None]:
    """End with a short message and exit code 2 on bad input, or a path that cannot be used."""
    try:
        with reporting_kept(partial(click.echo, err=True)):
            yield
    except (InputError, OSError) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise click.ClickException(
                f"{error.strerror}. Free some space, and run the command again."
            ) from None
        raise _Refusal(for_command(str(error), command)) from None


def for_command(message: str, command: str) -> str:
    """Reword a message that names a workspace's settings for a command that has only flags."""
    if command == "init":
        return message
    message = _NO_FLAG.sub("", message)
    message = _SETTING.sub(r"--\1", message)
    return _SAME_FLAG.sub("", message).replace(" in fair-ssl init)", ")")


def say(text: str) -> None:
    """Print text that has the user's values. A pipe on Windows cannot take every character."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def for_shell(path: Path) -> str:
    """Quote a path. To cmd.exe, a single quote is part of the name."""
    is_windows = sys.platform == "win32"
    return subprocess.list2cmdline([str(path)]) if is_windows else shlex.quote(str(path))


# What a command may print.


def escape_unprintable() -> None:
    """Escape what the output's encoding lacks. Windows writes a pipe or a file in cp1252."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
