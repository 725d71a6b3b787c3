"""Git ignores rows and credentials, whatever .gitignore was there before."""

import shutil
import subprocess

import pytest
from click.testing import CliRunner
from tables import FLAGS, loans
from worked import REPOSITORY

from fair_ssl_pipeline.commands.main import main
from fair_ssl_pipeline.workspaces.folder import ignore_private

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

PRIVATE = {
    "conf/base/credentials.yml",
    "conf/local/credentials.yml",
    "conf-before-20250101-000000/local/parameters.yml",
    "data/01_raw/answers.json",
    "data/02_intermediate/table.parquet",
    "mlflow.db",
    "mlflow.db.before-20250101-000000",
    "mlruns/1/model.skops",
    "monitor.ids-abcdef-1.parquet",
    ".partial-predict-0123456789ab.csv",
}
SHARED = {"conf/base/parameters.yml", "pyproject.toml", "methods.py"}


def ignored(root, names):
    subprocess.run(["git", "init", "--quiet", root], check=True)
    words = ["git", "check-ignore", "--stdin", "-z"]
    found = subprocess.run(words, cwd=root, input="\0".join(names), capture_output=True, text=True)
    return set(found.stdout.split("\0")[:-1])


@pytest.mark.parametrize("before", ["", "*.pyc", "*.pyc\r\n"])
def test_init_adds_to_a_gitignore_that_was_there(before, tmp_path):
    (tmp_path / ".gitignore").write_bytes(before.encode())
    loans(120).to_csv(table := tmp_path / "#loans [1].csv", index=False)
    names = PRIVATE | SHARED | {table.name, "prices.csv"}
    assert not ignored(tmp_path, names)
    result = CliRunner().invoke(main, ["init", str(tmp_path), "--data", str(table), *FLAGS])
    assert result.exit_code == 0, result.output
    assert ignored(tmp_path, names) == PRIVATE | {table.name}
    assert bool(ignored(tmp_path, ["a.pyc"])) == bool(before)


def test_a_run_mends_an_older_workspace_and_then_changes_nothing(project):
    loans(120).to_csv(project.root / "loans.csv", index=False)
    table = {"path": "loans.csv", "target": "repaid", "positive": "yes", "sensitive": ["gender"]}
    project.configure("parameters", {"table": table | {"features": {"income": "number"}}})
    assert ignored(project.root, ["later.xlsx"])
    (file := project.root / ".gitignore").unlink()
    project.run("ingest")
    assert ignored(project.root, PRIVATE | SHARED | {"loans.csv"}) == PRIVATE | {"loans.csv"}
    written = file.read_bytes()
    project.run("ingest")
    assert file.read_bytes() == written


def test_the_repository_has_every_line_that_a_run_would_add(tmp_path):
    shutil.copy(REPOSITORY / ".gitignore", tmp_path)
    ignore_private(tmp_path, "examples/loans.csv", "new.csv")
    assert (tmp_path / ".gitignore").read_bytes() == (REPOSITORY / ".gitignore").read_bytes()
    assert ignored(tmp_path, PRIVATE | SHARED | {"examples/loans.csv"}) == PRIVATE
