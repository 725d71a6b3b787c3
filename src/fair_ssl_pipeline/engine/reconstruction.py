"""An autoencoder's error, fused with the decoder's last layer.

The reconstruction is as wide as the table, so every pass over it costs more than a whole hidden
layer. Autograd would make a dozen passes and as many copies; this makes five, on two buffers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fair_ssl_pipeline.engine.layers import MLP
from fair_ssl_pipeline.engine.stack import Stack

_PADDING_LOGIT = -200.0  # Its sigmoid is exactly 0, as the padding of a batch is.


class ReconstructionError:
    """The mean of (sigmoid(decoder(code)) − x)² over each member's own features."""

    def __init__(self, stack: Stack, widths: Sequence[int]) -> None:
        self.widths = stack.tensor(widths)
        self.padding = stack.tensor(
            [
                np.where(np.arange(max(widths)) < width, 0, _PADDING_LOGIT)[:, None]
                for width in widths
            ]
        )

    def __call__(self, decoder: MLP, code: Tensor, x: Tensor) -> Tensor:
        """Return (members,), from a (members, rows, units) code and the batch that it encodes."""
        h = decoder.hidden(code).mT
        weight, bias = decoder.last.folded(h)
        # A row of ones takes the bias into the matrix product.
        inputs = torch.cat([h, torch.ones_like(h[:, :1])], dim=1)
        affine = torch.cat([weight, bias + self.padding], dim=2)
        return _SquaredError.apply(inputs, affine, x) / (self.widths * x.shape[1])


class _SquaredError(torch.autograd.Function):
    """Σ (sigmoid(inputsᵀ affineᵀ) − x)² for each member."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, affine: Tensor, x: Tensor) -> Tensor:
        rebuilt = torch.bmm(inputs.mT, affine.mT).sigmoid_()
        error = rebuilt - x
        total = torch.linalg.vector_norm(error, dim=2).square_().sum(1)
        slope = torch.ops.aten.sigmoid_backward.grad_input(error, rebuilt, grad_input=error)
        ctx.save_for_backward(inputs, affine, slope)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        inputs, affine, slope = ctx.saved_tensors
        scale = 2 * gradient[:, None, None]
        return (affine.mT @ slope.mT).mul_(scale), (inputs @ slope).mul_(scale).mT, None
