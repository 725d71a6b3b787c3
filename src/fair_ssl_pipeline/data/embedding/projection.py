"""Keep embeddings in a table, and reduce them to the few numbers that a model reads."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.rare import MIN_HOLDERS

COMPONENTS = 32  # 100 labels can support about so many
_MAX_FITTED_ROWS = 20_000  # fix the leading axes as well as all rows would
_CHUNK_ROWS = 10_000


def vector_column(name: str) -> str:
    """Where a table keeps a column's embeddings, each as the bytes of float32 numbers."""
    return f"fair_ssl.embedding.{name}"


def _matrix(vectors: np.ndarray) -> np.ndarray:
    return np.frombuffer(b"".join(vectors), np.float32).reshape(len(vectors), -1).astype(float)


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """The principal components of one column's embeddings. Its fields are a stored format."""

    mean: np.ndarray
    axes: np.ndarray  # (embedding width, components)

    @classmethod
    def fit(cls, vectors: pd.Series, components: int = COMPONENTS) -> Self:
        """With an axis for each row, the axes would give the rows away. So few rows get fewer."""
        known = vectors.dropna().drop_duplicates().to_numpy()
        if len(known) < MIN_HOLDERS:
            return cls(np.zeros(0), np.zeros((0, 1)))
        rows = _matrix(known[:: -(-len(known) // _MAX_FITTED_ROWS)])
        axes = np.linalg.eigh(np.cov(rows.T))[1][:, ::-1]
        axes = axes[:, : min(components, len(known) // MIN_HOLDERS)]
        largest = axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])]
        return cls(rows.mean(axis=0), axes * np.sign(largest))

    def names(self, column: str) -> list[str]:
        """The components' names."""
        return [f"{column}_pc{at + 1}" for at in range(self.axes.shape[1])]

    def __call__(self, vectors: pd.Series) -> np.ndarray:
        """(rows, components), blank where the cell was."""
        scores = np.full((len(vectors), self.axes.shape[1]), np.nan)
        known, cells = np.flatnonzero(vectors.notna()), vectors.to_numpy()
        for start in range(0, len(known), _CHUNK_ROWS):
            at = known[start : start + _CHUNK_ROWS]
            scores[at] = (_matrix(cells[at]) - self.mean) @ self.axes if len(self.mean) else 0
        return scores


def fit_projections(
    table: pd.DataFrame, names: Iterable[str], components: int = COMPONENTS
) -> dict[str, PrincipalAxes]:
    """A projection for each of these columns that has been embedded."""
    embedded = [name for name in names if vector_column(name) in table]
    return {name: PrincipalAxes.fit(table[vector_column(name)], components) for name in embedded}


def projected(
    X: pd.DataFrame, table: pd.DataFrame, projections: Mapping[str, PrincipalAxes]
) -> pd.DataFrame:
    """`X` with its text and images as numbers, which come last. `table` has their embeddings."""
    if not projections:
        return X
    scores = [
        pd.DataFrame(each(table[vector_column(name)]), X.index, each.names(name))
        for name, each in projections.items()
    ]
    numbers = pd.concat([X.drop(columns=list(projections)), *scores], axis=1)
    numbers.attrs = X.attrs
    return numbers


def projections_of(estimator: object) -> Mapping[str, PrincipalAxes]:
    """Those of the rows that a pipeline fitted this estimator to. Each fold's fit has its own."""
    return getattr(estimator, "projections_", {})
