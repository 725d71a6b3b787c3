import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.rare import is_rare, redacted
from fair_ssl_pipeline.errors import DataWarning, InputError, NoModelError
from fair_ssl_pipeline.files import output_path
from fair_ssl_pipeline.lifecycle.registry import Registry, latest_verdict
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.serving.answering import screen
from fair_ssl_pipeline.serving.batch import ScoredFile, score_into
from fair_ssl_pipeline.serving.model import Decider
from fair_ssl_pipeline.workspaces.folder import ignore_private

logger = logging.getLogger(__name__)

# How a file is written, unlike what its columns mean, may have changed since the model's training.
_LAYOUT = {"encoding", "sheet", "decimal", "day_first"}


def score_file(root: Path, parameters: Parameters) -> None:
    """Write a decision for each row of `input`. Relative paths start at the workspace."""
    source, output = parameters.input, parameters.output or ""
    if not source:
        raise InputError("Name the file to score: --params input=FILE.", code="no_input")
    file, target = (root / Path(path).expanduser() for path in (source, output))
    if not file.exists():
        raise InputError(
            "There is no file '{path}' to score. Correct `input`.", code="no_file", path=file
        )
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise InputError(
            "output is {output!r}, but must name a .csv file.", code="output_not_csv", output=output
        )

    registry = Registry(parameters.gate.name)
    version = registry.require(str(parameters.model))
    model = registry.load(version)
    decider, table = model.decider, parameters.table
    current = table if isinstance(table, TableDescription) else decider.description
    _require_current_features(version, decider, current, parameters)
    paths = filter(None, (source, decider.description.path, current.path))
    if target.resolve() in [(root / Path(path).expanduser()).resolve() for path in paths]:
        raise InputError(
            "output is {output!r}, which would overwrite a table. Name another file.",
            code="output_is_a_table",
            output=output,
        )
    ignore_private(root, file, target)
    layout = current.model_dump(include=_LAYOUT, exclude_none=True)
    with _replacing(target) as scratch:
        scored = score_into(scratch, file, decider, int(version.version), **layout)
        for problem in [*scored.warnings, *_unseen_levels(scored, decider.description)]:
            logger.warning("Warning: %s", problem.printed())
        if scored.undecided:
            logger.warning(
                "Warning: %s row(s) have no value for any feature, and get no decision.",
                f"{scored.undecided:,}",
            )
        for warning in screen(model.profile, scored.sample, parameters.allow_mismatch):
            logger.warning("Warning: %s", warning)
    for warning in _doubts(registry, version, parameters):
        logger.warning("Warning: %s", warning)
    logger.info("Version %s scored %s rows: %s", version.version, f"{scored.rows:,}", target)


def _require_current_features(
    version: ModelVersion, decider: Decider, current: TableDescription, parameters: Parameters
) -> None:
    """A dropped column must not decide, unless the user asks for that very version."""
    dropped = [name for name in decider.dropped_from(current) if name in decider.used_features]
    if dropped and parameters.model == "champion":
        raise NoModelError(
            "The champion, version {version}, reads {columns}, which the table's settings have "
            "dropped. Replace it with `kedro run`, or add model={version} to --params.",
            code="champion_reads_dropped",
            version=int(version.version),
            columns=dropped,
        )


def _unseen_levels(scored: ScoredFile, description: TableDescription) -> Iterator[DataWarning]:
    """A warning for each category with new values. A log gets none that few people have."""
    for name, values in scored.unseen.items():
        problem = DataWarning(
            "{column!r} has values that training never or hardly had: {values}. If they look "
            "garbled, add table.encoding=utf-8, or the file's own, to --params.",
            code="unseen_levels",
            column=name,
            values=values,
        )
        column, people = scored.sample[name], Dataset(scored.sample, description).clusters
        yield redacted(problem, set(values) - set(column[~is_rare(column, people)]))


def _doubts(registry: Registry, version: ModelVersion, parameters: Parameters) -> Iterator[str]:
    """Why this version may not be the one that the user means to decide with."""
    verdict = latest_verdict(version)
    if verdict == "fail":
        yield f"version {version.version} fails its audit."
    elif verdict and not parameters.gate.accepts(verdict):
        yield (
            f"version {version.version}'s audit is {verdict}, and register.require_pass demands "
            "pass. It decides until another version is promoted."
        )
    newer = registry.find("challenger") if parameters.model == "champion" else None
    if newer and newer.version != version.version and newer.tags.get("decision") == "waiting":
        yield (
            f"version {version.version} decided, but the latest report describes version "
            f"{newer.version}. {newer.tags.get('reason', '')}"
        )


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """A file that takes the target's place if the block ends well."""
    try:
        with output_path(target, tag="predict") as scratch:
            yield scratch
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        raise InputError(
            "'{path}' cannot be written: {cause}. Close it if it is open, or add output=FILE to "
            "--params, in a folder that you may write to.",
            code="output_not_writable",
            path=target,
            cause=error.strerror,
        ) from None
