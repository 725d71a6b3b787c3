"""Fit configured models on training rows. One that fails keeps its reason and stops no other."""

import inspect
import logging
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

import fair_ssl_pipeline
from fair_ssl_pipeline.data.rare import pool_rare
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.data.splits import TRAIN_SHARE, VALIDATION_SHARE
from fair_ssl_pipeline.errors import DataWarning
from fair_ssl_pipeline.methods.base import fit_many
from fair_ssl_pipeline.methods.cgl.completion import complete_groups
from fair_ssl_pipeline.methods.rare_groups import pool_groups
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.sample import intersect
from fair_ssl_pipeline.workflow.building import describe
from fair_ssl_pipeline.workflow.config import ModelEntry
from fair_ssl_pipeline.workflow.trained import Trained, reason_of

logger = logging.getLogger(__name__)


class Completed(NamedTuple):
    """The one completed group column that the models share, and the classifier behind it."""

    groups: pd.Series
    group_model: Trained


class Aim(NamedTuple):
    """The audit that a fit will face, for a method that can prepare for it."""

    requirement: Requirement
    audit_share: float  # the audit's rows for each training row
    max_tolerance: float | None = None


class Job(NamedTuple):
    """The arguments of one `fit_model`."""

    name: str
    entry: ModelEntry
    estimator: Any
    train: Rows
    completed: Completed | None = None
    aim: Aim | None = None


def aim_of(train: Rows, requirement: Requirement) -> Aim:
    """The audit on the test rows of this split, whose number follows from the split's rule."""
    rule = train.split_rule
    if rule.get("mode") == "time":
        return Aim(requirement, rule["rows"]["test"] / rule["rows"]["train"])
    if rule.get("mode") != "paper":
        return Aim(requirement, (1 - TRAIN_SHARE - VALIDATION_SHARE) / TRAIN_SHARE)
    tested = len(train) / 4 if rule["protocol"] == "B" else rule["test"]
    # A protocol's test rows lack nothing.
    return Aim(requirement, tested / max(train.grouped.sum(), 1))


def needs_group_model(estimator: Any, train: Rows) -> bool:
    """Whether the estimator meets blank groups that it cannot take: now, or when it decides."""
    if _is_cgl(estimator):
        estimator = estimator.estimator
    meets_blanks = train.s.isna().any(axis=None) or getattr(estimator, "group_aware", False)
    return bool(meets_blanks and getattr(estimator, "_needs_every_group", True))


def _is_cgl(estimator: Any) -> bool:
    """Told without the class, whose import of torch a run with no network can do without."""
    return hasattr(estimator, "group_classifier") and hasattr(estimator, "estimator")


def complete(
    classifier: Any, strategy: str, train: Rows, seed: int
) -> tuple[Completed, dict[str, int]]:
    """Fit the group classifier and fill the blank groups. Also count what became of the rows."""
    settings = describe(classifier) | {"strategy": strategy}
    record = Trained("group_classifier", train.fingerprint, settings=settings)
    groups = _groups_to_fit(train)
    record = _attempt(record, lambda: classifier.fit(features_to_fit(train), groups))
    if record.problem:
        return Completed(intersect(train.s), record), {}
    filled = complete_groups(
        train.X, train.y, groups, record.estimator, strategy=strategy, random_state=seed
    )
    return Completed(filled.groups, record), filled.counts


def fit_model(
    name: str,
    entry: ModelEntry,
    estimator: Any,
    train: Rows,
    completed: Completed | None = None,
    aim: Aim | None = None,
) -> Trained:
    """Fit the estimator built from `entry`, on the completed groups if it needs them."""
    return fit_models([Job(name, entry, estimator, train, completed, aim)])[0]


def fit_models(jobs: Sequence[Job]) -> list[Trained]:
    """`fit_model` for many at once. Compatible networks train as one stack.

    The models share their `warnings` and `seconds`, which are those of the whole call.
    """
    prepared = [_prepare(*job) for job in jobs]
    fitted = iter(_fit_together([each for each in prepared if not each.record.problem]))
    return [each.record if each.record.problem else next(fitted) for each in prepared]


class _Prepared(NamedTuple):
    record: Trained
    estimator: Any = None
    data: tuple[Any, ...] = ()


