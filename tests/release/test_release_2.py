"""All that release 2 stored opens whole. `release_2/make.py` recorded it."""

import json
import pickle

import pandas as pd
import pytest
from release.release_2 import program
from serving.desk import applicants, blank_plots, new_applicants
from serving.forked import command
from serving.servers import mlflow_server, served

from fair_ssl_pipeline import AuditResult, Monitor
from fair_ssl_pipeline.serving.saving import load_object

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning"),
]
TEXTS = dict.fromkeys(["id", *(f"reason_{rank}" for rank in range(1, 5))], str)
TABLE = "data/02_intermediate/table.parquet"


def assert_answer_as_then(objects, folder):
    then = json.loads((folder / "results.json").read_bytes())
    for name in objects:
        now = program.answers(name, objects)
        assert now["words"] == then[name]["words"], name
        assert now["numbers"] == pytest.approx(then[name]["numbers"], abs=1e-5), name


@pytest.mark.parametrize(("kind", "count"), [("pickle", 26), ("skops", 19)])
def test_every_saved_object_answers_the_same(kind, count, estimators_2):
    load = load_object if kind == "skops" else lambda file: pickle.loads(file.read_bytes())
    objects = {file.stem: load(file) for file in estimators_2.glob(f"*.{kind}")}
    assert len(objects) == count
    assert_answer_as_then(objects, estimators_2)
    with pytest.raises(AssertionError):
        assert_answer_as_then({"FairScorecard": objects["FairScorecard-older"]}, estimators_2)


def test_an_audit_and_a_monitor_open_from_json(estimators_2, monitor_2):
    kinds = {"AuditResult": AuditResult, "Monitor": Monitor}
    objects = {name: kind.from_json(estimators_2 / f"{name}.json") for name, kind in kinds.items()}
    assert_answer_as_then(objects, estimators_2)

    of_file = AuditResult.from_json(monitor_2 / "audit/audit.json")
    groups = pd.read_csv(monitor_2 / "audit/groups.csv")
    assert of_file.by_group.selection_rate.tolist() == pytest.approx(groups.selection_rate.tolist())
    assert of_file.verdict == "fail" and "Local Law 144" in of_file.to_html()


def test_a_monitor_goes_on_with_its_ledger(monitor_2):
    def figures(folder):
        state = Monitor.from_json(monitor_2 / folder / "monitor.json").state
        return [state.alarm, state.gap, *state.interval, *state.window]

    assert figures("then") != pytest.approx(figures("next"))
    words = "fair-ssl monitor nights/answers.csv --state then/monitor.json"
    ended = command(monitor_2, *words.split())
    assert ended.code == 3 and "3,000 late values" in ended.output, ended
    assert figures("then") == pytest.approx(figures("next"))
    assert len(list(monitor_2.glob("then/*.parquet"))) == 1


def test_every_version_of_the_workspace_scores_the_same(desk_2):
    for version in (1, 2, 3):
        desk_2.predict(model=version)
        now, then = (
            pd.read_csv(desk_2.root / name, dtype=TEXTS)
            for name in ("data/07_model_output/predictions.csv", f"v{version}.csv")
        )
        pd.testing.assert_frame_equal(now[then.columns], then, atol=1e-5)
    assert "Version 1 is the champion again" in desk_2.by_hand("rollback")
    assert "promoted by hand" in desk_2.by_hand("promote", "3")


def test_the_upgrade_step_puts_the_champions_query_in_place(desk_2):
    query = desk_2.root / "data/08_reporting/scorecard.sql"
    assert "version" not in query.read_text("utf-8")
    desk_2.by_hand("promote", "champion")
    assert "The scorecard in use: version 2 of" in query.read_text("utf-8")


def test_its_champion_is_served(desk_2):
    (entry,) = desk_2.project.mlflow.search_registered_models()
    expected = desk_2.predict()
    words = ["models", "serve", "-m", f"models:/{entry.name}@champion", "--env-manager", "local"]
    with mlflow_server(desk_2.root, *words, MLFLOW_TRACKING_URI="sqlite:///mlflow.db") as url:
        answer = served(url, new_applicants())
    assert answer.decision.tolist() == expected.decision.tolist()


def test_its_answers_are_all_there_without_the_sheets(desk_2):
    then = pd.read_parquet(desk_2.root / TABLE)
    for sheet in (desk_2.root / "data/07_model_output").rglob("to_label*.csv"):
        sheet.unlink()
    (desk_2.root / TABLE).unlink()
    desk_2.project.run("ingest")
    pd.testing.assert_frame_equal(pd.read_parquet(desk_2.root / TABLE), then)
    assert then.outcome.count() == 550
    assert (
        json.loads((desk_2.root / "data/01_raw/answers.json").read_bytes())["format_version"] == 2
    )


def test_its_answers_follow_their_people_to_new_ids(desk_2):
    then, path = pd.read_parquet(desk_2.root / TABLE), desk_2.root / "table.csv"
    export = pd.read_csv(path, dtype=str)
    export.assign(id=export.id.to_numpy()[::-1]).to_csv(path, index=False)
    desk_2.project.run("ingest")
    pd.testing.assert_series_equal(pd.read_parquet(desk_2.root / TABLE).outcome, then.outcome)


def test_its_open_sheet_can_still_be_filled_in(desk_2):
    path = desk_2.root / "data/07_model_output/to_label.csv"
    pd.read_csv(path, dtype=str).fillna({"outcome": "repaid"}).to_csv(path, index=False)
    desk_2.project.run("ingest")
    assert pd.read_parquet(desk_2.root / TABLE).outcome.count() == 560


def test_it_evaluates_its_stored_models_and_retrains(desk_2):
    then = desk_2.audit
    with blank_plots():
        desk_2.project.run("evaluate")
    assert desk_2.audit["interval"] == pytest.approx(then["interval"])
    reason = desk_2.night(applicants(3000, 3000))
    assert "Version 4 is promoted: version 2 gives points for 'sector' against" in reason


def test_unchanged_it_registers_one_version_and_says_why(desk_2):
    def night():
        return desk_2.night(register={"promotion": "manual"})  # as its last run was

    reason = night()
    assert reason.startswith("Version 4") and "Another release" in reason
    assert night().startswith("No new version: data and settings are unchanged since version 4")


def test_its_monitor_knows_the_rows_that_it_has_counted(desk_2):
    desk_2.write(applicants(3000, 0)[2400:], "tuesday.csv")  # A hundred of these were Monday's.
    ended = command(desk_2.root, "fair-ssl", "monitor", "tuesday.csv")
    assert ended.code == 0 and "500 rows as batch 2" in ended.output, ended
