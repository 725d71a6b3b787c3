"""MLflow's two real servers, on 127.0.0.1: for tracking, and for a served model."""

import json
import shutil
import socket
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import mlflow
import pandas as pd
import pytest
import requests
from mlflow import MlflowClient
from serving.desk import applicants, new_applicants
from serving.forked import command
from serving.servers import mlflow_server

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

PREDICT = ["kedro", "run", "--pipeline", "predict", "--params", "input=new.csv"]


def test_a_tracking_server_trains_promotes_and_scores(make_desk, second_night, tmp_path):
    desk, store = make_desk(tmp_path / "desk"), tmp_path / "store"
    store.mkdir()
    (desk.root / "mlflow.db").rename(store / "mlflow.db")
    words = ["server", "--backend-store-uri", "sqlite:///mlflow.db"]
    with mlflow_server(store, *words, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as url:

        def run(*words):
            ended = command(desk.root, *words, env={"MLFLOW_TRACKING_URI": url})
            assert ended.code == 0, ended.output
            return ended.output

        assert "Version 1 is promoted" in run("kedro", "run")
        desk.write(applicants())
        assert "Version 2 is promoted" in (said := run("kedro", "run")) and "View run" not in said
        run(*PREDICT)
        assert "Version 1 is the champion again" in run("fair-ssl", "rollback")
        assert "0 version(s) and 0 run(s)" in run("fair-ssl", "prune", "--keep", "1")
        assert len(list(store.rglob("fairssl.skops"))) == 1
        aliases = MlflowClient(url, url).get_registered_model("fair-classifier").aliases
        assert aliases == {"champion": "1", "challenger": "2"}

    assert desk.predictions.equals(second_night.copy(tmp_path / "local").predict())
    assert len(list(store.rglob("model.skops"))) == 2
    assert not list(desk.root.glob("ml*"))


def test_workspaces_that_name_a_server_in_their_settings_keep_no_model(make_desk, tmp_path):
    desks, store = {name: make_desk(tmp_path / name) for name in "ab"}, tmp_path / "store"
    store.mkdir()
    (desks["a"].root / "mlflow.db").rename(store / "mlflow.db")
    words = ["server", "--backend-store-uri", "sqlite:///mlflow.db"]
    with mlflow_server(store, *words, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as url:
        for name, desk in desks.items():
            desk.project.configure("mlflow", {"server": {"mlflow_tracking_uri": url}})
            ended = command(desk.root, "kedro", "run", "--params", f"register.name={name}")
            assert ended.code == 0, ended.output
            shutil.rmtree(desk.root)
        mlflow.set_registry_uri(None)
        mlflow.set_tracking_uri(url)
        try:
            champions = [mlflow.pyfunc.load_model(f"models:/{name}@champion") for name in desks]
        finally:
            mlflow.set_tracking_uri(None)
    assert [len(each.predict(new_applicants())) for each in champions] == [200, 200]


def test_a_server_that_is_down_is_a_short_error_without_its_password(desk):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        env = {"MLFLOW_TRACKING_URI": f"http://ada:secret@{address}"}
        ended = command(desk.root, "kedro", "run", env=env)
    assert ended.code == 2 and f"server at http://{address} is down" in ended.output
    assert "secret" not in ended.output and "Traceback" not in ended.output


class Mlflow2(BaseHTTPRequestHandler):
    """Has an experiment, and none of the endpoints that came with version 3."""

    def do_GET(self):
        experiment = {
            "experiment_id": "1",
            "name": "fair-ssl-pipeline",
            "lifecycle_stage": "active",
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"experiment": experiment}).encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(404)


def test_a_server_before_version_3_is_refused_before_training(make_desk, tmp_path):
    desk = make_desk(tmp_path / "desk")
    with HTTPServer(("127.0.0.1", 0), Mlflow2) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        env = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{server.server_port}"}
        ended = command(desk.root, "kedro", "run", env=env)
        server.shutdown()
    assert ended.code == 2 and "older than version 3" in ended.output, ended
    assert not list(desk.root.rglob("*.parquet"))


def test_the_served_champion_decides_as_predict_does(later_desk):
    expected, rows = later_desk.predict(), new_applicants()
    assert rows[["late", "debt", "sector"]].isna().any().all()
    words = ["models", "serve", "-m", "models:/fair-classifier@champion", "--env-manager", "local"]
    with mlflow_server(later_desk.root, *words, MLFLOW_TRACKING_URI="sqlite:///mlflow.db") as url:

        def ask(key, rows, orient="records"):
            body = f'{{"{key}": {rows.to_json(orient=orient)}}}'
            headers = {"Content-Type": "application/json"}
            return requests.post(f"{url}/invocations", body, headers=headers, timeout=60)

        for key, orient in [
            ("dataframe_records", "records"),
            ("dataframe_split", "split"),
            ("inputs", "records"),
            ("instances", "records"),
        ]:
            served = pd.DataFrame(ask(key, rows, orient).json()["predictions"])
            pd.testing.assert_frame_equal(served, expected.drop(columns="model_version"))

        for name in ("late", "sector"):  # Alone in a request, a blank has no type.
            at = rows[name].isna().argmax()
            (alone,) = ask("dataframe_records", rows.iloc[[at]]).json()["predictions"]
            assert alone["score"] == pytest.approx(expected.score[at], abs=1e-6)

        text = {"Content-Type": "text/csv"}
        answer = requests.post(
            f"{url}/invocations", rows.to_csv().encode(), headers=text, timeout=60
        )
        pd.testing.assert_frame_equal(pd.DataFrame(answer.json()["predictions"]), served)

        refusal = ask("dataframe_records", rows.drop(columns="debt"))
        assert refusal.status_code == 400 and "no column 'debt'" in refusal.json()["message"]
