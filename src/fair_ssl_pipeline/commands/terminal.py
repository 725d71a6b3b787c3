"""What a command may print."""

import io
import sys


def escape_unprintable() -> None:
    """Escape what the output's encoding lacks. Windows writes a pipe or a file in cp1252."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
