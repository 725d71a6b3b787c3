import queue

import pytest
from click.testing import CliRunner
from kedro.framework.hooks.manager import _create_hook_manager
from kedro.io import DataCatalog
from kedro.pipeline import Node, Pipeline
from kedro.runner import SequentialRunner
from tables import loans, save

from fair_ssl_pipeline import progress
from fair_ssl_pipeline.commands.main import main
from fair_ssl_pipeline.pipelines.hooks.run_log import ProgressHooks


def test_long_work_is_named_until_the_block_ends(monkeypatch):
    monkeypatch.setattr(progress, "EVERY", 0.001)
    said = queue.Queue()
    with progress.ticking(said.put):
        with pytest.raises(queue.Empty):
            said.get(timeout=0.05)
        progress.doing("Training")
        assert said.get(timeout=60).endswith("s] Training...")
    ticks = said.qsize()
    progress.doing("More")
    assert said.qsize() == ticks


@pytest.mark.parametrize("every", [0.001, 600])
def test_a_long_command_shows_its_progress_apart_from_its_result(every, monkeypatch, tmp_path):
    monkeypatch.setattr(progress, "EVERY", every)
    flags = ["--decision", "repaid", "--positive", "yes", "--sensitive", "gender"]
    words = ["audit", str(save(loans(200), tmp_path)), *flags, "--out", str(tmp_path)]
    result = CliRunner().invoke(main, words)
    assert ("s] Auditing" in result.stderr) == (every < 1)
    assert "report.html" in result.stdout
    assert "s] " not in result.stdout


def test_quick_work_says_nothing():
    said = []
    with progress.ticking(said.append):
        progress.doing("Training")
    assert said == []


def test_a_finished_step_is_no_longer_named():
    hooks = _create_hook_manager()
    hooks.register(ProgressHooks())
    step = Node(lambda: progress._doing, None, "during", name="split_rows")
    ended = SequentialRunner().run(Pipeline([step]), DataCatalog(), hooks)
    assert ended["during"].load() == "Splitting the rows"
    assert progress._doing == "Saving the results"
