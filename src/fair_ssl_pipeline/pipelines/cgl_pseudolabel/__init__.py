"""Complete the group column, and train CGL's fair models."""

from fair_ssl_pipeline.pipelines.cgl_pseudolabel.pipeline import create_pipeline

__all__ = ["create_pipeline"]
