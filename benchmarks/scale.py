"""Time and peak memory from a large CSV to a model, and of scoring that file.

    python benchmarks/scale.py [--rows 100000 1000000] [--rounds 3] [--keep FOLDER]

Each size runs `fair-ssl init`, `kedro run` and `predict` as a user would, in a new workspace. The
largest also runs their yardsticks: `pandas.read_csv`, and the two halves of plain_script.py.
The commands take turns, and the last table has medians over the rounds.
Linux only, for the way it reads a child's peak memory.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median

NUMBERS, CATEGORIES = 20, 6  # with an id, a date, the group and the outcome: 30 columns
FLAGS = ["--target", "repaid", "--positive", "yes", "--sensitive", "gender", "--id", "loan_id"]
PREDICT = ["--pipeline", "predict", "--params"]
YARDSTICKS = {"init": "read_csv", "kedro run": "script, training", "predict": "script, scoring"}
# A virtual machine hands freed memory back to its host, and is slow to get it again. Without a
# pause, a command would gain from the memory that the one before it has just freed.
PAUSE = 3  # seconds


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
    time.sleep(PAUSE)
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


def run(sizes: list[int], rounds: int, folder: Path) -> None:
    for rows in sizes:
        # A child's peak starts at its parent's, so this process must stay small.
        arguments = folder / f"loans-{rows}.csv", rows
        writer = multiprocessing.Process(target=write_table, args=arguments)
        writer.start()
        writer.join()
    print("| Rows | Step | Seconds | CPU seconds | Peak GB |\n|--:|---|--:|--:|--:|")
    script, times = str(Path(__file__).resolve().with_name("plain_script.py")), defaultdict(list)
    for turn, rows in product(range(rounds), sizes):
        data, workspace = folder / f"loans-{rows}.csv", folder / f"workspace-{rows}-{turn}"
        steps = {
            "init": (folder, "fair-ssl", "init", str(workspace), "--data", str(data), *FLAGS),
            "read_csv": (folder, "python", "-c", f"import pandas; pandas.read_csv({str(data)!r})"),
            "kedro run": (workspace, "kedro", "run"),
            "script, training": (folder, "python", script, "train", str(data)),
            "predict": (workspace, "kedro", "run", *PREDICT, f"input={data}"),
            "script, scoring": (folder, "python", script, "score", str(data)),
        }
        for step, command in steps.items():
            if step in YARDSTICKS or rows == sizes[-1]:
                times[step, rows].append(measure(step, rows, *command))
    print(f"\n| Command | {sizes[0]:,} rows | {rows:,} rows | Its yardstick | Times that (range) |")
    print("|---|--:|--:|--:|--:|")
    for step, yardstick in YARDSTICKS.items():
        small, ours, theirs = times[step, sizes[0]], times[step, rows], times[yardstick, rows]
        ratios = [own / other for own, other in zip(ours, theirs, strict=True)]
        seconds = " | ".join(f"{median(each):.1f}" for each in (small, ours, theirs))
        spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
        print(f"| {step} | {seconds} | {median(ratios):.2f} ({spread}) |")
    print("\n" + (workspace / "data/08_reporting/leaderboard.csv").read_text(encoding="utf-8"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a new folder for the tables and workspaces")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        run(sorted(options.rows), options.rounds, folder)
