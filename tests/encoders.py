"""Tiny encoders with random weights, and a table whose text and images say something."""

import numpy as np
import pandas as pd

WORDS = {
    "good": ["saves", "steady"],
    "bad": ["owes", "late"],
    "female": ["she"],
    "male": ["he"],
    "filler": ["a", "the", "shop", "farm", "van"],
}


def text_encoder(folder, seed=0):
    import torch
    import transformers

    tokens = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *np.concatenate(list(WORDS.values())).tolist(),
    ]
    vocabulary = {token: at for at, token in enumerate(tokens)}
    transformers.BertTokenizer(vocabulary, model_max_length=16).save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.BertConfig(vocab_size=len(tokens), intermediate_size=16, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def image_encoder(folder):
    import torch
    import transformers

    transformers.ViTImageProcessorPil(size={"height": 8, "width": 8}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.ViTConfig(image_size=8, patch_size=4, intermediate_size=16, **sizes)
    transformers.ViTModel(config).save_pretrained(folder)
    return folder


def applicants(folder, rows=600, seed=0):
    """The story tells the outcome and the sex. The photo's colour tells the outcome, less well."""
    from PIL import Image

    rng = np.random.default_rng(seed)
    repaid, sex = rng.random(rows) < 0.5, rng.choice(["female", "male"], rows)
    (folder / "photos").mkdir(exist_ok=True, parents=True)
    table = pd.DataFrame({"id": [f"{seed}-{at}" for at in range(rows)], "sex": sex})
    stories = []
    for name, is_good, group in zip(table.id, repaid, sex, strict=True):
        kinds = [group, *["good" if is_good else "bad"] * 2, *["filler"] * 4]
        stories.append(" ".join(rng.permutation([rng.choice(WORDS[kind]) for kind in kinds])))
        pixels = rng.normal([128, 128 + 20 * is_good + rng.normal(0, 10), 128], 9, (8, 8, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"photos/{name}.png")
    return table.assign(
        income=rng.normal(40, 9, rows).round(),
        story=stories,
        photo="photos/" + table.id + ".png",
        repaid=np.where(repaid, "yes", "no"),
    )
