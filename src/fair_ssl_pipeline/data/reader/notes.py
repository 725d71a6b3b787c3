"""A warning has two wordings: the terminal may quote a cell, and a file or a log may not."""

import sys
from typing import Self


class Note(str):
    """A warning that quotes a cell. `stored` gives the cell's column and row in its place."""

    stored: str

    def __new__(cls, shown: str, stored: str = "") -> Self:
        note = super().__new__(cls, shown)
        note.stored = stored
        return note


def stored(warning: str) -> str:
    """Return the wording that may be kept in a model or a report."""
    return warning.stored if isinstance(warning, Note) else warning


def printed(warning: str) -> str:
    """Return the wording for a command that a scheduler may run, with its output sent to a log."""
    return str(warning if sys.stdout and sys.stdout.isatty() else stored(warning))


def extended(warning: str, ending: str) -> Note:
    """Add a sentence to both wordings."""
    return Note(f"{warning} {ending}", f"{stored(warning)} {ending}")
