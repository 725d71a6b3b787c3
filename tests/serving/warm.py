"""What the fork server does once, on behalf of every command that it starts."""

import gc
from importlib import import_module

from sqlalchemy.orm import configure_mappers

from fair_ssl_pipeline.pipeline_registry import register_pipelines

for name in (
    "fair_ssl_pipeline.cli",
    "fair_ssl_pipeline.settings",
    "fair_ssl_pipeline.report.page",
    "fair_ssl_pipeline.methods.fair_classifier.estimator",
    "fair_ssl_pipeline.lifecycle.promotion",
    "fair_ssl_pipeline.workspaces.opening",
    "kedro.framework.cli.cli",
    "kedro_mlflow.framework.cli.cli",
    "kedro_mlflow.framework.hooks",
    "mlflow.store.model_registry.sqlalchemy_store",
):
    import_module(name)
register_pipelines()
configure_mappers()
gc.freeze()
