"""Alarms on performance, and what must neither raise nor end an alarm."""

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline import Monitor


def reopened(monitor, tmp_path):
    monitor.to_json(tmp_path / "state.json")
    return Monitor.from_json(tmp_path / "state.json")


@pytest.mark.parametrize(
    ("bad", "margin", "alarm"), [(0.3, 0.05, True), (0.1, 0.05, False), (0.3, None, False)]
)
def test_worse_outcomes_among_the_selected_alarm(tmp_path, bad, margin, alarm):
    rng, monitor = np.random.default_rng(0), Monitor(performance_margin=margin)

    def nights(share, count):
        for _ in range(count):
            decided = rng.random(500) < 0.5
            y = np.where(decided, rng.random(500) > share, np.nan)
            state = monitor.update(decided * 1, rng.integers(2, size=500), y)
        return state

    nights(0.06, 4)
    monitor = reopened(monitor, tmp_path)
    state = nights(bad, 4)
    assert state.alarm == alarm == ("bad outcomes among the selected" in state.summary)
    monitor.to_html(tmp_path / "page.html")
    assert not nights(0.06, 6).alarm


def test_a_falling_recall_alarms():
    rng, monitor = np.random.default_rng(0), Monitor()
    for recall in (0.9, 0.9, 0.6, 0.6):
        y = rng.random(800) < 0.5
        state = monitor.update(y & (rng.random(800) < recall), rng.integers(2, size=800), y)
    assert state.alarm and "good outcomes turned away" in state.summary


def test_batches_in_which_nobody_is_selected_end_no_alarm():
    monitor, sex = Monitor(), ["f", "m"] * 1000
    assert monitor.update([0, 1, 1, 1] * 500, sex).alarm
    assert all(monitor.update([0] * 2000, sex).alarm for _ in range(5))
    assert not [monitor.update([0, 0, 1, 1, 1, 1, 1, 1] * 250, sex) for _ in range(8)][-1].alarm


def test_the_same_people_are_no_new_evidence_but_a_clear_gap_among_them_alarms(tmp_path):
    sex, people = [0, 1] * 200, np.arange(400)
    by_luck, clear = (
        np.where(sex, people < 220, people < 180),
        np.where(sex, people < 360, people < 40),
    )
    named, strangers = Monitor(), Monitor()
    for _ in range(30):
        named.update(by_luck, sex, clusters=people)
        strangers.update(by_luck, sex)
    assert strangers.state.alarm and not named.state.alarm
    assert reopened(named, tmp_path).update(clear, sex, clusters=people).alarm


@pytest.mark.parametrize("has_features", [True, False])
def test_features_correct_for_the_blanks_that_follow_them(tmp_path, has_features):
    rng, monitor = np.random.default_rng(0), Monitor(blanks="features")
    for _ in range(12):
        s, online = rng.integers(2, size=(2, 2000))
        decided = rng.random(2000) < 0.5 + (0.34 * online - 0.15) * (s - 0.5)
        groups = np.where(rng.random(2000) < 0.2 + 0.6 * online, s, np.nan)
        X = pd.DataFrame({"online": online}) if has_features else None
        monitor.update(decided * 1, groups, X=X)
    assert reopened(monitor, tmp_path).judge().alarm != has_features


def test_many_levels_from_one_distribution_do_not_drift():
    for shift in (0, 250):
        rng, monitor = np.random.default_rng(1), Monitor()
        for start in (0, shift):
            branch = np.where(rng.random(2000) < 0.3, start, rng.integers(300, size=2000))
            X = pd.DataFrame({"branch": [f"B{each}" for each in branch]})
            state = monitor.update(rng.random(2000) < 0.5, rng.integers(2, size=2000), X=X)
        assert bool(state.drifted) == bool(shift)
