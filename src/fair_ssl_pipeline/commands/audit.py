"""`fair-ssl audit`."""

import sys
from pathlib import Path
from typing import Any

import click

from fair_ssl_pipeline.commands import flags
from fair_ssl_pipeline.commands.exits import NOT_FAIR, FlagsError, short_errors
from fair_ssl_pipeline.startup import quick_imports

_NOT_FOR_AMOUNTS = {"constraint", "min_ratio", "outcome", "undecided"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@flags.judging
@flags.like_for_like
@click.option(
    "--undecided",
    type=click.Choice(["unknown", "unfavourable"]),
    help="What a blank decision or score means. Default: unknown.",
)
@click.option(
    "--draw",
    metavar="N",
    type=click.IntRange(min=1),
    help="List N of the blank rows, at random, in follow_up.csv. Needs --id.",
)
@click.option(
    "--follow-up",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="That list, filled in. The verdict then needs no assumption about the blanks.",
)
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(path_type=Path),
    default="audit",
    help="The folder for report.html, groups.csv and audit.json. Default: audit.",
)
@click.option(
    "--layout",
    type=click.Choice(["ll144"]),
    help="Add the tables of New York City's Local Law 144, and ll144.csv.",
)
@click.option(
    "--require-pass", is_flag=True, help="End with code 3 unless the verdict is a plain pass."
)
def audit(file: Path, out: Path, layout: str | None, require_pass: bool, **options: Any) -> None:
    """Judge the decisions, scores or amounts in FILE, whoever made them.

    FILE is text, Excel, Parquet, JSON Lines, ARFF, SPSS, Stata or SAS, also in a zip or gzip, or a
    folder of Parquet parts. The exit code
    is 3 if the verdict is `fail`.
    """
    given = flags.given(options)
    with short_errors("audit"):
        _check_usage(given, layout)
        with quick_imports(skops=False):
            from fair_ssl_pipeline.commands import file_audit

        verdict, screen = file_audit.run(file, out, given, ll144=layout == "ll144")
    click.echo(screen)
    if verdict == "fail" or (require_pass and verdict != "pass"):
        sys.exit(NOT_FAIR)


def _check_usage(given: dict[str, Any], layout: str | None) -> None:
    flags.require_sensitive(given)
    flags.check_decisions(given, ("amount", "stage"))
    if "amount" in given and (named := sorted(given.keys() & _NOT_FOR_AMOUNTS) or layout):
        raise FlagsError(
            "{flag} is for decisions, and does not go with --amount.",
            code="not_for_amounts",
            flag="--layout" if named == layout else flags.spelled(named[0]),
        )
    if "absolute" in given and "max_gap" not in given:
        raise FlagsError(
            "--absolute needs a limit in the amount's own unit: give --max-gap.",
            code="absolute_needs_limit",
        )
    if len(given.get("stage", ())) == 1:
        raise FlagsError(
            "Give --stage for each of two or more stages, in order. For one, use --decision.",
            code="one_stage",
        )
    if layout and flags.has_classes(given):
        raise FlagsError(
            "--layout ll144 counts who was selected: name them in --positive.",
            code="layout_needs_positive",
        )
    if given.get("undecided") == "unfavourable" and flags.has_classes(given):
        raise FlagsError(
            "--undecided unfavourable needs two sides: name the other in --positive.",
            code="undecided_needs_positive",
        )
    if given.get("min_ratio") and "classes" in given and "order" not in given:
        raise FlagsError(
            "--min-ratio needs a better and a worse decision: give --order.",
            code="ratio_needs_order",
        )
    if "max_gap" in given and given["max_gap"] is None and not given.get("min_ratio"):
        raise FlagsError(
            "With --max-gap none, nothing is required. Give --min-ratio too.", code="no_limit"
        )
