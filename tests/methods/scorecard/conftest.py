from unittest import mock

import joblib
import pytest

from fair_ssl_pipeline.methods.fair_classifier import estimator, scorers
from fair_ssl_pipeline.methods.fair_classifier.scorers import Scorer


@pytest.fixture(scope="module", autouse=True)
def quick_fits():
    """Fits share their scorers, which have two folds, and store one spare card: the free one."""
    fit, fitted = Scorer.fit, {}

    def shared(*arguments):
        if (key := joblib.hash(arguments)) not in fitted:
            fitted[key] = fit(*arguments)
        return fitted[key]

    with (
        mock.patch.object(estimator, "TOLERANCES", ()),
        mock.patch.object(scorers, "FOLDS", 2),
        mock.patch.object(Scorer, "fit", shared),
    ):
        yield
