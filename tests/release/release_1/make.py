"""Write this folder's archives, with release 1's code first on the path:

    git archive --prefix=r1/ d8f151ea20ddc03dbdfb89c5043552db11ab32c4 | tar -x -C SCRATCH
    PYTHONPATH=SCRATCH/r1/src:SCRATCH/r1/tests python tests/release/release_1/make.py

They stand for what users hold, so they are never written again by other code.
"""

import json
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import program
from serving.desk import EARLY, applicants, new_applicants

import fair_ssl_pipeline
from fair_ssl_pipeline.serving.saving import save_object

HERE = Path(__file__).parent
PACKAGE = Path(fair_ssl_pipeline.__file__).parent
INIT = "init . --data table.csv --target outcome --positive repaid --sensitive sex --id id"
STUDY = """
mine:
  seeds: 2
  models:
    forest: {}
    fesf: {n_models: 2, head: lr}
    fair_classifier: {min_group_size: 30}
  grid:
    label_share: [1]
"""
# What a user changed: (file below conf/, old text, new text).
EDITS = [
    ("base/parameters_table.yml", "max_gap: 0.05", "max_gap: 0.10"),
    ("base/parameters.yml", "fairswirl, cgl_mfd, forest]", "plain]"),
    ("base/parameters_evaluate.yml", "confidence: 0.95", "confidence: 0.9"),
    ("base/parameters_models.yml", "  fairswirl:\n", "    tolerance: 0.02\n  fairswirl:\n"),
    ("base/parameters_models.yml", "    reference: true\n    strength: 0", "    strength: 0"),
    (
        "base/parameters_models.yml",
        "  forest:\n",
        "  plain:\n    method: fair_ssl_pipeline.methods.fesf.FESF\n    head: lr\n"
        "    n_models: 2\n    reference: true\n  forest:\n",
    ),
    ("base/catalog.yml", "data/08_reporting/leaderboard.csv", "data/08_reporting/board.csv"),
    ("base/mlflow.yml", "name: fair-ssl-pipeline", "name: loans"),
    ("base/studies.yml", "\nmore_groups:", f"{STUDY}\nmore_groups:"),
    ("adult/parameters.yml", "  - vfae\n", ""),
    ("adult_cgl/parameters.yml", "table:\n  constraint: equalized_odds\n", ""),
]


def run(root, command):
    program, *words = command.split()
    subprocess.run([Path(sys.executable).with_name(program), *words], cwd=root, check=True)


def write_workspace(root):
    """Two versions, of which the second is champion, the first seed of a sweep, and one trial."""
    applicants(1200, EARLY).to_csv(root / "table.csv", index=False)
    new_applicants().to_csv(root / "new.csv", index=False)
    run(root, f"fair-ssl {INIT}")
    for name, old, new in EDITS:
        file = root / "conf" / name
        text = file.read_text("utf-8")
        assert text.count(old) == 1, (name, old)
        file.write_text(text.replace(old, new), "utf-8")
    for version, table in enumerate([applicants(1200, EARLY), applicants(2000, 1800)], 1):
        table.to_csv(root / "table.csv", index=False)
        run(root, "kedro run")
        run(root, f"kedro run --pipeline predict --params input=new.csv,output=v{version}.csv")
    run(root, "kedro run --pipeline sweep --params sweep.study=mine,sweep.seeds=1,sweep.jobs=1")
    run(root, "kedro run --pipeline tune --params tune.space=fesf,tune.model=plain,tune.trials=1")


def write_estimators(folder):
    models = program.fitted()
    for name, model in models.items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        save_object(model, folder / f"{name}.skops")
    (folder / "results.json").write_text(json.dumps(program.results(models)))


def main():
    assert (PACKAGE / "experiments").is_dir(), "This is not release 1's code."
    for name, write in {"estimators": write_estimators, "workspace": write_workspace}.items():
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch))
            for cache in list(Path(scratch).rglob("__pycache__")):
                shutil.rmtree(cache)
            shutil.make_archive(HERE / name, "xztar", scratch)


if __name__ == "__main__":
    main()
