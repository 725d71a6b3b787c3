"""`fair-ssl init`."""

from pathlib import Path
from typing import Any

import click

from fair_ssl_pipeline.commands import flags
from fair_ssl_pipeline.commands.exits import FlagsError, short_errors
from fair_ssl_pipeline.commands.terminal import for_shell
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.progress import doing

_GOAL = ("cost_ratio", "selection_rate", "min_recall", "max_gini_loss")
# So many outcomes of one kind are no early sample: the export more likely marks only that kind.
_TOO_MANY_ALIKE = 200
_FIRST_LABELS = 100


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--data",
    type=click.Path(path_type=Path),
    help="Text, Excel, Parquet, ARFF, SPSS, Stata or SAS; also in a zip or gzip.",
)
@click.option("--target", metavar="COL", help="The outcome to predict.")
@flags.labels
@flags.reading
@click.option(
    "--allow",
    metavar="COL",
    multiple=True,
    help="Let in a column that would be left out, such as sex in a clinic. Repeats.",
)
@click.option(
    "--text", metavar="COL", multiple=True, help="Free text, for a pretrained encoder. Repeats."
)
@click.option(
    "--image",
    metavar="COL",
    multiple=True,
    help="Paths of image files, from the table's folder. Repeats.",
)
@click.option(
    "--text-model", metavar="NAME", help="Another encoder: its name on the hub, or a folder."
)
@click.option("--image-model", metavar="NAME", help="The same, for images.")
@click.option("--time", metavar="COL", help="Each row's date. The latest rows test the model.")
@click.option(
    "--incumbent",
    metavar="COL",
    help="The score in use today (higher is more favourable), or its decisions.",
)
@click.option(
    "--incumbent-cutoff",
    metavar="V",
    multiple=True,
    help="The least score that it approves, or its word for an approval. A word repeats.",
)
@flags.requirement
@click.option(
    "--cost-ratio",
    metavar="N",
    type=float,
    help="How many wrong unfavourable decisions cost as much as one wrong favourable one.",
)
@click.option(
    "--selection-rate", metavar="SHARE", type=float, help="The share to select, such as 0.2."
)
@click.option(
    "--min-recall",
    metavar="SHARE",
    type=float,
    help="The least share of the --positive outcomes to select, such as 0.9.",
)
@click.option(
    "--max-gini-loss",
    metavar="SHARE",
    type=float,
    help="Give up at most this share of the Gini for fairness, such as 0.02.",
)
def init(folder: Path, data: Path | None, **options: Any) -> None:
    """Write a workspace in DIR, in which `kedro run` trains on your table.

    With no --data, the workspace runs the built-in tables.
    """
    given = flags.given(options)
    with short_errors("init"):
        _check_usage(data, given)
        steps = _write_workspace(folder, data, given)
    click.echo("\n  ".join(["Next:", f"cd {for_shell(folder)}", *steps]))


def _check_usage(data: Path | None, given: dict[str, Any]) -> None:
    if data is None:
        if given:
            raise FlagsError(
                "The options describe a table, so --data FILE is needed too.", code="no_file"
            )
        return
    has_classes = flags.has_classes(given)
    needed = ["target", "sensitive"] if has_classes else ["target", "positive", "sensitive"]
    if missing := ", ".join(flags.spelled(name) for name in needed if name not in given):
        raise FlagsError("--data also needs {flags}.", code="flags_missing", flags=missing)
    if "incumbent_cutoff" in given and "incumbent" not in given:
        raise FlagsError(
            "--incumbent-cutoff also needs --incumbent, the column that it cuts.",
            code="cutoff_needs_incumbent",
        )
    for kind in ("text", "image"):
        if f"{kind}_model" in given and kind not in given:
            raise FlagsError(
                "--{kind}-model also needs --{kind}, the column that it reads.",
                code="encoder_needs_column",
                kind=kind,
            )
    if both := [name for name in given.get("text", ()) if name in given.get("image", ())]:
        raise FlagsError(
            "{columns} can be only one of --text and --image.", code="two_kinds", columns=both
        )
    for name in ("positive", "incumbent", *_GOAL):
        if has_classes and name in given:
            raise FlagsError(
                "{flag} is for a yes-or-no outcome, so it cannot go with --classes or --order. "
                "Leave out one of the two.",
                code="flag_is_for_two_outcomes",
                flag=flags.spelled(name),
            )


def _write_workspace(folder: Path, data: Path | None, options: dict[str, Any]) -> list[str]:
    """Return the commands to run next."""
    from fair_ssl_pipeline.core.goal import Goal
    from fair_ssl_pipeline.data.embedding.columns import check_cells
    from fair_ssl_pipeline.data.embedding.encoders import require_extra
    from fair_ssl_pipeline.data.reader.describing import describe
    from fair_ssl_pipeline.data.reader.summary import summarise
    from fair_ssl_pipeline.data.spellings import ALIAS
    from fair_ssl_pipeline.workspaces import creating

    goal = Goal(**{name: options.pop(name) for name in _GOAL if name in options})
    creating.require_free(folder)
    if data is None:
        creating.create(folder, None)
        click.echo(f"Wrote a workspace for the built-in tables in {folder}.")
        return ["kedro run"]
    if options.keys() & {"text", "image"}:
        require_extra()
    doing("Reading the table")
    ingested, settings = describe(data, **options)
    description, table = ingested.description, ingested.table
    check_cells(table, description, data.parent)
    known = table[description.target].dropna()
    if len(known) >= _TOO_MANY_ALIKE and known.nunique() == 1:
        raise InputError(
            f"Every known {description.target!r} is {known.iloc[0]!r}, in {len(known):,} rows. A "
            "classifier needs rows with another outcome too. If a blank stands for it, write that "
            "in; if not, add such rows.",
            code="one_known_outcome",
        )
    choices = creating.create(folder, settings, table, goal)
    if ALIAS.search(settings.model_dump_json()):
        choices.append(
            "Fewer than five people have some of these values, so the settings hold an alias such "
            "as '(rare 1f3a9c07)' for each. The table is read as shown."
        )
    click.echo("\n\n".join([summarise(ingested), *choices]))
    click.echo(f"\nTo correct any of this, edit {folder / creating.TABLE_FILE}.")
    if table[description.target].nunique() > 1:
        return ["kedro run"]
    click.echo(
        "\nA model needs two different outcomes, which the table does not have yet. `fair-ssl "
        "suggest` lists the rows whose outcome to find out first: fill in its file, then run."
    )
    if description.id is None:
        click.echo(
            "It needs a column that identifies a row: first set `id` in that file (--id in init)."
        )
    return [f"fair-ssl suggest {_FIRST_LABELS}", "kedro run"]
