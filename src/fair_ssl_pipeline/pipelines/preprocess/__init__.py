"""Split the table and fit the encoder."""

from fair_ssl_pipeline.pipelines.preprocess.pipeline import create_pipeline

__all__ = ["create_pipeline"]
