"""Lay out a table for the terminal."""

from collections.abc import Sequence

INDENT = GUTTER = "  "


def text_table(rows: Sequence[Sequence[str]], alignments: Sequence[str]) -> list[str]:
    """A line for each row. Each column is as wide as its widest cell.

    An alignment is "<" or ">", and may end in the column's least width: ">9".
    """
    columns = []
    for cells, alignment in zip(zip(*rows, strict=True), alignments, strict=True):
        width = max(int(alignment[1:] or 0), *map(len, cells))
        columns.append([f"{cell:{alignment[0]}{width}}" for cell in cells])
    return [(INDENT + GUTTER.join(cells)).rstrip() for cells in zip(*columns, strict=True)]
