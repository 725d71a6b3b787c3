"""A table of counts gives the result of its rows written out."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from problems import assert_refused, refuses

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.commands.audit import audit as audit_command
from fair_ssl_pipeline.commands.monitor import monitor
from fair_ssl_pipeline.core.frequency import SortedValues, draw
from fair_ssl_pipeline.judging import nuisance

DECIDED = "--decision hired --positive yes --sensitive race"
OUTCOME = "--outcome stayed --outcome-positive yes"
# Each kind of audit: the columns of its table beside the counts, and its flags.
KINDS = {
    "intersections": (
        "race sex hired",
        f"{DECIDED} --sensitive sex --judge-intersections --min-ratio 0.8 --layout ll144",
    ),
    "models of the blanks": (
        "race hired stayed site age",
        f"{DECIDED} {OUTCOME} --constraint equalized_odds",
    ),
    "weights": (
        "race hired stayed w",
        f"{DECIDED} {OUTCOME} --weight w --constraint equal_opportunity --layout ll144",
    ),
    "median": ("race score stayed", f"--score score --sensitive race {OUTCOME} --layout ll144"),
    "cutoff": (
        "sex score w",
        "--score score --cutoff 52 --lower-is-better --sensitive sex --weight w",
    ),
    "classes": (
        "race grade deserved",
        "--decision grade --classes --sensitive race --outcome deserved "
        "--constraint equalized_odds",
    ),
    "probabilities alone": (
        "p_a p_b hired stayed",
        f"--decision hired --positive yes --probabilities race=p_a,p_b {OUTCOME} "
        "--constraint equal_opportunity",
    ),
    "probabilities beside groups": (
        "race p_a p_b hired",
        f"{DECIDED} --probabilities race=p_a,p_b",
    ),
}


def counted_table(seed, rows=300):
    """Blanks that follow the site, a site with no known group, tiny groups and rows of nobody."""
    rng = np.random.default_rng(seed)
    site, p_a = rng.integers(0, 6, rows), rng.uniform(0.05, 0.95, rows).round(2)
    is_a = rng.random(rows) < p_a
    score = rng.normal(50 + 2 * is_a + site, 8).round(1)
    is_good = score + rng.normal(0, 8, rows) > 52
    has_outcome = rng.random(rows) < np.where(score > 52, 0.9, rng.choice([0.05, 0.7]))
    table = pd.DataFrame(
        {
            "race": pd.Series(np.where(is_a, "a", "b")).where(rng.random(rows) < site / 4),
            "sex": rng.choice(["f", "m", None], rows, p=[0.45, 0.45, 0.1]),
            "hired": np.where(score > 52, "yes", "no"),
            "stayed": pd.Series(np.where(is_good, "yes", "no")).where(has_outcome),
            "score": score,
            "grade": np.array(list("ABC"))[np.digitize(score, [48, 56])],
            "deserved": rng.choice([*"ABC", None], rows),
            "site": [f"site {each}" for each in site],
            "age": rng.integers(20, 70, rows),
            "w": rng.choice([0, 0.5, 1, 3.5], rows),
            "p_a": p_a,
            "p_b": (1 - p_a).round(2),
            "n": rng.geometric(0.1, rows) - 1,
        }
    )
    table.loc[:3, ["race", "n"]] = [["four", 4], ["five", 5], ["forty", 40], ["nobody", 0]]
    table.loc[3, "grade"] = "D"
    return table


def written_out(table):
    return table.loc[table.index.repeat(table.n)].drop(columns="n")


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, part in parts for at, leaf in leaves(part, f"{path}/{key}").items()}


def differences(found, expected):
    """The figures that differ by more than the rounding of a sum."""
    pairs = {at: (found.get(at, "absent"), expected.get(at, "absent")) for at in found | expected}
    return {
        at: (a, b)
        for at, (a, b) in pairs.items()
        if a != (pytest.approx(b, rel=1e-7, abs=1e-9) if isinstance(b, float) else b)
    }


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(table, flags, command=audit_command):
        table.to_csv("in.csv", index=False)
        return CliRunner().invoke(command, ["in.csv", *shlex.split(flags)], catch_exceptions=False)

    return run


@pytest.fixture
def figures(run):
    def figures(table, flags):
        """All of audit.json, from which the page and the CSV files are made, but its notes."""
        result = run(table, flags)
        assert result.exit_code in (0, 3), result.output
        record = json.loads(Path("audit/audit.json").read_text("utf-8"))
        # The reader's warnings point at the rows of the file that it read.
        record["warnings"] = [each for each in record["warnings"] if " row" not in each]
        record["provenance"].pop("Counts", None)
        return leaves(record)

    return figures


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_counts_give_every_figure_of_the_rows_written_out(figures, seed, kind):
    columns, flags = KINDS[kind]
    table = counted_table(seed)[[*columns.split(), "n"]]
    found = differences(figures(table, f"{flags} --count n"), figures(written_out(table), flags))
    assert not found, found


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("small_group", {"af": (900, 900), "bf": (900, 900), "cf": (0, 28), "df": (1, 2)}),
        ("intersection", {"af": (600, 300), "am": (300, 600), "bf": (300, 600), "bm": (600, 300)}),
        ("ratio", {"af": (200, 3000), "bf": (100, 3000), "cf": (2, 0)}),
    ],
)
def test_vetoes_and_withheld_cells_count_people(kind, cells):
    rows = [(*cell, hired, n) for cell, both in cells.items() for hired, n in enumerate(both[::-1])]
    table = pd.DataFrame(rows, columns=["race", "sex", "hired", "n"])
    whole, groups = written_out(table), ["race", "sex"] if kind == "intersection" else "race"
    found = leaves(audit(table.hired, table[groups], counts=table.n).to_dict())
    assert (found["/verdict"], found["/vetoes/0/kind"]) == ("fail", kind)
    assert not differences(found, leaves(audit(whole.hired, whole[groups]).to_dict()))


def audit_of(table, **more):
    given = {"y_true": table.stayed, "X": table[["site", "age"]], "pos_label": "yes"}
    return leaves(audit(table.hired, table.race, **given, **more).to_dict())


def test_they_agree_past_one_cycle_of_folds_and_where_the_models_learn_from_a_draw(monkeypatch):
    monkeypatch.setattr(nuisance, "FOLD_CYCLE", 700)
    monkeypatch.setattr(nuisance, "MAX_ROWS", 300)
    table = counted_table(20)
    expected = audit_of(written_out(table))
    assert not differences(audit_of(table, counts=table.n), expected)
    # The controls: one more person shows, and so does taking the counts for weights.
    one_more = table.n + (table.index == (table.race == "a").idxmax())
    for wrong in ({"counts": one_more}, {"sample_weight": table.n}):
        found = differences(audit_of(table, **wrong), expected)
        assert "/columns/0/groups/0/selection_rate_upper" in found


def test_ranks_and_draws_are_those_of_the_repeated_values():
    rng = np.random.default_rng(0)
    values, counts = rng.integers(0, 30, 50) / 2, rng.integers(1, 9, 50)
    ordered, whole = SortedValues(values, counts), np.repeat(values, counts)
    assert (ordered.at(np.arange(len(ordered))) == np.sort(whole)).all()
    assert ordered.median == np.median(whole) and ordered.below(7) == (whole < 7).sum()
    assert (values[draw(values > 3, counts, 40)] == whole[draw(whole > 3, None, 40)]).all()


def test_a_trillion_people_overflow_nothing(figures):
    columns, flags = KINDS["models of the blanks"]
    table = counted_table(1)[[*columns.split(), "n"]].eval("n = n * 400_000_000")
    found = figures(table, f"{flags} --count n")
    group = table[table.race == "a"]
    assert found["/rows"] == table.n.sum() > 10**12
    assert found["/columns/0/groups/0/rows"] == group.n.sum()
    rate = np.average(group.hired == "yes", weights=group.n)
    for end in ("", "_lower", "_upper"):
        assert found[f"/columns/0/groups/0/selection_rate{end}"] == pytest.approx(rate, abs=1e-5)


HIRES = pd.DataFrame(
    {"sex": ["f", "m", "x", "y"], "applied": [1200, 900, 3, 0], "hired": [360, 540, 0, 0]}
)
BY_COUNTS = "--sensitive sex --count applied --selected-count hired"


def test_a_selected_count_takes_the_place_of_the_decision(figures):
    rows = pd.DataFrame({"sex": [*"ffmmx"], "hired": [1, 0, 1, 0, 0], "n": [360, 840, 540, 360, 3]})
    expected = figures(written_out(rows), "--sensitive sex --decision hired --positive 1")
    found = figures(HIRES.assign(applied=["1,200", "900", "3", "0"], line=range(4)), BY_COUNTS)
    assert list(differences(found, expected)) == ["/sections/source/favourable"]
    assert found["/verdict"] == "fail"


@pytest.mark.parametrize(
    ("changed", "flags", "code", "values"),
    [
        ({"applied": [1200, -1, 3, 0]}, "", "invalid_count", {"fault": "negative", "row": 3}),
        ({"applied": [1200, 900.5, 3, 0]}, "", "invalid_count", {"fault": "fractional"}),
        ({"hired": [360, None, 0, 0]}, "", "invalid_count", {"fault": "blank", "row": 3}),
        ({"hired": [360, 540, "<5", 0]}, "", "unreadable_cells", {"row": 4}),
        ({"applied": ["1.000", "900", "3", "0"]}, "", "ambiguous_cell", {"row": 2}),
        ({"hired": [360, 540, 0, 1]}, "", "more_selected_than_counted", {"row": 5}),
        ({"applied": 0, "hired": 0}, "", "zero_counts", {}),
        ({"hired": 0}, "", "one_decision", {}),
        ({"sex": ["f", "m", "x", "All"], "applied": [1200, 900, 3, 2103]}, "", "subtotal_rows", {}),
        ({"applied": 1e15}, "", "too_many_people", {}),
        ({"id": range(4)}, "--id id", "counts_with_people", {"flag": "--id"}),
        ({}, "--weight applied", "two_roles", {}),
        ({}, "--decision hired --positive 0", "decision_or_score", {}),
    ],
)
def test_what_has_no_meaning_is_refused(run, changed, flags, code, values):
    assert_refused(run(HIRES.assign(**changed), f"{BY_COUNTS} {flags}"), code, **values)


def test_blank_subtotals_get_a_warning_and_other_blanks_none(run):
    for blanks, is_warned in [(2103, True), (2104, False)]:
        table = HIRES.assign(sex=["f", "m", "x", None], applied=[1200, 900, 3, blanks])
        assert ("ROLLUP" in run(table, BY_COUNTS).output) == is_warned


def test_hidden_rows_are_left_out_with_their_counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pd.ExcelWriter("in.xlsx", engine="openpyxl") as book:
        HIRES.to_excel(book, index=False)
        book.sheets["Sheet1"].row_dimensions.group(4, 5, hidden=True)
    for flags, people in [("", "2,103"), ("--rows shown", "2,100")]:
        given = f"in.xlsx {BY_COUNTS} {flags}".split()
        result = CliRunner().invoke(audit_command, given, catch_exceptions=False)
        assert result.output.startswith(f"Audited {people} rows")


def test_python_and_the_monitor_refuse_too(run):
    given = [1, 0, 1], ["a", "b", "b"]
    with refuses("invalid_count", fault="fractional", row=1):
        audit(*given, counts=[5, 2.5, 1])
    with refuses("counts_with_people"):
        audit(*given, counts=[5, 2, 1], clusters=[1, 2, 3])
    with refuses("row_count_mismatch", name="y_true"):
        audit(*given, counts=[5, 0, 1], y_true=[1, 0])
    assert_refused(run(HIRES, BY_COUNTS, monitor), "monitor_needs_rows")
