"""`fair-ssl examples`, for those who installed the package without a clone."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import click

from fair_ssl_pipeline.commands.exits import short_errors
from fair_ssl_pipeline.errors import InputError

_IN_WHEEL = "fair_ssl_pipeline_examples"  # pyproject.toml puts examples/ there


@click.command()
def examples() -> None:
    """Write the manual's example table and scripts to the folder examples."""
    with short_errors():
        if Path("examples").exists():
            raise InputError(
                "There is a folder 'examples' here already. Nothing was changed.",
                code="examples_exist",
            )
        source, *_ = find_spec(_IN_WHEEL).submodule_search_locations  # type: ignore[union-attr, misc]
        shutil.copytree(source, "examples", ignore=shutil.ignore_patterns("__pycache__"))
    click.echo("Wrote examples/loans.csv, and the scripts of the worked examples.")
