"""CGL's group classifier x → s, its confidence threshold τ, and co-teaching."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from sklearn.base import clone
from torch import Tensor, nn

from fair_ssl_pipeline.data.arguments import KnownGroups, fitted_groups
from fair_ssl_pipeline.engine.frozen import FrozenMLP
from fair_ssl_pipeline.engine.layers import MLP, cross_entropy, log_softmax
from fair_ssl_pipeline.engine.loop import History, train
from fair_ssl_pipeline.errors import require_choice, require_number, warn
from fair_ssl_pipeline.methods.base import require_rows
from fair_ssl_pipeline.methods.cgl.completion import (
    encode_known_groups,
    possible_groups,
    warn_of_thin_intersections,
)
from fair_ssl_pipeline.methods.neural.base import Batch
from fair_ssl_pipeline.methods.neural.network import Network, PlainLoss, plain_plans
from fair_ssl_pipeline.methods.privacy import as_pooled, pool_groups
from fair_ssl_pipeline.sample import (
    UNKNOWN,
    Sample,
    intersect,
    sensitive_names,
)

_RAMP = 0.2  # The share of the steps over which co-teaching reaches its forget rate.
_BINS = 20  # of the histogram of confidence


def best_threshold(confidence: np.ndarray, right: np.ndarray) -> float:
    """The lowest τ that maximises #(right and confidence ≥ τ) + #(wrong and confidence < τ).

    It is 0 when keeping every prediction is best, as it is with no wrong rows.
    """
    values, positions = np.unique(confidence, return_inverse=True)
    # Raising τ past a value gains its wrong rows and loses its right ones.
    gains = np.bincount(positions, np.where(right, -1, 1), len(values))
    passed = int(np.argmax([0, *gains.cumsum()]))
    if passed == 0:
        return 0.0
    return float(values[passed] if passed < len(values) else np.nextafter(values[-1], 2))


def _held_out_rows(size: int) -> int:
    """A fifth of a group, rounded up, but never its only row."""
    return min(-(-size // 5), size - 1)


class GroupClassifier(Network):
    """Predict the group from the features, and learn when that prediction can be trusted.

    `fit(X, s)` takes one or several sensitive columns, with blanks, as its target. A fifth of each
    group's known rows is held out, to measure accuracy and choose τ.

    Parameters
    ----------
    co_teaching : bool
        Train two networks, each on the rows of a batch that the other fits best, and keep the
        more accurate. It is meant for group labels of which some are wrong.
    forget_rate : float
        The share of a batch that co-teaching comes to leave out: about the share of wrong labels.
    peer : dict or None
        `hidden`, `epochs` or `learning_rate` of the second network, where it should differ.
    hidden, batch_size, learning_rate
        The ReLU layers, and Adam's settings.
    epochs : int or None
        Passes over the known rows. None is 10, kept between 200 and 1,500 steps.

    Attributes
    ----------
    accuracy_, threshold_ : float
        Accuracy on the held-out rows, and τ.
    confidence_edges_, confidence_counts_ : (bins + 1,) and (2, bins) arrays
        A histogram of the held-out rows' confidence: the right rows, then the wrong ones.

    Examples
    --------
    >>> X, s = [[0], [1], [2], [7], [8], [9]], ["a", "a", None, None, "b", "b"]
    >>> GroupClassifier(random_state=0).fit(X, s).fill(X, s).tolist()
    ['a', 'a', 'a', 'b', 'b', 'b']
    """

    _needs_every_group = False
    _member_settings = ("random_state",)
    _usual_epochs = 10
    _step_limits = (200, 1500)

    def __init__(
        self,
        *,
        co_teaching: bool = False,
        forget_rate: float = 0.2,
        peer: Mapping[str, Any] | None = None,
        hidden: Sequence[int] = (64, 64),
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.001,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.co_teaching = co_teaching
        self.forget_rate = forget_rate
        self.peer = peer
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state

    def group_proba(self, X: Any, sensitive_features: Any) -> np.ndarray:
        """(rows, groups) probabilities, given X and those sensitive columns that a row has."""
        logits = self.network_(self._inputs(X, None)[0])
        possible = possible_groups(self.outcome_, self._matched(sensitive_features))
        require_rows(len(logits), sensitive_features=possible)
        return softmax(np.where(possible, logits, -np.inf), axis=1)

    def fill(self, X: Any, sensitive_features: Any) -> np.ndarray:
        """Return each row's group: its own where known, else the likeliest. Nothing is drawn."""
        given = intersect(self._matched(sensitive_features))
        known = self.outcome_.encode(as_pooled(self.outcome_, given), "sensitive_features")
        likeliest = self.group_proba(X, sensitive_features).argmax(axis=1)
        return self.outcome_.decode(np.where(known == UNKNOWN, likeliest, known))

    def _read(self, y: Any, sensitive_features: Any, options: dict[str, Any]) -> tuple[Any, Any]:
        return super()._read(None, y, options)[1], None

    def _known_groups(self, columns: int) -> KnownGroups:
        return fitted_groups(self.outcome_, columns)

    def _check_settings(self) -> None:
        super()._check_settings()
        require_choice("co_teaching", self.co_teaching, (False, True))
        require_number("forget_rate", self.forget_rate, 0, 0.9)
        if self.peer:
            for name in self.peer:
                require_choice("each key of peer", name, ("hidden", "epochs", "learning_rate"))
            self._peer()._check_settings()

    def _peer(self) -> Self:
        return clone(self).set_params(peer=None, **self.peer or {})

    def _prepare(self, X: Any, y: Any, *unused: Any, **weights: Any) -> Sample:
        groups, codes = encode_known_groups(pool_groups(y))
        warn_of_thin_intersections(y)
        sample = super()._prepare(X, pd.Series(codes).mask(codes == UNKNOWN))
        self.outcome_, self.classes_ = groups, groups.labels
        self._sensitive_names = sensitive_names(y)
        return sample.take(sample.labeled)

    def _stack_key(self, sample: Sample) -> Any:
        return super()._stack_key(sample), self._peer()._steps(sample)

    def _steps(self, sample: Sample) -> int:
        fitting = sum(size - _held_out_rows(size) for size in np.bincount(sample.y))
        return self._steps_for(fitting)

    def _held_out(self, sample: Sample) -> np.ndarray:
        rng, held = np.random.default_rng(self.seed_), np.zeros(len(sample), dtype=bool)
        for group in range(sample.n_classes):
            rows = rng.permutation(np.flatnonzero(sample.y == group))
            held[rows[: _held_out_rows(len(rows))]] = True
        return held

    @classmethod
    def _train(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        first, stack = estimators[0], cls._stack(estimators)
        held = [each._held_out(sample) for each, sample in zip(estimators, samples, strict=True)]
        fitting = [sample.take(~rows) for sample, rows in zip(samples, held, strict=True)]
        tables = [first._table(sample) for sample in fitting]
        recipes = [first, first._peer()] if first.co_teaching else [first]
        networks = [
            recipe._new_network(stack, tables, pace=recipe.learning_rate) for recipe in recipes
        ]
        ends = [recipe._steps(samples[0]) for recipe in recipes]
        plans = plain_plans(stack, tables, first.batch_size)

        # A network with fewer epochs is a candidate as it stood then, and goes on as a teacher.
        candidates: list[list[FrozenMLP]] = [[] for _ in estimators]
        done, steps, losses = 0, [], []
        for end in sorted(set(ends)):
            loss: nn.Module = PlainLoss(networks[0])
            if first.co_teaching:
                loss = CoTeaching(networks, first.forget_rate, _RAMP * min(ends), done)
            rates = [1.0] * len(stack)  # Each network's own rate is its pace.
            stage = train(
                stack, loss, tables, plans, steps=end - done, learning_rates=rates, name="groups"
            )
            steps.append(done + stage.steps)
            losses.append(stage.terms["loss"])
            done = end
            finished = [network for network, own in zip(networks, ends, strict=True) if own == end]
            for member, table in enumerate(tables):
                candidates[member] += [each.freeze(member, table["x"][:1]) for each in finished]

        history = History(np.concatenate(steps), {"loss": np.hstack(losses)})
        for member, estimator in enumerate(estimators):
            estimator._choose(candidates[member], samples[member].take(held[member]))
            estimator._keep_history(history, member)

    def _choose(self, candidates: Sequence[FrozenMLP], held: Sample) -> None:
        """Keep the most accurate network on the held-out rows, and set τ on the same rows."""
        hits = [(network(held.X).argmax(axis=1) == held.y).sum() for network in candidates]
        self.network_ = self._require_finite(candidates[int(np.argmax(hits))])
        proba = self._proba(held.X, None)
        confidence, right = proba.max(axis=1), proba.argmax(axis=1) == held.y
        if not len(held):
            warn(
                "No group has two known rows, so the group classifier cannot be checked and "
                "every prediction is kept. Record more rows' groups.",
                code="group_classifier_unchecked",
            )
        self.accuracy_ = float(right.mean()) if len(held) else np.nan
        self.threshold_ = best_threshold(confidence, right)
        self.confidence_edges_ = np.linspace(1 / held.n_classes, 1, _BINS + 1)
        self.confidence_counts_ = np.array(
            [np.histogram(confidence[rows], self.confidence_edges_)[0] for rows in (right, ~right)]
        )


class CoTeaching(nn.Module):
    """Each of two networks learns from the rows on which the other's loss is smallest.

    The share kept falls from 1 to 1 − `forget_rate` over `ramp` steps (Han et al., 2018).
    """

    def __init__(self, networks: Sequence[MLP], forget_rate: float, ramp: float, done: int) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.forget_rate, self.ramp, self.done = forget_rate, ramp, done

    def forward(self, batch: Batch) -> Batch:
        target = batch["target"]
        share = 1 - self.forget_rate * ((self.done + batch["step"]) / self.ramp).clamp_max(1)
        first, second = (network(batch["x"]) for network in self.networks)

        @torch.no_grad()
        def chosen_by(logits: Tensor) -> Tensor:
            losses = -(log_softmax(logits) * target).sum(-1, keepdim=True)
            ranks = losses.argsort(dim=1, stable=True).argsort(dim=1)
            return target * (ranks < share * target.shape[1])

        loss = cross_entropy(first, chosen_by(second)) + cross_entropy(second, chosen_by(first))
        return {"loss": loss / 2}
