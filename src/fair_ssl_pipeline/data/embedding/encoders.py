"""Pin, load and run a frozen pretrained encoder."""

import hashlib
import io
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from fair_ssl_pipeline.errors import InputError

# Both have permissive licences, and are fast enough for a CPU. On tweets and food reviews,
# 100 labels gave e5 an AUC of .85, all-MiniLM-L6-v2 .76 and TF-IDF .74.
DEFAULTS = {"text": "intfloat/e5-small-v2", "image": "facebook/dinov2-small"}
PACKAGES = ("pillow", "torch", "transformers")
BATCH = 32
MAX_PIXELS = 50_000_000
_WINDOW = 256  # tokens. A longer text is read in parts, since the cost grows with the square.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")
_MODEL_FILES = {".json", ".txt", ".model", ".safetensors", ".bin"}
_COMMIT = re.compile(r"[0-9a-f]{40}")
_one_at_a_time = threading.Lock()  # A server's threads share a tokenizer, which has state.


def require_extra() -> None:
    """Say what to install, before any work is done."""
    if not find_spec("transformers"):
        raise InputError(
            "Text and images need the extra `embeddings`. Install fair-ssl-pipeline[embeddings] "
            "from where you installed this package, such as: pip install '.[embeddings]'",
            code="no_embeddings_extra",
        )


def pinned(model: str) -> str:
    """NAME@REVISION: a hub model at its commit, or a folder with a digest of its files."""
    name, revision = _split(model)
    if revision and _COMMIT.fullmatch(revision):
        return model
    require_extra()
    if (folder := Path(name).expanduser()).is_dir():
        return f"{folder.resolve().as_posix()}@{_folder_digest(folder)}"
    return f"{name}@{_hub_commit(name, revision)}"


def _split(model: str) -> tuple[str, str | None]:
    found = re.fullmatch(r"(.+)@([\w.-]+)", model)
    return (found[1], found[2]) if found and not Path(model).is_dir() else (model, None)


@cache
def _hub_commit(name: str, revision: str | None) -> str:
    from huggingface_hub import hf_hub_download

    with _loading(name):
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


def _folder_digest(folder: Path) -> str:
    whole = hashlib.sha256()
    for path in sorted(each for each in folder.iterdir() if each.suffix in _MODEL_FILES):
        with path.open("rb") as file:
            whole.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:40]


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The hub's client and transformers raise many kinds.
        raise InputError(
            "The encoder {name!r} cannot be loaded. Give a name on the Hugging Face hub, or a "
            "folder that `save_pretrained` wrote. The cause: {cause}",
            code="encoder_not_loaded",
            name=name,
            cause=" ".join(str(error).split())[:200],
        ) from error


@lru_cache(maxsize=4)
def _load(model: str, kind: str) -> tuple[Any, Any]:
    """The network, and its tokenizer or image processor."""
    require_extra()
    import torch
    import transformers

    name, revision = _split(model)
    if Path(name).is_dir() and _folder_digest(Path(name)) != revision:
        raise InputError(
            "The encoder in {name} is not the one that was pinned: its files have changed. Restore "
            "them, or name the folder without its @revision and train again.",
            code="encoder_changed",
            name=name,
        )
    transformers.logging.disable_progress_bar()
    preparer = transformers.AutoTokenizer if kind == "text" else transformers.AutoImageProcessor
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    with _loading(name):
        prepare = preparer.from_pretrained(name, **options)
        # Left to itself, transformers asks for the package `kernels`.
        network = transformers.AutoModel.from_pretrained(
            name, use_kernels=False, dtype=torch.float32, **options
        )
    return network.to("cuda" if torch.cuda.is_available() else "cpu").eval(), prepare


def encode(model: str, kind: str, batch: Sequence[Any]) -> np.ndarray:
    """A float32 vector of length 1 for each text, or for each image that `decoded` gave."""
    network, prepare = _load(model, kind)
    import torch

    with _one_at_a_time, torch.inference_mode():
        vectors = (_of_texts if kind == "text" else _of_images)(network, prepare, list(batch))
        return torch.nn.functional.normalize(vectors).cpu().numpy()


def _of_texts(network: Any, tokenizer: Any, texts: list[str]) -> Any:
    """The sum over all of a text's tokens, which `encode` scales."""
    windows = tokenizer(
        texts,
        padding=True,
        truncation=True,
        max_length=min(_WINDOW, tokenizer.model_max_length),
        return_overflowing_tokens=True,
        return_tensors="pt",
    ).to(network.device)
    owners, total = windows.pop("overflow_to_sample_mapping"), None
    # A text's last window is short, so windows of like length go together.
    for at in windows["attention_mask"].sum(dim=1).argsort().split(BATCH):
        is_used = windows["attention_mask"][at].any(dim=0)
        part = {key: each[at][:, is_used] for key, each in windows.items()}
        sums = (network(**part).last_hidden_state * part["attention_mask"][..., None]).sum(dim=1)
        total = sums.new_zeros(len(texts), sums.shape[1]) if total is None else total
        total.index_add_(0, owners[at], sums)
    return total


def _of_images(network: Any, processor: Any, images: list[Any]) -> Any:
    """A transformer's class token, or the mean over a convolutional network's last map."""
    states = network(**processor(images, return_tensors="pt").to(network.device)).last_hidden_state
    return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))


def decoded(content: bytes) -> Any:
    """An image as a viewer shows it: upright, in 8-bit RGB and on white. Or a `ValueError`."""
    from PIL import Image, ImageOps

    try:
        opened = Image.open(io.BytesIO(content), formats=_FORMATS)
        if opened.width * opened.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError:
        raise ValueError(f"has more than {MAX_PIXELS:,} pixels. Scale it down") from None
    except (OSError, SyntaxError, ValueError):
        raise ValueError(f"is damaged, or is none of {', '.join(_FORMATS)}") from None
    if image.mode.startswith(("I", "F")):  # Pillow would clip a 16-bit scan to white.
        levels = np.asarray(image, float)
        image = Image.fromarray((255 * levels / (levels.max() or 1)).clip(0).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert("RGB")
    # A batch of full-size photographs would take gigabytes, and no encoder looks so closely.
    return image.reduce(max(min(image.size) // 1024, 1))
