"""`fair-ssl promote`."""

from pathlib import Path

import click


@click.command()
@click.argument("version", required=False)
def promote(version: str | None) -> None:
    """Make VERSION, or else the challenger, the champion of this workspace."""
    from fair_ssl_pipeline.commands.exits import short_errors
    from fair_ssl_pipeline.serving import by_hand
    from fair_ssl_pipeline.workspaces.opening import open_registry

    with short_errors(), open_registry(Path.cwd()) as registry:
        click.echo(by_hand.promote(registry, version))
