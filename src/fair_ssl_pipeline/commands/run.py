"""Kedro's own `run`, under the workspace lock, with short refusals and documented exit codes."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import FrameType
from typing import Any

import click
import mlflow
from kedro.framework.cli.pipeline import pipeline as kedro_pipeline
from kedro.framework.cli.project import run as kedro_run
from kedro.framework.cli.utils import CONTEXT_SETTINGS
from kedro.framework.project import pipelines
from kedro.pipeline import Pipeline
from sqlalchemy import Pool, event

from fair_ssl_pipeline.commands.exits import NOT_FAIR, short_errors, stop
from fair_ssl_pipeline.commands.terminal import escape_unprintable
from fair_ssl_pipeline.errors import InputError, require_choice
from fair_ssl_pipeline.pipelines.hooks.guard import POOLED_RUNNERS, only_scores
from fair_ssl_pipeline.pipelines.wiring import short_name
from fair_ssl_pipeline.progress import ticking
from fair_ssl_pipeline.workspaces.folder import workspace_lock

logger = logging.getLogger(__name__)

_NODE_FLAGS = {"--nodes": "node_names", "--from-nodes": "from_nodes", "--to-nodes": "to_nodes"}
_OTHER_FILTERS = ("tags", "from_inputs", "to_outputs")


@click.group(context_settings=CONTEXT_SETTINGS, name="fair-ssl-pipeline")
def cli() -> None:
    """Commands of this project."""


@cli.command(params=kedro_run.params, help=kedro_run.help)
@click.pass_context
def run(context: click.Context, **options: Any) -> None:
    if options["pipeline"] and not options["pipelines"]:
        # Kedro warns about the singular flag.
        options |= {"pipeline": None, "pipelines": [options["pipeline"]]}
    escape_unprintable()
    # After `| head`, each further line of the log would print a traceback.
    logging.raiseExceptions = False
    only_reads = only_scores(options["pipelines"])
    lock = nullcontext() if only_reads else workspace_lock(context.obj.project_path)
    with short_errors(), lock, _honest_run_status(), ticking(logger.info):
        _check_choice_of_nodes(options)
        outputs = context.invoke(kedro_run, **_one_node_at_a_time(options))
    if "fit_to_serve" in outputs and not outputs["fit_to_serve"].load():
        sys.exit(NOT_FAIR)


@cli.group(commands=kedro_pipeline.commands, help=kedro_pipeline.help)
@click.pass_context
def pipeline(context: click.Context) -> None:
    # Kedro would write into a folder named as the package. This puts it in pipelines/.
    root = context.obj.project_path
    context.obj = context.obj._replace(source_dir=root.parent, package_name=root.name)


def _check_choice_of_nodes(options: dict[str, Any]) -> None:
    """Kedro's own refusals are tracebacks. A node's name may lack its namespace."""
    for name in options["pipelines"]:
        require_choice("--pipeline", name, pipelines)
    chosen = Pipeline([pipelines[name] for name in options["pipelines"] or ["__default__"]])
    names = {name: node.name for node in chosen.nodes for name in (short_name(node), node.name)}
    for flag, key in _NODE_FLAGS.items():
        for name in options[key]:
            require_choice(flag, name, names)
        options[key] = [names[name] for name in options[key]]
    filters = {key: options[key] for key in (*_NODE_FLAGS.values(), *_OTHER_FILTERS)}
    try:
        chosen.filter(node_namespaces=options["namespaces"], **filters)
    except ValueError as error:
        raise InputError(str(error), code="no_nodes_chosen") from None


def _one_node_at_a_time(options: dict[str, Any]) -> dict[str, Any]:
    """Run in order whatever the flags ask for: the hooks and MLflow's run belong to one thread."""
    is_pooled = (options["runner"] or "").rpartition(".")[2] in POOLED_RUNNERS
    if not (is_pooled or options["is_async"] or options["runner_params"].get("is_async")):
        return options
    click.echo(
        "Warning: the nodes run one at a time, so --runner and --async are ignored.", err=True
    )
    return options | {"runner": None, "is_async": False, "runner_params": {}}


@contextmanager
def _honest_run_status() -> Iterator[None]:
    """Close the MLflow run of a command that ends early. MLflow would call it FINISHED."""
    received = signal.SIGINT

    def interrupt(number: int, _: FrameType | None) -> None:
        nonlocal received
        received = signal.Signals(number)
        raise KeyboardInterrupt

    def roll_back(connection: Any, _: Any) -> None:
        # A commit that a signal cuts short keeps SQLite locked, and the status could not be set.
        if connection is not None:
            connection.rollback()

    previous = signal.signal(signal.SIGTERM, interrupt)
    event.listen(Pool, "checkin", roll_back)
    try:
        yield
    except KeyboardInterrupt:
        _end_runs("KILLED")
        stop(f"Stopped by {received.name}.", 128 + received)
    except Exception:
        _end_runs("FAILED")
        raise
    finally:
        event.remove(Pool, "checkin", roll_back)
        signal.signal(signal.SIGTERM, previous)


def _end_runs(status: str) -> None:
    # A full disk or a damaged database fails here too, and the first error says more.
    with suppress(mlflow.MlflowException):
        while mlflow.active_run():
            mlflow.end_run(status)
