"""`fair-ssl init`."""

import shlex
from pathlib import Path
from typing import Any

import click

from fair_ssl_pipeline.errors import InputError

_NEEDED_WITH_DATA = ("target", "positive", "sensitive")


class _Refusal(click.ClickException):
    exit_code = 2


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--data", type=click.Path(path_type=Path), help="A CSV, TSV, Excel or Parquet file.")
@click.option("--target", metavar="COL", help="The outcome to predict.")
@click.option(
    "--positive", metavar="VALUE", multiple=True, help="The outcome a person would want. Repeats."
)
@click.option("--sensitive", metavar="COL", multiple=True, help="The groups to compare. Repeats.")
@click.option("--id", metavar="COL", help="Identifies a row.")
@click.option("--split-by", metavar="COL", help="Keeps rows, such as one customer's, together.")
@click.option("--drop", metavar="COL", multiple=True, help="A column to leave out. Repeats.")
@click.option("--unknown", metavar="VALUE", multiple=True, help="Stands for a blank. Repeats.")
@click.option("--sheet", metavar="NAME", help="The sheet, if several hold the columns.")
@click.option("--encoding", metavar="NAME", help="The text's encoding, if it is not UTF-8.")
@click.option("--decimal", type=click.Choice([".", ","]), help="Settles numbers such as 1,234.")
@click.option("--day-first/--month-first", default=None, help="Settles dates such as 01/02/2024.")
def init(folder: Path, data: Path | None, **options: Any) -> None:
    """Write a workspace in DIR, in which `kedro run` trains on your table.

    With no --data, the workspace runs the built-in tables.
    """
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if data is None and given:
        raise click.UsageError("The options describe a table, so --data FILE is needed too.")
    if data is not None and (missing := [n for n in _NEEDED_WITH_DATA if n not in given]):
        raise click.UsageError(f"--data also needs {', '.join(f'--{name}' for name in missing)}.")
    try:
        _write_workspace(folder, data, given)
    except (InputError, OSError) as error:
        raise _Refusal(str(error)) from None
    click.echo(f"Next:\n  cd {shlex.quote(str(folder))}\n  kedro run")


def _write_workspace(folder: Path, data: Path | None, options: dict[str, Any]) -> None:
    from fair_ssl_pipeline.data.reader.describing import describe
    from fair_ssl_pipeline.data.reader.summary import summarise
    from fair_ssl_pipeline.workspaces import creating

    creating.require_free(folder)
    if data is None:
        creating.create(folder, None)
        click.echo(f"Wrote a workspace for the built-in tables in {folder}.")
        return
    ingested = describe(data, **options)
    creating.create(folder, ingested.description)
    click.echo(summarise(ingested))
    click.echo(f"\nTo correct any of this, edit {folder / creating.TABLE_FILE}.")
