"""Share fits among this machine's processes, of which only this one uses a GPU.

Each process would open its own context, which takes memory there and slows all the others.
Whatever loads torch is imported on use, since every command imports this module.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from joblib import Parallel, delayed

from fair_ssl_pipeline.research.cells import ModelSpec


class Task(NamedTuple):
    """A call, and the models that it fits."""

    models: Sequence[ModelSpec]
    run: Callable[[], Any]


def run_tasks(tasks: Sequence[Task], jobs: int) -> Iterator[Any]:
    """Each task's result, as it ends. Those with a network for the GPU run here, in turn."""
    others = []
    for task in tasks:
        if _uses_gpu(task.models):
            yield task.run()
        else:
            others.append(task)
    if others:
        parallel = Parallel(min(jobs, len(others)), return_as="generator_unordered", batch_size=1)
        yield from parallel(delayed(_on_cpu)(task.run) for task in others)


def _on_cpu(run: Callable[[], Any]) -> Any:
    from fair_ssl_pipeline.engine.stack import cpu_only

    with cpu_only():
        return run()


def _uses_gpu(models: Iterable[ModelSpec]) -> bool:
    """Whether any of the models' own networks would train on a GPU."""
    from fair_ssl_pipeline.engine.stack import pick_device
    from fair_ssl_pipeline.methods.cgl.estimator import CGL
    from fair_ssl_pipeline.methods.neural.base import NeuralEstimator

    parts = [part for model in models for part in model.parts()]
    names = {part.device for part in parts if isinstance(part, NeuralEstimator)}
    # With no estimator, CGL makes its own network.
    names |= {"auto" for part in parts if isinstance(part, CGL) and part.estimator is None}
    return any(pick_device(name).type != "cpu" for name in names)
