import re
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_search_of_the_python_page_trades_accuracy_for_its_limit():
    page = (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8")
    (block,) = re.findall(r"```python\n(.*?)```", page, re.S)
    names = {}
    exec(block, names)
    results = names["search"].cv_results_
    assert results["rank_test_mcc"].tolist() == [2, 1]
    assert results["rank_test_gap"].tolist() == [1, 2]
