"""Each command's time beside its yardstick, as a user would run them. Linux only.

    python benchmarks/commands.py [--only example million national] [--rounds 3] [--keep FOLDER]

The commands and their yardsticks take turns, and the last table has medians over the rounds.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

NUMBERS, CATEGORIES = 20, 6  # with an id, a date, the group and the outcome: 30 columns
FLAGS = ["--target", "repaid", "--positive", "yes", "--sensitive", "gender", "--id", "loan_id"]
PREDICT = ["--pipeline", "predict", "--params"]
HERE = Path(__file__).resolve().parent
GROUP_BY = """
import sys, pyarrow.parquet as pq
table = pq.read_table(sys.argv[1])
print(table.group_by(table.column_names).aggregate([([], "count_all")]).num_rows)
"""
# A virtual machine hands freed memory back to its host, and is slow to get it again. Without a
# pause, a command would gain from the memory that the one before it has just freed.
PAUSE = 3  # seconds


def write_loans(path: Path, rows: int) -> None:
    invent(rows).to_csv(path, index=False)


def write_decisions(path: Path, rows: int) -> None:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    values = {
        "sex": ["female", "male", None],
        "race": ["asian", "black", "hispanic", "white", "white", None],
        "decision": ["approved", "approved", "denied"],
    }
    columns = {
        name: pd.array(each, "str").take(rng.integers(len(each), size=rows))
        for name, each in values.items()
    }
    pd.DataFrame(columns).to_parquet(path)


def written(write, path: Path, rows: int) -> Path:
    if not path.exists():  # A child's peak starts at its parent's, so this process stays small.
        (writer := multiprocessing.Process(target=write, args=(path, rows))).start()
        writer.join()
    return path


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


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def measure(folder: Path, program: str, *arguments: object) -> Run:
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    time.sleep(PAUSE)
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read()
    if os.waitstatus_to_exitcode(status) not in (0, 3):
        sys.exit(f"{command} failed:\n{output[-3000:]}")
    return Run(seconds, usage.ru_maxrss * 1024 / 1e9, output)


def in_new_workspace(folder: Path, data: Path):
    """`init`, `kedro run` and `predict`."""
    shutil.rmtree(workspace := folder / "workspace", ignore_errors=True)
    yield "init", measure(folder, "fair-ssl", "init", workspace, "--data", data, *FLAGS)
    yield "kedro run", measure(workspace, "kedro", "run")
    yield "predict", measure(workspace, "kedro", "run", *PREDICT, f"input={data}")


def example(folder: Path):
    """The README's commands, over importing MLflow and pandas."""
    data, flags = HERE.parent / "examples/loans.csv", "--score income --cutoff 40000"
    imports = median(measure(folder, "python", "-c", "import mlflow, pandas")[0] for _ in range(3))
    runs = dict(in_new_workspace(folder, data))
    runs["status"] = measure(folder / "workspace", "fair-ssl", "status")
    runs["suggest"] = measure(folder / "workspace", "fair-ssl", "suggest", 100)
    runs["audit"] = measure(folder, "fair-ssl", "audit", data, *flags.split(), *FLAGS[4:6])
    return {f"The example: {name}": (run, imports) for name, run in runs.items()}


def million(folder: Path):
    """Over `pandas.read_csv` and plain_script.py, and then over a tenth of the rows."""
    data, tenth = (written(write_loans, folder / f"{n}.csv", n) for n in (1_000_000, 100_000))
    reading = measure(folder, "python", "-c", f"import pandas; pandas.read_csv({str(data)!r})")
    script = measure(folder, "python", HERE / "plain_script.py", data).output.split()[-2:]
    small, runs = dict(in_new_workspace(folder, tenth)), dict(in_new_workspace(folder, data))
    theirs = dict(zip(runs, [reading.seconds, *map(float, script)], strict=True))
    return {f"A million rows: {name}": (run, theirs[name]) for name, run in runs.items()} | {
        f"The same, over a tenth: {name}": (run, small[name].seconds) for name, run in runs.items()
    }


def national(folder: Path):
    """Over pyarrow's group-by."""
    data = written(write_decisions, folder / "national.parquet", 20_000_000)
    flags = "--decision decision --positive approved --sensitive sex --sensitive race"
    theirs = measure(folder, "python", "-c", GROUP_BY, data).seconds
    ours = measure(folder, "fair-ssl", "audit", data, *flags.split())
    return {"Twenty million rows: audit": (ours, theirs)}


def main():
    parts = {each.__name__: each for each in (example, million, national)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the tables and the last workspace")
    options, found = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        for part, _ in product(options.only, range(options.rounds)):
            for name, pair in parts[part](folder).items():
                found[name].append(pair)
    print("| | Seconds | Peak GB | Its yardstick | Times that (range) |\n|---|--:|--:|--:|--:|")
    for name, pairs in found.items():
        ours, peaks, theirs, ratios = zip(
            *((*run[:2], other, run.seconds / other) for run, other in pairs), strict=True
        )
        figures = " | ".join(f"{median(each):.1f}" for each in (ours, peaks, theirs))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {figures} | {median(ratios):.2f} ({spread}) |")


if __name__ == "__main__":
    main()
