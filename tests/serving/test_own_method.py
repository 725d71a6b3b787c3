"""A method from the user's own module is saved and served once the workspace trusts it."""

import sys

import pandas as pd
import pytest
from problems import refuses
from serving.desk import SETTINGS, Desk, applicants, new_applicants
from serving.forked import command
from serving.servers import mlflow_server, served

from fair_ssl_pipeline.errors import InputError, NoModelError
from fair_ssl_pipeline.serving import saving

MODULE = """
from json import JSONDecoder

from fair_ssl_pipeline import FairSSL


class Mine(FairSSL):
    pass


def helper():
    pass
"""


# Its decisions rest on a second module, which it imports only as it runs.
SHIFTED = """
from fair_ssl_pipeline import FairSSL


class Mine(FairSSL):
    def _proba(self, X, s):
        from my_rules import SHIFT

        return super()._proba(X + SHIFT, s)
"""
SERVE = ["models", "serve", "-m", "models:/fair-classifier@champion", "--env-manager", "local"]


@pytest.fixture
def desk(project, monkeypatch):
    (project.root / "my_methods.py").write_text(MODULE)
    monkeypatch.syspath_prepend(project.root)  # as Kedro's command line does
    mine = {"train": ["mine"], "models": {"mine": {"method": "my_methods.Mine"}}}
    project.configure("parameters", SETTINGS | mine)
    yield Desk(project)
    sys.modules.pop("my_methods", None)
    saving.trust([])


def test_it_is_refused_until_trusted_and_then_served_without_the_workspace(desk):
    with refuses("no_eligible_model", NoModelError):
        desk.night(applicants())
    board = pd.read_csv(desk.root / "data/08_reporting/leaderboard.csv")
    assert "add its module to `trusted`" in board.note[0]

    assert "Version 1 is promoted" in desk.night(trusted=["my_methods"])
    desk.write(new_applicants(), "new.csv")
    with pytest.raises(InputError, match=r"my_methods\.Mine"):
        desk.predict()
    expected = desk.predict(trusted=["my_methods.Mine"]).drop(columns="model_version")

    (desk.root / "my_methods.py").unlink()
    with mlflow_server(desk.root, *SERVE, MLFLOW_TRACKING_URI="sqlite:///mlflow.db") as url:
        pd.testing.assert_frame_equal(served(url, new_applicants()), expected, atol=1e-5)


def test_a_version_keeps_its_code_and_an_edit_makes_a_new_one(desk):
    def kedro(*words):
        trusted = "--params", ",".join(["trusted=my_methods", "input=new.csv", *words[1:]])
        ended = command(desk.root, "kedro", "run", "--pipeline", words[0], *trusted)
        return ended.code, ended.output

    def scored(version):
        assert kedro("predict", f"model={version}")[0] == 0
        return desk.predictions.drop(columns="model_version")

    (desk.root / "my_methods.py").write_text(SHIFTED)
    (desk.root / "my_rules.py").write_text("SHIFT = 0")
    desk.write(applicants())
    desk.write(new_applicants(), "new.csv")
    assert kedro("__default__")[0] == 0
    first = scored(1)

    (desk.root / "my_rules.py").write_text("SHIFT = 0.25")
    assert scored(1).equals(first)
    with mlflow_server(desk.root, *SERVE, MLFLOW_TRACKING_URI="sqlite:///mlflow.db") as url:
        pd.testing.assert_frame_equal(served(url, new_applicants()), first, atol=1e-5)
    code, output = kedro("register")
    assert code == 2 and "source_code" in output

    assert kedro("__default__")[0] == 0 and desk.versions == 2
    assert not scored(2).equals(first)
    for name in ("my_methods.py", "my_rules.py"):
        (desk.root / name).write_text("raise RuntimeError('a draft')")
    assert scored(1).equals(first)


@pytest.mark.parametrize("name", ["helper", "JSONDecoder"])
def test_trust_covers_no_function_and_no_imported_class(name, desk, tmp_path):
    import my_methods

    saving.trust(["my_methods"])
    saving.save_object(getattr(my_methods, name), tmp_path / "model.skops")
    with refuses("untrusted_class") as refusal:
        saving.load_object(tmp_path / "model.skops")
    assert refusal.value.values["classes"][0].endswith(name)
