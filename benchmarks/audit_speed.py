"""Time an audit of a million rows, and of a billion people in a table of counts.

python benchmarks/audit_speed.py
"""

import time

import numpy as np
import pandas as pd

from fair_ssl_pipeline import audit

ROWS, WIDE_ROWS, FEW_ROWS = 1_000_000, 20_000, 400


def main() -> None:
    rng = np.random.default_rng(0)

    def text(values: list[str], known: float = 1.0) -> pd.Series:
        return pd.Series(rng.choice(values, ROWS)).where(rng.random(ROWS) < known)

    decisions, y = text(["no", "yes"]), text(["no", "yes"], 0.3)
    s = pd.DataFrame({"sex": text(["f", "m"], 0.5), "race": text(list("abcdefgh"), 0.5)})
    X = pd.DataFrame(rng.normal(size=(ROWS, 25))).add_prefix("number")
    X = X.assign(**{f"category{at}": text(list("abcdef")) for at in range(5)})
    weighted = {"sample_weight": rng.lognormal(size=ROWS), "clusters": np.arange(ROWS) // 3}
    cases = {
        "one sensitive column": (s["sex"], {}),
        "two columns, equalized odds": (s, {"constraint": "equalized_odds"}),
        "one column, group_proba": (s["sex"], {"group_proba": rng.random(ROWS)}),
        "one column, X of 30 columns": (s["sex"], {"X": X}),
        "one column, weights and clusters": (s["sex"], weighted),
        "two columns, equalized odds, X": (s, {"constraint": "equalized_odds", "X": X}),
    }
    wide = pd.DataFrame(rng.random((WIDE_ROWS, 2_000), dtype=np.float32))
    cases[f"one column, X of 2,000 columns, {WIDE_ROWS:,} rows"] = s["sex"][:WIDE_ROWS], {"X": wide}
    few, billion = s["sex"][:FEW_ROWS], {"counts": np.full(FEW_ROWS, 10**9 // FEW_ROWS)}
    for features, given in {"": {}, ", X of 3 columns": {"X": X.iloc[:FEW_ROWS, -3:]}}.items():
        cases[f"{FEW_ROWS} rows{features}"] = few, given
        cases[f"{FEW_ROWS} rows of a billion people{features}"] = few, given | billion
    for name, (groups, given) in cases.items():
        wall, cpu = time.perf_counter(), time.process_time()
        audit(decisions[: len(groups)], groups, y_true=y[: len(groups)], pos_label="yes", **given)
        print(f"{name}: {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s CPU)")


if __name__ == "__main__":
    main()
