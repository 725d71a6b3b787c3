"""Read and check the table."""

from fair_ssl_pipeline.pipelines.ingest.pipeline import create_pipeline

__all__ = ["create_pipeline"]
