"""The estimates and the verdict on probabilities alone, against the groups that they stand for.

python benchmarks/audit_probabilities.py [--audits 1000] [--seed 0]

Each audit is judged with the limit a hair under and a hair over the population's true gap, so any
pass of the first and any fail of the second is wrong.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge

POPULATION, ROWS, HAIR = 2_000_000, 10_000, 1e-6


@dataclass(frozen=True)
class Case:
    """One population. The last group's rate is `effect` lower than the others'."""

    concentration: tuple[float, ...] = (1.0, 0.5)  # of the Dirichlet; lower gives surer guesses
    effect: float = 0.1
    place: float = 0.0  # how far the rate falls with the last group's probability, in any group
    sharpening: float = 1.0  # the power to which the given odds are raised
    blank: float = 0.0
    constraint: str = "demographic_parity"


CASES = {
    "Two groups": Case(),
    "Two groups, vague probabilities": Case((4.0, 2.0)),
    "Four groups": Case((0.6, 0.3, 0.2, 0.2)),
    "30% of rows have none, at random": Case(blank=0.3),
    "Equal opportunity, with base rates of 70% and 40%": Case(constraint="equal_opportunity"),
    "Overconfident probabilities": Case(sharpening=2.0),
    "The group's neighbourhoods fare worse, for everyone": Case(effect=0.05, place=0.1),
    "A rule that makes up for the probabilities": Case(place=-0.1),
}


def population(rng, case: Case) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The given probabilities, the outcomes, the decisions and the true gap."""
    proba = rng.dirichlet(case.concentration, POPULATION)
    s = (rng.random((POPULATION, 1)) > proba.cumsum(axis=1)[:, :-1]).sum(axis=1)
    is_last = s == proba.shape[1] - 1
    y = rng.random(POPULATION) < np.where(is_last, 0.4, 0.7)
    decided = rng.random(POPULATION) < 0.6 - case.effect * is_last - case.place * proba[:, -1]
    counted = y | (case.constraint == "demographic_parity")
    gap = np.ptp(np.bincount(s, decided & counted) / np.bincount(s, counted))
    given = proba**case.sharpening
    given /= given.sum(axis=1, keepdims=True)
    given[rng.random(POPULATION) < case.blank] = np.nan
    return given, y, decided, gap


def simulate(rng, audits: int, case: Case) -> dict[str, float]:
    proba, y, decided, gap = population(rng, case)
    strict = Requirement(case.constraint, gap - HAIR, min_ratio=0)
    loose, records = replace(strict, max_gap=gap + HAIR), []
    for _ in range(audits):
        rows = rng.integers(POPULATION, size=ROWS)
        outcomes = y[rows] if strict.needs_outcome else None
        given = read_rows(strict, decided[rows], None, y_true=outcomes, group_proba=proba[rows])
        evidence = judge(*given, strict).evidence[0]
        found = evidence.by("proxy")
        records.append(
            {
                "linear": found.gap.value,
                "weighted": evidence.by("weighted").gap.value,
                "wrong pass": found.verdict == "pass",
                "wrong fail": loose.verdict(found.gap, found.ratio) == "fail",
                "fails at 5 points": found.gap.lower > Requirement.max_gap,
            }
        )
    return {"true gap": gap, **pd.DataFrame(records).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=1000, help="audits in each case")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    found = {
        name: simulate(np.random.default_rng([given.seed, at]), given.audits, case)
        for at, (name, case) in enumerate(CASES.items())
    }
    print(pd.DataFrame(found).T.to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
