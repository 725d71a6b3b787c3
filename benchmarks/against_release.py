"""An earlier release's example and one served row, under that release and under this one.

    python benchmarks/against_release.py OLD_CHECKOUT

Both run the workspace that the old release's `init` writes, twice, each time with no earlier run.
The second is timed, when the imports are compiled. Today's `init` gives the third row. A process
that only imports the libraries shows the part of a run that is not ours to save. Linux only.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import pandas as pd
import requests
import yaml
from scale import FLAGS, measure

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from serving.servers import mlflow_server

OLD_INIT = "from fair_ssl_pipeline.console import main; main()"
LIBRARIES = """
import gc, os
gc.disable()
import sklearn.ensemble, skops.io, kedro.framework.cli, kedro_mlflow, matplotlib.figure, torch
import mlflow.store.tracking.sqlalchemy_store
os._exit(0)
"""


def served_ms(workspace: Path, row: pd.DataFrame) -> float:
    """The median wait for the champion's answer on one row."""
    settings = yaml.safe_load((workspace / "conf/base/parameters.yml").read_text("utf-8"))
    name = settings.get("register", {}).get("name", "fair-classifier")
    words = ["models", "serve", "-m", f"models:/{name}@champion", "--env-manager", "local"]
    body, waits = f'{{"dataframe_records": {row.to_json(orient="records")}}}', []
    with mlflow_server(workspace, *words, MLFLOW_TRACKING_URI="sqlite:///mlflow.db") as url:
        for _ in range(100):
            start = time.perf_counter()
            headers = {"Content-Type": "application/json"}
            requests.post(f"{url}/invocations", body, headers=headers).raise_for_status()
            waits.append(time.perf_counter() - start)
    return 1000 * statistics.median(waits)


def run(old: Path, folder: Path) -> None:
    data = old / "examples/loans.csv"
    table, as_old = pd.read_csv(data), {"PYTHONPATH": str(old / "src")}
    init = ["--data", str(data), *FLAGS]
    print("| Rows | Step | Seconds | CPU seconds | Peak GB |\n|--:|---|--:|--:|--:|")
    with mock.patch.dict(os.environ, as_old):
        measure("old init", len(table), folder, "python", "-c", OLD_INIT, "init", "old", *init)
    measure("init", len(table), folder, "fair-ssl", "init", "new", *init)
    cases = {
        "the old release": ("old", as_old),
        "this release, the old settings": ("old", {}),
        "this release, a new workspace": ("new", {}),
    }
    figures = {}
    for case, (written, env) in cases.items():
        with mock.patch.dict(os.environ, env):
            for attempt in ("first", "second"):
                workspace = shutil.copytree(folder / written, folder / f"{len(figures)}-{attempt}")
                seconds = measure(f"{case}, {attempt}", len(table), workspace, "kedro", "run")
            figures[case] = seconds, served_ms(workspace, table.head(1))
    measure("the libraries alone", len(table), folder, "python", "-c", LIBRARIES)
    print("\n| | `kedro run`, seconds | One served row, ms |\n|---|--:|--:|")
    then = figures["the old release"]
    for case, now in figures.items():
        cells = (f"{value:.1f} ({value / base:.2f})" for value, base in zip(now, then, strict=True))
        print(f"| {case} | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="a checkout of the earlier release")
    with tempfile.TemporaryDirectory() as scratch:
        run(parser.parse_args().old.resolve(), Path(scratch))
