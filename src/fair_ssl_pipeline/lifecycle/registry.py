"""The versions of a model in MLflow, which of them is in use, and the files that describe that one.

A version is complete before it is registered, and a promotion is one write, the alias. So a crash
at any moment leaves the old champion or the new one.
"""

import logging
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities.model_registry import ModelVersion, RegisteredModel

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.errors import InputError, NoModelError
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.lifecycle import bundle, relocation
from fair_ssl_pipeline.lifecycle.config import DEFAULT_NAME
from fair_ssl_pipeline.serving.answering import describe_inputs, input_kinds
from fair_ssl_pipeline.serving.frozen import load_version
from fair_ssl_pipeline.serving.model import FILE_NAME, SavedModel
from fair_ssl_pipeline.serving.saving import (
    FORMAT_VERSION,
    load_object,
    save_object,
    vouched_classes,
)

logger = logging.getLogger(__name__)
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

POINTS, QUERY = "scorecard_points", "scorecard_sql"  # the champion's entries in the catalog
CANDIDATE_HEADING = "A candidate, not for deployment: the scorecard of this run's report.html."
_ANY_TABLE = "applicants"
_HOW = (
    "-- Put your own table's name after the last FROM. A row that cannot be read gets NULL.\n"
    "-- A cut such as 0.35 is written a ten-millionth lower, since a REAL holds it as 0.34999999.\n"
)


class Registry:
    """One model's versions, in the registry that MLflow is currently set to."""

    def __init__(self, name: str = DEFAULT_NAME, files: "ChampionFiles | None" = None) -> None:
        self.name, self._files = name, files
        self._client = mlflow.MlflowClient()

    def _entry(self) -> RegisteredModel | None:
        return next(iter(self._client.search_registered_models(f"name = '{self.name}'")), None)

    def find(self, name: str) -> ModelVersion | None:
        """Look up a version number, an alias or `latest`."""
        entry = self._entry()
        if entry is None:
            return None
        if name == "latest":
            newest = self._client.search_model_versions(
                f"name = '{self.name}'", max_results=1, order_by=["version_number DESC"]
            )
            return next(iter(newest), None)
        number = str(entry.aliases.get(name, name))
        try:
            return self._client.get_model_version(self.name, number) if number.isdecimal() else None
        except mlflow.MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise

    @property
    def aliases(self) -> dict[str, str]:
        """The version number that each alias names."""
        entry = self._entry()
        return {alias: str(number) for alias, number in entry.aliases.items()} if entry else {}

    def rollback_chain(self) -> list[ModelVersion]:
        """The champion, and every version that one rollback after another would reach."""
        chain: dict[str, ModelVersion] = {}
        version = self.find("champion")
        while version and version.version not in chain:
            chain[version.version] = version
            version = self.find(version.tags["replaced"]) if "replaced" in version.tags else None
        return list(chain.values())

    def require(self, name: str) -> ModelVersion:
        """As `find`, but say what to do when there is no such version."""
        if found := self.find(name):
            return found
        latest = self.find("latest")
        if latest is None:
            raise NoModelError(
                "No model is registered yet under the name {name} (register.name). Train one with "
                "{command}.",
                command=command("kedro run"),
                code="no_versions",
                name=self.name,
            )
        if name == "champion":
            raise NoModelError(
                "There is no champion. {reason} Choose one with {command}, or try the "
                "newest version with `--params model=latest`.",
                code="no_champion",
                command=command("fair-ssl promote"),
                reason=latest.tags.get("reason", ""),
            )
        raise InputError(
            "{name} has no version {version}. Name champion, challenger, latest or a version "
            "number; the latest is {latest}.",
            code="unknown_version",
            name=self.name,
            version=[name],
            latest=int(latest.version),
        )

    def load(self, version: ModelVersion) -> SavedModel:
        """Read a version with the installed package, and the user's method as it was then."""
        folder = self._client.get_model_version_download_uri(self.name, version.version)
        with tempfile.TemporaryDirectory() as scratch:
            try:
                uri = relocation.relocated(folder)
                local = mlflow.artifacts.download_artifacts(uri, dst_path=scratch)
                return load_version(Path(local) / "artifacts" / FILE_NAME)
            except (InputError, FileNotFoundError, mlflow.MlflowException) as error:
                detail = str(error).replace(f"{scratch}{os.sep}", "")
                raise InputError(
                    "Version {version} cannot be read: {detail}",
                    code="version_unreadable",
                    version=int(version.version),
                    detail=detail,
                ) from error

    def add(self, model: SavedModel, verdict: str, assumption: str | None = None) -> ModelVersion:
        """Log the model to the active run, and register it as the next version."""
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch) / FILE_NAME
            save_object(model, file)
            load_object(file)  # A model that cannot be read back must not become a version.
            trusted = vouched_classes(file)
            code, requirements = bundle.needs(file)
            logged = mlflow.pyfunc.log_model(
                name=DEFAULT_NAME,
                python_model=str(Path(__file__).parents[1] / "serving" / "pyfunc.py"),
                artifacts={"model": str(file), "code": str(bundle.zip_package(Path(scratch)))},
                code_paths=code or None,
                pip_requirements=requirements,
                model_config={"trusted_classes": trusted} if trusted else None,
                signature=False,
                metadata={"format_version": FORMAT_VERSION, "inputs": input_kinds(model.decider)},
            )
        if self._entry() is None:
            self._client.create_registered_model(self.name)
        tags = {"method": model.method, "fingerprint": model.fingerprint, "verdict": verdict}
        if assumption:
            tags["assumption"] = assumption
        return self._client.create_model_version(
            self.name,
            logged.model_uri,
            logged.run_id,
            tags=tags,
            description=describe_inputs(model.decider),
            model_id=logged.model_id,
        )

    def set_challenger(self, version: ModelVersion) -> None:
        """Mark the version that the gate is judging."""
        self._client.set_registered_model_alias(self.name, "challenger", version.version)

    def set_champion(self, version: ModelVersion) -> None:
        """Put a version in use. `publish` must follow."""
        if self._files:
            self._files.withdraw()
        self._client.set_registered_model_alias(self.name, "champion", version.version)

    def publish(self) -> None:
        """Make scorecard.sql and scorecard.csv the champion's, whatever has happened to them."""
        if self._files:
            self._files.publish(self)

    def promote(self, version: ModelVersion) -> None:
        """Put a version in use, and note the one to which a rollback returns."""
        champion = self.find("champion")
        if champion and champion.version != version.version:
            self.tag(version, replaced=champion.version)
        self.set_champion(version)

    def tag(self, version: ModelVersion, **tags: object) -> None:
        """Write tags on a version, in the order given."""
        for key, value in tags.items():
            self._client.set_model_version_tag(self.name, version.version, key, str(value))

    @property
    def rolled_back(self) -> bool:
        """Whether a rollback has suspended automatic promotion."""
        entry = self._entry()
        return entry is not None and entry.tags.get("rolled_back") == "True"

    @rolled_back.setter
    def rolled_back(self, value: bool) -> None:
        self._client.set_registered_model_tag(self.name, "rolled_back", str(value))

    @property
    def release(self) -> str | None:
        """The release of this package that made the newest version. The first two left no note."""
        entry = self._entry()
        return entry.tags.get("release") if entry else None

    @release.setter
    def release(self, value: str) -> None:
        self._client.set_registered_model_tag(self.name, "release", value)


