import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.embedding.cache import IN_WORKSPACE
from fair_ssl_pipeline.data.embedding.columns import Storage, to_profile
from fair_ssl_pipeline.data.rare import is_rare, redacted
from fair_ssl_pipeline.errors import DataWarning, NoModelError
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.lifecycle.registry import Registry, latest_verdict
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.serving.answering import screen
from fair_ssl_pipeline.serving.batch import Predictions, ScoredRows
from fair_ssl_pipeline.serving.model import Decider

logger = logging.getLogger(__name__)

# How a file is written, unlike what its columns mean, may have changed since the model's training.
_LAYOUT = {"encoding", "sheet", "decimal", "day_first"}


def score_file(source: Any, root: Path, parameters: Parameters) -> Predictions:
    """A decision for each row. They are made a part at a time, as the catalog saves them."""
    registry = Registry(parameters.gate.name)
    version = registry.require(str(parameters.model))
    model = registry.load(version)
    decider, table = model.decider, parameters.table
    current = table if isinstance(table, TableDescription) else decider.description
    _require_current_features(version, decider, current, parameters)

    def check(scored: ScoredRows) -> None:
        problems = [*scored.warnings, *_unseen_levels(scored, decider.description)]
        for problem in problems:
            logger.warning("Warning: %s", problem.printed())
        sample = to_profile(scored.sample, decider.description)
        warnings = screen(model.profile, sample, parameters.allow_mismatch)
        if empty := scored.undecided:
            warnings.append(f"{empty:,} row(s) have no value for any feature, and get no decision.")
        for warning in [*warnings, *_doubts(registry, version, parameters)]:
            logger.warning("Warning: %s", warning)

    paths = filter(None, (decider.description.path, current.path))
    tables = [root / Path(path).expanduser() for path in paths]
    if isinstance(source, Path):
        tables.append(source)
    layout = current.model_dump(include=_LAYOUT, exclude_none=True)
    storage = Storage(source.parent if isinstance(source, Path) else root, root / IN_WORKSPACE)
    return Predictions(
        source, decider, int(version.version), layout, check, logger.info, tuple(tables), storage
    )


def _require_current_features(
    version: ModelVersion, decider: Decider, current: TableDescription, parameters: Parameters
) -> None:
    """A dropped column must not decide, unless the user asks for that very version."""
    dropped = [name for name in decider.dropped_from(current) if name in decider.used_features]
    if dropped and parameters.model == "champion":
        raise NoModelError(
            "The champion, version {version}, reads {columns}, which the table's settings have "
            "dropped. Replace it with {command}, or add model={version} to --params.",
            command=command("kedro run"),
            code="champion_reads_dropped",
            version=int(version.version),
            columns=dropped,
        )


def _unseen_levels(scored: ScoredRows, description: TableDescription) -> Iterator[DataWarning]:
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
