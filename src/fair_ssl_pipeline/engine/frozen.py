"""A trained network as plain arrays: it predicts anywhere, and saves without torch or pickle."""

from dataclasses import dataclass

import numpy as np

_BLOCK_ROWS = 32_768  # Rows go through in blocks, which bounds the memory for the hidden layers.


@dataclass(frozen=True, eq=False)
class FrozenMLP:
    """Linear layers with ReLU between them. Batch norm is folded in and dropout is gone."""

    weights: list[np.ndarray]  # each (inputs, outputs)
    biases: list[np.ndarray]  # each (outputs,)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """Return (rows, outputs). In float64, so a row's result does not depend on its batch."""
        blocks = np.array_split(X, len(X) // _BLOCK_ROWS + 1)
        return np.concatenate([self._forward(block.astype(float)) for block in blocks])

    def hidden(self, X: np.ndarray) -> np.ndarray:
        """Return (rows, units) of the last hidden layer."""
        return np.maximum(FrozenMLP(self.weights[:-1], self.biases[:-1])(X), 0)

    def is_finite(self) -> bool:
        """False when training diverged."""
        return all(np.isfinite(array).all() for array in (*self.weights, *self.biases))

    def _forward(self, x: np.ndarray) -> np.ndarray:
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = (np.maximum(x, 0) if depth else x) @ weight + bias
        return x
