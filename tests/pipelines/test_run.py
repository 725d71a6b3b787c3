"""The pipelines from `ingest` to `evaluate`, through the catalog, the hooks and MLflow."""

import json
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf
from problems import refuses

from fair_ssl_pipeline.data.built_in import loans
from fair_ssl_pipeline.errors import InputError, NoModelError
from fair_ssl_pipeline.pipeline_registry import register_pipelines
from fair_ssl_pipeline.pipelines.training import MODELS

STEPS = ("ingest", "preprocess", *MODELS, "evaluate")
SMALL = {
    "train": "fair_classifier fairswirl cgl_mfd fesf fairssl",
    "models": {
        "fairswirl": {"steps": 30, "head": "lr", "w_teacher": 0},
        "cgl_mfd": {"estimator": {"epochs": 5}},
        "fesf": {"n_models": 1, "head": "knn"},
        "fairssl": {"head": {"method": "sklearn.linear_model.LogisticRegression", "C": -1}},
    },
}
DESCRIBED = {
    "target": "outcome",
    "positive": "repaid",
    "negative": "defaulted",
    "sensitive": "sex",
    "features": {"income": "number", "debt_ratio": "number", "sector": "category"},
}


@pytest.fixture(scope="module")
def finished(make_project, tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("finished") / "project")
    project.run(*STEPS, **SMALL)
    return project


@pytest.fixture
def copy(finished, project):
    shutil.copytree(finished.root / "data", project.root / "data")
    return project


def board(project):
    return pd.read_csv(project.root / "data/08_reporting/leaderboard.csv", index_col="model")


def files(project):
    return {path: path.read_bytes() for path in (project.root / "data").rglob("*.*")}


def test_a_run_scores_every_model_and_shows_the_one_that_failed(finished):
    scored = board(finished)
    assert set(scored.index) == set(SMALL["train"].split())
    assert scored["mcc"].isna().to_dict() == {name: name == "fairssl" for name in scored.index}
    assert "'C' parameter" in scored.loc["fairssl", "note"]
    assert scored.index[scored["selected"]].tolist() == ["fair_classifier"]
    assert scored.loc["fair_classifier", "mcc"] > 0.2


def test_the_audit_is_of_the_selected_model(finished):
    reports = finished.root / "data/08_reporting"
    audit = json.loads((reports / "audit.json").read_text())
    assert audit["gap"] == pytest.approx(board(finished).loc["fair_classifier", "sad"])
    assert {"cost", "tradeoff", "leaderboard"} <= audit["sections"].keys()
    assert audit["provenance"]["MLflow run"] in (reports / "report.html").read_text("utf-8")


def test_mlflow_has_the_run_and_no_rows(finished):
    client = finished.mlflow
    runs = client.search_runs(client.get_experiment_by_name("fair-ssl-pipeline").experiment_id)
    (run,) = [each for each in runs if "mlflow.parentRunId" not in each.data.tags]
    network = next(each for each in runs if each.info.run_name == "fairswirl")
    assert network.data.params["steps"] == "30"
    assert {"mcc", "gap", "training/loss"} <= network.data.metrics.keys()
    assert run.info.status == "FINISHED"
    assert run.data.params["seed"] == "0" and len(run.inputs.dataset_inputs) == 1
    assert run.data.params["device"] != "auto"
    assert run.data.params["fingerprint"] == finished.load("test_rows").fingerprint
    assert run.data.metrics["mcc"] == pytest.approx(board(finished).loc["fair_classifier", "mcc"])
    assert {"group_classifier/accuracy", "audit/gap_upper"} <= run.data.metrics.keys()
    assert len(client.get_metric_history(run.info.run_id, "fairswirl/training/loss")) == 30

    logged = {path.name: path for path in (finished.root / "mlruns").rglob("*.*")}
    models = {"fair_classifier", "fairswirl", "cgl_mfd", "group_classifier"}  # fesf stores rows
    reports = {"audit.json", "report.html", "leaderboard.csv", "leaderboard.png"}
    reports |= {"alternatives.csv"}
    assert logged.keys() == {*reports, "group_confidence.png", *(f"{m}.skops" for m in models)}
    assert all(zipfile.is_zipfile(logged[f"{name}.skops"]) for name in models)


def test_no_training_node_can_read_what_is_held_out():
    pipelines = register_pipelines()
    held_out = {"table", "validation_rows", "test_rows", "hidden_values"}
    # These two fit again when the validation rows show a veto at an intersection.
    read = {name: {"validation_rows"} for name in ("train_scorecard", "train_fair_classifier")}
    for name in MODELS:
        assert pipelines[name].all_inputs() & held_out == read.get(name, set())
    assert "test_rows" not in pipelines["evaluate"].only_nodes("evaluate.select_model").inputs()


