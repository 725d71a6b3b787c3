"""Write this folder's archives, with release 2's code first on the path:

    git archive --prefix=r2/ 4c3f4cd6320747d4c2f00a6037284caf46b4761e | tar -x -C SCRATCH
    PYTHONPATH=SCRATCH/r2/src:SCRATCH/r2/tests python tests/release/release_2/make.py

They stand for what users hold, so they are never written again by other code.
"""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import program
from serving.desk import applicants, new_applicants

import fair_ssl_pipeline
from fair_ssl_pipeline.serving.saving import save_object

HERE = Path(__file__).parent
INIT = "init . --data table.csv --target outcome --positive repaid --sensitive sex --id id"
MONITOR = "--score score --cutoff 600 --sensitive sex --id application"
SHEET = "data/07_model_output/to_label.csv"
METHOD = """\
import numpy as np

from fair_ssl_pipeline.methods.base import FairEstimator


class Mine(FairEstimator):
    def __init__(self, *, random_state=None):
        self.random_state = random_state

    def _fit(self, sample):
        self.cut_ = float(np.median(sample.X[:, 0]))

    def _proba(self, X, s):
        return np.eye(2)[(X[:, 0] > self.cut_) * 1]
"""
SETTINGS = "train: [scorecard]\ntrusted: [mine]\nmodels: {mine: {method: mine.Mine}}\n"
OWN_METHOD = "train=mine,selection.preferred=mine,selection.explainable_only=false,split.mode=own"


def run(root, command):
    name, *words = command.split()
    done = subprocess.run([Path(sys.executable).with_name(name), *words], cwd=root)
    assert done.returncode in (0, 3), command


def answer(root, lines):
    """Fill in the first lines of the sheet."""
    sheet, truth = pd.read_csv(root / SHEET, dtype=str), applicants(3000, 3000).set_index("id")
    sheet["outcome"] = sheet.id.map(truth.outcome).where(sheet.index < lines)
    sheet.to_csv(root / SHEET, index=False)


def write_workspace(root):
    """Version 1 is the user's own method. Versions 2 and 3 are scorecards, and 2 is champion.

    Of two rounds of `suggest`, the second is half answered. The monitor has counted one file.
    """
    applicants(2000, 500).to_csv(root / "table.csv", index=False)
    new_applicants().to_csv(root / "new.csv", index=False)
    applicants(3000, 0)[2000:2500].to_csv(root / "monday.csv", index=False)
    run(root, f"fair-ssl {INIT} --max-gap 0.1")
    (root / "mine.py").write_text(METHOD)
    (root / "conf/local/parameters.yml").write_text(SETTINGS)
    run(root, f"kedro run --params {OWN_METHOD}")
    run(root, "fair-ssl suggest 40")
    answer(root, 40)
    run(root, "kedro run")
    run(root, "fair-ssl promote 2")
    run(root, "fair-ssl monitor monday.csv")
    run(root, "fair-ssl suggest 20")
    answer(root, 10)
    run(root, "kedro run --params register.promotion=manual")
    for version in (1, 2, 3):
        scoring = f"input=new.csv,output=v{version}.csv,model={version}"
        run(root, f"kedro run --pipeline predict --params {scoring}")


def write_monitor(root):
    """A state after four nights, in `then/`, and after the late answers too, in `next/`."""
    examples = Path(fair_ssl_pipeline.__file__).parents[2] / "examples"
    run(root, f"python {examples / 'nightly.py'} nights")
    run(root, f"fair-ssl monitor nights/1.csv {MONITOR} --state then/monitor.json")
    for night in (2, 3, 4):
        run(root, f"fair-ssl monitor nights/{night}.csv --state then/monitor.json")
    shutil.copytree(root / "then", root / "next")
    run(root, "fair-ssl monitor nights/answers.csv --state next/monitor.json")
    run(root, f"fair-ssl audit nights/4.csv {MONITOR.partition(' --id')[0]} --layout ll144")


def write_estimators(folder):
    models = program.fitted()
    objects = models | program.helpers()
    for name, each in objects.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(each))
    for name, model in models.items():
        save_object(model, folder / f"{name}.skops")
    objects["Monitor"].to_json(folder / "Monitor.json")
    objects["AuditResult"].to_json(folder / "AuditResult.json")
    results = {name: program.answers(name, objects) for name in objects}
    (folder / "results.json").write_text(json.dumps(results))


def main():
    is_release_2 = not hasattr(fair_ssl_pipeline.files, "output_path")
    assert is_release_2 and fair_ssl_pipeline.__version__ == "0.2.0", "This is other code."
    for write in (write_estimators, write_monitor, write_workspace):
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch))
            for cache in list(Path(scratch).rglob("__pycache__")):
                shutil.rmtree(cache)
            shutil.make_archive(HERE / write.__name__.removeprefix("write_"), "xztar", scratch)


if __name__ == "__main__":
    main()
