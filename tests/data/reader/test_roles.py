"""Classes, the incumbent, the time, and a table whose outcomes are still to come."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from problems import refuses
from tables import changed, init, loans, save

from fair_ssl_pipeline.data.reader.reading import read_features, read_frame
from fair_ssl_pipeline.errors import InputError

TABLE = loans(300)[["loan_id", "debt", "gender", "repaid"]]
SCORE = pd.Series(np.random.default_rng(1).integers(500, 800, 300), dtype=float)
APPROVED = SCORE >= 640
BOOKED = TABLE.assign(repaid=TABLE.repaid.fillna("yes").where(APPROVED))
GRADED = TABLE.assign(repaid=["grade 10", "Grade 2", "None", "grade 2 ", ""] * 60)


def said(ingested):
    return "\n".join(map(str, ingested.problems))


def test_classes_keep_their_values_and_their_order(tmp_path):
    path = save(GRADED, tmp_path)
    found = init(path, positive=(), classes=True)
    assert found.description.labels == ["grade 2", "grade 10", "None"]
    ranked = init(path, positive=(), order=["none", "GRADE 10", "grade 2", "grade 1"])
    assert ranked.description.labels == ["None", "grade 10", "grade 2", "grade 1"]
    assert ranked.description.pos_label is None and "No row of 'repaid' is 'grade 1'" in said(
        ranked
    )
    assert_frame_equal(read_frame(ranked.table, ranked.description).table, found.table)
    with refuses("new_outcome", new=["grade 3"]):
        read_frame(GRADED.replace("None", "grade 3"), found.description)
    with pytest.raises(InputError, match=r"--order lacks 'None'.*names 'nine'"):
        init(path, positive=(), order=["nine", "grade 10", "grade 2"])
    assert "folds the 3 values" in said(init(path, positive=["None"]))


def test_two_values_in_order_are_the_two_sides_and_minus_one_can_be_a_class(tmp_path):
    found = init(save(TABLE, tmp_path), positive=(), order=["yes", "no"]).description
    assert (found.pos_label, found.classes) == ("no", [])
    path = save(TABLE.assign(repaid=[-1, 0, 1] * 100), tmp_path)
    assert init(path, positive=(), classes=True).table.repaid.notna().all()
    assert init(path, positive=["1"]).table.repaid.isna().sum() == 100


@pytest.mark.parametrize("outcomes", [{}, {"repaid": ""}, {"repaid": ["yes", ""] * 150}])
def test_the_other_outcome_is_named_by_the_first_table_that_shows_it(outcomes, tmp_path):
    description = init(save(TABLE.drop(columns="repaid").assign(**outcomes), tmp_path)).description
    assert (description.negative, description.target_optional) == ([], not outcomes)
    later = read_frame(TABLE.assign(repaid=["Y", "yes", "no", "N", "n/a"] * 60), description)
    assert later.description.labels == ["no", "yes"]
    assert list(later.table.repaid[:5].fillna("")) == ["yes", "yes", "no", "no", ""]
    for unclear in (["yes", "no", "late"], ["yes", "yse", ""]):
        with refuses("unclear_negative"):
            read_frame(TABLE.assign(repaid=unclear * 100), description)


def test_a_slip_is_not_taken_for_an_outcome_that_is_still_to_come(tmp_path):
    path = save(TABLE.assign(repaid="no"), tmp_path)
    assert init(path).description.labels == ["no", "yes"]
    with refuses("favourable_absent", value="N"):
        init(path, positive=["N"])
    with refuses("no_target", column="paid_back"):
        init(path, target="paid_back", id=None)


@pytest.mark.parametrize(
    ("column", "cutoff"),
    [
        (SCORE, ["640"]),
        (APPROVED.map({True: "Accept", False: "reject"}), ["accept"]),
        (APPROVED.map({True: "Accept", False: "reject"}), []),
        (1 - APPROVED, []),
        (APPROVED + 0, ["0.5"]),
    ],
)
def test_the_incumbent_marks_the_approved_rows_and_is_no_feature(column, cutoff, tmp_path):
    path = save(BOOKED.assign(old=column.mask(TABLE.index == 7)), tmp_path)
    found = init(path, incumbent="OLD", incumbent_cutoff=cutoff)
    old, description = found.table.OLD, found.description
    assert old.isna().sum() == 1 and (old >= description.approved_from).drop(7).equals(
        APPROVED.drop(7)
    )
    assert list(read_features(TABLE[["debt"]], description).table) == ["debt"]


def test_init_names_the_column_on_one_side_of_which_outcomes_are_blank(tmp_path):
    words = APPROVED.map({True: "ok", False: "no"})
    warnings = said(init(save(BOOKED.assign(old=SCORE, verdict=words), tmp_path)))
    assert f"--incumbent old --incumbent-cutoff {SCORE[APPROVED].min():g}" in warnings
    assert "--drop verdict" in warnings
    warnings = said(init(save(BOOKED.assign(verdict=words), tmp_path)))
    assert '--incumbent verdict --incumbent-cutoff "ok"' in warnings
    assert "its sign turned" in said(init(save(BOOKED.assign(old=-SCORE), tmp_path)))
    at_random = save(TABLE.assign(old=SCORE, verdict=words), tmp_path)
    assert "--incumbent" not in said(init(at_random))
    with refuses("no_approval_named"):
        init(at_random, incumbent="verdict")


def test_a_score_that_runs_against_the_outcomes_is_reported(tmp_path):
    good = SCORE + 200 * (TABLE.repaid == "yes")
    assert said(init(save(TABLE.assign(old=good), tmp_path), incumbent="old")) == ""
    assert "sign turned" in said(init(save(TABLE.assign(old=-good), tmp_path), incumbent="old"))


@pytest.mark.parametrize(
    ("cells", "dates"),
    [
        (["13/04/2024", "01/02/2023"], ["2024-04-13", "2023-02-01"]),
        (["2024", "202304"], ["2024-01-01", "2023-04-01"]),
        (["2024 Q2", "Q4 2023"], ["2024-04-01", "2023-10-01"]),
    ],
)
def test_the_time_is_a_date_or_a_period_and_may_be_blank(cells, dates, tmp_path):
    found = init(save(TABLE.assign(when=[*cells, ""] * 100), tmp_path), time="when")
    assert list(found.table.when[:2]) == list(pd.to_datetime(dates))
    assert "'when' is blank in 100 row(s)" in said(found)
    assert "when" not in found.description.features


def test_the_ingested_table_is_the_callers_own_to_change(tmp_path):
    source, from_file = TABLE.copy(), init(save(TABLE, tmp_path))
    for table in (from_file.table, read_frame(source, from_file.description).table):
        table.loc[0, "debt"] = -1.0
    assert_frame_equal(source, TABLE)


def test_merge_joins_groups_with_their_other_spellings(tmp_path):
    path = save(TABLE.assign(gender=["female", "F", "male", "M", "woman"] * 60), tmp_path)
    found = init(path, merge=[("Gender", ["women", "female", "woman"])])
    assert found.table.gender.value_counts().to_dict() == {"women": 180, "male": 120}
    with refuses("merge_value_absent", hint=" Did you mean 'woman'?"):
        init(path, merge=[("gender", ["female", "womman"])])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": ["a", "b", "c"]}, "takes the place of"),
        ({"positive": [], "negative": []}, "list the favourable outcome"),
        ({"positive": [], "negative": [], "classes": list("abc"), "order": list("abd")}, "each of"),
        ({"incumbent_cutoff": 3}, "needs `incumbent`"),
        ({"time": "gender"}, "no other role"),
    ],
)
def test_settings_that_clash_are_refused(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        changed(init(save(TABLE.head(40), tmp_path)).description, **settings)
