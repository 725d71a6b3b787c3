"""The plain network of the CGL paper, and what the methods built on it share."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from torch import Tensor, nn

from fair_ssl_pipeline.engine.layers import MLP, cross_entropy
from fair_ssl_pipeline.engine.loop import History
from fair_ssl_pipeline.engine.plans import Plan, joined, shuffled
from fair_ssl_pipeline.engine.stack import Stack
from fair_ssl_pipeline.errors import InputError, Setting, require_choice, require_number
from fair_ssl_pipeline.methods.base import fit_many
from fair_ssl_pipeline.methods.neural.base import (
    Batch,
    NeuralEstimator,
    Table,
    require_widths,
    train_with_decay,
)
from fair_ssl_pipeline.sample import Sample, one_hot

_FEWEST_CLASS_ROWS = 8  # in a batch, however many classes share it: a kernel penalty needs pairs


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
            raise InputError(
                "{setting} needs at least one layer, such as [64].",
                code="no_hidden_layer",
                setting=Setting("hidden"),
            )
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

    @classmethod
    def _tables(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> list[Table]:
        return [each._table(sample) for each, sample in zip(estimators, samples, strict=True)]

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

    def forward(self, batch: Batch) -> Batch:
        return {"loss": cross_entropy(self.network(batch["x"]), batch["target"])}


def plain_plans(stack: Stack, tables: Sequence[Table], batch_size: int) -> list[Plan]:
    """For each member, shuffled passes over all its rows."""
    return [
        shuffled(np.arange(len(table["x"])), batch_size, rng)
        for table, rng in zip(tables, stack.generators(), strict=True)
    ]


class PenalisedNetwork(FairNetwork):
    """Cross-entropy plus a kernel penalty on the last hidden layer: the base of MFD and FairHSIC.

    A subclass supplies `_penalty` and `_class_plan`.

    A batch is `batch_size` rows as they come, for the cross-entropy, and then an equal block of
    rows from each class, for the penalty. Both penalties compare rows of one class only, so each
    block gets a small Gram matrix of its own.
    """

    balanced_loss: bool

    @staticmethod
    def _penalty(h: Tensor, blocks: Batch) -> Tensor:
        """(members,) from h and the other columns, each (members, classes, rows, width)."""
        raise NotImplementedError

    @staticmethod
    def _class_plan(groups: np.ndarray, size: int, rng: np.random.Generator) -> Plan:
        """Draw `size` rows a step from one class, whose rows have these groups."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        super()._check_settings()
        require_choice("balanced_loss", self.balanced_loss, (False, True))

    def _table(self, sample: Sample) -> Table:
        weight = sample.weight * sample.fairness_weight
        return {
            **super()._table(sample),
            "group": one_hot(sample.s, sample.n_groups),
            "weight": (weight / (weight.mean() or 1))[:, None],
        }

    @classmethod
    def _train(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        first, stack = estimators[0], cls._stack(estimators)
        tables = cls._tables(estimators, samples)
        network = first._new_network(stack, tables)
        strengths = stack.tensor([each.strength for each in estimators])
        plain_rows = 0 if first.balanced_loss else first.batch_size
        loss = _PenalisedLoss(network, cls._penalty, strengths, plain_rows)
        plans = list(map(first._plan, samples, stack.generators()))
        steps = first._steps(samples[0])
        history = train_with_decay(estimators, stack, loss, tables, plans, steps, cls.__name__)
        for member, estimator in enumerate(estimators):
            estimator._keep(network, history, member, tables[member])

    def _plan(self, sample: Sample, rng: np.random.Generator) -> Plan:
        size = max(self.batch_size // sample.n_classes, _FEWEST_CLASS_ROWS)

        def block(label: int) -> Plan:
            rows = np.flatnonzero(sample.y == label)
            within = self._class_plan(sample.s[rows], size, rng)
            return lambda steps: rows[within(steps)]

        plain = shuffled(np.arange(len(sample)), self.batch_size, rng)
        blocks = [block(label) for label in range(sample.n_classes)]
        return joined(blocks if self.balanced_loss else [plain, *blocks])


class _PenalisedLoss(nn.Module):
    def __init__(
        self,
        network: MLP,
        penalty: Callable[[Tensor, Batch], Tensor],
        strengths: Tensor,
        plain_rows: int,
    ) -> None:
        super().__init__()
        self.network, self.penalty = network, penalty
        self.strengths, self.plain_rows = strengths, plain_rows

    def forward(self, batch: Batch) -> Batch:
        def by_class(column: Tensor) -> Tensor:
            return column[:, self.plain_rows :].unflatten(1, (batch["target"].shape[-1], -1))

        h = self.network.hidden(batch["x"])
        scored = slice(self.plain_rows or None)
        error = cross_entropy(self.network.output(h[:, scored]), batch["target"][:, scored])
        blocks = {name: by_class(column) for name, column in batch.items() if name != "step"}
        penalty = self.penalty(by_class(h), blocks)
        return {"loss": error + self.strengths * penalty, "outcome": error, "fairness": penalty}
