"""`fair-ssl suggest`."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from fair_ssl_pipeline.progress import doing

if TYPE_CHECKING:
    from fair_ssl_pipeline.workflow.labeling.suggesting import Suggestion


@click.command()
@click.argument("n", type=click.IntRange(min=1))
@click.option(
    "--evidence",
    type=click.IntRange(min=0),
    help="How many of the N to draw at random, to judge the model on. By default two fifths, "
    "and one fifth once there are enough.",
)
@click.option(
    "--trust-ids",
    is_flag=True,
    help="Give each withheld answer to the row that has its id now.",
)
def suggest(n: int, evidence: int | None, trust_ids: bool) -> None:
    """List the N rows whose outcome is most worth finding out, in to_label.csv."""
    from kedro.framework.session import KedroSession
    from kedro.framework.startup import bootstrap_project

    from fair_ssl_pipeline.commands.exits import short_errors
    from fair_ssl_pipeline.workflow.labeling import suggesting
    from fair_ssl_pipeline.workspaces.lock import workspace_lock
    from fair_ssl_pipeline.workspaces.opening import find_root

    with short_errors():
        root = find_root(Path.cwd()).resolve()
        bootstrap_project(root)
        with workspace_lock(root), KedroSession.create(root) as session:
            catalog = cast(KedroSession, session).load_context().catalog
            given, source = catalog.load("parameters"), catalog.load("raw_table")
            doing("Choosing the rows")
            found = suggesting.suggest(
                root, source, given.dataset, given.table, given.split, n, evidence, trust_ids
            )
        for warning in found.warnings:
            click.echo(f"Warning: {warning}", err=True)
        click.echo("\n".join(filter(None, _sentences(found, n, evidence))))


def _sentences(found: "Suggestion", n: int, evidence: int | None) -> list[str]:
    from fair_ssl_pipeline.workflow.labeling.sheet import SHEET
    from fair_ssl_pipeline.workflow.next_labels import advice

    table, written = found.train.description, found.training + found.evidence
    words = table.classes or [*table.positive, *table.negative]
    other = "" if table.classes or table.negative else ", your word for the other outcome"
    left = f"Only {written:,} rows are left to ask for." if written < n else ""
    if found.evidence < (evidence or 0):
        left = f"Only {found.evidence:,} held-out rows are left to draw as evidence."
    return [
        found.kept,
        advice(found.train),
        left,
        f"Wrote {written:,} rows to {SHEET.as_posix()}: {found.training:,} chosen for training, "
        f"and {found.evidence:,} drawn at random as evidence.",
        f"Next: fill in its column {table.target!r} with {', '.join(words)}{other} or unknown. "
        "Then `kedro run` reads it there.",
    ]
