"""Run the cells that a store lacks, in stacks, on this machine or on a Dask cluster."""

import logging
import time
from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from math import ceil
from random import Random
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from fair_ssl_pipeline.data.dataset import Dataset, decision_codes
from fair_ssl_pipeline.errors import InputError, Setting
from fair_ssl_pipeline.lifecycle.evaluation import evaluate
from fair_ssl_pipeline.lifecycle.fitting import fit_models
from fair_ssl_pipeline.lifecycle.scoring import score, score_decisions
from fair_ssl_pipeline.lifecycle.study_config import SweepSettings
from fair_ssl_pipeline.lifecycle.tables import SplitDataset
from fair_ssl_pipeline.lifecycle.trained import Trained, reason_of
from fair_ssl_pipeline.research.cells import Cell, CellResult, CellStore, ModelSpec, jobs_for
from fair_ssl_pipeline.research.plan import ROW_AXES, SweepPlan
from fair_ssl_pipeline.research.processes import Task, run_tasks
from fair_ssl_pipeline.research.tuning import tune
from fair_ssl_pipeline.sample import intersect

logger = logging.getLogger(__name__)

Stacks = list[list[Cell]]
CellResults = dict[str, CellResult]

_FREE_AXES = ("model", "seed", *ROW_AXES)  # Cells that differ only in these may share a stack.
_CONNECT_SECONDS = 10  # for a scheduler to answer
_WORKER_SECONDS = 60  # for its first worker to start


def run_sweep(plan: SweepPlan, store: CellStore, settings: SweepSettings) -> pd.DataFrame:
    """Run every cell that has no figures yet, and return one row for each place in the grid."""
    cells = {cell.key: cell for cell in plan.cells}
    results = store.finished(cells)
    pending = [cell for key, cell in cells.items() if key not in results]
    if cells:
        logger.info(f"{len(cells):,} cells: {len(results):,} stored, {len(pending):,} to run.")
    if pending:
        run = _on_cluster if settings.dask_address else _on_this_machine
        start, done = time.monotonic(), 0
        with closing(run(stacks_of(pending, settings.stack), plan.tables, settings)) as stacks:
            for finished in stacks:
                for key, result in finished.items():
                    store.save(key, result)
                results |= finished
                done += len(finished)
                left = (time.monotonic() - start) / done * (len(pending) - done)
                clock = timedelta(seconds=round(left))
                logger.info(f"Ran {done:,} of {len(pending):,} cells. About {clock} left.")
    return pd.DataFrame([_row(cell, results[cell.key]) for cell in plan.cells])


def _row(cell: Cell, result: CellResult) -> dict[str, Any]:
    # A list of layer widths, or a null, has to be a label that tables can group by.
    place = {
        axis: value if isinstance(value, str | int | float) else str(value)
        for axis, value in cell.place.items()
    }
    notes = {"cpu_seconds": result.cpu_seconds, "problem": result.problem, "cell": cell.key}
    return place | result.figures | notes


def _tables_of(cells: list[Cell], tables: Mapping[str, Any]) -> dict[str, Any]:
    return {cell.table: tables[cell.table] for cell in cells}


def _on_this_machine(
    stacks: Stacks, tables: dict[str, Dataset], settings: SweepSettings
) -> Generator[CellResults, None, None]:
    tasks = [
        Task([cell.model for cell in cells], partial(run_stack, cells, _tables_of(cells, tables)))
        for cells in stacks
    ]
    yield from run_tasks(tasks, settings.jobs or cpu_count())


