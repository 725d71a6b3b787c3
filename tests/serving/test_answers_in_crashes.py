"""`suggest` and the taking-in of answers, ended or starved just before each durable write."""

import shutil
import sys
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
import yaml
from serving.desk import applicants
from serving.forked import at_write, command, fill_disk, send

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.lifecycle.config import DatasetSettings
from fair_ssl_pipeline.lifecycle.labeling.sheet import SHEET
from fair_ssl_pipeline.lifecycle.tables import load_table

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals"),
    pytest.mark.slow,
]

INIT = "init . --data table.csv --target outcome --positive repaid --sensitive sex --id id"
SUGGEST, INGEST = ("fair-ssl", "suggest", "20"), ("kedro", "run", "--pipeline", "ingest")
FAULTS = {-9: partial(send, 9), 1: fill_disk}  # by their exit code


@pytest.fixture(scope="module")
def answered(tmp_path_factory):
    """A workspace with two half-filled copies of the sheet, and the answers that they hold."""
    root, table = tmp_path_factory.mktemp("answered"), applicants(300, 300)
    table.assign(outcome=None).to_csv(root / "table.csv", index=False)
    for words in (("fair-ssl", *INIT.split()), SUGGEST):
        assert (ended := command(root, *words)).code == 0, ended.output
    lines = pd.read_csv(root / SHEET, dtype=str)
    lines["outcome"] = lines.id.map(table.set_index("id").outcome)
    lines[:10].assign(note="phoned").to_csv(root / SHEET, index=False)
    lines[10:].assign(note="wrote").to_csv((root / SHEET).with_name("Ana.csv"), index=False)
    return root, lines.set_index("id").outcome.to_dict()


@pytest.mark.parametrize("words", [SUGGEST, INGEST], ids=["suggest", "ingest"])
def test_no_answer_or_note_is_lost(answered, tmp_path, words):
    source, answers = answered
    settings = yaml.safe_load((source / "conf/base/parameters_table.yml").read_bytes())
    description = TableDescription.parse(settings["table"])
    typed = {path.read_bytes() for path in (source / SHEET.parent).glob("*.csv")}
    root, journal = shutil.copytree(source, tmp_path / "rehearsal"), tmp_path / "journal"
    assert command(root, *words, before=partial(at_write, 0, None, journal)).code == 0
    writes = journal.read_text().splitlines()
    assert "answers.json" in writes
    # MLflow's commits hold no answer, and test_crashes.py interrupts those.
    numbers = [at for at, name in enumerate(writes, 1) if Path(name).suffix]
    for number, (code, action) in product(numbers, FAULTS.items()):
        root = shutil.copytree(source, tmp_path / f"{number}_{code}")
        ended = command(root, *words, before=partial(at_write, number, action))
        assert ended.code == code, ended.output
        assert typed <= {path.read_bytes() for path in (root / SHEET.parent).rglob("[!.]*.csv")}
        table = load_table(root, DatasetSettings(), description).table
        assert table.set_index("id").outcome.dropna().to_dict() == answers
    assert command(root, *words).code == 0
