"""A CSV file has the same cells in one part or in several, and no formula."""

import csv

import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline.data.writing import csv_writer, write_csv

_rng = np.random.default_rng(0)
_sizes = _rng.normal(size=400) * 10.0 ** _rng.integers(-20, 25, 400)
_words = ["", "a,b", 'say "hi"', "two\nlines", "a\rb", " é ", "-3.5", None]
FRAME = pd.DataFrame(
    {
        "number": [0.0, -0.0, 1.0, np.nan, np.inf, -np.inf, 1e-4, 1e9, *_sizes[8:]],
        "single": _rng.random(400).astype("float32"),
        "count": pd.array([None, *range(399)], "Int64"),
        "row": np.arange(400) - 5,
        "flag": _sizes > 0,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400), "D"),
        'a "word", here': _rng.choice(np.array(_words, object), 400),
        "kind": pd.Categorical(_rng.choice(["x", "y"], 400)),
        7: [1, 2.5, "three", None] * 100,
        "blank": None,
    }
)


@pytest.mark.parametrize("frame", [FRAME, FRAME.iloc[:, [6]], FRAME[["number"]], FRAME.head(0)])
def test_parts_add_up_to_what_pandas_writes(frame, tmp_path):
    with csv_writer(tmp_path / "out.csv") as write:
        write(frame[:150])
        write(frame[150:])
    expected = frame.to_csv(index=False, lineterminator="\r\n")
    write_csv(frame, tmp_path / "whole.csv")
    assert (tmp_path / "whole.csv").read_bytes().decode() == expected
    parts, whole = (
        pd.read_csv(
            tmp_path / name, parse_dates=list(frame.filter(["day"])), skip_blank_lines=False
        )
        for name in ("out.csv", "whole.csv")
    )
    pd.testing.assert_frame_equal(parts, whole, check_dtype=False)


def test_no_cell_or_name_runs_as_a_formula(tmp_path):
    formulas, harmless = ["=1+1", " +A1", "\u2003@x", "-1+2", "\tx", "\rx"], ["-7", "-3.5", "a=b"]
    cells = [*formulas, *harmless]
    frame = pd.DataFrame({"a": cells, "b": pd.Categorical(cells), "c": -1e-7})
    write_csv(frame.set_axis(["=name", "=name", "n"], axis=1), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "'=name", "n"]
    expected = [*(f"'{cell}" for cell in formulas), *harmless]
    assert rows == [[cell, cell, "-1e-07"] for cell in expected]
