"""Fair classifiers from tables whose outcome and sensitive columns are mostly blank."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from fair_ssl_pipeline import moved
from fair_ssl_pipeline.errors import DataWarning, InputError
from fair_ssl_pipeline.version import __version__ as __version__

# MLflow reads its switch on import, and this file runs before anything can import MLflow.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("KEDRO_DISABLE_TELEMETRY", "true")
moved.install()

__all__ = [
    "CGL",
    "FESF",
    "LBC",
    "MFD",
    "VFAE",
    "AuditResult",
    "BlankAwareKFold",
    "DataWarning",
    "Embedder",
    "FairClassifier",
    "FairHSIC",
    "FairSSL",
    "FairScorecard",
    "FairSwiRL",
    "GroupClassifier",
    "InputError",
    "Monitor",
    "TableEncoder",
    "audit",
    "audit_amounts",
    "fit_many",
    "gap_scorer",
    "objective_scorer",
    "ratio_scorer",
    "rows_to_label",
]

# Imported on first use, so that the command line starts without loading torch.
_HOMES = {
    "AuditResult": "auditing.result",
    "BlankAwareKFold": "methods.folds",
    "CGL": "methods.cgl.estimator",
    "Embedder": "data.embedding.embedder",
    "FESF": "methods.resampling.fesf",
    "FairClassifier": "methods.fair_classifier.estimator",
    "FairHSIC": "methods.neural.fairhsic",
    "FairSSL": "methods.resampling.fairssl",
    "FairScorecard": "methods.scorecard.estimator",
    "FairSwiRL": "methods.fairswirl",
    "GroupClassifier": "methods.cgl.group_classifier",
    "LBC": "methods.neural.lbc",
    "MFD": "methods.neural.mfd",
    "Monitor": "auditing.monitoring.monitor",
    "TableEncoder": "data.encoder",
    "VFAE": "methods.neural.vfae",
    "audit": "auditing.audit",
    "audit_amounts": "auditing.audit",
    "fit_many": "methods.base",
    "gap_scorer": "auditing.scorers",
    "objective_scorer": "auditing.scorers",
    "ratio_scorer": "auditing.scorers",
    "rows_to_label": "methods.labeling",
}

if TYPE_CHECKING:
    from fair_ssl_pipeline.auditing.audit import audit, audit_amounts
    from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
    from fair_ssl_pipeline.auditing.result import AuditResult
    from fair_ssl_pipeline.auditing.scorers import gap_scorer, objective_scorer, ratio_scorer
    from fair_ssl_pipeline.data.embedding.embedder import Embedder
    from fair_ssl_pipeline.data.encoder import TableEncoder
    from fair_ssl_pipeline.methods.base import fit_many
    from fair_ssl_pipeline.methods.cgl.estimator import CGL
    from fair_ssl_pipeline.methods.cgl.group_classifier import GroupClassifier
    from fair_ssl_pipeline.methods.fair_classifier.estimator import FairClassifier
    from fair_ssl_pipeline.methods.fairswirl import FairSwiRL
    from fair_ssl_pipeline.methods.folds import BlankAwareKFold
    from fair_ssl_pipeline.methods.labeling import rows_to_label
    from fair_ssl_pipeline.methods.neural.fairhsic import FairHSIC
    from fair_ssl_pipeline.methods.neural.lbc import LBC
    from fair_ssl_pipeline.methods.neural.mfd import MFD
    from fair_ssl_pipeline.methods.neural.vfae import VFAE
    from fair_ssl_pipeline.methods.resampling.fairssl import FairSSL
    from fair_ssl_pipeline.methods.resampling.fesf import FESF
    from fair_ssl_pipeline.methods.scorecard.estimator import FairScorecard
else:  # Hidden from a type checker, which would otherwise accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
