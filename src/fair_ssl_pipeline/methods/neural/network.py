"""The plain network of the CGL paper, and what the methods built on it share."""

from collections.abc import Sequence
from math import ceil
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from torch import Tensor, nn

from fair_ssl_pipeline.engine.layers import MLP, cross_entropy
from fair_ssl_pipeline.engine.loop import History
from fair_ssl_pipeline.engine.plans import Plan, shuffled
from fair_ssl_pipeline.engine.stack import Stack
from fair_ssl_pipeline.errors import InputError, require_number
from fair_ssl_pipeline.methods.base import fit_many
from fair_ssl_pipeline.methods.neural.base import NeuralEstimator, require_widths
from fair_ssl_pipeline.sample import Sample, one_hot

Table = dict[str, np.ndarray]


class Network(NeuralEstimator):
    """ReLU layers and a softmax, trained on the rows with an outcome."""

    # With `epochs=None`: this many epochs, but no fewer and no more steps than these.
    _usual_epochs: ClassVar[int] = 20
    _step_limits: ClassVar[tuple[int, int]] = (300, 1500)

    hidden: Sequence[int]
    epochs: int | None
    batch_size: int
    learning_rate: float

    def _check_settings(self) -> None:
        super()._check_settings()
        require_widths("hidden", self.hidden)
        if not self.hidden:
            raise InputError("hidden needs at least one layer, such as [64].")
        if self.epochs is not None:
            require_number("epochs", self.epochs, 1, whole=True)
        require_number("batch_size", self.batch_size, 8, whole=True)
        require_number("learning_rate", self.learning_rate)

    def _steps(self, sample: Sample) -> int:
        return self._steps_for(len(sample))

    def _steps_for(self, rows: int) -> int:
        batches = rows / self.batch_size
        if self.epochs is not None:
            return ceil(self.epochs * batches)
        # Whole hundreds, so that tables of nearly one size share a stack.
        return int(np.clip(round(self._usual_epochs * batches, -2), *self._step_limits))

    def _proba(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        return softmax(self.network_(self._features(X, s)), axis=1)

    def _table(self, sample: Sample) -> Table:
        """The columns of a batch. A row's weight is the height of its one-hot target."""
        return {
            "x": self._features(sample.X, sample.s),
            "target": one_hot(sample.y, sample.n_classes) * sample.weight[:, None],
        }

    def _new_network(self, stack: Stack, tables: Sequence[Table], pace: float = 1.0) -> MLP:
        inputs = [table["x"].shape[1] for table in tables]
        return MLP(stack, [inputs, *self.hidden, tables[0]["target"].shape[1]], pace=pace)

    def _keep(self, network: MLP, history: History, member: int, table: Table) -> None:
        self.network_ = self._require_finite(network.freeze(member, table["x"][:1]))
        self._keep_history(history, member)


class FairNetwork(Network):
    """The plain network, pushed toward equalized odds with some `strength`."""

    _member_settings = (*Network._member_settings, "strength")
    _takes_weights = True

    strength: float

    def fit(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        fairness_weight: Any = None,
    ) -> Self:
        """Fit on X (rows, columns), y (rows,) and one or several complete sensitive columns.

        `sample_weight` (rows,) weighs a row in the whole loss, and `fairness_weight` (rows,)
        weighs it further in the fairness term alone. Rows with a blank y are left out.
        """
        weights = {"sample_weight": sample_weight, "fairness_weight": fairness_weight}
        return fit_many([self], [(X, y, sensitive_features, weights)])[0]

    def _check_settings(self) -> None:
        super()._check_settings()
        require_number("strength", self.strength)

    def _prepare(self, *data: Any, **weights: Any) -> Sample:
        return self._labeled_only(super()._prepare(*data, **weights))


class PlainLoss(nn.Module):
    """Cross-entropy alone."""

    def __init__(self, network: MLP) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"loss": cross_entropy(self.network(batch["x"]), batch["target"])}


def plain_plans(stack: Stack, tables: Sequence[Table], batch_size: int) -> list[Plan]:
    """For each member, shuffled passes over all its rows."""
    return [
        shuffled(np.arange(len(table["x"])), batch_size, rng)
        for table, rng in zip(tables, stack.generators(), strict=True)
    ]
