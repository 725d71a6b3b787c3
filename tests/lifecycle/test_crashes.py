"""The real command, ended or starved just before each of its durable writes."""

import signal
import sys
from functools import partial

import numpy as np
import pytest
from serving.desk import applicants
from serving.forked import at_write, command, fill_disk, send

from fair_ssl_pipeline.workspaces.folder import workspace_lock

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")

MOMENTS = 9
PROMOTION = "UPDATE registered_model_aliases SET"


@pytest.fixture(scope="module")
def rehearsal(first_night, tmp_path_factory):
    """The writes of an unharmed run that promotes, and each version's decisions."""
    folder = tmp_path_factory.mktemp("rehearsal")
    desk, journal = first_night.copy(folder / "desk"), folder / "journal"
    old = desk.predict()
    desk.write(applicants())
    ended = command(desk.root, "kedro", "run", before=partial(at_write, 0, None, journal))
    assert (ended.code, desk.last_status) == (0, "FINISHED"), ended.output
    new = desk.predict()
    assert (old.decision != new.decision).any()
    return journal.read_text().splitlines(), old, new


def promotion(writes):
    """The number of the write that moves the champion's alias."""
    return len(writes) - writes[::-1].index(PROMOTION)


def interrupt(desk, number, action):
    desk.write(applicants())
    return command(desk.root, "kedro", "run", before=partial(at_write, number, action))


def assert_scores(desk, rehearsal, number):
    writes, old, new = rehearsal
    assert desk.predict().equals(new if number > promotion(writes) else old)


def assert_recovers(desk, rehearsal, number):
    assert_scores(desk, rehearsal, number)
    desk.night()
    assert desk.aliases == {"champion": 2, "challenger": 2}
    assert desk.tags(2)["decision"] == "promoted" and "is promoted" in desk.tags(2)["reason"]
    assert not list(desk.root.rglob(".partial-*"))


@pytest.mark.parametrize("moment", range(MOMENTS))
def test_kill_9_never_costs_the_champion(moment, desk, rehearsal):
    writes = rehearsal[0]
    # Every write round the promotion, and the other moments spread over the rest of the run.
    close = range(promotion(writes) - 2, promotion(writes) + 3)
    rest = [number for number in range(1, len(writes) + 1) if number not in close]
    spread = [rest[at] for at in np.linspace(0, len(rest) - 1, MOMENTS - len(close), dtype=int)]
    number = sorted([*close, *spread])[moment]
    assert interrupt(desk, number, partial(send, signal.SIGKILL)).code == -signal.SIGKILL
    assert_recovers(desk, rehearsal, number)


@pytest.mark.parametrize("write", ["model.skops", "promotion", "report.html"])
def test_a_failed_write_is_a_short_error(write, desk, rehearsal):
    writes = rehearsal[0]
    number = promotion(writes) if write == "promotion" else writes.index(write) + 1
    report = desk.report
    ended = interrupt(desk, number, fill_disk)
    assert (ended.code, desk.last_status) == (1, "FAILED")
    assert "No space left" in ended.output and "Traceback" not in ended.output
    assert write != "report.html" or desk.report == report
    assert_scores(desk, rehearsal, number)


@pytest.mark.parametrize(
    ("number", "write"), [(signal.SIGINT, "selected.skops"), (signal.SIGTERM, PROMOTION)]
)
def test_an_interrupted_run_is_not_shown_as_finished(number, write, desk, rehearsal):
    moment = rehearsal[0].index(write) + 1
    ended = interrupt(desk, moment, partial(send, number))
    assert (ended.code, desk.last_status) == (128 + number, "KILLED")
    assert ended.output.endswith(f"Stopped by {number.name}.\n")
    assert_scores(desk, rehearsal, moment)


def test_a_first_run_killed_while_it_builds_the_database_starts_again(make_desk, tmp_path):
    desk = make_desk(tmp_path / "desk")
    (desk.root / "mlflow.db").unlink()
    assert interrupt(desk, 3, partial(send, signal.SIGKILL)).code == -signal.SIGKILL
    assert list(desk.root.glob(".partial-*.db")) and not (desk.root / "mlflow.db").exists()
    assert "Version 1 is promoted" in desk.night()


def test_a_second_command_is_refused_while_one_runs_but_scoring_is_not(desk):
    with workspace_lock(desk.root):
        for words in (["kedro", "run"], ["fair-ssl", "promote"]):
            ended = command(desk.root, *words)
            assert ended.code == 2 and "Another run is using" in ended.output
        ended = command(
            desk.root, "kedro", "run", "--pipeline", "predict", "--params", "input=new.csv"
        )
        assert ended.code == 0 and len(desk.predictions) == 200, ended
    assert command(desk.root / "data", "fair-ssl", "promote").code == 0


def test_exit_codes(make_desk, tmp_path):
    desk = make_desk(tmp_path / "desk")
    desk.describe(max_gap=0.01)
    for words, code, message in [
        ("--pipeline predict --params input=new.csv", 3, "No model is registered yet"),
        ("--pipeline predcit", 2, "Did you mean 'predict'"),
        ("--from-nodes selct_model", 2, "Did you mean 'select_model'"),
        ("--from-nodes select_model", 2, "--from-nodes gather_models"),
        ("--params register.promotion=never", 2, "register.promotion"),
        (
            "--params register.require_pass=true --runner ParallelRunner --async",
            3,
            "No model is fit to serve",
        ),
    ]:
        ended = command(desk.root, "kedro", "run", *words.split())
        assert ended.code == code and message in ended.output, ended
        assert "Traceback" not in ended.output
