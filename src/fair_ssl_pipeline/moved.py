"""Lead the class paths in stored files to where those classes are today.

Pickles, skops files and settings name a class by its dotted path. A plain `pickle.load` runs none
of our code before it imports that path, so this takes an import finder.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_PACKAGE = "fair_ssl_pipeline."
# From a stored path to today's, the oldest release first. A line is never removed.
_PATHS = {
    # Release 1
    "auditing.inputs.Settings": "core.requirement.Requirement",
    "auditing.intervals.Gap": "core.intervals.Gap",
    "decision.rule.Rule": "methods.fair_classifier.rule.Rule",
    "experiments.selection.Selection": "lifecycle.selection.Selection",
    "experiments.trained.Trained": "lifecycle.trained.Trained",
    "methods.additive.Additive": "methods.fair_classifier.additive.Additive",
    "methods.additive.Basis": "methods.fair_classifier.additive.Basis",
    "methods.cgl.CGL": "methods.cgl.estimator.CGL",
    "methods.fair_classifier.FairClassifier": "methods.fair_classifier.estimator.FairClassifier",
    "methods.fair_scores.GroupModel": "methods.fair_classifier.scores.GroupModel",
    "methods.fair_scores.OutcomeModel": "methods.fair_classifier.scores.OutcomeModel",
    "methods.fairhsic.FairHSIC": "methods.neural.fairhsic.FairHSIC",
    "methods.fairssl.FairSSL": "methods.resampling.fairssl.FairSSL",
    "methods.fairswirl.FairSwiRL": "methods.fairswirl.FairSwiRL",  # for `first_module`
    "methods.fesf.FESF": "methods.resampling.fesf.FESF",
    "methods.foreign.Foreign": "methods.cgl.foreign.Foreign",
    "methods.group_classifier.GroupClassifier": "methods.cgl.group_classifier.GroupClassifier",
    "methods.lbc.LBC": "methods.neural.lbc.LBC",
    "methods.mfd.MFD": "methods.neural.mfd.MFD",
    "methods.scorers.Scorer": "methods.fair_classifier.ensemble.Ensemble",
    "methods.vfae.VFAE": "methods.neural.vfae.VFAE",
    # Release 2
    "auditing.monitoring.alarms.Alarm": "auditing.monitoring.detector.Alarm",
    "auditing.monitoring.bets.Claim": "auditing.monitoring.sequential_test.NullHypothesis",
    "auditing.monitoring.bets.Stream": "auditing.monitoring.sequential_test.RateStream",
    "auditing.monitoring.evidence.Comparison": "auditing.monitoring.detector.Comparison",
    "auditing.monitoring.evidence.Evidence": "auditing.monitoring.detector.Detector",
    "auditing.monitoring.evidence.Watched": "auditing.monitoring.detector.RateSeries",
    "auditing.monitoring.figures.Figures": "auditing.monitoring.window.WindowFigures",
    "auditing.monitoring.history.History": "auditing.monitoring.history.MonitorHistory",
    "auditing.monitoring.rows.Coding": "auditing.monitoring.batches.Coding",
    "auditing.monitoring.sums.Tally": "auditing.monitoring.tally.Tally",
    "intervals.Gap": "core.intervals.Gap",
    "methods.fair_classifier.class_scores.ClassModel": "methods.fair_classifier.scores.ClassModel",
    "methods.fair_classifier.fitted.Reading": "methods.fair_classifier.estimator.GroupAwareRules",
    "methods.fair_classifier.scorers.Scorer": "methods.fair_classifier.ensemble.Ensemble",
    "methods.fairswirl.estimator.FairSwiRL": "methods.fairswirl.FairSwiRL",
    "requirement.Requirement": "core.requirement.Requirement",
    "workflow.selection.Selection": "lifecycle.selection.Selection",
    "workflow.trained.Trained": "lifecycle.trained.Trained",
}
_MOVED = {_PACKAGE + old: _PACKAGE + new for old, new in _PATHS.items()}
_OLD_MODULES = {path.rsplit(".", up)[0] for path in _MOVED for up in range(1, path.count("."))}


def install() -> None:
    """Add the finder. It goes first, since a module that still exists may have lost a class."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def current(path: str) -> str:
    """Today's dotted path of a class. Any other text is returned as it is."""
    return _MOVED.get(path, path)


def first_module(kind: type) -> str:
    """The module that a class was first released in, for keys that must outlive a move."""
    path = f"{kind.__module__}.{kind.__name__}"
    return next((old for old, new in _MOVED.items() if new == path), path).rpartition(".")[0]


class _Finder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in _OLD_MODULES or target is not None:
            return None
        spec = PathFinder.find_spec(fullname, path)
        # An upgrade can leave a folder with only a cache in it, which has no loader.
        spec = spec if spec and spec.loader else ModuleSpec(fullname, None)
        spec.loader = _Loader(spec.loader)
        return spec


class _Loader(Loader):
    """Make a module that knows its moved classes, and leave the rest to its own loader, if any."""

    def __init__(self, loader: Loader | None) -> None:
        self._loader = loader

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        def find(name: str) -> Any:
            if new := _MOVED.get(f"{spec.name}.{name}"):
                home, _, name = new.rpartition(".")
                return getattr(import_module(home), name)
            raise AttributeError(f"module {spec.name!r} has no attribute {name!r}")

        module = ModuleType(spec.name)
        vars(module).update(__getattr__=find)
        if any(each.startswith(f"{spec.name}.") for each in _OLD_MODULES):
            module.__path__ = list(spec.submodule_search_locations or ())
        spec.loader = self._loader or self
        return module

    def exec_module(self, module: ModuleType) -> None:
        """A module that is gone has no code."""
