"""`suggest` asks for what the verdict lacks."""

import json

import numpy as np
import pandas as pd
import pytest
from problems import refuses

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import CHANCE
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.lifecycle.config import DatasetSettings, SplitSettings
from fair_ssl_pipeline.lifecycle.labeling.evidence import AUDIT
from fair_ssl_pipeline.lifecycle.labeling.sheet import SHEET
from fair_ssl_pipeline.lifecycle.labeling.suggesting import suggest
from fair_ssl_pipeline.lifecycle.tables import load_table, split_table

ROWS, rng = 12_000, np.random.default_rng(0)
RACE = rng.choice([*"abc"], ROWS, p=[0.6, 0.38, 0.02])
TRUTH = pd.DataFrame(
    {"id": map(str, range(ROWS)), "race": RACE, "ill": rng.choice(["yes", "no"], ROWS)}
)
TRUTH["district"] = rng.normal(2.5 * (RACE == "c")).round(3)
EXPORT = TRUTH.assign(race=TRUTH.race.mask(rng.random(ROWS) < 0.6))
EXPORT["ill"] = EXPORT.ill.mask(rng.random(ROWS) < 0.95)
TABLE = {"target": "ill", "positive": "yes", "negative": "no", "sensitive": "race", "id": "id"}
TABLE["features"] = {"district": "number"}
NONE, SPLIT = DatasetSettings(), SplitSettings()


def asked(root, n, table, export=EXPORT, **options):
    said = suggest(root, export, NONE, table, SPLIT, n, **options)
    return said, pd.read_csv(root / SHEET, dtype=str)


def answer(root, lines, race=None):
    race = TRUTH.race[lines.id.astype(int)].str.upper().to_numpy() if race is None else race
    lines.assign(race=race).to_csv(root / SHEET, index=False)


def test_a_verdict_that_lacks_outcomes_gets_them_where_they_count(tmp_path):
    table = TableDescription.parse(TABLE | {"constraint": "equal_opportunity"})
    assert asked(tmp_path, 100, table)[0].training == 80
    (tmp_path / AUDIT).parent.mkdir()
    audit = {"verdict": "inconclusive", "columns": [{"evidence_rows": 20, "rows_used": 40}]}
    (tmp_path / AUDIT).write_text(json.dumps(audit))
    said, lines = asked(tmp_path, 200, table)
    test = split_table(load_table(EXPORT, NONE, table, tmp_path), SPLIT).test.table.set_index("id")
    races = test.race[lines.id].value_counts()
    assert said.evidence == races.sum() == 200 and "add about 100" in said.aim
    assert races["c"] == (test.race.eq("c") & test.ill.isna()).sum()


def test_a_follow_up_seeks_a_scarce_group_and_its_chances_undo_that(tmp_path):
    table = TableDescription.parse(TABLE)
    for size in (500, 1500):
        said, lines = asked(tmp_path, size, table, sensitive=["Race"])
        assert "'c'" in said.aim or size > 500
        assert size > 500 or (TRUTH.race[lines.id.astype(int)] == "c").mean() > 0.06
        answer(tmp_path, lines)
    rows = load_table(EXPORT, NONE, table, tmp_path)
    drawn = rows.table[rows.table[CHANCE] > 0]
    assert len(drawn) == 2000 and drawn.race.equals(TRUTH.race[drawn.index].astype("str"))
    stood_for = (1 / drawn[CHANCE]).groupby(drawn.race).sum()
    real = TRUTH.race[EXPORT.race.isna()].value_counts().sort_index()
    assert stood_for.to_numpy() == pytest.approx(real.to_numpy(), rel=0.2)

    decided = np.arange(ROWS) % 2
    found = judge(sample_of(rows), decided, Requirement(max_gap=0.25)).finding
    assert (found.verdict, found.assumption) == ("pass", None)
    # Rows that came after the draw have nobody to stand for them.
    grown = pd.concat([EXPORT, EXPORT.assign(id="n" + EXPORT.id, district=EXPORT.district + 1e-3)])
    rows = load_table(grown, NONE, table, tmp_path)
    found = judge(sample_of(rows), np.tile(decided, 2), Requirement(max_gap=0.25)).finding
    assert found.verdict == "conditional_pass"


def test_a_mistyped_group_is_refused_and_a_skipped_row_is_asked_for_again(tmp_path):
    table = TableDescription.parse(TABLE)
    lines = asked(tmp_path, 3, table, sensitive=["race"])[1]
    answer(tmp_path, lines, ["a", "bb", None])
    with refuses("unknown_answer"):
        load_table(EXPORT, NONE, table, tmp_path)
    answer(tmp_path, lines, ["a", "unknown", None])
    assert set(asked(tmp_path, 3, table, sensitive=["race"])[1].id) & set(lines.id) == {lines.id[2]}
