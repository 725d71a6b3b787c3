"""A sweep on a real Dask scheduler, started with the commands of docs/sweeps.md."""

import json
import socket
import subprocess
import sys
import time

import pytest
from distributed import Client
from pandas.testing import assert_frame_equal
from problems import refuses
from small_studies import figures, plan

from fair_ssl_pipeline.lifecycle.study_config import SweepSettings
from fair_ssl_pipeline.research import sweep
from fair_ssl_pipeline.research.cells import CellStore

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Both runs make the same stacks, so only a machine's rounding could tell them apart.
TOLERANCE = 1e-6


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and the two workers' processes by name."""
    processes, file = {}, tmp_path / "scheduler.json"

    def start(name, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", file, *LOOPBACK]
        processes[name] = subprocess.Popen(command, cwd=tmp_path)

    try:
        start("scheduler", "scheduler", "--port", "0")
        for name in ("first", "second"):
            start(name, "worker", "--name", name, "--nthreads", "1", "--no-nanny")
        with Client(scheduler_file=file, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, 120)
            yield json.loads(file.read_text())["address"], processes, client
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_cells_of_a_local_run(cluster, tmp_path):
    address, processes, client = cluster
    planned, killed = plan(seeds=8), []

    class KillingStore(CellStore):
        def save(self, key, outcome):
            super().save(key, outcome)
            deadline = time.monotonic() + 10
            while not killed and time.monotonic() < deadline:
                names = {a: w["name"] for a, w in client.scheduler_info()["workers"].items()}
                for worker, tasks in client.processing().items():
                    if not killed and any(task.startswith("run_stack") for task in tasks):
                        processes[names[worker]].kill()
                        killed.append(len(list(self.folder.iterdir())))

    settings = SweepSettings(dask_address=address, stack=2)
    remote = sweep.run_sweep(planned, KillingStore(tmp_path / "remote"), settings)
    assert killed == [1] and len(client.nthreads()) == 1
    local = sweep.run_sweep(planned, CellStore(tmp_path / "local"), SweepSettings(jobs=1, stack=2))
    assert len(remote) == 32 and not remote["problem"].any()
    assert_frame_equal(figures(remote), figures(local), rtol=0, atol=TOLERANCE)


def test_an_address_with_no_scheduler_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings = SweepSettings(dask_address=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
        with refuses("no_dask_scheduler"):
            sweep.run_sweep(plan(), CellStore(tmp_path), settings)
