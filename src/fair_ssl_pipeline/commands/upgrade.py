"""`fair-ssl upgrade`."""

from pathlib import Path

import click


@click.command()
def upgrade() -> None:
    """Leave only your own settings in this workspace, and save the old files beside it."""
    from fair_ssl_pipeline.commands.exits import short_errors
    from fair_ssl_pipeline.workspaces import upgrading
    from fair_ssl_pipeline.workspaces.lock import workspace_lock
    from fair_ssl_pipeline.workspaces.opening import find_root

    with short_errors(), workspace_lock(root := find_root(Path.cwd())):
        click.echo(upgrading.upgrade(root))
