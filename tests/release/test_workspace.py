"""Release 1's workspace does all that it did. `release_1/make.py` says what is in it."""

import pandas as pd
import pytest
from serving.desk import applicants, blank_plots, new_applicants
from serving.servers import mlflow_server, served


def read(desk, name):
    return pd.read_csv(desk.root / name, dtype={"id": str})


def cells(desk):
    files = (desk.root / "data/07_model_output/cells").glob("*.json")
    return {file.name: file.read_bytes() for file in files}


def test_it_scores_rolls_back_and_promotes(old_desk):
    pd.testing.assert_frame_equal(old_desk.predict(), read(old_desk, "v2.csv"), atol=1e-5)
    assert "Version 1 is the champion again" in old_desk.by_hand("rollback")
    pd.testing.assert_frame_equal(old_desk.predict(), read(old_desk, "v1.csv"), atol=1e-5)
    assert not read(old_desk, "v1.csv").decision.equals(read(old_desk, "v2.csv").decision)
    assert "promoted by hand" in old_desk.by_hand("promote", "2")


def test_it_evaluates_its_stored_models_and_retrains(old_desk):
    board = "data/08_reporting/board.csv"
    before, audit = read(old_desk, board), old_desk.audit
    (old_desk.root / board).unlink()
    with blank_plots():
        old_desk.project.run("evaluate")
        old_desk.project.run("ingest", "evaluate")
    pd.testing.assert_frame_equal(read(old_desk, board)[before.columns], before, atol=1e-6)
    assert old_desk.audit["interval"] == pytest.approx(audit["interval"])

    assert "No new version" in old_desk.night()
    reason = old_desk.night(applicants(3000, 3000))
    assert "Version 3" in reason and "against version 2's" in reason
    assert old_desk.audit["sections"]["drift"]["rows"] == [2000, 3000]


def test_its_sweep_and_its_search_resume_without_refitting(old_desk):
    before = cells(old_desk)
    with blank_plots():
        old_desk.project.run("tune", tune={"space": "fesf", "model": "plain", "trials": 1})
        assert cells(old_desk) == before
        old_desk.project.run("sweep", sweep={"study": "mine", "jobs": 1})
    after = cells(old_desk)
    assert before.items() <= after.items() and len(after) - len(before) == 3  # the second seed


def test_its_champion_is_served(old_desk):
    expected = old_desk.predict().drop(columns="model_version")
    words = ["models", "serve", "-m", "models:/fair-classifier@champion", "--env-manager", "local"]
    with mlflow_server(old_desk.root, *words, MLFLOW_TRACKING_URI="sqlite:///mlflow.db") as url:
        pd.testing.assert_frame_equal(served(url, new_applicants()), expected, atol=1e-5)
