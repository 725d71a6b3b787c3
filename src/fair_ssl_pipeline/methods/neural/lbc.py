"""LBC: label bias correction (Jiang and Nachum, AISTATS 2020), for equalized odds."""

from collections.abc import Sequence
from math import ceil
from typing import Any, Self

import numpy as np
from scipy.special import expit

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.engine.loop import History
from fair_ssl_pipeline.errors import require_number
from fair_ssl_pipeline.methods.neural.base import train_with_decay
from fair_ssl_pipeline.methods.neural.network import FairNetwork, PlainLoss, plain_plans
from fair_ssl_pipeline.sample import Sample


class LBC(FairNetwork):
    """A plain network on reweighted rows: a (group, class) cell with low recall weighs more.

    It narrows the equalized-odds gap. It needs each row's group: wrap it in `CGL` when some are
    blank.

    Parameters
    ----------
    strength : float
        η, how far the weights move after a round. 0 gives the plain network.
    rounds : int
        The training steps are split into this many rounds, on one network.
    hidden, batch_size, learning_rate
        The ReLU layers, and Adam's settings. The rate decays to 0 on a cosine.
    epochs : int or None
        Passes over the rows. None is 20, kept between 300 and 1,500 steps.
    group_aware : bool
        Whether the group is an input, and so is needed to decide.

    Attributes
    ----------
    multipliers_ : (groups, classes) array
        Λ of the last round. A row weighed sigmoid(Λ[s, y]).

    Examples
    --------
    >>> X, y, s = [[0], [1], [8], [9]], [0, 0, 1, 1], ["a", "b", "a", "b"]
    >>> LBC(random_state=0).fit(X, y, sensitive_features=s).predict([[0], [9]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        strength: float = 3.0,
        *,
        rounds: int = 10,
        hidden: Sequence[int] = (64, 64),
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.003,
        group_aware: bool = False,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.strength = strength
        self.rounds = rounds
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.group_aware = group_aware
        self.device = device
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        require_number("rounds", self.rounds, 2, whole=True)

    @classmethod
    def _train(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        first, stack = estimators[0], cls._stack(estimators)
        tables = cls._tables(estimators, samples)
        network = first._new_network(stack, tables)
        plans = plain_plans(stack, tables, first.batch_size)
        steps = ceil(first._steps(samples[0]) / first.rounds)
        multipliers = np.zeros((len(stack), samples[0].n_groups, samples[0].n_classes))
        losses = []
        for done in range(first.rounds):
            weighted = []
            for member, (sample, table) in enumerate(zip(samples, tables, strict=True)):
                if done:
                    decisions = network.freeze(member, table["x"][:1])(table["x"]).argmax(axis=1)
                    violation = _recall_violation(sample, decisions)
                    multipliers[member] -= estimators[member].strength * violation
                weight = expit(multipliers[member, sample.s, sample.y] * sample.fairness_weight)
                weighted.append({**table, "target": table["target"] * weight[:, None]})
            loss, name = PlainLoss(network), f"LBC round {done + 1}"
            history = train_with_decay(estimators, stack, loss, weighted, plans, steps, name)
            losses.append(history.terms["loss"].mean(axis=1))
        history = History(steps * np.arange(1, first.rounds + 1), {"loss": np.stack(losses, 1)})
        for member, estimator in enumerate(estimators):
            estimator._keep(network, history, member, tables[member])
            estimator.multipliers_ = multipliers[member].copy()


def _recall_violation(sample: Sample, decisions: np.ndarray) -> np.ndarray:
    """(groups, classes): a cell's recall less its class's; 0 for an empty cell."""
    weight = sample.weight * sample.fairness_weight
    counts = metrics.count(sample.s, sample.y, decisions, sample.n_groups, sample.n_classes, weight)
    overall = metrics.confusion(counts)
    class_recall = metrics.ratio(overall.diagonal(), overall.sum(axis=1))
    return np.nan_to_num(metrics.recalls(counts) - class_recall)
