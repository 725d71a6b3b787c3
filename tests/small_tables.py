"""A small table with a known bias, for the tests of the papers' methods."""

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core import metrics


def biased_table(rows=1200, seed=0, n_classes=2, n_groups=2):
    """Return X, y and s. The outcome depends on the group, and `proxy` gives the group away."""
    rng = np.random.default_rng(seed)
    s = rng.integers(n_groups, size=rows)
    skill, shift = rng.normal(size=rows), s / (n_groups - 1)
    X = pd.DataFrame(
        {
            "skill": skill,
            "proxy": 3 * s + rng.normal(size=rows),
            "town": rng.choice(["Aden", "Bern", None], rows),
        }
    )
    merit = skill + 1.5 * shift + rng.normal(0, 0.7, rows)
    y = np.digitize(merit, np.quantile(merit, np.arange(1, n_classes) / n_classes))
    return X, y, s


def keep_first(values, known):
    """The column with every row after the first `known` blank."""
    return np.where(np.arange(len(values)) < known, values, np.nan)


def figures(decisions, y, s):
    """Accuracy, MCC, SAD, DEO and the rest."""
    counts = metrics.count(s, y, decisions.astype(int), s.max() + 1, y.max() + 1)
    return metrics.summary(counts)
