"""Run the cells that a store lacks: in stacks, on this machine or on a Dask cluster."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import cache
from typing import Any

import pandas as pd
from joblib import Parallel, cpu_count, delayed

from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.experiments.scoring import decision_codes, score, score_decisions
from fair_ssl_pipeline.experiments.sweep_cells import Cell, CellStore, Outcome
from fair_ssl_pipeline.experiments.sweep_fitting import fit_together
from fair_ssl_pipeline.experiments.sweep_plan import ROW_AXES, Plan
from fair_ssl_pipeline.experiments.sweep_settings import SweepSettings
from fair_ssl_pipeline.experiments.tables import Sides
from fair_ssl_pipeline.experiments.trained import Trained, reason_of

logger = logging.getLogger(__name__)

Outcomes = dict[str, Outcome]
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


def run_sweep(plan: Plan, store: CellStore, settings: SweepSettings) -> pd.DataFrame:
    """Run every cell that has no figures yet, and return one row for each place in the grid."""
    cells = {cell.key: cell for cell in plan.cells}
    outcomes = {key: found for key in cells if (found := store.load(key)) and not found.problem}
    pending = [cell for key, cell in cells.items() if key not in outcomes]
    logger.info(f"{len(cells):,} cells: {len(outcomes):,} stored, {len(pending):,} to run.")
    if pending:
        spread = _on_cluster if settings.dask_address else _on_this_machine
        start, done = time.monotonic(), 0
        with closing(spread(stacks_of(pending, settings.stack), plan.tables, settings)) as stacks:
            for finished in stacks:
                for key, outcome in finished.items():
                    store.save(key, outcome)
                outcomes |= finished
                done += len(finished)
                left = (time.monotonic() - start) / done * (len(pending) - done)
                clock = timedelta(seconds=round(left))
                logger.info(f"Ran {done:,} of {len(pending):,} cells. About {clock} left.")
    return pd.DataFrame([_row(cell, outcomes[cell.key]) for cell in plan.cells])


def _row(cell: Cell, outcome: Outcome) -> dict[str, Any]:
    notes = {"cpu_seconds": outcome.cpu_seconds, "problem": outcome.problem, "cell": cell.key}
    return cell.place | outcome.figures | notes


def stacks_of(cells: Sequence[Cell], size: int) -> list[list[Cell]]:
    """Gather the cells that can train together. Seeds stay apart, so the first finish first."""
    alike = defaultdict(list)
    for cell in cells:
        inner = getattr(cell.estimator, "estimator", None)
        free = ("model", "head", *ROW_AXES)
        shared = [value for axis, value in cell.place.items() if axis not in free]
        alike[type(cell.estimator), type(inner), repr(shared)].append(cell)
    stacks = []
    for members in alike.values():
        members.sort(key=lambda cell: repr(cell.draw))  # Heads on one split share a network.
        stacks += [members[start : start + size] for start in range(0, len(members), size)]
    return stacks


def run_stack(cells: Sequence[Cell], table: Rows) -> Outcomes:
    """Split, fit and score cells of one table. One that fails keeps its reason."""
    start = time.process_time()
    sides = cache(lambda draw: draw.sides(table))
    outcomes, ready = {}, {}
    for cell in cells:
        try:
            ready[cell] = _tuned(cell, sides(cell.draw))
        except Exception as error:
            outcomes[cell.key] = _failure(error)
    fitted = fit_together(list(ready.values()), [sides(cell.draw).train for cell in ready])
    for cell, estimator in zip(ready, fitted, strict=True):
        try:
            outcomes[cell.key] = Outcome(_score(cell, estimator, sides(cell.draw)))
        except Exception as error:
            outcomes[cell.key] = _failure(error)
    each = (time.process_time() - start) / len(cells)
    return {key: replace(outcome, cpu_seconds=each) for key, outcome in outcomes.items()}


def _tuned(cell: Cell, sides: Sides) -> Any:
    return cell.estimator


def _score(cell: Cell, estimator: Any, sides: Sides) -> dict[str, float]:
    if isinstance(estimator, Exception):
        raise estimator
    train, rows = sides.train, getattr(sides, cell.scored_on)
    if not len(rows):
        raise InputError(f"The split has no {cell.scored_on} rows. Change the study's scored_on.")
    model = Trained(cell.place["model"], train.fingerprint, estimator)
    decisions = model.decide(rows)
    if cell.mcc_s:
        figures = score(model, train, rows, cell.audit, cell.draw.seed)
    else:
        figures = score_decisions(rows, decisions, cell.audit)
    figures["selection_rate"] = decision_codes(rows, decisions).mean()
    figures["labeled_rows"] = train.y.count()
    figures["grouped_rows"] = train.s.notna().all(axis=1).sum()
    if classifier := getattr(estimator, "group_classifier_", None):
        figures["group_accuracy"] = classifier.accuracy_
    return {name: float(value) for name, value in figures.items()}


def _failure(error: Exception) -> Outcome:
    return Outcome(problem=reason_of(error))


def _on_this_machine(
    stacks: list[list[Cell]], tables: dict[str, Rows], settings: SweepSettings
) -> Iterator[Outcomes]:
    jobs = min(settings.jobs or cpu_count(), len(stacks))
    parallel = Parallel(jobs, return_as="generator_unordered", batch_size=1)
    yield from parallel(delayed(run_stack)(cells, tables[cells[0].table]) for cells in stacks)


def _on_cluster(
    stacks: list[list[Cell]], tables: dict[str, Rows], settings: SweepSettings
) -> Iterator[Outcomes]:
    """Workers need this package and no shared disk. Dask reruns what a dead worker held."""
    from distributed import Client, as_completed  # It takes a second to import.

    address = settings.dask_address
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Start one, or unset sweep.dask_address."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, _WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The Dask scheduler at {address!r} has no workers.") from error
        # As a task's result, a table outlives the worker that holds it. Scattered, it would not.
        held = {name: client.submit(replace, table, pure=False) for name, table in tables.items()}
        futures = {
            client.submit(run_stack, cells, held[cells[0].table], pure=False, priority=-rank): cells
            for rank, cells in enumerate(stacks)
        }
        for future in as_completed(list(futures), loop=client.loop):
            try:
                outcomes = future.result()
            except Exception as error:  # such as a stack that killed every worker it was sent to
                outcomes = {cell.key: _failure(error) for cell in futures[future]}
            del futures[future]
            yield outcomes
