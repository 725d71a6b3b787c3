"""No sum of published figures gives the decisions of a cell that is withheld."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from fair_ssl_pipeline import Monitor, audit
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader.reading import read_frame
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.judging import judge as judging
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.suppression import Suppression
from fair_ssl_pipeline.lifecycle.scoring import score_decisions
from fair_ssl_pipeline.report.of_file import file_sections
from fair_ssl_pipeline.report.sections.ll144 import ll144_frame

ROWS = 600


def people(*extra, columns=2):
    """Large groups, and then so many rows of each (sex, race, outcome)."""
    rng = np.random.default_rng(0)
    large = {"sex": ["f", "m"], "race": ["a", "b"], "y": [0, 1]}
    table = pd.DataFrame({name: rng.choice(values, ROWS) for name, values in large.items()})
    added = [row for *row, times in extra for _ in range(times)]
    table = pd.concat([table, pd.DataFrame(added, columns=list(large))], ignore_index=True)
    table["veteran"] = np.arange(len(table)) % 2
    # A wide gap, so that no one person's decision tips the verdict.
    table["score"] = rng.random(len(table)) + 0.4 * (table.sex == "m")
    return table, ["race", "sex", "veteran"][:columns]


MEN_OF_C = [("m", "c", 0, 20), ("m", "c", 1, 20)]
# The last rows of each are those to protect.
TABLES = {
    "one woman in a race": (*people(*MEN_OF_C, ("f", "c", 1, 1)), 1, {}),
    "with intersections judged": (
        *people(*MEN_OF_C, ("f", "c", 1, 1)),
        1,
        {"judge_intersections": True},
    ),
    "with a third column": (*people(*MEN_OF_C, ("f", "c", 1, 2), columns=3), 2, {}),
    "a rare group alone": (*people(("f", "d", 1, 2), columns=1), 2, {}),
    "a third sex": (*people(("x", "a", 1, 1), ("x", "b", 0, 1)), 2, {}),
    "two rare groups": (*people(("m", "d", 0, 1), ("f", "e", 1, 2)), 3, {}),
    "beside a small group": (*people(("m", "c", 0, 9), ("x", "a", 1, 1)), 1, {}),
    "few good outcomes": (*people(("m", "c", 0, 40), ("m", "c", 1, 3), columns=1), 3, {}),
    "under equalized odds": (
        *people(("m", "c", 0, 40), ("m", "c", 1, 3), columns=1),
        3,
        {"constraint": "equalized_odds"},
    ),
    "one blank": (*people(("m", None, 1, 1)), 1, {}),
}


def numbers(value, path=""):
    """Every number in a stored audit, by its place."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in numbers(item, f"{path}/{key}").items()}
    return {path: value} if type(value) in (int, float) else {}


def published(table, columns, selected, settings):
    """Every figure of a file's audit, with its sections and the tables of Local Law 144."""
    requirement, s = Requirement(**settings), table[columns]
    result = audit(selected, s, y_true=table.y, **settings)
    sections = file_sections(requirement, selected, s, file="f", ll144=True, y_true=table.y)
    return result.with_sections(**sections)


def shown_cells(table, columns, settings, is_scored):
    """A row of 0 and 1 for each sum of decisions that the suppression lets through."""
    requirement, selected = Requirement(**settings), (table.score > 0.7) * 1
    rows = read_rows(requirement, selected, table[columns], y_true=table.y)
    found = judging.judge(*rows, requirement, is_scored=is_scored).suppression
    outcomes = [table.y == 0, table.y == 1, table.y >= 0]
    cells = [found.in_totals & each for each in outcomes[0 if is_scored else -1 :]]
    for each in found.tables.values():
        for group, member in enumerate(each.membership):
            for outcome, has_outcome in enumerate(outcomes):
                is_withheld = each.withheld is not None and each.withheld[group, outcome]
                if (member & has_outcome).sum() >= 5 and not is_withheld:
                    cells.append(member & has_outcome)
    return np.array(cells, dtype=float)


def is_in_span(cells, rows):
    return np.linalg.matrix_rank(np.vstack([cells, rows])) == np.linalg.matrix_rank(cells)


def can_be_worked_out(table, columns, hidden, settings):
    cells = shown_cells(table, columns, settings, is_scored=True)
    last = range(len(table) - hidden, len(table))
    sets = (each for size in range(hidden) for each in combinations(last, size + 1))
    return any(is_in_span(cells, np.isin(np.arange(len(table)), each)) for each in sets)


@pytest.fixture
def unprotected(monkeypatch):
    """Withhold the small cells alone."""

    def nothing(tables, *_, **__):
        everyone = np.ones(len(tables[0].s), dtype=bool)
        return Suppression({each.name: each for each in tables}, everyone)

    def turn_off():
        monkeypatch.setattr(judging, "revealed_by_verdict", lambda *_: [])
        monkeypatch.setattr(judging, "suppress", nothing)

    return turn_off


