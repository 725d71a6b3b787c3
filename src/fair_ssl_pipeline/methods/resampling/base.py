"""What FESF and FairSSL share: drawing equally from the (group, class) cells."""

from collections.abc import Sequence

import numpy as np

from fair_ssl_pipeline.errors import listing, warn
from fair_ssl_pipeline.methods.base import FairEstimator


def cell_rows(s: np.ndarray, y: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """The positions of the rows in each (group, class) cell that has any."""
    return {
        (group, label): np.flatnonzero((s == group) & (y == label))
        for group, label in np.unique(np.column_stack([s, y]), axis=0).tolist()
    }


def draw_equally(cells: Sequence[np.ndarray], size: int, rng: np.random.Generator) -> np.ndarray:
    """`size` different rows from each cell."""
    return np.concatenate([rng.choice(rows, size, replace=False) for rows in cells])


def empty_cells(model: FairEstimator, cells: dict[tuple[int, int], np.ndarray]) -> str:
    """Name the (group, class) cells with no rows, for a warning; "" when there is none."""
    return listing(
        f"{group} with outcome {label}"
        for s, group in enumerate(model.groups_.names)
        for y, label in enumerate(model.outcome_.names)
        if (s, y) not in cells
    )


def warn_skipped(model: FairEstimator, step: str, reason: str) -> None:
    """Say that a step of the method could not run on these rows."""
    warn(
        "{method} skipped {step}: {reason}. More labels would help.",
        code="step_skipped",
        method=type(model).__name__,
        step=step,
        reason=reason,
    )
