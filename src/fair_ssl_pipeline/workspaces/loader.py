"""Kedro's config loader, with the package's defaults beneath the workspace's files."""

import os
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from kedro.config import MissingConfigException, OmegaConfigLoader
from omegaconf import OmegaConf
from sqlalchemy import URL, make_url

from fair_ssl_pipeline.errors import InputError, require_choice
from fair_ssl_pipeline.workspaces.defaults import (
    DEFAULTS,
    Config,
    changes,
    names_dataset,
    overlay,
    whole_models,
)

ARGUMENTS: dict[str, Any] = {
    "base_env": "base",
    "default_run_env": "local",
    # An env or --params changes single settings, and leaves the rest of their section alone.
    "merge_strategy": {"parameters": "soft", "mlflow": "soft"},
    "config_patterns": {"mlflow": ["mlflow*", "mlflow*/**", "**/mlflow*"]},
}

# `register` adds the gate's decision to the files that `evaluate` wrote.
_AMENDED = {"final_audit": "audit", "final_report": "report"}
# Kedro's datasets of these libraries show their first rows in kedro-viz, and in its builds.
_PREVIEW_ROWS = ("pandas.", "polars.", "json.", "kedro_datasets.")
_DUPLICATES = "Duplicate keys found in "


class WorkspaceLoader(OmegaConfigLoader):
    """Lays the default base, the workspace's base, the default env and its env over each other.

    It uses two of Kedro's private methods, for the path of an env and for `${runtime_params:}`.
    """

    def __getitem__(self, key: str) -> Config:
        if key in self or key not in self.config_patterns:
            return super().__getitem__(key)
        self._register_runtime_params_resolver()
        env, files = self.env or self.default_run_env, set[Path]()
        layers = [_default(self.base_env, key), self._own(self.base_env, key, files)]
        if env != self.base_env:
            layers += [_default(env, key), self._own(env, key, files)]
        if key == "parameters":
            layers = self._with_runtime_params(layers)
        if key == "mlflow":
            layers = [_without_template(layer) for layer in layers]
        if not (files or any(layers) or key == "globals"):
            raise MissingConfigException(f"{self.conf_source} has no files for {key}.")
        config: Config = {}
        for layer in layers:
            is_soft = self.merge_strategy.get(key) == "soft"
            config = overlay(config, layer) if is_soft else config | layer
        if key == "mlflow":
            return _with_files_beside_store(config, Path(self.conf_source).resolve().parent)
        return _completed_catalog(config) if key == "catalog" else config

    def _own(self, env: str, key: str, files: set[Path]) -> Config:
        """What the workspace says in one env. It need not have a folder for a default env."""
        path, patterns = self._get_conf_env_path(env), self.config_patterns[key]
        try:
            return self.load_and_merge_dir_config(path, patterns, key, files, key == "credentials")
        except MissingConfigException:
            if key != "globals":  # which Kedro reads before a refusal could be made short
                require_choice("--env", env, envs(Path(self.conf_source)))
            return {}
        except ValueError as error:
            if not str(error).startswith(_DUPLICATES):
                raise
            raise InputError(
                "{places}\nWithin one env, a key may stand in one file only. Delete one of each.",
                code="duplicate_key",
                places=str(error).replace(f"{Path(self.conf_source).parent}{os.sep}", ""),
            ) from None

    def _with_runtime_params(self, layers: list[Config]) -> list[Config]:
        """Drop the defaults that the workspace replaces whole, and put --params on top."""
        given = self.runtime_params or {}  # Kedro has mixed these into the workspace's layers.
        for name in whole_models(layers[1]) - whole_models(given):
            layers[0]["models"].pop(name, None)
        if len(layers) > 2 and names_dataset(layers[3]) and not names_dataset(given):
            layers[2] = {}
        return [*layers, given]


def _without_template(layer: Config) -> Config:
    """Of a file from `kedro mlflow init`, only what its user has changed.

    The template's own values would name another store and experiment, with no champion.
    """
    if not {"server", "tracking", "ui"} <= layer.keys():
        return layer
    template = resources.files("kedro_mlflow") / "template/project/mlflow.yml"
    text = template.read_text("utf-8").replace("{{ python_package }}", "fair_ssl_pipeline")
    return changes(layer, yaml.safe_load(text))


def _with_files_beside_store(config: Config, root: Path) -> Config:
    """A shared store keeps its own files, so that no workspace holds another's."""
    usual = _default("base", "mlflow")["tracking"]["experiment"]["create_experiment_kwargs"]
    settings = config["tracking"]["experiment"]["create_experiment_kwargs"]
    uri = config["server"]["mlflow_tracking_uri"] or ""
    if settings["artifact_location"] != usual["artifact_location"]:
        return config
    database = database_of(uri)
    if database and database.is_absolute() and not database.is_relative_to(root):
        location = (database.parent / "mlruns").as_uri()
    elif uri.startswith(("http", "databricks")):
        location = None
    else:
        return config
    place = {"create_experiment_kwargs": {"artifact_location": location}}
    return overlay(config, {"tracking": {"experiment": place}})


def _completed_catalog(catalog: Config) -> Config:
    """Keep the amended files with their originals, and rows out of previews unless asked for."""
    usual = _default("base", "catalog")
    for amended, original in _AMENDED.items():
        entry, followed = catalog[amended], catalog[original]
        is_as_shipped = entry | {"metadata": None} == usual[amended] | {"metadata": None}
        if is_as_shipped and followed.get("type") == entry["type"]:
            catalog[amended] = followed | {"metadata": entry.get("metadata")}
    for entry in catalog.values():
        if isinstance(entry, dict) and str(entry.get("type")).startswith(_PREVIEW_ROWS):
            metadata = entry.get("metadata") or {}
            if "preview_args" not in metadata.get("kedro-viz", {}):
                entry["metadata"] = overlay({"kedro-viz": {"preview": False}}, metadata)
    return catalog


def envs(conf: Path) -> list[str]:
    """The envs that a workspace with this conf/ can run."""
    return sorted({"local", *(each.name for root in (DEFAULTS, conf) for each in root.glob("*/"))})


def default_parameters() -> Config:
    """The package's own parameters."""
    return _default("base", "parameters")


def _default(env: str, key: str) -> Config:
    return OmegaConf.to_object(_default_files(env, key))  # type: ignore[return-value]


@cache
def _default_files(env: str, key: str) -> Any:
    return OmegaConf.merge({}, *map(OmegaConf.load, sorted((DEFAULTS / env).glob(f"{key}*.yml"))))


def database_of(tracking_uri: str) -> Path | None:
    """The file of an SQLite store."""
    is_sqlite = tracking_uri.startswith("sqlite:///")
    return Path(make_url(tracking_uri).database or "").resolve() if is_sqlite else None


def sqlite_uri(file: Path) -> str:
    """The inverse of `database_of`. Whether a % must be escaped depends on SQLAlchemy's version."""
    return str(URL.create("sqlite", database=file.as_posix()))


def register_resolvers(root: Path) -> None:
    """Give mlflow.yml absolute paths: MLflow reads a relative one from the working directory."""
    chosen = os.environ.get("MLFLOW_TRACKING_URI", "")

    def tracking_uri(file: str) -> str:
        return chosen or sqlite_uri(root / file)

    def artifact_location(folder: str) -> str | None:
        if chosen and not chosen.startswith("sqlite:"):
            return None
        # The files of a shared database lie beside it, so that no workspace holds another's.
        database = database_of(chosen)
        home = database.parent if database and not database.is_relative_to(root) else root
        return (home / folder).as_uri()

    for resolver in (tracking_uri, artifact_location):
        OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)
