"""Search for one model's settings."""

from fair_ssl_pipeline.pipelines.tune.pipeline import create_pipeline

__all__ = ["create_pipeline"]
