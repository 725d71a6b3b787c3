"""Estimators from their entries in the configuration."""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

import fair_ssl_pipeline
from fair_ssl_pipeline.errors import InputError, suggestion
from fair_ssl_pipeline.own_code import code_digest
from fair_ssl_pipeline.workflow.config import UnknownSetting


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
        raise InputError(f"In {where}: {error}") from error
    return estimator


def _find(method: str, where: str) -> type:
    try:
        return pkgutil.resolve_name(method if "." in method else f"fair_ssl_pipeline:{method}")
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{where}.method is {method!r}, which cannot be imported ({error})."
            + suggestion(method, fair_ssl_pipeline.__all__)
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
