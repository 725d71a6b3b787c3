"""Who has been counted in an earlier batch. Their rows are no new evidence."""

import base64
import secrets
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.sequential_test import HORIZON
from fair_ssl_pipeline.sample import label_key


@dataclass(frozen=True)
class SeenPeople:
    """For each recent batch, keyed 32-bit hashes of the people who first came in it."""

    key: str = field(default_factory=lambda: secrets.token_hex(8))
    by_batch: list[str] = field(default_factory=list)  # in base 64

    def with_batch(self, at: int, people: pd.Series) -> tuple[Self, np.ndarray]:
        """Also return a mask of the rows whose person is new. A blank is a new person."""
        codes, names = pd.factorize(people)
        texts = np.array([str(label_key(each)) for each in names], dtype=object)
        hashes = pd.util.hash_array(texts, hash_key=self.key, categorize=False).astype("<u4")
        earlier = b"".join(map(base64.b64decode, self.by_batch[:at]))
        is_new = ~np.isin(hashes, np.frombuffer(earlier, "<u4"))
        stored = self.by_batch + [""] * (at + 1 - len(self.by_batch))
        stored[at] = base64.b64encode(np.sort(hashes[is_new]).tobytes()).decode()
        stored[:-HORIZON] = [""] * len(stored[:-HORIZON])
        return type(self)(self.key, stored), np.append(is_new, True)[codes]
