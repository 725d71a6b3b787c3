"""`fair-ssl status`."""

from pathlib import Path

import click


@click.command()
def status() -> None:
    """Show this workspace's model: its name, its champion, what it reads and how to serve it."""
    from fair_ssl_pipeline.commands.exits import short_errors
    from fair_ssl_pipeline.serving import by_hand
    from fair_ssl_pipeline.workspaces.opening import open_store

    with short_errors(), open_store(Path.cwd(), lock=False) as store:
        click.echo(by_hand.status(store.registry))
