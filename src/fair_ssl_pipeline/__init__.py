"""Fair classifiers from tables whose outcome and sensitive columns are mostly blank."""

import os
from importlib import import_module
from typing import Any

# MLflow reads its switch on import, and this file runs before anything can import MLflow.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("KEDRO_DISABLE_TELEMETRY", "true")

__version__ = "0.1.0"

# Imported on first use, so that the command line starts without loading torch.
_HOMES = {
    "CGL": "methods.cgl",
    "FESF": "methods.fesf",
    "FairClassifier": "methods.fair_classifier",
    "FairHSIC": "methods.fairhsic",
    "FairSSL": "methods.fairssl",
    "FairSwiRL": "methods.fairswirl",
    "LBC": "methods.lbc",
    "MFD": "methods.mfd",
    "TableEncoder": "data.encoder",
    "VFAE": "methods.vfae",
    "audit": "auditing.audit",
    "fit_many": "methods.base",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