def _prepare(
    name: str,
    entry: ModelEntry,
    estimator: Any,
    train: Rows,
    completed: Completed | None,
    aim: Aim | None,
) -> _Prepared:
    record = Trained(
        name, train.fingerprint, settings=describe(estimator), reference=entry.reference
    )
    if problem := _needs_two_classes(estimator, train) or _too_slow(name, entry, train):
        return _Prepared(replace(record, problem=problem))
    groups = _groups_to_fit(train)
    if completed and needs_group_model(estimator, train):
        if problem := completed.group_model.problem:
            return _Prepared(replace(record, problem=f"the group classifier {problem}"))
        settings = record.settings | {"completed_by": completed.group_model.settings}
        record = replace(record, settings=settings)
        estimator, groups = _share(estimator, train, completed)
    data = features_to_fit(train), train.y, groups, _options(estimator, train, aim)
    return _Prepared(record, estimator, data)


def _options(estimator: Any, train: Rows, aim: Aim | None) -> dict[str, Any]:
    """Further arguments of the fit. Weights go to every method, so that none can ignore them."""
    offered: dict[str, Any] = {"group_proba": train.group_proba, "incumbent": train.incumbent}
    if aim:
        offered |= aim._asdict() | {"audit_share": aim.audit_share * train.independent_share}
    options = {name: value for name, value in offered.items() if takes(estimator, name)}
    options["sample_weight"] = train.weight
    return {name: value for name, value in options.items() if value is not None}


def takes(estimator: Any, option: str) -> bool:
    """Whether `fit_many` can hand this option to the estimator."""
    return option in inspect.signature(getattr(estimator, "_prepare", estimator.fit)).parameters


def features_to_fit(train: Rows) -> pd.DataFrame:
    """The features, without any value that only a few people hold: a model may store it."""
    return pool_rare(train.X, train.clusters)


def _groups_to_fit(train: Rows) -> Any:
    """A fit pools the groups that few rows are in. Only here is it known who has several rows."""
    people = train.clusters
    return train.s if people is None else pool_groups(train.s, train.group_proba, people)


def _fit_together(members: list[_Prepared]) -> list[Trained]:
    if not members:
        return []
    records, estimators, data = zip(*members, strict=True)
    whole = _attempt(records[0], lambda: fit_many(estimators, data))
    if whole.problem and len(members) > 1:  # Each tries alone, so that only the culprit fails.
        return [_fit_together([member])[0] for member in members]
    if whole.problem:
        return [whole]
    return [
        replace(record, estimator=estimator, warnings=whole.warnings, seconds=whole.seconds)
        for record, estimator in zip(records, estimators, strict=True)
    ]


def _share(estimator: Any, train: Rows, completed: Completed) -> tuple[Any, Any]:
    """Return what to fit, and on which groups, so that no group classifier is trained again."""
    classifier, settings = completed.group_model.estimator, completed.group_model.settings
    if not _is_cgl(estimator):
        if not getattr(estimator, "group_aware", False):
            return estimator, completed.groups
        # The wrapper keeps the classifier, to fill a blank group at decision time.
        seed = getattr(estimator, "random_state", None)
        strategy = settings.get("strategy", "threshold")
        estimator = fair_ssl_pipeline.CGL(estimator, strategy, random_state=seed)
    if classifier is not None and estimator.group_classifier is None and not estimator.co_teaching:
        estimator.set_params(group_classifier=FrozenEstimator(classifier))
    return estimator, _groups_to_fit(train)


def _needs_two_classes(estimator: Any, train: Rows) -> str:
    if not (classes := train.description.classes):
        return ""
    tags = get_tags(estimator).classifier_tags
    if tags is None or tags.multi_class:
        return ""
    return f"skipped: with its settings it needs a yes-or-no outcome, not {len(classes)} classes"


def _too_slow(name: str, entry: ModelEntry, train: Rows) -> str:
    sizes = {"row_limit": (len(train), "training"), "label_limit": (train.y.count(), "labeled")}
    for setting, (size, kind) in sizes.items():
        if (limit := getattr(entry, setting)) is not None and size > limit:
            return f"too slow for {size:,} {kind} rows; models.{name}.{setting} is {limit:,}"
    return ""


def _attempt(record: Trained, fit: Callable[[], Any]) -> Trained:
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        try:
            record = replace(record, estimator=fit())
        except Exception as error:  # one model's fault must not cost the others their run
            logger.debug("%s failed", record.name, exc_info=True)
            record = replace(record, problem=f"failed: {reason_of(error)}")
    heard = dict.fromkeys(" ".join(str(warning.message).split()) for warning in caught)
    return replace(record, warnings=list(heard), seconds=time.perf_counter() - start)
