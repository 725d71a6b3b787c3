"""Kedro finds a project's own commands under this module's name. They are in `commands/`."""

from fair_ssl_pipeline.startup import quick_imports

with quick_imports():
    from fair_ssl_pipeline.commands.run import cli, pipeline, run

__all__ = ["cli", "pipeline", "run"]