def _on_cluster(
    stacks: Stacks, tables: dict[str, Dataset], settings: SweepSettings
) -> Generator[CellResults, None, None]:
    """Workers need this package and no shared disk. Dask reruns what a dead worker held."""
    from distributed import Client, as_completed  # It takes a second to import.

    address = settings.dask_address
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            "No Dask scheduler answers at {address!r}. Start one, or unset {setting}.",
            code="no_dask_scheduler",
            address=address,
            setting=Setting("sweep.dask_address"),
        ) from error
    with client:
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(
                "The Dask scheduler at {address!r} has no workers.",
                code="no_dask_workers",
                address=address,
            ) from error
        # As a task's result, a table outlives the worker that holds it. Scattered, it would not.
        held = {name: client.submit(replace, table, pure=False) for name, table in tables.items()}
        futures = {
            client.submit(run_stack, part, _tables_of(part, held), pure=False, priority=-rank): part
            for rank, part in enumerate(stacks)
        }
        for future in as_completed(list(futures), loop=client.loop):
            try:
                results = future.result()
            except Exception as error:  # such as a stack that killed every worker it was sent to
                results = {
                    cell.key: CellResult(problem=reason_of(error)) for cell in futures[future]
                }
            del futures[future]
            yield results


def stacks_of(cells: Sequence[Cell], size: int) -> Stacks:
    """Gather cells of one method and its settings, in even stacks. Early seeds come first."""
    alike = defaultdict(list)
    # A model's cells stay side by side: two models of one method may not be able to train as one.
    for cell in sorted(cells, key=lambda cell: cell.model.name):
        estimator = cell.model.build()
        methods = type(estimator), type(getattr(estimator, "estimator", None))
        shared = [value for axis, value in cell.place.items() if axis not in _FREE_AXES]
        alike[methods, repr(shared)].append(cell)
    stacks = [
        [members[position] for position in part]
        for members in alike.values()
        for part in np.array_split(range(len(members)), ceil(len(members) / size))
    ]
    # A grid lists its cheap values first. In that order, the time left would start far too low.
    Random(0).shuffle(stacks)
    return sorted(stacks, key=lambda stack: stack[0].masked.seed)


def run_stack(cells: Sequence[Cell], tables: Mapping[str, Dataset]) -> CellResults:
    """Split, fit and score. A cell that fails keeps its reason, and costs no other its result.

    This is the unit of work. It runs in any process, and writes no file.
    """
    start = time.process_time()
    split = cache(lambda table, masked: masked.sides(tables[table]))
    results, ready = {}, {}
    for cell in cells:
        try:
            ready[cell] = _fit_inputs(cell, split(cell.table, cell.masked))
        except Exception as error:
            results[cell.key] = CellResult(problem=reason_of(error))
    fitted = fit_models(jobs_for(list(ready.values())))
    for (cell, (_, train, rows)), trained in zip(ready.items(), fitted, strict=True):
        try:
            results[cell.key] = _score(cell, trained, train, rows)
        except Exception as error:
            results[cell.key] = CellResult(problem=reason_of(error))
    each = (time.process_time() - start) / len(cells)
    return {key: replace(result, cpu_seconds=each) for key, result in results.items()}


def _fit_inputs(cell: Cell, sides: SplitDataset) -> tuple[ModelSpec, Dataset, Dataset]:
    model, rows = cell.model, getattr(sides, cell.scored_on)
    if not len(rows):
        raise InputError(
            "The split has no {side} rows. Change the study's {setting}.",
            code="no_rows_to_score_cell",
            side=cell.scored_on,
            setting=Setting("scored_on"),
        )
    if cell.search:
        model = model.changed(tune(model, cell.search, sides.train, sides.validation).settings)
    return model, sides.train, rows


def _score(cell: Cell, trained: Trained, train: Dataset, rows: Dataset) -> CellResult:
    if trained.problem:
        return CellResult(problem=trained.problem)
    decisions, requirement = trained.decide(rows), cell.model.audit.requirement(rows)
    if cell.mcc_s:
        figures = score(trained, train, evaluate(trained, rows, requirement), cell.masked.seed)
    else:
        figures = score_decisions(rows, decisions, requirement)
    if not rows.description.classes:
        figures["selection_rate"] = decision_codes(rows, decisions).mean()
    figures["labeled_rows"] = train.y.count()
    figures["grouped_rows"] = train.grouped.sum()
    grouped = rows.take(rows.grouped)
    if (classifier := getattr(trained.estimator, "group_classifier_", None)) and len(grouped):
        guessed = classifier.predict(grouped.X_for(trained.estimator))
        figures["group_accuracy"] = np.mean(guessed == intersect(grouped.s))
    return CellResult({name: float(value) for name, value in figures.items()})
