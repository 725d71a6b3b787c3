"""The flags that `init`, `audit` and `monitor` share, and which of them go together."""

import csv
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import isfinite
from typing import Any

import click

from fair_ssl_pipeline.commands.exits import FlagsError

# `Requirement` declares the choices and the defaults, but loads NumPy, which --help must not.
# A test holds the two together.
_CONSTRAINTS = ("demographic_parity", "equal_opportunity", "equalized_odds")
_NO_LIMIT = "none"
_NEEDS = {
    **dict.fromkeys(("positive", "classes", "order"), "decision"),
    **dict.fromkeys(("cutoff", "lower_is_better"), "score"),
    "outcome_positive": "outcome",
    "selected_count": "count",
    "absolute": "amount",
    **dict.fromkeys(("draw", "follow_up"), "id"),
}


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave. `--max-gap none` is among them, as None."""
    found = {name: value for name, value in options.items() if value not in (None, ())}
    if found.get("max_gap") == _NO_LIMIT:
        found["max_gap"] = None
    if "probabilities" in found:
        found.setdefault("sensitive", ())
    return found


def has_classes(given: Mapping[str, Any]) -> bool:
    """Whether three or more values are kept apart, and not put on two sides."""
    return "classes" in given or "order" in given


def spelled(name: str) -> str:
    """An option's name as its flag."""
    return f"--{name.replace('_', '-')}"


def require_sensitive(given: Mapping[str, Any]) -> None:
    """Refuse options that name no groups, neither in a column nor by probabilities."""
    if not (given.get("sensitive") or "probabilities" in given):
        raise FlagsError(
            "Name the column of groups to compare in --sensitive.", code="no_sensitive_flag"
        )


def check_decisions(given: Mapping[str, Any], further: tuple[str, ...] = ()) -> None:
    """Refuse flags of `decisions` that do not go together. The `further` ones may replace them."""
    if len(given.keys() & {"decision", "score", "selected_count", *further}) != 1:
        of_counts = ", or in --selected-count" if given.keys() & {"count", "selected_count"} else ""
        others = f" Or use {' or '.join(map(spelled, further))}." if further else ""
        raise FlagsError(
            f"Name one column to judge, in --decision or in --score{of_counts}.{others}",
            code="decision_or_score",
        )
    if "count" in given and (named := sorted(given.keys() & {"id", "split_by"})):
        raise FlagsError(
            "With --count, a row stands for several people, so {flag} cannot name its person. "
            "Leave one of them out.",
            code="counts_with_people",
            flag=spelled(named[0]),
        )
    if "decision" in given and ("positive" in given) == has_classes(given):
        raise FlagsError(
            "--decision needs either its favourable value in --positive, or --classes or --order.",
            code="positive_or_classes",
        )
    for name, needed in _NEEDS.items():
        if name in given and needed not in given:
            raise FlagsError(
                "{flag} goes with {needed}.",
                code="flag_needs_another",
                flag=spelled(name),
                needed=spelled(needed),
            )
    if "outcome" in given and ("outcome_positive" in given) == has_classes(given):
        raise FlagsError(
            "With --classes or --order, the outcome has the same values, and no --outcome-positive."
            if has_classes(given)
            else "--outcome needs its favourable value in --outcome-positive.",
            code="outcome_positive_or_classes",
        )
    if given.get("constraint") in _CONSTRAINTS[1:] and "outcome" not in given:
        raise FlagsError(
            f"--constraint {given['constraint']} needs --outcome.", code="constraint_needs_outcome"
        )
    if not isfinite(given.get("cutoff", 0)):
        raise FlagsError(
            f"--cutoff must be a finite number, not {given['cutoff']}.", code="cutoff_not_finite"
        )


def _items(text: str, entry: str, option: click.Parameter) -> list[str]:
    """Split at commas. A value that has one goes between double quotes, as in a CSV file."""
    items = [
        item.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for item in row
    ]
    if not items or not all(items):
        raise click.BadParameter(f"{entry!r} is not of the form {option.metavar}.")
    if len(set(items)) < len(items):
        raise click.BadParameter(f"{entry!r} repeats a name or a number. Give each once.")
    return items


