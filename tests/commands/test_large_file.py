"""A file past the limit on rows gives the audit of its named columns."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from problems import assert_refused

from fair_ssl_pipeline.commands.main import main
from fair_ssl_pipeline.data.reader import raw_table, tallied

RNG, ROWS = np.random.default_rng(0), 3000
TABLE = pd.DataFrame(
    {
        "id": np.arange(ROWS),
        "Sex": RNG.choice(["female", "male", "MALE ", None], ROWS),
        "job": pd.Categorical(RNG.choice(["care", "sales"], ROWS)),
        "score": RNG.integers(20, size=ROWS),
        "hired": RNG.choice(["yes", "no"], ROWS),
    }
)
DECISIONS = "--decision hired --positive yes"
WRITERS = {
    "t.csv": lambda path: TABLE.to_csv(path, index=False),
    "t.parquet": lambda path: TABLE.to_parquet(path, row_group_size=700),
    "folder": lambda path: TABLE.to_parquet(path, partition_cols=["job"]),
}


@pytest.fixture(autouse=True)
def small_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tallied, "_PART_ROWS", 100)
    monkeypatch.setattr(tallied, "_PART_BYTES", 5000)


def audit(file, flags):
    return CliRunner().invoke(main, f"audit {file} --sensitive sex {flags}".split())


def figures(folder):
    record = json.loads((folder / "audit/audit.json").read_text("utf-8"))
    groups = pd.read_csv(folder / "audit/groups.csv").round(9).to_csv()
    # With a score, the order of the rows moves the model of the blanks a little.
    interval = pytest.approx(record["interval"], abs=0.002)
    return record["verdict"], record["rows"], groups, record["interval"], interval


@pytest.mark.parametrize("file", WRITERS)
@pytest.mark.parametrize(
    "flags", [DECISIONS, "--score score --cutoff 9 --where job=care", f"{DECISIONS} --within job"]
)
def test_the_result_is_that_of_the_whole_file(file, flags, tmp_path, monkeypatch):
    WRITERS[file](file)
    unread = [name for name in TABLE if f" {name.lower()} " not in f"{flags} sex "]
    dropped = "".join(f" --drop {name}" for name in unread)
    assert audit(file, flags + dropped).exit_code in (0, 3)
    whole = figures(tmp_path)
    monkeypatch.setitem(raw_table.LIMITS, "rows", 500)
    done = audit(file, flags)
    assert "by the named columns alone, without 'id'" in " ".join(done.output.split())
    assert figures(tmp_path)[:4] == (*whole[:3], whole[4])


def test_what_cannot_be_counted_is_refused(monkeypatch):
    TABLE.to_parquet("t.parquet")
    TABLE.to_json("t.jsonl", orient="records", lines=True)
    monkeypatch.setitem(raw_table.LIMITS, "rows", 500)
    assert_refused(audit("t.parquet", "--score id"), "too_many_different_rows")
    assert_refused(audit("t.parquet", "--decision hird --positive yes"), "missing_columns")
    assert_refused(audit("t.jsonl", DECISIONS), "too_large")
    with_ids = audit("t.parquet", f"{DECISIONS} --id id")
    assert with_ids.exit_code == 2 and "leave out --id" in with_ids.output
