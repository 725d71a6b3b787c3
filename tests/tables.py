"""Invented loan tables, and the ways in which people save them."""

import csv
import io

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader.describing import describe

ROLES = {"target": "repaid", "positive": ["yes"], "sensitive": ["gender"], "id": "loan_id"}
FLAGS = ["--target", "repaid", "--positive", "yes", "--sensitive", "gender", "--id", "loan_id"]


def loans(rows=80, seed=0):
    """Return a table exactly as the reader should give it back."""
    rng = np.random.default_rng(seed)

    def text(values, blank=0.0):
        return pd.Series(values, dtype="str").mask(rng.random(rows) < blank)

    income, debt = rng.lognormal(10.5, 1, rows).round(2), rng.uniform(0, 2, rows).round(3)
    repaid = np.log(income) - debt + rng.normal(0, 1, rows) > 9.5
    days = pd.to_timedelta(rng.integers(0, 700, rows), "D")
    return pd.DataFrame(
        {
            "loan_id": text([f"{row:05d}" for row in range(rows)]),
            "applied_on": (pd.Timestamp("2024-01-01") + days).as_unit("us"),
            "income": income,
            "debt": debt,
            "balance": pd.Series(rng.normal(0, 5000, rows).round() + 0).mask(
                rng.random(rows) < 0.1
            ),
            "region": text(rng.choice(["Zürich", "Bern, city", 'The "Alps"', "None"], rows), 0.1),
            "gender": text(rng.choice(["female", "male"], rows), 0.2),
            "repaid": text(np.where(repaid, "yes", "no"), 0.3),
        }
    )


def init(path, **options):
    """Describe and ingest a saved loan table, as `fair-ssl init` does."""
    return describe(path, **ROLES | options)[0]


def changed(description, **settings):
    return TableDescription.parse(description.model_dump() | settings)


def save(table, folder, name="loans.csv", **options):
    table.to_csv(folder / name, index=False, **options)
    return folder / name


def save_sheet(table, folder, edit, **options):
    """Save a workbook whose sheet `edit` has changed."""
    with pd.ExcelWriter(folder / "loans.xlsx") as book:
        table.to_excel(book, sheet_name="Data", index=False, **options)
        edit(book.sheets["Data"])
    return folder / "loans.xlsx"


def save_somehow(table, folder, rng):
    """Save the table in a form drawn at random. Return the file and its encoding."""

    def pick(*options):
        return options[rng.integers(len(options))]

    suffix = pick(".csv", ".csv", ".csv", ".txt", ".xlsx", ".parquet")
    path, encoding = folder / f"loans{suffix}", pick("utf-8", "utf-8", "utf-16", "cp1252")
    is_typed = suffix in (".xlsx", ".parquet") and pick(True, False)
    cells = table if is_typed else _retyped(table, pick)
    if suffix == ".parquet":
        cells.astype({"gender": pick("category", "string")}).to_parquet(path)
        return path, encoding

    rows = [list(cells.columns), *cells.astype(object).fillna("").to_numpy().tolist()]
    for name in ROLES["id"], "gender", "repaid":
        rows[0][rows[0].index(name)] = pick(name, f" {name.upper()} ", name.replace("_", " "))
    for extra in pick([], [[]], [[""] * len(rows[0])], [rows[0]], [["# page 2"], []]):
        rows.insert(rng.integers(2, len(rows)), extra)
    title = pick([], [["Loans; all branches, 2025"], []], [["Exported", "2025-03-01"]])
    footer = pick([], [["Total", "", "123456"]], [[], ["Source: the branch system"]])
    margin = pick([], [""])
    rows = [row + margin for row in title + rows + footer]
    if suffix == ".xlsx":
        with pd.ExcelWriter(path) as book:
            for name, grid in (("Notes", [["Column"], ["repaid"], ["gender"]]), ("Data", rows)):
                page = pd.DataFrame(map(dict, map(enumerate, grid)))
                page.to_excel(book, sheet_name=name, header=False, index=False, startcol=pick(0, 2))
        return path, encoding

    text = io.StringIO(newline="")
    csv.writer(
        text,
        delimiter=pick(",", ";", "\t", "|"),
        lineterminator=pick("\n", "\r\n", "\r"),
        quoting=pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    ).writerows(rows)
    path.write_bytes(text.getvalue().encode(pick(encoding, encoding.replace("-8", "-8-sig"))))
    return path, encoding


def _retyped(table, pick):
    """Return every cell as text, in one locale's way."""
    marks = str.maketrans(",.", pick(",.", ".,", " ,", "'.", "\xa0,"))
    money = pick("{}", "${}", "{} €", "CHF {}")
    minus = pick("-{}", "({})", "{}-")
    date = pick("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%d/%m/%y 00:00")
    as_percent, blank = pick(True, False), pick("", "NA", "n/a", "?", "NULL", " ")

    def number(value, form):
        digits = format(abs(value), form).translate(marks)
        return minus.format(digits) if value < 0 else digits

    def respelled(column):
        usual = column.duplicated() | (column.map(column.value_counts()) < 4)
        return column.where(usual, " " + column.str.upper())

    cells = table.assign(
        applied_on=table.applied_on.dt.strftime(date),
        income=[money.format(number(value, ",.2f")) for value in table.income],
        debt=[number(value, ".1%" if as_percent else ".3f") for value in table.debt],
        balance=table.balance.map(lambda value: number(value, ",.0f"), na_action="ignore"),
        **{name: respelled(table[name]) for name in ("region", "gender", "repaid")},
    )
    return cells.fillna(blank)