@pytest.mark.parametrize("name", TABLES)
def test_no_withheld_sum_is_in_the_span_of_the_published_ones(name, unprotected):
    table, columns, _, settings = TABLES[name]
    verdict = audit(table.score > 0.7, table[columns], y_true=table.y, **settings).verdict
    assert not can_be_worked_out(*TABLES[name])
    unprotected()
    assert can_be_worked_out(*TABLES[name])
    assert audit(table.score > 0.7, table[columns], y_true=table.y, **settings).verdict == verdict


def has_a_twin(table, columns, hidden, settings):
    """Whether other decisions, one of them a protected person's, give the very same audit.

    Integer programming finds decisions with the same shown sums. A figure that the suppression
    overlooked, in any part of the audit, would differ.
    """
    selected = (table.score > 0.7).to_numpy() * 1
    cells, sign = shown_cells(table, columns, settings, is_scored=False), 1 - 2 * selected
    flipped = np.zeros(len(table))
    flipped[-1] = 1
    same_sums = LinearConstraint(cells * sign, 0, 0)
    found = milp(
        np.ones(len(table)), constraints=same_sums, integrality=1, bounds=Bounds(flipped, 1)
    )
    if not found.success:
        return False
    twin = selected + sign * found.x.round().astype(int)
    ours, theirs = (
        numbers(json.loads(published(table, columns, each, settings).to_json()))
        for each in (selected, twin)
    )
    assert ours == pytest.approx(theirs, abs=1e-9)
    return True


@pytest.mark.parametrize("name", TABLES)
def test_the_whole_audit_is_the_same_had_a_protected_person_been_decided_otherwise(name):
    assert has_a_twin(*TABLES[name])


def test_without_suppression_no_other_decisions_fit_the_figures(unprotected):
    unprotected()
    assert not has_a_twin(*TABLES["one woman in a race"])


def test_judged_groups_keep_their_exact_rates_and_a_small_cell_has_no_name():
    table, columns, _, settings = TABLES["one woman in a race"]
    selected = (table.score > 0.7) * 1
    result = published(table, columns, selected, settings)
    rates = result.by_group.selection_rate
    assert rates[["a", "b", "c"]].tolist() == pytest.approx(selected.groupby(table.race).mean())
    assert "c & f" not in result.to_html() and result.by_group.rows["(rare)"] == 1
    law = ll144_frame(result.to_dict()["sections"]["ll144"]).set_index("category")
    assert np.isnan(rates["c & m"]) and law.note["c & m"].startswith("withheld")


def test_rows_that_are_set_aside_are_told_of_and_leave_the_cutoff_curves():
    table, columns, _, _ = TABLES["a third sex"]

    def curves(scores):
        score = ThresholdedScore("score", scores, 0.7)
        return file_sections(Requirement(), score.selected, table[columns], file="f", score=score)

    scores = table.score.round(1).to_numpy()
    low, high = (curves(np.r_[scores[:-2], each, each]) for each in (0.3, 0.9))
    assert numbers(json.loads(json.dumps(low, default=list))) == pytest.approx(
        numbers(json.loads(json.dumps(high, default=list)))
    )
    result = audit(table.score > 0.7, table[columns])
    assert any("2 rows" in each for each in result.warnings)
    assert result.by_group.query("column == 'race'").rows.sum() == len(table)


@pytest.mark.parametrize("name", ["with intersections judged", "a third sex", "two rare groups"])
def test_a_monitors_table_gives_no_withheld_group_back(name):
    table, columns, hidden, settings = TABLES[name]
    shown = Monitor(**settings).update(table.score > 0.7, table[columns]).by_group
    table = table.assign(**{"race & sex": table.race + " & " + table.sex})

    def reveals(groups):
        cells = [table[column] == group for column, group in groups[["column", "group"]].to_numpy()]
        return is_in_span(np.array(cells, float), np.arange(len(table)) >= len(table) - hidden)

    assert not reveals(shown.dropna(subset="value"))
    assert reveals(shown[shown.rows >= 5]) and "c & f" not in set(shown.group)


def test_a_leaderboards_totals_leave_out_a_rare_group():
    table, _, _, _ = TABLES["a rare group alone"]
    words = np.array(["no", "yes"])
    frame = table[["race", "score"]].assign(y=words[table.y])
    described = {"target": "y", "positive": ["yes"], "negative": ["no"], "sensitive": ["race"]}
    described["features"] = {"score": "number"}
    rows = read_frame(frame, TableDescription.parse(described))
    decided = (table.score > 0.7).to_numpy() * 1
    flipped = np.r_[decided[:-1], 1 - decided[-1]], np.r_[1 - decided[0], decided[1:]]
    ours, of_rare, of_other = (
        score_decisions(rows, words[each], Requirement()) for each in (decided, *flipped)
    )
    assert of_rare == pytest.approx(ours, nan_ok=True) and of_other["mcc"] != ours["mcc"]
