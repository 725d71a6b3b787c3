"""Score a file with a registered model."""

from fair_ssl_pipeline.pipelines.predict.pipeline import create_pipeline

__all__ = ["create_pipeline"]
