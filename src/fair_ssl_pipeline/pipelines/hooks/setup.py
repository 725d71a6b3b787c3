"""Check the parameters before any work starts, and anchor MLflow's files to the project."""

from collections.abc import Generator
from typing import Any

from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog, MemoryDataset
from kedro.pipeline import Pipeline

from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.serving import saving
from fair_ssl_pipeline.serving.points import ChampionFiles
from fair_ssl_pipeline.workspaces.gitignore import ignore_private
from fair_ssl_pipeline.workspaces.loader import register_resolvers


class SetupHooks:
    """Runs before every other hook."""

    @hook_impl(wrapper=True, tryfirst=True)
    def after_context_created(self, context: KedroContext) -> Generator[None, Any, Any]:
        self._parameters = Parameters.parse(context.config_loader["parameters"])
        ignore_private(context.project_path, getattr(self._parameters.table, "path", None))
        register_resolvers(context.project_path)
        saving.trust(self._parameters.trusted)
        return (yield)

    @hook_impl
    def after_catalog_created(self, catalog: DataCatalog) -> None:
        catalog["parameters"] = self._parameters
        # The gate writes two entries in the midst of its work, so they cannot be a node's outputs.
        catalog["champion_files"] = MemoryDataset(ChampionFiles(catalog), copy_mode="assign")

    @hook_impl(tryfirst=True)
    def before_pipeline_run(self, pipeline: Pipeline) -> None:
        if "train_rows" in pipeline.datasets() or "table" in pipeline.datasets():
            self._parameters.check_estimators()
