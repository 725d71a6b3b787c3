"""Nodes that take only the parameters that they use, and pipelines that collapse in kedro-viz."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

from kedro.pipeline import Node, Pipeline

from fair_ssl_pipeline.pipelines.parameters import Parameters

# The keys of the parameters that a requirement is made from, and that an estimator is.
REQUIREMENT = ("audit", "dataset", "table")
ESTIMATORS = ("models", "train", "selection", "table", "seed", "device")


def step(
    function: Callable[..., Any],
    inputs: Mapping[str, str],
    outputs: str | list[str] | None,
    uses: Iterable[str] = (),
    *,
    name: str | None = None,
    **fixed: Any,
) -> Node:
    """A node whose function gets, as `parameters`, those of these keys and no others."""
    keys = {f"params_{key}": key for key in uses}

    @wraps(function)
    def run(**given: Any) -> Any:
        settings = {keys[each]: given.pop(each) for each in keys}
        parameters = {"parameters": Parameters.parse_part(settings)} if keys else {}
        return function(**given, **parameters, **fixed)

    # Kedro checks the inputs against the signature, and kedro-viz shows the wrapped function.
    run.__signature__ = inspect.signature(run, follow_wrapped=False)  # type: ignore[attr-defined]
    run.__annotations__ = {}
    wired = dict(inputs) | {each: f"params:{key}" for each, key in keys.items()}
    return Node(run, wired, outputs, name=name or function.__name__)


def namespaced(name: str, tag: str, *nodes: Node) -> Pipeline:
    """A pipeline under its own namespace, whose catalog entries keep their names."""
    return Pipeline(nodes, namespace=name, prefix_datasets_with_namespace=False, tags=tag)


def short_name(node: Node) -> str:
    """A node's name without its namespace."""
    return node.name.rpartition(".")[2]
