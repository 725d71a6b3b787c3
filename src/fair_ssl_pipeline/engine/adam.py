"""Adam on one flat buffer, with a learning rate for each member."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_BETA2 = 0.999
_EPSILON = 1e-8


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
