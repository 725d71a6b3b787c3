"""A small Kedro project in a temporary folder, run in this process."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest
import yaml

# A logistic scorer and no other model make a whole run take a few seconds.
QUICK = {
    "dataset": {"rows": 4000},
    "train": ["fair_classifier"],
    "cgl": {"group_classifier": {"epochs": 3}},
    "models": {
        "fair_classifier": {"estimator": {"method": "sklearn.linear_model.LogisticRegression"}}
    },
}
# Left out of `make check`, with whatever opens a project: they train models or start programs.
SLOW = (
    "report/test_report.py::test_in_chromium",
    "data/test_built_in.py::test_the_public",
    "engine/",
    "methods/cgl/",
    "methods/fair_classifier/test_fair_classifier.py",
    "methods/fair_classifier/test_fair_classifier_columns.py",
    "methods/fair_classifier/test_fair_classifier_limits.py",
    "methods/fair_classifier/test_fair_classifier_optimum.py",
    "methods/test_fairswirl.py",
    "methods/neural/",
    "methods/scorecard/test_scorecard_limits.py",
    "methods/test_competitors.py",
    "methods/test_papers_contract.py",
    "release/test_programs.py::test_the_program",
    "research/",
    "serving/test_saving.py",
    "test_wheel.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Start with the slow files, so that no worker is left alone with them at the end."""
    for item in items:
        if "open_project" in item.fixturenames or item.nodeid.removeprefix("tests/").startswith(
            SLOW
        ):
            item.add_marker(pytest.mark.slow)
    slow = ("lifecycle", "pipelines", "serving", "release", "tests", "workspaces", "research")
    items.sort(key=lambda item: (*slow, item.path.parent.name).index(item.path.parent.name))


class Project:
    """Any folder that holds a conf/. Kedro is imported late, so other tests do not pay for it."""

    def __init__(self, root):
        self.root = Path(root)

    @contextmanager
    def session(self, env=None, **params):
        from kedro.framework import project
        from kedro.framework.session import KedroSession
        from kedro_mlflow.framework.hooks.mlflow_hook import mlflow_hook

        if project.PACKAGE_NAME is None:
            project.configure_project("fair_ssl_pipeline", preserve_logging=True)
        mlflow_hook.run_id = None  # It would reopen the last project's run.
        # MLflow exports its tracking URI, which would send the next project to this one's store.
        with (
            mock.patch.dict(os.environ),
            KedroSession.create(self.root, env=env, runtime_params=params) as session,
        ):
            yield session

    def run(self, *pipelines, env=None, **params):
        """Run the named pipelines, or the default one. `params` are nested, as in the YAML."""
        with self.session(env, **params) as session:
            return session.run(pipeline_names=list(pipelines))

    def load(self, name):
        """Load a catalog entry."""
        with self.session() as session:
            return session.load_context().catalog.load(name)

    def configure(self, name, settings):
        """Write conf/local/<name>.yml."""
        text = yaml.safe_dump(settings, sort_keys=False)
        (self.root / "conf" / "local" / f"{name}.yml").write_text(text, encoding="utf-8")

    @property
    def mlflow(self):
        """A client of the project's own store."""
        from mlflow import MlflowClient

        uri = f"sqlite:///{(self.root / 'mlflow.db').as_posix()}"
        return MlflowClient(uri, uri)


@pytest.fixture(scope="session")
def empty_mlflow_db(tmp_path_factory):
    """MLflow takes seconds to build its schema, so every project starts from a copy."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    file = tmp_path_factory.mktemp("schema") / "mlflow.db"
    SqlAlchemyStore(f"sqlite:///{file.as_posix()}", str(file.parent)).engine.dispose()
    return file


@pytest.fixture(scope="session")
def open_project(empty_mlflow_db):
    """`open_project(root)` wraps a workspace that exists, such as one from `fair-ssl init`."""

    def open_(root):
        if not (root / "mlflow.db").exists():
            shutil.copy(empty_mlflow_db, root / "mlflow.db")
        return Project(root)

    return open_


@pytest.fixture(scope="session")
def make_project(open_project):
    """`make_project(root)` writes a project with the `QUICK` settings in conf/local."""

    def make(root):
        from fair_ssl_pipeline.workspaces import creating

        creating.create(root, None)
        (root / creating.SETTINGS_FILE).unlink()  # With it goes the random name in the registry.
        project = open_project(root)
        project.configure("parameters", QUICK)
        return project

    return make


@pytest.fixture
def project(make_project, tmp_path):
    return make_project(tmp_path / "project")


@pytest.fixture(scope="session")
def make_desk(make_project):
    """`make_desk(root)` writes a workspace with a table of its own, and rows to score."""
    from serving.desk import EARLY, SETTINGS, Desk, applicants, new_applicants

    def make(root):
        desk = Desk(make_project(root))
        desk.project.configure("parameters", SETTINGS)
        desk.write(applicants(labels=EARLY))
        desk.write(new_applicants(), "new.csv")
        return desk

    return make


@pytest.fixture(scope="session")
def first_night(make_desk, tmp_path_factory):
    """A workspace whose version 1, trained on few labels, is champion. Tests use copies."""
    desk = make_desk(tmp_path_factory.mktemp("nights") / "first")
    desk.night()
    return desk


@pytest.fixture(scope="session")
def second_night(first_night):
    """The same workspace after more labels have made version 2 champion."""
    from serving.desk import applicants

    desk = first_night.copy(first_night.root.with_name("second"))
    assert "Version 2 is promoted" in desk.night(applicants())
    return desk


@pytest.fixture
def later_desk(second_night, tmp_path):
    return second_night.copy(tmp_path / "later")


@pytest.fixture
def desk(first_night, tmp_path):
    return first_night.copy(tmp_path / "desk")


@pytest.fixture(scope="session")
def postgresql():
    import postgres

    with postgres.started() as server:
        yield server
