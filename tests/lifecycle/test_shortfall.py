import numpy as np
import pytest
from serving.desk import applicants

from fair_ssl_pipeline.data.drift import profile
from fair_ssl_pipeline.lifecycle.gate import evidence_of, high_water, shortfall

TABLE = applicants(2000, 1000).assign(sex=lambda t: t.sex.mask(t.index % 25 == 0, "other"))


def evidence(table):
    return evidence_of(profile(table[["income"]], table[["sex"]], table.outcome))


@pytest.mark.parametrize(
    ("today", "words"),
    [
        (TABLE[::2], "1,000 rows, and it had 2,000"),
        (TABLE.assign(outcome=TABLE.outcome[:300]), "300 rows where 'outcome' is known"),
        (TABLE.assign(sex=TABLE.sex[:40]), "40 rows where 'sex' is known"),
        (TABLE[TABLE.sex != "other"], "0 rows where 'sex' is 'other', and it had 80"),
    ],
)
def test_each_kind_of_loss_is_named(today, words):
    assert words in shortfall(evidence(TABLE), evidence(today))
    assert shortfall(evidence(today), evidence(TABLE)) == ""


def test_a_rolling_window_with_a_few_more_blanks_is_no_loss():
    rng, most = np.random.default_rng(0), evidence(TABLE)
    for night in range(30):
        table = TABLE.sample(int(rng.integers(1800, 2200)), replace=True, random_state=night)
        today = evidence(table.mask(rng.random(table.shape) < 0.004 * night))
        assert shortfall(most, today) == ""
        most = high_water(most, today)


def test_small_losses_add_up():
    nights = [evidence(TABLE.assign(sex=TABLE.sex[:known])) for known in (2000, 1500, 1100)]
    assert shortfall(nights[0], nights[1]) == shortfall(nights[1], nights[2]) == ""
    assert "it had 2,000" in shortfall(high_water(nights[0], nights[1]), nights[2])
