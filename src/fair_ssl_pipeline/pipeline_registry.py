"""The pipelines that `kedro run` knows."""

from importlib import import_module

from kedro.pipeline import Pipeline

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.workspaces.own_pipelines import own_pipelines

DEFAULT = (
    "ingest",
    "preprocess",
    "cgl_pseudolabel",
    "train_fairswirl",
    "baselines",
    "train_fair_classifier",
    "train_scorecard",
    "evaluate",
    "register",
)
ON_REQUEST = ("predict", "sweep", "tune")
_OF_PREDICT = {"rows_to_score", "predictions"}


def register_pipelines() -> dict[str, Pipeline]:
    """Ours and the workspace's own, each under its folder's name, and all as `__default__`."""
    pipelines = {
        name: import_module(f"fair_ssl_pipeline.pipelines.{name}").create_pipeline()
        for name in (*DEFAULT, *ON_REQUEST)
    }
    own = own_pipelines()
    if taken := sorted(own.keys() & pipelines.keys()):
        raise InputError(
            "The package has a pipeline called {names} too. Rename your folder.",
            code="pipeline_name_taken",
            names=taken,
        )
    # One that feeds `predict`, or reads its result, runs only on request, as that does.
    nightly = [each for each in own.values() if not each.datasets() & _OF_PREDICT]
    # A sum counts a node once that two pipelines share.
    default = sum([*(pipelines[name] for name in DEFAULT), *nightly], Pipeline([]))
    return {"__default__": default, **pipelines, **own}
