"""Lay out a table or a paragraph for the terminal."""

import textwrap
from collections.abc import Sequence

INDENT = GUTTER = "  "
_WIDTH = 100


def wrapped(text: str) -> str:
    """Break lines at spaces alone, so that a flag or a path stays whole."""
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def text_table(rows: Sequence[Sequence[str]], alignments: Sequence[str]) -> list[str]:
    """A line for each row. Each column is as wide as its widest cell.

    An alignment is "<" or ">", and may end in the column's least width: ">9".
    """
    columns = []
    for cells, alignment in zip(zip(*rows, strict=True), alignments, strict=True):
        width = max(int(alignment[1:] or 0), *map(len, cells))
        columns.append([f"{cell:{alignment[0]}{width}}" for cell in cells])
    return [(INDENT + GUTTER.join(cells)).rstrip() for cells in zip(*columns, strict=True)]
