"""What a release stored opens in this one. `make_fixture.py` wrote the files."""

import json
from pathlib import Path

import pandas as pd
import pytest
import yaml
from serving.desk import applicants, new_applicants

from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data import drift
from fair_ssl_pipeline.data.dataset import Dataset, data_fingerprint
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader.reading import read_frame
from fair_ssl_pipeline.research.cells import CellResult, CellStore
from fair_ssl_pipeline.serving.saving import FORMAT_VERSION, load_object


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request):
    return Path(__file__).with_name("fixtures") / f"format-{request.param}"


def test_a_model_decides_the_same(folder):
    model = load_object(folder / "model.skops")
    rows = model.decider.read(folder / "rows.csv").table
    texts = dict.fromkeys(
        ["id", *(f"{kind}_{at}" for kind in ("reason", "detail") for at in "1234")], str
    )
    then = pd.read_csv(folder / "predictions.csv", dtype=texts).drop(columns="model_version")
    pd.testing.assert_frame_equal(model.decider.decide(rows), then, atol=1e-5)
    assert model.split_rule["key"] == "id" and model.validation.labeled_rows > 0
    assert drift.compare(model.profile, rows, rows[[]], rows.id)["rows"] == [700, 40]


@pytest.mark.parametrize("folder", range(2, FORMAT_VERSION + 1), indirect=True)
def test_trees_as_plain_arrays_score_the_same(folder):
    model, then = load_object(folder / "trees.skops")
    scorers = model.outcome_model_.model, model.groupings_.members[0].model.scorer
    assert [scorer.folds[0][1].is_forest for scorer in scorers] == [True, False]
    now = model.decision_function(new_applicants()[list(model.feature_names_in_)])
    assert now == pytest.approx(then, abs=1e-5)


def test_a_description_reads_its_table_as_it_did(folder):
    settings = yaml.safe_load((folder / "parameters_table.yml").read_text("utf-8"))["table"]
    now = read_frame(applicants(700, 500), TableDescription.parse(settings))
    then = Dataset.load(folder / "table.parquet")
    pd.testing.assert_frame_equal(now.table, then.table)
    # With another fingerprint, every stored model of the workspace would count as stale.
    assert data_fingerprint(now.table, now.description) == then.fingerprint


def test_an_audit_gives_its_figures_and_its_report(folder):
    result = AuditResult.from_json(folder / "audit.json")
    rates = result.by_group.loc[["female", "male"], "selection_rate"]
    assert result.gap == pytest.approx(rates.max() - rates.min())
    assert f"{result.gap:.1%}"[:-1] in result.to_html()


def test_a_cell_keeps_its_figures(folder):
    stored = json.loads((folder / "cell.json").read_bytes())
    assert CellStore(folder).load("cell") == CellResult(
        stored["figures"], "", stored["cpu_seconds"]
    )
