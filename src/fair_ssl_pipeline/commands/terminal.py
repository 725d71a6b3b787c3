"""Spell settings, paths and the user's values for any terminal."""

import io
import shlex
import subprocess
import sys
from pathlib import Path

from fair_ssl_pipeline.errors import Setting

# The settings that `audit` takes as flags of the same name. `monitor` has all but the last two.
_FLAGS = {
    *("bands", "decimal", "drop", "encoding", "merge"),
    *("positive", "probabilities", "sheet", "unknown", "within", "absolute"),
}


class _Flag(Setting):
    def __format__(self, style: str) -> str:
        return f"--{self.name}"


def as_flag(setting: Setting) -> Setting:
    """Spell a setting for a command that has only flags. `Problem.worded` takes this."""
    return _Flag(setting.name) if setting.name.partition(".")[0] in _FLAGS else setting


def for_shell(path: Path) -> str:
    """Quote a path. To cmd.exe, a single quote is part of the name."""
    is_windows = sys.platform == "win32"
    return subprocess.list2cmdline([str(path)]) if is_windows else shlex.quote(str(path))


def escape_unprintable() -> None:
    """Escape what the output's encoding lacks. Windows writes a pipe or a file in cp1252."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
