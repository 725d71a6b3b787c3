import pytest
from serving.desk import SETTINGS, Desk, applicants, new_applicants


@pytest.fixture(scope="session")
def make_desk(make_project):
    def make(root):
        desk = Desk(make_project(root))
        desk.project.configure("parameters", SETTINGS)
        desk.write(applicants(labels=40))
        desk.write(new_applicants(), "new.csv")
        return desk

    return make


@pytest.fixture(scope="session")
def first_night(make_desk, tmp_path_factory):
    """A workspace whose version 1, trained on few labels, is champion. Tests use copies."""
    desk = make_desk(tmp_path_factory.mktemp("nights") / "first")
    desk.night()
    return desk


@pytest.fixture
def desk(first_night, tmp_path):
    return first_night.copy(tmp_path / "desk")
