"""Time and peak memory from a large CSV to a model, and of scoring that file.

    python benchmarks/scale.py [--rows 100000 1000000] [--keep FOLDER]

Each size runs `fair-ssl init`, `kedro run` and `predict` as a user would, in a new workspace. The
largest also runs their yardsticks: `pandas.read_csv`, and the two halves of plain_script.py.
Linux only, for the way it reads a child's peak memory.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NUMBERS, CATEGORIES = 20, 6  # with an id, a date, the group and the outcome: 30 columns
FLAGS = ["--target", "repaid", "--positive", "yes", "--sensitive", "gender", "--id", "loan_id"]


def write_table(path: Path, rows: int) -> None:
    invent(rows).to_csv(path, index=False)


def invent(rows: int, seed: int = 0, outcomes: float = 0.2, groups: float = 0.5):
    """Loans, of which these shares have an outcome and a group."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(seed)
    male = rng.random(rows) < 0.5
    numbers = rng.normal(size=(rows, NUMBERS))
    numbers[:, :3] += 0.6 * male[:, None]
    repaid = numbers[:, :6].sum(axis=1) + numbers[:, 6] * numbers[:, 7] + rng.logistic(size=rows)

    def partly(values: np.ndarray, share: float) -> pd.Series:
        return pd.Series(values).where(rng.random(rows) < share)

    table = {
        "loan_id": pd.Series(np.arange(rows)).astype("str").str.zfill(8),
        "applied_on": np.datetime64("2020-01-01") + rng.integers(0, 2000, rows),
    }
    for i in range(NUMBERS):
        table[f"amount_{i}"] = partly((numbers[:, i] * 10.0 ** (i % 5)).round(4 - i % 5), 0.97)
    for i, levels in zip(range(CATEGORIES), (2, 3, 5, 12, 50, 5000), strict=True):
        names = np.array([f"level {level}" for level in range(levels)], dtype=object)
        table[f"kind_{i}"] = names[rng.integers(0, levels, rows)]
    table["gender"] = partly(np.where(male, "male", "female"), groups)
    table["repaid"] = partly(np.where(repaid > 1, "yes", "no"), outcomes)
    return pd.DataFrame(table)


def measure(step: str, rows: int, folder: Path, program: str, *arguments: str) -> float:
    """Run one command, print its line of the results, and return its seconds."""
    log = folder / f"{step.replace(' ', '-')}-{rows}.log"
    command = [str(Path(sys.executable).with_name(program)), *arguments]
    start = time.perf_counter()
    with log.open("w") as output:
        child = subprocess.Popen(command, cwd=folder, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    if code := os.waitstatus_to_exitcode(status):
        sys.exit(f"{step} ended with exit code {code}:\n{log.read_text()[-3000:]}")
    cpu, gigabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    print(f"| {rows:,} | {step} | {seconds:.1f} | {cpu:.1f} | {gigabytes:.2f} |", flush=True)
    return seconds


def run(sizes: list[int], folder: Path) -> None:
    print("| Rows | Step | Seconds | CPU seconds | Peak GB |\n|--:|---|--:|--:|--:|")
    times = {}
    for rows in sizes:
        data, workspace = folder / f"loans-{rows}.csv", folder / f"workspace-{rows}"
        # A child's peak starts at its parent's, so this process must stay small.
        writer = multiprocessing.Process(target=write_table, args=(data, rows))
        writer.start()
        writer.join()
        init = ["init", str(workspace), "--data", str(data), *FLAGS]
        predict = ["run", "--pipeline", "predict", "--params", f"input={data}"]
        times[rows] = [
            measure("init", rows, folder, "fair-ssl", *init),
            measure("kedro run", rows, workspace, "kedro", "run"),
            measure("predict", rows, workspace, "kedro", *predict),
        ]
    script = str(Path(__file__).resolve().with_name("plain_script.py"))
    read = f"import pandas; pandas.read_csv({str(data)!r})"
    yardsticks = [
        measure("read_csv", rows, folder, "python", "-c", read),
        measure("script, training", rows, folder, "python", script, "train", str(data)),
        measure("script, scoring", rows, folder, "python", script, "score", str(data)),
    ]
    print()
    for at, step in enumerate(("init", "kedro run", "predict")):
        ours, smallest = times[rows][at], times[sizes[0]][at]
        print(
            f"{step}: {ours / yardsticks[at]:.2f} times its yardstick, and {ours / smallest:.1f} "
            f"times its own time on {sizes[0]:,} rows."
        )
    print("\n" + (workspace / "data/08_reporting/leaderboard.csv").read_text(encoding="utf-8"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--keep", type=Path, help="a new folder for the tables and workspaces")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        run(sorted(options.rows), folder)
