"""Build the configured models and fit them. One that fails keeps its reason and stops no other."""

import inspect
import logging
import pkgutil
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

import fair_ssl_pipeline
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.embedding.projection import PrincipalAxes
from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.data.rare import pool_rare
from fair_ssl_pipeline.data.splits import FOLDS, TRAIN_SHARE, VALIDATION_SHARE
from fair_ssl_pipeline.errors import DataWarning, InputError, suggestion
from fair_ssl_pipeline.judging.operating_point import gives_reasons
from fair_ssl_pipeline.lifecycle.config import ModelEntry, UnknownSetting
from fair_ssl_pipeline.lifecycle.trained import Trained, reason_of
from fair_ssl_pipeline.methods.base import FairEstimator, fit_many
from fair_ssl_pipeline.methods.cgl.completion import complete_groups
from fair_ssl_pipeline.methods.privacy import pool_groups
from fair_ssl_pipeline.own_code import code_digest
from fair_ssl_pipeline.progress import doing
from fair_ssl_pipeline.sample import intersect

logger = logging.getLogger(__name__)


def build(recipe: Mapping[str, Any], where: str, **shared: Any) -> Any:
    """Return the unfitted estimator of `{"method": ..., setting: value, ...}`.

    `method` is a class that this package exports, or any class's dotted path. A value that has
    a `method` of its own is built too. Each of `shared`, such as `random_state`, goes to every
    estimator that takes it and does not set it. `where` is the recipe's place, for messages.
    """
    settings = dict(recipe)
    method = _find(str(settings.pop("method")), where)
    accepted = inspect.signature(method).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in accepted.values())
    for key, value in settings.items():
        if key not in accepted and not takes_any:
            raise UnknownSetting(f"{where}.{key}", list(accepted))
        if isinstance(value, Mapping) and "method" in value:
            settings[key] = build(value, f"{where}.{key}", **shared)
    try:
        estimator = method(**{key: shared[key] for key in shared if key in accepted} | settings)
        if hasattr(estimator, "_check_settings"):
            estimator._check_settings()
    except (TypeError, InputError) as error:
        raise InputError(
            "In {entry}: {cause}", code="invalid_estimator", entry=where, cause=error
        ) from error
    return estimator


def _find(method: str, where: str) -> type:
    try:
        return pkgutil.resolve_name(method if "." in method else f"fair_ssl_pipeline:{method}")
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            "{entry}.method is {method!r}, which cannot be imported ({cause}).{hint}",
            code="unknown_method",
            entry=where,
            method=method,
            cause=error,
            hint=suggestion(method, fair_ssl_pipeline.__all__),
        ) from error


def describe(estimator: Any) -> dict[str, Any]:
    """The method and its settings, defaults included, as plain data. Fingerprints rest on it.

    So it leaves out a setting that release 1 lacked while that is at its default, or unread.
    A user's own method also has the digest of its code.
    """
    given, added = estimator.get_params(deep=False), getattr(estimator, "_added_settings", {})
    if "max_gap" in added and given.get("tolerance") != "auto":
        del given["max_gap"]
    settings: dict[str, Any] = {"method": type(estimator).__name__}
    if code := code_digest(estimator.__class__):
        settings["source_code"] = code
    for key, value in given.items():
        if key not in added or value != added[key]:
            settings[key] = describe(value) if hasattr(value, "get_params") else value
    return settings


class CompletedGroups(NamedTuple):
    """The one completed group column that the models share, and the classifier behind it."""

    groups: pd.Series
    group_model: Trained


class ExpectedAudit(NamedTuple):
    """The audit that a fit will face, for a method that can prepare for it."""

    requirement: Requirement
    audit_share: float  # the audit's rows for each training row
    max_tolerance: float | None = None


class Job(NamedTuple):
    """The arguments of one `fit_model`."""

    name: str
    entry: ModelEntry
    estimator: Any
    train: Dataset
    completed: CompletedGroups | None = None
    audit: ExpectedAudit | None = None
    encoder: TableEncoder | None = None  # if one is fitted to these rows already


