"""The kernel statistics against slow sums over their definitions."""

from itertools import combinations, permutations

import numpy as np
import pytest
import torch

from fair_ssl_pipeline import MFD, FairHSIC
from fair_ssl_pipeline.methods.neural.kernels import fourier_mmd, gram, hsic, mmd
from fair_ssl_pipeline.methods.neural.vfae import gaussian_kl


def kernel(a, b, width):
    return np.exp(-((a - b) ** 2).sum() / (2 * width))


def mean_distance(a, b):
    return np.mean([((u - v) ** 2).sum() for u in a for v in b])


def slow_mmd(a, b, width):
    def mean(first, second):
        return np.mean([kernel(u, v, width) for u in first for v in second])

    return mean(a, a) + mean(b, b) - 2 * mean(a, b)


def slow_hsic(a, b, a_width, b_width):
    """The U-statistic: a mean over every four different rows."""
    K = [[kernel(u, v, a_width) for v in a] for u in a]
    L = [[kernel(u, v, b_width) for v in b] for u in b]
    fours = permutations(range(len(a)), 4)
    return np.mean([K[i][j] * (L[i][j] + L[q][r] - 2 * L[i][q]) for i, j, q, r in fours])


def blocks(**columns):
    """(classes, rows, width) arrays as one member's batch."""
    return {name: torch.tensor(values)[None] for name, values in columns.items()}


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_in_mmd_counts_as_copies_of_the_row(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(6, 3)), rng.normal(1, size=(5, 3))
    a_copies, b_copies = rng.integers(1, 4, (6, 1)), rng.integers(0, 4, (5, 1))
    found = mmd(*map(torch.tensor, (a, a_copies * 1.0, b, b_copies * 1.0, 2.5)))
    expected = slow_mmd(a.repeat(a_copies[:, 0], 0), b.repeat(b_copies[:, 0], 0), 2.5)
    assert found.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_hsic_is_the_u_statistic(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 7, 3))
    width = torch.tensor(4.0)
    found = hsic(gram(torch.tensor(a), width), gram(torch.tensor(a + b), width))
    assert found.item() == pytest.approx(slow_hsic(a, a + b, 4, 4))


def test_mfd_sums_over_classes_and_the_groups_present():
    teacher, h = np.random.default_rng(0).normal(size=(2, 2, 6, 4))
    s = np.array([[0, 0, 1, 1, 2, 2], [0, 0, 0, 2, 2, 2]])
    width = mean_distance(np.vstack(teacher), np.vstack(h))
    cells = [(c, g) for c in range(2) for g in set(s[c])]
    expected = sum(slow_mmd(teacher[c], h[c][s[c] == g], width) for c, g in cells) / 2
    batch = blocks(teacher=teacher, group=np.eye(3)[s], weight=np.ones((2, 6, 1)))
    assert MFD._penalty(torch.tensor(h)[None], batch).item() == pytest.approx(expected)


def test_fairhsic_sums_the_hsic_of_each_class():
    h = np.random.default_rng(0).normal(size=(2, 7, 4))
    groups = np.eye(3)[[[0, 0, 1, 1, 2, 2, 0], [0, 1, 0, 1, 1, 1, 1]]]
    unit = h / np.linalg.norm(h, axis=-1, keepdims=True)
    expected = sum(
        slow_hsic(a, b, mean_distance(a, a), mean_distance(b, b))
        for a, b in zip(unit, groups, strict=True)
    )
    batch = blocks(group=groups, weight=np.ones((2, 7, 1)))
    assert FairHSIC._penalty(torch.tensor(h)[None], batch).item() == pytest.approx(expected)


def test_fairhsic_penalises_the_group_and_not_the_weights():
    rng = np.random.default_rng(0)
    s, heavy = rng.integers(2, size=(2, 1, 600))
    batch = blocks(group=np.eye(2)[s], weight=0.1 + 1.8 * heavy[..., None])

    def penalty(revealed):
        return FairHSIC._penalty(torch.tensor(np.eye(2)[revealed])[None], batch).item()

    assert abs(penalty(heavy)) < 0.02 * penalty(s)


def test_fourier_features_approach_the_mean_mmd_of_the_pairs():
    rng = np.random.default_rng(0)
    s = np.repeat([0, 1, 3], [10, 20, 15])
    x = rng.normal(size=(45, 2)) + s[:, None] / 2
    features = rng.normal(size=(2, 20_000)), rng.uniform(0, 2 * np.pi, (1, 20_000))
    found = fourier_mmd(*map(torch.tensor, (x, np.eye(4)[s], *features)))
    expected = np.mean([slow_mmd(x[s == a], x[s == b], 1) for a, b in combinations(set(s), 2)])
    assert found.item() == pytest.approx(expected, rel=0.03)


def test_gaussian_kl_agrees_with_torch():
    mean, log_variance, prior_mean, prior_log_variance = parts = torch.tensor(
        np.random.default_rng(0).normal(size=(4, 5, 3))
    )
    expected = torch.distributions.kl_divergence(
        torch.distributions.Normal(mean, (log_variance / 2).exp()),
        torch.distributions.Normal(prior_mean, (prior_log_variance / 2).exp()),
    )
    torch.testing.assert_close(gaussian_kl(*parts), expected.sum(-1))


def test_the_written_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    a, b = (torch.tensor(rng.normal(size=(2, rows, 3)), requires_grad=True) for rows in (5, 4))
    a_weight, b_weight = (torch.tensor(rng.random((2, rows, 2))) for rows in (5, 4))
    width = torch.tensor(2.5, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda a: gram(a, width), a)
    assert torch.autograd.gradcheck(lambda a, b: mmd(a, a_weight, b, b_weight, width), (a, b))
