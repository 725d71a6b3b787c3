"""No write costs a person a file, or changes who may read one."""

import os
import stat
import sys

import pytest

from fair_ssl_pipeline.files import CHECKSUMS, KEPT, atomic_path, output_path, remove_output

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and links")


def write(path, text, writer=output_path):
    with writer(path) as scratch:
        scratch.write_text(text)


def kept(folder):
    return sorted(file.read_text() for file in folder.glob(f"{KEPT}/*"))


def test_our_own_output_is_replaced_and_removed_without_a_copy(tmp_path):
    for text in ("first", "second", "first"):
        write(tmp_path / "out.csv", text)
    remove_output(tmp_path / "out.csv")
    assert [file.name for file in tmp_path.iterdir()] == [CHECKSUMS]


def test_a_persons_file_and_their_edit_of_ours_are_kept(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("mine")
    write(path, "first")
    path.write_text("first, with my note")
    write(path, "second")
    assert path.read_text() == "second"
    path.write_text("second, with my note")
    remove_output(path)
    assert kept(tmp_path) == ["first, with my note", "mine", "second, with my note"]


def test_a_write_that_fails_changes_nothing(tmp_path):
    (path := tmp_path / "out.csv").write_text("mine")
    with pytest.raises(OSError, match="full"), output_path(path) as scratch:
        scratch.write_text("half")
        raise OSError("full")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "mine"


@posix_only
@pytest.mark.parametrize("writer", [atomic_path, output_path])
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_a_replaced_file_keeps_its_permissions(tmp_path, writer, mode):
    (path := tmp_path / "out.csv").write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    write(path, "new", writer)
    files = [path, *tmp_path.glob(f"{KEPT}/*")]
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {mode}
    assert path.stat().st_mtime > 0


@posix_only
def test_a_link_stays_a_link(tmp_path):
    (link := tmp_path / "out.csv").symlink_to(real := tmp_path / "elsewhere.csv")
    for text in ("first", "second"):
        write(link, text)
    assert link.is_symlink() and real.read_text() == "second" and not kept(tmp_path)
