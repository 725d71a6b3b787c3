"""Nothing stale or foreign is promoted."""

import pytest
from problems import refuses
from serving.desk import applicants, blank_plots
from serving.forked import command

TRAINING = ["ingest", "preprocess", "cgl_pseudolabel", "baselines"]


@pytest.fixture(scope="module")
def evaluated(first_night):
    """A better model than the champion is selected and audited, and not yet registered."""
    desk = first_night.copy(first_night.root.with_name("evaluated"))
    desk.write(applicants())
    with blank_plots():
        desk.project.run(*TRAINING, "evaluate")
    return desk


@pytest.fixture
def desk(evaluated, tmp_path):
    return evaluated.copy(tmp_path / "desk")


def test_a_fresh_selection_is_promoted(desk):
    with blank_plots():
        desk.project.run("register")
    assert desk.aliases["champion"] == 2


def test_a_model_trained_after_evaluate_makes_the_selection_stale(desk):
    desk.project.run("baselines")
    with refuses("stale_entry", pipelines="evaluate"):
        desk.project.run("register")
    assert desk.versions == 1


@pytest.mark.parametrize(
    ("changed", "code"),
    [({"seed": 1}, "stale_model"), ({"selection": {"objective": "accuracy"}}, "stale_entry")],
)
def test_so_does_a_changed_setting(changed, code, desk):
    with refuses(code):
        desk.project.run("register", **changed)
    assert desk.versions == 1


@pytest.mark.parametrize("changed", ["seed=1", "split.seed=1", "table.max_gap=0.001"])
def test_only_missing_outputs_promotes_no_result_of_other_settings(changed, desk):
    (desk.root / "data/08_reporting/report.html").unlink()
    ended = command(desk.root, "kedro", "run", "--only-missing-outputs", "--params", changed)
    assert ended.code == 2 and "stale" in ended.output, ended
    assert desk.versions == 1


def test_a_built_in_table_gets_a_report_and_no_version(desk):
    first = desk.predict()
    desk.night(dataset={"name": "loans", "rows": 3000}, train=["fair_classifier"])
    assert desk.audit["sections"]["gate"]["version"] is None
    assert desk.versions == 1 and desk.predict().equals(first)
    with refuses("stale_entry"):
        desk.project.run("register")
