from unittest import mock

import pytest

from fair_ssl_pipeline.methods.fair_classifier import estimator


@pytest.fixture(scope="module", autouse=True)
def few_tolerances():
    """A fit stores a card for the tolerance in force and an unconstrained one, and no others."""
    with mock.patch.object(estimator, "TOLERANCES", ()):
        yield