def test_only_what_training_may_see_changes_a_model(project):
    table = loans(rows=12_000).dropna(subset="outcome").reset_index(drop=True)
    table = table.assign(id=table.index, sex=table["sex"].fillna("female"))
    counts = {"labels": 120, "unlabeled": 250, "validation": 50, "test": 100}
    settings = SMALL | {
        "train": "fair_classifier fairswirl cgl_mfd",
        "table": DESCRIBED | {"path": "t.csv", "id": "id"},
        "split": {"mode": "paper", "protocol": "C", "group_share": 0.5, **counts},
    }

    def fitted(rows):
        rows.to_csv(project.root / "t.csv", index=False)
        project.run("ingest", "preprocess", *MODELS, **settings)
        with project.session() as session:
            catalog = session.load_context().catalog
        models = [model for entry in MODELS.values() for model in catalog.load(entry)]
        return [model.estimator.predict_proba(table) for model in models], catalog

    def flipped(rows, column, where):
        other = dict(zip(*(rows[column].unique()[::step] for step in (1, -1)), strict=True))
        return rows.assign(**{column: rows[column].mask(where, rows[column].map(other))})

    before, catalog = fitted(table)
    train = catalog.load("train_rows").table.astype({"id": int})
    changed = table.assign(income=table["income"].where(table["id"].isin(train["id"]), 1e7))
    for column in ("outcome", "sex"):
        seen = table["id"].isin(train.dropna(subset=column)["id"])
        changed = flipped(changed, column, ~seen)
    assert len(before) == 3 and all(map(np.array_equal, before, fitted(changed)[0]))
    one_label = table["id"] == train.dropna()["id"].iloc[0]
    assert not any(map(np.array_equal, before, fitted(flipped(table, "outcome", one_label))[0]))


@pytest.mark.parametrize(
    ("pipeline", "needed"),
    [
        ("preprocess", "ingest"),
        ("train_fair_classifier", "ingest,preprocess"),
        ("train_fairswirl", "ingest,preprocess,cgl_pseudolabel"),
    ],
)
def test_a_missing_input_names_the_pipelines_to_run(project, pipeline, needed):
    with refuses("missing_entry", pipelines=needed):
        project.run(pipeline)


def test_a_stale_input_names_the_pipelines_to_run(copy):
    with refuses("stale_entry", command="`kedro run --env synthetic --pipelines ingest`"):
        copy.run("preprocess", env="synthetic")
    reseeded = {"split": {"seed": 1}, "train": "fair_classifier fairswirl"}
    with refuses("stale_entry", pipelines="preprocess"):
        copy.run("evaluate", **reseeded)
    with refuses("stale_entry", pipelines="cgl_pseudolabel"):
        copy.run("preprocess", "baselines", **reseeded)
    with refuses("no_current_models"):
        copy.run("evaluate", **reseeded)

    copy.run("train_fair_classifier", "evaluate", **reseeded)
    scored = board(copy)
    assert scored.index[scored["mcc"].notna()].tolist() == ["fair_classifier"]
    assert "stale" in scored.loc["fairswirl", "note"]
    assert "--pipeline train_fairswirl" in scored.loc["fairswirl", "note"]


def test_register_refuses_the_audit_of_another_model(copy):
    with copy.session() as session:
        catalog = session.load_context().catalog
    selection = catalog.load("selected_model")
    catalog.save("selected_model", replace(selection, model=catalog.load("fairswirl_models")[0]))
    with refuses("stale_entry", entry="audit", pipelines="evaluate"):
        copy.run("register")


def test_a_refusal_loses_no_earlier_result(copy):
    before = files(copy)
    for params, message in [
        ({"models": {"forest": {"trees": 3}}}, "trees is not a setting"),
        ({"dataset": {"rows": 900}, "split": {"mode": "paper"}}, "The table has 900 rows"),
        ({"dataset": {"seed": 1}, "audit": {"reference_group": "men"}}, "'men'"),
    ]:
        with pytest.raises(InputError, match=message):
            copy.run(**params)
    assert files(copy) == before


def test_with_no_eligible_model_the_leaderboard_says_why(copy):
    for name in ("fair_classifier", "fairswirl", "cgl_mfd"):
        next((copy.root / "data/06_models").rglob(f"{name}.skops")).write_bytes(b"damaged")
    with refuses("no_eligible_model", NoModelError):
        copy.run("evaluate")
    assert not board(copy)["selected"].any()
    assert "damaged" in board(copy).loc["fairswirl", "note"]


def test_a_small_table_from_a_sql_entry_trains(project):
    table = loans(rows=1200).dropna(subset="outcome")
    database = project.root / "loans.db"
    source = {"type": "pandas.SQLTableDataset", "table_name": "loans", "credentials": "db"}
    project.configure("catalog", {"raw_table": source})
    project.configure("credentials", {"db": {"con": f"sqlite:///{database.as_posix()}"}})
    with closing(sqlite3.connect(database)) as connection:
        table.to_sql("loans", connection)
    project.run(*STEPS, table=DESCRIBED)
    assert len(project.load("table")) == len(table) < 80
    assert project.load("audit").verdict == "inconclusive"


def test_a_pipeline_runs_alone_in_a_new_process_and_prints_only_its_results(copy, finished):
    local = copy.root / "conf/local/parameters.yml"
    OmegaConf.save(OmegaConf.merge(OmegaConf.load(local), SMALL), local)
    done = subprocess.run(
        [sys.executable, "-m", "kedro", "run", "--pipeline", "evaluate"],
        cwd=copy.root,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    # A slow machine adds lines of progress.
    lines = [line for line in done.stdout.splitlines() if line and not line.endswith("...")]
    assert lines[0].startswith("Leaderboard") and lines[-1].endswith("report.html")
    pd.testing.assert_frame_equal(board(copy), board(finished), check_like=True)
