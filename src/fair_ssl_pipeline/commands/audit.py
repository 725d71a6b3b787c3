"""`fair-ssl audit`."""

import sys
from pathlib import Path
from typing import Any

import click

from fair_ssl_pipeline.commands import flags
from fair_ssl_pipeline.commands.terminal import refusals, say

_NOT_FAIR = 3


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@flags.decisions
@flags.reading
@flags.requirement
@flags.evidence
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
@click.option("--require-pass", is_flag=True, help="End with code 3 on `inconclusive` too.")
def audit(file: Path, out: Path, layout: str | None, require_pass: bool, **options: Any) -> None:
    """Judge the decisions or the scores in FILE, whoever made them.

    FILE is text, Excel, Parquet, ARFF, SPSS, Stata or SAS, also in a zip or gzip. The exit code
    is 3 if the verdict is `fail`.
    """
    given = flags.given(options)
    _check_usage(given, layout)
    from fair_ssl_pipeline.commands import file_audit

    with refusals("audit"):
        verdict, screen = file_audit.run(file, out, given, ll144=layout == "ll144")
    say(screen)
    if verdict == "fail" or (require_pass and verdict != "pass"):
        sys.exit(_NOT_FAIR)


def _check_usage(given: dict[str, Any], layout: str | None) -> None:
    if "sensitive" not in given:
        raise click.UsageError("Name the column of groups to compare in --sensitive.")
    flags.check_decisions(given)
    if layout and ("classes" in given or "order" in given):
        raise click.UsageError("--layout ll144 counts who was selected: name them in --positive.")
    if "min_ratio" in given and "classes" in given and "order" not in given:
        raise click.UsageError("--min-ratio needs a better and a worse decision: give --order.")
    if "max_gap" in given and given["max_gap"] is None and "min_ratio" not in given:
        raise click.UsageError("With --max-gap none, nothing is required. Give --min-ratio too.")
