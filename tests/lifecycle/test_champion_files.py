"""scorecard.sql and scorecard.csv describe the champion, or are absent."""

import re
import sqlite3
import sys
from contextlib import closing
from functools import partial

import pandas as pd
import pytest
from serving.desk import EARLY, SETTINGS, applicants, new_applicants
from serving.forked import at_write, command, fill_disk, snapshot

needs_fork = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
REPORTS = "data/08_reporting"


def named(root):
    """The version that each of the two files names, or None for one that is absent."""
    query, points = (root / REPORTS / f"scorecard.{kind}" for kind in ("sql", "csv"))
    return (
        int(re.search(r"version (\d+)", query.read_text("utf-8"))[1]) if query.exists() else None,
        int(pd.read_csv(points).model_version[0]) if points.exists() else None,
    )


def champion(root):
    with closing(sqlite3.connect(root / "mlflow.db")) as database:
        asked = "SELECT version FROM registered_model_aliases WHERE alias = 'champion'"
        return database.execute(asked).fetchone()[0]


def points_by_query(root, folder=REPORTS):
    with closing(sqlite3.connect(":memory:")) as database:
        new_applicants().to_sql("table", database)
        return pd.read_sql((root / folder / "scorecard.sql").read_text("utf-8"), database)


def assert_in_use(desk, version):
    assert named(desk.root) == (version, version) and champion(desk.root) == version
    assert points_by_query(desk.root).decision.equals(desk.predict().decision)


@pytest.fixture(scope="module")
def first_card(make_desk, tmp_path_factory):
    desk = make_desk(tmp_path_factory.mktemp("cards") / "first")
    table = SETTINGS["table"] | {"max_gap": 0.3}  # Both cards pass, so the better one wins.
    desk.project.configure("parameters", SETTINGS | {"train": ["scorecard"], "table": table})
    desk.night(applicants(labels=EARLY))
    return desk


@pytest.fixture(scope="module")
def waiting_card(first_card):
    desk = first_card.copy(first_card.root.with_name("waiting"))
    desk.night(applicants(), register={"promotion": "manual"})
    return desk


def test_they_change_with_the_champion_alone(waiting_card, tmp_path):
    desk = waiting_card.copy(tmp_path / "desk")
    assert_in_use(desk, 1)
    candidate = points_by_query(desk.root, f"{REPORTS}/candidate")
    assert not candidate.equals(points_by_query(desk.root))

    desk.by_hand("promote")
    assert_in_use(desk, 2)
    assert candidate.equals(points_by_query(desk.root))
    desk.by_hand("rollback")
    assert_in_use(desk, 1)

    desk.night(train=["fairssl"])
    desk.by_hand("promote", "3")
    assert named(desk.root) == (None, None)
    assert not (desk.root / REPORTS / "candidate/scorecard.sql").exists()


def test_an_edit_to_the_query_stays_and_is_kept_when_the_champion_changes(waiting_card, tmp_path):
    desk = waiting_card.copy(tmp_path / "desk")
    query = desk.root / REPORTS / "scorecard.sql"
    edited = query.read_text("utf-8").replace('"table"', "crm.applicants")
    query.write_text(edited, "utf-8")
    desk.night(register={"promotion": "manual"})
    assert query.read_text("utf-8") == edited
    desk.by_hand("promote")
    assert_in_use(desk, 2)
    assert edited in [file.read_text("utf-8") for file in query.parent.glob("kept/*.sql")]


@pytest.fixture(params=["kedro run", "fair-ssl promote", "fair-ssl rollback"])
def change(request, first_card, waiting_card, tmp_path):
    """A workspace, and a command that changes its champion."""
    words = request.param.split()
    desk = (first_card if "run" in words else waiting_card).copy(tmp_path / "desk")
    desk.write(applicants())
    if "rollback" in words:
        desk.by_hand("promote")
    return desk, words


@needs_fork
def test_no_kill_and_no_full_disk_leaves_another_versions_query(change, tmp_path):
    start, words = change
    desk, images = start.copy(tmp_path / "unharmed"), tmp_path / "images"
    images.mkdir()
    watch = partial(
        at_write, None, partial(snapshot, desk.root, images, "mlflow.db*", f"{REPORTS}/*.*")
    )
    ended = command(desk.root, *words, before=watch)
    assert ended.code == 0 and champion(desk.root) != champion(start.root), ended.output
    moments = sorted(images.iterdir(), key=lambda image: int(image.name))
    states = [(champion(image), *named(image)) for image in moments]
    assert all(set(files) <= {version, None} for version, *files in states), states
    assert {version for version, *_ in states} == {1, 2}

    # Before these writes the files are whole and the old champion's; a failure there is harmless.
    exposed = [number for number, state in enumerate(states, 1) if None in state]
    assert exposed
    for number in exposed:
        desk = start.copy(tmp_path / f"full at {number}")
        ended = command(desk.root, *words, before=partial(at_write, number, fill_disk))
        assert ended.code == 1 and "Traceback" not in ended.output, ended
        assert set(named(desk.root)) <= {champion(desk.root), None}
        desk.by_hand("promote", "champion")
        assert named(desk.root) == (champion(desk.root),) * 2
