"""A guess never decides a verdict, and the flags and arguments that a refusal prints work."""

import json
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner
from problems import assert_refused, refuses

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.commands.audit import audit as audit_command
from fair_ssl_pipeline.commands.monitor import monitor
from fair_ssl_pipeline.data.reader.decisions import read_decisions
from fair_ssl_pipeline.data.reader.describing import describe
from fair_ssl_pipeline.data.reader.reading import read_table
from fair_ssl_pipeline.sample import typed

ROW = np.arange(1600)
WOMAN = ROW % 2 == 0
HIRED = ROW // 2 % 2 == 0
SOME = ROW // 4 % 2 == 0  # half of each sex and stage
# Exactly fair, with a rate of one half.
FAIR = pd.DataFrame(
    {"sex": np.where(WOMAN, "female", "male"), "stage": np.where(HIRED, "hired", "rejected")}
)
SCORE = np.where(HIRED, 900, 700) + ROW % 97
STAGES = "--decision stage --positive hired --sensitive sex --max-gap 0.15"
SCORES = "--score score --cutoff 900 --sensitive sex --max-gap 0.15"
LIMIT = {"pos_label": "hired", "max_gap": 0.15}


def with_stage(value):
    return FAIR.assign(stage=FAIR.stage.mask(WOMAN & SOME, value))


def with_score(value):
    return FAIR[["sex"]].assign(score=pd.Series(SCORE, dtype=object).mask(WOMAN & SOME, value))


def with_group(value, blank):
    """A third group that is seldom hired, and perhaps some blanks."""
    third = pd.DataFrame({"sex": value, "stage": ["hired"] * 5 + ["rejected"] * 55})
    return pd.concat([FAIR.assign(sex=FAIR.sex.mask(blank > ROW)), third], ignore_index=True)


