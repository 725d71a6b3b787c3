"""`fair-ssl audit` by stratum, by stage and in amounts."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fair_ssl_pipeline import audit, audit_amounts
from fair_ssl_pipeline.commands.main import main

rng, ROWS = np.random.default_rng(0), 12_000
TABLE = pd.DataFrame({"sex": rng.choice([*"fm"], ROWS), "job": rng.choice([*"abc"], ROWS)})
SCREENED = rng.random(ROWS) < 0.6
OFFERED = SCREENED & (rng.random(ROWS) < np.where(TABLE.sex == "m", 0.5, 0.3))
TABLE["screen"] = np.where(SCREENED, "yes", "no")
TABLE["offer"] = np.where(SCREENED, np.where(OFFERED, "yes", "no"), None)
TABLE["pay"] = rng.normal(50_000, 5000, ROWS).round()


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_(flags, table=TABLE):
        table.to_csv("t.csv", index=False)
        done = CliRunner().invoke(main, f"audit t.csv --sensitive sex {flags}")
        if done.exit_code == 2:
            return done.output
        assert done.exit_code in (0, 3), done.exception
        return json.loads((tmp_path / "audit/audit.json").read_bytes())

    return run_


def test_each_stage_is_judged_among_those_who_reached_it(run):
    record = run("--stage screen=yes --stage offer=yes")
    found = [(each["name"], each["rows"], each["verdict"]) for each in record["stages"]]
    expected = [("screen", ROWS, "pass"), ("offer", SCREENED.sum(), "fail")]
    assert found == [*expected, ("screen to offer", ROWS, "fail")]
    assert record["stages"][2]["gap"] == pytest.approx(audit(OFFERED, TABLE.sex).gap)
    assert record["verdict"] == "fail" and "at offer" in record["summary"]
    assert pd.read_csv("audit/groups.csv").stage.nunique() == 3

    furthest = np.select([OFFERED, SCREENED], ["hired", "met"], "applied")
    table = TABLE[["sex"]].assign(status=furthest)
    in_one = run("--stage status=met,hired --stage status=hired", table)["stages"]
    assert [each["gap"] for each in in_one] == [each["gap"] for each in record["stages"]]


def test_the_flags_give_what_python_gives(run):
    untidy = TABLE.assign(job=TABLE.job.mask(TABLE.index % 7 == 0, TABLE.job.str.upper()))
    flags = "--decision screen --positive yes --within Job --control pay --where job=a,b"
    record, kept = run(f"{flags} --reference-group sex=f", untidy), TABLE[TABLE.job != "c"]
    expected = audit(kept.screen == "yes", kept.sex, within=kept.job, controls=kept.pay)
    assert record["interval"] == pytest.approx(expected.interval)
    assert record["columns"][0]["tested_against"] == "f"
    assert f"left out {ROWS - len(kept):,}" in " ".join(record["warnings"])
    assert len(pd.read_csv("audit/strata.csv")) == 4

    as_money = TABLE.assign(pay=TABLE.pay.map("${:,.2f}".format))
    record = run("--amount pay --absolute --max-gap 500", as_money)
    expected = audit_amounts(TABLE.pay, TABLE.sex, absolute=True, max_gap=500)
    assert (record["verdict"], record["gap"]) == ("pass", pytest.approx(expected.gap))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--amount pay --where job=d", "no row has that"),
        ("--amount pay --within sex", "another role"),
        ("--amount pay --control jbo", "no column"),
        ("--amount pay --min-ratio 0.8", "is for decisions"),
        ("--amount pay --absolute", "--max-gap"),
        ("--stage screen=yes", "two or more"),
        ("--amount pay --reference-group sex=x", "the groups are"),
    ],
)
def test_refusals_name_their_cause(run, flags, said):
    assert said in run(flags)
