"""Each of FairScorecard's limits, on its decisions for 50,000 new rows, beside FairClassifier's.

    python benchmarks/scorecard_limits.py [--seeds 5]

It trains on 6,000 of the example's loans, with 40% of the groups and 5% of the outcomes known, and
with every outcome for the constraints that need them.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scorecard import save_time

from fair_ssl_pipeline import FairClassifier, FairScorecard
from fair_ssl_pipeline.data.built_in import loans

ROWS, NEW_ROWS = 6000, 50_000
COMMON_SENSE = {"income": 1, "debt_ratio": -1, "years_employed": 1, "late_payments": -1}
CASES = {
    "The defaults": {},
    "`monotone` on every number": {"monotone": COMMON_SENSE},
    '`tolerance="auto"`': {"tolerance": "auto"},
    "`selection_rate=0.2, min_ratio=0.8`": {
        "tolerance": 0.2,
        "selection_rate": 0.2,
        "min_ratio": 0.8,
    },
    "Two columns": {},
    "Weights": {},
    "Equal opportunity": {"constraint": "equal_opportunity"},
    "Equalized odds": {"constraint": "equalized_odds"},
}


def draw(seed, rows):
    """Features, outcomes, two sensitive columns and weights, with no outcome or group blank."""
    table, rng = loans(seed, rows, groups=1, outcomes=1), np.random.default_rng(seed)
    age = np.where(table.years_employed.fillna(6) + rng.normal(0, 4, rows) > 7, "older", "younger")
    weight = np.where((table.sex == "male") == (table.debt_ratio < 0.26), 3.0, 1.0)
    s = pd.DataFrame({"sex": table.sex, "age": age})
    return table.drop(columns=["sex", "outcome"]), table.outcome, s, weight


def measure(seed):
    (X, y, s, weight), (*new, new_s, new_weight) = draw(seed, ROWS), draw(1000 + seed, NEW_ROWS)
    s = s.where(np.random.default_rng(2000 + seed).random(s.shape) < 0.4)
    for case, settings in CASES.items():
        columns = ["sex", "age"] if case == "Two columns" else ["sex"]
        weights = (weight, new_weight) if case == "Weights" else (None, None)
        labels = y if "constraint" in settings else y.where(y.index < 0.05 * ROWS)
        for method in (FairScorecard, FairClassifier):
            model = method(pos_label="repaid", random_state=seed)
            model.set_params(**{key: settings[key] for key in settings if hasattr(model, key)})
            model.fit(X, labels, s[columns], weights[0])
            curve = model.tradeoff(*new, new_s[columns], weights[1]).set_index("tolerance")
            point = curve.loc[model.tolerance_, ["mcc", "gap", "ratio", "selection_rate"]]
            more = {"tolerance": model.tolerance_, "free gap": curve.gap[1]}
            yield {"case": case, "method": method.__name__, **point, **more}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    warnings.simplefilter("ignore")
    save_time()
    runs = pd.DataFrame([run for seed in range(parser.parse_args().seeds) for run in measure(seed)])
    by_case = runs.groupby(["case", "method"], sort=False)
    print(by_case.mean().assign(worst_gap=by_case.gap.max()).round(3).to_string())


if __name__ == "__main__":
    main()
