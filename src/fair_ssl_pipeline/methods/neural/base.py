"""The base of the methods that train on the stacked engine."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch

from fair_ssl_pipeline.engine.frozen import FrozenMLP
from fair_ssl_pipeline.engine.loop import History, train
from fair_ssl_pipeline.engine.plans import Plan
from fair_ssl_pipeline.engine.stack import Stack, check_device, pick_device, stack_size
from fair_ssl_pipeline.errors import InputError, Setting, require_number
from fair_ssl_pipeline.methods.base import FairEstimator
from fair_ssl_pipeline.sample import Sample

Table = dict[str, np.ndarray]  # one member's columns, each (rows,) or (rows, features)
Batch = dict[str, torch.Tensor]  # the stack's columns, each (members, rows[, features])

# Tables share a stack within a band of so many columns. Padding a narrow table to a much wider
# one's width would cost more than stacking saves.
_WIDTH_BAND = 48


class NeuralEstimator(FairEstimator):
    """A subclass supplies `_train`, for a whole stack, and `_proba`.

    Estimators share a stack when they differ only in `_member_settings` and in their data, and
    agree on the numbers of classes, groups and steps, and roughly on the table's width.
    """

    _member_settings: ClassVar[tuple[str, ...]] = ("random_state", "learning_rate")

    device: str = "auto"
    device_: str

    @classmethod
    def _train(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        """Train one stack, and leave frozen networks on each estimator."""
        raise NotImplementedError

    def _steps(self, sample: Sample) -> int:
        """The number of training steps on this sample."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        check_device(self.device)

    def _stack_key(self, sample: Sample) -> Hashable:
        settings = self.get_params(deep=False)
        shared = [repr(settings[name]) for name in settings if name not in self._member_settings]
        width = sample.X.shape[1] // _WIDTH_BAND
        return (*shared, sample.n_classes, sample.n_groups, self._steps(sample), width)

    @classmethod
    def _fit_stack(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        largest = max(sample.X.size for sample in samples)
        device = pick_device(estimators[0].device)
        for estimator in estimators:
            estimator.device_ = str(device)
        size = stack_size(device, largest)
        for start in range(0, len(estimators), size):
            cls._train_or_split(estimators[start : start + size], samples[start : start + size])

    @classmethod
    def _train_or_split(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        """Train a stack. Halve it when the GPU has no room for it, or a member diverges."""
        try:
            return cls._train(estimators, samples)
        except torch.OutOfMemoryError:
            if len(estimators) == 1:
                raise
        except FloatingPointError:
            if len(estimators) == 1:
                estimators[0]._failure = InputError(
                    "{method} diverged. Lower its {setting}.",
                    code="diverged",
                    method=cls.__name__,
                    setting=Setting("learning_rate"),
                )
                return None
        # Outside the handlers, whose tracebacks hold on to the failed attempt's tensors.
        for half in (slice(len(estimators) // 2), slice(len(estimators) // 2, None)):
            cls._train_or_split(estimators[half], samples[half])
        return None

    @classmethod
    def _stack(cls, estimators: Sequence[Self]) -> Stack:
        """A stack with one member for each estimator."""
        return Stack([estimator.seed_ for estimator in estimators], estimators[0].device)

    def _keep_history(self, history: History, member: int) -> None:
        self.history_, self.history_steps_ = history.of(member), history.steps

    def _require_finite(self, network: FrozenMLP) -> FrozenMLP:
        if not network.is_finite():
            raise FloatingPointError
        return network


def train_with_decay(
    estimators: Sequence[Any],
    stack: Stack,
    loss: torch.nn.Module,
    tables: Sequence[Table],
    plans: Sequence[Plan],
    steps: int,
    name: str,
) -> History:
    """Run the loop, with each estimator's `learning_rate` decaying to 0 on a cosine."""
    rates = [estimator.learning_rate for estimator in estimators]
    return train(
        stack, loss, tables, plans, steps=steps, learning_rates=rates, cosine=True, name=name
    )


def require_widths(setting: str, widths: Any) -> None:
    """Refuse a setting that is not a list of layer widths."""
    if not isinstance(widths, list | tuple):
        raise InputError(
            "{setting} must be a list of layer widths, not {value}.",
            code="not_layer_widths",
            setting=Setting(setting),
            value=repr(widths),
        )
    for width in widths:
        require_number(f"each of {setting}", width, 1, whole=True)
