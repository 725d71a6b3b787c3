"""The kernel statistics behind MFD, FairHSIC and VFAE. Leading axes are independent problems."""

from typing import Any

import torch
from torch import Tensor

_TINY = 1e-8  # keeps a divisor above 0


def mean_squared_distance(a: Tensor, b: Tensor) -> Tensor:
    """The kernel's width m, detached: (..., rows, units) twice -> (..., 1, 1)."""
    a, b = a.detach(), b.detach()
    squares = a.square().sum(-1).mean(-1) + b.square().sum(-1).mean(-1)
    return (squares - 2 * (a.mean(-2) * b.mean(-2)).sum(-1)).clamp_min(_TINY)[..., None, None]


def gram(x: Tensor, width: Tensor) -> Tensor:
    """exp(−d² / 2m) between all rows: (..., rows, units) -> (..., rows, rows)."""
    return _Gram.apply(x * width.rsqrt())


def mmd(a: Tensor, a_weight: Tensor, b: Tensor, b_weight: Tensor, width: Tensor) -> Tensor:
    """Squared MMD between the weighted rows of a and of b, for several weightings at once.

    a and b are (..., rows, units), their weights (..., rows, sets), and the result (..., sets).
    A set that is empty on either side gives 0. The weights get no gradient.
    """
    a_total, b_total = a_weight.sum(-2, keepdim=True), b_weight.sum(-2, keepdim=True)
    shares = [a_weight / a_total.clamp_min(_TINY), -b_weight / b_total.clamp_min(_TINY)]
    contrast = torch.cat(shares, -2) * (a_total * b_total > 0)
    return _QuadraticForm.apply(torch.cat([a, b], -2) * width.rsqrt(), contrast)


def _gaussian(x: Tensor) -> Tensor:
    half = torch.linalg.vecdot(x, x)[..., None] / 2
    return (x @ x.mT).sub_(half).sub_(half.mT).exp_()


def _kernel_gradient(x: Tensor, weighted: Tensor) -> Tensor:
    """Σ_j weighted[i, j] (x_j − x_i): the gradient of a weighted sum of the kernel."""
    return (weighted @ x).addcmul_(x, weighted.sum(-1, keepdim=True), value=-1)


# Written out, these gradients work in place and use the kernel's symmetry. Autograd's would
# allocate four more matrices a step, which takes longer than the arithmetic.
class _Gram(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        kernel = _gaussian(x)
        context.save_for_backward(x, kernel)
        return kernel

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        x, kernel = context.saved_tensors
        return _kernel_gradient(x, (gradient + gradient.mT).mul_(kernel))


class _QuadraticForm(torch.autograd.Function):
    """cᵀKc for each column c of `contrast`."""

    @staticmethod
    def forward(context: Any, x: Tensor, contrast: Tensor) -> Tensor:
        kernel = _gaussian(x)
        context.save_for_backward(x, kernel, contrast)
        return (kernel @ contrast * contrast).sum(-2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        x, kernel, contrast = context.saved_tensors
        pairs = (contrast * (2 * gradient[..., None, :])) @ contrast.mT
        return _kernel_gradient(x, pairs.mul_(kernel)), None


def hsic(K: Tensor, L: Tensor) -> Tensor:
    """Unbiased HSIC (Song et al., 2012) from two Gram matrices of four rows or more."""
    n = K.shape[-1]
    L = L * (1 - torch.eye(n, device=L.device))
    sums = L.sum(-1, keepdim=True)
    # Every term of the estimator is linear in K, so the gradient needs one product with it.
    centred = L + sums.sum(-2, keepdim=True) / ((n - 1) * (n - 2)) - 2 * sums / (n - 2)
    centred.diagonal(dim1=-2, dim2=-1).zero_()
    return (K * centred).sum((-2, -1)) / (n * (n - 3))


def fourier_mmd(x: Tensor, groups: Tensor, frequencies: Tensor, phases: Tensor) -> Tensor:
    """Mean squared MMD over the pairs of groups present, from random Fourier features.

    x is (..., rows, units), groups one-hot (..., rows, groups), frequencies (..., units, D) and
    phases (..., 1, D).
    """
    features = (x @ frequencies + phases).cos()
    sizes = groups.sum(-2)[..., None]
    means, present = groups.mT @ features / sizes.clamp_min(1), sizes > 0
    count = present.sum(-2, keepdim=True)
    # The squared distances of all pairs add up to `count` times those from the centre.
    scatter = ((means - means.sum(-2, keepdim=True) / count) * present).square()
    return (2 * scatter / (count - 1).clamp_min(1)).sum((-2, -1)) * 2 / phases.shape[-1]
