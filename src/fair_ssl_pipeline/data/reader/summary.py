"""Say in a few lines what was understood of a table."""

import pandas as pd

from fair_ssl_pipeline.data.reader.reading import Ingested
from fair_ssl_pipeline.errors import listing

_GROUPS_SHOWN = 12
_UNDECIDED = {"pending", "open", "current", "in progress", "tbd", "none", "prefer not to say"}


def summarise(ingested: Ingested) -> str:
    """Return the rows, each column's type, the counts of outcomes and groups, and the warnings."""
    table, given = ingested.table, ingested.description
    roles: dict[str | None, str] = {given.split_by: "split by", given.id: "id"}
    roles.update(given.features.items())
    roles.update({given.target: "target", **dict.fromkeys(given.sensitive, "sensitive")}.items())
    width = max(map(len, ["Column", *table.columns]))
    lines = [
        f"Read {len(table):,} rows{f' from the sheet {given.sheet!r}' if given.sheet else ''}.",
        "",
        f"  {'Column':<{width}}  {'Type':<9}  {'Blank':>9}  Values",
    ]
    for name, column in table.items():
        blanks, values = column.isna().sum(), _values(column, roles[name])
        lines.append(f"  {name:<{width}}  {roles[name]:<9}  {blanks:>9,}  {values}")
    lines += [
        "",
        f"The favourable outcome, which a person would want, is {listing(given.positive)}; "
        f"the unfavourable one is {listing(given.negative, 12)}.",
    ]
    warnings = list(ingested.warnings)
    undecided = [value for value in given.negative if value.casefold() in _UNDECIDED]
    if undecided and len(given.negative) > 1:
        warnings.append(
            f"{listing(undecided)} counts as unfavourable. If it means that the outcome is not "
            "known yet, move it from `negative` to `unknown` (--unknown in fair-ssl init)."
        )
    return "\n".join(lines + [""] * bool(warnings) + [f"Warning: {text}" for text in warnings])


def _values(column: pd.Series, role: str) -> str:
    if role == "number":
        return f"{column.min():,.7g} to {column.max():,.7g}"
    if role == "date":
        return f"{column.min().date()} to {column.max().date()}"
    if role not in ("target", "sensitive"):
        return f"{column.nunique():,} different"
    counts = column.value_counts()
    shown = [f"{count:,} {label!r}" for label, count in counts.head(_GROUPS_SHOWN).items()]
    return ", ".join(shown + ["..."] * (len(counts) > _GROUPS_SHOWN))
