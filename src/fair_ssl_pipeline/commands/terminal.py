"""Print the user's values on any terminal."""

import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click

_SETTING = re.compile(
    r"(?:`|\btable\.)(bands|decimal|drop|encoding|merge|positive|probabilities|sheet|unknown)`?"
)
_SAME_FLAG = re.compile(
    r" \((?:another )?--(?:decimal|drop|encoding|positive|sheet|unknown) in fair-ssl init\)"
)
_NO_FLAG = re.compile(r" If they differ, remove them from `merge`\.| from `negative`")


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
