"""Write the saved model that later releases must still load, with its rows and their decisions.

    PYTHONPATH=tests python tests/serving/make_fixture.py

Run it for a new `FORMAT_VERSION`. The folder of a released format is never written again.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from serving.desk import applicants, new_applicants

from fair_ssl_pipeline.serving.saving import FORMAT_VERSION

INIT = "init . --data table.csv --target outcome --positive repaid --sensitive sex --id id"
COMMANDS = [
    f"fair-ssl {INIT}",
    "kedro run --params train=fair_classifier",
    "kedro run --pipeline predict --params input=rows.csv,output=predictions.csv",
]


def main():
    folder = Path(__file__).with_name("fixtures") / f"format-{FORMAT_VERSION}"
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        applicants(700, 500).to_csv(root / "table.csv", index=False)
        new_applicants().head(40).to_csv(root / "rows.csv", index=False)
        for program, *words in map(str.split, COMMANDS):
            subprocess.run([Path(sys.executable).with_name(program), *words], cwd=root, check=True)
        (model,) = root.glob("mlruns/models/*/artifacts/artifacts/model.skops")
        folder.mkdir(parents=True, exist_ok=True)
        for file in (model, root / "rows.csv", root / "predictions.csv"):
            shutil.copy(file, folder)


if __name__ == "__main__":
    main()
