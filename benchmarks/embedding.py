"""`Embedder` beside transformers' own batched loop, its second run, and its memory. Linux only.

    python benchmarks/embedding.py IMAGES TEXTS.tsv [--rows 320]

The inputs are those of faces.py, and Druglib's file of texts.py.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path
from statistics import median

import pandas as pd
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

from fair_ssl_pipeline import Embedder
from fair_ssl_pipeline.data.embedding.encoders import BATCH, DEFAULTS


def plain_loop(kind):
    network = AutoModel.from_pretrained(DEFAULTS[kind], use_kernels=False)
    prepare = (AutoTokenizer if kind == "text" else AutoImageProcessor).from_pretrained(
        DEFAULTS[kind]
    )
    options = {"padding": True, "truncation": True} if kind == "text" else {}

    @torch.inference_mode()
    def embed(rows):
        for start in range(0, len(rows), BATCH):
            cells = rows.cell[start : start + BATCH].tolist()
            cells = cells if kind == "text" else [Image.open(c).convert("RGB") for c in cells]
            network(**prepare(cells, return_tensors="pt", **options))

    return embed


def seconds(work, rows):
    start = time.process_time()
    work(rows)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--rows", type=int, default=320)
    options = parser.parse_args()
    columns = {
        "image": list(map(str, sorted(options.images.glob("*.jpg")))),
        "text": pd.read_csv(options.texts, sep="\t").benefitsReview.dropna().unique(),
    }
    for kind, cells in columns.items():
        table = pd.DataFrame({"cell": cells}).sample(3 * options.rows + BATCH, random_state=0)
        parts = [table[BATCH:][turn::3] for turn in range(3)]
        with tempfile.TemporaryDirectory() as folder:
            named = {"text" if kind == "text" else "images": "cell"}
            ours = Embedder(**named, cache=Path(folder) / "cache").fit(table[:BATCH]).transform
            peaks, first, second = [], [], []
            for part in parts:
                first.append(seconds(ours, part))
                second.append(seconds(ours, part) / first[-1])
                peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000)
        (theirs := plain_loop(kind))(table[:BATCH])
        ratios = [own / seconds(theirs, part) for own, part in zip(first, parts, strict=True)]
        print(
            f"{kind}: {options.rows / median(first):.0f} a CPU second, {median(ratios):.2f} of the "
            f"plain loop's time, and {median(second):.3f} of that again. Peak MB: {peaks}",
            flush=True,
        )


if __name__ == "__main__":
    main()
