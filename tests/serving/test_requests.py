"""What the served model answers, through MLflow's own handler in this process."""

import json

import mlflow
import pandas as pd
import pytest
from mlflow.pyfunc import scoring_server
from serving.desk import new_applicants

ROW = {"id": "007", "income": 41_000.5, "late": 1, "debt": 0.25, "sector": "industry"}
NO_DEBT = {key: value for key, value in ROW.items() if key != "debt"}
FORMS = ["dataframe_records", "inputs", "instances"]


@pytest.fixture(scope="module")
def model(first_night):
    (folder,) = first_night.root.glob("mlruns/models/*/artifacts")
    return mlflow.pyfunc.load_model(str(folder))


def ask(model, body, kind="application/json"):
    text = body if isinstance(body, str) else json.dumps(body)
    response = scoring_server.invocations(text.encode(), kind, model, None).response
    return json.loads(response, parse_constant=pytest.fail)["predictions"]


def test_every_form_of_a_request_gets_the_same_answer(model):
    rows = [
        ROW,
        ROW | {"id": None, "late": None, "sector": "None"},
        ROW | {"id": "NA", "sector": None, "debt": -1.234},
    ]
    expected = ask(model, {"dataframe_records": rows})
    assert [row["id"] for row in expected] == ["007", None, "NA"]
    assert ask(model, pd.DataFrame(rows).to_csv(index=False), "text/csv") == expected
    split = {"columns": list(ROW), "data": [list(row.values()) for row in rows], "index": [5, 5, 2]}
    columns = {name: [row[name] for row in rows] for name in ROW}
    for body in ({"dataframe_split": split}, {"inputs": columns}, *({f: rows} for f in FORMS)):
        assert ask(model, body) == expected
    assert model.predict(pd.DataFrame(rows)).to_dict("records") == expected


def test_a_long_id_beside_a_null_keeps_its_digits(model):
    answer = ask(model, {"dataframe_records": [ROW | {"id": 2**53 + 1}, ROW | {"id": None}]})
    assert [row["id"] for row in answer] == [str(2**53 + 1), None]


@pytest.mark.parametrize("form", FORMS)
def test_a_key_is_refused_only_if_it_resembles_a_feature_that_the_row_lacks(form, model):
    blank, known = ask(model, {form: [ROW | {"debt": None}, ROW]})
    assert blank != known
    answered = [
        (NO_DEBT, blank),
        (NO_DEBT | {"debt_notes": "none", "extra": {"nested": [1]}}, blank),
        (NO_DEBT | {"debt": None, "debts": 3}, blank),
        (ROW | {"debts": 3}, known),
        (NO_DEBT | {"DEBT": 0.25}, known),
    ]
    assert ask(model, {form: [row for row, _ in answered]}) == [each for _, each in answered]
    with pytest.raises(mlflow.MlflowException) as refusal:
        ask(model, {form: [ROW, NO_DEBT | {"debts": 3}]})
    assert "Row 2 has the key 'debts', and no column 'debt'" in refusal.value.message
    assert refusal.value.get_http_status_code() == 400


def test_a_batch_that_is_off_is_answered_and_logged(model, caplog):
    rows = new_applicants()
    assert len(model.predict(rows.assign(income=rows.income * 100))) == len(rows)
    assert "check its unit" in caplog.text


def test_a_version_describes_its_inputs_and_carries_no_more_than_it_needs(model, first_night):
    kinds = dict.fromkeys(["income", "late", "debt"], "number") | {"sector": "category"}
    assert model.metadata.metadata["inputs"] == {"id": "id", **kinds}
    sentence = first_night.project.mlflow.get_model_version("fair-classifier", "1").description
    assert "debt (number), sector (category)" in sentence
    with pytest.raises(mlflow.MlflowException) as refusal:
        ask(model, {"dataframe_records": []})
    assert sentence in refusal.value.message

    (folder,) = first_night.root.glob("mlruns/models/*/artifacts")
    requirements = (folder / "requirements.txt").read_text()
    assert "scikit-learn==" in requirements and "torch" not in requirements
    assert len([file for file in folder.rglob("*") if file.is_file()]) < 12
