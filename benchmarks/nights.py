"""Thirty ordinary nights in a new workspace: none may be refused, wait, or end with an error.

The table grows, incomes rise a little, and a few more cells go blank. Each night scores a file.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from kedro.framework.session import KedroSession
from kedro.framework.startup import bootstrap_project
from kedro_mlflow.framework.hooks.mlflow_hook import mlflow_hook

from fair_ssl_pipeline.commands.main import main
from fair_ssl_pipeline.data.built_in import loans
from fair_ssl_pipeline.workspaces.opening import open_registry

NIGHTS = int(sys.argv[1]) if sys.argv[1:] else 30
FIRST, NIGHTLY = 2_500, 100
INIT = "init . --data table.csv --target outcome --positive repaid --sensitive sex --id id"
ENDS = {"promoted": "promotes", "refused": "keeps the champion", "waiting": "waits for a person"}


def history():
    """Every row that will arrive. A later one has a higher income and more blanks."""
    table = loans(7, FIRST + (NIGHTS + 1) * NIGHTLY, groups=0.6, outcomes=0.2)
    late = np.maximum(table.index - FIRST, 0) / (NIGHTS * NIGHTLY)
    table["income"] = (table.income * (1 + 0.1 * late)).round()
    blank = np.random.default_rng(0).random(table.shape) < 0.1 * late.to_numpy()[:, None]
    return table.mask(blank).assign(id=table.index)


def run(*pipelines, **params):
    mlflow_hook.run_id = None
    with KedroSession.create(Path.cwd(), runtime_params=params) as session:
        return session.run(pipeline_names=list(pipelines))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        table, ends = history(), Counter()
        table[:FIRST].to_csv("table.csv", index=False)
        assert CliRunner().invoke(main, INIT).exit_code == 0
        bootstrap_project(Path.cwd())
        for night in range(NIGHTS):
            rows = FIRST + night * NIGHTLY
            table[:rows].to_csv("table.csv", index=False)
            is_fit = run(train="fair_classifier")["fit_to_serve"].load()
            table[rows : rows + NIGHTLY].to_csv("new.csv", index=False)
            run("predict", input="new.csv")
            with open_registry(Path.cwd()) as registry:
                newest = registry.find("latest")
            ends[ENDS[newest.tags["decision"]] if is_fit else "no model is fit"] += 1
        print(dict(ends))
        os.chdir(Path.home())
