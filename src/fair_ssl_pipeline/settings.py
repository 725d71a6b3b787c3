"""Kedro's project settings."""

import logging
import os
import warnings
from importlib import import_module

from fair_ssl_pipeline.startup import quick_imports

with quick_imports():
    import kedro_mlflow
    import mlflow

    # kedro-mlflow defines a model class that this project never uses. MLflow warns about its
    # type hints, and overrides every filter to do so.
    with warnings.catch_warnings(record=True):
        import_module("kedro_mlflow.mlflow")

    from fair_ssl_pipeline.pipelines.hooks.checks import FreshnessHooks, SetupHooks
    from fair_ssl_pipeline.pipelines.hooks.guard import GuardHooks
    from fair_ssl_pipeline.pipelines.hooks.mlflow_store import TrackingHooks
    from fair_ssl_pipeline.pipelines.hooks.own_entries import CatalogHooks
    from fair_ssl_pipeline.pipelines.hooks.run_log import (
        MlflowLoggingHooks,
        ProgressHooks,
    )
    from fair_ssl_pipeline.workspaces import loader

HOOKS = (
    TrackingHooks(),
    MlflowLoggingHooks(),
    ProgressHooks(),
    FreshnessHooks(),
    CatalogHooks(),
    SetupHooks(),
    GuardHooks(),
)

CONFIG_LOADER_CLASS = loader.WorkspaceLoader
CONFIG_LOADER_ARGS = loader.ARGUMENTS

# Both set their own level on import, after conf/logging.yml was read.
for library in (mlflow, kedro_mlflow):
    logging.getLogger(library.__name__).setLevel(logging.WARNING)
# It logs a traceback for a database error, and then raises the error.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
# With a server, MLflow prints links after an emoji, which Windows cannot write to a pipe or a file.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
# Kedro calls this OmegaConf function, and a user can do nothing about its new name.
warnings.filterwarnings("ignore", "register_new_resolver")
