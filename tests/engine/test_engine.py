"""The engine's three promises, and the parts that they rest on."""

import numpy as np
import pytest
import torch
from problems import refuses
from torch import nn

from fair_ssl_pipeline.engine import plans
from fair_ssl_pipeline.engine.layers import MLP, cross_entropy
from fair_ssl_pipeline.engine.loop import train
from fair_ssl_pipeline.engine.reconstruction import ReconstructionError
from fair_ssl_pipeline.engine.stack import Stack, pick_device

BATCH, STEPS = 16, 30


class Classify(nn.Module):
    def __init__(self, mlp):
        super().__init__()
        self.mlp = mlp

    def forward(self, batch):
        return {"loss": cross_entropy(self.mlp(batch["x"]), batch["y"])}


def table(seed, rows=80, width=5):
    x = np.random.default_rng(seed).normal(size=(rows, width)).astype("f4")
    return {"x": x, "y": np.eye(2, dtype="f4")[(x[:, 0] > x[:, 1]).astype(int)]}


def plan(data, seed):
    return plans.shuffled(np.arange(len(data["x"])), BATCH, np.random.default_rng(seed))


def fit(members, dropout=0.2):
    """Train (seed, data, learning rate) members together; return each one's outputs."""
    seeds, data, rates = zip(*members, strict=True)
    stack = Stack(seeds, "cpu")
    widths = [[each["x"].shape[1] for each in data], 8, 6, 2]
    mlp = MLP(stack, widths, norm="learned", dropout=dropout, rows=BATCH)
    train(
        stack, Classify(mlp), data, list(map(plan, data, seeds)), steps=STEPS, learning_rates=rates
    )
    return [mlp.freeze(member, each["x"])(each["x"]) for member, each in enumerate(data)]


def plain_fit(seed, data, rate):
    """The same start and batches, with torch.nn and stock Adam."""
    start = MLP(Stack([seed], "cpu"), [5, 8, 6, 2], norm="learned")
    blocks = []
    for layer in start.layers:
        linear = nn.Linear(*layer.weight.shape[:0:-1], bias=not layer.norm)
        linear.weight.data = layer.weight[0].detach().clone()
        blocks.append(linear)
        if layer.norm:
            blocks += [nn.BatchNorm1d(linear.out_features), nn.ReLU()]
        else:
            linear.bias.data = layer.bias[0, :, 0].detach().clone()
    network = nn.Sequential(*blocks)
    adam = torch.optim.Adam(network.parameters(), rate)
    x, y = torch.from_numpy(data["x"]), torch.from_numpy(data["y"])
    for rows in plan(data, seed)(STEPS):
        adam.zero_grad()
        nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
        adam.step()
    return network(x).detach().numpy()


def test_a_stack_of_one_matches_plain_torch():
    (ours,) = fit([(0, table(0), 0.01)], dropout=0)
    assert ours == pytest.approx(plain_fit(0, table(0), 0.01), abs=1e-4)
    assert ours != pytest.approx(plain_fit(0, table(0), 0.0105), abs=1e-2)


def test_a_member_matches_its_solo_fit():
    members = [(0, table(0), 0.01), (1, table(1, 50, 3), 0.003), (2, table(2, 120, 9), 0.03)]
    for member, stacked in zip(members, fit(members), strict=True):
        assert stacked == pytest.approx(fit([member])[0], abs=1e-4)
    assert fit(members)[0] != pytest.approx(fit([(9, table(0), 0.01)])[0], abs=1e-2)


def test_a_nan_member_harms_no_other():
    poisoned = table(1) | {"x": np.full((80, 5), np.nan, "f4")}
    first, middle, last = fit([(0, table(0), 0.01), (1, poisoned, 0.01), (2, table(2), 0.01)])
    healthy = fit([(seed, table(seed), 0.01) for seed in range(3)])
    assert np.isnan(middle).all()
    assert np.array_equal(first, healthy[0])
    assert np.array_equal(last, healthy[2])


@pytest.mark.parametrize("norm", [None, "learned"])
def test_the_fused_reconstruction_matches_autograd_and_ignores_padding(norm):
    stack, widths = Stack([0, 1], "cpu"), [20, 7]
    decoder = MLP(stack, [3, 4, widths], norm_output=norm)
    code = torch.randn(2, BATCH, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    x = stack.tensor([np.random.default_rng(0).random((BATCH, width)) for width in widths])
    errors = (decoder(code).sigmoid() - x).square()
    plain = torch.stack([errors[member, :, :width].mean() for member, width in enumerate(widths)])
    fused = ReconstructionError(stack, widths)(decoder, code, x)
    torch.testing.assert_close(fused, plain)
    assert not torch.allclose(fused, errors.mean((1, 2)))
    weights, inputs = torch.tensor([1.0, 3.0]), [code, *decoder.parameters()]
    ours, theirs = (torch.autograd.grad(loss @ weights, inputs) for loss in (fused, plain))
    torch.testing.assert_close(ours, theirs)


def test_dropout_can_reach_the_output_layer_and_its_frozen_batch_norm():
    X = np.random.default_rng(0).normal(3, 1, (400, 6)).astype("f4")
    x = torch.from_numpy(X)[None]
    for drops in (False, True):
        settings = {"norm_output": "unit", "dropout": 0.5, "rows": 400, "drops_output": drops}
        mlp = MLP(Stack([0], "cpu"), [6, 2], **settings)
        assert torch.equal(mlp(x), mlp(x)) != drops
        # Dropout at a half adds E[x²] = 10 to each input's variance of 1.
        assert mlp.freeze(0, X)(X).var(axis=0) == pytest.approx(
            [1 / 11 if drops else 1] * 2, rel=0.2
        )


@pytest.mark.parametrize("seed", range(10))
def test_plans_cover_their_rows_evenly(seed):
    rng = np.random.default_rng(seed)
    rows, batch = rng.integers(3, 40, 2)
    drawn = plans.shuffled(np.arange(rows), batch, rng)
    assert np.ptp(np.bincount(np.vstack([drawn(rows), drawn(3)]).ravel())) <= 1
    cells = np.repeat([0, 2, 5], [1, rows, 100])
    for step in cells[plans.balanced(cells, batch, rng)(5)]:
        assert np.ptp([(step == cell).sum() for cell in (0, 2, 5)]) <= 1


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("gpu", "unknown_device"),
        ("cuda:99", "gpu_missing"),
        ("meta", "unknown_choice"),
        (None, "unknown_device"),
    ],
)
def test_a_device_that_cannot_be_used_is_refused(name, code):
    with refuses(code):
        pick_device(name)
