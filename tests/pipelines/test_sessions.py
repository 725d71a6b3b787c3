"""A `KedroSession` in a notebook, and a workspace whose storage is not as it should be."""

import os
import signal
import sqlite3
import sys
from contextlib import closing

import mlflow
import pytest
from filelock import FileLock
from kedro.runner import ParallelRunner, SequentialRunner, ThreadRunner
from problems import refuses
from serving.desk import TABLE
from serving.forked import command, obey_permissions, write_as_windows_does

from fair_ssl_pipeline.commands.exits import short_errors
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path
from fair_ssl_pipeline.pipelines.ingest import nodes
from fair_ssl_pipeline.workspaces.folder import workspace_lock

PREDICT = ["kedro", "run", "--pipeline", "predict", "--params"]


def is_free(desk):
    try:
        with workspace_lock(desk.root):
            return True
    except InputError:
        return False


def test_a_session_honours_the_lock_and_frees_it_however_it_ends(desk, monkeypatch):
    with FileLock(desk.root / "data/.run.lock"), refuses("workspace_locked"):
        desk.project.run("ingest")
    desk.project.run("ingest")
    assert is_free(desk)

    def refuse():
        raise InputError("Refused.")

    for ending, error in [
        (refuse, InputError),
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
    ]:

        def read_source(*_, ending=ending, **__):
            assert not is_free(desk)
            ending()

        monkeypatch.setattr(nodes, "read_source", read_source)
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(error):
            desk.project.run("ingest")
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
        assert is_free(desk)
    desk.predict()
    assert desk.last_status == "KILLED" and mlflow.active_run() is None


@pytest.mark.parametrize(
    "make", [ThreadRunner, ParallelRunner, lambda: SequentialRunner(is_async=True)]
)
def test_a_session_refuses_other_threads_before_any_work(make, desk):
    table = desk.root / "data/02_intermediate/table.parquet"
    table.unlink()
    with desk.project.session() as session, refuses("concurrent_runner"):
        session.run(runner=make())
    assert not table.exists() and is_free(desk) and mlflow.active_run() is None


def test_a_session_leaks_neither_its_store_nor_a_cell(desk):
    table = TABLE | {"unknown": {"sector": ["Quux Household"]}}
    with desk.project.session(table=table) as session:
        session.run(pipeline_names=["ingest"])
        assert "MLFLOW_TRACKING_URI" not in os.environ
    stored = (desk.root / "mlflow.db").read_bytes()
    assert b"'path': 'table.csv'" in stored and b"Quux" not in stored


def test_a_run_that_starts_clears_only_what_a_killed_run_left(tmp_path):
    (data := tmp_path / "data").mkdir()
    endings = ("0123456789ab.csv", "0123456789ab.db-journal", "predict-0123456789ab.csv")
    abandoned = [data / f".partial-{ending}" for ending in endings]
    users = [data / ".partial-results.csv", tmp_path / ".partial-download/part"]
    for file in (*abandoned, *users):
        file.parent.mkdir(exist_ok=True)
        file.touch()
    for old in (abandoned[-1], *users, users[-1].parent):
        os.utime(old, (0, 0))
    with atomic_path(data / "scores.csv", "predict") as in_use:
        in_use.touch()
        with workspace_lock(tmp_path):
            assert all(file.exists() for file in (in_use, *users))
            assert not any(file.exists() for file in abandoned)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork, and Linux's capabilities")
def test_a_read_only_copy_in_another_place_scores(desk, tmp_path):
    expected = desk.predict()
    copy = desk.copy(tmp_path / "mounted")
    desk.root.rename(tmp_path / "gone")
    paths = [copy.root, *copy.root.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    output = tmp_path / "scores.csv"
    try:
        refused = command(copy.root, *PREDICT, "input=new.csv", before=obey_permissions)
        ended = command(
            copy.root, *PREDICT, f"input=new.csv,output={output}", before=obey_permissions
        )
    finally:
        for path in paths:
            path.chmod(0o755)
    assert refused.code == 2 and "output=FILE" in refused.output, refused
    assert ended.code == 0, ended
    output.replace(copy.root / "data/07_model_output/predictions.csv")
    assert copy.predictions.equals(expected)


@pytest.mark.parametrize("damage", ["overwritten", "emptied", "cut short", "a page"])
def test_a_damaged_database_is_a_short_error(damage, desk, capsys):
    database = desk.root / "mlflow.db"
    whole = database.read_bytes()
    with closing(sqlite3.connect(database)) as connection:
        query = "SELECT rootpage - 1 FROM sqlite_master WHERE name = 'model_versions'"
        at = connection.execute(query).fetchone()[0] * 4096
    damaged = {
        "overwritten": b"x" * 5000,
        "emptied": b"",
        "cut short": whole[: len(whole) // 2],
        "a page": whole[:at] + b"\xff" * 4096 + whole[at + 4096 :],
    }[damage]
    database.write_bytes(damaged)
    with pytest.raises(SystemExit, match="1"), short_errors():
        desk.predict()
    said = capsys.readouterr().err
    assert said.startswith("Error: MLflow's database is damaged") and said.count("\n") == 1
    assert database.read_bytes() == damaged


def test_a_full_database_is_a_short_error(capsys):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(SystemExit, match="1"), short_errors():
            connection.execute("CREATE TABLE runs (name)")
    assert "No space left" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_text_that_a_pipe_cannot_encode_is_escaped(desk):
    params = "input=new.csv,output=得点.csv"
    env = {"MLFLOW_TRACKING_URI": ""}  # as deploy/crontab leaves it
    ended = command(desk.root, *PREDICT, params, before=write_as_windows_does, env=env)
    assert ended.code == 0 and r"\u5f97\u70b9.csv" in ended.output and "Error" not in ended.output
