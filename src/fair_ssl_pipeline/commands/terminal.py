"""Print the user's values on any terminal."""

import io
import shlex
import subprocess
import sys
from pathlib import Path

import click

from fair_ssl_pipeline.errors import Setting

# The reader's settings that `audit` and `monitor` take as flags of the same name.
_FLAGS = {
    *("bands", "decimal", "drop", "encoding", "merge"),
    *("positive", "probabilities", "sheet", "unknown"),
}


class _Flag(Setting):
    def __format__(self, style: str) -> str:
        return f"--{self.name}"


def as_flag(setting: Setting) -> Setting:
    """Spell a setting for a command that has only flags. `Problem.worded` takes this."""
    return _Flag(setting.name) if setting.name.partition(".")[0] in _FLAGS else setting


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
