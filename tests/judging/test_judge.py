"""`judge` gives the whole verdict, and nothing after it changes one."""

from dataclasses import replace

import numpy as np
import pytest
from problems import refuses

from fair_ssl_pipeline.auditing.audit import audit_of
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge

NEED = Requirement()


def selecting(*rates, rows=4000):
    decisions = np.concatenate([np.arange(rows) < rate * rows for rate in rates])
    return read_rows(NEED, decisions, np.repeat(np.arange(len(rates)), rows))


@pytest.mark.parametrize(
    ("rate", "steady", "verdict"),
    [(0.5, True, "pass"), (0.5, False, "inconclusive"), (0.7, False, "fail")],
)
def test_unsteady_folds_withhold_a_pass_and_never_a_fail(rate, steady, verdict):
    judgement = judge(*selecting(0.5, rate), NEED, steady=steady)
    result = audit_of(judgement)
    assert judgement.finding.verdict == result.verdict == verdict
    assert {*result.by_column.verdict, *result.by_pair.verdict} == {verdict}


def test_a_section_leaves_the_verdict_alone():
    result = audit_of(judge(*selecting(0.5, 0.5), NEED))
    assert result.with_sections(procedure={"folds": 5, "steady": False}).verdict == "pass"


def test_rows_of_no_weight_are_no_evidence():
    sample, decisions = selecting(0.5, 0.5, 0.9)
    assert judge(sample, decisions, NEED).finding.verdict == "fail"
    without_last = replace(sample, weight=(sample.s < 2) * 1.0)
    assert judge(without_last, decisions, NEED).finding.verdict == "pass"
    nobody = judge(replace(sample, weight=sample.weight * 0), decisions, NEED)
    assert nobody.finding.verdict == "inconclusive"
    with refuses("no_weight"):
        audit_of(nobody)


def test_decisions_or_a_requirement_of_other_rows_are_never_judged():
    sample, decisions = selecting(0.5, 0.5)
    for given, need in [
        (decisions[1:], NEED),
        (decisions, Requirement(order=(0, 1, 2))),
    ]:
        with pytest.raises(ValueError, match="sample"):
            judge(sample, given, need)
