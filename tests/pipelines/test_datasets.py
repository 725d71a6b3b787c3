"""The catalog's datasets replace and delete only their own files."""

import shutil

import fsspec
import pandas as pd
import pytest
from kedro.io import DataCatalog, DatasetError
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


@pytest.fixture(params=["memory", "file"])
def url(request, tmp_path, monkeypatch):
    """A folder's URL. Nothing may appear in the working directory."""
    (cwd := tmp_path / "cwd").mkdir()
    monkeypatch.chdir(cwd)
    yield f"{request.param}://{tmp_path.as_posix()}/store"
    assert not list(cwd.iterdir())


def entry(kind, filepath, **settings):
    """A dataset as a new run builds it."""
    config = {"type": f"{datasets.__name__}.{kind}", "filepath": filepath, **settings}
    return DataCatalog.from_config({"entry": config})["entry"]


def stored(url):
    fs, folder = fsspec.url_to_fs(url)
    files = (name for name in fs.find(folder) if "/.fair" not in name and "/.git" not in name)
    return {name.removeprefix(f"{folder}/"): fs.cat_file(name) for name in files}


def test_at_a_url_too_a_persons_files_are_kept_and_ours_never(url, caplog):
    for text in (b"mine", b"mine again"):
        with fsspec.open(f"{url}/a.sql", "wb") as file:
            file.write(text)
        for ours in ("first", "second"):
            entry("OptionalTextDataset", f"{url}/a.sql").save(ours)
    copies = {"kept/a-1.sql": b"mine", "kept/a-2.sql": b"mine again"}
    assert stored(url) == copies | {"a.sql": b"second"}
    assert "/store/kept" in caplog.text and "fair-ssl-" not in caplog.text
    reader = entry("OptionalTextDataset", f"{url}/a.sql")
    assert reader.load() == "second"
    entry("OptionalTextDataset", f"{url}/a.sql").save("")
    assert stored(url) == copies and reader.load() is None


def test_an_upload_that_breaks_off_leaves_the_old_file(tmp_path, monkeypatch):
    url = f"memory://{tmp_path.as_posix()}"
    (dataset := entry("JSONDataset", f"{url}/a.json")).save(1)
    memory = type(fsspec.filesystem("memory"))
    put = memory.put_file

    def break_off(fs, local, remote):
        if not local.endswith(".json"):
            return put(fs, local, remote)
        fs.pipe_file(remote, b"2")
        raise ConnectionError

    monkeypatch.setattr(memory, "put_file", break_off)
    with pytest.raises(DatasetError):
        dataset.save(222)
    assert stored(url) == {"a.json": b"1\n"} and dataset.load() == 1


@pytest.mark.parametrize("versioned", [False, True])
def test_a_folder_of_models_holds_those_of_the_last_run(url, versioned):
    for names in (["card", "old"], ["card"], []):
        entry("ModelsDataset", url, versioned=versioned).save([Trained(n, "") for n in names])
        loaded = entry("ModelsDataset", url, versioned=versioned).load()
        assert [model.name for model in loaded] == names
    assert sum(name.endswith(".skops") for name in stored(url)) == (3 if versioned else 0)


def test_a_version_with_nothing_hides_the_one_before(url):
    for text in ("SELECT 1", ""):
        entry("OptionalTextDataset", f"{url}/a.sql", versioned=True).save(text)
        latest = entry("OptionalTextDataset", f"{url}/a.sql", versioned=True)
        assert latest.load() == (text or None) and latest.exists() == bool(text)
    assert sorted(stored(url).values()) == [b"", b"SELECT 1"]


def test_versions_never_replace_an_earlier_plain_file(url):
    entry("JSONDataset", f"{url}/a.json").save(1)
    with pytest.raises(DatasetError) as caught:
        entry("JSONDataset", f"{url}/a.json", versioned=True).save(2)
    assert caught.value.__cause__.code == "file_in_place_of_versions"
    assert stored(url) == {"a.json": b"1\n"}


def test_ours_can_be_the_parts_of_a_partitioned_dataset(url):
    config = {"type": "partitions.PartitionedDataset", "path": url, "filename_suffix": ".json"}
    catalog = DataCatalog.from_config(
        {"a": config | {"dataset": f"{datasets.__name__}.JSONDataset"}}
    )
    catalog.save("a", {"x": 1, "y": 2})
    assert {name: load() for name, load in catalog.load("a").items()} == {"x": 1, "y": 2}
