"""The health analyst's worked example, run once."""

import json

import pandas as pd
import pytest
from worked import run_page

from fair_ssl_pipeline.data.dataset import Dataset


@pytest.mark.slow
def test_the_health_example(tmp_path, empty_mlflow_db):
    run_page("health", tmp_path, empty_mlflow_db)
    data = tmp_path / "clinic/data"
    sheet = pd.read_csv(data / "07_model_output/to_label.csv")
    ill = (sheet.kidney_disease == "yes").groupby(sheet.purpose)
    assert ill.size().to_dict() == {"training": 120, "evidence": 80}
    assert ill.mean()["training"] > 3 * ill.mean()["evidence"]
    assert sheet.groupby("patient").purpose.nunique().max() == 1

    audit = json.loads((data / "08_reporting/audit.json").read_text())
    assert audit["verdict"] == "inconclusive"
    assert audit["sections"]["labeling"]["chosen"] == 120
    assert Dataset.load(data / "02_intermediate/table.parquet").y.count() == 700
    assert audit["sections"]["cost"]["labeled_rows"] == 580
    kept = [path for path in (tmp_path / "clinic/mlruns").rglob("*") if path.is_file()]
    assert kept and not any(sheet.visit[0].encode() in path.read_bytes() for path in kept)
