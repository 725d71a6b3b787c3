"""The guide's commands, run as typed on a wheel that is installed outside the checkout."""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
from conftest import QUICK
from tables import loans, save

REPOSITORY = Path(__file__).parents[1]


def run(command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_wheel(folder):
    """Return an environment in which the package comes from a wheel, and the rest as here."""
    run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=REPOSITORY)
    [wheel] = folder.glob("*.whl")
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if "conf/local" in name]
    site = folder / "site"
    run([sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", site, wheel])
    programs = [str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    env = os.environ | {"PYTHONPATH": str(site), "PATH": os.pathsep.join(programs)}
    where = [sys.executable, "-c", "import fair_ssl_pipeline as p; print(p.__file__)"]
    assert run(where, env=env).startswith(str(site))
    return env


def test_the_guide_goes_from_a_file_to_a_report_and_predictions(tmp_path, open_project):
    env = install_wheel(tmp_path)
    folder = tmp_path / "prêts 2025"
    folder.mkdir()
    run(["fair-ssl", "examples"], cwd=folder, env=env)
    assert (folder / "examples/loans.csv").exists() and (folder / "examples/health.py").exists()
    assert subprocess.run(["fair-ssl", "examples"], cwd=folder, env=env).returncode == 2
    table = loans(150)
    save(table.assign(sex=table.gender.str[0]), folder)
    applicants = loans(10, seed=1).drop(columns=["gender", "repaid"])
    save(applicants, folder, "applicants.csv")

    guide = (REPOSITORY / "docs/your-table.md").read_text(encoding="utf-8")
    for line in "".join(re.findall(r"```bash\n(.*?)```", guide, re.S)).splitlines():
        command = shlex.split(line)
        if command[0] == "cd":
            folder /= command[1]
            open_project(folder).configure("parameters", QUICK)
        else:
            run(command, cwd=folder, env=env)

    reports = folder / "data/08_reporting"
    assert json.loads((reports / "audit.json").read_bytes())["verdict"] == "inconclusive"
    assert "is a copy of the sensitive column" in (reports / "report.html").read_text("utf-8")
    predictions = pd.read_csv(folder / "data/07_model_output/predictions.csv", dtype="str")
    assert predictions.loan_id.equals(applicants.loan_id)
    assert set(predictions.decision) <= {"yes", "no"}
