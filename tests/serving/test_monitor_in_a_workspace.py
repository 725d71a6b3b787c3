"""`fair-ssl monitor` with a workspace's description and champion."""

import os
from unittest import mock

import pandas as pd
from click.testing import CliRunner
from serving.desk import applicants

from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
from fair_ssl_pipeline.commands.monitor import monitor


def test_the_champion_decides_and_late_groups_and_outcomes_find_their_rows(desk, monkeypatch):
    def run(*words, code=0):
        with mock.patch.dict(os.environ):
            result = CliRunner().invoke(monitor, words, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def counts(state):
        tally = Monitor.from_json(state).history.tallies["sex"]
        return dict(zip(tally.groups, tally.sums[0, :-1, :-1, :, 0].tolist(), strict=True))

    monkeypatch.chdir(desk.root)
    table = applicants(600, seed=1).tail(300)
    desk.write(table.drop(columns=["sex", "outcome"]), "new.csv")
    desk.write(table[["id", "sex", "outcome"]], "late.csv")
    assert "Counted 300 rows as batch 1, decided by version 1" in run("new.csv")
    said = run("late.csv")
    assert "Joined 600 late values" in said and "the limit is 21" in said

    decided = table.merge(desk.predict(), on="id")
    expected = pd.crosstab([decided.sex, decided.outcome], decided.decision)
    expected = {group: expected.loc[group].to_numpy().tolist() for group in ("female", "male")}
    assert counts("data/09_monitoring/monitor.json") == expected
    desk.write(decided, "decided.csv")
    run("decided.csv", "--decision", "decision", "--state", "own.json")
    assert counts("own.json") == expected
    page = (desk.root / "data/09_monitoring/monitor.html").read_text("utf-8")
    assert "against the table that version 1 was trained on" in page

    desk.write(table.assign(id="9" + table.id).drop(columns="income"), "broken.csv")
    assert "no column 'income'" in run("broken.csv", code=2)
    desk.describe(max_gap=0.2)
    assert "with --max-gap 0.21, but this run has --max-gap 0.2" in run("new.csv", code=2)


def test_the_champions_training_rows_are_left_out_and_its_audit_is_the_reference(
    later_desk, monkeypatch
):
    monkeypatch.chdir(later_desk.root)
    new = applicants(1500, seed=1)
    turned = dict(zip(sorted(set(new.outcome)), sorted(set(new.outcome))[::-1], strict=True))
    new = new.assign(id="9" + new.id, outcome=new.outcome.map(turned))
    later_desk.write(pd.concat([applicants(), new]), "grown.csv")
    with mock.patch.dict(os.environ):
        done = CliRunner().invoke(monitor, ["grown.csv"], catch_exceptions=False)
    assert "Counted 1,500 rows" in done.output and "Left out 1,500 rows" in done.output
    assert done.exit_code == 3 and "in the model's audit" in done.output
