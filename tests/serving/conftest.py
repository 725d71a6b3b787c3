import pytest
from serving.desk import EARLY, SETTINGS, Desk, applicants, new_applicants


@pytest.fixture(scope="session")
def make_desk(make_project):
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
    desk = first_night.copy(first_night.root.with_name("second"))
    assert "Version 2 is promoted" in desk.night(applicants())
    return desk


@pytest.fixture
def later_desk(second_night, tmp_path):
    return second_night.copy(tmp_path / "later")


@pytest.fixture
def desk(first_night, tmp_path):
    return first_night.copy(tmp_path / "desk")
