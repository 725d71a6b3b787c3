"""Check the parameters before any work starts, and anchor MLflow's files to the project."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from omegaconf import OmegaConf
from sqlalchemy import URL

from fair_ssl_pipeline.pipelines.parameters import Parameters


class SetupHooks:
    """Runs before every other hook."""

    @hook_impl(wrapper=True, tryfirst=True)
    def after_context_created(self, context: KedroContext) -> Generator[None, Any, Any]:
        self._parameters = Parameters.parse(context.config_loader["parameters"])
        _register_resolvers(context.project_path)
        return (yield)

    @hook_impl
    def after_catalog_created(self, catalog: DataCatalog) -> None:
        catalog["parameters"] = self._parameters

    @hook_impl(tryfirst=True)
    def before_pipeline_run(self, pipeline: Pipeline) -> None:
        if "train_rows" in pipeline.datasets() or "table" in pipeline.datasets():
            self._parameters.check_estimators()


def _register_resolvers(root: Path) -> None:
    """Give mlflow.yml absolute paths: MLflow reads a relative one from the working directory."""
    chosen = os.environ.get("MLFLOW_TRACKING_URI", "")

    def tracking_uri(file: str) -> str:
        return chosen or str(URL.create("sqlite", database=(root / file).as_posix()))

    def artifact_location(folder: str) -> str | None:
        is_local = not chosen or chosen.startswith("sqlite:")
        return (root / folder).as_uri() if is_local else None

    for resolver in (tracking_uri, artifact_location):
        OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)
