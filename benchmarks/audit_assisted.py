"""Coverage and width of the model-assisted interval on Adult, with 10% of groups known.

python benchmarks/audit_assisted.py [--audits 500]

The decisions and the group models are fitted on a fifth of Adult. The rest is the population:
each audit draws 10,000 of its rows, with replacement, and hides 90% of their groups.
"""

import argparse

import numpy as np
import pandas as pd
from common import load_split
from sklearn.ensemble import HistGradientBoostingClassifier

from fair_ssl_pipeline import TableEncoder, audit

ROWS, KNOWN = 10_000, 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=500, help="a tenth of these with X alone")
    audits, rng = parser.parse_args().audits, np.random.default_rng(0)

    split = load_split("adult_cgl", "B", 0)
    fitting, population = split.test, split.truth
    encoder = TableEncoder().fit(fitting.X)

    def predict(target: pd.Series) -> np.ndarray:
        model = HistGradientBoostingClassifier(random_state=0)
        model.fit(encoder.transform(fitting.X), target)
        return model.predict_proba(encoder.transform(population.X))[:, 1]

    decided, s = (predict(fitting.y) > 0.5).astype(int), population.s.to_numpy()
    truth = abs(decided[s == 1].mean() - decided[s == 0].mean())
    good = predict(fitting.s)
    models = {
        "good: gradient boosting": good,
        "bad: random numbers": rng.random(len(s)),
        "bad: every approved row is male": np.where(decided == 1, 1.0, 0.5),
        "the audit's own, from X": None,
    }

    records = []
    for turn in range(audits):
        rows = rng.integers(len(s), size=ROWS)
        groups = np.where(rng.random(ROWS) < KNOWN, s[rows], np.nan)
        for name, proba in models.items():
            if proba is None and turn % 10:
                continue
            given = (
                {"X": population.X.iloc[rows]} if proba is None else {"group_proba": proba[rows]}
            )
            found = audit(decided[rows], groups, **given).by_column.iloc[0]
            observed = found.gap_upper - found.gap_lower
            records.append((name, found.assisted_lower, found.assisted_upper, observed))
        records.append(("none: the observed interval", found.gap_lower, found.gap_upper, observed))

    table = pd.DataFrame(records, columns=["group model", "lower", "upper", "observed"])
    table = table.assign(
        coverage=(table.lower <= truth) & (truth <= table.upper), width=table.upper - table.lower
    ).assign(ratio=lambda each: each.width / each.observed)
    by_model = table.groupby("group model", sort=False)
    print(f"The population's gap is {truth:.3f}.")
    print(by_model[["coverage", "width", "ratio"]].mean().assign(audits=by_model.size()).round(3))


if __name__ == "__main__":
    main()
