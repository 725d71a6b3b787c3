"""The reader's speed: `init` on a wide table, one row, a file read in parts, and each parser.

    python benchmarks/reader.py [--rows 1000000] [--repeats 3] [--against OLD_CHECKOUT/src]

The long table is scale.py's, which times `init` on it. With --against, the wide table and the one
row stand beside that release. Linux only.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from audit_file import FAIR_SSL, compare, timed
from scale import FLAGS

PYTHON = [sys.executable, "-c"]
WRITE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).resolve().parent)!r})
import numpy as np, pandas as pd, scale

scale.write_table("long.csv", int(sys.argv[1]))
scale.write_table("short.csv", int(sys.argv[1]) // 5)
rng, rows = np.random.default_rng(0), 500
table = {{
    f"x{{at}}": rng.normal(size=rows).round(4) if at % 5 else rng.choice(list("abcd"), rows)
    for at in range(1997)
}}
table["loan_id"], table["gender"] = np.arange(rows), rng.choice(["female", "male"], rows)
table["repaid"] = rng.choice(["yes", "no", ""], rows)
pd.DataFrame(table).to_csv("wide.csv", index=False)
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
ONE_ROW = """
import time, pandas as pd
from pathlib import Path
try:
    from fair_ssl_pipeline.data.reader.describing import describe
    from fair_ssl_pipeline.data.reader.reading import read_features
except ImportError:  # the other release
    from fair_ssl_pipeline.data.describing import describe
    from fair_ssl_pipeline.data.reading import read_features

table = pd.read_csv("long.csv", nrows=2000).drop(columns="kind_5")
table.to_csv("few.csv", index=False)
described = describe(Path("few.csv"), target="repaid", positive=["yes"], sensitive=["gender"])
described = described[0] if isinstance(described, tuple) else described
row, start = table.head(1), time.process_time()
for _ in range(50):
    read_features(row, described.description)
print(20 * (time.process_time() - start))
"""


def main(rows: int, repeats: int, against: Path | None, folder: Path) -> None:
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
    if against is None:
        return
    old = ["env", f"PYTHONPATH={against.resolve()}"]
    old_command = [*old, *PYTHON, "from fair_ssl_pipeline.console import main; main()"]
    wide = ["--data", "wide.csv", *FLAGS]
    ours, theirs = [*FAIR_SSL, "init", "new-{}", *wide], [*old_command, "init", "old-{}", *wide]
    compare("init on 2,000 columns, and the other release", ours, theirs, folder, repeats)
    now, before = (
        float(subprocess.check_output([*release, *PYTHON, ONE_ROW], cwd=folder))
        for release in ([], old)
    )
    print(f"Reading one row: CPU {now:.1f} ms against {before:.1f} ({now / before:.2f} times)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--against", type=Path, help="the src folder of an earlier release")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.rows, options.repeats, options.against, Path(scratch))
