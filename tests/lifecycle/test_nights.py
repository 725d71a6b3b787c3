"""Retraining night after night, through the whole pipeline and a real registry."""

import html
import shutil

import numpy as np
import pytest
from problems import refuses
from serving.desk import EARLY, TABLE, applicants

from fair_ssl_pipeline.errors import InputError, NoModelError
from fair_ssl_pipeline.lifecycle import evaluation
from fair_ssl_pipeline.serving import packed

FLIP = {"repaid": "defaulted", "defaulted": "repaid"}


def test_five_nights(make_desk, tmp_path):
    desk = make_desk(tmp_path / "desk")
    trained, tested = set(), set()

    def night(table, champion, versions, *phrases):
        reason = desk.night(table, train=["fair_classifier"])
        assert [phrase for phrase in phrases if phrase not in reason] == [], reason
        assert reason in html.unescape(desk.report)
        assert (desk.aliases["champion"], desk.versions) == (champion, versions)
        assert set(desk.predict().model_version) == {champion}
        trained.update(desk.project.load("train_rows").table.id)
        tested.update(desk.project.load("test_rows").table.id)
        return reason

    first = applicants(1200, EARLY)
    night(first, 1, 1, "Version 1 is promoted: no other model is in use")
    night(first, 1, 1, "No new version", "The champion is version 1")
    assert "drift" not in desk.audit["sections"]

    grown = applicants(2000, 1800).sample(frac=1, random_state=0)
    reason = night(grown, 2, 2, "Version 2 is promoted", "against version 1's")
    assert desk.tags(2)["decision"] == "promoted" and desk.tags(2)["reason"] in reason
    assert "Another release" not in reason
    sections = desk.audit["sections"]
    assert sections["drift"]["rows"] == [1200, 2000]
    assert next(c["name"] for c in sections["drift"]["columns"] if c["drifted"]) == "outcome"
    assert sections["champion"]["version"] == "1" and 0 <= sections["champion"]["gap"] < 1

    flipped = grown.assign(outcome=grown.outcome.map(FLIP))
    night(flipped, 2, 3, "labels may be corrupt", "fair-ssl promote 3", "still version 2")
    shuffled = grown.assign(outcome=np.random.default_rng(0).permutation(grown.outcome))
    night(shuffled, 2, 4, "labels may be corrupt", "fair-ssl promote 4", "still version 2")
    assert desk.aliases["challenger"] == 4 and desk.tags(4)["decision"] == "waiting"

    decisions = desk.predictions
    (desk.root / "table.csv").write_bytes(b"id,income\n1,\xff\xfe")
    with pytest.raises(InputError, match=r"table\.csv"):
        desk.night()
    assert (desk.last_status, desk.versions) == ("FAILED", 4)
    assert desk.predict().equals(decisions)

    assert len(tested) > 300 and not trained & tested


def test_a_worse_model_is_refused_and_the_next_night_says_so_again(later_desk):
    reason = later_desk.night(applicants().pipe(_with_wrong_debts_to_train_on, later_desk))
    assert "Version 3 is not promoted: on the same" in reason
    again = later_desk.night()
    assert again.startswith("No new version") and "Version 3 is not promoted" in again
    assert later_desk.aliases == {"champion": 2, "challenger": 3}


def _with_wrong_debts_to_train_on(table, desk):
    """Leave the validation rows as they were, so that only the training gets worse."""
    trains = table.id.isin(desk.project.load("train_rows").table.id)
    mixed = np.random.default_rng(0).permutation(table.debt)
    return table.assign(debt=table.debt.mask(trains, mixed))


@pytest.mark.parametrize(
    ("table", "params", "words"),
    [
        ({}, {"split": {"seed": 1}}, "the split rule has changed"),
        ({"positive": "defaulted", "negative": "repaid"}, {}, "predicts outcome = repaid"),
        ({"features": TABLE["features"] | {"late": "category"}}, {}, "champion reads 'late'"),
        ({}, {"register": {"promotion": "manual"}}, "promotion is manual"),
    ],
)
def test_a_person_decides_when_the_gate_cannot_or_may_not(table, params, words, desk):
    desk.describe(**table)
    reason = desk.night(applicants(), **params)
    assert words in reason and "fair-ssl promote 2" in reason
    assert desk.aliases["champion"] == 1 and desk.fit_to_serve
    assert "promoted by hand" in desk.by_hand("promote")
    assert desk.aliases["champion"] == 2 and words in desk.tags(2)["gate_reason"]


def test_an_unfair_model_is_vetoed_and_a_failing_champion_gives_way(make_desk, tmp_path, caplog):
    desk = make_desk(tmp_path / "desk")
    table = applicants(3000, 3000)
    table["income"] += np.where(table.sex == "male", 9_000, 0)
    table["outcome"] = table.outcome.mask(table.income > 55_000, "repaid")
    unfair = {"train": ["fair_classifier"], "models": {"fair_classifier": {"tolerance": 1}}}
    desk.describe(max_gap=0.05)
    assert "verdict is fail. There is no champion" in desk.night(table, **unfair)
    assert not desk.fit_to_serve
    with refuses("no_champion", NoModelError, reason=desk.tags(1)["reason"]):
        desk.predict()
    with refuses("challenger_fails", version=1):
        desk.by_hand("promote")
    desk.by_hand("promote", "1")
    desk.predict()
    assert "version 1 fails its audit" in caplog.text

    desk.describe(max_gap=0.08)
    assert "version 1 now fails its audit" in desk.night(train=["fair_classifier"])
    assert desk.aliases["champion"] == 2 and desk.fit_to_serve


