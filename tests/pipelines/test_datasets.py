"""The catalog's datasets replace and delete only their own files."""

import shutil

import pandas as pd
import pytest
from matplotlib.figure import Figure

from fair_ssl_pipeline.files import KEPT
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.pipelines import datasets
from fair_ssl_pipeline.pipelines.tune.datasets import ParametersDataset, TrialsDataset
from fair_ssl_pipeline.research.studies.document import StudyReport

MINE = b"note: my own work\n"


def table(number):
    return pd.DataFrame({"model": ["m"], "mcc": [number]})


def kept(folder):
    return [file.read_bytes() for file in folder.glob(f"{KEPT}/*")]


@pytest.mark.parametrize(
    ("kind", "name", "make"),
    [
        (datasets.ObjectDataset, "a.skops", lambda number: [number]),
        (datasets.LeaderboardDataset, "a.csv", table),
        (datasets.OptionalTableDataset, "a.csv", table),
        (datasets.OptionalTextDataset, "a.sql", str),
        (datasets.JSONDataset, "a.json", int),
        (datasets.FigureDataset, "a.png", lambda number: Figure((number, 1))),
        (TrialsDataset, "a.csv", table),
        (ParametersDataset, "a.yml", lambda number: {"models": {"m": number}}),
    ],
)
def test_a_persons_file_is_kept_once_and_ours_never(tmp_path, kind, name, make):
    (tmp_path / name).write_bytes(MINE)
    for number in (1, 2, 3):
        kind(tmp_path / name).save(make(number))
    assert kept(tmp_path) == [MINE] and (tmp_path / name).read_bytes() != MINE


@pytest.mark.parametrize(
    ("kind", "nothing"),
    [
        (datasets.OptionalRowsDataset, []),
        (datasets.OptionalTableDataset, pd.DataFrame()),
        (datasets.OptionalTextDataset, ""),
    ],
)
def test_a_persons_file_outlives_an_output_that_no_longer_applies(tmp_path, kind, nothing):
    (tmp_path / "a").write_bytes(MINE)
    kind(tmp_path / "a").save(nothing)
    assert kept(tmp_path) == [MINE] and kind(tmp_path / "a").load() is None


def test_a_saved_copy_of_a_model_is_neither_deleted_nor_a_candidate(tmp_path):
    models = datasets.ModelsDataset(tmp_path)
    models.save([Trained("old", ""), Trained("card", "")])
    shutil.copy(models.file("card"), copy := tmp_path / "card in march.skops")
    (tmp_path / "other.skops").write_bytes(MINE)
    models.save([Trained("card", "")])
    assert copy.exists() and not models.file("old").exists() and kept(tmp_path) == [MINE]
    assert [model.name for model in models.load()] == ["card"]


def test_a_study_deletes_only_the_figures_that_it_drew(tmp_path):
    for name in ("sketch.png", "report.md"):
        (tmp_path / name).write_bytes(MINE)
    for name in ("first", "second"):
        StudyReport("study", name, table(1), {name: Figure((1, 1))}).save(tmp_path)
    assert {file.stem for file in tmp_path.glob("*.png")} == {"sketch", "second"}
    assert kept(tmp_path) == [MINE]
