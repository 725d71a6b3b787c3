"""The arithmetic of the studies' reports."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fair_ssl_pipeline.research.studies.document import markdown
from fair_ssl_pipeline.research.studies.fairswirl import toy_rows
from fair_ssl_pipeline.research.studies.statistics import SeedInterval, differences, ranks


def test_a_paired_interval_is_that_of_the_paired_t_test():
    rng = np.random.default_rng(0)
    split = rng.normal(0, 1, (6, 1))
    a, b = split + rng.normal(0.1, 0.02, (6, 3)), split + rng.normal(0, 0.02, (6, 3))
    cells = pd.DataFrame(
        {"model": model, "seed": seed, "epochs": epochs, "mcc": value}
        for model, values in {"a": a, "b": b}.items()
        for (seed, epochs), value in np.ndenumerate(values)
    ).sample(frac=1, random_state=0)
    found = SeedInterval.of(differences(cells, "mcc", "model", ("a", "b"), ["epochs"]))
    assert found[1:] == pytest.approx(stats.ttest_rel(a.mean(1), b.mean(1)).confidence_interval())
    assert found.lower > 0 > stats.ttest_ind(a.mean(1), b.mean(1)).confidence_interval().low


def test_a_failed_cell_ranks_last_and_ties_share_a_rank():
    cells = pd.DataFrame({"dataset": "d", "seed": 0, "dis_mcc": [np.nan, 0.1, 0.1, 0.3, -0.1]})
    assert ranks(cells, ["dataset"]).tolist() == [5, 2.5, 2.5, 1, 4]


def test_the_toy_rows_are_the_papers_table_1():
    train, whole = toy_rows()
    rows = whole.table[["s", "x1", "x2", "x3", "y"]].astype(float).astype(int).astype(str)
    assert " ".join(rows.sum(axis=1)) == "00000 00100 11011 11111 01000 01111 10000 10111"
    assert train.y.notna().tolist() == [True] * 4 + [False] * 4


def test_text_in_a_table_stays_text():
    table = markdown(pd.DataFrame({"problem": ["<b>a|b</b>\n![](x.png)"]}))
    assert table.splitlines()[2] == r"| \<b\>a\|b\</b\> !\[\](x.png) |"
