"""Register the selected model, and promote it if the gate allows."""

from fair_ssl_pipeline.pipelines.register.pipeline import create_pipeline

__all__ = ["create_pipeline"]
