"""What `mlflow models serve` runs. MLflow copies this file into each version, in place of a pickle.

It has no signature on purpose. Under one, MLflow refuses a blank in an integer column and drops a
column whose name differs in case. The version's description and metadata list the inputs.
"""

import sys
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext


class ServedModel(PythonModel):
    """Takes raw rows, and answers with the columns of `Decider.decide`."""

    def load_context(self, context: PythonModelContext) -> None:
        # The package is on no index, so each version carries it as a zip file.
        if "code" in context.artifacts and "fair_ssl_pipeline" not in sys.modules:
            sys.path.insert(0, context.artifacts["code"])
        from fair_ssl_pipeline.serving import requests
        from fair_ssl_pipeline.serving.frozen import load_version
        from fair_ssl_pipeline.serving.saving import trust

        if trusted := (context.model_config or {}).get("trusted_classes"):
            trust(trusted)
        self.model = load_version(Path(context.artifacts["model"]))
        self.decider = self.model.decider
        requests.keep_cells_as_sent()

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        from fair_ssl_pipeline.serving.answering import answer

        return answer(self.model, model_input)


set_model(ServedModel())
