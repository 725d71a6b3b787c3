"""Release 1's program and saved estimators, as `release_1/make.py` recorded them."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from release.release_1 import program

import fair_ssl_pipeline as fair
from fair_ssl_pipeline.serving.saving import load_object

pytestmark = pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning")

RECORDED = Path(program.__file__).parent


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("estimators")
    shutil.unpack_archive(RECORDED / "estimators.tar.xz", folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def then(folder):
    return json.loads((folder / "results.json").read_bytes())


def differences(now, then, tolerance):
    """The names whose results differ."""

    def same(a, b):
        close = np.allclose(a["numbers"], b["numbers"], atol=tolerance, rtol=0)
        return close and a | {"numbers": None} == b | {"numbers": None}

    return [name for name in now if not same(now[name], then[name])]


@pytest.mark.parametrize("kind", ["pickle", "skops"])
def test_every_saved_estimator_decides_the_same(kind, folder, then):
    load = load_object if kind == "skops" else lambda file: pickle.loads(file.read_bytes())
    models = {file.stem: load(file) for file in folder.glob(f"*.{kind}")}
    assert set(models) == set(then) - {"audit"}
    assert differences(program.results(models), then, 1e-5) == []
    # Each can still be shown and copied, which reads every setting of today's class.
    assert all(type(model)(**model.get_params(deep=False)) for model in models.values())
    assert all(name.split("-")[0] in repr(model) for name, model in models.items())


def agreement(now, then):
    return np.mean(np.equal(now["decisions"], then["decisions"]))


def test_the_program_fits_the_same_models(then):
    now = program.results(program.fitted())
    # These round the quantiles, extremes and cuts that release 1 stored exactly.
    rounding = ["FairClassifier", "FairClassifier-aware", "FairSwiRL", "VFAE", "Forest"]
    assert set(differences(now, then, 2e-3)) <= set(rounding)
    agreements = {name: agreement(now[name], then[name]) for name in rounding}
    assert min(agreements.values()) >= 0.95, agreements

    X, y, s, _ = program.table()
    other = fair.FairClassifier(tolerance=1, random_state=0).fit(X, y, s)
    assert agreement(program.answers(other), then["FairClassifier"]) < 0.95
