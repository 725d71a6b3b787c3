"""The programs of release 2's manual still run. They include all of release 1's.

`release_2/manual/` holds each page's Python blocks, the reference's examples, the notebooks' cells,
and programs for what the prose shows. `test_names.py` has the flags, settings and output columns.
"""

import doctest
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fair_ssl_pipeline as fair

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::fair_ssl_pipeline.errors.DataWarning"),
]
MANUAL = Path(__file__).parent / "release_2/manual"
PAGES = ["readme", "architecture", "audit", "labels", "methods", "monitor", "python", "scorecard"]


def run(name, **given):
    file = MANUAL / f"{name}.txt"
    exec(compile(file.read_text("utf-8"), file, "exec"), {"__name__": "program", **given})


@pytest.mark.parametrize("name", [*PAGES, "attributes", "hooks"])
def test_the_program_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(f"{name}.py")


def test_a_path_that_is_gone_is_noticed(monkeypatch):
    monkeypatch.delattr("fair_ssl_pipeline.data.rare.pool_rare")
    with pytest.raises(ImportError):
        run("attributes.py")


def test_the_examples_of_the_reference_give_what_they_show():
    names = {"np": np, "pd": pd} | {name: getattr(fair, name) for name in fair.__all__}
    failed, attempted = doctest.testfile(str(MANUAL / "api.txt"), False, globs=names)
    assert attempted and not failed


def test_the_notebooks_read_the_catalog(desk_2):
    with desk_2.project.session() as session:
        catalog = session.load_context().catalog
        for name in ("tour", "studies", "catalog"):
            run(f"{name}.ipynb", catalog=catalog)
