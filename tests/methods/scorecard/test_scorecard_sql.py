"""SQLite and a real PostgreSQL give Python's points and decision for every row."""

import csv
import io
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from problems import refuses, warns

from fair_ssl_pipeline import DataWarning, FairScorecard, InputError
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader.reading import read_features, read_frame
from fair_ssl_pipeline.sample import typed

pytestmark = pytest.mark.filterwarnings("ignore:The rule is NOT constrained")

TABLE, TABLE_SQL = 'the "new" applicant\'s', '"the ""new"" applicant\'s"'
JOBS = ["cook's mate", 'the "boss"', "a, b", "back\\slash %s ?", "Café Éclair", "x'); --"]
NO, YES = "won't pay", 'it\'s "paid"'
TYPES = {
    "id": "integer",
    'in"come': "double precision",
    "points": "numeric",
    "owner's job": "text",
    "day": "date",
    "Seen At": "timestamptz",
    "select": "boolean",
    "grade": "double precision",
    "case": "text",
}


def applicants(rows, seed):
    rng = np.random.default_rng(seed)
    job, grade, case = (rng.integers(size, size=rows) for size in (len(JOBS), 3, 2))
    income, points, day, hour = rng.normal(size=(4, rows))
    flag, start = rng.random(rows) < 0.5, pd.Timestamp("2024-01-01")
    X = pd.DataFrame(
        {
            'in"come': (income * 1e-5).round(6),
            "points": (points * 10).round(),
            "owner's job": np.array(JOBS)[job],
            "day": start + pd.to_timedelta((day * 30).round(), "D"),
            "Seen At": start.tz_localize("UTC") + pd.to_timedelta((hour * 72).round(), "h"),
            "select": pd.array(flag, dtype="boolean"),
            "grade": pd.Categorical(grade),
            "case": pd.Categorical(np.array(["a", "A"])[case]),
        }
    )
    merit = income + points + day + hour + 0.6 * job + 2 * flag + grade + 2 * case
    is_blank = rng.random(X.shape) < 0.08
    y = np.where(merit - 2 * is_blank[:, 2] > 4.5, YES, NO)
    return X.mask(is_blank), y


@pytest.fixture(scope="module")
def card():
    card = FairScorecard(tolerance=1, pos_label=YES, random_state=0).fit(*applicants(1500, 0))
    assert set(card.points_["feature"]) == set(TYPES) - {"id"}
    return card


@pytest.fixture(scope="module")
def new():
    X = applicants(1200, 1)[0].astype({"grade": float, "case": "str"})
    odd = ["never seen", " COOK'S MATE ", "CAFÉ ÉCLAIR", "café éclair", "", " ", "N/A", "?"]
    X.loc[:79, "owner's job"] = odd * 10
    X.loc[80:99, ["grade", "case"]] = [7, "b"]
    X.loc[100:299, "Seen At"] = X["Seen At"].dt.floor("D") - pd.Timedelta(microseconds=1)
    X.loc[300:499, "Seen At"] = X["Seen At"].dt.floor("D")
    return X.assign(id=range(len(X)))[list(TYPES)]


