"""`Embedder`, with tiny encoders from a folder and the default ones from the hub."""

import io
import pickle
import shutil
import stat
import subprocess
import sys
from unittest import mock

import encoders as tiny
import numpy as np
import pytest
from PIL import Image
from problems import refuses
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fair_ssl_pipeline import Embedder
from fair_ssl_pipeline.data.embedding import columns, encoders


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedder")
    tiny.text_encoder(folder / "text")
    tiny.image_encoder(folder / "image")
    return folder


@pytest.fixture(scope="module")
def table(folder):
    table = tiny.applicants(folder, 200)
    return table.assign(photo=f"{folder}/" + table.photo)


@pytest.fixture(scope="module")
def X(table):
    return table[["story", "income", "photo"]]


@pytest.fixture
def embedder(folder, tmp_path):
    return Embedder("story", "photo", folder / "text", folder / "image", 8, tmp_path / "cache")


@pytest.fixture
def encoded():
    """How many cells have reached an encoder."""
    with mock.patch.object(encoders, "encode", wraps=encoders.encode) as spy:
        yield lambda: sum(len(call.args[2]) for call in spy.call_args_list)


def as_bytes(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("column", ["story", "photo"])
def test_a_pipeline_learns_from_the_column(column, embedder, table):
    embedder.set_params(**{"images" if column == "story" else "text": ()})
    model = make_pipeline(embedder, StandardScaler(), LogisticRegression())
    assert cross_val_score(model, table[[column]], table.repaid, cv=2).mean() > 0.7
    assert cross_val_score(model, table[[column]], table.repaid[::-1], cv=2).mean() < 0.62


def test_other_columns_pass_and_a_blank_stays_blank(embedder, X):
    X = X.set_axis(X.index[::-1] * 2)
    X.iloc[:3, 0], X.iloc[2:5, 2] = [None, " ", "N/A"], [None, "", np.nan]
    found = embedder.fit_transform(X)
    assert list(found) == list(embedder.get_feature_names_out()) and found.shape[1] == 17
    assert found.income.equals(X.income)
    assert np.flatnonzero(found.story_pc1.isna()).tolist() == [0, 1, 2]
    assert np.flatnonzero(found.photo_pc8.isna()).tolist() == [2, 3, 4]


def test_a_row_gets_the_same_numbers_alone_in_any_batch_and_after_a_pickle(embedder, X, tmp_path):
    X = X.assign(story=[story * (1 + at % 7) for at, story in enumerate(X.story + " ")])
    together = embedder.fit(X[:150]).transform(X)
    again = pickle.loads(pickle.dumps(embedder)).set_params(cache=tmp_path / "other")
    for at in (0, 6, 199):
        np.testing.assert_allclose(
            again.transform(X[at : at + 1]), together[at : at + 1], atol=1e-5
        )
    # The components are those of the training rows alone.
    assert np.allclose(together[:150].photo_pc1.mean(), 0, atol=1e-7)
    assert not np.allclose(together.photo_pc1.mean(), 0, atol=1e-7)


def test_the_end_of_a_long_text_is_read(embedder, X):
    long = X[:2].assign(story=["the shop " * 40 + end for end in ("saves", "owes")])
    found = embedder.fit(X).transform(long).filter(like="story")
    assert not np.allclose(found.iloc[0], found.iloc[1], atol=1e-4)


def test_only_new_content_is_embedded_and_the_cache_is_private(embedder, X, encoded, tmp_path):
    embedder.fit(X)
    assert (first := encoded()) == X.story.nunique() + len(X)
    renamed = shutil.copy(X.photo[0], tmp_path / "renamed.png")
    embedder.transform(X.assign(photo=[renamed, *X.photo[1:]]))
    assert encoded() == first
    Image.new("RGB", (9, 9), "red").save(renamed)
    embedder.transform(X.assign(photo=[renamed, *X.photo[1:]]))
    assert encoded() == first + 1
    assert sys.platform == "win32" or stat.S_IMODE(embedder.cache.stat().st_mode) == 0o600


def test_an_image_is_read_as_a_viewer_shows_it():
    upright = Image.fromarray(np.arange(0, 252, 7, dtype=np.uint8).reshape(4, 9))
    (exif := Image.Exif())[0x0112] = 6
    turned = as_bytes(upright.rotate(90, expand=True), exif=exif)
    deep = as_bytes(Image.fromarray(np.asarray(upright, np.uint16) * 257))
    assert np.array_equal(encoders.decoded(turned), upright.convert("RGB"))
    assert np.allclose(encoders.decoded(deep), upright.convert("RGB"), atol=11)
    clear = encoders.decoded(as_bytes(Image.new("RGBA", (2, 2), (0, 0, 0, 0))))
    assert (np.asarray(clear) == 255).all()


@pytest.mark.parametrize(
    ("column", "cell", "said"),
    [
        ("photo", "nowhere.png", "is no file"),
        ("photo", b"not an image", "is damaged"),
        ("photo", as_bytes(Image.effect_noise((99, 99), 50), "JPEG")[:900], "is damaged"),
        ("photo", as_bytes(Image.new("1", (8000, 8000))), "50,000,000 pixels"),
        ("photo", 7, "must be a path"),
        ("story", "a" * (columns.MAX_CHARACTERS + 1), "the limit is 20,000"),
    ],
    ids=["missing", "no image", "cut short", "huge", "number", "long"],
)
def test_a_bad_cell_is_refused_with_its_row(column, cell, said, embedder, X):
    X = X[:9].astype(object)
    X.loc[4, column] = cell
    with refuses(f"unreadable_{'text' if column == 'story' else 'image'}", row=5) as refusal:
        embedder.fit(X)
    assert said in str(refusal.value)


def test_a_changed_encoder_is_refused(X, tmp_path):
    embedder = Embedder("story", text_model=tiny.text_encoder(tmp_path)).fit(X[:20])
    tiny.text_encoder(tmp_path, seed=1)
    encoders._load.cache_clear()
    with refuses("encoder_changed"):
        embedder.transform(X[20:])


def test_wrong_settings_are_named(embedder, X, tmp_path):
    with refuses("invalid_setting"):
        Embedder().fit(X)
    with refuses("missing_column", column="photo"):
        embedder.fit(X.drop(columns="photo"))
    with refuses("encoder_not_loaded"):
        Embedder("story", text_model=tmp_path).fit(X)
    with (
        mock.patch.object(encoders, "find_spec", return_value=None),
        refuses("no_embeddings_extra"),
    ):
        embedder.fit(X)


def test_nothing_of_the_extra_is_imported_until_it_is_used():
    code = "import sys; from fair_ssl_pipeline import Embedder; Embedder('a'); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sklearn" in imported and not {"transformers", "torch", "huggingface_hub"} & {*imported}


@pytest.mark.slow
def test_the_default_text_encoder_is_pinned_and_knows_meanings():
    texts = ["He missed three payments.", "The loan is in arrears.", "She grows roses."]
    try:
        model = encoders.pinned(encoders.DEFAULTS["text"])
    except encoders.InputError:
        pytest.skip("needs the model hub")
    late, arrears, roses = encoders.encode(model, "text", texts)
    assert len(model.partition("@")[2]) == 40 and late @ arrears > late @ roses + 0.02
