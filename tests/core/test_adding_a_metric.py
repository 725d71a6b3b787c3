"""Add predictive parity as docs/architecture.md says, and use it everywhere that an audit goes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import refuses

import fair_ssl_pipeline
from fair_ssl_pipeline import FairClassifier, Monitor
from fair_ssl_pipeline.core import measure
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge

ADDED = """
PRECISION = Measure("precision", GOOD_OUTCOME, (SELECTED,), "precision")
CONSTRAINTS["predictive_parity"] = Constraint(
    (PRECISION,), "precision", "those who are selected should do equally well in every group."
)
"""


def people(rows, precision, seed=0):
    """Both groups are selected equally often, and x tells the outcome."""
    rng = np.random.default_rng(seed)
    s, selected = rng.integers(2, size=(2, rows))
    y = rng.random(rows) < np.where(selected, np.array(precision)[s], 0.3)
    return pd.DataFrame({"s": s, "selected": selected, "y": y * 1, "x": y + rng.random(rows) * 1.2})


@pytest.fixture
def added(monkeypatch):
    names = vars(measure) | {"CONSTRAINTS": {}}
    exec(ADDED, names)
    for name, constraint in names["CONSTRAINTS"].items():
        monkeypatch.setitem(measure.CONSTRAINTS, name, constraint)


def finding(decisions, s, blanks="either", **given):
    need = Requirement("predictive_parity", blanks=blanks)
    return judge(*read_rows(need, decisions, s, **given), need).finding


def test_two_edited_files_give_the_command_and_its_report(tmp_path):
    package = tmp_path / "fair_ssl_pipeline"
    shutil.copytree(Path(fair_ssl_pipeline.__file__).parent, package)
    with (package / "core/measure.py").open("a", encoding="utf-8") as file:
        file.write(ADDED)
    flags = package / "commands/flags.py"
    listed = flags.read_text(encoding="utf-8").replace(
        '"equalized_odds")', '"equalized_odds", "predictive_parity")'
    )
    flags.write_text(listed, encoding="utf-8")
    table = people(4000, (0.8, 0.5))
    table.assign(y=table.y.where(table.index % 4 > 0)).to_csv(tmp_path / "rows.csv", index=False)

    command = (
        "audit rows.csv --decision selected --positive 1 --sensitive s --outcome y "
        "--outcome-positive 1 --constraint predictive_parity"
    )
    program = "from fair_ssl_pipeline.commands.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, *command.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3, done.stderr
    record = json.loads((tmp_path / "audit/audit.json").read_bytes())
    expected = table[(table.index % 4 > 0) & (table.selected == 1)].groupby("s").y.mean()
    assert [group["precision"] for group in record["columns"][0]["groups"]] == list(expected)
    assert record["gap"] == pytest.approx(np.ptp(expected))
    assert "the gap in precision is over the limit" in record["summary"]
    page = (tmp_path / "audit/report.html").read_text(encoding="utf-8")
    assert ">Precision</th>" in page and "should do equally well" in page


@pytest.mark.usefixtures("added")
@pytest.mark.parametrize("some_groups_are_blank", [False, True])
def test_blank_outcomes_that_follow_the_features_are_corrected_for(some_groups_are_blank):
    table = people(30_000, (0.8, 0.5))
    chance = np.random.default_rng(1).random((2, len(table)))
    y = table.y.where(chance[0] < np.where(table.x > 1, 0.9, 0.2))
    s = table.s.where(chance[1] < (0.6 if some_groups_are_blank else 1))
    adjusted = finding(table.selected, s, "features", y_true=y, X=table[["x"]]).gap
    assert adjusted.lower < 0.3 < adjusted.upper < adjusted.lower + 0.1
    assert finding(table.selected, s, "group", y_true=y).gap.upper < 0.3


@pytest.mark.usefixtures("added")
def test_weights_and_probabilities_count():
    table = people(4000, (0.8, 0.5))
    weight, selected = 1 + table.y, table[table.selected == 1]
    rates = selected.groupby("s").y.apply(lambda y: np.average(y, weights=1 + y))
    weighted = finding(table.selected, table.s, y_true=table.y, sample_weight=weight)
    assert weighted.gap.value == pytest.approx(np.ptp(rates))
    certain = finding(table.selected, None, y_true=table.y, group_proba=table.s.to_numpy())
    assert certain.gap.value == pytest.approx(np.ptp(selected.groupby("s").y.mean()))


@pytest.mark.usefixtures("added")
@pytest.mark.parametrize(("precision", "alarms"), [((0.8, 0.5), True), ((0.8, 0.8), False)])
def test_the_monitor_watches_it(precision, alarms):
    monitor = Monitor(constraint="predictive_parity")
    for seed in range(3):
        table = people(2000, precision, seed)
        state = monitor.update(table.selected, table.s, y_true=table.y)
    assert bool(state.alarm) == alarms


@pytest.mark.usefixtures("added")
def test_what_cannot_use_it_says_so():
    with refuses("constraint_needs_two_classes"):
        finding([0, 1, 2], ["a", "b", "a"], y_true=[0, 1, 2])
    table = people(200, (0.8, 0.5))
    with refuses("unknown_choice", value="'predictive_parity'"):
        model = FairClassifier(constraint="predictive_parity")
        model.fit(table[["x"]], table.y, sensitive_features=table.s)
