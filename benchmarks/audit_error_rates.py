"""How often the audit's verdict is wrong when the true gap is a hair from the limit.

python benchmarks/audit_error_rates.py [--audits 1000]
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.intervals import Gap
from fair_ssl_pipeline.core.metrics import TRAINABLE_CONSTRAINTS
from fair_ssl_pipeline.core.requirement import Requirement

LIMIT, HAIR = 0.05, 1e-6
GROUPS = (2, 3, 5, 8)
SMALLEST_GROUP = (40, 600, 20_000)
LOWEST_RATE = (0.01, 0.1, 0.5)
# Which groups have the higher rate. The first group is the smallest.
LAYOUTS = {
    "smallest high": lambda group: group == 0,
    "smallest low": lambda group: group != 0,
    "alternate": lambda group: group % 2 == 1,
}


def simulate(rng, audits: int, shares, rows: int, rates, constraint: str) -> list[Gap]:
    """Audit random tables. 40% of outcomes are favourable, and a fifth are blank."""
    outcomes = np.array([0.48, 0.32, 0.2])
    decisions = np.column_stack([1 - rates, rates])
    cells = np.zeros((len(shares) + 1, 3, 2))
    cells[:-1] = shares[:, None, None] * outcomes[:, None] * decisions[:, None, :]
    tables = rng.multinomial(rows, cells.ravel(), audits).reshape(-1, *cells.shape)
    # Every group is judged, so that the true gap is the one that the audit is asked about.
    return [Requirement(constraint, min_group_size=5).gap([counts]) for counts in tables]


def error_rates(rng, audits: int) -> pd.DataFrame:
    rows = []
    for constraint, groups, smallest, rate, layout in product(
        TRAINABLE_CONSTRAINTS, GROUPS, SMALLEST_GROUP, LOWEST_RATE, LAYOUTS
    ):
        sizes = np.geomspace(1, 6, groups)
        rates = rate + LIMIT * LAYOUTS[layout](np.arange(groups))
        total = round(smallest * sizes.sum())
        gaps = simulate(rng, audits, sizes / sizes.sum(), total, rates, constraint)
        rows.append(
            {
                "constraint": constraint,
                "groups": groups,
                "wrong pass": np.mean([gap.verdict(LIMIT - HAIR) == "pass" for gap in gaps]),
                "wrong fail": np.mean([gap.verdict(LIMIT + HAIR) == "fail" for gap in gaps]),
                "interval misses": np.mean([not gap.lower <= LIMIT <= gap.upper for gap in gaps]),
                "bare gap passes": np.mean([gap.value <= LIMIT - HAIR for gap in gaps]),
                "bare gap fails": np.mean([gap.value > LIMIT + HAIR for gap in gaps]),
            }
        )
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=1000, help="audits in each scenario")
    audits, rng = parser.parse_args().audits, np.random.default_rng(0)

    table = error_rates(rng, audits)
    print(f"The worst of {len(table)} scenarios, {audits:,} audits each:")
    for key, other in (("constraint", "groups"), ("groups", "constraint")):
        print(table.drop(columns=other).groupby(key).max().round(3).to_string(), end="\n\n")

    print(f"An exactly fair rule on 10,000 rows, split 35/65, against a limit of {LIMIT}:")
    for rate in LOWEST_RATE:
        shares, rates = np.array([0.35, 0.65]), np.full(2, rate)
        gaps = simulate(rng, 4 * audits, shares, 10_000, rates, "demographic_parity")
        print(f"rate {rate}: {np.mean([gap.verdict(LIMIT) == 'pass' for gap in gaps]):.1%} pass")


if __name__ == "__main__":
    main()
