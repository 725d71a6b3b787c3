import shutil
from pathlib import Path

import pytest
from serving.desk import Desk


@pytest.fixture
def old_desk(open_project, tmp_path):
    """A workspace that release 1 wrote and a user edited, in another place than it was made in."""
    root = tmp_path / "old"
    shutil.unpack_archive(Path(__file__).parent / "release_1/workspace.tar.xz", root, filter="data")
    return Desk(open_project(root))
