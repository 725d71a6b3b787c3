import re

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.auditing.audit import audit_of
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge

ROWS = np.arange(20_000)


def first_sentence(result):
    return result.summary.split(". ")[0]


def selecting(*rates):
    """Decisions at these rates in as many equal groups."""
    s = ROWS % len(rates)
    return (ROWS // len(rates) % 100 < 100 * np.take(rates, s) - 0.5).astype(int), s


def test_a_pass_with_a_low_ratio_says_so_and_min_ratio_fails_it():
    decided, s = selecting(0.02, 0.05)
    result = audit(decided, s, max_gap=0.06)
    assert (result.verdict, result.ratio) == ("pass", pytest.approx(0.4))
    assert "the impact ratio is only 0.40" in first_sentence(result)
    assert "ratio" not in audit(*selecting(0.3, 0.31)).summary
    limited = audit(decided, s, min_ratio=0.8)
    assert limited.verdict == "fail" and "impact ratio is under" in first_sentence(limited)
    assert limited.ratio_interval[0] < 0.4 < limited.ratio_interval[1] < 0.8


def test_both_limits_must_hold_unless_the_gap_has_none():
    decided, s = selecting(0.7, 0.8)
    assert audit(decided, s, min_ratio=0.8).verdict == "fail"
    result = audit(decided, s, min_ratio=0.8, max_gap=None)
    assert result.verdict == "pass" and "gap" not in first_sentence(result)
    assert audit(decided * 0, s, min_ratio=0.8).verdict == "inconclusive"
    curve = {"rows": "rows", "points": [{"gap": 0.1, "mcc": 0.3}]}
    assert "limit 0.8" in result.with_sections(tradeoff=curve).to_html()


def test_the_opening_speaks_of_the_column_that_decides():
    """`wide` has the larger gap, on too few rows to fail."""
    decided, sure = selecting(0.3, 0.4)
    few = np.full(len(ROWS), None)
    few[np.flatnonzero(decided)[:22]] = ["a"] * 13 + ["b"] * 9
    few[np.flatnonzero(1 - decided)[:22]] = ["a"] * 9 + ["b"] * 13
    result = audit(decided, {"wide": few, "sure": sure}, blanks="group", min_group_size=20)
    column = result.by_column.loc["sure"]
    assert result.gap == result.by_column.gap["wide"] > column.gap
    assert first_sentence(result).startswith("Fail: by sure,") and "all 20,000" in result.summary
    lower, upper = re.search(r"between (\S+) and (\S+) points", result.summary).groups()
    assert (float(lower), float(upper)) == pytest.approx(
        (100 * column.gap_lower, 100 * column.gap_upper), abs=0.1
    )


def test_only_rows_that_enter_a_judged_rate_are_counted():
    decided, s = selecting(0.5, 0.5)
    y = np.where(ROWS < 1000, ROWS < 300, np.nan)
    result = audit(decided, np.where(ROWS < 10, 2, s), y_true=y, constraint="equal_opportunity")
    assert "the 290 of 20,000 rows where the outcome is known" in first_sentence(result)


def test_no_absurd_number_of_rows_is_asked_for():
    decided, s = selecting(0.5, 0.55)
    near = audit(decided, s, max_gap=0.0505)
    assert near.rows_needed is None and "no practical number" in near.summary
    lone = audit(ROWS % 2, np.where(ROWS < 40, "rare", "common"))
    assert lone.rows_needed is None and re.search(r"About \d{3} more .* from 'rare'", lone.summary)


@pytest.mark.parametrize("steady", [True, False])
def test_a_cross_fitted_verdict_describes_the_procedure(steady):
    need = Requirement()
    judgement = judge(*read_rows(need, *selecting(0.3, 0.3)), need, steady=steady)
    procedure = {"folds": 5, "steady": steady, "pass_withheld": judgement.is_pass_withheld}
    result = audit_of(judgement).with_sections(
        table={"target": "y", "rows": "rows"}, procedure=procedure
    )
    result = AuditResult.from_dict(result.to_dict())
    assert (
        result.verdict == result.by_column.verdict.item() == ("pass" if steady else "inconclusive")
    )
    for text in (result.summary, result.to_html()):
        assert "describes the training procedure" in text and "only a part" not in text
        assert ("split.mode: own" in text) == ("differ too much" in text) == (not steady)


def test_text_for_a_blank_is_no_group_and_a_shuffled_series_is_noticed():
    decided, s = map(pd.Series, selecting(0.3, 0.6))
    as_text = np.where(ROWS % 3 == 0, "nan", s.astype(str))
    assert list(audit(decided, as_text).by_group.index) == ["0", "1", "(unknown)"]
    with pytest.raises(ValueError, match="match='index'"):
        audit(decided, s.sample(frac=1, random_state=0))
    assert audit(decided, s).warnings == []
