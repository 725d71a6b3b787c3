"""A study of a few seconds, for the tests of sweeps and tuning."""

from pathlib import Path

from fair_ssl_pipeline.lifecycle.study_config import Study, SweepSettings
from fair_ssl_pipeline.research.cells import CellStore
from fair_ssl_pipeline.research.plan import ProjectSettings, plan_study
from fair_ssl_pipeline.research.sweep import run_sweep

FAIRSWIRL = {"method": "FairSwiRL", "steps": 20, "head": "lr", "w_teacher": 0}
FESF = {"method": "FESF", "n_models": 2}
STUDY = {
    "datasets": {"synthetic": {"unlabeled": 300, "test": 400}},
    "rows": 1000,
    "split": {"mode": "paper"},
    "scored_on": "test",
    "seeds": 2,
    "models": {"fairswirl": FAIRSWIRL, "fesf": FESF},
    "grid": {"labels": [40, 80]},
}


def plan(table=None, **changes):
    """The plan of `STUDY` with some keys changed. `table` is the project's own."""
    return plan_study(Study.parse(STUDY | changes), ProjectSettings(Path(), lambda: table))


def sweep(planned, folder, **settings):
    return run_sweep(planned, CellStore(folder), SweepSettings(jobs=1, **settings))


def setting(recipe):
    """A model, and its training and validation rows."""
    planned = plan(seeds=1, models={"model": recipe}, grid={})
    (cell,) = planned.cells
    sides = cell.masked.sides(planned.tables[cell.table])
    return cell.model, sides.train, sides.validation


def figures(cells):
    """The results without their timings."""
    return cells.drop(columns="cpu_seconds")
