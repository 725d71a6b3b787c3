"""Stacked layers. Tensors go in and come out as (members, rows, features).

Inside an MLP they are (members, features, rows): the layers are a few units wide, and with rows
last the CPU's vector units stay full in batch norm, softmax and the matrix products.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, cast

import numpy as np
import torch
from torch import Tensor, nn

from fair_ssl_pipeline.engine.frozen import FrozenMLP
from fair_ssl_pipeline.engine.stack import Stack

Width = int | Sequence[int]  # one for all members, or one for each
Norm = Literal["learned", "unit"] | None  # batch norm with its own gain and shift, or without

NORM_EPSILON = 1e-5
_NOISE_BATCHES = 31  # a prime, so that the noise seldom cycles in step with an epoch
_NORM_ROWS = 20_000  # enough for a frozen batch norm's statistics; more only cost time
_WIDE_UNITS = 16  # A layer with more fills the vector units without putting rows last.


class Noise(nn.Module):
    """Seeded noise of the shape (members, rows, width), a different batch on each call.

    The batches are drawn once and then cycle. Rows are shuffled, so each still meets ever new
    noise, and a step needs no generator call for each member.
    `draw(generator, shape)` defaults to the standard normal.
    """

    def __init__(
        self,
        stack: Stack,
        rows: int,
        width: Width,
        draw: Callable[[np.random.Generator, tuple[int, ...]], np.ndarray] = (
            np.random.Generator.standard_normal
        ),
        *,
        rows_last: bool = True,
    ) -> None:
        super().__init__()
        members = zip(stack.generators(), stack.each(width), strict=True)
        bank = stack.tensor([draw(rng, (_NOISE_BATCHES, rows, size)) for rng, size in members])
        self.rows_last = rows_last
        self.bank = (bank.mT if rows_last else bank).transpose(0, 1).contiguous()
        self.position = torch.zeros(1, dtype=torch.long, device=stack.device)

    def forward(self) -> Tensor:
        position = self.position.add_(1).remainder_(_NOISE_BATCHES)
        # A view is free, but needs the position in Python, which a CUDA graph cannot record.
        noise = self.bank[position][0] if position.is_cuda else self.bank[int(position)]
        return noise.mT if self.rows_last else noise

    def repeated(self, member: int, shape: tuple[int, ...]) -> np.ndarray:
        """One member's noise for so many rows, and of that width."""
        bank = (self.bank.mT if self.rows_last else self.bank)[:, member, :, : shape[1]]
        return np.resize(bank.cpu().numpy(), shape)