def expected_audit(train: Dataset, requirement: Requirement) -> ExpectedAudit:
    """The audit on the test rows of this split, whose number follows from the split's rule."""
    rule = train.split_rule
    if rule.get("mode") == "time":
        return ExpectedAudit(requirement, rule["rows"]["test"] / rule["rows"]["train"])
    if rule.get("mode") != "paper":
        return ExpectedAudit(requirement, (1 - TRAIN_SHARE - VALIDATION_SHARE) / TRAIN_SHARE)
    tested = len(train) / 4 if rule["protocol"] == "B" else rule["test"]
    # A protocol's test rows lack nothing.
    return ExpectedAudit(requirement, tested / max(train.grouped.sum(), 1))


def needs_group_model(estimator: Any, train: Dataset) -> bool:
    """Whether the estimator meets blank groups that it cannot take: now, or when it decides."""
    if _is_cgl(estimator):
        estimator = estimator.estimator
    meets_blanks = train.s.isna().any(axis=None) or getattr(estimator, "group_aware", False)
    return bool(meets_blanks and getattr(estimator, "_needs_every_group", True))


def _is_cgl(estimator: Any) -> bool:
    """Told without the class, whose import of torch a run with no network can do without."""
    return hasattr(estimator, "group_classifier") and hasattr(estimator, "estimator")


def complete(
    classifier: Any, strategy: str, train: Dataset, seed: int
) -> tuple[CompletedGroups, dict[str, int]]:
    """Fit the group classifier and fill the blank groups. Also count what became of the rows."""
    settings = describe(classifier) | {"strategy": strategy}
    record = Trained("group_classifier", train.fingerprint, settings=settings)
    groups = _groups_to_fit(train)
    record = _attempt(record, lambda: classifier.fit(features_to_fit(train), groups))
    if record.problem:
        return CompletedGroups(intersect(train.s), record), {}
    filled = complete_groups(
        train.X, train.y, groups, record.estimator, strategy=strategy, random_state=seed
    )
    return CompletedGroups(filled.groups, record), filled.counts


def fit_model(
    name: str,
    entry: ModelEntry,
    estimator: Any,
    train: Dataset,
    completed: CompletedGroups | None = None,
    audit: ExpectedAudit | None = None,
    encoder: TableEncoder | None = None,
) -> Trained:
    """Fit the estimator built from `entry`, on the completed groups if it needs them."""
    return fit_models([Job(name, entry, estimator, train, completed, audit, encoder)])[0]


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
    projections: Mapping[str, PrincipalAxes] | None = None


def _prepare(
    name: str,
    entry: ModelEntry,
    estimator: Any,
    train: Dataset,
    completed: CompletedGroups | None,
    audit: ExpectedAudit | None,
    encoder: TableEncoder | None,
) -> _Prepared:
    record = Trained(
        name, train.fingerprint, settings=describe(estimator), reference=entry.reference
    )
    if problem := _unsuited(estimator, train) or _too_slow(name, entry, train):
        return _Prepared(replace(record, problem=problem))
    groups = _groups_to_fit(train)
    if completed and needs_group_model(estimator, train):
        if problem := completed.group_model.problem:
            return _Prepared(replace(record, problem=f"the group classifier {problem}"))
        settings = record.settings | {"completed_by": completed.group_model.settings}
        record = replace(record, settings=settings)
        estimator, groups = _share(estimator, train, completed)
    options = _options(estimator, train, audit)
    if encoder is not None and isinstance(estimator, FairEstimator):
        options["encoder"] = encoder
    data = features_to_fit(train), train.y, groups, options
    return _Prepared(record, estimator, data, train.projections)


