"""Say in a few lines what was understood of a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.text_table import text_table
from fair_ssl_pipeline.data.barred import strongest_features
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.protected import is_age
from fair_ssl_pipeline.data.reader.arrays import count_distinct, each_column, is_known
from fair_ssl_pipeline.data.reader.checks import one_outcome
from fair_ssl_pipeline.errors import listing

_GROUPS_SHOWN = 12
_RATES = {
    "demographic_parity": "selection rates",
    "equal_opportunity": "true positive rates",
    "equalized_odds": "true and false positive rates",
}


def summarise(ingested: Dataset) -> str:
    """Return the rows, each column's type, the counts of outcomes and groups, and the warnings."""
    table, given = ingested.table, ingested.description
    roles: dict[str | None, str] = {given.split_by: "split by", given.id: "id"}
    roles.update(given.features.items())
    roles.update({given.target: "target", **dict.fromkeys(given.sensitive, "sensitive")}.items())
    roles.update(dict.fromkeys(given.share_columns, "probability") | {given.weight: "weight"})
    roles.update({given.incumbent: "incumbent", given.time: "time"})
    cells = [["Column", "Type", "Blank", "Values"]]
    groups = {name: g for each in given.probabilities.values() for g, name in each.items()}
    shown = each_column(lambda name: _values(table[name], roles[name]), table, len(table))
    for (name, column), values in zip(table.items(), shown, strict=True):
        blanks = len(column) - np.count_nonzero(is_known(column))
        if name == given.incumbent:
            values = _incumbent(column, given)
        if name in groups:
            values += f", of being {groups[name]!r}"
        cells.append([str(name), roles[name], f"{blanks:,}", values])
    sheet = f" from the sheet {given.sheet!r}" if given.sheet else ""
    lines = [f"Read {len(table):,} rows{sheet}.", "", *text_table(cells, ["<", "<", ">9", "<"])]
    lines += ["", _outcomes(given), _requirement(given), *_of_features(ingested)]
    warnings = [*ingested.problems, *one_outcome(table[given.target])]
    if warnings:
        lines += ["", *(f"Warning: {warning}" for warning in warnings)]
    return "\n".join(lines)


def _outcomes(given: TableDescription) -> str:
    if given.order:
        return f"The outcomes, worst first, are {listing(given.order, 12)}."
    if given.classes:
        return f"The outcomes are {listing(given.classes, 12)}, in no order."
    other = listing(given.negative, 12) or "the first other value that is given"
    return (
        f"The favourable outcome is {listing(given.positive)}; the unfavourable one is {other}.\n"
        "The model selects those who are likely to have the favourable one: for a loan, a job or "
        "care."
    )


def _of_features(ingested: Dataset) -> Iterator[str]:
    if strongest := strongest_features(ingested):
        yield (
            f"The outcome follows {listing(strongest)} most closely. Is each known when the "
            "decision is made? If not, add --drop COL."
        )
    if ages := list(filter(is_age, ingested.description.features)):
        yield f"Age stays among the features, in {listing(ages)}. The report will say so."


def _incumbent(column: pd.Series, given: TableDescription) -> str:
    if (least := given.approved_from) is None:
        return f"{_values(column, 'number')}, with no cutoff"
    approved = f"{(column >= least).sum():,} approved"
    if isinstance(given.incumbent_cutoff, list):
        return f"{approved} ({listing(given.incumbent_cutoff)}), {(column < least).sum():,} not"
    return f"{_values(column, 'number')}; {approved} from {least:,.7g}"


def _requirement(given: TableDescription) -> str:
    limits = []
    if given.max_gap is not None:
        of = " of each class" if given.classes else ""
        if given.order and given.constraint == "demographic_parity":
            of = " of each grade or better"
        rates = _RATES[given.constraint] + of
        limits.append(f"{rates} differ between groups by at most {100 * given.max_gap:g} points")
    if given.min_ratio:
        limits.append(f"the lowest selection rate is at least {given.min_ratio:g} of the highest")
    return f"A model is fair if {', and '.join(limits)}."


def _values(column: pd.Series, role: str) -> str:
    if role in ("number", "weight", "probability", "incumbent"):
        numbers = column.to_numpy()
        return f"{np.fmin.reduce(numbers):,.7g} to {np.fmax.reduce(numbers):,.7g}"
    if role in ("date", "time"):
        return f"{column.min().date()} to {column.max().date()}"
    if role not in ("target", "sensitive"):
        return f"{count_distinct(column):,} different"
    counts = column.value_counts()
    shown = [f"{count:,} {label!r}" for label, count in counts.head(_GROUPS_SHOWN).items()]
    if len(counts) > _GROUPS_SHOWN:
        shown.append("...")
    return ", ".join(shown) or "none known"
