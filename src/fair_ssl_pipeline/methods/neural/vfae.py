"""The variational fair autoencoder (Louizos, Swersky, Li, Welling and Zemel, ICLR 2016)."""

from collections.abc import Sequence
from math import ceil
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from fair_ssl_pipeline.engine import plans
from fair_ssl_pipeline.engine.layers import MLP, Noise, cross_entropy, log_softmax
from fair_ssl_pipeline.engine.stack import Stack
from fair_ssl_pipeline.errors import require_number
from fair_ssl_pipeline.methods.heads import check_head, head_proba, make_head
from fair_ssl_pipeline.methods.neural.base import (
    Batch,
    NeuralEstimator,
    Table,
    require_widths,
    train_with_decay,
)
from fair_ssl_pipeline.methods.neural.kernels import fourier_mmd
from fair_ssl_pipeline.methods.privacy import stores_rows
from fair_ssl_pipeline.sample import Sample, one_hot

_STEPS = 600  # with `epochs=None`, so that a long table takes no longer
_LABELED_ROWS = 32  # in each batch, beside `batch_size` rows of any kind
_HEAD_ROWS = 10_000  # bounds the head's time and size
_WARM_UP = 0.5  # The share of the steps over which the KL and MMD terms come in.


class VFAE(NeuralEstimator):
    """A semi-supervised autoencoder whose code z1 is alike in every group, and a head on z1.

    It narrows the demographic-parity gap. It needs each row's group: wrap it in `CGL` when some
    are blank.

    Parameters
    ----------
    alpha, beta : float
        The weights of the labels' log-likelihood and of the MMD between groups.
    z1, z2 : int
        The sizes of the representation and of the code above it.
    hidden : list of int
        The ReLU layers of both encoders and both decoders.
    n_fourier : int
        D, the number of random features that estimate the MMD.
    epochs : int or None
        Passes over all the rows. None is 600 steps, whatever the table's size.
    batch_size, learning_rate
        Adam's settings. The rate decays to 0 on a cosine.
    head : {"rf", "knn", "lr", "svc"} or classifier
        What decides, fitted on the mean of z1 of the labeled rows (at most 10,000 of them).
    group_aware : bool
        Whether the encoder sees the group, and so needs it to decide. The decoder always does.

    Examples
    --------
    >>> X, y, s = [[0], [1], [2], [7], [8], [9]], [0, 0, None, None, 1, 1], ["a", "b"] * 3
    >>> VFAE(z1=2, epochs=50).fit(X, y, sensitive_features=s).transform(X).shape
    (6, 2)
    """

    _scaling = "minmax"
    _member_settings = (*NeuralEstimator._member_settings, "alpha", "beta", "head")
    __metadata_request__transform: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        alpha: float = 10.0,
        beta: float = 300.0,
        *,
        z1: int = 4,
        z2: int = 4,
        hidden: Sequence[int] = (32,),
        n_fourier: int = 100,
        epochs: int | None = None,
        batch_size: int = 128,
        learning_rate: float = 0.01,
        head: Any = "rf",
        group_aware: bool = False,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.z1 = z1
        self.z2 = z2
        self.hidden = hidden
        self.n_fourier = n_fourier
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.head = head
        self.group_aware = group_aware
        self.device = device
        self.random_state = random_state

    def transform(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return (rows, z1): the mean of q(z1 | x)."""
        return self._embed(*self._inputs(X, sensitive_features))

    def fit_transform(self, X: Any, y: Any, sensitive_features: Any = None) -> np.ndarray:
        """Fit, and return the representation of the same rows."""
        return self.fit(X, y, sensitive_features).transform(X, sensitive_features)

    def _embed(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        return self.network_(self._features(X, s))[:, : self.z1]

    def _proba(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        return head_proba(self.head_, self._embed(X, s), len(self.outcome_))

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("alpha", "beta", "learning_rate"):
            require_number(name, getattr(self, name))
        for name in ("z1", "z2", "n_fourier", "batch_size"):
            require_number(name, getattr(self, name), 1, whole=True)
        if self.epochs is not None:
            require_number("epochs", self.epochs, 1, whole=True)
        require_widths("hidden", self.hidden)
        check_head("head", self.head)

    def _steps(self, sample: Sample) -> int:
        return _STEPS if self.epochs is None else ceil(self.epochs * len(sample) / self.batch_size)

    @classmethod
    def _train(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        first, stack = estimators[0], cls._stack(estimators)
        tables = [
            {
                "input": estimator._features(sample.X, sample.s),
                "x": sample.X,
                "y": one_hot(sample.y, sample.n_classes),
                "s": one_hot(sample.s, sample.n_groups),
            }
            for estimator, sample in zip(estimators, samples, strict=True)
        ]
        steps = first._steps(samples[0])
        network = VFAENetwork(stack, estimators, tables, _WARM_UP * steps)
        batches = list(map(first._plan, samples, stack.generators()))
        history = train_with_decay(estimators, stack, network, tables, batches, steps, "VFAE")
        for member, (estimator, sample) in enumerate(zip(estimators, samples, strict=True)):
            encoder = network.q_z1.freeze(member, tables[member]["input"][:1])
            estimator.network_ = estimator._require_finite(encoder)
            estimator._keep_history(history, member)
            estimator._fit_head(sample.take(sample.labeled))

    def _plan(self, sample: Sample, rng: np.random.Generator) -> plans.Plan:
        everyone = plans.shuffled(np.arange(len(sample)), self.batch_size, rng)
        labeled = plans.shuffled(np.flatnonzero(sample.labeled), _LABELED_ROWS, rng)
        return plans.joined([everyone, labeled])

    def _fit_head(self, labeled: Sample) -> None:
        rows = labeled.take(
            np.random.default_rng(self.seed_).permutation(len(labeled))[:_HEAD_ROWS]
        )
        self.head_ = make_head(self.head, self.seed_, len(rows), self.outcome_)
        self.head_.fit(self._embed(rows.X, rows.s), rows.y)
        self.stores_rows_ = stores_rows(self.head_)


class VFAENetwork(nn.Module):
    """The five distributions, and the loss: −ELBO − α log q(y | z1) + β MMD."""

    def __init__(
        self,
        stack: Stack,
        estimators: Sequence[VFAE],
        tables: Sequence[Table],
        warm_up: float,
    ) -> None:
        super().__init__()
        first, self.warm_up = estimators[0], warm_up
        z1, z2, hidden = first.z1, first.z2, first.hidden
        classes, groups = tables[0]["y"].shape[1], tables[0]["s"].shape[1]
        inputs, widths = ([table[name].shape[1] for table in tables] for name in ("input", "x"))
        self.q_z1 = MLP(stack, [inputs, *hidden, 2 * z1])
        self.q_y = MLP(stack, [z1, classes])
        self.q_z2 = MLP(stack, [z1 + classes, *hidden, 2 * z2])
        self.p_z1 = MLP(stack, [z2 + classes, *hidden, 2 * z1])
        self.p_x = MLP(stack, [z1 + groups, *hidden, widths])

        self.mixed_rows, rows = first.batch_size, first.batch_size + _LABELED_ROWS
        self.noise_z1, self.noise_z2 = Noise(stack, rows, z1), Noise(stack, classes * rows, z2)
        self.every_y = stack.tensor([np.repeat(np.eye(classes), rows, axis=0)] * len(stack))
        self.log_p_y = stack.tensor(
            [table["y"].sum(0) / table["y"].sum() for table in tables]
        ).log()
        self.unpadded = stack.tensor([np.ones((1, width)) for width in widths])
        # One set of features for all groups. Their scale suits a code of unit variance.
        features = (z1, first.n_fourier)
        self.frequencies = stack.tensor(
            [rng.normal(0, z1**-0.5, features) for rng in stack.generators()]
        )
        self.phases = stack.tensor(
            [rng.uniform(0, 2 * np.pi, (1, first.n_fourier)) for rng in stack.generators()]
        )
        self.alpha = stack.tensor([each.alpha for each in estimators])
        self.beta = stack.tensor([each.beta for each in estimators])

    def forward(self, batch: Batch) -> Batch:
        y, s = batch["y"], batch["s"]
        mean_1, log_variance_1 = _gaussian(self.q_z1(batch["input"]))
        z1 = mean_1 + (log_variance_1 / 2).exp() * self.noise_z1()
        logits = self.p_x(torch.cat([z1, s], -1))
        errors = binary_cross_entropy_with_logits(logits, batch["x"], reduction="none")
        reconstruction = (errors * self.unpadded).sum((1, 2)) / y.shape[1]

        # Each row is taken once with every class: (members, classes × rows, units).
        classes = y.shape[-1]
        z1_each, mean_each, log_variance_each = (
            part.repeat(1, classes, 1) for part in (z1, mean_1, log_variance_1)
        )
        mean_2, log_variance_2 = _gaussian(self.q_z2(torch.cat([z1_each, self.every_y], -1)))
        z2 = mean_2 + (log_variance_2 / 2).exp() * self.noise_z2()
        prior = _gaussian(self.p_z1(torch.cat([z2, self.every_y], -1)))
        standard = mean_2.new_zeros(())
        kl = gaussian_kl(mean_each, log_variance_each, *prior)
        kl = kl + gaussian_kl(mean_2, log_variance_2, standard, standard)

        # A labeled row takes its own class; another takes each by q(y | z1), and pays its KL.
        class_logits = self.q_y(z1)
        log_q = log_softmax(class_logits)
        guessed = log_q.exp() * (1 - y.sum(-1, keepdim=True))
        kl = (y + guessed) * kl.unflatten(1, (classes, -1)).mT
        kl = (kl + guessed * (log_q - self.log_p_y[:, None])).sum((1, 2)) / y.shape[1]

        outcome = cross_entropy(class_logits, y)
        # The head reads the mean, at any scale. On draws of z1, as in the paper, the encoder
        # would meet the MMD by shrinking the mean beneath the noise, with the group still in it.
        code, groups = mean_1[:, : self.mixed_rows], s[:, : self.mixed_rows]
        code = code - code.mean(1, keepdim=True)
        code = code * (code.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        fairness = fourier_mmd(code, groups, self.frequencies, self.phases)
        # At full weight from the start, these two empty z1 before it has learnt anything.
        ramp = (batch["step"] / self.warm_up).clamp_max(1).square()
        return {
            "loss": reconstruction + self.alpha * outcome + ramp * (kl + self.beta * fairness),
            "reconstruction": reconstruction,
            "kl": kl,
            "outcome": outcome,
            "fairness": fairness,
        }


def _gaussian(output: Tensor) -> tuple[Tensor, Tensor]:
    """Split a layer into a mean and a log-variance, the second bounded so that exp stays finite."""
    mean, log_variance = output.chunk(2, -1)
    return mean, log_variance.clamp(-10, 10)


def gaussian_kl(
    mean: Tensor, log_variance: Tensor, prior_mean: Tensor, prior_log_variance: Tensor
) -> Tensor:
    """KL divergence between diagonal Gaussians, summed over the last axis."""
    log_ratio = log_variance - prior_log_variance
    distance = (mean - prior_mean).square() / prior_log_variance.exp()
    return (log_ratio.exp() + distance - 1 - log_ratio).sum(-1) / 2
