"""The commands that work on an existing workspace. Each loads Kedro only when it runs."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from fair_ssl_pipeline.commands import flags
from fair_ssl_pipeline.commands.exits import short_errors
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.startup import quick_imports

if TYPE_CHECKING:
    from fair_ssl_pipeline.lifecycle.labeling.suggesting import Suggestion


@click.command()
@flags.env
def status() -> None:
    """Show this workspace's model: its name, its champion, what it reads and how to serve it."""
    with quick_imports():
        from fair_ssl_pipeline.lifecycle import promotion
        from fair_ssl_pipeline.workspaces.opening import open_store

    with short_errors(), open_store(Path.cwd(), lock=False) as store:
        click.echo(promotion.status(store.registry))


@click.command()
@click.argument("version", required=False)
@flags.env
def promote(version: str | None) -> None:
    """Make VERSION, or else the challenger, the champion of this workspace."""
    with quick_imports():
        from fair_ssl_pipeline.lifecycle import promotion
        from fair_ssl_pipeline.workspaces.opening import open_registry

    with short_errors(), open_registry(Path.cwd()) as registry:
        click.echo(promotion.promote(registry, version))


@click.command()
@flags.env
def rollback() -> None:
    """Bring back the previous champion. Promotion is then manual until the next promote."""
    with quick_imports():
        from fair_ssl_pipeline.lifecycle import promotion
        from fair_ssl_pipeline.workspaces.opening import open_registry

    with short_errors(), open_registry(Path.cwd()) as registry:
        click.echo(promotion.rollback(registry))


@click.command()
@click.option(
    "--keep",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    help="How many of the newest versions, and of the newest runs, stay whole.",
)
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@flags.env
def prune(keep: int, dry_run: bool) -> None:
    """Delete this workspace's old runs and versions, but none that a rollback can reach."""
    with quick_imports():
        from fair_ssl_pipeline.lifecycle import pruning
        from fair_ssl_pipeline.workspaces.opening import open_store

    with short_errors(), open_store(Path.cwd()) as store:
        click.echo(pruning.prune(store, keep, dry_run=dry_run))


@click.command()
def upgrade() -> None:
    """Leave only your own settings in this workspace, and save the old files beside it."""
    with quick_imports():
        from fair_ssl_pipeline.workspaces import upgrading
        from fair_ssl_pipeline.workspaces.folder import workspace_lock
        from fair_ssl_pipeline.workspaces.opening import find_root

    with short_errors(), workspace_lock(root := find_root(Path.cwd())):
        click.echo(upgrading.upgrade(root))


@click.command()
@click.argument("n", type=click.IntRange(min=1))
@click.option(
    "--evidence",
    type=click.IntRange(min=0),
    help="How many of the N to draw at random, to judge the model on. By default two fifths, "
    "one fifth once there are enough, and all if the verdict lacks outcomes.",
)
@click.option(
    "--sensitive",
    metavar="COL",
    multiple=True,
    help="Follow up this column's blanks at random, for a verdict with no assumption. Repeats.",
)
@click.option(
    "--trust-ids",
    is_flag=True,
    help="Give each withheld answer to the row that has its id now.",
)
@flags.env
def suggest(n: int, evidence: int | None, sensitive: tuple[str, ...], trust_ids: bool) -> None:
    """List the N rows whose outcome or group is most worth finding out, in to_label.csv."""
    with quick_imports():
        from kedro.framework.session import KedroSession
        from kedro.framework.startup import bootstrap_project

        from fair_ssl_pipeline.lifecycle.labeling import suggesting
        from fair_ssl_pipeline.pipelines.parameters import IN_CATALOG
        from fair_ssl_pipeline.workspaces.folder import workspace_lock
        from fair_ssl_pipeline.workspaces.opening import find_root

    with short_errors():
        root = find_root(Path.cwd()).resolve()
        bootstrap_project(root)
        with workspace_lock(root), KedroSession.create(root) as session:
            catalog = cast(KedroSession, session).load_context().catalog
            given, source = catalog.load(IN_CATALOG), catalog.load("raw_table")
            doing("Choosing the rows")
            found = suggesting.suggest(
                root,
                source,
                given.dataset,
                given.table,
                given.split,
                n,
                evidence,
                trust_ids,
                sensitive,
            )
        for warning in found.warnings:
            click.echo(f"Warning: {warning}", err=True)
        click.echo("\n".join(filter(None, _sentences(found, n, evidence))))


def _sentences(found: "Suggestion", n: int, evidence: int | None) -> list[str]:
    from fair_ssl_pipeline.lifecycle.labeling.sheet import SHEET
    from fair_ssl_pipeline.lifecycle.labeling.suggesting import advice

    table, written = found.train.description, found.training + found.evidence
    words = table.classes or [*table.positive, *table.negative]
    other = "" if table.classes or table.negative else ", your word for the other outcome"
    left = f"Only {written:,} rows are left to ask for." if written < n else ""
    if found.evidence < (evidence or 0):
        left = f"Only {found.evidence:,} held-out rows are left to draw as evidence."
    asked = f"its column {table.target!r} with {', '.join(words)}{other} or unknown"
    if found.columns != [table.target]:
        asked = f"the blanks of {', '.join(map(repr, found.columns))}, or write unknown"
    return [
        found.so_far,
        advice(found.train) if found.training else "",
        left,
        f"Wrote {written:,} rows to {SHEET.as_posix()}: {found.training:,} chosen for training, "
        f"and {found.evidence:,} drawn at random as evidence.",
        found.aim,
        f"Next: fill in {asked}. Then {command('kedro run')} reads it there.",
    ]
