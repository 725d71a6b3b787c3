from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import matthews_corrcoef

from fair_ssl_pipeline.core.intervals import UNDEFINED, Gap
from fair_ssl_pipeline.lifecycle.config import GateSettings
from fair_ssl_pipeline.lifecycle.gate import (
    CandidateMetrics,
    Champion,
    decide,
    has_dropped,
)
from fair_ssl_pipeline.serving.model import Score

SMALL_GAP = Gap(0.02, 0.0, 0.06)
AUTO = GateSettings()


def new(mcc=0.5, verdict="pass", gap=SMALL_GAP, rows=400):
    return CandidateMetrics("2", Score(mcc, mcc, rows), gap, verdict)


def old(mcc=0.4, verdict="pass", stored=0.4, rows=400, group_aware=False, stored_rows=400):
    today = CandidateMetrics("1", Score(mcc, mcc, rows), SMALL_GAP, verdict, group_aware)
    return Champion("1", today, Score(stored, stored, stored_rows))


@pytest.mark.parametrize(
    ("challenger", "champion", "outcome", "words"),
    [
        (new(), None, "promoted", "no other model"),
        (new(verdict="inconclusive"), None, "promoted", "no other model"),
        (new(verdict="fail"), None, "refused", "verdict is fail"),
        (new(0.9, "fail"), old(), "refused", "verdict is fail"),
        (new(0.5), old(), "promoted", "0.500 against version 1's 0.400"),
        (new(0.4), old(), "promoted", "0.400 against"),
        (new(0.399), old(), "refused", "0.399 against"),
        (new(gap=Gap(0.04, 0.01, 0.08)), old(), "promoted", "not clearly worse"),
        (new(gap=Gap(0.07, 0.03, 0.11)), old(), "refused", "0.070 (0.030 to 0.110)"),
        (new(0.1), old(verdict="fail"), "promoted", "version 1 now fails"),
        (new(0.1, "fail"), old(verdict="fail"), "refused", "verdict is fail"),
        (new(0.1, "inconclusive"), old(verdict="inconclusive"), "refused", "0.100 against"),
        (new(0.4), old(-0.4), "waiting", "fell from 0.400 to -0.400"),
        (new(0.4), old(-0.4, "fail"), "waiting", "labels may be corrupt"),
        (new(0.4), old(-0.2, stored_rows=8), "waiting", "labels may be corrupt"),
        (new(0.4), old(-0.4, stored=np.nan, stored_rows=0), "waiting", "MCC is -0.400"),
        (new(0.03), old(0.0, stored_rows=8), "waiting", "labels may be corrupt"),
        (new(0.4), old(0.0, stored_rows=8), "promoted", "0.400 against"),
        (new(), Champion("1", obstacle="the split has changed"), "waiting", "split has changed"),
        (new(np.nan, gap=UNDEFINED, rows=0), old(np.nan, rows=0), "waiting", "no validation row"),
        (new(0.3), old(group_aware=True), "waiting", "decides with the group"),
    ],
)
def test_the_gate(challenger, champion, outcome, words):
    decision = decide(challenger, champion, AUTO)
    assert decision.outcome == outcome
    assert words in decision.reason
    assert ("fair-ssl promote 2" in decision.reason) == (outcome == "waiting")


def changed(champion, **changes):
    return replace(champion, today=replace(champion.today, **changes))


OVER = {"verdict": "inconclusive", "over_limit": "its estimated gap is over the limit"}
DROPPED = Champion("1", dropped=["debt"])


@pytest.mark.parametrize(
    ("challenger", "champion", "outcome"),
    [
        # Verdicts come before accuracy, on the same rows.
        (new(0.9, "inconclusive"), old(), "refused"),
        (new(0.9, "conditional_pass"), old(), "refused"),
        (replace(new(0.9), shared_verdict="inconclusive"), old(), "refused"),
        (
            replace(new(0.3), gini=0.41),
            changed(old(), verdict="inconclusive", gini=0.6),
            "promoted",
        ),
        (replace(new(0.3), gini=0.39), changed(old(), verdict="inconclusive", gini=0.6), "waiting"),
        # An estimate beyond the limit.
        (replace(new(), **OVER), None, "waiting"),
        (replace(new(0.9), **OVER), old(verdict="inconclusive"), "refused"),
        (replace(new(0.9), **OVER), old(verdict="fail"), "waiting"),
        (new(0.3, "inconclusive"), changed(old(), **OVER), "promoted"),
        # A first model, or one whose champion counts as absent.
        (replace(new(), below_incumbent="it ranks worse"), None, "waiting"),
        (new(0.2, "inconclusive"), DROPPED, "promoted"),
        (replace(new(), **OVER), DROPPED, "waiting"),
        # A champion that nobody could defend gives way, but not to a worse verdict.
        (new(0.3), changed(old(), reversed=["income"]), "promoted"),
        (replace(new(0.3), reversed=["debt"]), changed(old(), reversed=["income"]), "refused"),
        (new(0.3), changed(old(), barred=["sex"]), "promoted"),
        (new(0.3, "inconclusive"), changed(old(), barred=["sex"]), "waiting"),
        (replace(new(), barred=["sex"]), old(), "waiting"),
        (replace(new(), barred=["sex"]), None, "waiting"),
    ],
)
def test_the_gate_prefers_the_fair_and_sensible_model(challenger, champion, outcome):
    assert decide(challenger, champion, AUTO).outcome == outcome


