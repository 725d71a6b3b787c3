"""Nights under `split.mode: time`, in a world that changes."""

import numpy as np
import pandas as pd
from serving.desk import SETTINGS, TABLE, applicants


def dated(rows):
    """Income decides the first 800 outcomes, and debt all later ones."""
    rng = np.random.default_rng(0)
    table = applicants(3000).assign(debt=rng.normal(size=3000).round(2))
    merit = np.where(table.index < 800, (table.income - 42_000) / 9_000, -table.debt)
    outcome = np.where(rng.logistic(size=3000) < 4 * merit, "repaid", "defaulted")
    return table.assign(outcome=outcome, day=pd.date_range("2020-01-01", periods=3000)).head(rows)


def test_a_champion_is_compared_on_later_rows_that_it_never_saw(make_desk, tmp_path):
    desk = make_desk(tmp_path / "desk")
    table = TABLE | {"time": "day", "max_gap": 0.4}
    desk.project.configure("parameters", SETTINGS | {"table": table, "split": {"mode": "time"}})
    assert "Version 1 is promoted" in desk.night(dated(800))

    # A shorter export validates on rows 420 to 560, and the champion trained on those up to 480.
    assert "on the same 80 labeled" in desk.night(dated(700), register={"promotion": "manual"})

    reason = desk.night(dated(3000))
    assert "Version 3 is promoted: on the same 600 labeled" in reason
