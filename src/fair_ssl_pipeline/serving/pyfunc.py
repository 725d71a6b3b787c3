"""What `mlflow models serve` runs. MLflow copies this file into each version, in place of a pickle.

It has no signature on purpose: MLflow's check refuses a blank in an integer column, and the
table's own reader gives the better message.
"""

import logging
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.serving.saving import load_object, trust


class ServedModel(PythonModel):
    """Takes raw rows, and answers with the id, `decision`, `probability` and `score`."""

    def load_context(self, context: PythonModelContext) -> None:
        if trusted := (context.model_config or {}).get("trusted"):
            trust(trusted)
        self.decider = load_object(context.artifacts["model"]).decider

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        try:
            read = self.decider.read(_as_rows(model_input))
            for warning in read.warnings:
                logging.getLogger("fair_ssl_pipeline").warning(warning)
            decided = self.decider.decide(read.table)
        except InputError as error:
            # The server hides the text of any other kind of error.
            raise MlflowException.invalid_parameter_value(str(error)) from None
        # A blank id would be written as NaN, which is not JSON.
        ids = decided.columns[:-3]
        return decided.assign(**{n: decided[n].to_numpy(object, na_value=None) for n in ids})


def _as_rows(given: Any) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    try:
        # Under `inputs` and `instances` MLflow wraps each cell in an array, which hides a null.
        return pd.DataFrame(given).map(lambda cell: np.asarray(cell).item())
    except (TypeError, ValueError):
        raise InputError('Send rows as {"dataframe_records": [{COLUMN: VALUE, ...}]}.') from None


set_model(ServedModel())
