"""Write one of each stored file, which later releases must still open.

    PYTHONPATH=tests python tests/release/make_fixture.py

Run it for a new `FORMAT_VERSION`. The folder of a released format is never written again.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from serving.desk import applicants, new_applicants

from fair_ssl_pipeline import FairClassifier
from fair_ssl_pipeline.serving.saving import FORMAT_VERSION, save_object

INIT = "init . --data table.csv --target outcome --positive repaid --sensitive sex --id id"
INIT += " --max-gap 0.15"
ONE_CELL = "sweep.models=forest,sweep.seeds=1,sweep.grid.label_share=1"
COMMANDS = [
    f"fair-ssl {INIT}",
    "kedro run --params train=fair_classifier",
    "kedro run --pipeline predict --params input=rows.csv,output=predictions.csv",
    f"kedro run --pipeline sweep --params {ONE_CELL}",
]
KEPT = {
    "model.skops": "mlruns/models/*/artifacts/artifacts/model.skops",
    "rows.csv": "rows.csv",
    "predictions.csv": "predictions.csv",
    "parameters_table.yml": "conf/base/parameters_table.yml",
    "table.parquet": "data/02_intermediate/table.parquet",
    "audit.json": "data/08_reporting/audit.json",
    "cell.json": "data/07_model_output/cells/*.json",
}


def save_trees(file):
    """A FairClassifier with a forest for the outcome and boosted trees for the group."""
    table = applicants(3000, 500).assign(sex=lambda t: t.sex.fillna("female"))
    X = table.drop(columns=["id", "sex", "outcome"])
    model = FairClassifier(random_state=0).fit(X, table.outcome, table.sex)
    save_object((model, model.decision_function(new_applicants()[list(X)])), file)


def main():
    folder = Path(__file__).with_name("fixtures") / f"format-{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        applicants(700, 500).to_csv(root / "table.csv", index=False)
        new_applicants().head(40).to_csv(root / "rows.csv", index=False)
        for program, *words in map(str.split, COMMANDS):
            subprocess.run([Path(sys.executable).with_name(program), *words], cwd=root, check=True)
        folder.mkdir(parents=True, exist_ok=True)
        for name, pattern in KEPT.items():
            (file,) = root.glob(pattern)
            shutil.copyfile(file, folder / name)
    save_trees(folder / "trees.skops")


if __name__ == "__main__":
    main()
