"""The lender's worked example, run once: every file of the folder must tell of the same rule."""

import json
import sqlite3
from contextlib import closing

import mlflow
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server
from worked import REPOSITORY, run_page

pytestmark = pytest.mark.slow

REASONS = [f"reason_{rank}" for rank in (1, 2, 3, 4)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, empty_mlflow_db):
    folder = tmp_path_factory.mktemp("lending")
    run_page("lending", folder, empty_mlflow_db)
    return folder


def test_the_lenders_example(folder):
    """One test, so that only one worker pays for the run."""
    decided = pd.read_csv(folder / "lender/data/07_model_output/predictions.csv")
    new = pd.read_csv(folder / "new_applications.csv")
    check_report(folder / "review")
    check_reasons(decided, folder / "review")
    check_query(decided, new, folder / "review")
    check_server(decided, new, folder / "lender")
    approvals, prices = (
        json.loads((folder / each / "audit.json").read_bytes()) for each in ("approvals", "prices")
    )
    assert approvals["gap"] < 0.02 < 0.19 < approvals["like_for_like"]["raw_gap"]
    assert prices["interval"][0] < 0.7 < prices["interval"][1]
    for file in (folder / "review").glob("[!.]*"):
        assert "A0000" not in file.read_text("utf-8")


def check_report(review):
    audit = json.loads((review / "audit.json").read_bytes())
    assert audit["verdict"] == "conditional_pass"
    assert audit["sections"]["model"]["name"] == "scorecard"
    page = (REPOSITORY / "docs/lending.md").read_text("utf-8")
    report = (review / "report.html").read_text("utf-8")
    sections = page.partition("| The verdict |")[2].partition("\n\n")[0].splitlines()[1:]
    assert len(sections) == 5
    for line in sections:
        assert f">{line.split('|')[1].strip()}</h2>" in report
    assert not [word for word in ("legal", "complian", "lawful") if word in page.lower()]
    tried = pd.read_csv(review / "alternatives.csv")
    assert tried.model[tried.selected].tolist() == ["scorecard"]
    assert tried.why_not.isna().equals(tried.selected)
    assert set(tried.objective) == {"cost"} and tried.validation_score.min() > 0


def check_reasons(decided, review):
    assert list(decided) == [
        *("application", "decision", "probability", "score", "model_version"),
        *REASONS,
        *(name.replace("reason", "detail") for name in REASONS),
    ]
    assert decided.reason_1.notna().equals(decided.decision == "defaulted")
    assert 0.2 < decided.reason_1.notna().mean() < 0.8
    named = set(decided[REASONS].stack().dropna())
    assert named <= set(pd.read_csv(review / "scorecard.csv").feature)


def check_query(decided, new, review):
    with closing(sqlite3.connect(":memory:")) as database:
        new.to_sql("applications", database)
        queried = pd.read_sql((review / "scorecard.sql").read_text("utf-8"), database)
    (cutoff,) = pd.read_csv(review / "scorecard.csv").cutoff.unique()
    assert queried[["application", "decision"]].equals(decided[["application", "decision"]])
    assert (queried.points - cutoff + 0.5).equals(decided.score)


def check_server(decided, new, workspace):
    (artifacts,) = workspace.glob("mlruns/models/*/artifacts")
    model = mlflow.pyfunc.load_model(str(artifacts))
    answer = scoring_server.invocations(new.to_csv(index=False).encode(), "text/csv", model, None)
    served = json.loads(answer.response, parse_constant=pytest.fail)["predictions"]
    expected = decided.drop(columns="model_version")
    pd.testing.assert_frame_equal(pd.DataFrame(served), expected, check_dtype=False)
