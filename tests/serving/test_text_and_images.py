"""A table with text and images, from `init` to the server."""

import base64
import json
import os
import shutil
from unittest import mock

import encoders as tiny
import mlflow
import pandas as pd
import pytest
from click.testing import CliRunner
from mlflow.pyfunc import scoring_server
from problems import assert_refused

from fair_ssl_pipeline.commands.main import main
from fair_ssl_pipeline.data.embedding import encoders

ROLES = "--target repaid --positive yes --sensitive sex --id id"


def fair_ssl(folder, command):
    with mock.patch.dict(os.environ), pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return CliRunner().invoke(main, command.split())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stories")
    tiny.text_encoder(folder / "text")
    tiny.image_encoder(folder / "image")
    table = tiny.applicants(folder, 1200)
    table.loc[::3, "repaid"], table.loc[5, "story"], table.loc[7, "photo"] = None, None, None
    table.to_csv(folder / "table.csv", index=False)
    tiny.applicants(folder, 60, seed=1).to_csv(folder / "new.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def project(folder, open_project):
    columns = "--text story --image photo --text-model text --image-model image"
    made = fair_ssl(folder, f"init desk --data table.csv {ROLES} {columns}")
    assert "the model will be FairClassifier" in " ".join(made.output.split()), made.output
    project = open_project(folder / "desk")
    project.configure("parameters", {"train": ["fair_classifier", "scorecard"]})
    project.run()
    project.run("predict", input="../new.csv")
    return project


@pytest.fixture(scope="module")
def predictions(project):
    return pd.read_csv(project.root / "data/07_model_output/predictions.csv")


def test_the_model_reads_the_story_and_the_report_says_what_it_reveals(project, predictions):
    new = pd.read_csv(project.root.parent / "new.csv")
    assert (predictions.decision == new.repaid).mean() > 0.9
    audit = json.loads((project.root / "data/08_reporting/audit.json").read_text())
    reveals = {each["column"]: each["auc"]["sex"] for each in audit["sections"]["embeddings"]}
    assert reveals["story"] > 0.9 and reveals["photo"] < 0.6
    assert "give away" in (project.root / "data/08_reporting/report.html").read_text("utf-8")


def test_the_server_takes_bytes_and_opens_no_path(project, predictions, folder):
    (saved,) = project.root.glob("mlruns/models/*/artifacts")
    model, rows = mlflow.pyfunc.load_model(str(saved)), pd.read_csv(folder / "new.csv")[:5]
    assert "transformers==" in (saved / "requirements.txt").read_text()

    def ask(photos):
        body = json.dumps({"dataframe_records": rows.assign(photo=photos).to_dict("records")})
        answer = scoring_server.invocations(body.encode(), "application/json", model, None)
        return [row["score"] for row in json.loads(answer.response)["predictions"]]

    contents = [(folder / each).read_bytes() for each in rows.photo]
    expected = pytest.approx(predictions.score[:5].tolist(), abs=1e-3)
    assert ask([base64.b64encode(each).decode() for each in contents]) == expected
    assert model.predict(rows.assign(photo=contents)).score.tolist() == expected
    with pytest.raises(mlflow.MlflowException, match="No path or address is opened"):
        ask([str(folder / each) for each in rows.photo])


def test_suggest_and_the_monitor_embed_nothing_twice(project, folder):
    with mock.patch.object(encoders, "encode", side_effect=AssertionError):
        for command in ("suggest 10", "monitor ../new.csv"):
            done = fair_ssl(project.root, command)
            assert done.exit_code == 0, (done.output, done.exception)
    assert len(pd.read_csv(project.root / "data/07_model_output/to_label.csv")) == 10


def test_each_fold_has_its_own_components_and_a_second_night_reads_the_champion(
    folder, open_project
):
    pd.read_csv(folder / "table.csv").drop(columns=["income", "photo"])[:700].to_csv(
        folder / "few.csv", index=False
    )
    made = fair_ssl(folder, f"init few --data few.csv {ROLES} --text story --text-model text")
    assert made.exit_code == 0, made.output
    project = open_project(folder / "few")
    project.configure("parameters", {"train": ["fair_classifier"], "split": {"mode": "cross"}})
    project.run()
    trained = project.load("selected_model").model
    means = {
        fit.projections_["story"].mean.tobytes() for fit in (trained.estimator, *trained.folds)
    }
    assert len(means) == 1 + len(trained.folds) > 2
    shutil.copy(folder / "table.csv", folder / "few.csv")
    project.run()
    assert len(project.mlflow.search_model_versions()) == 2


def test_init_names_the_row_of_a_missing_image_and_writes_nothing(folder):
    table = pd.read_csv(folder / "table.csv")
    table.loc[9, "photo"] = "photos/lost.png"
    table.to_csv(folder / "lost.csv", index=False)
    command = f"init lost --data lost.csv {ROLES} --image photo --image-model image"
    assert_refused(fair_ssl(folder, command), "unreadable_image", row=10, id=" (id 0-9)")
    with mock.patch.object(encoders, "find_spec", return_value=None):
        assert_refused(fair_ssl(folder, command), "no_embeddings_extra")
    assert not (folder / "lost").exists()
