"""Time and peak memory of `predict` on a large CSV of 30 columns, start-up included.

    python benchmarks/predict.py [--rows 1000000] [--trained-on 5000 100000] [--keep FOLDER]

FairClassifier grows forests on a small table and boosted trees on a large one, so both are
timed. The yardstick is a process that only reads the file with pandas. Linux only.
"""

import argparse
import multiprocessing
import tempfile
from pathlib import Path

from scale import FLAGS, measure, write_table


def table(folder: Path, rows: int) -> Path:
    """Write invented loans in a child, since a command's peak memory starts at its parent's."""
    file = folder / f"loans-{rows}.csv"
    writer = multiprocessing.Process(target=write_table, args=(file, rows))
    writer.start()
    writer.join()
    return file


def run(rows: int, trained_on: list[int], folder: Path) -> None:
    print("| Rows | Step | Seconds | CPU seconds | Peak GB |\n|--:|---|--:|--:|--:|")
    scored = table(folder, rows)
    read = f"import pandas; pandas.read_csv({str(scored)!r})"
    yardstick = measure("pandas.read_csv", rows, folder, "python", "-c", read)
    ratios = []
    for size in trained_on:
        workspace = folder / f"workspace-{size}"
        init = ["init", str(workspace), "--data", str(table(folder, size)), *FLAGS]
        measure("init", size, folder, "fair-ssl", *init)
        measure("train", size, workspace, "kedro", "run", "--params", "train=fair_classifier")
        predict = ["run", "--pipeline", "predict", "--params", f"input={scored}"]
        ratios.append(f"{measure('predict', rows, workspace, 'kedro', *predict) / yardstick:.1f}")
        with (workspace / "data/07_model_output/predictions.csv").open("rb") as lines:
            assert sum(1 for _ in lines) == rows + 1
    print(f"\npredict takes {' and '.join(ratios)} times as long as pandas.read_csv.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--trained-on", type=int, nargs="+", default=[5_000, 100_000])
    parser.add_argument("--keep", type=Path, help="a new folder for the tables and workspaces")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        run(options.rows, options.trained_on, folder)
