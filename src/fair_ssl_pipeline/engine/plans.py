"""Batch plans. A plan is called with a number of steps and returns the next (steps, batch) rows.

Every batch has the same size: a pass that ends within one runs on into the next pass.
"""

from collections.abc import Callable, Sequence

import numpy as np

Plan = Callable[[int], np.ndarray]


def shuffled(rows: np.ndarray, batch: int, rng: np.random.Generator) -> Plan:
    """Pass over `rows` again and again, each time in a new order."""
    if len(rows) == 0:
        raise ValueError("A batch plan needs at least one row.")
    rng = rng.spawn(1)[0]
    waiting = rows[:0]

    def plan(steps: int) -> np.ndarray:
        nonlocal waiting
        needed = steps * batch
        if len(waiting) < needed:
            passes = np.tile(rows, ((needed - len(waiting)) // len(rows) + 1, 1))
            waiting = np.concatenate([waiting, rng.permuted(passes, axis=1).ravel()])
        taken, waiting = waiting[:needed], waiting[needed:]
        return taken.reshape(steps, batch)

    return plan


def joined(plans: Sequence[Plan]) -> Plan:
    """Fill each batch from several plans, in their order."""
    return lambda steps: np.hstack([plan(steps) for plan in plans])


def balanced(cells: np.ndarray, batch: int, rng: np.random.Generator) -> Plan:
    """Give each value that occurs in `cells` (rows,) an equal share of every batch.

    Where the batch does not divide evenly, the cells take turns at the places left over.
    """
    values = np.unique(cells)
    plans = [shuffled(np.flatnonzero(cells == value), 1, rng) for value in values]
    return _interleaved(plans, np.arange(len(plans)), batch)


def alternating(plans: Sequence[Plan], steps: Sequence[int]) -> Plan:
    """Take `steps[0]` batches from the first plan, `steps[1]` from the second, and so on round."""
    return _interleaved(plans, np.repeat(np.arange(len(plans)), steps), 1)


def _interleaved(plans: Sequence[Plan], turns: np.ndarray, turns_per_step: int) -> Plan:
    done = 0

    def plan(steps: int) -> np.ndarray:
        nonlocal done
        whose = turns[np.arange(done, done + steps * turns_per_step) % len(turns)]
        done += len(whose)
        drawn = np.vstack([each(int((whose == i).sum())) for i, each in enumerate(plans)])
        rows = np.empty_like(drawn)
        rows[np.argsort(whose, kind="stable")] = drawn
        return rows.reshape(steps, -1)

    return plan
