"""Load an ARFF file, the format of Weka and OpenML."""

import re
from itertools import count, islice
from pathlib import Path

import pandas as pd

from fair_ssl_pipeline.data.reader.formats.request import Request, refusing
from fair_ssl_pipeline.data.reader.formats.text import decoded
from fair_ssl_pipeline.data.reader.layout import RawTable, from_frame
from fair_ssl_pipeline.data.reader.limits import most_rows, require_shape
from fair_ssl_pipeline.data.words import name_words
from fair_ssl_pipeline.errors import InputError

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.I)


def load(path: Path, request: Request) -> RawTable:
    """Load the rows. A nominal attribute is a category, even if its values are digits."""
    import arff

    lines = decoded(path, request.encoding).split("\n")
    attributes = [found.groups() for line in lines if (found := _ATTRIBUTE.match(line))]
    require_shape(0, len(attributes))
    names = [name.strip("'\"") for name, _ in attributes]
    numbers = count(1)
    with refusing(path, "ARFF"):
        try:
            content = arff.load(map(_declared, lines, numbers), return_type=arff.DENSE_GEN)
            rows = list(islice(content["data"], most_rows(len(names)) + 1))
        except arff.ArffException as fault:
            # Its own text has no line for a row, and fails on a value with a percent sign.
            raise InputError(
                f"{path.name!r} cannot be read as ARFF: line {next(numbers) - 1:,} has a "
                f"{' '.join(name_words(type(fault).__name__))}. Correct that line."
            ) from None
        raw = from_frame(pd.DataFrame(rows, columns=names))
    for name, (_, values) in zip(names, content["attributes"], strict=True):
        if isinstance(values, list):
            raw.label(name, {value: value for value in values if value})
    return raw


def _declared(line: str, number: int) -> str:
    """Put a line of the header in the terms that liac-arff reads.

    It has no dates, cuts an integer's decimals off, and stumbles over tabs and quoted names.
    """
    if not (found := _ATTRIBUTE.match(line)):
        return "@relation table" if line.lstrip()[:9].lower() == "@relation" else line.lstrip()
    kind = found[2].strip()
    if not kind.startswith("{"):
        word = kind.split(maxsplit=1)[0].lower() if kind else ""
        kind = {"date": "string", "integer": "numeric"}.get(word, word)
    elif "}" in kind:
        kind = kind[: kind.rindex("}") + 1]
    return f"@attribute line{number} {kind}"