class Layer(nn.Module):
    """A linear layer and its batch norm. Weights start as `torch.nn.Linear`'s do."""

    def __init__(self, stack: Stack, inputs: Width, outputs: Width, norm: Norm) -> None:
        super().__init__()
        self.norm = norm
        self.shapes = list(zip(stack.each(outputs), stack.each(inputs), strict=True))
        drawn = [
            rng.uniform(-1, 1, (fan_out, fan_in + 1)) / np.sqrt(fan_in)
            for rng, (fan_out, fan_in) in zip(stack.generators(), self.shapes, strict=True)
        ]
        self.weight = nn.Parameter(stack.tensor([values[:, 1:] for values in drawn]))
        self.bias = stack.tensor([values[:, :1] for values in drawn])
        self.gain = torch.ones_like(self.bias).flatten()
        if norm:  # The norm would cancel a bias before it, so `bias` is the norm's own shift.
            self.bias = torch.zeros_like(self.gain)
        if norm == "learned":
            self.gain = nn.Parameter(self.gain)
        if norm != "unit":
            self.bias = nn.Parameter(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        """(members, inputs, rows) -> (members, outputs, rows)."""
        if not self.norm:
            return torch.baddbmm(self.bias, self.weight, x)
        x = torch.bmm(self.weight, x)
        # Batch norm, with a channel for each unit of each member so that no statistic crosses
        # members. With a group for each channel, `group_norm` computes that twice as fast.
        channels = x.view(1, -1, x.shape[-1])
        normed = torch.group_norm(channels, len(self.gain), self.gain, self.bias, NORM_EPSILON)
        return normed.view(x.shape)

    def folded(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias that do what `forward` does to this (members, inputs, rows) batch."""
        if not self.norm:
            return self.weight, self.bias
        mean = x.mean(2, keepdim=True)
        covariance = (x - mean) @ (x - mean).mT / x.shape[2]
        variance = (self.weight @ covariance * self.weight).sum(2, keepdim=True).clamp_min(0)
        weight = self.weight * self.gain.view_as(variance) * (variance + NORM_EPSILON).rsqrt()
        return weight, self.bias.view_as(variance) - weight @ mean

    def freeze(self, member: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a member's weight and bias, with the norm's statistics taken from the rows x."""

        def own(parameter: Tensor) -> np.ndarray:
            values = parameter.detach().view(*self.weight.shape[:2], -1)[member, :outputs]
            return values.cpu().numpy().astype(float)

        outputs, inputs = self.shapes[member]
        weight, bias = own(self.weight)[:, :inputs].T, own(self.bias)[:, 0]
        if not self.norm:
            return weight, bias
        raw = x @ weight
        scale = own(self.gain)[:, 0] / np.sqrt(raw.var(axis=0) + NORM_EPSILON)
        return weight * scale, bias - raw.mean(axis=0) * scale


class MLP(nn.Module):
    """Hidden blocks of [dropout,] linear, [batch norm,] ReLU, then a linear output.

    `widths` runs from the inputs to the outputs. `norm` is for the hidden blocks.
    Dropout needs the number of `rows` in a batch, and leaves the last `spared` inputs alone.
    With `drops_output` it comes before the output layer too, and a frozen batch norm keeps the
    statistics that it had under dropout, as a running average would.
    `pace` multiplies the learning rate.
    """

    def __init__(
        self,
        stack: Stack,
        widths: Sequence[Width],
        *,
        norm: Norm = None,
        norm_output: Norm = None,
        dropout: float = 0.0,
        rows: int = 0,
        spared: int = 0,
        drops_output: bool = False,
        pace: float = 1.0,
    ) -> None:
        super().__init__()
        *hidden, last = pairwise(widths)
        self.pace = pace
        self._blocks = [Layer(stack, *sizes, norm) for sizes in hidden]
        self.layers = nn.ModuleList([*self._blocks, Layer(stack, *last, norm_output)])

        self.masks = [
            _masks(stack, rows, inputs, dropout, 0 if depth else spared) if dropout else None
            for depth, inputs in enumerate(widths[: len(hidden) + drops_output])
        ]
        self._drops_output = bool(dropout) and drops_output
        self._wide_output = _is_wide(widths[-1]) and not norm_output

    @property
    def last(self) -> Layer:
        """The output layer."""
        return cast(Layer, self.layers[len(self._blocks)])

    def forward(self, x: Tensor) -> Tensor:
        """(members, rows, inputs) -> (members, rows, outputs)."""
        return self.output(self.hidden(x))

    def hidden(self, x: Tensor) -> Tensor:
        """(members, rows, inputs) -> what the output layer gets, (members, rows, units)."""
        x = x.mT
        for block, mask in zip(self._blocks, self.masks, strict=False):
            x = block.forward(_dropped(x, mask)).relu()
        return _dropped(x, self.masks[-1] if self._drops_output else None).mT

    def output(self, h: Tensor) -> Tensor:
        """The last hidden layer -> (members, rows, outputs)."""
        last = self.last
        if self._wide_output:  # Stored row by row, as the batch that it reconstructs is.
            return torch.baddbmm(last.bias.mT, h, last.weight.mT)
        return last.forward(h.mT).mT

    def skip(self) -> None:
        """Sit a step out. Later dropout masks are then the same as if it had run."""
        for mask in filter(None, self.masks):
            mask.forward()

    def freeze(self, member: int, X: np.ndarray) -> FrozenMLP:
        """Return one member as plain arrays. Batch norm takes its statistics from the rows X."""
        x = X[:: len(X) // _NORM_ROWS + 1].astype(float)
        frozen = FrozenMLP([], [])
        with np.errstate(all="ignore"):  # A diverged member is reported by `is_finite`.
            for depth, layer in enumerate((*self._blocks, self.last)):
                if self._drops_output and (mask := self.masks[depth]):
                    x = x * mask.repeated(member, x.shape)
                weight, bias = layer.freeze(member, x)
                frozen.weights.append(weight)
                frozen.biases.append(bias)
                x = np.maximum(x @ weight + bias, 0)
        return frozen


def _dropped(x: Tensor, mask: Noise | None) -> Tensor:
    return x if mask is None else x * mask.forward().mT


def _masks(stack: Stack, rows: int, width: Width, dropout: float, spared: int) -> Noise:
    def draw(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        mask = (rng.random(shape, dtype=np.float32) >= dropout) / np.float32(1 - dropout)
        mask[..., shape[-1] - spared :] = 1
        return mask

    # A wide input is a gathered batch, stored row by row; its mask is stored likewise.
    return Noise(stack, rows, width, draw, rows_last=not _is_wide(width))


def _is_wide(width: Width) -> bool:
    return int(np.max(width)) > _WIDE_UNITS


def reverse_gradient(x: Tensor) -> Tensor:
    """Return x unchanged, and send its gradient back with the opposite sign."""
    return x.detach().mul(2).sub(x)


def log_softmax(logits: Tensor) -> Tensor:
    """Log-probabilities over the last axis, computed with rows last for speed."""
    return logits.mT.log_softmax(1).mT


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    """Mean over rows, (members,). Scale a row of the one-hot target to weigh it; zeros skip it."""
    return -(logits.mT.log_softmax(1) * target.mT).sum((1, 2)) / total(target)


def total(weights: Tensor) -> Tensor:
    """Each member's sum of weights, kept above 0 so that an empty subset adds 0 to a loss."""
    return weights.sum(tuple(range(1, weights.ndim))).clamp_min(1e-8)
