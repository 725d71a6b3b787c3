"""Each class path that a release could store still leads to its class."""

import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from fair_ssl_pipeline import moved

STORED = Path(__file__).with_name("stored_paths.txt").read_text("utf-8").split()


def unpickled(path):
    module, _, name = path.rpartition(".")
    return pickle.loads(f"c{module}\n{name}\n.".encode())


def test_every_stored_path_leads_to_the_class_that_the_table_names():
    found = {path: unpickled(path) for path in STORED}
    homes = {path: f"{kind.__module__}.{kind.__name__}" for path, kind in found.items()}
    assert homes == {path: moved.current(path) for path in STORED}


def test_the_table_holds_stored_paths_alone():
    assert moved._MOVED.keys() <= set(STORED)


def test_a_pickle_needs_no_import_before_it():
    load = "import pickle; pickle.loads(b'cfair_ssl_pipeline.decision.rule\\nRule\\n.')"
    subprocess.run([sys.executable, "-c", load], check=True)


def test_no_other_old_name_is_kept():
    assert not hasattr(import_module("fair_ssl_pipeline.decision.rule"), "Scores")
    with pytest.raises(ModuleNotFoundError):
        import_module("fair_ssl_pipeline.decision.search")
