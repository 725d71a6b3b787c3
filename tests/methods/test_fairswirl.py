import numpy as np
import pytest
import torch
from problems import refuses
from sklearn.base import clone
from small_tables import biased_table, figures, keep_first

from fair_ssl_pipeline import FairSwiRL, TableEncoder, fit_many
from fair_ssl_pipeline.engine import stack
from fair_ssl_pipeline.engine.layers import cross_entropy
from fair_ssl_pipeline.engine.stack import Stack
from fair_ssl_pipeline.methods.fairswirl import FairSwiRLNetwork, FairSwiRLSettings, equalise_shares

UNFAIR = {"w_fair": 0, "w_mean": 0, "w_teacher": 0}


def few_labels(rows=1200, **options):
    X, y, s = biased_table(rows, **options)
    return X, keep_first(y, 150), s


def test_dropout_reaches_the_decoders_code_but_not_its_group():
    settings = FairSwiRLSettings(z=2, dropout=0.5, batch_size=32)
    network = FairSwiRLNetwork(Stack([0], "cpu"), [settings], [4], 32, n_classes=2, n_groups=2)

    def repeats(z_and_s):
        first, second = (network.decoder(torch.tensor([[z_and_s] * 32])) for _ in range(2))
        return torch.equal(first, second)

    assert repeats([0.0, 0.0, 1.0, 0.0])
    assert not repeats([1.0, 1.0, 1.0, 0.0])


def test_the_adversarys_gradient_reaches_the_encoder_reversed():
    settings = FairSwiRLSettings(w_rec=0, w_cla=0, w_teacher=0, w_mean=0, w_fair=1, batch_size=32)
    network = FairSwiRLNetwork(Stack([0], "cpu"), [settings], [4], 32, n_classes=2, n_groups=2)
    x = torch.rand(1, 32, 4, generator=torch.Generator().manual_seed(0))
    s = torch.eye(2)[(x[..., 0] > 0.5).long()]
    plain = cross_entropy(network.adversary(network.encoder(x)), s)
    ours = network({"x": x, "s": s, "y": s})["loss"]
    for part, sign in ((network.encoder, -1), (network.adversary, 1)):
        weight = part.layers[0].weight
        got, wanted = (
            torch.autograd.grad(loss, weight, retain_graph=True)[0] for loss in (ours, plain)
        )
        assert wanted.abs().max() > 1e-3
        torch.testing.assert_close(got, sign * wanted)


@pytest.mark.parametrize(("n_classes", "n_groups"), [(2, 2), (3, 3)])
def test_it_is_fair_and_useful_on_fresh_rows(n_classes, n_groups):
    shape = {"n_classes": n_classes, "n_groups": n_groups}
    models = [FairSwiRL(group_aware=True, random_state=0, **more) for more in ({}, UNFAIR)]
    fit_many(models, [few_labels(3000, **shape)] * 2)
    X, y, s = biased_table(6000, seed=1, **shape)
    fair, unfair = (figures(model.predict(X, s), y, s) for model in models)
    assert fair["sad"] < 0.08 < 0.25 < unfair["sad"]
    assert fair["mcc"] > 0.2


def test_each_head_decides_on_one_embedding():
    heads = ("RF", "knn", "lr", "svc", "nn")
    X, y, s = biased_table()
    models = [FairSwiRL(head=head, steps=150, random_state=0) for head in heads]
    for model in fit_many(models, [few_labels()] * len(heads)):
        assert figures(model.predict(X), y, s)["mcc"] > 0.2
        assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)
        assert model.transform(X) == pytest.approx(models[0].transform(X), abs=1e-3)
    assert [model.stores_rows_ for model in models] == [False, True, False, True, False]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_stacked_fit_is_the_solo_fit_and_a_seed_repeats(preset):
    X, y, s = few_labels(400)
    # Other rows and columns, so that the labeled batches of the two come at different steps.
    other = X[:250].drop(columns="town"), y[:250], s[:250]
    model = FairSwiRL(preset, steps=12, head="nn", random_state=0)
    solo, again = (clone(model).fit(X, y, s).transform(X) for _ in range(2))
    assert np.array_equal(solo, again)
    rival = clone(model).set_params(random_state=1, w_fair=1.0, learning_rate=0.02)
    fit_many([rival, model], [other, (X, y, s)])
    assert model.transform(X) == pytest.approx(solo, abs=2e-3)
    assert rival.fit(X, y, s).transform(X) != pytest.approx(solo, abs=0.1)


