"""`fair-ssl audit`: from a file of decisions or scores to a verdict and a folder."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from fairlearn import metrics as fairlearn
from problems import assert_refused

from fair_ssl_pipeline import audit as audit_arrays
from fair_ssl_pipeline.commands.audit import audit
from fair_ssl_pipeline.data.reader.decisions import read_decisions

ROWS = 600
_rng = np.random.default_rng(0)
_sex = _rng.choice(["female", "male"], ROWS)
_score = (_rng.normal(50, 10, ROWS) + 6 * (_sex == "male")).round(1)
TABLE = pd.DataFrame(
    {
        "sex": _sex,
        "score": _score,
        "stage": np.select([_score >= 60, _score >= 52], ["offer", "interview"], "rejected"),
        "stayed": np.where(_score + _rng.normal(0, 8, ROWS) > 52, "yes", "no"),
    }
)
SCORES = "--score score --cutoff 55 --sensitive sex"
STAGES = "--decision stage --positive offer --sensitive sex"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(flags, table=TABLE, name="in.csv", refused=None):
        """Audit the columns that the flags name. Others would be features, which take longer."""
        table[[column for column in table if column in flags]].to_csv(name, index=False)
        result = CliRunner().invoke(audit, [name, *shlex.split(flags)], catch_exceptions=False)
        if refused:
            assert_refused(result, refused)
        return result.exit_code, " ".join(result.output.split())

    return run


def record():
    return json.loads(Path("audit/audit.json").read_text("utf-8"))


def groups():
    return pd.read_csv("audit/groups.csv", index_col="group")


def test_the_favourable_side_decides_who_is_harmed_and_comes_first(run):
    for flag, side, harmed in [
        ("", "55 or more", "female"),
        ("--lower-is-better", "under 55", "male"),
    ]:
        code, said = run(f"{SCORES} {flag}")
        assert code == 3 and said.startswith(f"Audited 600 rows. Favourable: score is {side}")
        assert f"score is {side}" in Path("audit/report.html").read_text("utf-8")
        assert groups().impact_ratio.idxmin() == harmed
        selected = (TABLE.score >= 55) != bool(flag)
        assert np.allclose(groups().selection_rate, selected.groupby(TABLE.sex).mean())


@pytest.mark.parametrize(
    ("flags", "verdict", "code"),
    [
        ("--max-gap 0.5 --require-pass", "pass", 0),
        ("--max-gap 0.28", "inconclusive", 0),
        ("--max-gap 0.28 --require-pass", "inconclusive", 3),
    ],
)
def test_the_exit_code_follows_the_verdict(flags, verdict, code, run):
    assert (run(f"{SCORES} {flags}")[0], record()["verdict"]) == (code, verdict)


def test_weights_people_probabilities_and_blank_outcomes_all_reach_the_audit(run):
    share = np.where(TABLE.sex == "male", 0.8, 0.3)
    table = TABLE.assign(wgt=np.arange(ROWS) % 3, person=np.arange(ROWS) // 2, p_male=share)
    table = table.assign(p_female=1 - share, stayed=TABLE.stayed.mask(TABLE.index % 5 == 0))
    run(
        "--decision stage --positive offer --positive INTERVIEW --probabilities gender=p_male,"
        "p_female --weight wgt --id person --outcome stayed --outcome-positive yes "
        "--constraint equal_opportunity --blanks group",
        table,
    )
    expected = audit_arrays(
        table.stage != "rejected",
        y_true=table.stayed.map({"yes": True, "no": False}),
        group_proba=table[["p_female", "p_male"]],
        sample_weight=table.wgt,
        clusters=table.person,
        constraint="equal_opportunity",
        blanks="group",
    )
    assert record()["interval"] == pytest.approx(expected.interval)
    assert (record()["basis"], record()["people"], record()["weighted"]) == ("proxy", 300, True)


def test_rows_at_the_median_are_not_selected_and_blank_scores_do_not_move_it(run):
    is_blank = (TABLE.sex == "female") & (TABLE.index % 2 == 0)
    table = TABLE.assign(score=(TABLE.score // 10).mask(is_blank))
    run("--score score --sensitive sex --undecided unknown --layout ll144", table)
    shown = pd.read_csv("audit/ll144.csv").set_index("category").selected
    assert shown[["female", "male"]].tolist() == (table.score > 5).groupby(table.sex).sum().tolist()


def test_a_side_that_runs_against_the_outcomes_is_questioned(run):
    flags = f"{SCORES} --outcome stayed --outcome-positive yes"
    assert "Check --lower-is-better" in run(f"{flags} --lower-is-better")[1]
    assert "Check --lower-is-better" not in run(flags)[1]


def test_the_manual_has_every_flag():
    page = (Path(__file__).parents[2] / "docs/audit-a-file.md").read_text("utf-8")
    assert [flag for option in audit.params[1:] for flag in option.opts if flag not in page] == []


def test_ordered_classes_are_judged_at_each_grade(run):
    order = ["rejected", "interview", "offer"]
    run(f"--decision stage --order {','.join(order)} --sensitive sex")
    assert record()["gap"] == pytest.approx(audit_arrays(TABLE.stage, TABLE.sex, order=order).gap)
    run("--decision stage --classes --sensitive sex")
    assert set(groups().label) == set(order)


@pytest.mark.parametrize(
    ("flags", "table", "code"),
    [
        ("--score score", TABLE, "no_sensitive_flag"),
        (f"{STAGES} --score score", TABLE, "decision_or_score"),
        (f"{STAGES} --cutoff 3", TABLE, "flag_needs_another"),
        (f"{SCORES} --outcome stayed", TABLE, "outcome_positive_or_classes"),
        (f"{SCORES} --constraint equalized_odds", TABLE, "constraint_needs_outcome"),
        (f"{SCORES} --outcome sex --outcome-positive male", TABLE, "two_roles"),
        (f"{SCORES} --max-gap none", TABLE, "no_limit"),
        ("--decision score --positive 60 --sensitive sex", TABLE, "too_many_decisions"),
        (f"{SCORES} --cutoff 500", TABLE, "cutoff_selects_all_or_none"),
        (f"{STAGES} --positive hired", TABLE, "favourable_absent"),
        (STAGES, TABLE.assign(stage=["offer", ""] * 300), "one_decision"),
        (SCORES, TABLE.assign(score=TABLE.stage), "unreadable_cells"),
        (SCORES, TABLE.assign(score=""), "nothing_decided"),
        (SCORES, TABLE.assign(sex="male"), "one_group"),
        (f"{SCORES} --out in.csv", TABLE, "out_is_a_file"),
    ],
)
def test_a_refusal_writes_nothing(flags, table, code, run):
    run(flags, table, refused=code)
    assert list(Path().iterdir()) == [Path("in.csv")]


def test_a_refusal_names_a_flag_and_no_setting(run):
    assert "--positive is 'hired'" in run(f"{STAGES} --positive hired")[1]
    assert "list them under --unknown" in run(SCORES, TABLE.assign(score=TABLE.stage))[1]
    assert run("--score score")[1].startswith("Usage:")


def test_the_input_is_never_overwritten(run):
    run(f"{SCORES} --out .", name="groups.csv", refused="out_holds_the_input")
    assert list(pd.read_csv("groups.csv")) == ["sex", "score"]


def test_one_nights_file_may_lack_columns_and_values(tmp_path):
    (path := tmp_path / "night.csv").write_text("id,stage\n007,rejected\n008,\n")
    rows, _ = read_decisions(
        path,
        decision="stage",
        positive=["offer"],
        outcome="stayed",
        outcome_positive=["yes"],
        sensitive=["sex"],
        id="id",
        unknown=["withdrew"],
        drop=["name"],
        optional=["sex", "stayed"],
        is_batch=True,
    )
    assert list(rows.table["id"]) == ["007", "008"]
    assert list(rows.y.fillna("")) == ["not selected", ""]
    assert rows.table[["sex", "stayed"]].isna().all(axis=None)


@pytest.mark.slow
def test_it_loads_neither_torch_kedro_nor_mlflow(tmp_path):
    TABLE.assign(sex=TABLE.sex.mask(TABLE.index % 4 == 0)).to_csv(tmp_path / "in.csv", index=False)
    script = (
        "import sys; from fair_ssl_pipeline.commands import main, audit\n"
        f"audit.audit(['in.csv', '--max-gap', '0.9', *{SCORES.split()}], standalone_mode=False)\n"
        "print(sorted({'torch', 'kedro', 'mlflow', 'jinja2'} & set(sys.modules)))"
    )
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.endswith("['jinja2']\n")


@pytest.mark.slow
def test_compas_gives_fairlearns_figures_and_propublicas(run):
    path = Path(os.environ.get("FAIR_SSL_DATA_DIR", "")) / "compas-scores-two-years.csv"
    if not path.is_file():
        pytest.skip("FAIR_SSL_DATA_DIR has no COMPAS file")
    table = pd.read_csv(path)
    run(
        "--score decile_score --cutoff 5 --lower-is-better --sensitive race --min-group-size 1 "
        "--outcome two_year_recid --outcome-positive 0",
        table,
    )
    rates = ("selection_rate", "true_positive_rate", "false_positive_rate")
    theirs = fairlearn.MetricFrame(
        metrics={"rows": fairlearn.count} | {name: getattr(fairlearn, name) for name in rates},
        y_true=table.two_year_recid == 0,
        y_pred=table.decile_score < 5,
        sensitive_features=table.race,
    )
    ours = groups()
    assert np.allclose(ours[list(theirs.by_group)], theirs.by_group)
    assert record()["ratio"] == pytest.approx(theirs.ratio().selection_rate)
    wrongly_high = 100 * (1 - ours.true_positive_rate[["African-American", "Caucasian"]])
    assert list(wrongly_high.round(2)) == [44.85, 23.45]
    assert ours.impact_ratio["African-American"] < 0.8 < ours.impact_ratio["Caucasian"]


def test_the_users_files_in_out_are_kept_and_an_earlier_audits_are_not(run):
    Path("audit").mkdir()
    for name in ("groups.csv", "report.html", "ll144.csv"):
        Path("audit", name).write_text("mine")
    said = run(STAGES)[1]
    assert "report-1.html, groups-1.csv" in said and "ll144.csv is not from this audit" in said
    assert "ll144-1.csv" in run(f"{SCORES} --layout ll144")[1]
    assert "were kept" not in run(STAGES)[1] and not Path("audit/ll144.csv").exists()
    assert [file.read_text() for file in Path("audit/kept").iterdir()] == ["mine"] * 3
