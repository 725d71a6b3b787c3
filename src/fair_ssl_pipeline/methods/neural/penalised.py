"""Cross-entropy plus a kernel penalty on the last hidden layer: the frame of MFD and FairHSIC."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from torch import Tensor, nn

from fair_ssl_pipeline.engine import plans
from fair_ssl_pipeline.engine.layers import MLP, cross_entropy
from fair_ssl_pipeline.engine.loop import train
from fair_ssl_pipeline.errors import require_choice
from fair_ssl_pipeline.methods.neural.network import FairNetwork, Table
from fair_ssl_pipeline.sample import Sample, one_hot

Batch = dict[str, Tensor]
_FEWEST_CLASS_ROWS = 8


class PenalisedNetwork(FairNetwork):
    """A subclass supplies `_penalty` and `_class_plan`.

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
    def _class_plan(groups: np.ndarray, size: int, rng: np.random.Generator) -> plans.Plan:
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
    def _tables(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> list[Table]:
        return [each._table(sample) for each, sample in zip(estimators, samples, strict=True)]

    @classmethod
    def _train(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        first, stack = estimators[0], cls._stack(estimators)
        tables = cls._tables(estimators, samples)
        network = first._new_network(stack, tables)
        strengths = stack.tensor([each.strength for each in estimators])
        plain_rows = 0 if first.balanced_loss else first.batch_size
        history = train(
            stack,
            _Objective(network, cls._penalty, strengths, plain_rows),
            tables,
            list(map(first._plan, samples, stack.generators())),
            steps=first._steps(samples[0]),
            learning_rates=[each.learning_rate for each in estimators],
            cosine=True,
            name=cls.__name__,
        )
        for member, estimator in enumerate(estimators):
            estimator._keep(network, history, member, tables[member])

    def _plan(self, sample: Sample, rng: np.random.Generator) -> plans.Plan:
        size = max(self.batch_size // sample.n_classes, _FEWEST_CLASS_ROWS)

        def block(label: int) -> plans.Plan:
            rows = np.flatnonzero(sample.y == label)
            within = self._class_plan(sample.s[rows], size, rng)
            return lambda steps: rows[within(steps)]

        plain = plans.shuffled(np.arange(len(sample)), self.batch_size, rng)
        blocks = [block(label) for label in range(sample.n_classes)]
        return plans.joined(blocks if self.balanced_loss else [plain, *blocks])


class _Objective(nn.Module):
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
