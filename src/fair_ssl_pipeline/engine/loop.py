"""The one training loop, with its optimiser and its replay as a CUDA graph."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from fair_ssl_pipeline.engine.plans import Plan
from fair_ssl_pipeline.engine.stack import Stack, Tables
from fair_ssl_pipeline.errors import warn

GRAPH_VARIABLE = "FAIR_SSL_CUDA_GRAPH"  # At 0, a step on a GPU is not replayed as a CUDA graph.
_BETA2, _EPSILON = 0.999, 1e-8  # Adam's defaults in PyTorch
_WARM_UP_STEPS = 3  # cuBLAS and autograd allocate on first use, which a capture forbids.
_CURVE_POINTS = 50  # of a loss curve: enough to plot, and few enough to store with the model
_PLANNED_STEPS = 250  # The most batches drawn at once, which bounds the memory for their indexes.
_QUIET_SECONDS = 3  # A shorter fit shows no progress bar.


class StackedAdam:
    """`torch.optim.Adam`'s update, which is elementwise and so keeps the members apart.

    The parameters become views of one buffer, so a step is a handful of operations whatever the
    number of layers. A module's `pace` attribute multiplies the rate of its parameters.
    """

    def __init__(self, network: nn.Module, rates: Tensor, beta1: float) -> None:
        paces: dict[int, float] = {
            id(parameter): vars(module)["pace"]
            for module in network.modules()
            if "pace" in vars(module)
            for parameter in module.parameters()
        }
        self.parameters = list(network.parameters())
        self.beta1 = beta1
        self.values = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        sizes = [parameter.numel() for parameter in self.parameters]
        for parameter, view in zip(self.parameters, self.values.split(sizes), strict=True):
            parameter.data = view.view_as(parameter)
        self.rates = torch.cat(
            [
                rates.repeat_interleave(size // len(rates)) * paces.get(id(parameter), 1.0)
                for parameter, size in zip(self.parameters, sizes, strict=True)
            ]
        )
        self.gradient, self.mean, self.square = self.values.new_zeros(3, len(self.values))

    def schedule(self, factors: Tensor) -> Tensor:
        """Fold Adam's bias corrections into each step's rate factor: (steps,) -> (steps, 2)."""
        step = torch.arange(1, len(factors) + 1, dtype=torch.float64)
        root = (1 - _BETA2**step).sqrt()
        sizes = factors * root / (1 - self.beta1**step)
        return torch.stack([sizes, _EPSILON * root], dim=1).to(self.values)

    def step(self, gradients: Sequence[Tensor], size: Tensor, epsilon: Tensor) -> None:
        """Update the parameters, with one row of `schedule`."""
        scratch = torch.cat([gradient.reshape(-1) for gradient in gradients], out=self.gradient)
        self.mean.lerp_(scratch, 1 - self.beta1)
        self.square.lerp_(scratch.square_(), 1 - _BETA2)
        torch.sqrt(self.square, out=scratch).add_(epsilon)
        torch.div(self.mean, scratch, out=scratch).mul_(size)
        self.values.addcmul_(scratch, self.rates, value=-1)


class GraphedStep:
    """A step that is replayed as one CUDA graph, in place of hundreds of small kernel launches.

    Its first calls run as usual. The step must keep its shapes, and keep all of its state in
    tensors that it updates in place. If it cannot be captured, as when it reads a value on the
    host, all calls run as usual.
    """

    def __init__(self, step: Callable[..., Tensor], device: torch.device | None = None) -> None:
        self.step, self.calls, self.has_failed = step, 0, False
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)

    def __call__(self, *inputs: Tensor) -> Tensor:
        # Synchronising, capturing and replaying all act on the current device.
        with torch.cuda.device(self.stream.device):
            return self._call(inputs)

    def _call(self, inputs: tuple[Tensor, ...]) -> Tensor:
        self.calls += 1
        if self.has_failed:
            return self.step(*inputs)
        if self.calls <= _WARM_UP_STEPS:
            return self._on_own_stream(inputs)
        if self.calls == _WARM_UP_STEPS + 1:  # Recording runs nothing, so no update is repeated.
            self.inputs = [each.clone() for each in inputs]
            if not self._capture():
                return self.step(*inputs)
        for recorded, given in zip(self.inputs, inputs, strict=True):
            recorded.copy_(given)
        self.graph.replay()
        return self.output.clone()

    def _capture(self) -> bool:
        # A failed capture can leave its own stream as the current one.
        with torch.cuda.stream(torch.cuda.current_stream()):
            try:
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self.output = self.step(*self.inputs)
            except RuntimeError as error:
                self.has_failed = True
                warn(
                    "The training step cannot be captured as a CUDA graph, so it runs several "
                    "times slower: {cause}",
                    code="graph_capture_failed",
                    cause=str(error).partition("\n")[0],
                )
        return not self.has_failed

    def _on_own_stream(self, inputs: tuple[Tensor, ...]) -> Tensor:
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            output = self.step(*inputs)
        torch.cuda.synchronize()
        return output


@dataclass(frozen=True)
class History:
    """Each loss term's mean over the interval of training that ends at each of `steps`."""

    steps: np.ndarray  # (points,)
    terms: dict[str, np.ndarray]  # each (members, points)

    def of(self, member: int) -> dict[str, np.ndarray]:
        """One member's curves."""
        return {name: curves[member].copy() for name, curves in self.terms.items()}


