"""Delete one workspace's old runs and versions: `fair-ssl prune`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

import mlflow
from mlflow.entities import Experiment, LoggedModel, Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.models_artifact_repo import ModelsArtifactRepository
from mlflow.store.artifact.runs_artifact_repo import RunsArtifactRepository
from mlflow.utils.file_utils import local_file_uri_to_path
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.lifecycle.config import DEFAULT_NAME
from fair_ssl_pipeline.lifecycle.registry import Registry

OWNER_TAG = "model_name"  # of a run. Release 1's have none, and belong to the default name.
_CANDIDATES = "models"  # the folder of a run's artifacts with every model that it trained
_RESEARCH = ("'sweep'", "'tune'")


@dataclass(frozen=True)
class TrackingStore:
    """A workspace's place in MLflow."""

    registry: Registry
    experiment: Experiment
    root: Path
    is_shared: bool  # False for a database inside the workspace
    files: str | None  # where the workspace's settings put the experiment's files


@dataclass(frozen=True)
class _Deletions:
    versions: list[ModelVersion]
    models: list[LoggedModel]
    runs: list[Run]
    trimmed: list[Run]  # old runs of kept versions, which keep their reports
    children: list[Run]  # the models' own runs under `runs`


def prune(store: TrackingStore, keep: int, *, dry_run: bool = False) -> str:
    """Delete all but the newest `keep` and whatever is or can be put in use. Say what went."""
    plan, client = _plan(store, keep), mlflow.MlflowClient()
    folders = [
        *((model.artifact_location, None) for model in plan.models),
        *((run.info.artifact_uri, None) for run in plan.runs),
        *((run.info.artifact_uri, _CANDIDATES) for run in plan.trimmed),
    ]
    sizes = {place: _sizes(get_artifact_repository(place[0]), place[1]) for place in folders}
    if not dry_run:
        # In this order no version outlives its files, and the next prune finishes a killed one.
        for version in plan.versions:
            client.delete_model_version(version.name, version.version)
        for place in filter(sizes.get, folders):
            _delete(*place)
        for model in plan.models:
            client.delete_logged_model(model.model_id)
        for run in [*plan.children, *plan.runs]:
            client.delete_run(run.info.run_id)
    files = [size for each in sizes.values() for size in each]
    kept = (
        f"Kept: the newest {keep:,} version(s) and run(s), and the champion and every version "
        "that a rollback can reach, with their reports; and whatever another registered model uses."
    )
    if not (files or plan.versions or plan.runs):
        return f"Nothing to prune in {store.registry.name}.\n{kept}"
    return (
        f"{'Would delete' if dry_run else 'Deleted'} {len(plan.versions):,} version(s) and "
        f"{len(plan.runs):,} run(s) of {store.registry.name}, freeing {sum(files) / 1e6:,.1f} MB "
        f"in {len(files):,} file(s).\n{kept}"
    )


def _plan(store: TrackingStore, keep: int) -> _Deletions:
    experiment = store.experiment
    if not store.is_shared and store.files not in (None, experiment.artifact_location):
        raise InputError(
            "MLflow has this workspace's files in {stored_in}, but its settings say {configured}. "
            "They may be another copy's, so nothing was deleted.",
            code="files_of_another_copy",
            stored_in=experiment.artifact_location,
            configured=store.files,
        )
    ids, registry = [experiment.experiment_id], store.registry
    newest_first = mlflow.search_runs(ids, order_by=["start_time DESC"], output_format="list")
    runs = [run for run in newest_first if _is_ours(run, store)]
    run_ids = {run.info.run_id for run in runs}

    every_version = mlflow.search_model_versions()
    ours = [each for each in every_version if each.name == registry.name and each.run_id in run_ids]
    ours.sort(key=lambda version: -int(version.version))
    in_use = {str(version.version) for version in registry.rollback_chain()}
    in_use |= set(registry.aliases.values())
    versions = [
        version
        for version in ours[keep:]
        if str(version.version) not in in_use and version.current_stage in ("None", "Archived")
    ]
    # Any other version may be a copy of one of ours, or be registered from one of our runs.
    going = {(version.name, version.version) for version in versions}
    staying = [each for each in every_version if (each.name, each.version) not in going]
    used = [_files_of(version) for version in staying]
    models = mlflow.search_logged_models(ids, output_format="list")
    needed = {version.run_id for version in staying}
    needed |= {model.source_run_id for model in models if _overlaps(model.artifact_location, used)}
    needed |= {run.info.run_id for run in runs if _overlaps(run.info.artifact_uri, used)}
    whole = {version.run_id for version in ours[:keep]}
    old = [run for run in runs[keep:] if run.info.run_id not in whole]
    spent = {run.info.run_id for run in old} - needed
    freed = spent | ({version.run_id for version in versions} - needed)
    trimmed = [run for run in old if run.info.run_id not in spent]
    return _Deletions(
        versions,
        [model for model in models if model.source_run_id in freed],
        [run for run in old if run.info.run_id in spent],
        [run for run in trimmed if not _overlaps(f"{run.info.artifact_uri}/{_CANDIDATES}", used)],
        [run for run in newest_first if run.data.tags.get(MLFLOW_PARENT_RUN_ID) in spent],
    )


def _files_of(version: ModelVersion) -> str:
    """Where MLflow loads a version from, whichever way it was registered."""
    client = mlflow.MlflowClient()
    uri = client.get_model_version_download_uri(version.name, version.version)
    with suppress(mlflow.MlflowException):  # Its run or its model may be gone already.
        if RunsArtifactRepository.is_runs_uri(uri):
            return RunsArtifactRepository.get_underlying_uri(uri)
        if ModelsArtifactRepository.is_models_uri(uri):
            return ModelsArtifactRepository.get_underlying_uri(uri)
    return uri


def _overlaps(folder: str, used: list[str]) -> bool:
    """Whether deleting a folder would take any of these files."""
    return any(_as_path(each).is_relative_to(_as_path(folder)) for each in used)


def _as_path(uri: str) -> PurePath:
    return PurePath(local_file_uri_to_path(uri))


def _is_ours(run: Run, store: TrackingStore) -> bool:
    """Whether this workspace's `kedro run` made the run, and not for a study."""
    tags = run.data.tags
    if "kedro_command" not in tags or tags.get(OWNER_TAG, DEFAULT_NAME) != store.registry.name:
        return False
    if any(name in tags.get("pipeline_names", "") for name in _RESEARCH):
        return False
    # Every workspace from release 1 has the default name, so there only the folder tells.
    has_own_name = not store.is_shared or store.registry.name != DEFAULT_NAME
    return has_own_name or tags.get("project_path") == store.root.as_posix()


def _sizes(repository: ArtifactRepository, folder: str | None) -> list[int]:
    return [
        size
        for entry in repository.list_artifacts(folder)
        for size in (_sizes(repository, entry.path) if entry.is_dir else [entry.file_size or 0])
    ]


def _delete(uri: str, folder: str | None) -> None:
    get_artifact_repository(uri).delete_artifacts(folder)
    if folder is None and uri.startswith("file:"):
        with suppress(OSError):  # MLflow leaves the folder that held `artifacts`.
            Path(local_file_uri_to_path(uri)).parent.rmdir()
