import hashlib
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from problems import refuses

from fair_ssl_pipeline.data.built_in import BUILT_IN, PublicFile, fetch, load_dataset
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.sample import encode_groups, encode_outcome

CONTENT = b"a,b\n1,2\n" * 50


@pytest.fixture
def published(tmp_path):
    """A file inside a zip inside a zip, as Bank is published."""
    with zipfile.ZipFile(tmp_path / "inner.zip", "w") as inner:
        inner.writestr("folder/t.csv", CONTENT)
    with zipfile.ZipFile(tmp_path / "outer.zip", "w") as outer:
        outer.write(tmp_path / "inner.zip", "inner.zip")
    url, checksum = (tmp_path / "outer.zip").as_uri(), hashlib.sha256(CONTENT).hexdigest()
    return PublicFile("t.csv", url, checksum, ("inner.zip", "folder/t.csv"))


def test_a_download_is_unpacked_and_a_present_file_is_left_alone(published, tmp_path):
    path = fetch(published, tmp_path / "raw")
    assert path.read_bytes() == CONTENT
    path.write_text("edited")
    assert fetch(published, tmp_path / "raw").read_text() == "edited"


@pytest.mark.parametrize("fault", ["checksum", "truncated", "unreachable"])
def test_a_bad_download_says_where_to_put_the_file_and_leaves_nothing(published, tmp_path, fault):
    archive = tmp_path / "outer.zip"
    if fault == "checksum":
        published = replace(published, sha256="0" * 64)
    elif fault == "truncated":
        archive.write_bytes(archive.read_bytes()[:100])
    else:
        archive.unlink()
    with pytest.raises(InputError, match=r"The download .* Get 't.csv' from .* put it in .*raw"):
        fetch(published, tmp_path / "raw")
    assert not (tmp_path / "raw").exists()


@pytest.mark.parametrize("name", ["adult", "bank", "card", "compas"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_a_damaged_file_in_the_folder_is_named(name, content, tmp_path):
    for file in BUILT_IN[name].files:
        (tmp_path / file.name).write_bytes(content)
    with refuses("damaged_file"):
        load_dataset(name, tmp_path)


def test_the_default_table_has_categories_and_both_kinds_of_blank(tmp_path):
    table = load_dataset("loans", tmp_path, rows=5000)
    assert table["id"].is_unique
    assert 0.5 < table["sex"].isna().mean() < table["outcome"].isna().mean() < 1
    assert {str(kind) for kind in table.dtypes} == {"str", "float64"}
    assert table.equals(load_dataset("loans", tmp_path, rows=5000))
    assert not table.equals(load_dataset("loans", tmp_path, seed=1, rows=5000))


def test_the_synthetic_table_follows_the_paper(tmp_path):
    table = load_dataset("synthetic", tmp_path)
    assert BUILT_IN["synthetic"].features(table) == ["X1", "X2", "X3", "S_prime"]
    assert (table["S_prime"] - (table["S"] == "yes")).between(-1, 1).all()
    assert (table["Y"] == "yes").mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.skipif("FAIR_SSL_DATA_DIR" not in os.environ, reason="needs the public data")
@pytest.mark.parametrize(
    ("name", "rows", "features", "with_y", "with_s"),
    [
        ("adult", 48_842, 13, 11_687, 32_650),
        ("adult_cgl", 45_222, 12, 11_208, 30_527),
        ("bank", 41_188, 19, 4_640, 1_373),
        ("card", 30_000, 22, 6_636, 29_532),
        ("compas", 6_172, 15, 2_809, 3_175),
    ],
)
def test_the_public_sets_have_their_published_counts(name, rows, features, with_y, with_s):
    recipe, table = BUILT_IN[name], load_dataset(name, Path(os.environ["FAIR_SSL_DATA_DIR"]))
    assert (len(table), len(recipe.features(table))) == (rows, features)
    assert encode_outcome(table[recipe.target])[1].sum() == with_y
    assert encode_groups(table[recipe.sensitive])[1].sum() == with_s
