"""The `fair-ssl` command. Each of its commands imports what it needs, so that --help is instant."""

import click

from fair_ssl_pipeline import __version__
from fair_ssl_pipeline.commands.init import init
from fair_ssl_pipeline.commands.promote import promote
from fair_ssl_pipeline.commands.rollback import rollback
from fair_ssl_pipeline.commands.upgrade import upgrade


@click.group(
    commands=[init, promote, rollback, upgrade],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Train a fair classifier from a table whose outcome and groups are mostly blank."""
