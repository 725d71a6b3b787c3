"""A method from the user's own module is saved and served once the workspace trusts it."""

import sys

import pandas as pd
import pytest
from serving.desk import SETTINGS, Desk, applicants, new_applicants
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
    with pytest.raises(NoModelError):
        desk.night(applicants())
    board = pd.read_csv(desk.root / "data/08_reporting/leaderboard.csv")
    assert "add its module to `trusted`" in board.note[0]

    assert "Version 1 is promoted" in desk.night(trusted=["my_methods"])
    desk.write(new_applicants(), "new.csv")
    with pytest.raises(InputError, match=r"my_methods\.Mine"):
        desk.predict()
    expected = desk.predict(trusted=["my_methods.Mine"]).drop(columns="model_version")

    (desk.root / "my_methods.py").unlink()
    words = ["models", "serve", "-m", "models:/fair-classifier@champion", "--env-manager", "local"]
    with mlflow_server(desk.root, *words, MLFLOW_TRACKING_URI="sqlite:///mlflow.db") as url:
        pd.testing.assert_frame_equal(served(url, new_applicants()), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["helper", "JSONDecoder"])
def test_trust_covers_no_function_and_no_imported_class(name, desk, tmp_path):
    import my_methods

    saving.trust(["my_methods"])
    saving.save_object(getattr(my_methods, name), tmp_path / "model.skops")
    with pytest.raises(InputError, match=name):
        saving.load_object(tmp_path / "model.skops")
