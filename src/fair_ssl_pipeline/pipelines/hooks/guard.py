"""Hold the workspace for any session, a notebook's too, and refuse a run that cannot work."""

import signal
import threading
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from pathlib import Path
from types import FrameType
from typing import Any

import mlflow
from kedro.framework.hooks import hook_impl
from kedro.framework.project import pipelines
from kedro.io import MemoryDataset
from kedro.pipeline import Pipeline

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.pipelines.wiring import short_name
from fair_ssl_pipeline.workspaces.folder import join_lock

POOLED_RUNNERS = ("ThreadRunner", "ParallelRunner")
_IN_ORDER = (
    "The nodes must run one at a time, in the thread that holds the MLflow run. Nothing was "
    "changed. Use SequentialRunner, without is_async."
)


def only_scores(pipeline_names: Iterable[str] | None) -> bool:
    """Whether a run of these pipelines leaves the workspace's data and models as they are."""
    return set(pipeline_names or ()) == {"predict"}


class GuardHooks:
    """Runs around every other hook."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._thread: int | None = None
        self._run: mlflow.ActiveRun | None = None

    @hook_impl(wrapper=True, tryfirst=True)
    def after_context_created(self) -> Generator[None, Any, Any]:
        # kedro-mlflow would log a new KedroSession to the run that an interrupt left open.
        if self._thread is None and self._run and mlflow.active_run() is self._run:
            mlflow.end_run("KILLED")
        return (yield)

    @hook_impl(wrapper=True, tryfirst=True)
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: Any
    ) -> Generator[None, Any, Any]:
        self._release()
        if only_scores(run_params["pipeline_names"]):
            return (yield)
        if any(name in run_params["runner"] for name in POOLED_RUNNERS):
            raise InputError(_IN_ORDER, code="concurrent_runner")
        _require_stored_inputs(pipeline, catalog)
        with ExitStack() as stack:
            stack.enter_context(join_lock(Path(run_params["project_path"])))
            self._release_on_interrupt(stack)
            callers_run = mlflow.active_run()
            result = yield
            self._run = None if callers_run else mlflow.active_run()
            self._held, self._thread = stack.pop_all(), threading.get_ident()
        return result

    @hook_impl(tryfirst=True)
    def before_dataset_loaded(self) -> None:
        # Kedro tells no hook of is_async before this one.
        if self._thread not in (None, threading.get_ident()):
            raise InputError(_IN_ORDER, code="concurrent_runner")

    @hook_impl(wrapper=True, tryfirst=True)
    def after_pipeline_run(self) -> Generator[None, Any, Any]:
        try:
            return (yield)
        finally:
            self._release()

    @hook_impl(wrapper=True, tryfirst=True)
    def on_pipeline_error(self) -> Generator[None, Any, Any]:
        try:
            return (yield)
        finally:
            self._release()

    def _release(self) -> None:
        self._thread = None
        self._held.close()

    def _release_on_interrupt(self, stack: ExitStack) -> None:
        """Kedro calls no hook after an interrupt, and a notebook lives on with the lock."""
        previous = signal.getsignal(signal.SIGINT)
        if not callable(previous) or threading.current_thread() is not threading.main_thread():
            return

        def interrupt(number: int, frame: FrameType | None) -> None:
            self._release()
            previous(number, frame)

        signal.signal(signal.SIGINT, interrupt)
        stack.callback(signal.signal, signal.SIGINT, previous)


def _require_stored_inputs(pipeline: Pipeline, catalog: Any) -> None:
    """A run that starts midway cannot have what an earlier node only passes on in memory."""
    for name in sorted(pipeline.inputs()):
        if name in catalog and (
            not isinstance(catalog.get(name), MemoryDataset) or catalog.exists(name)
        ):
            continue
        for node in (node for each in pipelines.values() for node in each.nodes):
            if name in node.outputs:
                raise InputError(
                    "This run needs {entry}, which is not stored between runs. Nothing was "
                    "changed. Include the node that makes it: --from-nodes {node}.",
                    code="entry_not_stored",
                    entry=name,
                    node=short_name(node),
                )
