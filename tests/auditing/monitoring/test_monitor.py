"""`Monitor`, as a program uses it."""

import json
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from problems import refuses

from fair_ssl_pipeline import InputError, Monitor, audit
from fair_ssl_pipeline.auditing.monitoring.state import problems
from fair_ssl_pipeline.auditing.monitoring.window import over_time


def exact(rows=200, **rates):
    """Decisions and groups with just these rates."""
    decided = [np.arange(rows) < round(rows * rate) for rate in rates.values()]
    return np.concatenate(decided).astype(int), np.repeat(list(rates), rows)


def run(monitor, nights, rows, **more):
    return [monitor.update(*rows, **more) for _ in range(nights)][-1]


FAIR, UNFAIR = exact(a=0.5, b=0.5), exact(a=0.6, b=0.3)


def test_a_long_good_past_hides_no_jump():
    rng, monitor, groups = np.random.default_rng(0), Monitor(), np.repeat([0, 1], 250)
    nights = [rng.random(500) < 0.45 + gap * groups for gap in [0.02] * 100 + [0.12] * 14]
    states = [monitor.update(night, groups) for night in nights]
    assert not any(state.alarm for state in states[:100])
    assert states[99].interval[0] <= 0.02 <= states[99].interval[1] < 0.05
    assert "shown to be within the limit" in states[99].summary
    state = states[-1]
    assert state.alarm and 95 <= state.window[0] <= 106
    assert 0.05 <= state.interval[0] < 0.12 < state.interval[1]
    assert audit(np.concatenate(nights), np.tile(groups, 114)).verdict == "pass"


@pytest.mark.parametrize(
    ("constraint", "labels"),
    [
        ("demographic_parity", {}),
        ("equalized_odds", {}),
        ("demographic_parity", {"order": [0, 1, 2]}),
        ("equal_opportunity", {"classes": [0, 1, 2]}),
    ],
)
def test_the_figures_are_an_audits_of_the_same_rows(constraint, labels):
    rng, size = np.random.default_rng(1), 3 if labels else 2
    rows = pd.DataFrame(
        {
            "decisions": rng.integers(size, size=1500),
            "y_true": np.where(rng.random(1500) < 0.7, rng.integers(size, size=1500), np.nan),
            "sample_weight": rng.lognormal(size=1500).clip(max=9).round(2) + 0.01,
        }
    )
    groups = pd.DataFrame(
        {"sex": rng.choice(["f", "m", None], 1500), "age": rng.integers(3, size=1500)}
    )
    asked = {"constraint": constraint, "judge_intersections": True, "blanks": "group", **labels}
    monitor = Monitor(**asked)
    for part in np.split(np.arange(1500), 3):
        state = monitor.update(**rows.iloc[part], sensitive_features=groups.iloc[part])
    result = audit(**rows, sensitive_features=groups, **asked)
    assert (state.gap, state.ratio) == pytest.approx((result.gap, result.ratio), nan_ok=True)
    assert state.interval[0] <= result.interval[0] and result.interval[1] <= state.interval[1]
    assert not state.alarm and state.window == [1, 2, 3]


def test_an_alarm_stays_until_the_gap_is_shown_to_be_mended_and_can_come_again():
    monitor = Monitor()
    assert run(monitor, 6, UNFAIR).alarm
    state = run(monitor, 12, exact(a=0.55, b=0.5))
    assert state.alarm and state.window == [1, 2, 3, 4, 5, 6]
    assert "Since then, in batches 7 to 18: the selection rate is 55.0% for 'a'" in state.summary
    state = run(monitor, 25, FAIR)
    assert not state.alarm and state.gap == 0 and "The last alarm ended at batch" in state.summary
    assert run(monitor, 3, UNFAIR).alarm and len(monitor.history.alarms) == 2


def test_an_alarm_whose_evidence_is_corrected_away_stays_and_says_so():
    monitor = Monitor()
    assert monitor.update(*exact(a=0.7, b=0.2), batch="x").alarm
    state = monitor.update(exact(a=0.7, b=0.2)[0], ["a", "b"] * 200, batch="x")
    assert state.alarm and state.interval[0] == 0 and "would not be raised" in state.summary


