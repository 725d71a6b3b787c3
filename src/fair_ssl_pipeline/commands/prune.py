"""`fair-ssl prune`."""

from pathlib import Path

import click


@click.command()
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    help="How many of the newest versions, and of the newest runs, stay whole.",
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
def prune(keep: int, dry_run: bool) -> None:
    """Delete this workspace's old runs and versions, but none that a rollback can reach."""
    from fair_ssl_pipeline.commands.exits import short_errors
    from fair_ssl_pipeline.serving import pruning
    from fair_ssl_pipeline.workspaces.opening import open_store

    with short_errors(), open_store(Path.cwd()) as store:
        click.echo(pruning.prune(store, keep, dry_run=dry_run))
