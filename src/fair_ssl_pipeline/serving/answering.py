"""A served model's answer to a request, and its description of what a request needs."""

import logging
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from fair_ssl_pipeline.data import drift
from fair_ssl_pipeline.data.drift import MIN_ROWS
from fair_ssl_pipeline.data.embedding.columns import to_profile
from fair_ssl_pipeline.data.spellings import column_key
from fair_ssl_pipeline.errors import InputError, listing, suggestion
from fair_ssl_pipeline.serving.model import Decider, SavedModel
from fair_ssl_pipeline.serving.requests import as_rows

logger = logging.getLogger("fair_ssl_pipeline")

_MAX_DESCRIBED = 50  # columns; MLflow limits a version's description to 5,000 characters


def input_kinds(decider: Decider) -> dict[str, str]:
    """Each column that the model reads, with its kind. The `id` is optional."""
    description = decider.description
    kinds: dict[str, str] = {description.id: "id"} if description.id else {}
    typed = dict.fromkeys(description.bands, "number") | description.features
    return kinds | {name: typed.get(name, "category") for name in decider.inputs}


def describe_inputs(decider: Decider) -> str:
    """The same, as a sentence."""
    kinds = input_kinds(decider)
    said = {"id": "optional id", "image": "image; its bytes in base64 in a request"}
    words = [f"{name[:70]} ({said.get(kind, kind)})" for name, kind in kinds.items()]
    more = f", and {len(words) - _MAX_DESCRIBED:,} more" if len(words) > _MAX_DESCRIBED else ""
    return f"Each row has {', '.join(words[:_MAX_DESCRIBED])}{more}. Any value may be blank."


def answer(model: SavedModel, request: Any) -> pd.DataFrame:
    """Decide the rows of a request, or refuse it with status 400."""
    decider = model.decider
    try:
        read = decider.read(as_rows(request, input_kinds(decider)))
        # Rows may come from different callers, so one's fault must not cost the others an answer.
        profiled = to_profile(read.table, read.description)
        for warning in [*read.warnings, *screen(model.profile, profiled, allowed=True)]:
            logger.warning(warning)
        decided = decider.decide(read.table)
    except InputError as error:
        # The server hides the text of any other kind of error.
        message = f"{error}\n{describe_inputs(decider)}"
        raise MlflowException.invalid_parameter_value(message) from None
    # A blank would be written as NaN, which is not JSON. Only a column of objects keeps a None.
    cells = decided.to_numpy(object, na_value=None)
    for at in np.flatnonzero(pd.isna(cells).any(axis=0)):
        decided.isetitem(at, pd.Series(cells[:, at], decided.index, object))
    return decided


def screen(
    profile: dict[str, Any], rows: pd.DataFrame, allowed: bool | Collection[str] = False
) -> list[str]:
    """Refuse rows with a feature that is clearly off, unless it is allowed. Return warnings."""
    if len(rows) < MIN_ROWS:
        return [f"{name!r} {note}." for name, note in drift.mismatches(profile, rows).items()]
    changes = drift.compare_features(profile, rows)
    excused = _excused(allowed, [change["name"] for change in changes])
    if faults := [each for each in changes if each["clearly_off"] and each["name"] not in excused]:
        value = faults[0]["name"] if len(faults) == 1 and not excused else "true"
        raise InputError(
            "The file is clearly unlike the training table, so nothing was scored.\n{faults}"
            "Correct the file. If it is right, add allow_mismatch={value} to --params.",
            code="unlike_training_table",
            columns=[fault["name"] for fault in faults],
            faults="".join(f"  {_sentence(fault)}\n" for fault in faults),
            value=value,
        )
    warnings = [_sentence(change) for change in changes if change["note"]]
    # New rows have later dates as a matter of course.
    if shifted := [
        change["name"]
        for change in changes
        if change["drifted"] and not change["note"] and rows[change["name"]].dtype.kind != "M"
    ]:
        warnings.append(
            f"These rows differ from the training table in {listing(shifted)}. "
            "The model's audit may not hold for them."
        )
    return warnings


def _excused(allowed: bool | Collection[str], features: list[str]) -> set[str]:
    if isinstance(allowed, bool):
        return set(features if allowed else ())
    by_key = {column_key(name): name for name in features}
    for name in allowed:
        if column_key(name) not in by_key:
            raise InputError(
                "allow_mismatch names {name!r}, which is not a feature of the model.{hint}",
                code="mismatch_not_a_feature",
                name=name,
                hint=suggestion(name, features),
            )
    return {by_key[column_key(name)] for name in allowed}


def _sentence(change: dict[str, Any]) -> str:
    return f"{change['name']!r} {change['note']}."
