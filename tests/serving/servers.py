"""Start one of MLflow's real servers on 127.0.0.1."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import requests


@contextmanager
def mlflow_server(folder, *words, **env):
    """Start `mlflow ...` in `folder`, and yield its address once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "PYTEST_"))}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    log, url = folder / "server.log", f"http://127.0.0.1:{port}"
    with log.open("w") as output:
        server = subprocess.Popen(
            ["mlflow", *words, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"],
            cwd=folder,
            env=inherited | env | {"PATH": path, "MLFLOW_DISABLE_TELEMETRY": "true"},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 300
        while not _answers(url):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.3)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _answers(url):
    try:
        return requests.get(f"{url}/health", timeout=30).ok
    except requests.RequestException:
        return False


def served(url, rows):
    """A served model's answer for these rows."""
    body = f'{{"dataframe_records": {rows.to_json(orient="records")}}}'
    headers = {"Content-Type": "application/json"}
    answer = requests.post(f"{url}/invocations", body, headers=headers, timeout=60)
    assert answer.ok, answer.text
    return pd.DataFrame(answer.json()["predictions"])
