"""FairHSIC (Quadrianto, Sharmanska and Thomas, CVPR 2019), in the form that CGL uses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from fair_ssl_pipeline.engine import plans
from fair_ssl_pipeline.methods.neural.base import Batch, Table
from fair_ssl_pipeline.methods.neural.kernels import gram, hsic, mean_squared_distance
from fair_ssl_pipeline.methods.neural.network import PenalisedNetwork
from fair_ssl_pipeline.sample import Sample

_FEWEST_ROWS = 4  # The unbiased HSIC is undefined on fewer.


class FairHSIC(PenalisedNetwork):
    """A network whose last hidden layer is, within each class, independent of the group.

    It narrows the equalized-odds gap. It needs each row's group: wrap it in `CGL` when some are
    blank.

    Parameters
    ----------
    strength : float
        λ, the weight of the HSIC term. 0 gives the plain network.
    balanced_loss : bool
        Take the cross-entropy on equal numbers from each class, as the paper does. That trades
        accuracy for balanced accuracy.
    hidden, batch_size, learning_rate
        The ReLU layers, and Adam's settings. The rate decays to 0 on a cosine.
    epochs : int or None
        Passes over the rows. None is 20, kept between 300 and 1,500 steps.
    group_aware : bool
        Whether the group is an input, and so is needed to decide.

    Examples
    --------
    >>> X, y, s = [[0], [1], [8], [9]], [0, 0, 1, 1], ["a", "b", "a", "b"]
    >>> FairHSIC(random_state=0).fit(X, y, sensitive_features=s).predict([[0], [9]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        strength: float = 100.0,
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
        return plans.shuffled(np.arange(len(groups)), size, rng)

    @staticmethod
    def _penalty(h: Tensor, blocks: Batch) -> Tensor:
        """Σ over classes of HSIC(unit-length h, one-hot s)."""
        h, group, weight = normalize(h, dim=-1), blocks["group"], blocks["weight"]
        K = gram(h, mean_squared_distance(h, h))
        # Scaled before centring, the group would carry the weights, and h would have to hide them.
        mean = (group * weight).sum(-2, keepdim=True) / weight.sum(-2, keepdim=True).clamp_min(1e-8)
        centred = (group - mean) * weight
        # One-hot rows are 0 or √2 apart, so their Gaussian kernel is a constant, which HSIC
        # ignores, plus this multiple of their inner product.
        scale = 1 - (-1 / mean_squared_distance(group, group)).exp()
        return hsic(K, scale * centred @ centred.mT).sum(1)

    def _table(self, sample: Sample) -> Table:
        table = super()._table(sample)
        table["weight"][np.bincount(sample.y)[sample.y] < _FEWEST_ROWS] = 0
        return table