def expected(card, X):
    return list(zip(X.id, card.total(X), card.predict(X), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland"])
def test_postgresql_agrees_with_python(card, new, postgresql, zone):
    columns = ", ".join('"' + name.replace('"', '""') + f'" {kind}' for name, kind in TYPES.items())
    rows = new.astype(object).fillna({'in"come': "NaN"}).to_csv(index=False, header=False)
    answer = postgresql(
        f"SET TIME ZONE '{zone}'; CREATE TEMPORARY TABLE {TABLE_SQL} ({columns});\n"
        f"COPY {TABLE_SQL} FROM STDIN (FORMAT csv);\n{rows}\\.\n"
        f"{card.to_sql(['pg_temp', TABLE], keep='id')} ORDER BY id;"
    )
    found = [(int(at), int(total), side) for at, total, side in csv.reader(io.StringIO(answer))]
    assert found == expected(card, new)


@pytest.mark.parametrize("as_text", [False, True])
def test_sqlite_agrees_with_python(card, new, as_text):
    stored = new
    if as_text:  # as the shell's .import leaves a file: all text, and empty for a blank
        written = new.astype({"select": "Int64"}).to_csv(index=False, date_format="%Y-%m-%dT%T.%f")
        stored = pd.read_csv(io.StringIO(written), dtype=str, na_filter=False).assign(id=new.id)
    with closing(sqlite3.connect(":memory:")) as database:
        stored.to_sql(TABLE, database, index=False)
        assert database.execute(card.to_sql(TABLE, ["id"])).fetchall() == expected(card, new)
        assert list(pd.read_sql(card.to_sql(TABLE), database)) == ["points", "decision"]
        assert {side for *_, side in expected(card, new)} == {NO, YES}

        database.execute(f"ALTER TABLE {TABLE_SQL} DROP COLUMN day")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            database.execute(card.to_sql(TABLE))


@pytest.fixture(scope="module")
def export():
    """A raw export, all text, with its workspace's card, settings, and totals of its rows."""
    rng, rows = np.random.default_rng(0), 900
    homes = ["Own", "OWN ", "owner", "rents a flat", "Rents  a flat", "NA", "n/a", "XX", "co–op"]
    home, pay, day = (rng.integers(size, size=rows) for size in (len(homes), 40, 300))
    pays = np.select([pay < 3, pay < 5, pay < 7], ["-1", "-1.0", "ask"], pay.astype(str))
    days = (np.datetime64("2024-01-01") + day).astype(str)
    merit = np.array([4, 4, 4, 0, 0, 6, 2, 2, 8])[home] + np.where(pay < 7, 4, pay / 10) + day / 80
    raw = pd.DataFrame(
        {
            "home": np.array(homes)[home],
            "pay": pays,
            "day": np.where(day > 270, "1900-01-01", days),
            "sex": rng.choice(["f", "m"], rows),
            "paid": np.where(merit > 7.5, "yes", "no"),
        }
    )
    settings = {
        "features": {"home": "category", "pay": "number", "day": "date"},
        "merge": {"home": {"Own": ["owner"]}},
        "unknown": {"home": ["XX"], "pay": ["-1", "ask"], "day": ["1900-01-01"]},
        "spellings": {"home": ["NA"]},
    }
    roles = {"target": "paid", "positive": "yes", "negative": "no", "sensitive": "sex"}
    read = read_frame(raw, TableDescription.parse(settings | roles))
    card = FairScorecard(tolerance=1, pos_label="yes", random_state=0)
    card.fit(typed(read.table[["home", "pay", "day"]]), read.table.paid)
    assert card.points_["feature"].nunique() == 3
    raw.loc[:3, "home"] = ["CO-OP", "tent", "?", "Owner"]
    table = read_features(raw, read.description).table
    raw = raw[table.notna().any(axis=1)].reset_index(drop=True)
    totals = card.total(typed(read_features(raw, read.description).table))
    return raw.assign(id=raw.index), card, read.description.model_dump(), totals.tolist()


def test_sqlite_reads_a_raw_export_as_its_workspace_does(export):
    raw, card, reading, totals = export
    with closing(sqlite3.connect(":memory:")) as database:
        raw.to_sql("raw", database, index=False)
        assert pd.read_sql(card.to_sql("raw", reading=reading), database).points.tolist() == totals
        assert (pd.read_sql(card.to_sql("raw"), database).points != totals).mean() > 0.2

        database.execute("UPDATE raw SET pay = '$1,200' WHERE id = 0")
        database.execute("UPDATE raw SET day = '31/12/2024' WHERE id = 1")
        found = database.execute(card.to_sql("raw", reading=reading)).fetchall()
        assert [at for at, row in enumerate(found) if row == (None, None)] == [0, 1]


@pytest.mark.slow
def test_postgresql_reads_a_raw_export_as_its_workspace_does(export, postgresql):
    raw, card, reading, totals = export
    answer = postgresql(
        "CREATE TEMPORARY TABLE raw (home text, pay text, day date, sex text, paid text, id int);\n"
        f"COPY raw FROM STDIN (FORMAT csv);\n{raw.to_csv(index=False, header=False)}\\.\n"
        f"{card.to_sql('raw', 'id', reading=reading)} ORDER BY id;"
    )
    assert [int(row[1]) for row in csv.reader(io.StringIO(answer))] == totals


def test_what_a_database_may_store_differently_is_told(card):
    with refuses("keep_names_result"):
        card.to_sql(TABLE, keep="points")
    days = pd.Series(np.arange(100))
    waits = pd.DataFrame({"wait": pd.to_timedelta(days, "D")})
    with refuses("query_of_durations", columns=["wait"]):
        FairScorecard(random_state=0).fit(waits, days > 50).to_sql(TABLE)
    with pytest.warns(DataWarning, match="as numbers"):
        read = FairScorecard(random_state=0).fit(days.map("${}".format).to_frame("pay"), days > 50)
    with warns("query_of_text"):
        assert "THEN TRUE WHEN" in read.to_sql(TABLE)


# For each column, the types that a database may give it, and untidy cells for when it is text.
STORED = {
    "debt": (
        ["real", "double precision", "numeric(4,2)", "text"],
        [
            "0.2-0.4",
            "1.2.3",
            "2024-01-31",
            "35%",
            "--1",
            "1e",
            ".",
            " 0.35 ",
            "+.35",
            "35E-2",
            "e5",
        ],
    ),
    "rate": (["real", "numeric(3,2)", "text"], ["1.50", "+1.5", "15e-1", "01.5", "2.", "1,5", "9"]),
    "owns": (["boolean", "integer", "numeric(2,1)", "text"], ["TRUE", "False", "1.0", "yes", "2x"]),
    "job": (
        ["text", "varchar(30)", "char(30)"],
        [
            "COOK",
            "co\u200bok",
            "cook\t",
            "ｃｏｏｋ",
            "sea\xa0captain",
            "sea      captain",
            "ÉLÈVE",
            "é",
        ],
    ),
}


def typed_rows(rng, rows):
    X = pd.DataFrame(
        {
            "debt": rng.integers(10, 90, rows) / 100,
            "rate": pd.Categorical(rng.choice([1.5, 2.0, 2.25], rows)),
            "owns": rng.integers(2, size=rows),
            "job": rng.choice(["cook", "sea captain", "élève"], rows),
        }
    )
    merit = X.owns - 4 * X.debt + 2 * X.rate.astype(float) + X.job.str.len() / 4
    return X, merit + rng.logistic(size=rows) / 4 > 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.DataWarning")
@pytest.mark.parametrize("seed", range(8))
def test_under_any_type_and_spelling_the_query_gives_pythons_points_or_null(seed, postgresql):
    rng = np.random.default_rng(seed)
    card = FairScorecard(tolerance=1, random_state=0).fit(*typed_rows(rng, 600))
    assert set(card.used_features_) == set(STORED)
    tidy = typed_rows(rng, 200)[0].astype(object)
    kinds = {
        name: types[(seed + at) % len(types)]
        for at, (name, (types, _)) in enumerate(STORED.items())
    }
    untidy = [
        tidy.iloc[[at]].assign(**{name: cell})
        for name, (_, cells) in STORED.items()
        for at, cell in enumerate(cells if kinds[name] == "text" else ())
    ]
    empty = pd.DataFrame(dict.fromkeys(STORED, (None,)))
    rows = pd.concat([tidy, *untidy, empty], ignore_index=True)

    def in_python(row):
        try:
            return card.total(row)[0]
        except InputError:
            return None

    points = [*card.total(tidy), *map(in_python, untidy), None]
    assert list(card.total(tidy.astype({"debt": "float32"}))) == points[: len(tidy)]
    columns = ", ".join(f"{name} {kind}" for name, kind in kinds.items())
    create, query = f"CREATE TEMPORARY TABLE a (id integer, {columns});", card.to_sql("a", "id")
    copy = f"COPY a FROM STDIN (FORMAT csv);\n{rows.to_csv(header=False)}\\.\n"
    answer = csv.reader(io.StringIO(postgresql(f"{create}\n{copy}{query} ORDER BY id;")))
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(create)
        database.executemany("INSERT INTO a VALUES (?, ?, ?, ?, ?)", rows.itertuples())
        of_sqlite = [row[1] for row in database.execute(query)]
    for found in (of_sqlite, [int(row[1]) if row[1] else None for row in answer]):
        assert found[: len(tidy)] == points[: len(tidy)] and found[-1] is None
        assert [at for at, each in enumerate(found) if each not in (None, points[at])] == []
