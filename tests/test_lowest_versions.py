"""The main job and the reader's tests, on the lowest versions that pyproject.toml allows.

It downloads them, so it runs only with FAIR_SSL_LOWEST=1.
PyTorch is the one installed here, since an index's build of it may be several GB.
"""

import os
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest
from packaging.requirements import Requirement

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not os.environ.get("FAIR_SSL_LOWEST"), reason="set FAIR_SSL_LOWEST=1"),
]

REPOSITORY = Path(__file__).parents[1]
SERVE = """
import mlflow, pandas, sys
mlflow.set_tracking_uri("sqlite:///mlflow.db")
(entry,) = mlflow.search_registered_models()
model = mlflow.pyfunc.load_model(f"models:/{entry.name}@champion")
model.predict(pandas.read_csv(sys.argv[1])).to_csv("served.csv")
assert ".zip" in sys.modules["fair_ssl_pipeline"].__file__
"""


def lowest_pins():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text("utf-8"))["project"]
    for needed in map(Requirement, project["dependencies"]):
        (floor,) = (each.version for each in needed.specifier if each.operator == ">=")
        if needed.name != "torch":
            yield f"{needed.name}=={floor}"


def run(*words, **options):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(words, capture_output=True, encoding="utf-8", env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def venv(tmp_path):
    venv = tmp_path / "venv"
    uv, torch = (sys.executable, "-m", "uv"), metadata.distribution("torch")
    run(*uv, "venv", "--python", sys.executable, venv)
    add = (*uv, "pip", "install", "--python", venv)
    for_torch = (each for each in torch.requires if "extra ==" not in each)
    run(*add, *lowest_pins(), *for_torch, "pytest", "hypothesis")
    run(*add, "--no-deps", REPOSITORY)
    (site,) = venv.glob("lib/*/site-packages")
    for top in {file.parts[0] for file in torch.files} - {".."}:
        (site / top).symlink_to(torch.locate_file(top))
    return venv


def test_the_lowest_versions_read_and_write_tables(venv):
    tests = ("tests/data/reader", "tests/data/test_writing.py", "tests/data/test_rows.py")
    run(venv / "bin/pytest", "-q", "-p", "no:cacheprovider", *tests, cwd=REPOSITORY)


def test_the_lowest_versions_train_score_and_serve(venv, tmp_path):
    programs, workspace = venv / "bin", tmp_path / "workspace"
    table = pd.read_csv(REPOSITORY / "examples/loans.csv")
    table.to_excel(data := tmp_path / "loans.xlsx", index=False)
    table.head(100).to_csv(new := tmp_path / "new.csv", index=False)

    (line,) = (
        line.split()
        for line in (REPOSITORY / "README.md").read_text("utf-8").splitlines()
        if line.startswith("fair-ssl init")
    )
    run(programs / "fair-ssl", "init", workspace, "--data", data, *line[line.index("--data") + 2 :])
    said = run(programs / "kedro", "run", cwd=workspace)
    assert "Version 1 is promoted" in said
    assert pd.read_csv(workspace / "data/08_reporting/leaderboard.csv").mcc.notna().all(), said

    run(programs / "kedro", "run", "--pipeline", "predict", f"--params=input={new}", cwd=workspace)
    assert "Nothing to prune" in run(programs / "fair-ssl", "prune", cwd=workspace)
    for link in venv.glob("lib/*/site-packages/torch*"):
        link.unlink()  # The champion does not declare it, so it must do without.
    run(programs / "python", "-c", SERVE, new, cwd=workspace)
    scored = pd.read_csv(workspace / "data/07_model_output/predictions.csv").decision
    assert scored.nunique() == 2 and scored.equals(pd.read_csv(workspace / "served.csv").decision)
