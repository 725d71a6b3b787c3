import logging
from pathlib import Path

from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.serving.registry import Registry

logger = logging.getLogger(__name__)


def score_file(root: Path, source: str | None, output: str, model: str | int) -> None:
    """Write a decision for each row of `source`. Relative paths start at the workspace."""
    if source is None:
        raise InputError("Name the file to score: --params input=FILE.")
    file, target = (root / Path(path).expanduser() for path in (source, output))
    if not file.is_file():
        raise InputError(f"There is no file {str(file)!r} to score. Correct `input`.")
    if target.suffix.lower() != ".csv":
        raise InputError(f"output is {output!r}, but must name a .csv file.")

    registry = Registry()
    version = registry.require(str(model))
    decider = registry.load(version).decider
    tables = [file, root / Path(decider.description.path or file).expanduser()]
    if target.resolve() in map(Path.resolve, tables):
        raise InputError(f"output is {output!r}, which would overwrite a table. Name another file.")
    read = decider.read(file)
    for warning in read.warnings:
        logger.warning(warning)
    if version.tags["verdict"] == "fail":
        logger.warning("Version %s failed its audit.", version.version)
    write_csv(decider.decide(read.table).assign(model_version=int(version.version)), target)
    logger.info("Version %s scored %s rows: %s", version.version, f"{len(read.table):,}", target)
