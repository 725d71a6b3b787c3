"""MFD: MMD-based fair distillation (Jung, Lee, Park and Moon, CVPR 2021)."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from torch import Tensor

from fair_ssl_pipeline.engine import plans
from fair_ssl_pipeline.methods.neural.base import Batch, Table, train_with_decay
from fair_ssl_pipeline.methods.neural.kernels import mean_squared_distance, mmd
from fair_ssl_pipeline.methods.neural.network import PenalisedNetwork, PlainLoss, plain_plans
from fair_ssl_pipeline.sample import Sample


class MFD(PenalisedNetwork):
    """A student whose features, in every group, match a plain teacher's for the whole class.

    It narrows the equalized-odds gap. It needs each row's group: wrap it in `CGL` when some are
    blank.

    Parameters
    ----------
    strength : float
        λ, the weight of the MMD term. 0 gives the plain network.
    balanced_loss : bool
        Take the cross-entropy on equal numbers from each (group, class) cell, as the paper does.
        That trades accuracy for balanced accuracy.
    hidden, batch_size, learning_rate
        The ReLU layers, and Adam's settings. The rate decays to 0 on a cosine.
    epochs : int or None
        Passes over the rows. None is 20, kept between 300 and 1,500 steps.
    group_aware : bool
        Whether the group is an input, and so is needed to decide.

    Examples
    --------
    >>> X, y, s = [[0], [1], [8], [9]], [0, 0, 1, 1], ["a", "b", "a", "b"]
    >>> MFD(random_state=0).fit(X, y, sensitive_features=s).predict([[0], [9]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        strength: float = 30.0,
        *,
        balanced_loss: bool = False,
        hidden: Sequence[int] = (64, 64),
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.003,
        group_aware: bool = False,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.strength = strength
        self.balanced_loss = balanced_loss
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.group_aware = group_aware
        self.device = device
        self.random_state = random_state

    @staticmethod
    def _class_plan(groups: np.ndarray, size: int, rng: np.random.Generator) -> plans.Plan:
        return plans.balanced(groups, size, rng)

    @staticmethod
    def _penalty(h: Tensor, blocks: Batch) -> Tensor:
        """½ Σ over class c and group g of MMD²(teacher in c, student in c and g)."""
        teacher, cells = blocks["teacher"], blocks["group"] * blocks["weight"]
        width = mean_squared_distance(teacher.flatten(1, 2), h.flatten(1, 2))[:, None]
        return mmd(teacher, blocks["weight"].expand_as(cells), h, cells, width).sum((1, 2)) / 2

    @classmethod
    def _tables(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> list[Table]:
        """Train the teachers, and add their features as a column."""
        first, stack = estimators[0], cls._stack(estimators)
        tables = super()._tables(estimators, samples)
        teacher = first._new_network(stack, tables)
        batches, steps = plain_plans(stack, tables, first.batch_size), first._steps(samples[0])
        loss = PlainLoss(teacher)
        train_with_decay(estimators, stack, loss, tables, batches, steps, "MFD teacher")
        for member, table in enumerate(tables):
            frozen = teacher.freeze(member, table["x"][:1])
            table["teacher"] = frozen.hidden(table["x"]).astype(np.float32)
        return tables
