"""A served model's answer to a request, and its description of what a request needs."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.serving.model import Decider, SavedModel
from fair_ssl_pipeline.serving.requests import as_rows
from fair_ssl_pipeline.serving.screening import screen

logger = logging.getLogger("fair_ssl_pipeline")

_MAX_DESCRIBED = 50  # columns; MLflow limits a version's description to 5,000 characters


def input_kinds(decider: Decider) -> dict[str, str]:
    """Each column that the model reads, as `number`, `category`, `date` or the optional `id`."""
    description = decider.description
    kinds: dict[str, str] = {description.id: "id"} if description.id else {}
    typed = dict.fromkeys(description.bands, "number") | description.features
    return kinds | {name: typed.get(name, "category") for name in decider.inputs}


def describe_inputs(decider: Decider) -> str:
    """The same, as a sentence."""
    kinds = input_kinds(decider)
    words = [
        f"{name[:70]} ({'optional id' if kind == 'id' else kind})" for name, kind in kinds.items()
    ]
    more = f", and {len(words) - _MAX_DESCRIBED:,} more" if len(words) > _MAX_DESCRIBED else ""
    return f"Each row has {', '.join(words[:_MAX_DESCRIBED])}{more}. Any value may be blank."


def answer(model: SavedModel, request: Any) -> pd.DataFrame:
    """Decide the rows of a request, or refuse it with status 400."""
    decider = model.decider
    try:
        read = decider.read(as_rows(request, input_kinds(decider)))
        # Rows may come from different callers, so one's fault must not cost the others an answer.
        for warning in [*read.warnings, *screen(model.profile, read.table, allowed=True)]:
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
