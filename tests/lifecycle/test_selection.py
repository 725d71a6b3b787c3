import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.intervals import UNDEFINED, Gap
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.lifecycle.config import SelectionSettings
from fair_ssl_pipeline.lifecycle.selection import ValidationResult, choose, paired_interval

FAIR, UNSURE, OVER = Gap(0.01, 0.0, 0.03), Gap(0.06, 0.0, 0.2), Gap(0.2, 0.15, 0.25)


def outcomes(rows):
    return np.random.default_rng(0).integers(0, 2, rows)


def candidate(name, y, errors, gap=FAIR):
    rng = np.random.default_rng(list(name.encode()))
    decisions = np.where(rng.random(len(y)) < errors, 1 - y, y)
    return ValidationResult(
        name, decisions, matthews_corrcoef(y, decisions), gap, Requirement().verdict(gap)
    )


def winner(y, *candidates):
    return choose(candidates, y, SelectionSettings(preferred="usual"), Requirement())


@pytest.mark.parametrize(
    ("gap", "expected"), [(FAIR, "rival"), (UNSURE, "rival"), (OVER, "usual"), (UNDEFINED, "usual")]
)
def test_a_clearly_better_rival_wins_only_if_it_may_be_within_the_limit(gap, expected):
    y = outcomes(500)
    name, reason = winner(y, candidate("usual", y, 0.3), candidate("rival", y, 0.1, gap))
    assert name == expected
    assert reason.startswith(expected) and "500 labeled validation rows" in reason


@pytest.mark.parametrize(("rows", "expected"), [(10, "usual"), (100, "usual"), (10_000, "rival")])
def test_a_small_lead_needs_many_labels(rows, expected):
    y = outcomes(rows)
    usual, rival = candidate("usual", y, 0.3), candidate("rival", y, 0.25)
    assert winner(y, usual, rival)[0] == expected


def test_without_the_preferred_model_the_best_fair_one_is_chosen():
    y = outcomes(500)
    weak, good = candidate("weak", y, 0.4), candidate("good", y, 0.2)
    unfair = candidate("unfair", y, 0.0, OVER)
    assert winner(y, weak, unfair, good)[0] == "good"
    assert winner(y, candidate("unknown", y, 0.0, UNDEFINED), unfair)[0] == "unfair"
    assert winner(y)[0] is None


def test_the_paired_interval_matches_a_bootstrap_of_rows_and_skips_blanks():
    y = outcomes(400)
    first, second = (
        candidate(name, y, errors).decisions for name, errors in [("a", 0.1), ("b", 0.3)]
    )
    draws = np.random.default_rng(1).integers(0, 400, (2000, 400))
    differences = (first == y)[draws].mean(axis=1) - (second == y)[draws].mean(axis=1)
    padded = [
        np.append(column, [fill] * 100) for column, fill in [(y, -1), (first, 0), (second, 1)]
    ]
    limits = paired_interval(*padded, Goal("accuracy"), 0.025)
    assert limits == pytest.approx(np.quantile(differences, [0.025, 0.975]), abs=0.008)


def test_the_paired_interval_counts_people_and_weights():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    first, second = (y ^ (rng.random(400) < wrong) for wrong in (0.2, 0.3))

    def interval(copies=1, **design):
        columns = (np.repeat(each, copies) for each in (y, first, second))
        return paired_interval(*columns, Goal("accuracy"), 0.025, **design)

    alone, people = interval(), np.repeat(np.arange(400), 9)
    assert interval(9, clusters=people) == pytest.approx(alone, abs=0.01)
    assert np.ptp(interval(9)) < np.ptp(alone) / 2
    assert interval(weight=np.where(first == y, 1.0, 9.0))[1] < 0 < alone[0]
