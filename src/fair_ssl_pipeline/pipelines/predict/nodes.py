import codecs
import logging
from pathlib import Path
from typing import Any

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.serving.registry import Registry, latest_verdict

logger = logging.getLogger(__name__)

# How a file is written, unlike what its columns mean, may have changed since the model's training.
_LAYOUT = {"encoding", "sheet", "decimal", "day_first"}


def score_file(root: Path, parameters: Parameters) -> None:
    """Write a decision for each row of `input`. Relative paths start at the workspace."""
    source, output = parameters.input, parameters.output or ""
    if not source:
        raise InputError("Name the file to score: --params input=FILE.")
    file, target = (root / Path(path).expanduser() for path in (source, output))
    if not file.is_file():
        raise InputError(f"There is no file {str(file)!r} to score. Correct `input`.")
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise InputError(f"output is {output!r}, but must name a .csv file.")

    registry = Registry()
    version = registry.require(str(parameters.model))
    decider = registry.load(version).decider
    table = parameters.table
    current = table if isinstance(table, TableDescription) else decider.description
    paths = filter(None, (source, decider.description.path, current.path))
    if target.resolve() in [(root / Path(path).expanduser()).resolve() for path in paths]:
        raise InputError(f"output is {output!r}, which would overwrite a table. Name another file.")
    read = decider.read(file, **_layout(file, current))
    for warning in read.warnings:
        logger.warning("Warning: %s", warning)
    if latest_verdict(version) == "fail":
        logger.warning("Warning: version %s fails its audit.", version.version)
    write_csv(decider.decide(read.table).assign(model_version=int(version.version)), target)
    logger.info("Version %s scored %s rows: %s", version.version, f"{len(read.table):,}", target)


def _layout(file: Path, table: TableDescription) -> dict[str, Any]:
    """The workspace's settings, unless the file shows that it is Unicode.

    Any bytes decode as cp1252, so UTF-8 read that way would garble categories without an error.
    """
    layout = table.model_dump(include=_LAYOUT, exclude_none=True)
    with file.open("rb") as stream:
        if stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return layout | {"encoding": "utf-16"}
    if table.encoding != "utf-8" and _is_utf8(file):
        return layout | {"encoding": "utf-8"}
    return layout


def _is_utf8(file: Path) -> bool:
    try:
        with file.open(encoding="utf-8") as lines:
            return not any("\0" in line for line in lines)
    except UnicodeDecodeError:
        return False
