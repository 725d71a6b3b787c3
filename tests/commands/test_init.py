"""`fair-ssl init`, and its workspace as Kedro sees it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from pandas.testing import assert_frame_equal
from problems import assert_refused
from tables import FLAGS, loans, save

from fair_ssl_pipeline.commands import main as console
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader.raw_table import LIMITS
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.workspaces import creating

DOCS = Path(__file__).parents[2] / "docs"
TABLE = loans(120)


def init(*arguments):
    return CliRunner().invoke(console.main, ["init", *map(str, arguments)])


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from fair_ssl_pipeline.commands.main import main;"
        "main(['--help'], standalone_mode=False);"
        "sys.exit(len({'numpy', 'kedro', 'pydantic'} & set(sys.modules)))"
    )
    assert b"rollback" in subprocess.check_output([sys.executable, "-c", script])


def test_init_says_what_it_understood_and_never_overwrites(tmp_path):
    arguments = [tmp_path / "new", "--data", save(TABLE, tmp_path), *FLAGS]
    result = init(*arguments)
    assert result.exit_code == 0
    yes, blank = (TABLE.repaid == "yes").sum(), TABLE.repaid.isna().sum()
    for line in ("Read 120 rows", "applied_on +date", f"repaid +target +{blank} .*{yes} 'yes'"):
        assert re.search(line, result.output)
    assert result.output.endswith("kedro run\n")

    settings = tmp_path / "new" / creating.TABLE_FILE
    settings.write_text("edited")
    again = init(*arguments)
    assert_refused(again, "workspace_exists")
    assert settings.read_text() == "edited"


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (FLAGS[:2], "flags_missing"),
        ([*FLAGS, "--drop", "incom"], "missing_columns"),
        ([*FLAGS, "--encoding", "klingon"], "unknown_encoding"),
        ([*FLAGS, "--unknown", "pending"], "unknown_value_absent"),
        ([each.replace("repaid", "income") for each in FLAGS], "too_many_outcomes"),
        ([*FLAGS, "--sensitive", "repaid"], "invalid_setting"),
        ([*FLAGS, "--unknown", "regoin=None"], "unknown_value_absent"),
        ([*FLAGS, "--unknown", "income=None"], "unknown_value_absent"),
        ([*FLAGS, "--max-gap", "none"], "invalid_setting"),
        ([*FLAGS, "--min-ratio", "80"], "invalid_setting"),
        ([*FLAGS, "--min-recall", "90"], "out_of_range"),
        ([*FLAGS, "--classes"], "flag_is_for_two_outcomes"),
        ([*FLAGS, "--incumbent-cutoff", "3"], "cutoff_needs_incumbent"),
        ([*FLAGS, "--sensitive", "debt", "--bands", "debt=low"], "invalid_setting"),
    ],
)
def test_a_refused_init_writes_nothing(flags, code, tmp_path):
    result = init(tmp_path / "new", "--data", save(TABLE, tmp_path), *flags)
    assert_refused(result, code)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--bands", "40,62"], "not of the form COL=CUT,CUT"),
        (["--sensitive", "debt", "--bands", "debt=low"], "table.bands.debt.0 is 'low'"),
        (["--drop", "incom"], "Did you mean 'income'"),
        (["--unknown", "regoin=None"], "Did you mean 'region'"),
    ],
)
def test_a_refusal_points_to_the_slip(flags, words, tmp_path):
    result = init(tmp_path / "new", "--data", save(TABLE, tmp_path), *FLAGS, *flags)
    assert result.exit_code == 2 and words in result.output


def written(folder):
    text = (folder / creating.TABLE_FILE).read_text("utf-8")
    return TableDescription.parse(yaml.safe_load(text)["table"])


def test_every_flag_reaches_the_settings(tmp_path):
    share = TABLE.debt / 2
    table = TABLE.assign(w=2.5, p_a=share, p_b=1 - share, grade=["<=1", "2", "None"] * 40)
    flags = (
        "--constraint equal_opportunity --max-gap none --min-ratio 0.8 --weight w --sensitive debt "
        "--bands debt=0.5,1 --probabilities race=p_a,p_b --unknown Region=none --unknown grade=<=1"
    )
    result = init(tmp_path / "new", "--data", save(table, tmp_path), *FLAGS, *flags.split())
    assert "fair if the lowest selection rate is at least 0.8 of the highest." in result.output
    expected = {
        "constraint": "equal_opportunity",
        "max_gap": None,
        "min_ratio": 0.8,
        "weight": "w",
        "sensitive": ["gender", "debt", "race"],
        "bands": {"debt": [0.5, 1]},
        "probabilities": {"race": {"a": "p_a", "b": "p_b"}},
        "unknown": {"region": ["none"], "grade": ["<=1"]},
    }
    assert written(tmp_path / "new").model_dump(include=set(expected)) == expected


def test_the_goal_the_time_and_the_incumbent_reach_the_settings(tmp_path):
    flags = "--time applied_on --incumbent income --incumbent-cutoff 3e4 --cost-ratio 5"
    result = init(tmp_path / "new", "--data", save(TABLE, tmp_path), *FLAGS, *flags.split())
    assert f"{(TABLE.income >= 3e4).sum()} approved from 30,000" in result.output
    found = written(tmp_path / "new")
    assert (found.time, found.incumbent, found.approved_from) == ("applied_on", "income", 3e4)
    settings = yaml.safe_load((tmp_path / "new" / creating.SETTINGS_FILE).read_text("utf-8"))
    assert (settings["selection"]["cost_ratio"], settings["split"]["mode"]) == (5, "time")


def test_a_table_with_no_outcome_yet_is_sent_to_suggest(tmp_path):
    data = save(TABLE.drop(columns="repaid"), tmp_path)
    result = init(tmp_path / "new", "--data", data, *FLAGS[:2], *FLAGS[4:], "--order", 'a,"b, c",d')
    assert result.output.endswith("fair-ssl suggest 100\n  kedro run\n")
    assert written(tmp_path / "new").labels == ["a", "b, c", "d"]


def test_on_windows_an_emoji_fits_a_pipe_and_a_folder_fits_the_shell(tmp_path, monkeypatch):
    data = save(TABLE.replace({"gender": {"male": "🙂"}}), tmp_path)
    monkeypatch.chdir(tmp_path)

    class Windows:
        platform, stdout = "win32", property(lambda _: sys.stdout)

    monkeypatch.setattr("fair_ssl_pipeline.commands.terminal.sys", Windows())
    arguments = ["init", "my models\\new", "--data", str(data), *FLAGS]
    result = CliRunner(charset="cp1252").invoke(console.main, arguments)
    assert result.exit_code == 0 and "\\U0001f642" in result.output
    assert 'cd "my models\\new"' in result.output


def test_the_users_text_survives_yaml_and_omegaconf(tmp_path, open_project):
    odd = [
        "${x}",
        "\\${oc.env:HOME}",
        "???",
        "no",
        "010",
        ">50K",
        'a: "b" #c',
        "é\x7f",
        "~",
    ]
    description = TableDescription(
        path=str(tmp_path / "${data}.csv"),
        target="${target}",
        positive=odd[:1],
        negative=odd[1:],
        sensitive=["null"],
        features=dict.fromkeys([*odd, "_a.b", "x" * 200], "number"),
        unknown={"${x}": odd},
        max_gap=1e-5,
    )
    creating.create(tmp_path / "new", description)
    with open_project(tmp_path / "new").session() as session:
        assert TableDescription.parse(session.load_context().params["table"]) == description


@pytest.mark.parametrize("data_is_inside", [True, False])
def test_a_moved_workspace_reads_its_file_as_it_grows(data_is_inside, tmp_path, open_project):
    old, new = tmp_path / "old", tmp_path / "deeper" / "new"
    old.mkdir()
    data = save(TABLE.head(90), old if data_is_inside else tmp_path)
    assert init(old, "--data", data, *FLAGS).exit_code == 0
    new.parent.mkdir()
    project = open_project(old.rename(new))
    folder = new if data_is_inside else tmp_path
    save(TABLE, folder, sep=";")
    project.run("ingest")
    save(TABLE.drop(columns="debt"), folder)
    with pytest.raises(InputError, match="no column 'debt'"):
        project.run("ingest")
    assert_frame_equal(project.load("table").table, TABLE)


def test_a_workspace_without_data_runs_the_built_in_table(tmp_path, open_project):
    assert init(tmp_path / "new").exit_code == 0
    project = open_project(tmp_path / "new")
    project.run("ingest", dataset={"rows": 500})
    assert len(project.load("table").table) == 500


def test_the_reference_has_every_setting_flag_and_limit():
    page = (DOCS / "settings.md").read_text(encoding="utf-8")
    flags = [name for option in console.init.params[1:] for name in option.opts]
    assert [
        name for name in (*TableDescription.model_fields, *flags) if f"`{name}`" not in page
    ] == []
    assert [limit for limit in LIMITS.values() if f"| {limit:,} " not in page] == []
