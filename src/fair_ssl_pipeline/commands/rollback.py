"""`fair-ssl rollback`."""

from pathlib import Path

import click


@click.command()
def rollback() -> None:
    """Bring back the previous champion. Promotion is then manual until the next promote."""
    from fair_ssl_pipeline.commands.exits import short_errors
    from fair_ssl_pipeline.serving import by_hand
    from fair_ssl_pipeline.workspaces.opening import open_registry

    with short_errors(), open_registry(Path.cwd()) as registry:
        click.echo(by_hand.rollback(registry))
