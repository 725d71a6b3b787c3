"""Kedro's project settings."""

import logging

from fair_ssl_pipeline.pipelines.hooks.freshness import FreshnessHooks
from fair_ssl_pipeline.pipelines.hooks.setup import SetupHooks
from fair_ssl_pipeline.pipelines.hooks.tracking import MlflowLoggingHooks, ReportPathHooks
from fair_ssl_pipeline.serving.tracking import TrackingHooks

HOOKS = (TrackingHooks(), MlflowLoggingHooks(), ReportPathHooks(), FreshnessHooks(), SetupHooks())

CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    # An env or --params changes single settings, and leaves the rest of their section alone.
    "merge_strategy": {"parameters": "soft", "mlflow": "soft"},
}

# MLflow sets its own level on import, after conf/logging.yml was read.
logging.getLogger("mlflow").setLevel(logging.WARNING)
