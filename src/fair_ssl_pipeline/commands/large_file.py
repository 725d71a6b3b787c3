"""Audit a file that is past the limits on size, as the table of counts of its named columns."""

from itertools import chain
from pathlib import Path
from typing import Any

from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.reader.tallied import COUNT, load_tallied
from fair_ssl_pipeline.errors import InputError, as_one
from fair_ssl_pipeline.progress import doing

_ONE_COLUMN = ("decision", "score", "amount", "outcome", "weight")
_SEVERAL = ("sensitive", "within", "control", "where", "probabilities")


def as_counts(
    file: Path, options: dict[str, Any], refusal: InputError
) -> tuple[dict[str, Any], RawTable]:
    """The options and the cells to audit in its place. `refusal` stands if it cannot be counted."""
    if refusal.code != "too_large" or "count" in options:
        raise refusal
    if options.keys() & {"id", "split_by"}:
        hint = "If each row is another person, leave out --id and --split-by: it is then counted."
        raise as_one([refusal, InputError(hint, code="too_large_for_ids")])
    wanted = [
        *(options[name] for name in _ONE_COLUMN if name in options),
        *chain(*(options.get(name, ()) for name in _SEVERAL)),
        *chain(*options.get("probabilities", {}).values()),
        *(name for name, _ in options.get("stage", ())),
    ]
    doing("Counting the rows")
    try:
        raw = load_tallied(file, wanted, options.get("encoding", "utf-8"))
    except InputError as fault:
        raise (refusal if fault.code == "no_parts" else fault) from None
    return options | {"count": COUNT, "drop": ()}, raw.where(options.get("where", {}))
