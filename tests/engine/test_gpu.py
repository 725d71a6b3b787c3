"""These need CUDA, and only torch, scikit-learn and pandas: `pytest --noconftest` runs them."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from small_tables import biased_table, figures, keep_first

from fair_ssl_pipeline import LBC, MFD, VFAE, FairHSIC, FairSwiRL
from fair_ssl_pipeline.engine.loop import GRAPH_VARIABLE

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SCORE = """
import pickle, sys, torch
assert not torch.cuda.is_available()
model, X = pickle.load(sys.stdin.buffer)
pickle.dump(model.predict(X), sys.stdout.buffer)
"""


def test_a_model_fitted_on_cuda_scores_without_it():
    X, y, s = biased_table()
    model = FairSwiRL(random_state=0).fit(X, keep_first(y, 200), s)
    assert model.device_ == "cuda"
    scored = subprocess.run(
        [sys.executable, "-c", SCORE],
        input=pickle.dumps((model, X)),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        check=True,
    )
    decisions = pickle.loads(scored.stdout)
    assert np.array_equal(decisions, model.predict(X))
    assert figures(decisions, y, s)["mcc"] > 0.2


def test_a_model_fitted_on_cuda_is_saved_without_pickle(tmp_path):
    pytest.importorskip("skops")
    from fair_ssl_pipeline.serving.saving import load_object, save_object

    X, y, s = biased_table()
    model = FairSwiRL(device="cuda", random_state=0).fit(X, keep_first(y, 200), s)
    save_object(model, tmp_path / "model.skops")
    assert np.array_equal(load_object(tmp_path / "model.skops").predict(X), model.predict(X))


@pytest.mark.parametrize("method", [FairSwiRL, VFAE, MFD, FairHSIC, LBC])
def test_a_captured_step_trains_the_same_model(method, monkeypatch):
    X, y, s = biased_table()
    device = f"cuda:{torch.cuda.device_count() - 1}"  # with several, not the current one
    curves = []
    for capture in "01":
        monkeypatch.setenv(GRAPH_VARIABLE, capture)
        curves.append(method(device=device, random_state=0).fit(X, y, s).history_["loss"][:5])
    assert curves[1] == pytest.approx(curves[0], rel=0.01)
