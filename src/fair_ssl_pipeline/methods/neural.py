"""The base of the methods that train on the stacked engine."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

from fair_ssl_pipeline.engine.frozen import FrozenMLP
from fair_ssl_pipeline.engine.loop import History
from fair_ssl_pipeline.engine.stack import Stack, pick_device
from fair_ssl_pipeline.errors import InputError, require_number
from fair_ssl_pipeline.methods.base import FairEstimator
from fair_ssl_pipeline.sample import Sample

# Past this many members a step no longer gets cheaper per member, and only memory grows.
MAX_MEMBERS = 64
MAX_STACK_CELLS = 250_000_000
_WIDTH_BAND = 48


class NeuralEstimator(FairEstimator):
    """A subclass supplies `_train`, for a whole stack, and `_proba`.

    Estimators share a stack when they differ only in `_member_settings` and in their data, and
    agree on the numbers of classes, groups and steps, and roughly on the table's width.
    """

    _member_settings: ClassVar[tuple[str, ...]] = ("random_state", "learning_rate")

    device: str = "auto"

    @classmethod
    def _train(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        """Train one stack, and leave frozen networks on each estimator."""
        raise NotImplementedError

    def _steps(self, sample: Sample) -> int:
        """The number of training steps on this sample."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        self.device_ = str(pick_device(self.device))

    def _stack_key(self, sample: Sample) -> Hashable:
        settings = self.get_params(deep=False)
        shared = [repr(settings[name]) for name in settings if name not in self._member_settings]
        # Padding a narrow table to a much wider one's width would cost more than stacking saves.
        width = sample.X.shape[1] // _WIDTH_BAND
        return (*shared, sample.n_classes, sample.n_groups, self._steps(sample), width)

    @classmethod
    def _fit_stack(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        largest = max(sample.X.size for sample in samples)
        size = max(1, min(MAX_MEMBERS, MAX_STACK_CELLS // largest))
        for start in range(0, len(estimators), size):
            cls._train(estimators[start : start + size], samples[start : start + size])

    @classmethod
    def _stack(cls, estimators: Sequence[Self]) -> Stack:
        """A stack with one member for each estimator."""
        return Stack([estimator.seed_ for estimator in estimators], estimators[0].device)

    def _keep_history(self, history: History, member: int) -> None:
        self.history_, self.history_steps_ = history.of(member), history.steps

    def _require_finite(self, network: FrozenMLP) -> FrozenMLP:
        if not network.is_finite():
            raise InputError(f"{type(self).__name__} diverged. Lower its learning_rate.")
        return network


def require_widths(setting: str, widths: Any) -> None:
    """Refuse a setting that is not a list of layer widths."""
    if not isinstance(widths, list | tuple):
        raise InputError(f"{setting} must be a list of layer widths, not {widths!r}.")
    for width in widths:
        require_number(f"each of {setting}", width, 1, whole=True)