def test_mending_one_comparison_does_not_end_anothers_alarm():
    monitor = Monitor()
    run(monitor, 4, exact(a=0.6, b=0.3, c=0.3))
    assert run(monitor, 25, exact(a=0.5, b=0.5, c=0.44)).alarm
    assert not run(monitor, 30, exact(a=0.5, b=0.5, c=0.5)).alarm


def test_a_cleared_alarm_returns_only_for_new_evidence():
    monitor = Monitor()
    run(monitor, 5, UNFAIR)
    state = monitor.clear()
    assert not state.alarm and state.window == [] and "cleared by hand" in state.summary
    assert not monitor.update(*FAIR).alarm
    assert run(monitor, 3, UNFAIR).alarm


def test_late_groups_expose_an_earlier_week_and_that_alarm_is_seen_before_it_ends():
    monitor, blank = Monitor(), [None] * 400
    for day in range(4):
        monitor.update(UNFAIR[0], blank, batch=f"day {day}")
    assert not run(monitor, 30, FAIR).alarm
    for day in range(4):
        monitor.count(*UNFAIR, batch=f"day {day}")
    state = monitor.judge()
    assert state.alarm and state.window == [f"day {day}" for day in range(4)]
    assert not monitor.update(UNFAIR[0], blank, batch="day 0").is_new
    assert not monitor.update(*FAIR).alarm


def test_a_name_counts_once_and_not_for_other_decisions(tmp_path):
    monitor, rows = Monitor(), exact(a=0.6, b=0.45)
    assert run(Monitor(), 9, rows).alarm
    assert monitor.update(*rows, batch=date(2025, 1, 1)).is_new
    monitor.to_json(tmp_path / "state.json")
    monitor = Monitor.from_json(tmp_path / "state.json")
    state = run(monitor, 9, rows, batch=date(2025, 1, 1))
    assert not state.is_new and not state.alarm and state.window == ["2025-01-01"]
    with refuses("batch_name_taken"):
        monitor.update(*FAIR, batch="2025-01-01")


def test_a_ratio_is_watched_where_the_gap_is_small():
    batch = exact(2000, a=0.06, b=0.03)
    assert not run(Monitor(), 8, batch).alarm
    state = run(Monitor(max_gap=None, min_ratio=0.8), 8, batch)
    assert state.alarm and state.ratio == pytest.approx(0.5)
    assert 0.3 < state.ratio_interval[0] < 0.5 < state.ratio_interval[1] <= 0.8
    state = run(Monitor(min_ratio=0.8), 8, exact(2000, a=0.3, b=0.3))
    assert state.ratio_interval[0] > 0.8 and state.ratio_interval[1] == 1


def test_an_intersection_alarms_only_if_it_is_judged():
    decided, cell = exact(aa=0.7, ab=0.3, ba=0.3, bb=0.7)
    batch = decided, {"x": [each[0] for each in cell], "y": [each[1] for each in cell]}
    assert not run(Monitor(), 3, batch).alarm
    assert "in 'x & y'" in run(Monitor(judge_intersections=True), 3, batch).summary


def test_a_group_that_appears_later_is_judged_and_spellings_of_a_number_meet():
    monitor = Monitor()
    monitor.update(FAIR[0], np.repeat([True, False], 200))
    state = run(monitor, 3, (exact(a=0.5, b=0.5, c=0.1)[0], np.repeat([1.0, 0.0, 2.0], 200)))
    assert state.alarm and state.by_group.group.tolist() == ["2", "False", "True"]
    monitor.update([1, 0], [-1, 2])
    assert len(monitor.state.by_group) == 3


def test_grades_are_judged_as_at_least():
    batch = np.repeat(["low", "high", "mid"], [100, 100, 200]), FAIR[1]
    summary = run(Monitor(order=["low", "mid", "high"]), 2, batch).summary
    assert "rate of 'mid' or better is 100.0% for 'b' and 50.0% for 'a'" in summary


def test_groups_that_are_known_more_often_for_the_selected_raise_no_false_alarm():
    decided, groups = exact(4000, a=0.14, b=0.1)
    batch = decided, np.where((decided == 1) | (np.arange(8000) % 10 == 0), groups, None)
    assert run(Monitor(blanks="group"), 12, batch).alarm
    assert not run(Monitor(), 12, batch).alarm
    assert run(Monitor(blanks="features"), 2, batch).gap == pytest.approx(0.04, abs=0.001)


