"""The reader's speed: a file read in parts, and `init` with each parser.

    python benchmarks/reader.py [--rows 1000000] [--repeats 3]

The long table is commands.py's, which times `init` on it.  Linux only.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from audit_file import FAIR_SSL, compare, timed
from commands import FLAGS

PYTHON = [sys.executable, "-c"]
WRITE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).resolve().parent)!r})
import commands

commands.write_loans("long.csv", int(sys.argv[1]))
commands.write_loans("short.csv", int(sys.argv[1]) // 5)
"""
DESCRIBED = """
import sys, time, yaml, pandas as pd
from pathlib import Path
from fair_ssl_pipeline.data.description import TableDescription
settings = yaml.safe_load(Path("long/conf/base/parameters_table.yml").read_text("utf-8"))
described = TableDescription.parse(settings["table"])
"""
IN_PARTS = f"""{DESCRIBED}
from fair_ssl_pipeline.data.reader.reading import read_in_parts
read_in_parts(Path(sys.argv[1]), described, lambda parts: sum(map(len, parts)))
"""
WITHOUT_ARROW = """
from fair_ssl_pipeline.commands.main import main
from fair_ssl_pipeline.data.reader import delimited
delimited._even_grid = lambda *_: None
main()
"""


def main(rows: int, repeats: int, folder: Path) -> None:
    # A child's peak memory starts at its parent's, so another process makes the tables.
    subprocess.run([*PYTHON, WRITE, str(rows)], cwd=folder, check=True)
    timed([*FAIR_SSL, "init", "long", "--data", "long.csv", *FLAGS], folder)
    for name, count in (("short.csv", rows // 5), ("long.csv", rows)):
        _, cpu, peak = timed([*PYTHON, IN_PARTS, name], folder)
        print(f"Reading {count:,} rows in parts: CPU {cpu:.1f} s, {peak:.2f} GB", flush=True)
    long = ["--data", "long.csv", *FLAGS]
    arrow = [*FAIR_SSL, "init", "arrow-{}", *long]
    pandas = [*PYTHON, WITHOUT_ARROW, "init", "pandas-{}", *long]
    compare("init with Arrow's parser, and with pandas' alone", arrow, pandas, folder, repeats)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.rows, options.repeats, Path(scratch))