FEW = FAIR.head(60).assign(stage=lambda few: few.stage.mask(WOMAN[:60] & SOME[:60], "rejected"))
CELLS = FAIR.assign(branch=[f"b{row // 4}" for row in ROW])
SIZES = np.where(WOMAN & ~HIRED, 30, 10) + ROW // 4 % 3
# The table, the doubt's code, and the verdict and gap under each reading.
DOUBTS = {
    "pending": (with_stage("on hold"), "undecided_value", ("fail", 0.25), ("conditional_pass", 0)),
    "a stage": (
        with_stage("interview"),
        "undecided_value",
        ("fail", 0.25),
        ("conditional_pass", 0),
    ),
    "slip": (
        with_stage(FAIR.stage.replace("hired", "hird")),
        "lookalike_outcomes",
        ("fail", 0.25),
        ("pass", 0),
    ),
    "blank": (with_stage(None), "undecided_rows", ("conditional_pass", 0), ("fail", 0.25)),
    "NA": (with_group("NA", 4), "group_or_blank", ("pass", 0), ("fail", 5 / 12)),
    "weight": (
        FAIR.assign(survey_weight=np.where(WOMAN & ~HIRED, 3, 1)),
        "likely_weight",
        ("pass", 0),
        ("fail", 0.25),
    ),
    "count by name": (FAIR.assign(n=SIZES), "likely_count", ("pass", 0), ("fail", 0.238)),
    "count by layout": (CELLS.assign(anzahl=SIZES), "likely_count", ("pass", 0), ("fail", 0.238)),
    "person": (
        FEW.assign(ref=[f"C{row:04}" for row in range(60)]).loc[FEW.index.repeat(20)],
        "likely_person",
        ("fail", 0.267),
        ("inconclusive", 0.267),
    ),
}
OF_FILES = {
    "9999": (with_score(9999), SCORES, "sentinel_values", ("fail", 0.25), ("conditional_pass", 0)),
    "a heap": (
        with_score(1100),
        SCORES,
        "sentinel_values",
        ("fail", 0.25),
        ("conditional_pass", 0),
    ),
    "9 beside 1 and 2": (
        FAIR[["sex"]].assign(score=np.where(WOMAN & SOME, 9, 1 + HIRED)),
        SCORES.replace("900", "2"),
        "sentinel_values",
        ("fail", 0.25),
        ("conditional_pass", 0),
    ),
    "counted scores": (
        FAIR[["sex"]].assign(score=np.where(HIRED, 900, 0) + ROW // 4, anzahl=SIZES),
        SCORES,
        "likely_count",
        ("pass", 0),
        ("fail", 0.238),
    ),
    "no score": (with_score(""), SCORES, "undecided_rows", ("conditional_pass", 0), ("fail", 0.25)),
    "thousands": (
        with_score(np.where(HIRED, "1.200", "750")),
        SCORES,
        "decimal_or_thousands",
        ("fail", 0.25),
        ("pass", 0),
    ),
    "rounded ids": (
        with_stage("rejected").assign(app=[f"1.2345{row % 8}E+11" for row in ROW]),
        f"{STAGES} --id app",
        "shared_ids",
        ("inconclusive", 0.25),
        ("fail", 0.25),
    ),
}
OF_FILES |= {name: (table, STAGES, *rest) for name, (table, *rest) in DOUBTS.items()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(flags, table=None, command=audit_command, file="in.csv"):
    if table is not None:
        table.to_csv(file, index=False)
    return CliRunner().invoke(command, [file, *shlex.split(flags)], catch_exceptions=False)


def offered(refusal):
    """What each line of a refusal says to add."""
    return [line.partition("`: ")[2] for line in refusal.splitlines() if line.startswith("  If")]


def record():
    return json.loads(Path("audit/audit.json").read_text("utf-8"))


def assert_flags_work(flags, code, readings, file="in.csv"):
    refused = run(flags, file=file)
    assert_refused(refused, code)
    assert not Path("audit").exists()
    for added, (verdict, gap) in zip(offered(refused.output), readings, strict=True):
        assert added not in " ".join(run(f"{flags} {added}", file=file).output.split())
        assert (record()["verdict"], record()["gap"]) == (verdict, pytest.approx(gap, abs=0.005))


@pytest.mark.parametrize("name", OF_FILES)
def test_a_file_is_refused_with_a_working_flag_for_each_reading(name):
    table, flags, code, *readings = OF_FILES[name]
    table.to_csv("in.csv", index=False)
    assert_flags_work(flags, code, readings)


def save_filtered(table):
    """A workbook with a title, in which some of the hired women are hidden."""
    book = openpyxl.Workbook()
    for row in [["Applicants"], list(table), *table.to_numpy().tolist()]:
        book.active.append(row)
    for row in ROW[WOMAN & HIRED & (ROW % 16 > 0)]:
        book.active.row_dimensions[int(row) + 3].hidden = True
    book.save("in.xlsx")


def test_a_workbooks_hidden_rows_are_a_doubt_and_a_setting():
    save_filtered(FAIR.assign(years=ROW % 7))
    assert_flags_work(STAGES, "hidden_rows", [("pass", 0), ("fail", 0.3)], "in.xlsx")
    roles = {"target": "stage", "positive": ["hired"], "sensitive": ["sex"], "rows": "shown"}
    assert len(read_table(describe(Path("in.xlsx"), **roles)[1], ".")) == 1300


def assert_arguments_work(code, readings, **given):
    with refuses(code) as refused:
        audit(**given)
    for added, (verdict, gap) in zip(offered(str(refused.value)), readings, strict=True):
        result = audit(**given | eval(f"dict({added})", {"pd": pd, **given}))
        assert (result.verdict, result.gap) == (verdict, pytest.approx(gap, abs=0.005))
        assert not [each for each in result.warnings if "assumes" in each]


@pytest.mark.parametrize("name", DOUBTS)
def test_python_is_refused_with_a_working_argument_for_each_reading(name):
    table, code, *readings = DOUBTS[name]
    X = table.iloc[:, 2:] if table.shape[1] > 2 else None
    given = {"decisions": table.stage, "sensitive_features": table.sex, "X": X}
    assert_arguments_work(code, readings, **given, **LIMIT)


def test_minus_one_among_classes_may_be_one():
    decisions = np.where(WOMAN & (ROW % 24 < 12), -1, ROW // 2 % 3)
    readings = [("conditional_pass", 0), ("fail", 0.5)]
    given = {"decisions": decisions, "sensitive_features": FAIR.sex, "max_gap": 0.15}
    assert_arguments_work("undecided_value", readings, **given)


def test_series_in_other_orders_are_matched_both_ways():
    table = with_stage("rejected")
    mixed = table.stage.sample(frac=1, random_state=0)
    by_position = audit(mixed.to_numpy(), table.sex, **LIMIT)
    readings = [(by_position.verdict, by_position.gap), ("fail", 0.25)]
    assert_arguments_work(
        "row_order", readings, decisions=mixed, sensitive_features=table.sex, **LIMIT
    )
    # By id, each without one person, and so one row apart.
    by_id = table.set_axis(ROW + 5000)
    with refuses("row_order"):
        audit(by_id.stage[1:].sample(frac=1, random_state=0), by_id.sex[:-1], **LIMIT)
    fair = FAIR.set_axis(ROW + 5000)
    assert audit(fair.stage.sample(frac=1, random_state=0), fair.sex, **LIMIT).gap == 0
    # Predictions beside the rows that were left after dropna.
    kept = table.drop([3, 9])
    assert not audit(kept.stage.reset_index(drop=True), kept.sex, **LIMIT).warnings


def test_a_doubt_that_changes_no_verdict_is_mentioned_but_a_rare_value_is_not_stored():
    for rows, is_named in ((8, True), (3, False)):
        table = FAIR.assign(stage=FAIR.stage.mask(rows > ROW, "pending"))
        assert "--unknown stage=pending" in " ".join(run(STAGES, table).output.split())
        for warnings in record()["warnings"], audit(table.stage, table.sex, **LIMIT).warnings:
            [mention] = [each for each in warnings if "The verdict holds" in each]
            assert ("pending" in mention) == is_named


def test_a_reading_that_cannot_be_tried_is_mentioned_with_its_fault():
    said = run(STAGES, FAIR.assign(wt=np.where(ROW == 3, np.nan, ROW % 5 + 1))).output
    assert "could not try --weight wt: The weight 'wt' is blank" in " ".join(said.split())


@pytest.mark.parametrize(
    ("name", "cell", "flags", "code"),
    [
        ("survey_weight", None, "", "likely_weight"),
        ("anzahl", "<5", "", "likely_count"),
        ("anzahl", 10, "--id line", "likely_count"),
    ],
)
def test_a_likely_reading_that_cannot_be_tried_allows_no_verdict(name, cell, flags, code):
    table = CELLS.assign(line=ROW, **{name: pd.Series(SIZES, dtype=object).mask(ROW == 2, cell)})
    refused = run(f"{STAGES} {flags}", table)
    assert_refused(refused, code)
    assert run(f"{STAGES} {flags} {offered(refused.output)[-1]}").exit_code == 0


def test_blanks_that_fall_on_the_groups_alike_leave_a_fail_conditional():
    table = with_stage("rejected")
    stage = table.stage.where(ROW // 8 % 2 == 0)
    assert audit(stage, table.sex, **LIMIT, undecided="unfavourable").verdict == "inconclusive"
    result = audit(stage, table.sex, **LIMIT)
    assert result.verdict == "fail" and result.assumption


def test_blanks_beside_one_decision_are_offered_as_the_other():
    refused = run(STAGES, FAIR.assign(stage=FAIR.stage.where(HIRED)))
    assert_refused(refused, "one_decision")
    assert "--undecided unfavourable" in refused.output
    assert run(f"{STAGES} --undecided unfavourable").exit_code == 0


def test_ordinary_columns_raise_no_doubt():
    rng = np.random.default_rng(0)
    table = FAIR.assign(
        sex=FAIR.sex.mask(ROW < 40, "NA"),  # the only blank, as R writes it
        score=[f"{each:,}" for each in SCORE + 200],
        stage=FAIR.stage.mask(~HIRED & SOME, "not qualified"),
        branch_id=rng.integers(0, 60, len(ROW)),
        priors_count=rng.poisson(2, len(ROW)),
        weight=rng.normal(75, 14, len(ROW)).round(1),
        birth_weight=rng.integers(2000, 4500, len(ROW)),
    )
    table.to_csv("in.csv", index=False)
    for target in ({"score": "score"}, {"decision": "stage", "positive": ["hired"]}):
        rows, _ = read_decisions(Path("in.csv"), sensitive=["sex"], **target)
        assert {each.code for each in rows.problems} <= {"blank_words", "assumed_thousands"}
    pending = with_stage("pending")
    assert audit(typed(pending.stage), pending.sex, **LIMIT).verdict == "fail"


def test_init_writes_the_safer_reading_unless_a_flag_states_the_other():
    table = with_group("NA", 4).assign(
        years=lambda t: t.index % 7, survey_weight=lambda t: t.index % 3
    )
    table.loc[20:40, "stage"] = "pending"
    table = table.assign(customer_id=table.index).loc[table.index.repeat(2)]
    table.to_csv("in.csv", index=False)
    roles = {"target": "stage", "positive": ["hired"], "sensitive": ["sex"]}
    rows, settings = describe(Path("in.csv"), **roles)
    assert (settings.split_by, settings.weight) == ("customer_id", "survey_weight")
    assert settings.unknown == {"stage": ["pending"]}
    assert (read_table(settings, ".").s.sex == "NA").sum() == 120
    assert sum("The settings assume" in each for each in rows.warnings) == 4
    stated = {"known": ["stage=pending"], "unknown": ["sex=NA"]}
    rows, settings = describe(Path("in.csv"), **roles, **stated, drop=list(table)[-2:])
    assert (settings.split_by, settings.weight) == (None, None)
    assert settings.negative == ["pending", "rejected"] and "NA" not in set(rows.s.sex)


def test_the_monitor_warns_of_a_doubt_until_a_flag_ends_it():
    advice = "If it is not known yet, use --unknown."
    assert advice in run(STAGES, with_stage("pending"), monitor).output
    assert advice in run("", with_stage("pending")[8:], monitor).output
    assert advice not in run("--known stage=pending", with_stage("pending")[16:], monitor).output
    assert advice not in run("", with_stage("pending")[24:], monitor).output
