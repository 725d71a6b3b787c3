import shutil
import sys
from pathlib import Path

import pytest
from serving.desk import Desk


def unpack(archive, folder):
    shutil.unpack_archive(Path(__file__).parent / f"{archive}.tar.xz", folder, filter="data")
    return folder


@pytest.fixture
def old_desk(open_project, tmp_path):
    """A workspace that release 1 wrote and a user edited, in another place than it was made in."""
    return Desk(open_project(unpack("release_1/workspace", tmp_path / "old")))


@pytest.fixture
def desk_2(open_project, tmp_path, monkeypatch):
    """A workspace that release 2 wrote. `release_2/make.py` says what is in it."""
    root = unpack("release_2/workspace", tmp_path / "old")
    monkeypatch.syspath_prepend(root)  # as Kedro's command line does
    yield Desk(open_project(root))
    sys.modules.pop("mine", None)


@pytest.fixture
def monitor_2(tmp_path):
    """Release 2's monitor states, the files that they counted, and an audit of one file."""
    return unpack("release_2/monitor", tmp_path)


@pytest.fixture(scope="session")
def estimators_2(tmp_path_factory):
    """What a program saved under release 2."""
    return unpack("release_2/estimators", tmp_path_factory.mktemp("estimators"))
