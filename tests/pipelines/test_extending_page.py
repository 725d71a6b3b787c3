"""The page on pipelines and sources of one's own, followed as written."""

import re
import shlex
import shutil

import pandas as pd
import pytest
from serving.forked import command
from worked import REPOSITORY

from fair_ssl_pipeline.data.dataset import Dataset

pytestmark = pytest.mark.slow

LOANS = pd.read_csv(REPOSITORY / "examples/loans.csv")
INIT = "--target repaid --positive yes --sensitive gender --id loan_id"


@pytest.fixture
def workspace(tmp_path, empty_mlflow_db):
    shutil.copytree(REPOSITORY / "examples", tmp_path / "examples")
    LOANS[:3000].to_csv(tmp_path / "sample.csv", index=False)
    command(tmp_path, "fair-ssl", "init", "w", "--data", "sample.csv", *INIT.split())
    shutil.copy(empty_mlflow_db, tmp_path / "w/mlflow.db")
    return tmp_path / "w"


def follow(heading, workspace, change=lambda text: text):
    """Run a section's commands, and write each other block to the file named last before it."""
    page = (REPOSITORY / "docs/extending.md").read_text("utf-8")
    section = page.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    for prose, language, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", section, re.S):
        if language != "sh":
            name = re.findall(r"`([\w/]+\.(?:py|yml))`", prose)[-1]
            (workspace / name).write_text(change(block))
        for line in block.splitlines() if language == "sh" else ():
            code, said = command(workspace, *shlex.split(line))
            assert code == 0, said
    return Dataset.load(workspace / "data/02_intermediate/table.parquet")


def test_a_pipeline_of_ones_own_feeds_ingest(workspace):
    table = follow("A pipeline of your own", workspace)
    assert len(table.y) == (LOANS.years_employed >= 1).sum() < len(LOANS)


def test_training_and_scoring_on_postgresql(workspace, postgresql):
    LOANS[:4000].to_sql("loans", postgresql.url, index=False)
    applicants = LOANS[4000:4300].drop(columns=["repaid", "gender"])
    applicants.to_sql("applicants", postgresql.url, index=False)

    def with_our_server(text):
        return re.sub(r"postgresql\+.*", postgresql.url, text)

    assert len(follow("Train and score on PostgreSQL", workspace, with_our_server).y) == 4000
    decided = pd.read_sql("decisions", postgresql.url)
    assert sorted(decided.loan_id.astype(int)) == applicants.loan_id.tolist()
    assert set(decided.decision) == {"yes", "no"}
