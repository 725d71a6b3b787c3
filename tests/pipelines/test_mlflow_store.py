"""MLflow's database, after an upgrade of MLflow and under an awkward path."""

import signal
import sqlite3
import sys
from contextlib import closing
from functools import partial

import pytest
from alembic.command import downgrade
from mlflow.store.db.utils import _get_alembic_config
from serving.forked import at_write, command, fill_disk, send

from fair_ssl_pipeline.workspaces.folder import workspace_lock
from fair_ssl_pipeline.workspaces.loader import sqlite_uri

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")

PREDICT = ("kedro", "run", "--pipeline", "predict", "--params", "input=new.csv")


def content(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


@pytest.fixture
def outdated(desk):
    """The desk's database, with the schema before the installed MLflow's."""
    desk.predict()
    downgrade(_get_alembic_config(sqlite_uri(database := desk.root / "mlflow.db")), "-1")
    database.chmod(0o640)
    return database


def test_a_migration_waits_for_the_lock_and_leaves_a_backup(desk, outdated):
    before, scored = content(outdated), desk.predictions
    with workspace_lock(desk.root):
        ended = command(desk.root, *PREDICT)
    assert ended.code == 2 and "must migrate" in ended.output, ended
    assert content(outdated) == before

    ended = command(desk.root, *PREDICT)
    (backup,) = desk.root.glob("mlflow.db.before-*")
    assert ended.code == 0 and backup.name in ended.output, ended
    assert content(backup) == before != content(outdated)
    assert {file.stat().st_mode & 0o777 for file in (backup, outdated)} == {0o640}
    assert desk.predict().equals(scored)
    assert list(desk.root.glob("mlflow.db.before-*")) == [backup]


@pytest.mark.parametrize("fault", [partial(send, signal.SIGKILL), fill_disk])
def test_an_interrupted_migration_changes_nothing(fault, desk, outdated):
    before = content(outdated)
    ended = command(desk.root, *PREDICT, before=partial(at_write, 1, fault))
    assert ended.code != 0 and "Traceback" not in ended.output, ended
    assert content(outdated) == before
    assert command(desk.root, *PREDICT).code == 0
    assert not list(desk.root.glob(".partial-*"))


def test_a_database_that_we_cannot_back_up_is_not_migrated(desk, outdated):
    """With its driver named, the file stands in for a database server."""
    before = content(outdated)
    ended = command(
        desk.root, *PREDICT, env={"MLFLOW_TRACKING_URI": f"sqlite+pysqlite:///{outdated}"}
    )
    assert ended.code == 2 and "mlflow db upgrade" in ended.output, ended
    assert content(outdated) == before


def test_a_newer_mlflows_database_is_refused(desk):
    with closing(sqlite3.connect(database := desk.root / "mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    before = content(database)
    ended = command(desk.root, *PREDICT)
    assert ended.code == 2 and "newer MLflow" in ended.output, ended
    assert content(database) == before


def test_a_percent_sign_in_the_path_writes_nothing_elsewhere(make_desk, tmp_path):
    desk = make_desk(tmp_path / "Team%20Docs" / "100%")
    (desk.root / "mlflow.db").unlink()
    for words in (("kedro", "run"), PREDICT, ("fair-ssl", "prune")):
        ended = command(desk.root, *words)
        assert ended.code == 0, ended
    assert set(tmp_path.glob("*/*")) == {desk.root} and len(list(tmp_path.iterdir())) == 1
    assert list(desk.root.glob("mlruns/**/MLmodel"))
