"""Rare groups and labels lose their names, and nothing else."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline import Monitor, audit
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore


def rows(rare, each):
    """Two groups that are treated alike, then `each` refusals for each of the rare ones."""
    groups = np.concatenate([np.repeat(["a", "b"], 4000), np.repeat(rare, each)])
    return np.append(np.resize([0, 1], 8000), np.zeros(len(rare) * each, int)), groups


def stored(monitor, folder):
    monitor.to_json(path := folder / "monitor.json")
    return path.read_text()


@pytest.mark.parametrize("each", [1, 4, 40])
def test_hiding_names_changes_no_verdict(each):
    decisions, groups = rows([f"write-in {n}" for n in range(12)], each)
    people = pd.factorize(np.where(np.arange(len(groups)) < 8000, np.arange(len(groups)), groups))[
        0
    ]
    hidden = audit(decisions, groups, clusters=people)
    with mock.patch("fair_ssl_pipeline.judging.privacy.MIN_HOLDERS", 0):
        named = audit(decisions, groups, clusters=people)
    assert (hidden.verdict, hidden.gap, hidden.interval) == (
        named.verdict,
        named.gap,
        named.interval,
    )
    assert hidden.by_group.rows.sum() == len(groups)
    assert "write-in" in json.dumps(named.to_dict())
    assert "write-in" not in json.dumps(hidden.to_dict())


@pytest.mark.parametrize("by_person", [False, True])
def test_a_monitor_names_a_group_from_its_fifth_person_on(by_person, tmp_path):
    monitor = Monitor()
    for night in range(1, 7):
        decisions, groups = rows(["write-in"], 3 if by_person else 1)
        people = np.minimum(np.arange(len(groups)), 8000) + 10_000 * night
        monitor.update(decisions, groups, clusters=people if by_person else None)
        assert ("write-in" in stored(monitor, tmp_path)) == (night >= 5)
        monitor = Monitor.from_json(tmp_path / "monitor.json")
    (tally,) = monitor.history.tallies.values()
    sizes = dict(zip(tally.groups, tally.rows()[:-1], strict=True))
    assert sizes == {"a": 24_000, "b": 24_000, "write-in": 18 if by_person else 6}


def test_a_monitor_counts_a_rare_class_under_its_alias(tmp_path):
    monitor, groups = Monitor(), ["a", "b"] * 50
    for night in range(1, 6):
        monitor.update([*["low", "mid", "high"] * 33, "a remark"], groups)
        assert ("a remark" in stored(monitor, tmp_path)) == (night == 5)
        assert len(monitor.history.coding.classes) == 4


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_the_median_that_is_shown_is_no_score_and_cuts_alike(lower_is_better):
    values = np.random.default_rng(0).normal(size=101)
    score, median = ThresholdedScore("s", values, None, lower_is_better), np.median(values)
    assert score.edge not in values
    is_selected = (values >= score.lowest_high) != lower_is_better
    assert np.array_equal(is_selected, values < median if lower_is_better else values > median)
