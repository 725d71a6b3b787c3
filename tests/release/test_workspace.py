"""Release 1's workspace does all that it did. `release_1/make.py` says what is in it."""

import os

import pandas as pd
import pytest
import yaml
from problems import refuses
from serving.desk import applicants, blank_plots, new_applicants
from serving.servers import mlflow_server, served

from fair_ssl_pipeline.workspaces.upgrading import allow_intersection_vetoes, upgrade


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

    reason = old_desk.night(applicants(3000, 3000))
    assert "Version 3 is promoted: version 2's estimate is beyond the limit" in reason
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


def settings_of(desk, env):
    with desk.project.session(env) as session:
        loader = session.load_context().config_loader
        return [loader[key] for key in ("parameters", "catalog", "mlflow")]


def test_its_edits_win_over_the_defaults(old_desk):
    parameters = settings_of(old_desk, None)[0]
    assert "reference" not in parameters["models"]["plain_network"] and parameters["trusted"] == []
    assert settings_of(old_desk, "adult_cgl")[0]["table"]["constraint"] == "demographic_parity"


def test_an_upgrade_keeps_every_edit_and_saves_the_old_files(old_desk):
    conf, envs = old_desk.root / "conf", (None, "adult", "adult_cgl", "bank")
    with (conf / "base/parameters_tune.yml").open("a") as file:
        file.write("  # a comment of mine\n")
    (conf / "base/parameters_mine.yml").write_text("dataset: {seed: '${seed}'}\n")
    (conf / "base/parameters_ingest.yml").unlink()
    assert allow_intersection_vetoes(old_desk.root)
    files = {file.relative_to(conf): file.read_bytes() for file in conf.rglob("*.yml")}
    before = [settings_of(old_desk, env) for env in envs]
    (conf / "base/catalog.yml").chmod(0o640)

    assert "conf/base/parameters_table.yml" in upgrade(old_desk.root)
    assert [settings_of(old_desk, env) for env in envs] == before
    (backup,) = old_desk.root.glob("conf-before-*")
    for name, content in files.items():
        assert (backup / name if (backup / name).exists() else conf / name).read_bytes() == content
    modes = {(each / "base/catalog.yml").stat().st_mode & 0o777 for each in (conf, backup)}
    assert os.name == "nt" or modes == {0o640}
    assert not (conf / "bank").exists() and not (conf / "base/parameters_tune.yml").exists()
    assert list(yaml.safe_load((conf / "base/catalog.yml").read_bytes())) == ["leaderboard"]
    assert list(yaml.safe_load((conf / "base/studies.yml").read_bytes())) == ["mine"]

    assert "Nothing was changed" in upgrade(old_desk.root)


@pytest.mark.parametrize("upgrades_settings", [False, True])
def test_unchanged_it_registers_one_version_and_says_why(upgrades_settings, old_desk):
    if upgrades_settings:
        upgrade(old_desk.root)
    reason = old_desk.night()
    assert reason.startswith("Version 3") and "Another release" in reason
    assert "drift" not in old_desk.audit["sections"]
    assert old_desk.night().startswith("No new version") and old_desk.versions == 3


def test_a_new_limit_leaves_its_models_fresh_and_its_verdict_stale(old_desk):
    strict = {"table": {"max_gap": 0.05}}
    with refuses("stale_entry", entry="audit"):
        old_desk.project.run("register", **strict)
    with blank_plots():
        old_desk.project.run("ingest", "evaluate", "register", **strict)
    assert old_desk.audit["settings"]["max_gap"] == 0.05 and old_desk.versions == 3
