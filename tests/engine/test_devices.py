"""What the project asks of CUDA, against stand-ins. `test_gpu.py` has the real thing."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from joblib import parallel_config
from problems import refuses
from small_studies import FAIRSWIRL, FESF, plan
from small_tables import biased_table

from fair_ssl_pipeline import FairSwiRL
from fair_ssl_pipeline.engine import stack
from fair_ssl_pipeline.engine.loop import GraphedStep
from fair_ssl_pipeline.engine.stack import pick_device
from fair_ssl_pipeline.research import processes


@pytest.fixture
def gpus(monkeypatch):
    """Two GPUs, which raise their `error` if it is set, and note each time that one is `used`."""
    state, ones = SimpleNamespace(error=None, used=[]), torch.ones

    def on_gpu(*shape, device=None, **more):
        if torch.device(device or "cpu").type == "cuda":
            state.used.append(str(device))
            if state.error:
                raise state.error
        return ones(*shape, **more)

    monkeypatch.setattr(torch, "ones", on_gpu)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    stack._fault.cache_clear()
    yield state
    stack._fault.cache_clear()


def test_a_working_gpu_is_taken_and_tried_once(gpus):
    assert [str(pick_device(name)) for name in ("auto", "auto", "cuda:1", "cpu")] == [
        "cuda",
        "cuda",
        "cuda:1",
        "cpu",
    ]
    assert gpus.used == ["cuda", "cuda:1"]


@pytest.mark.parametrize("kind", [RuntimeError, torch.cuda.DeferredCudaCallError])
def test_an_unusable_gpu_gives_way_to_the_cpu_unless_it_was_asked_for(gpus, kind):
    gpus.error = kind("CUDA error: no kernel image is available\nA long explanation.")
    with pytest.warns(RuntimeWarning, match=r"no kernel image is available\), so networks train"):
        model = FairSwiRL(steps=2, w_teacher=0).fit(*biased_table(100))
    assert model.device_ == "cpu"
    with refuses("gpu_unusable", value="cuda:1"):
        FairSwiRL(device="cuda:1").fit(*biased_table(100))


def test_only_the_sweeps_own_process_uses_the_gpu(gpus, monkeypatch):
    cells = plan(seeds=1, models={"fesf": FESF, "net": FAIRSWIRL}).cells
    assert not gpus.used
    tasks = [processes.Task([cell.model], lambda: pick_device("auto").type) for cell in cells]
    sent, on_cpu = [], processes._on_cpu
    monkeypatch.setattr(processes, "_on_cpu", lambda run: sent.append(run) or on_cpu(run))
    with parallel_config("threading"):
        assert list(processes.run_tasks(tasks, 2)) == ["cuda", "cuda", "cpu", "cpu"]
    assert set(sent) == {task.run for task in tasks if task.models[0].name == "fesf"}


def test_a_step_is_captured_and_replayed_on_its_own_gpu(monkeypatch):
    current, seen = [torch.device("cuda:0")], []

    @contextmanager
    def on(device):
        current.append(device)
        yield
        current.pop()

    def note(what):
        return lambda *_: seen.append((what, str(current[-1])))

    def using(*graph, stream):
        seen.append(("capture" if graph else "warm up", str(stream.device)))
        return nullcontext()

    stand_ins = {
        "device": on,
        "Stream": lambda device=None: SimpleNamespace(device=device or current[-1]),
        "CUDAGraph": lambda: SimpleNamespace(replay=note("replay")),
        "synchronize": note("wait"),
        "stream": lambda stream: using(stream=stream),
        "graph": using,
        "current_stream": lambda: SimpleNamespace(device=current[-1]),
    }
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    step = GraphedStep(torch.neg, torch.device("cuda:1"))
    for _ in range(5):
        step(torch.zeros(1))
    assert set(seen) == {(what, "cuda:1") for what in ("wait", "warm up", "capture", "replay")}

    def refusing(graph, stream):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(torch.cuda, "graph", refusing)
    step = GraphedStep(torch.neg, torch.device("cuda:1"))
    with pytest.warns(UserWarning, match="cannot be captured"):
        assert [step(torch.tensor(at)).item() for at in range(6)] == [0, -1, -2, -3, -4, -5]
