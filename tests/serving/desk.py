"""A workspace with a table of its own, whose labels arrive over time."""

import json
import os
import shutil
from unittest import mock

import numpy as np
import pandas as pd

from fair_ssl_pipeline.lifecycle import promotion
from fair_ssl_pipeline.lifecycle.config import DEFAULT_NAME
from fair_ssl_pipeline.workspaces.folder import workspace_lock
from fair_ssl_pipeline.workspaces.opening import open_registry

TABLE = {
    "path": "table.csv",
    "target": "outcome",
    "positive": "repaid",
    "negative": "defaulted",
    "sensitive": "sex",
    "id": "id",
    "features": {"income": "number", "late": "number", "debt": "number", "sector": "category"},
    "max_gap": 0.21,  # The quick method on few labels is about so fair, and the gate must take it.
}
SCORER = {"method": "sklearn.linear_model.LogisticRegression"}
SETTINGS = {
    "table": TABLE,
    "train": ["fairssl"],  # the quickest method to fit and to save
    "models": {"fair_classifier": {"estimator": SCORER}},
}
EARLY = 300


def applicants(rows=1500, labels=1500, seed=0):
    """The first `rows` applicants, of whom the first `labels` have an outcome.

    The `EARLY` ones were not asked about debt, so later labels make a clearly better model.
    """
    rng, size = np.random.default_rng(seed), 3000
    male = rng.random(size) < 0.5
    income, debt, late = rng.normal(0.6 * male, 1), rng.normal(size=size), rng.poisson(1, size)
    repaid = 1.5 * income - 1.5 * debt - late + 1 + rng.logistic(size=size) > 0
    table = pd.DataFrame(
        {
            "id": [f"{number:05}" for number in range(size)],
            "income": (40_000 + 9_000 * income).round(),
            "late": pd.array(np.where(rng.random(size) < 0.05, None, late), dtype="Int64"),
            "debt": np.where(np.arange(size) < EARLY, np.nan, debt.round(2)),
            "sector": np.where(rng.random(size) < 0.3 + 0.4 * male, "industry", "café"),
            "sex": np.where(male, "male", "female"),
            "outcome": np.where(repaid, "repaid", "defaulted"),
        }
    )
    table["sector"] = table.sector.where(rng.random(size) < 0.95)
    table["outcome"] = table.outcome.where(table.index < labels)
    return table.head(rows)


def new_applicants():
    return applicants(EARLY + 180, seed=1).tail(200).drop(columns=["outcome", "sex"])


def blank_plots():
    """Drawing is a third of a small run's time, and other tests look at the plots."""

    def save(figure, file, **_):
        if isinstance(file, os.PathLike):
            file.touch()

    return mock.patch("matplotlib.figure.Figure.savefig", save)


class Desk:
    def __init__(self, project):
        self.project, self.root = project, project.root

    def write(self, table, name="table.csv", **options):
        table.to_csv(self.root / name, index=False, **options)

    def describe(self, **table):
        """Edit the table's description, as a user would in its YAML file."""
        self.project.configure("parameters", SETTINGS | {"table": TABLE | table})

    def night(self, table=None, **params):
        """Run the default pipeline on this table, and return the gate's reason."""
        if table is not None:
            self.write(table)
        with workspace_lock(self.root), blank_plots():
            self.fit_to_serve = self.project.run(**params)["fit_to_serve"].load()
        return self.audit["sections"]["gate"]["reason"]

    def predict(self, **params):
        self.project.run("predict", **{"input": "new.csv"} | params)
        return self.predictions

    def by_hand(self, name, *arguments):
        with mock.patch.dict(os.environ), open_registry(self.root) as registry:
            return getattr(promotion, name)(registry, *arguments)

    def copy(self, root):
        shutil.copytree(self.root, root)
        return Desk(type(self.project)(root))

    @property
    def predictions(self):
        return pd.read_csv(self.root / "data/07_model_output/predictions.csv", dtype={"id": str})

    @property
    def audit(self):
        return json.loads((self.root / "data/08_reporting/audit.json").read_bytes())

    @property
    def report(self):
        return (self.root / "data/08_reporting/report.html").read_text(encoding="utf-8")

    @property
    def aliases(self):
        aliases = self.project.mlflow.get_registered_model(DEFAULT_NAME).aliases
        return {alias: int(version) for alias, version in aliases.items()}

    @property
    def versions(self):
        return len(self.project.mlflow.search_model_versions(f"name = '{DEFAULT_NAME}'"))

    def tags(self, version):
        return self.project.mlflow.get_model_version(DEFAULT_NAME, str(version)).tags

    @property
    def last_status(self):
        client = self.project.mlflow
        experiment = client.get_experiment_by_name("fair-ssl-pipeline").experiment_id
        runs = client.search_runs([experiment])
        return next(run for run in runs if "mlflow.parentRunId" not in run.data.tags).info.status
