"""The health analyst's worked example, run once."""

import json

import pandas as pd
import pytest
from worked import REPOSITORY, run_page


@pytest.mark.slow
def test_the_health_example(tmp_path, empty_mlflow_db):
    said = " ".join(
        " ".join(output for _, output in run_page("health", tmp_path, empty_mlflow_db)).split()
    )
    page = (REPOSITORY / "docs/health.md").read_text("utf-8")
    assert " ".join(page.split("```text\n")[1].split("```")[0].split()) in said
    assert "Inconclusive" in said

    data = tmp_path / "clinic/data"
    audit = json.loads((data / "08_reporting/audit.json").read_text())
    assert audit["verdict"] == "conditional_pass" and audit["columns"][0]["evidence_rows"] > 400
    asked = pd.read_csv(data / "07_model_output/to_label.csv").patient
    assert pd.read_csv(tmp_path / "patients.csv", index_col="patient").race[asked].notna().all()
    kept = [path for path in (tmp_path / "clinic/mlruns").rglob("*") if path.is_file()]
    assert kept and not any(asked[0].encode() in path.read_bytes() for path in kept)