def test_a_rollback_holds_until_the_next_promote(later_desk):
    desk = later_desk
    with refuses("unknown_version", version=["7"], latest=2):
        desk.by_hand("promote", "7")
    assert "Version 1 is the champion again" in desk.by_hand("rollback")
    with refuses("nothing_to_roll_back", version=1):
        desk.by_hand("rollback")
    assert "Version 2 is rolled back" in desk.night()
    assert "manual after a rollback" in desk.night(applicants(1600, 1600))
    assert desk.aliases == {"champion": 1, "challenger": 3}

    assert "the champion already" in desk.by_hand("promote", "1")
    assert "Version 4 is promoted" in desk.night(applicants(1700, 1700))


def test_a_damaged_version_never_takes_over_and_does_not_stop_the_night(later_desk):
    for file in later_desk.root.glob("mlruns/models/*/artifacts/artifacts/model.skops"):
        file.write_bytes(file.read_bytes()[:100])
    for arguments in (["rollback"], ["promote", "1"]):
        with refuses("version_unreadable", version=1):
            later_desk.by_hand(*arguments)
    assert later_desk.aliases["champion"] == 2
    reason = later_desk.night(applicants(1600, 1600))
    assert "Version 2 cannot be read" in reason and "fair-ssl promote 3" in reason
    assert "nothing can be scored" in reason and not later_desk.fit_to_serve


def test_a_champion_whose_files_are_gone_is_registered_again_for_a_person_to_promote(desk):
    desk.predict()  # The copy now knows that its files are its own.
    shutil.rmtree(desk.root / "mlruns")
    assert "fair-ssl promote 2" in desk.night() and not desk.fit_to_serve
    desk.by_hand("promote")
    assert set(desk.predict().model_version) == {2}


def test_an_export_that_loses_the_groups_waits(desk):
    table = applicants()
    reason = desk.night(table.assign(sex=table.sex.where(table.index < 60)))
    assert "60 rows where 'sex' is known, and it had 1,500" in reason
    assert desk.aliases["champion"] == 1 and desk.tags(2)["decision"] == "waiting"


def test_an_export_in_cents_waits(desk):
    table = applicants()
    reason = desk.night(table.assign(income=table.income * 100))
    assert "against the champion's table, 'income'" in reason and desk.aliases["champion"] == 1


def test_a_first_model_that_only_guesses_waits_night_after_night(make_desk, tmp_path):
    desk, table = make_desk(tmp_path / "desk"), applicants()
    desk.write(table.assign(outcome=np.random.default_rng(0).permutation(table.outcome)))
    for _ in range(2):
        assert "not shown to beat guessing" in desk.night() and not desk.fit_to_serve
    assert "promoted by hand" in desk.by_hand("promote")


def test_a_cross_fitted_champion_is_compared_on_rows_that_neither_side_saw(desk):
    desk.describe(max_gap=0.5)  # Both pass, so that their scores decide.
    cross = {"train": ["fair_classifier"], "split": {"mode": "cross"}}
    reason = desk.night(applicants(), **cross)
    validation = desk.project.load("validation_rows")
    assert f"Version 2 is promoted: on the same {len(validation)} labeled" in reason
    assert desk.audit["rows"] == 1500 and desk.audit["sections"]["procedure"]["folds"] == 5
    packed._built.clear()  # as in the next night's process
    assert "on the same 1,600 labeled" in desk.night(applicants(1600, 1600), **cross)
    assert len(desk.predict()) == 200


def test_the_gate_withholds_the_pass_that_the_champions_report_withheld(
    make_desk, tmp_path, monkeypatch
):
    desk = make_desk(tmp_path / "desk")
    desk.describe(max_gap=0.2)
    cross = {"train": ["fair_classifier"], "split": {"mode": "cross"}}
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "HOMOGENEITY_LEVEL", 2)  # At this level, no folds agree.
        desk.night(applicants(), **cross)
        assert desk.audit["sections"]["procedure"]["pass_withheld"]
        report = desk.audit
        assert report["verdict"] == "inconclusive"
        desk.night(**cross, register={"promotion": "manual"})  # The same table, a new version.
    second_look = desk.audit["sections"]["champion"]
    assert second_look == {"version": "1"} | {
        key: report[key] for key in ("verdict", "assumption", "gap", "interval")
    }
    assert "verdict is inconclusive" in desk.by_hand("status")


def test_a_moved_workspace_scores_retrains_and_rolls_back(desk, tmp_path):
    before = desk.predict()
    moved = desk.copy(tmp_path / "é 100%" / "moved")
    shutil.rmtree(desk.root)
    assert moved.predict().equals(before)
    assert "Version 2 is promoted" in moved.night(applicants())
    moved.by_hand("rollback")
    assert moved.predict().equals(before)
    assert not desk.root.exists()
