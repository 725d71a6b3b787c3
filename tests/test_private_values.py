"""Every command, on a table with marked values: only the files of rows may hold a mark."""

import logging
import os
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from marks import find_marks

from fair_ssl_pipeline.commands.main import main

ROWS = re.compile(
    r"data/(01_raw/|02_intermediate/|03_primary/|05_model_input/completed_groups"
    r"|07_model_output/(predictions|to_label))|\.ids-[\w-]+\.parquet"
)
TEXTS = {
    "gender": "in transition since May - ask Dr Okafor, who has known them for many years",
    "repaid": "no - rang about the bailiffs",
    "approved": "declined after the Pemberton letter",
    "grade": "withdrew to Zanzibar",
    "job": "lighthouse keeper",
    "balance": "see the Quillfeather file",
    "id": "NHS-Xylander",
    "person": "Wojciechowska",
}
WORDS = ["Okafor", "in transition", "bailiffs", "Pemberton", "Zanzibar", "lighthouse"]
WORDS += ["Quillfeather", "Xylander", "Wojciechowska"]
NUMBERS = {"income": 765_432.98, "age": 103.456789, "score": 987.654321, "weight": 3.14159265}
DATES = {"born": "1931-03-17 04:05:06", "applied": "2025-11-23 07:08:09"}
PLAIN = "--sensitive gender --id id --split-by person"
FULL = f"{PLAIN} --sensitive age --bands age=40 --weight weight"
# Shorter training changes no kind of output. tests/methods/test_private_values.py has every method.
SHORT = {
    "cgl": {"group_classifier": {"epochs": 1}},
    "models": {"fairswirl": {"steps": 3}, "cgl_mfd": {"estimator": {"epochs": 1}}},
    "tune": {"trials": 1, "max_epochs": 1, "jobs": 1},
    "sweep": {"seeds": 1, "models": "forest", "grid": {"label_share": 1}, "jobs": 1},
}


def applicants(rows=601):
    """The table and its marks: one person's cells, and each number that a summary would pick."""
    rng = np.random.default_rng(0)
    merit = rng.normal(size=rows)

    def times(first, days):
        return pd.Timestamp(first) + pd.to_timedelta(rng.integers(days * 86_400, size=rows), "s")

    table = pd.DataFrame(
        {
            "id": [f"A{each}" for each in range(rows)],
            "person": [f"P{each}" for each in range(rows)],
            "gender": rng.choice(["female", "male", None], rows, p=[0.45, 0.45, 0.1]),
            "age": rng.uniform(20, 70, rows),
            "income": np.exp(10.5 + merit / 2),
            "balance": rng.normal(0, 9e3, rows).round(4).astype(str),
            "job": rng.choice(["care", "industry"], rows),
            "born": times("1950-01-01", 15_000),
            "applied": times("2015-01-01", 3000),
            "score": 600 + 40 * (merit + rng.normal(size=rows)),
            "weight": rng.uniform(1, 2, rows),
            "approved": np.where(merit + rng.normal(size=rows) > 0, "yes", "no"),
            "grade": np.array(["low", "middle", "high"])[np.digitize(merit, [-0.5, 0.5])],
            "repaid": np.where(merit + rng.normal(size=rows) / 2 > 0, "yes", "no"),
        }
    )
    table["repaid"] = table.repaid.mask(table.index % 5 == 4)
    planted = TEXTS | NUMBERS | {name: pd.Timestamp(each) for name, each in DATES.items()}
    table.loc[3, list(planted)] = list(planted.values())
    picked = table[[*NUMBERS, *DATES]].quantile([0, 0.5, 1], "index", False, "nearest")
    return table, [*WORDS, *picked.stack()]


TABLE, MARKS = applicants()


def fair_ssl(command):
    with mock.patch.dict(os.environ):
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert result.exit_code in (0, 3), result.output
    return result.output


def leaks(folder):
    found = find_marks(MARKS, folder)
    return [each for each in found if not ROWS.search(Path(each[0]).as_posix())]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    (folder := tmp_path / "out").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize(
    "flags",
    [
        f"--decision approved --positive yes --outcome repaid --outcome-positive yes {FULL}",
        f"--score score --outcome repaid --outcome-positive yes {FULL} --judge-intersections",
        f"--decision grade --classes {PLAIN}",
    ],
    ids=["decisions", "scores", "classes"],
)
def test_an_audit_and_a_monitor_hold_no_mark(flags, folder):
    fair_ssl(f"audit ../table.csv {flags}")
    log = fair_ssl(f"monitor ../table.csv {flags}")
    assert {"audit/report.html", "monitor.json", "monitor.html"} <= {
        each.relative_to(folder).as_posix() for each in folder.rglob("*")
    }
    assert leaks(folder) + find_marks(MARKS, log.encode()) == []


def test_the_tables_of_local_law_144_hold_no_mark(folder):
    fair_ssl("audit ../table.csv --score score --sensitive gender --sensitive job --layout ll144")
    assert (folder / "audit/ll144.csv").exists() and leaks(folder) == []


def test_the_search_finds_a_group_that_is_named_on_request(folder):
    fair_ssl(f"audit ../table.csv --decision approved --positive yes {PLAIN} --min-group-size 1")
    found = {Path(place).name for place, mark in leaks(folder) if mark == "Okafor"}
    assert found == {"audit.json", "groups.csv", "report.html"}


def test_a_workspace_holds_marks_in_its_rows_alone(folder, open_project, caplog):
    assert set(main.list_commands(None)) == {
        *("audit", "init", "monitor", "promote", "prune", "rollback", "status", "suggest"),
        *("upgrade", "examples"),
    }, "Add the new command to this file."
    caplog.set_level(logging.INFO, "fair_ssl_pipeline")
    roles = f"{PLAIN} --sensitive age --bands age=40 --drop weight --time applied"
    today = "--incumbent score --incumbent-cutoff 600"
    fair_ssl(f"init . --data ../table.csv --target repaid --positive yes {roles} {today}")
    project = open_project(folder)
    project.configure("parameters", SHORT)
    project.run()
    # The networks take no weights.
    project.run(train=["scorecard"], table={"weight": "weight"}, register={"promotion": "manual"})
    project.run("predict", input="../table.csv", model="latest")
    project.run("tune")
    project.run("sweep")
    # The monitor counts no row that the champion was trained on.
    later = TABLE.assign(id=TABLE.id + "+", person=TABLE.person + "+", score=TABLE.score + 1)
    later.to_csv("../later.csv", index=False)
    for command in ("promote 2", "monitor ../later.csv", "rollback", "status", "upgrade"):
        caplog.handler.stream.write(fair_ssl(command))
    fair_ssl("suggest 10")
    assert leaks(folder) == []
    fair_ssl("prune")
    assert leaks(folder) + find_marks(MARKS, caplog.text.encode()) == []
    assert find_marks(["Okafor"], folder / "data/02_intermediate")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_terminal_quotes_the_cell_that_a_log_does_not(is_terminal):
    TABLE.tail(100).to_csv("first.csv", index=False)
    fair_ssl("monitor first.csv --decision approved --positive yes --sensitive gender")
    with mock.patch("fair_ssl_pipeline.errors.sys") as system:
        system.stdout.isatty.return_value = is_terminal
        said = fair_ssl("monitor ../table.csv")
    assert "'approved' has the new value" in said and ("Pemberton" in said) == is_terminal