def test_a_setting_demands_a_pass():
    strict = GateSettings(require_pass=True)
    assert decide(new(verdict="pass"), old(), strict).outcome == "promoted"
    refusal = decide(new(verdict="inconclusive"), old(), strict)
    assert refusal.outcome == "refused"
    assert "register.require_pass" in refusal.reason
    assert decide(new(0.3), old(verdict="inconclusive"), strict).outcome == "promoted"


@pytest.mark.parametrize("champion", [None, old(), old(verdict="fail")])
def test_only_a_person_promotes_in_manual_mode_or_after_a_rollback(champion):
    assert decide(new(), champion, AUTO).outcome == "promoted"
    assert decide(new(), champion, GateSettings(promotion="manual")).outcome == "waiting"
    assert decide(new(), champion, AUTO, rolled_back=True).outcome == "waiting"


def test_the_objective_decides_and_not_the_mcc():
    challenger = CandidateMetrics("2", Score(0.45, 0.3, 400), SMALL_GAP, "pass")
    decision = decide(challenger, old(), AUTO, objective="balanced_accuracy")
    assert decision.outcome == "promoted"
    assert "balanced accuracy is 0.450" in decision.reason


@pytest.mark.parametrize(("then", "now"), [(100, 100), (100, 130), (100, 400), (2_000, 2_500)])
def test_new_labels_rarely_look_corrupt_and_corrupt_labels_mostly_do(then, now):
    rng = np.random.default_rng(0)

    def score(y, decisions):
        mcc = np.corrcoef(y, decisions)[0, 1]
        return Score(mcc, mcc, len(y))

    alarms = []
    for _ in range(200):
        y = rng.random(now) < 0.6
        decisions = y ^ (rng.random(now) < 0.3)
        stored = score(y[:then], decisions[:then])
        labels = (y, ~y, rng.permutation(y))
        alarms.append([has_dropped(stored, score(today, decisions)) for today in labels])
    assert stored.mcc == pytest.approx(matthews_corrcoef(y[:then], decisions[:then]))
    honest, flipped, shuffled = np.mean(alarms, axis=0)
    assert honest <= 0.04
    assert flipped == 1
    assert shuffled >= 0.95


def test_a_shortfall_of_evidence_outweighs_everything_else():
    thin = replace(old(verdict="fail"), doubt="the table has 40 rows, and it had 900")
    decision = decide(new(0.9), thin, AUTO)
    assert decision.outcome == "waiting" and "40 rows" in decision.reason


@pytest.mark.parametrize(
    ("held_out", "outcome"),
    [
        (Score(0.05, 0.05, 400), "waiting"),
        (Score(0.11, 0.11, 400), "promoted"),
        (Score(0.11, 0.11, 400, effective_rows=200), "waiting"),
        (Score(0.0, 0.0, 60), "promoted"),
    ],
)
def test_a_first_model_must_beat_guessing_where_the_outcomes_can_tell(held_out, outcome):
    assert decide(new(), None, AUTO, held_out=held_out).outcome == outcome


@pytest.mark.parametrize(("upper", "outcome"), [(0.89, "refused"), (0.91, "promoted")])
def test_a_limited_ratio_may_not_get_clearly_worse(upper, outcome):
    champion = old()
    champion = replace(champion, today=replace(champion.today, ratio=Gap(0.9, 0.8, 1.0)))
    assert decide(replace(new(), ratio=Gap(0.8, 0.7, upper)), champion, AUTO).outcome == outcome


def off(contender, how="its recall is low"):
    return replace(contender, off_goal=how)


def in_use(today, **changes):
    return replace(old(), today=today, **changes)


@pytest.mark.parametrize(
    ("challenger", "champion", "outcome"),
    [
        (off(new(0.9)), None, "waiting"),
        (off(new(0.9)), old(), "refused"),
        (off(new(0.9)), old(verdict="fail"), "waiting"),
        (off(new(0.9)), in_use(off(old().today)), "waiting"),
        (new(0.1), in_use(off(old().today)), "promoted"),
    ],
)
def test_the_operating_point_comes_before_the_objective(challenger, champion, outcome):
    decision = decide(challenger, champion, AUTO)
    assert decision.outcome == outcome and "its recall is low" in decision.reason


def test_a_lower_cost_wins_whatever_the_mcc():
    def costing(contender, cost):
        return replace(contender, score=replace(contender.score, objective=-cost))

    champion = in_use(costing(old().today, 0.5))
    cheaper = decide(costing(new(0.3), 0.4), champion, AUTO, objective="cost")
    assert cheaper.outcome == "promoted"
    assert "cost is 0.400 against version 1's 0.500" in cheaper.reason
    assert decide(costing(new(0.6), 0.6), champion, AUTO, objective="cost").outcome == "refused"


def test_a_person_decides_whether_reasons_are_worth_a_lower_score():
    unexplained = in_use(replace(old().today, lacks_reasons=True))
    assert decide(new(0.38), unexplained, AUTO).outcome == "waiting"
    assert decide(new(0.38), old(), AUTO).outcome == "refused"


def test_on_later_rows_a_champion_that_has_aged_gives_way():
    aged = old(0.2, stored=0.5)
    assert decide(new(0.5), aged, AUTO).outcome == "waiting"
    later = replace(aged, on_later_rows=True)
    assert decide(new(0.5), later, AUTO).outcome == "promoted"
    assert "labels may be corrupt" in decide(new(0.22), later, AUTO).reason
    assert decide(new(0.5), replace(old(-0.4), on_later_rows=True), AUTO).outcome == "waiting"