def train(
    stack: Stack,
    network: nn.Module,
    data: Sequence[Mapping[str, np.ndarray]],
    plans: Sequence[Plan],
    *,
    steps: int,
    learning_rates: Sequence[float],
    beta1: float = 0.9,
    cosine: bool = False,
    name: str = "training",
) -> History:
    """Train every member of `network` in place, each on its own data, plan and learning rate.

    `network(batch)` returns named (members,) terms; "loss" is minimised and the others are only
    recorded. The batch holds each array of `data` as float32 (members, batch[, features]), and
    "step", the number of steps done. `cosine` lets the learning rate decay to 0.
    """
    tables = Tables(data, stack.device)
    adam = StackedAdam(network, stack.tensor(learning_rates), beta1)
    done = torch.arange(steps, dtype=torch.float64)
    factors = (1 + torch.cos(torch.pi * done / steps)) / 2 if cosine else torch.ones_like(done)
    clocks = torch.column_stack([done.to(adam.values), adam.schedule(factors)])
    names: list[str] = []

    def step(rows: Tensor, clock: Tensor) -> Tensor:
        """Update every member on its (batch,) rows, and return (terms, members)."""
        steps_done, size, epsilon = clock.unbind()
        terms = network({**tables.gather(rows), "step": steps_done})
        loss = terms["loss"].sum()
        adam.step(torch.autograd.grad(loss, adam.parameters, materialize_grads=True), size, epsilon)
        names[:] = terms
        return torch.stack([term.detach() for term in terms.values()])

    is_graphed = stack.device.type == "cuda" and os.environ.get(GRAPH_VARIABLE) != "0"
    run = GraphedStep(step, stack.device) if is_graphed else step
    interval = min(-(-steps // _CURVE_POINTS), _PLANNED_STEPS)
    ends = np.array([*range(interval, steps, interval), steps])
    curves = []
    bar = tqdm(total=steps, desc=name, unit="step", delay=_QUIET_SECONDS, leave=False, disable=None)
    with bar, _flushing_denormals(), torch.enable_grad():
        for start, end in zip([0, *ends[:-1]], ends, strict=True):
            planned = np.stack([plan(end - start) for plan in plans], axis=1)
            batches = torch.from_numpy(planned + tables.starts[:, None]).to(stack.device)
            curves.append(torch.stack(list(map(run, batches, clocks[start:end]))).mean(0))
            bar.update(end - start)
    return History(ends, dict(zip(names, torch.stack(curves, -1).cpu().numpy(), strict=True)))


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Adam's averages for a dead unit decay into denormal floats, which a CPU handles slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