def test_a_diverged_member_is_named_and_the_others_finish():
    X, y, s = few_labels(300)
    wild, calm = (FairSwiRL(steps=20, learning_rate=rate, random_state=0) for rate in (1e30, 0.01))
    with refuses("diverged"):
        fit_many([wild, calm], [(X, y, s)] * 2)
    assert np.array_equal(calm.predict(X), clone(calm).fit(X, y, s).predict(X))
    with pytest.raises(ValueError, match="not fitted"):
        wild.predict(X)


def test_a_stack_too_large_for_memory_is_split(monkeypatch):
    sizes, whole = [], FairSwiRL._train

    def cramped(estimators, samples):
        sizes.append(len(estimators))
        if len(estimators) > 2:
            raise torch.OutOfMemoryError
        whole(estimators, samples)

    monkeypatch.setattr(FairSwiRL, "_train", cramped)
    X, y, s = few_labels(300)
    models = [FairSwiRL(steps=5, head="nn", w_teacher=0, random_state=seed) for seed in range(5)]
    assert all(len(model.predict(X)) == 300 for model in fit_many(models, [(X, y, s)] * 5))
    assert sizes == [5, 2, 3, 1, 2]


@pytest.mark.parametrize(
    ("members", "tables", "expected"),
    [(5, 5, [5]), (3, 5, [3, 2]), (5, 2.5, [2, 2, 1]), (5, 0.5, [1] * 5)],
)
def test_a_stack_keeps_within_its_members_and_its_data(monkeypatch, members, tables, expected):
    X, y, s = few_labels(300)
    sizes, cells = [], TableEncoder().fit_transform(X).size
    monkeypatch.setitem(stack._MAX_MEMBERS, "cpu", members)
    monkeypatch.setitem(stack._MAX_CELLS, "cpu", int(tables * cells))
    monkeypatch.setattr(FairSwiRL, "_train", lambda estimators, _: sizes.append(len(estimators)))
    fit_many([FairSwiRL(device="cpu") for _ in range(5)], [(X, y, s)] * 5)
    assert sizes == expected


def test_without_unlabeled_rows_the_network_never_sees_their_groups():
    X, y, s = few_labels(400)
    flipped = np.where(np.isnan(y), 1 - s, s)
    for use_unlabeled in (False, True):
        model = FairSwiRL(steps=10, use_unlabeled=use_unlabeled, head="nn", random_state=0)
        first, second = (model.fit(X, y, groups).transform(X) for groups in (s, flipped))
        assert np.array_equal(first, second) != use_unlabeled


def test_the_teacher_gives_every_group_the_same_shares():
    rng = np.random.default_rng(0)
    s = rng.integers(3, size=900)
    odds = np.exp(rng.normal(size=(900, 3)) + 2 * np.eye(3)[s])
    for proba, is_equal in (
        (odds / odds.sum(1, keepdims=True), False),
        (equalise_shares(odds, s, 3), True),
    ):
        shares = np.array([proba[s == group].mean(axis=0) for group in range(3)])
        assert (np.ptp(shares, axis=0).max() < 1e-3) == is_equal


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"preset": "papre"}, "unknown_choice"),
        ({"head": "tree"}, "unknown_choice"),
        ({"encoder": 8}, "not_layer_widths"),
        ({"w_fair": -1}, "out_of_range"),
        ({"steps": 0}, "out_of_range"),
    ],
)
def test_a_bad_setting_is_named(settings, code):
    with refuses(code) as caught:
        FairSwiRL(**settings).fit(*few_labels(200))
    assert next(iter(settings)) in str(caught.value)


def test_a_blank_group_is_refused_with_the_remedy():
    X, y, s = few_labels(200)
    with refuses("blank_groups", blanks=150) as caught:
        FairSwiRL().fit(X, y, keep_first(s, 50))
    assert "CGL(FairSwiRL())" in str(caught.value)
