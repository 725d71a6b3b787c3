"""`fair-ssl monitor` on files, outside a workspace."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from click.testing import CliRunner
from problems import assert_refused
from serving.forked import at_write, command, fill_disk, send
from worked import REPOSITORY, run_page

from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
from fair_ssl_pipeline.commands.monitor import monitor
from fair_ssl_pipeline.data.spellings import alias
from fair_ssl_pipeline.workspaces.monitoring import store

DECIDED = ["--decision", "stage", "--positive", "hired", "--sensitive", "sex"]
BY_ID = [*DECIDED, "--id", "ref"]
WITH_OUTCOME = [*BY_ID, "--outcome", "stayed", "--outcome-positive", "yes"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_no_plots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fair_ssl_pipeline.auditing.monitoring.page._plot", lambda *_: "")


def night(number, rows=120, gap=0.0):
    rng = np.random.default_rng(number)
    is_man = rng.random(rows) < 0.5
    score = (rng.random(rows) + gap * is_man).round(4)
    return pd.DataFrame(
        {
            "ref": [f"00{number}{row:04}" for row in range(rows)],
            "day": f"2025-01-{number:02}",
            "sex": np.where(is_man, "male", "female"),
            "score": score,
            "stage": np.where(score > 0.6, "hired", "rejected"),
            "stayed": rng.choice(["yes", "no"], rows),
        }
    )


def run(table, *flags, code=0, refused=None, name="today.csv"):
    if isinstance(table, pd.DataFrame):
        table.to_csv(name, index=False)
    file = [] if table is None else [name if isinstance(table, pd.DataFrame) else table]
    result = CliRunner().invoke(monitor, [*file, *flags], catch_exceptions=False)
    if refused:
        assert_refused(result, refused)
    else:
        assert result.exit_code == code, result.output
    return result.output


def sums(state="monitor.json"):
    """(batches, groups, outcomes, decisions) counts, whichever group came first."""
    tally = Monitor.from_json(state).history.tallies["sex"]
    named = {alias(group, "sex"): group for group in ("female", "male")}
    order = np.argsort([named.get(group, group) for group in tally.groups])
    return tally.sums[..., 0][:, [*order, -1]].tolist()


def rows_of_batches():
    return np.sum(sums(), axis=(1, 2, 3)).tolist()


def files():
    return {each.name: each.read_bytes() for each in Path().glob("monitor.*")}


@pytest.mark.slow
def test_an_alarm_is_exit_code_3_until_it_is_cleared():
    assert "No alarm" in run(night(1), *DECIDED)
    said = run(night(2, 600, gap=0.4), code=3)
    assert "ALARM" in said and "for 'male' and" in said and "batch 2 (today.csv, no. 2)" in said
    assert "counted before" in run("today.csv", code=3)
    assert "ALARM" in run(None, code=3) and "Alarm" in Path("monitor.html").read_text("utf-8")
    assert "cleared by hand" in run(None, "--clear")
    assert "No alarm" in run(night(3))


@pytest.mark.slow
def test_a_file_counts_once_however_it_is_saved_again():
    table = night(1)
    run(table, *DECIDED)
    before = files()
    typed = table.assign(day=pd.to_datetime(table.day), ref=table.ref.astype(int))
    typed.to_excel("again.xlsx", index=False)
    typed.to_parquet("again.parquet")
    table.sort_values("score").iloc[:, ::-1].to_csv("sorted.csv")
    table.assign(day="1.1.2025").to_csv("german.csv", sep=";", decimal=",", index=False)
    for name in ("again.xlsx", "again.parquet", "sorted.csv", "german.csv"):
        assert "was counted before, as today.csv" in run(name)
    assert files()["monitor.json"] == before["monitor.json"]
    run(table.assign(day="2025-01-02"))
    assert rows_of_batches() == [120, 120]


def test_two_nights_with_the_same_counts_are_two_nights():
    table = night(1)[["sex", "stage"]]
    run(table, *DECIDED)
    run(table.sample(frac=1, random_state=0))
    assert rows_of_batches() == [120, 120]


def test_an_export_that_only_grows_counts_each_row_once_even_without_ids():
    run(night(1).assign(sex=lambda table: table.sex.where(table.index > 9)), *DECIDED)
    assert "120 rows had been counted before" in run(pd.concat([night(1), night(2, 50)]))
    run(pd.concat([night(3, 30), night(1), night(2, 50)]))
    assert rows_of_batches() == [120, 50, 30]
    grown = pd.concat([night(3, 30), night(1), night(2, 50), night(4, 5)])
    run(grown, "--id", "ref", refused="overlap_without_ids")


def test_a_feature_that_is_emptied_has_drifted():
    run(night(1), *DECIDED)
    said = run(night(2).assign(score=None))
    assert "Drifted from the first batch: 'score'." in said and "is blank in 100%" in said


def test_the_first_median_stays_the_cutoff():
    table = night(1)
    said = run(table, "--score", "score", "--sensitive", "sex")
    assert f"above the first file's median, {table.score.median():.12g}" in said
    run(table.assign(score=table.score + 0.25))
    selected = np.sum(sums(), axis=(1, 2))[:, 1].tolist()
    assert selected == [60, (table.score + 0.25 > table.score.median()).sum()]
    assert "with --cutoff none, but this run has --cutoff 0.5" in run(
        night(2), "--cutoff", "0.5", code=2
    )


def test_a_low_score_can_be_the_favourable_one():
    table = night(1)
    run(table, "--score", "score", "--cutoff", "0.2", "--lower-is-better", "--sensitive", "sex")
    assert np.sum(sums(), axis=(1, 2))[0, 1] == (table.score < 0.2).sum()


REFUSED = [
    (night(2), ["--max-gap", "0.1"], "with --max-gap 0.05, but this run has --max-gap 0.1"),
    (night(2), ["--positive", "rejected"], "--positive hired, but this run has --positive rej"),
    (night(2), ["--positive", "hired", "--positive", "rejected"], "has --positive hired rej"),
    (night(2), ["--sensitive", "day"], "--sensitive sex, but this run has --sensitive day"),
    (night(2), ["--judge-intersections"], "with no --judge-intersections"),
    (night(2), ["--weight", "score"], "Weigh every batch or none"),
    (night(2).drop(columns="stage"), [], "Nor is it a file of late values"),
    (night(2).drop(columns=["ref", "sex"]), [], "no column 'sex'"),
    (night(2).assign(ref="1.23457E+11"), [], "lost their last digits"),
    (night(2).assign(ref=night(1).ref), [], "seem to name other people"),
    (night(2).head(0), [], "no rows"),
]


@pytest.mark.slow
def test_a_refusal_says_why_and_changes_nothing():
    run(night(1), *BY_ID)
    before = files()
    for table, flags, said in REFUSED:
        assert said in run(table, *flags, code=2)
        assert files() == before


def test_a_favourable_value_that_is_not_there_is_refused_and_a_new_one_is_named():
    run(night(1), *DECIDED[:3], "offer", *DECIDED[4:], refused="favourable_value_absent")
    run(night(1), *DECIDED)
    run(night(2).replace("hired", "offer"), refused="favourable_value_absent")
    run("today.csv", "--positive", "hired", "--positive", "offer")
    said = run(night(3).replace({"hired": "offer", "rejected": "withdrew"}))
    assert "the new value 'withdrew', which counts as unfavourable" in said
    hired = [(night(number).stage == "hired").sum() for number in (1, 2, 3)]
    assert np.sum(sums(), axis=(1, 2))[:, 1].tolist() == hired


def test_a_quiet_night_is_ordinary_and_groups_keep_their_spelling():
    run(night(1), *DECIDED, "--unknown", "sex=x")
    run(pd.DataFrame({"Sex": ["FEMALE"], "stage": ["rejected"]}))
    said = run(pd.DataFrame({"sex": ["F", "M", "M"], "stage": ["Hired", "hired", None]}))
    assert "Left out 1 row with no decision" in said and rows_of_batches() == [120, 1, 2]
    assert Monitor.from_json("monitor.json").history.tallies["sex"].groups == ["female", "male"]
    assert "the new group 'woman'" in run(pd.DataFrame({"sex": ["woman"] * 5, "stage": "hired"}))
    run(
        pd.DataFrame({"sex": ["lady", "x", "y"], "stage": "hired"}),
        "--merge",
        "sex=female,lady",
        "--unknown",
        "sex=y",
    )
    assert np.sum(sums()[-1], axis=(1, 2)).tolist() == [1, 0, 0, 2]


def test_classes_need_not_all_occur_every_night():
    table = night(1).assign(stage=np.resize(["low", "mid", "high"], 120))
    run(table, "--decision", "stage", "--classes", "--sensitive", "sex")
    run(night(2, 5).assign(stage="mid"))
    assert np.sum(sums(), axis=(1, 2)).tolist() == [[40, 40, 40], [0, 0, 5]]


@pytest.mark.slow
def test_late_values_end_where_they_would_have_been_had_they_come_at_once():
    tables = [night(number) for number in (1, 2, 3)]
    for table in tables:
        run(table, *WITH_OUTCOME, "--state", "at once.json")
    whole = pd.concat(tables)
    said = run(tables[0].drop(columns=["sex", "stayed"]), *WITH_OUTCOME)
    assert "no column 'sex', so its values must come later" in said
    # An overlapping export, in which the first night's groups have arrived.
    assert "Joined 120 late values to 1 earlier batch" in run(whole.head(240).assign(stayed=None))
    # Outcomes alone, through a spreadsheet, and some before their decisions.
    outcomes = whole[["ref", "stayed"]].assign(ref=whole.ref.astype(int))
    assert "120 rows found no counted decision" in run(outcomes, name="outcomes.csv")
    run(tables[2].drop(columns="stayed"))
    assert "Joined 120 late values" in run("outcomes.csv")
    assert "counted before" in run("outcomes.csv")
    assert "no new decision, and no new value" in run(whole.assign(sex=None))
    assert sums() == sums("at once.json")


def test_a_corrected_value_replaces_the_old_and_a_second_decision_does_not():
    table = night(1, 3).assign(sex="male", stage="rejected", stayed=None)
    run(table, *WITH_OUTCOME)
    run(table.head(1)[["ref"]].assign(sex="female", stayed="no"))
    again = table.iloc[[1]].assign(stage="hired", stayed="yes")
    said = run(pd.concat([again, night(2, 1), night(2, 1), night(3, 1).assign(ref=None)]))
    for part in (
        "1 id(s) now have another decision",
        "1 row(s) repeat an id",
        "1 row(s) with no id",
    ):
        assert part in said
    female, male, _ = sums()[0]
    assert female == [[1, 0], [0, 0], [0, 0]] and male == [[0, 0], [0, 0], [2, 0]]
    assert rows_of_batches() == [3, 1]


def test_only_the_ledger_has_rows_and_not_even_it_shows_an_id():
    table = night(1).assign(ref=lambda table: "APP-" + table.ref)
    run(table, *BY_ID)
    (ledger,) = Path().glob("*.parquet")
    stored = pyarrow.parquet.read_table(ledger)
    assert len(stored) == 120 and "APP-" not in f"{stored.to_pylist()}{files()}"
    assert json.loads(*stored.schema.metadata.values())["format_version"] == 1
    assert sys.platform == "win32" or ledger.stat().st_mode & 0o077 == 0
    run(night(2, 3000), *BY_ID, "--state", "large.json")
    assert Path("large.json").stat().st_size < 1.2 * Path("monitor.json").stat().st_size
    ledger.unlink()
    run(night(3), refused="damaged_ledger")


@pytest.mark.parametrize("order", [("monitör.json", "try.json"), ("try.json", "monitör.json")])
def test_a_state_and_its_copies_each_keep_their_ledger(order):
    run(night(1), *BY_ID, "--state", "monitör.json")
    shutil.copy("monitör.json", "try.json")
    shutil.copy("monitör.json", "backup.old")
    for state in order:
        assert "120 rows had been" in run(pd.concat([night(1), night(2)]), "--state", state)
    Path("backup.old").replace("monitör.json")
    assert "120 rows had been" in run("today.csv", "--state", "monitör.json")
    assert sums("try.json") == sums("monitör.json")
    assert len(list(Path().glob("*.parquet"))) == 2


def test_a_run_keeps_a_persons_files_and_the_permissions():
    run(night(1), *BY_ID)
    (ledger,) = Path().glob("*.parquet")
    copy = Path(shutil.copy(ledger, f"{ledger.stem} - Copy.parquet"))
    Path("monitor.html").write_text("my notes")
    for file in (ledger, Path("monitor.json"), Path("monitor.html")):
        file.chmod(0o640)
    run(night(2))
    assert Path("kept/monitor-1.html").read_text() == "my notes"
    assert copy.exists() and not ledger.exists()
    modes = {file.stat().st_mode & 0o777 for file in Path().glob("monitor.*") if file != copy}
    assert sys.platform == "win32" or modes == {0o640}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_fault_at_any_write_leaves_the_old_monitor_or_the_new(fault, tmp_path):
    action, code = (partial(send, signal.SIGKILL), -9) if fault == "kill" else (fill_disk, 1)
    run(night(1).assign(sex=None), *BY_ID, "--state", "home/monitor.json")
    pd.concat([night(1), night(2)]).to_csv("today.csv", index=False)

    def interrupted(number, journal=None):
        state = shutil.copytree("home", tmp_path / f"write {number}") / "monitor.json"
        words = ("fair-ssl", "monitor", "today.csv", "--state", str(state))
        return state, command(tmp_path, *words, before=partial(at_write, number, action, journal))

    before, after = sums("home/monitor.json"), sums(interrupted(0, tmp_path / "journal")[0])
    writes = Path("journal").read_text().splitlines()
    assert before != after and writes[1:] == ["monitor.json", "monitor.html"]
    for number, left in enumerate([before, before, after], 1):
        state, ended = interrupted(number)
        assert ended.code == code and "Traceback" not in ended.output, ended
        assert sums(state) == left
        run("today.csv", "--state", str(state))
        assert sums(state) == after
        assert "240 rows had been" in run(
            pd.concat(map(night, (1, 2, 3))), "--state", str(state), name="next.csv"
        )
        assert len(list(state.parent.glob("*.parquet"))) == 1
        assert not list(state.parent.glob(".partial-*")) and not (state.parent / "kept").exists()


def test_a_second_run_waits_for_the_first_and_gives_up_in_the_end(monkeypatch):
    run(night(1), *DECIDED)
    with store.locked(Path("monitor.json")) as held:
        with mock.patch.object(store, "WAIT_SECONDS", 0):
            run(night(2), refused="state_locked")
        waiting = threading.Thread(target=run, args=["today.csv"])
        waiting.start()
        waiting.join(0.3)
        first = held.monitor()
        first.update(["selected"], ["male"])
        held.commit(first)
    waiting.join()
    assert rows_of_batches() == [120, 1, 120]


@pytest.mark.slow
def test_outside_a_workspace_it_loads_no_heavy_library():
    night(1).to_csv("today.csv", index=False)
    program = (
        "import sys; from fair_ssl_pipeline.commands.monitor import monitor;"
        "monitor(sys.argv[1:], standalone_mode=False);"
        "print('Loaded', sorted({'torch', 'kedro', 'mlflow', 'pandas'} & set(sys.modules)))"
    )
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    said = subprocess.check_output([sys.executable, "-c", program, "today.csv", *BY_ID], env=env)
    assert b"Loaded ['pandas']" in said and "<svg" in Path("monitor.html").read_text("utf-8")


@pytest.mark.slow
def test_the_manuals_example_runs_as_it_says(tmp_path):
    page = (REPOSITORY / "docs/monitor.md").read_text("utf-8")
    assert f"```text\n{run_page('monitor', tmp_path)[-1][1]}```" in page
    exec(page.partition("```python\n")[2].partition("```")[0], {})


def test_a_half_written_file_goes_on_and_a_rolling_one_needs_ids():
    table = night(1, 600).drop(columns="ref")
    text = table.to_csv(index=False)
    Path("today.csv").write_text(text[: text.index("\n", len(text) // 2) + 25])
    run("today.csv", *DECIDED)
    run(table)
    assert 599 <= np.sum(sums()) <= 600
    later = night(2, 30).drop(columns="ref")
    run(pd.concat([table[30:], later]), refused="overlap_needs_ids")
    assert "Counted 30 rows" in run(later)


def test_scores_in_another_unit_are_refused_and_the_mended_file_counts():
    flags = ["--score", "score", "--cutoff", "0.6", "--sensitive", "sex", "--id", "ref"]
    run(night(1), *flags)
    run(night(2).assign(score=night(2).score / 1000), refused="one_sided_batch")
    assert "Counted 120 rows" in run(night(2))