def latest_assumption(version: ModelVersion) -> str | None:
    """What `latest_verdict` needs, if it is conditional."""
    tag = "latest_assumption" if "latest_verdict" in version.tags else "assumption"
    return version.tags.get(tag) or None


def latest_verdict(version: ModelVersion) -> str | None:
    """The verdict of a version's newest audit: every run audits the champion again."""
    return version.tags.get("latest_verdict", version.tags.get("verdict"))


@dataclass(frozen=True)
class ChampionFiles:
    """scorecard.csv and scorecard.sql, which describe the champion or are absent.

    They are withdrawn before the champion changes and published after, so no crash leaves one
    that describes another version.
    """

    catalog: Any

    def withdraw(self) -> None:
        """Take both files away."""
        self.catalog.save(QUERY, "")
        self.catalog.save(POINTS, pd.DataFrame())

    def publish(self, registry: Registry) -> None:
        """Write the champion's files. One that names it already stays, with any edit to it."""
        champion = registry.find("champion")
        if champion is None:
            return self.withdraw()
        name, number = registry.name, int(champion.version)
        heading = f"The scorecard in use: version {number} of {name}."
        stamp = {"model_name": name, "model_version": number}
        is_current = {
            QUERY: heading in (self._stored(QUERY) or ""),
            POINTS: _has_stamp(self._stored(POINTS), stamp),
        }
        if all(is_current.values()):
            return None
        try:
            decider = registry.load(champion).decider
            points, query = scorecard_files(decider.estimator, decider.description, heading)
        except InputError:  # The gate reports a champion that does not load.
            points, query = pd.DataFrame(), ""
        for entry, content in {QUERY: query, POINTS: points.assign(**stamp)}.items():
            if not is_current[entry]:
                self.catalog.save(entry, content)
        return None

    def _stored(self, entry: str) -> Any:
        with suppress(Exception):  # Whatever cannot be read does not name the champion.
            return self.catalog.load(entry)
        return None


def _has_stamp(points: pd.DataFrame | None, stamp: dict[str, Any]) -> bool:
    return points is not None and all(
        name in points and value in points[name].tolist() for name, value in stamp.items()
    )


def scorecard_files(
    estimator: Any, description: TableDescription, heading: str
) -> tuple[pd.DataFrame, str]:
    """A scorecard's points and its query. Any other estimator leaves both empty.

    The query selects from a table that is named as the file is, and has the file's columns.
    """
    if not hasattr(estimator, "points_"):
        return pd.DataFrame(), ""
    points = estimator.points_
    points.insert(points.columns.get_loc("points") + 1, "cutoff", estimator.cutoff_)
    table = PurePath(description.path or "").name.partition(".")[0] or _ANY_TABLE
    keep = [description.id] if description.id else []
    try:
        query = estimator.to_sql(table, keep=keep, reading=description.model_dump())
    except InputError as error:  # The model is as good without it.
        logger.warning("Warning: there is no scorecard.sql. %s", error)
        return points, ""
    return points, f"-- {heading}\n{_HOW}{query}\n"
