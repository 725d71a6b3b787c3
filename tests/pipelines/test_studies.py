"""The sweep and tune pipelines and the notebooks, as a user runs them."""

import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from nbclient import NotebookClient
from problems import refuses

from fair_ssl_pipeline.commands import main as console
from fair_ssl_pipeline.data.built_in import loans
from fair_ssl_pipeline.workspaces.defaults import DEFAULTS

REPOSITORY = Path(__file__).parents[2]
STUDIES = yaml.safe_load((DEFAULTS / "base/studies.yml").read_bytes())
TRAINING = ("ingest", "preprocess", "cgl_pseudolabel", "train_fairswirl", "baselines")
ANY_MODEL = {"preferred": "fair_classifier", "explainable_only": False}
SMALL = {
    "train": ["fair_classifier", "fairswirl"],
    "cgl": {"group_classifier": {"epochs": 3}},
    "models": {
        "fair_classifier": {"estimator": {"method": "sklearn.linear_model.LogisticRegression"}},
        "fairswirl": {"steps": 20, "head": "lr"},
    },
    "sweep": {"jobs": 1},
    "tune": {"jobs": 1},
}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, open_project):
    """A user's CSV, after `fair-ssl init` and a run."""
    folder = tmp_path_factory.mktemp("user")
    loans(rows=5000).to_csv(folder / "loans.csv", index=False)
    roles = ["--target", "outcome", "--positive", "repaid", "--sensitive", "sex"]
    arguments = ["init", str(folder / "work"), "--data", str(folder / "loans.csv"), *roles]
    assert CliRunner().invoke(console.main, arguments).exit_code == 0
    project = open_project(folder / "work")
    project.configure("parameters", SMALL | {"split": {"mode": "own"}, "selection": ANY_MODEL})
    project.run(*TRAINING, "train_fair_classifier", "evaluate")
    return project


def run_quick(project, study):
    folder = project.root / "data/08_reporting/studies" / f"{study}_quick"
    if not folder.exists():
        project.run("sweep", sweep={"study": study, "quick": True})
    return folder


@pytest.mark.parametrize("study", STUDIES)
def test_each_study_has_a_quick_form(workspace, study):
    folder = run_quick(workspace, study)
    page = (folder / "report.md").read_text()
    assert "|---|" in page and "nan" not in page and "Failed cells" not in page
    assert page.count("![](") == len(list(folder.glob("*.png")))
    if study != "fairswirl_toy":
        cells = pd.read_csv(folder / "cells.csv")
        assert cells["mcc"].notna().all() and set(cells["model"]) <= set(STUDIES[study]["models"])


def test_a_sweep_of_the_users_table_fits_the_models_of_a_run_and_tracks_them(workspace):
    study = {"models": {"fair_classifier": {}, "fairswirl": {}}, "seeds": 2, "scored_on": "test"}
    study["grid"] = {"label_share": [0.5, 1]}
    with (workspace.root / "conf/base/studies.yml").open("a") as file:
        yaml.safe_dump({"mine": study}, file)
    # Two jobs, so that this also covers joblib's processes.
    workspace.run("sweep", sweep={"study": "mine", "jobs": 2})
    cells = pd.read_csv(workspace.root / "data/08_reporting/studies/mine/cells.csv")
    board = pd.read_csv(workspace.root / "data/08_reporting/leaderboard.csv", index_col="model")
    for share, is_equal in {1: True, 0.5: False}.items():
        own = cells[(cells["seed"] == 0) & (cells["label_share"] == share)].set_index("model")
        assert ((own["mcc"] - board["mcc"]).abs() < 0.01).tolist() == [is_equal] * 2

    client = workspace.mlflow
    experiments = [client.get_experiment_by_name("fair-ssl-pipeline").experiment_id]
    (parent,) = client.search_runs(experiments, "params.`sweep.study` = 'mine'")
    children = client.search_runs(experiments, f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    means = cells.groupby(["model", "label_share"])["mcc"].mean()
    assert len(children) == 4
    for child in children:
        place = child.data.params["model"], float(child.data.params["label_share"])
        assert child.data.metrics["mcc"] == pytest.approx(means[place])
    assert "study/curves.png" in [
        f.path for f in client.list_artifacts(parent.info.run_id, "study")
    ]


@pytest.mark.parametrize(
    ("sweep", "code"),
    [
        ({"study": "more_lables"}, "unknown_choice"),
        ({"study": "cgl_epochs", "grid": {"strength": 1}}, "report_needs_other_grid"),
        ({"grid": {"labels": 99999}, "seeds": 1}, "every_cell_failed"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused(workspace, sweep, code):
    with refuses(code):
        workspace.run("sweep", sweep=sweep)


def test_tuning_ignores_the_test_rows_and_writes_settings_for_a_run(make_project, tmp_path):
    project, file = make_project(tmp_path), tmp_path / "loans.csv"
    table = loans(rows=3000).assign(id=range(3000))
    described = {"path": str(file), "target": "outcome", "positive": "repaid", "id": "id"}
    described |= {"negative": "defaulted", "sensitive": "sex"}
    described["features"] = {"income": "number", "debt_ratio": "number", "sector": "category"}
    settings = {"table": described, "train": ["fairswirl"], "cgl": SMALL["cgl"]}
    project.configure("parameters", settings | {"tune": {"trials": 2, "max_epochs": 2, "jobs": 1}})
    untrained = {"fairswirl": {"steps": 1, "w_mean": 0, "w_teacher": 0}}

    def trials(frame):
        frame.to_csv(file, index=False)
        project.run("tune", models=untrained)
        return pd.read_csv(tmp_path / "data/08_reporting/trials.csv").drop(columns="cpu_seconds")

    first = trials(table)
    project.run("ingest", "preprocess")
    tested = table["id"].isin(project.load("test_rows").table["id"].astype(int))
    spoilt = table.assign(income=table["income"].mask(tested, 1.0))
    spoilt["outcome"] = table["outcome"].mask(tested, "repaid")
    pd.testing.assert_frame_equal(trials(spoilt), first)
    assert first["edis_mcc"].nunique() == 3

    best = yaml.safe_load(first["settings"][first["edis_mcc"].idxmax()].replace("None", "null"))
    shutil.copy(tmp_path / "data/08_reporting/parameters_tuned.yml", tmp_path / "conf/local")
    project.run(*TRAINING)
    (model,) = project.load("fairswirl_models")
    assert best and not model.problem
    assert {key: model.settings[key] for key in best} == best


def test_the_notebooks_run(workspace):
    for study in ("more_labels", "cgl_epochs"):
        folder = run_quick(workspace, study)
        shutil.copytree(folder, folder.with_name(study))
    tour, studies = (
        nbformat.read(REPOSITORY / "notebooks" / f"{name}.ipynb", 4) for name in ("tour", "studies")
    )
    assert all(f'"{name}"' in str(studies.cells) for name in STUDIES if not name.startswith("more"))
    # One kernel for both, as starting it takes most of the time.
    both = nbformat.v4.new_notebook(cells=tour.cells + studies.cells)
    NotebookClient(both, timeout=300, resources={"metadata": {"path": workspace.root}}).execute()
    outputs = [cell.get("outputs") for cell in both.cells]
    shown = str(outputs[: len(tour.cells)]), str(outputs[len(tour.cells) :])
    assert all(
        text in shown[0] for text in ("fair_classifier", "female", "image/png", "Labeled rows")
    )
    assert "Paired effects of epochs" in shown[1] and "data:image/png" in shown[1]
