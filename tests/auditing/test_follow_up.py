"""A random follow-up of the blank rows, in Python and for a file."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from problems import refuses

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.commands.main import main

ROWS = 20_000


def applicants(gap, seed=0):
    """Refused women answer less, just so that the known rows show no gap."""
    rng = np.random.default_rng(seed)
    sex = rng.choice(["f", "m"], ROWS)
    hired = rng.random(ROWS) < 0.5 - gap * (sex == "f")
    answers = 0.7 * np.where((sex == "f") & ~hired, (0.5 - gap) / (0.5 + gap), 1)
    return hired, pd.Series(sex), rng.random(ROWS) > answers


def followed(hired, sex, blank, size, silent=0.0):
    rng = np.random.default_rng(1)
    drawn = np.isin(np.arange(ROWS), rng.permutation(np.flatnonzero(blank))[:size])
    answered = drawn & (rng.random(ROWS) >= silent)
    return audit(hired, sex.mask(blank & ~answered), followed_up=drawn)


@pytest.mark.parametrize(("gap", "verdict"), [(0, "pass"), (0.12, "fail")])
def test_a_follow_up_settles_what_the_known_rows_hide(gap, verdict):
    hired, sex, blank = applicants(gap)
    before = audit(hired, sex.mask(blank), blanks="unknown")
    assert before.verdict == "conditional_pass" and f"{before.follow_up_rows:,}" in before.summary
    after = followed(hired, sex, blank, before.follow_up_rows)
    assert (after.verdict, after.assumption, after.follow_up_rows) == (verdict, None, None)
    assert after.interval[0] <= gap <= after.interval[1]


def test_silence_makes_it_conditional_and_too_few_rows_ask_for_more():
    rows = applicants(0)
    assert followed(*rows, 2000, silent=0.15).verdict == "conditional_pass"
    small = followed(*rows, 60)
    assert small.verdict == "inconclusive" and 300 < small.follow_up_rows < 1500


def test_no_number_is_given_where_every_blank_would_not_do():
    hired, sex, blank = (each[:400] for each in applicants(0))
    assert audit(hired, sex.mask(blank)).follow_up_rows is None
    with refuses("not_a_mask"):
        audit(hired, sex, followed_up=np.arange(400))


def test_a_file_is_followed_up_through_its_sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hired, sex, blank = applicants(0.12)
    pd.DataFrame({"ref": range(ROWS), "hired": hired, "sex": sex.mask(blank)}).to_csv(
        "t.csv", index=False
    )

    def run(flags):
        start = "audit t.csv --decision hired --positive True --sensitive sex --id ref"
        done = CliRunner().invoke(main, f"{start} {flags}", catch_exceptions=False)
        assert done.exit_code != 2, done.output
        return json.loads((tmp_path / "audit/audit.json").read_bytes())

    assert run("--draw 900")["verdict"] == "conditional_pass"
    sheet = pd.read_csv("audit/follow_up.csv")
    assert len(sheet) == 900 and blank[sheet.ref].all()
    sheet["sex"] = sex[sheet.ref].str.upper().to_numpy()
    sheet.sort_values("ref").to_csv("filled.csv", index=False, sep=";")
    record = run("--follow-up filled.csv --draw 100")
    assert (record["verdict"], record["assumption"]) == ("fail", None)
    assert pd.read_csv("audit/follow_up.csv").sex.agg(["size", "count"]).tolist() == [1000, 900]

    sheet.drop(index=range(0, 800, 8)).to_csv("filled.csv", index=False)
    assert run("--follow-up filled.csv")["follow_up"]["unanswered"] == 100


def test_the_draw_after_a_conditional_fail_is_enough_to_clear_a_fair_rule():
    rng = np.random.default_rng(0)
    sex, hired = pd.Series(rng.choice(["f", "m"], 20_000)), rng.random(20_000) < 0.5
    blank = rng.random(20_000) < np.where((sex == "m") & ~hired, 0.8, 0.55)
    before = audit(hired, sex.mask(blank))
    assert before.verdict == "fail" and before.assumption
    assert followed(hired, sex, blank, before.follow_up_rows).verdict == "pass"
