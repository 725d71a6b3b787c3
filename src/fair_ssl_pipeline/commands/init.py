"""`fair-ssl init`."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from fair_ssl_pipeline.errors import InputError

_NEEDED_WITH_DATA = ("target", "positive", "sensitive")
_CONSTRAINTS = ("demographic_parity", "equal_opportunity", "equalized_odds")
_NO_LIMIT = "none"


class _Refusal(click.ClickException):
    exit_code = 2


def _by_column(context: click.Context, option: click.Parameter, entries: tuple[str, ...]) -> Any:
    """Turn each COL=A,B into an item of a dict."""
    lists = {}
    for entry in entries:
        name, _, listed = entry.partition("=")
        items = [item.strip() for item in listed.split(",")]
        if not name.strip() or not all(items):
            raise click.BadParameter(f"{entry!r} is not of the form {option.metavar}.")
        if name in lists or len(set(items)) < len(items):
            raise click.BadParameter(f"{entry!r} repeats a name or a number. Give each once.")
        lists[name] = items
    return lists or None


def _gap(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is not None and text.casefold() == _NO_LIMIT:
        return _NO_LIMIT
    return click.FLOAT(text, option, context)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    help="Text, Excel, Parquet, ARFF, SPSS, Stata or SAS; also in a zip or gzip.",
)
@click.option("--target", metavar="COL", help="The outcome to predict.")
@click.option(
    "--positive", metavar="VALUE", multiple=True, help="The outcome a person would want. Repeats."
)
@click.option("--sensitive", metavar="COL", multiple=True, help="The groups to compare. Repeats.")
@click.option(
    "--bands",
    metavar="COL=CUT,CUT",
    multiple=True,
    callback=_by_column,
    help="Cuts a numeric sensitive column, as in age=40,62. Repeats.",
)
@click.option(
    "--probabilities",
    metavar="COL=COL,COL",
    multiple=True,
    callback=_by_column,
    help="Columns with a sensitive column's probabilities, as in race=p_white,p_other. Repeats.",
)
@click.option("--weight", metavar="COL", help="How much each row counts, such as a survey weight.")
@click.option("--id", metavar="COL", help="Identifies a row.")
@click.option("--split-by", metavar="COL", help="Keeps rows, such as one customer's, together.")
@click.option("--drop", metavar="COL", multiple=True, help="A column to leave out. Repeats.")
@click.option(
    "--constraint",
    type=click.Choice(_CONSTRAINTS),
    help="Which rates must be alike. Default: demographic_parity, the selection rates.",
)
@click.option(
    "--max-gap",
    metavar="GAP",
    callback=_gap,
    help="The largest fair gap between groups, or none beside --min-ratio. Default: 0.05.",
)
@click.option(
    "--min-ratio",
    metavar="RATIO",
    type=float,
    help="The least fair ratio of the lowest selection rate to the highest, such as 0.8.",
)
@click.option(
    "--unknown", metavar="[COL=]VALUE", multiple=True, help="Stands for a blank. Repeats."
)
@click.option(
    "--sheet", metavar="NAME", help="The sheet, or the file in a zip, if several hold the columns."
)
@click.option("--encoding", metavar="NAME", help="The text's encoding, if it is not UTF-8.")
@click.option("--decimal", type=click.Choice([".", ","]), help="Settles numbers such as 1,234.")
@click.option("--day-first/--month-first", default=None, help="Settles dates such as 01/02/2024.")
def init(folder: Path, data: Path | None, **options: Any) -> None:
    """Write a workspace in DIR, in which `kedro run` trains on your table.

    With no --data, the workspace runs the built-in tables.
    """
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if given.get("max_gap") == _NO_LIMIT:
        given["max_gap"] = None
    if "probabilities" in given:
        given.setdefault("sensitive", ())
    if data is None and given:
        raise click.UsageError("The options describe a table, so --data FILE is needed too.")
    if data is not None and (missing := [n for n in _NEEDED_WITH_DATA if n not in given]):
        raise click.UsageError(f"--data also needs {', '.join(f'--{name}' for name in missing)}.")
    try:
        _write_workspace(folder, data, given)
    except (InputError, OSError) as error:
        raise _Refusal(str(error)) from None
    _say(f"Next:\n  cd {_for_shell(folder)}\n  kedro run")


def _write_workspace(folder: Path, data: Path | None, options: dict[str, Any]) -> None:
    from fair_ssl_pipeline.data.reader.describing import describe
    from fair_ssl_pipeline.data.reader.summary import summarise
    from fair_ssl_pipeline.workspaces import creating

    creating.require_free(folder)
    if data is None:
        creating.create(folder, None)
        _say(f"Wrote a workspace for the built-in tables in {folder}.")
        return
    ingested = describe(data, **options)
    choices = creating.create(folder, ingested.description, ingested.table)
    _say("\n\n".join([summarise(ingested), *choices]))
    _say(f"\nTo correct any of this, edit {folder / creating.TABLE_FILE}.")


def _say(text: str) -> None:
    """Print text that has the user's values. A pipe on Windows cannot take every character."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def _for_shell(path: Path) -> str:
    """Quote a path. To cmd.exe, a single quote is part of the name."""
    is_windows = sys.platform == "win32"
    return subprocess.list2cmdline([str(path)]) if is_windows else shlex.quote(str(path))
