from unittest import mock

import joblib
import pytest

from fair_ssl_pipeline.methods.fair_classifier import ensemble, tolerance
from fair_ssl_pipeline.methods.fair_classifier.ensemble import Ensemble


@pytest.fixture(scope="module", autouse=True)
def quick_fits():
    """Fits share their scorers, which have two folds, and store one spare card: the free one."""
    fit, fitted = Ensemble.fit, {}

    def shared(*arguments):
        if (key := joblib.hash(arguments)) not in fitted:
            fitted[key] = fit(*arguments)
        return fitted[key]

    with (
        mock.patch.object(tolerance, "TOLERANCES", ()),
        mock.patch.object(ensemble, "FOLDS", 2),
        mock.patch.object(Ensemble, "fit", shared),
    ):
        yield