def _listed(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return None if text is None else _items(text, text, option)


def _pairs(context: click.Context, option: click.Parameter, entries: tuple[str, ...]) -> Any:
    """Turn each COL=A,B into a name and a list."""
    pairs = []
    for entry in entries:
        name, _, listed = entry.partition("=")
        pairs.append((name, _items(listed if name.strip() else "", entry, option)))
    return tuple(pairs)


def _by_column(context: click.Context, option: click.Parameter, entries: tuple[str, ...]) -> Any:
    lists = dict(_pairs(context, option, entries))
    if len(lists) < len(entries):
        raise click.BadParameter(f"{' '.join(entries)!r} repeats a name. Give each once.")
    return lists or None


def _one_by_column(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    lists = _by_column(context, option, given) or {}
    return {name.strip(): ", ".join(items) for name, items in lists.items()} or None


def _gap(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is not None and text.casefold() == _NO_LIMIT:
        return _NO_LIMIT
    return click.FLOAT(text, option, context)


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def add(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add


labels = _together(
    click.option(
        "--positive",
        metavar="VALUE",
        multiple=True,
        help="The value that earns the favourable decision: a loan, an interview or, in "
        "screening, care (so name the illness). Repeats.",
    ),
    click.option(
        "--classes",
        is_flag=True,
        default=None,
        help="In place of --positive: keep three or more values apart.",
    ),
    click.option(
        "--order",
        metavar="A,B,C",
        callback=_listed,
        help="As --classes, for values that have an order. List them all, worst first.",
    ),
)

decisions = _together(
    click.option("--decision", metavar="COL", help="The decisions. Needs --positive or --classes."),
    labels,
    click.option("--score", metavar="COL", help="In place of --decision: a score to cut."),
    click.option(
        "--cutoff",
        metavar="V",
        type=float,
        help="The least score that counts as high. Default: an audit judges every decile, and a "
        "monitor the first file's median.",
    ),
    click.option(
        "--lower-is-better",
        is_flag=True,
        default=None,
        help="A low score is the favourable one, as with a risk of default.",
    ),
    click.option(
        "--count", metavar="COL", help="In a table of counts, how many people each row stands for."
    ),
    click.option(
        "--selected-count",
        metavar="COL",
        help="In place of --decision: how many of the people in --count were selected.",
    ),
    click.option("--outcome", metavar="COL", help="What really happened. It may be blank."),
    click.option(
        "--outcome-positive",
        metavar="VALUE",
        multiple=True,
        help="The outcome that should have had the favourable decision. Repeats.",
    ),
)

reading = _together(
    click.option(
        "--sensitive", metavar="COL", multiple=True, help="The groups to compare. Repeats."
    ),
    click.option(
        "--bands",
        metavar="COL=CUT,CUT",
        multiple=True,
        callback=_by_column,
        help="Cuts a numeric sensitive column, as in age=40,62. Repeats.",
    ),
    click.option(
        "--merge",
        metavar="COL=VALUE,VALUE",
        multiple=True,
        callback=_pairs,
        help="Joins groups under the first name, as in race=Other,Mixed. Repeats.",
    ),
    click.option(
        "--probabilities",
        metavar="COL=COL,COL",
        multiple=True,
        callback=_by_column,
        help="Columns with a sensitive column's probabilities, as in race=p_white,p_other. "
        "Repeats.",
    ),
    click.option(
        "--weight", metavar="COL", help="How much each row counts, such as a survey weight."
    ),
    click.option("--id", metavar="COL", help="Identifies a row."),
    click.option("--split-by", metavar="COL", help="Names the person, where one has several rows."),
    click.option("--drop", metavar="COL", multiple=True, help="A column to leave out. Repeats."),
    click.option(
        "--unknown", metavar="[COL=]VALUE", multiple=True, help="Stands for a blank. Repeats."
    ),
    click.option(
        "--known",
        metavar="[COL=]VALUE",
        multiple=True,
        help="A group, decision or score that only looks like a blank, as NA may. Repeats.",
    ),
    click.option(
        "--rows",
        type=click.Choice(["all", "shown"]),
        help="Whether the rows that a workbook hides count. Default: all.",
    ),
    click.option(
        "--sheet",
        metavar="NAME",
        help="The sheet, or the file in a zip, if several hold the columns.",
    ),
    click.option("--encoding", metavar="NAME", help="The text's encoding, if it is not UTF-8."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Settles numbers such as 1,234."),
    click.option(
        "--day-first/--month-first", default=None, help="Settles dates such as 01/02/2024."
    ),
)

requirement = _together(
    click.option(
        "--constraint",
        type=click.Choice(_CONSTRAINTS),
        help="Which rates must be alike. Default: demographic_parity, the selection rates.",
    ),
    click.option(
        "--max-gap",
        metavar="GAP",
        callback=_gap,
        help="The largest fair gap between groups, or none beside --min-ratio. Default: 0.05.",
    ),
    click.option(
        "--min-ratio",
        metavar="RATIO",
        type=float,
        help="The least fair ratio of the lowest selection rate to the highest, such as 0.8. "
        "By default a ratio under 0.8 vetoes an audit's pass; 0 turns that off.",
    ),
)

evidence = _together(
    click.option(
        "--blanks",
        type=click.Choice(["unknown", "either", "features", "group"]),
        help="What blank groups may depend on: the other columns and the decision, or the group "
        "itself. Default: unknown, so a verdict that depends on it is conditional.",
    ),
    click.option(
        "--judge-intersections/--no-judge-intersections",
        default=None,
        help="Hold the intersections of several sensitive columns to the limit, or only show "
        "them. Default: they fail an audit when k columns' cells differ by over k times the limit.",
    ),
    click.option(
        "--min-group-size",
        metavar="ROWS",
        type=int,
        help="A smaller group is shown, but not judged. Default: 30.",
    ),
    click.option(
        "--confidence", metavar="LEVEL", type=float, help="Of every interval. Default: 0.95."
    ),
)

like_for_like = _together(
    click.option(
        "--amount", metavar="COL", help="In place of --decision: pay or a price, to compare means."
    ),
    click.option(
        "--absolute",
        is_flag=True,
        default=None,
        help="An amount's gap is in its own unit, and no share of the higher mean.",
    ),
    click.option(
        "--stage",
        metavar="COL=VALUE",
        multiple=True,
        callback=_pairs,
        help="In place of --decision: a stage, and the values that pass it. Repeats, in order.",
    ),
    click.option(
        "--within",
        metavar="COL",
        multiple=True,
        help="Compare only people who share its value, such as the job. Repeats.",
    ),
    click.option(
        "--control",
        metavar="COL",
        multiple=True,
        help="Hold this equal by a model, such as a credit factor. Repeats.",
    ),
    click.option(
        "--where",
        metavar="COL=VALUE,VALUE",
        multiple=True,
        callback=_by_column,
        help="Keep only the rows with one of these values. Repeats.",
    ),
    click.option(
        "--reference-group",
        metavar="COL=GROUP",
        multiple=True,
        callback=_one_by_column,
        help="The group that ratios and tests compare with. Default: the highest rate. Repeats.",
    ),
)

# What `audit` and `monitor` both take.
judging = _together(decisions, reading, requirement, evidence)


@contextmanager
def _in_env(name: str) -> Iterator[None]:
    """Kedro reads this variable wherever a session is opened."""
    before, os.environ["KEDRO_ENV"] = os.environ.get("KEDRO_ENV", ""), name
    try:
        yield
    finally:
        os.environ["KEDRO_ENV"] = before


def _use_env(context: click.Context, _: click.Parameter, name: str | None) -> None:
    if name:
        context.with_resource(_in_env(name))


env = click.option(
    "--env",
    metavar="NAME",
    callback=_use_env,
    expose_value=False,
    help="The folder under conf/ whose settings apply, as in `kedro run --env`.",
)
