"""Run one of the studies in the configuration."""

from fair_ssl_pipeline.pipelines.sweep.pipeline import create_pipeline

__all__ = ["create_pipeline"]
