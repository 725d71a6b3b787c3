"""An earlier release's example and one row, under that release and under this one.

    python benchmarks/against_release.py OLD_CHECKOUT

Both run the workspace that the old release's `init` writes, each time with no earlier run. Today's
`init` gives the third row. The fourth is what is not ours to save: a process that only imports the
libraries, and a model that answers without a look at the row. The cases take turns, so a change in
the machine's speed meets them all, and each figure is a median. Linux only.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest import mock

import pandas as pd
import requests
import yaml
from scale import FLAGS, measure

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from serving.servers import mlflow_server

ROUNDS, REQUESTS = 3, 300
FLOOR = "The libraries alone"
STORE = {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
OLD_INIT = "from fair_ssl_pipeline.console import main; main()"
LIBRARIES = """
import gc, os
gc.disable()
import sklearn.ensemble, skops.io, kedro.framework.cli, kedro_mlflow, matplotlib.figure, torch
import mlflow.store.tracking.sqlalchemy_store
os._exit(0)
"""
EMPTY_MODEL = """
import mlflow, pandas
class Empty(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return pandas.DataFrame({"decision": ["yes"]})
mlflow.pyfunc.save_model("empty", python_model=Empty(), pip_requirements=[])
"""
IN_PYTHON = """
import statistics, sys, timeit, mlflow, pandas
model, row = mlflow.pyfunc.load_model(sys.argv[1]), pandas.read_csv(sys.argv[2]).head(1)
print(1000 * statistics.median(timeit.repeat(lambda: model.predict(row), number=1, repeat=100)))
"""


def champion(workspace: Path) -> str:
    settings = yaml.safe_load((workspace / "conf/base/parameters.yml").read_text("utf-8"))
    return f"models:/{settings.get('register', {}).get('name', 'fair-classifier')}@champion"


def python(folder: Path, env: dict[str, str], *words: str) -> bytes:
    command, env = [sys.executable, "-c", *words], os.environ | STORE | env
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True).stdout


def served_ms(models: dict[str, tuple], row: pd.DataFrame) -> dict[str, list[float]]:
    """Each server's waits for an answer on one row."""
    body, waits = f'{{"dataframe_records": {row.to_json(orient="records")}}}', defaultdict(list)
    with ExitStack() as servers:
        urls = {}
        for case, (folder, env, uri) in models.items():
            words = ["models", "serve", "-m", uri, "--env-manager", "local"]
            urls[case] = servers.enter_context(mlflow_server(folder, *words, **STORE, **env))
        for _ in range(REQUESTS // 20):
            for case, url in urls.items():
                for _ in range(20):
                    start, headers = time.perf_counter(), {"Content-Type": "application/json"}
                    requests.post(f"{url}/invocations", body, headers=headers).raise_for_status()
                    waits[case].append(1000 * (time.perf_counter() - start))
    return waits


def run(old: Path, folder: Path) -> None:
    data = old / "examples/loans.csv"
    table, as_old = pd.read_csv(data), {"PYTHONPATH": str(old / "src")}
    init = ["--data", str(data), *FLAGS]
    print("| Rows | Step | Seconds | CPU seconds | Peak GB |\n|--:|---|--:|--:|--:|")
    python(folder, as_old, OLD_INIT, "init", "old", *init)
    measure("init", len(table), folder, "fair-ssl", "init", "new", *init)
    python(folder, {}, EMPTY_MODEL)
    cases = {
        "The old release": ("old", as_old),
        "This release, the old settings": ("old", {}),
        "This release, a new workspace": ("new", {}),
    }
    runs, in_python, models = defaultdict(list), defaultdict(list), {}
    for turn in range(ROUNDS):
        for at, (case, (written, env)) in enumerate(cases.items()):
            workspace = shutil.copytree(folder / written, folder / f"{turn}-{at}")
            with mock.patch.dict(os.environ, env):
                runs[case].append(measure(case, len(table), workspace, "kedro", "run"))
            models[case] = workspace, env, champion(workspace)
        runs[FLOOR].append(measure(FLOOR, len(table), folder, "python", "-c", LIBRARIES))
    models[FLOOR] = folder, {}, "empty"
    for _ in range(ROUNDS):
        for case, (workspace, env, uri) in models.items():
            in_python[case].append(float(python(workspace, env, IN_PYTHON, uri, str(data))))
    columns = runs, in_python, served_ms(models, table.head(1))
    print("\n| | `kedro run`, seconds | One row in Python, ms | Served, ms |\n|---|--:|--:|--:|")
    for case in models:
        pairs = ((median(each[case]), median(each["The old release"])) for each in columns)
        print(f"| {case} | {' | '.join(f'{now:.1f} ({now / then:.2f})' for now, then in pairs)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path, help="a checkout of the earlier release")
    with tempfile.TemporaryDirectory() as scratch:
        run(parser.parse_args().old.resolve(), Path(scratch))