def _options(estimator: Any, train: Dataset, audit: ExpectedAudit | None) -> dict[str, Any]:
    """Further arguments of the fit. Weights go to every method, so that none can ignore them."""
    offered: dict[str, Any] = {"group_proba": train.group_proba, "incumbent": train.incumbent}
    if audit:
        offered |= audit._asdict() | {"audit_share": audit.audit_share * train.independent_share}
    options = {name: value for name, value in offered.items() if takes(estimator, name)}
    options["sample_weight"] = train.weight
    return {name: value for name, value in options.items() if value is not None}


def takes(estimator: Any, option: str) -> bool:
    """Whether `fit_many` can hand this option to the estimator."""
    return option in inspect.signature(getattr(estimator, "_prepare", estimator.fit)).parameters


def features_to_fit(train: Dataset) -> pd.DataFrame:
    """The features, without any value that only a few people hold: a model may store it."""
    return pool_rare(train.X, train.clusters)


def _groups_to_fit(train: Dataset) -> Any:
    """A fit pools the groups that few rows are in. Only here is it known who has several rows."""
    people = train.clusters
    return train.s if people is None else pool_groups(train.s, train.group_proba, people)


def _fit_together(members: list[_Prepared]) -> list[Trained]:
    if not members:
        return []
    records, estimators, data, _ = zip(*members, strict=True)
    whole = _attempt(records[0], lambda: fit_many(estimators, data))
    if whole.problem and len(members) > 1:  # Each tries alone, so that only the culprit fails.
        return [_fit_together([member])[0] for member in members]
    if whole.problem:
        return [whole]
    for member in members:
        if member.projections:
            member.estimator.projections_ = member.projections
    return [
        replace(record, estimator=estimator, warnings=whole.warnings, seconds=whole.seconds)
        for record, estimator in zip(records, estimators, strict=True)
    ]


def _share(estimator: Any, train: Dataset, completed: CompletedGroups) -> tuple[Any, Any]:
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


def _unsuited(estimator: Any, train: Dataset) -> str:
    if train.description.embedded and gives_reasons(estimator):
        return "skipped: its reasons could not be read, since the table has text or images"
    if not (classes := train.description.classes):
        return ""
    tags = get_tags(estimator).classifier_tags
    if tags is None or tags.multi_class:
        return ""
    return f"skipped: with its settings it needs a yes-or-no outcome, not {len(classes)} classes"


def _too_slow(name: str, entry: ModelEntry, train: Dataset) -> str:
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
    messages = dict.fromkeys(" ".join(str(warning.message).split()) for warning in caught)
    return replace(record, warnings=list(messages), seconds=time.perf_counter() - start)


def can_cross_fit(estimator: Any) -> bool:
    """Whether the method solves for its gap, as one with a tolerance does.

    A verdict on out-of-fold decisions speaks for the final fit only if all fits are alike. So the
    method must close the gap by construction, and not by the luck of a seed.
    """
    return hasattr(estimator, "with_tolerance")


def cross_fit(
    name: str, entry: ModelEntry, estimator: Any, rows: Dataset, requirement: Requirement
) -> Trained:
    """Fit without each fold in turn, then on all rows and no looser than any of those fits."""
    fits, audit = [], ExpectedAudit(requirement, FOLDS / (FOLDS - 1))
    for fold in range(FOLDS):
        doing(f"Training {name}, fit {fold + 1} of {FOLDS + 1}")
        train = rows.take(rows.folds != fold)
        fits.append(fit_model(name, entry, clone(estimator), train, audit=audit))
        if fits[-1].problem:
            return fits[-1]
    doing(f"Training {name}, fit {FOLDS + 1} of {FOLDS + 1}")
    tightest = min(fit.estimator.tolerance_ for fit in fits)
    final = fit_model(name, entry, estimator, rows, audit=ExpectedAudit(requirement, 1.0, tightest))
    seconds = final.seconds + sum(fit.seconds for fit in fits)
    folds = () if final.problem else tuple(fit.estimator for fit in fits)
    return replace(final, folds=folds, seconds=seconds)