def test_a_young_batch_in_which_the_selected_have_answered_first_is_adjusted_by_itself():
    decided, groups = exact(250, a=0.14, b=0.1)
    monitor = Monitor(blanks="features")
    run(monitor, 20, (decided, groups))
    monitor.update(decided, np.where((decided == 1) | (np.arange(500) % 10 == 0), groups, None))
    young = over_time(monitor.history.detector, "group", "max_gap", 1)[-1]
    assert young == pytest.approx(0.04, abs=0.005)


def test_a_persons_repeated_rows_are_one_piece_of_evidence():
    batch = [np.repeat(each, 40) for each in exact(10, a=0.6, b=0.3)]
    assert Monitor().update(*batch).alarm
    assert not Monitor().update(*batch, clusters=np.arange(800) // 40).alarm


def test_a_base_rate_that_moves_with_the_mix_of_groups_is_a_warning_and_no_alarm():
    monitor = Monitor()
    for rate, sizes in [(0.8, [400, 50]), (0.2, [50, 400])] * 10:
        decided = np.concatenate([np.arange(size) < rate * size for size in sizes])
        state = monitor.update(decided, np.repeat(["a", "b"], sizes))
    assert not state.alarm and state.interval[0] == 0 and state.interval[1] >= state.gap > 0.4
    assert [each.code for each in problems(state)] == ["confounded_by_batch"]


@pytest.mark.parametrize(
    ("asked", "batches", "code"),
    [
        ({}, [(FAIR[0], [None] * 400)], "not_watched_yet"),
        ({}, [FAIR, (FAIR[0], [None] * 400)], "batch_without_groups"),
        ({}, [exact(a=0.9), exact(b=0.1)], "group_comes_alone"),
        ({}, [(UNFAIR[0], np.where(UNFAIR[0], UNFAIR[1], None))], "no_overlap"),
        (
            {},
            [FAIR, *[(UNFAIR[0], np.where(UNFAIR[0], UNFAIR[1], None))] * 30],
            "no_recent_overlap",
        ),
        (
            {"constraint": "equal_opportunity"},
            [(*FAIR, np.where(FAIR[1] == "a", 1, np.nan))],
            "group_without_outcome",
        ),
        ({}, [FAIR, exact(a=0, b=0)], "one_decision"),
        ({"constraint": "equal_opportunity"}, [FAIR], "no_complete_rows"),
        (
            {"constraint": "equal_opportunity"},
            [(*UNFAIR, np.where(UNFAIR[0], 1, np.nan))],
            "no_overlap",
        ),
        (
            {},
            [(*FAIR, None, None, np.full(400, size)) for size in (1, 100)],
            "weights_in_another_unit",
        ),
    ],
)
def test_a_monitor_that_cannot_see_says_so(asked, batches, code):
    monitor = Monitor(**asked)
    state = [monitor.update(*batch) for batch in batches][-1]
    found = {each.code: str(each) for each in problems(state)}
    assert found[code] in state.warnings and Monitor().update(*FAIR).warnings == []


def test_a_new_label_counts_as_unfavourable_aloud():
    monitor = Monitor(pos_label=1)
    monitor.update(*FAIR)
    assert "'2' is a new label" in monitor.update(2 * FAIR[0], FAIR[1]).warnings[0]


def test_rows_known_for_one_decision_alone_are_never_called_within_the_limit():
    decided, groups = exact(5000, a=0.6, b=0.3)
    for blanks in ("either", "group"):
        state = Monitor(blanks=blanks).update(decided, np.where(decided, groups, None))
        assert "shown to be within" not in state.summary


@pytest.mark.parametrize(
    ("batch", "code"),
    [
        (([], []), "empty_batch"),
        (([1, None], ["a", "b"]), "blank_decisions"),
        (([1, 0], ["a"]), None),
        (([1, 2], ["a", "b"]), "third_label"),
        ((np.linspace(0, 1, 400), FAIR[1]), "scores_as_decisions"),
        ((*FAIR, ["good"] * 400), "outcome_labels_differ"),
        ((*FAIR, None, None, np.ones(400)), "weights_in_some_batches"),
        ((FAIR[0], {"sex": FAIR[1], "age": FAIR[1]}), "other_sensitive_columns"),
        ((FAIR[0], np.arange(400)), "too_many_groups"),
        ((*FAIR, None, np.ones((3, 2))), None),
    ],
)
def test_a_refused_batch_changes_nothing(batch, code):
    monitor = Monitor()
    monitor.update(*FAIR)
    before = monitor.history
    with pytest.raises(InputError) as caught:
        monitor.update(*batch)
    assert code in (caught.value.code, None) and monitor.history is before


def test_a_favourable_label_that_never_comes_is_refused():
    monitor = Monitor(pos_label="hired")
    monitor.update(["no", "no"], ["a", "b"])
    with refuses("favourable_label_absent"):
        monitor.update(["no", "taken on"], ["a", "b"])


def test_a_saved_monitor_goes_on_as_if_it_had_not_stopped(tmp_path):
    asked, path = {"min_ratio": 0.8, "pos_label": np.int64(1)}, tmp_path / "state.json"
    steady, weights = Monitor(**asked), np.random.default_rng(0).uniform(1, 2, 400)
    Monitor(**asked).to_json(path)
    for batch in [FAIR, *[UNFAIR] * 4, FAIR]:
        stopped = Monitor.from_json(path)
        states = [each.update(*batch, sample_weight=weights) for each in (steady, stopped)]
        stopped.to_json(path)
        assert states[0].summary == states[1].summary and states[0].interval == states[1].interval
    assert Monitor.from_json(path).state.alarm


def test_a_state_of_another_version_or_a_damaged_one_is_refused(tmp_path):
    monitor, path = Monitor(), tmp_path / "state.json"
    monitor.update(*FAIR)
    monitor.to_json(path)
    text = path.read_text()
    stored = json.loads(text)
    assert stored["format_version"] == 3
    for content, code in [
        (json.dumps(stored | {"format_version": 4}), "newer_format"),
        (json.dumps(stored | {"batches": []}), "damaged_state"),
        (text[:200], "damaged_state"),
        ("[]", "damaged_state"),
    ]:
        path.write_text(content)
        with refuses(code):
            Monitor.from_json(path)


def features(rng, rows, income=50_000):
    return pd.DataFrame(
        {
            "income": rng.normal(income, income / 5, rows).round(2),
            "town": ["Littlewick", *rng.choice(["Bern", "Basel"], rows - 1)],
            "name": [f"Person {at}" for at in range(rows)],
            "day": pd.Timestamp("2025-01-01") + pd.Timedelta(days=income),
        }
    )


def test_the_state_and_the_page_show_drift_and_hold_nobodys_values(tmp_path):
    rng, monitor = np.random.default_rng(0), Monitor()
    # With 101 rows, each decile is one person's income.
    tables = [features(rng, 3), features(rng, 101), features(rng, 101), features(rng, 101, 500)]
    states = [
        monitor.update(np.arange(len(X)) % 2, np.resize(["<b>a", "<b>a", "b"], len(X)), X=X)
        for X in tables
    ]
    assert [state.drifted for state in states] == [[], [], [], ["income"]]
    monitor.to_json(tmp_path / "state.json")
    monitor.to_html(tmp_path / "page.html")
    stored, page = (
        tmp_path.joinpath(name).read_text("utf-8") for name in ("state.json", "page.html")
    )
    assert "Bern" in stored and not re.search("Littlewick|Person", stored + page)
    incomes = set(pd.concat(tables).income)
    assert not incomes & set(map(float, re.findall(r"\d+\.\d+", stored)))
    assert "check its unit" in page and "<svg" in page and "&lt;b&gt;a" in page


def test_no_edge_of_the_drift_profile_is_a_whole_number_that_few_people_have():
    ages, monitor = pd.Series(np.random.default_rng(0).integers(18, 90, 100)), Monitor()
    monitor.update(np.arange(100) % 2, ["a"] * 100, X=ages.to_frame("age"))
    (stored,) = monitor.history.reference["profile"]["columns"]
    rare = set(ages[ages.map(ages.value_counts()) < 5])
    assert rare & set(ages.quantile(np.arange(1, 10) / 10).round())
    assert not rare & {*stored["bands"]["edges"], *stored["scale"]["sizes"]}
