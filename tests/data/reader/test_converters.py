"""The converters take plain values, and a command spells their problems' settings as flags."""

import subprocess
import sys

import pandas as pd
import pytest
from problems import refuses

from fair_ssl_pipeline.commands.terminal import as_flag
from fair_ssl_pipeline.data.rare import redacted
from fair_ssl_pipeline.data.reader.converters import CONVERTERS, ColumnSpec, converter_for
from fair_ssl_pipeline.data.reader.doubts import lookalike_outcomes
from fair_ssl_pipeline.data.reader.raw_table import from_frame

CASES = [
    ({"kind": "id"}, ["007", "8.0"], ["007", "8"]),
    ({"kind": "text"}, [" Dear Sir,\r\nI owe ", "007"], ["Dear Sir,\nI owe", "007"]),
    ({"kind": "category", "cuts": [40]}, ["39", "40 and over"], ["under 40", "40 and over"]),
    ({"kind": "category", "approvals": ["ok"]}, ["OK", "declined"], [1, 0]),
    ({"kind": "date", "is_period": True}, ["2024 Q2"], [pd.Timestamp("2024-04-01")]),
    ({"kind": "number"}, ["$1,200.50", "(3)"], [1200.5, -3]),
    ({"kind": "category", "finds_answers": True}, ["Y", "yes", "no"], ["yes", "yes", "no"]),
    ({"kind": "category"}, ["Yes", "yes "], ["yes", "yes"]),
]


def convert(cells, **spec):
    converter = converter_for(from_frame(pd.DataFrame({"x": cells})), ColumnSpec("x", **spec))
    return converter, *converter.convert({"decimal": None, "day_first": None})


@pytest.mark.parametrize(("expected", "case"), list(zip(CONVERTERS, CASES, strict=True)))
def test_each_converter_gets_its_kind_of_column(expected, case):
    spec, cells, values = case
    converter, column, _ = convert(cells, **spec)
    assert type(converter) is expected and column.tolist() == values


def test_the_converters_load_without_pydantic():
    script = (
        "import sys, fair_ssl_pipeline.data.reader.converters; print('pydantic' in sys.modules);"
        "import fair_ssl_pipeline.data.reader.columns; print('pydantic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]


def test_a_command_with_only_flags_names_no_settings_file():
    [warning] = lookalike_outcomes("repaid", ["paid"], ["piad", "no"])
    assert str(warning).endswith("to `positive` (another --positive in fair-ssl init).")
    assert warning.worded(as_flag).endswith("move 'piad' to --positive.")


def test_a_cell_that_looks_like_a_setting_or_a_template_is_quoted_as_it_is():
    with refuses("unreadable_cells") as caught:
        convert(["1", "`drop` {row}"], kind="number")
    assert "'`drop` {row}'" in caught.value.worded(as_flag)
    assert "drop" not in caught.value.worded(as_flag, stored=True)


def test_a_rare_value_is_masked_only_where_the_warning_is_stored():
    [warning] = lookalike_outcomes("hired", ["yes"], ["no", "yse"])
    masked = redacted(warning, ["yse"])
    assert "yse" in masked.worded(as_flag) and "yse" in warning.worded(stored=True)
    assert "yse" not in masked.worded(as_flag, stored=True)
