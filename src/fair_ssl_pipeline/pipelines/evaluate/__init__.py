"""Select a model, score them all and audit the selected one."""

from fair_ssl_pipeline.pipelines.evaluate.pipeline import create_pipeline

__all__ = ["create_pipeline"]
