"""The `predict` pipeline, on files as people save them."""

import csv

import pandas as pd
import pytest
from problems import refuses
from serving.desk import TABLE, applicants, new_applicants

from fair_ssl_pipeline.errors import InputError, NoModelError
from fair_ssl_pipeline.pipelines.predict import nodes

ROWS = new_applicants()


@pytest.fixture(scope="module")
def scorer(second_night, tmp_path_factory):
    return second_night.copy(tmp_path_factory.mktemp("predict") / "desk")


@pytest.fixture(scope="module")
def expected(scorer):
    return scorer.predict()


def test_predict_gives_the_estimators_decisions_in_input_order(scorer, expected):
    estimator = scorer.project.load("selected_model").model.estimator
    assert list(expected) == ["id", "decision", "probability", "score", "model_version"]
    assert list(expected.id) == list(ROWS.id) and set(expected.model_version) == {2}
    assert list(expected.decision) == list(estimator.predict(ROWS[list(TABLE["features"])]))
    assert set(expected.decision) == {"repaid", "defaulted"}
    assert not scorer.predict(model=1).decision.equals(expected.decision)


EXPORTS = {
    "reordered.csv": lambda to: ROWS.iloc[:, ::-1].assign(note="x").to_csv(to),
    "european.csv": lambda to: ROWS.to_csv(to, sep=";", decimal=",", encoding="utf-8-sig"),
    "tabs.txt": lambda to: ROWS.rename(columns=str.upper).to_csv(to, sep="\t"),
    "book.xlsx": lambda to: ROWS.to_excel(to, startrow=2, index=False),
    "rows.parquet": lambda to: ROWS.set_index("id").to_parquet(to),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_another_export_of_the_same_rows_scores_the_same(name, scorer, expected):
    EXPORTS[name](scorer.root / name)
    pd.testing.assert_frame_equal(scorer.predict(input=name), expected)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encoding_can_be_set_after_training(encoding, scorer, expected):
    scorer.write(ROWS, "windows.csv", encoding=encoding)
    with refuses("wrong_encoding"):
        scorer.predict(input="windows.csv")
    assert scorer.predict(input="windows.csv", table={"encoding": encoding}).equals(expected)


def test_categories_that_training_never_had_are_named(scorer, monkeypatch):
    warnings = []
    monkeypatch.setattr(nodes.logger, "warning", lambda text, *args: warnings.append(text % args))
    scorer.predict()
    assert not any("hardly had" in warning for warning in warnings)
    scorer.predict(table={"encoding": "cp1252"})
    assert any("'cafÃ©'" in warning and "table.encoding" in warning for warning in warnings)


def test_a_champion_that_the_user_may_not_mean_is_warned_of(desk, monkeypatch):
    warnings = []
    monkeypatch.setattr(nodes.logger, "warning", lambda text, *args: warnings.append(text % args))
    assert desk.tags(1)["verdict"] == "inconclusive"
    desk.predict()
    assert not any("version 1" in warning for warning in warnings)
    desk.predict(register={"require_pass": True})
    assert "version 1's audit is inconclusive" in warnings[-1]

    desk.night(applicants(), register={"promotion": "manual"})
    assert set(desk.predict().model_version) == {1} and "fair-ssl promote 2" in warnings[-1]


def test_a_dropped_column_decides_nothing(desk):
    desk.describe(drop=["late"])
    with refuses("champion_reads_dropped", NoModelError, columns=["late"]):
        desk.predict()
    assert set(desk.predict(model=1).model_version) == {1}
    assert "version 1 reads 'late', now dropped" in desk.night(applicants())
    desk.write(
        new_applicants().drop(columns="late").reindex(range(279, 480)).assign(id="a"), "new.csv"
    )
    assert desk.predict().decision.isna().tolist() == [True, *[False] * 200]


def test_a_file_that_is_clearly_off_is_scored_only_when_allowed(scorer, expected, caplog):
    scorer.write(ROWS.assign(income=ROWS.income * 100), "cents.csv")
    before = scorer.predictions
    for allowed in (False, "debt"):
        with refuses("unlike_training_table", columns=["income"]):
            scorer.predict(input="cents.csv", allow_mismatch=allowed)
    assert scorer.predictions.equals(before)
    assert len(scorer.predict(input="cents.csv", allow_mismatch="income")) == len(ROWS)
    assert "Warning: 'income' is typically" in caplog.text


def test_ids_stay_text_in_a_spreadsheet(scorer):
    ids = ["=1+1", "+SUM(A1)", "@x", "-1+2", 'a,"b"', "-7"]
    scorer.write(ROWS.head(len(ids)).assign(id=ids), "formulas.csv")
    scorer.project.run("predict", input="formulas.csv", output="out/scores.csv")
    with (scorer.root / "out/scores.csv").open(newline="", encoding="utf-8") as file:
        written = [row["id"] for row in csv.DictReader(file)]
    assert written == ["'=1+1", "'+SUM(A1)", "'@x", "'-1+2", 'a,"b"', "-7"]


def test_a_group_aware_champion_needs_the_group_and_says_so(desk):
    aware = {
        "train": ["fair_classifier"],
        "models": {"fair_classifier": {"group_aware": True}},
        "selection": {"allow_group_aware": True},
    }
    reason = desk.night(applicants(), **aware)
    assert "Version 2 is promoted" in reason and "rows also need 'sex'" in reason
    with refuses("missing_columns", missing=["sex"]):
        desk.predict()

    rows = ROWS.assign(sex=["male", "female", None, "MALE"] * 50)
    desk.write(rows, "new.csv")
    estimator = desk.project.load("selected_model").model.estimator
    decisions = estimator.predict(
        rows[list(TABLE["features"])], rows[["sex"]].replace("MALE", "male")
    )
    assert list(desk.predict().decision) == list(decisions)
    desk.write(rows.assign(sex="other"), "new.csv")
    with pytest.raises(InputError, match="'other'"):
        desk.predict()
