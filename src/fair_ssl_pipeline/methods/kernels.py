"""The kernel statistics behind MFD, FairHSIC and VFAE. Leading axes are independent problems."""

import torch
from torch import Tensor

_TINY = 1e-8


def mean_squared_distance(a: Tensor, b: Tensor) -> Tensor:
    """The kernel's width m, detached: (..., rows, units) twice -> (..., 1, 1)."""
    a, b = a.detach(), b.detach()
    squares = a.square().sum(-1).mean(-1) + b.square().sum(-1).mean(-1)
    return (squares - 2 * (a.mean(-2) * b.mean(-2)).sum(-1)).clamp_min(_TINY)[..., None, None]


def gram(x: Tensor, width: Tensor) -> Tensor:
    """exp(−d² / 2m) between all rows: (..., rows, units) -> (..., rows, rows)."""
    x = x * width.rsqrt()
    half = x.square().sum(-1, keepdim=True) / -2
    # Two more columns fold the norms into the product, which spares two passes over the matrix.
    one = torch.ones_like(half)
    return (torch.cat([x, half, one], -1) @ torch.cat([x, one, half], -1).mT).exp()


def mmd(a: Tensor, a_weight: Tensor, b: Tensor, b_weight: Tensor, width: Tensor) -> Tensor:
    """Squared MMD between the weighted rows of a and of b, for several weightings at once.

    a and b are (..., rows, units), their weights (..., rows, sets), and the result (..., sets).
    A set that is empty on either side gives 0.
    """
    a_total, b_total = a_weight.sum(-2, keepdim=True), b_weight.sum(-2, keepdim=True)
    shares = [a_weight / a_total.clamp_min(_TINY), -b_weight / b_total.clamp_min(_TINY)]
    contrast = torch.cat(shares, -2) * (a_total * b_total > 0)
    return (gram(torch.cat([a, b], -2), width) @ contrast * contrast).sum(-2)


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
