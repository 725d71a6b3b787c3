import numpy as np
import pandas as pd
import pytest

from fair_ssl_pipeline.serving import batch


def sampled(sizes):
    scored, start = batch.ScoredRows(), 0
    for size in sizes:
        scored.add(pd.DataFrame({"at": np.arange(start, start + size)}), {"town": [f"t{start}"]})
        start += size
    return scored


def test_a_small_file_is_screened_whole():
    scored = sampled([30, 20])
    assert scored.sample["at"].tolist() == list(range(50))
    assert (scored.rows, scored.unseen) == (50, {"town": ["t0", "t30"]})


def test_every_part_of_a_large_file_has_its_share_of_the_sample(monkeypatch):
    monkeypatch.setattr(batch, "SAMPLE_ROWS", 4000)
    at = sampled([30_000, 1_000, 9_000, 60_000]).sample["at"]
    assert len(at) == at.nunique() == 4000
    shares = np.histogram(at, [0, 30_000, 31_000, 40_000, 100_000])[0] / 4000
    assert shares == pytest.approx([0.3, 0.01, 0.09, 0.6], abs=0.02)
