"""Fit many estimators at once, sharing the work that they have in common."""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

from sklearn.base import clone

from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.errors import DataWarning
from fair_ssl_pipeline.experiments.building import describe
from fair_ssl_pipeline.experiments.fitting import needs_group_model
from fair_ssl_pipeline.methods.base import fit_many
from fair_ssl_pipeline.methods.cgl import CGL
from fair_ssl_pipeline.methods.fairswirl import FairSwiRL


def fit_together(estimators: Sequence[Any], trains: Sequence[Rows]) -> list[Any]:
    """Return a fitted copy of each estimator, or the exception that stopped it.

    Compatible networks train as one stack, and FairSwiRLs that differ only in their head share
    one network. CGL completes the groups for a method that cannot take blanks.
    """
    members = [
        (_wrapped(each, train), train) for each, train in zip(estimators, trains, strict=True)
    ]
    with warnings.catch_warnings():
        # A sweep thins the data on purpose, and would repeat these for every cell.
        warnings.simplefilter("ignore", DataWarning)
        return _fit_or_explain(members)


def _wrapped(estimator: Any, train: Rows) -> Any:
    if isinstance(estimator, CGL) or not train.s.isna().any(axis=None):
        return estimator
    if not needs_group_model(estimator, train):
        return estimator
    return CGL(estimator, random_state=getattr(estimator, "random_state", None))


def _fit_or_explain(members: list[tuple[Any, Rows]]) -> list[Any]:
    try:
        return _fit(members)
    except Exception as error:  # one member's fault must not cost the others their fit
        if len(members) == 1:
            return [error]
        return [_fit_or_explain([member])[0] for member in members]


def _fit(members: list[tuple[Any, Rows]]) -> list[Any]:
    keys = [_network_key(estimator, train) for estimator, train in members]
    distinct = dict(zip(keys, members, strict=True))
    copies = [clone(estimator) for estimator, _ in distinct.values()]
    fit_many(copies, [(train.X, train.y, train.s) for _, train in distinct.values()])
    fitted = dict(zip(distinct, copies, strict=True))
    return [
        fitted[key] if member is distinct[key] else _with_head(fitted[key], *member)
        for key, member in zip(keys, members, strict=True)
    ]


def _network_key(estimator: Any, train: Rows) -> Any:
    if type(estimator) is FairSwiRL:
        return id(train), repr(describe(estimator) | {"head": None})
    return object()


def _with_head(fitted: FairSwiRL, wanted: FairSwiRL, train: Rows) -> FairSwiRL:
    model, labeled = copy.copy(fitted), train.take(train.y.notna().to_numpy())
    model.head = wanted.head
    features = model._features(*model._inputs(labeled.X, labeled.s))
    model._fit_head(features, model.outcome_.encode(labeled.y, "y"))
    return model
