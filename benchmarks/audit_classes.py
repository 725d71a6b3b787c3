"""How often the verdict is wrong with three to five classes, against a known truth.

    python benchmarks/audit_classes.py counts|blanks [--audits N] [--seed 0]

counts: every group is known. blanks: some are blank, or some outcomes are. In both, one rate has
the true gap and the others have less, which is when a wrong pass is likeliest. Each audit is judged
with the limit a hair under the truth, half a point under it, and a hair over it.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from fair_ssl_pipeline.core.intervals import Gap
from fair_ssl_pipeline.core.metrics import TRAINABLE_CONSTRAINTS
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge

CLASSES, GAP, HAIR = (3, 4, 5), 0.05, 1e-6
ROWS, PEOPLE = 12_000, 400_000
BASES = {"either": "both", "features": "adjusted", "group": "observed"}
# The log odds that a value is known, from the feature a, the decision d and the group s.
CAUSES = {
    "Random": lambda a, d, s: 0 * a,
    "A feature and one middle label": lambda a, d, s: -1.2 * (a > 0) + 1.2 * (d == 1),
    "The group": lambda a, d, s: 0.8 * s - 0.4,
    "One label was never asked": lambda a, d, s: np.where(d == 1, -np.inf, 0),
    "Random, with weights and repeated people": lambda a, d, s: 0 * a,
    "Outcomes: a feature and one middle label": lambda a, d, s: 1 - 1.2 * (a > 0) + 1.2 * (d == 1),
}


def requirement_of(constraint: str, classes: int, ordered: bool) -> Requirement:
    return Requirement(constraint, **{"order" if ordered else "classes": range(classes)})


def true_gap(shares: np.ndarray, ordered: bool) -> float:
    """From (groups, classes) shares of each decision."""
    return np.ptp(shares.cumsum(axis=1) if ordered else shares, axis=0).max()


def _best_against_the_rest(counts: np.ndarray) -> np.ndarray:
    """The same counts as two classes, of which the last label is the favourable one."""
    by_decision = np.add.reduceat(counts, [0, counts.shape[2] - 1], axis=2)
    return np.add.reduceat(by_decision, [0, counts.shape[2] - 1, counts.shape[2]], axis=1)


def errors(gap: Gap, truth: float) -> dict[str, bool]:
    return {
        "passes at the limit": gap.verdict(truth - HAIR) == "pass",
        "passes just over": gap.verdict(truth - 0.005) == "pass",
        "fails at the limit": gap.verdict(truth + HAIR) == "fail",
    }


def counts(rng: np.random.Generator, audits: int) -> None:
    """The smallest group gets label 1 more often: among outcome 1, if the constraint needs one."""
    records = []
    settings = TRAINABLE_CONSTRAINTS, CLASSES, (False, True), (2, 4), (1_500, 30_000), (0.02, 0.3)
    for constraint, classes, ordered, groups, smallest, rate in product(*settings):
        requirement = requirement_of(constraint, classes, ordered)
        usual = np.where(np.arange(classes) == 1, rate, (1 - rate) / (classes - 1))
        # With an order, label 1 gains from label 0 alone, so that only one cutoff has a gap.
        losers = np.arange(classes) == 0 if ordered else np.arange(classes) != 1
        shares = np.tile(usual, (groups, classes, 1))
        outcomes = slice(1, 2) if requirement.needs_outcome else slice(None)
        shares[0, outcomes] += GAP * ((np.arange(classes) == 1) - losers / losers.sum())
        truth, sizes = true_gap(shares[:, 1], ordered), smallest * np.geomspace(1, 4, groups)
        cells = np.zeros((groups + 1, classes + 1, classes))
        cells[:-1, :-1] = sizes[:, None, None] * shares
        drawn = rng.multinomial(round(sizes.sum()), (cells / cells.sum()).ravel(), audits)
        tables = drawn.reshape(-1, *cells.shape)
        found = pd.DataFrame(errors(requirement.gap([each]), truth) for each in tables).mean()
        if not requirement.needs_outcome:
            best = [Requirement().gap([_best_against_the_rest(each)]) for each in tables[:100]]
            found["best label alone passes"] = np.mean([gap.upper < truth for gap in best])
        records.append({"constraint": constraint, "ordered": ordered, "classes": classes, **found})
    table = pd.DataFrame(records)
    print(f"The worst of {len(table)} scenarios, {audits:,} audits each:")
    print(table.drop(columns="classes").groupby(["constraint", "ordered"]).max().to_string())
    print(table.drop(columns=["constraint", "ordered"]).groupby("classes").max().to_string())


def population(classes: int, ordered: bool) -> pd.DataFrame:
    """The feature `a` goes with the group, and moves some people to label 1."""
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, PEOPLE))
    s = rng.random(PEOPLE) < expit(1.5 * a + 0.8 * a * b)

    def graded(score: np.ndarray) -> np.ndarray:
        return np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))

    y, d = graded(c + rng.normal(size=PEOPLE)), graded(c + rng.normal(size=PEOPLE))
    is_moved = (a > 0) & (rng.random(PEOPLE) < (0.6 if ordered else 0.2))
    d[is_moved & ((d == 0) | (not ordered))] = 1
    return pd.DataFrame({"a": a, "b": b, "c": c, "s": s.astype(int), "y": y, "d": d})


def _truth(people: pd.DataFrame, needs_outcome: bool, ordered: bool) -> float:
    if not needs_outcome:
        return true_gap(pd.crosstab(people.s, people.d, normalize="index").to_numpy(), ordered)
    met = people.d >= people.y if ordered else people.d == people.y
    return np.ptp(met.groupby([people.s, people.y]).mean().unstack().to_numpy(), axis=0).max()


def _sample(rng: np.random.Generator, people: pd.DataFrame, cause: str) -> dict:
    rows, luck, given = rng.integers(PEOPLE, size=ROWS), rng.random(ROWS), {}
    if "weights" in cause:
        odds = 1 + 2 * (people.d.to_numpy() == 1)
        who = given["clusters"] = np.repeat(np.arange(ROWS), rng.geometric(1 / 2, ROWS))[:ROWS]
        rows, luck = rng.choice(PEOPLE, ROWS, p=odds / odds.sum())[who], luck[who]
        given["sample_weight"] = 1 / odds[rows]
    drawn = people.take(rows)
    is_known = luck < expit(CAUSES[cause](drawn.a, drawn.d, drawn.s))
    of_outcomes = cause.startswith("Outcomes")
    return given | {
        "decisions": drawn.d,
        "sensitive_features": drawn.s.where(is_known | of_outcomes),
        "y_true": drawn.y.where(is_known) if of_outcomes else None,
        "X": drawn[["a", "b", "c"]],
    }


def blanks(rng: np.random.Generator, audits: int) -> None:
    """About half of the values are known. Where outcomes are blank, the test is recall's."""
    records = []
    for classes, ordered in product(CLASSES, (False, True)):
        people = population(classes, ordered)
        for cause in CAUSES:
            needs_outcome = cause.startswith("Outcomes")
            requirement = requirement_of(TRAINABLE_CONSTRAINTS[needs_outcome], classes, ordered)
            truth = _truth(people, needs_outcome, ordered)
            place = {"cause": cause, "ordered": ordered, "classes": classes}
            for _ in range(audits // 4 if "never" in cause else audits):
                rows = read_rows(requirement, **_sample(rng, people, cause))
                evidence = judge(*rows, requirement).evidence[0]
                for setting, basis in BASES.items():
                    found = errors(evidence.by(basis).gap, truth)
                    records.append(place | {"blanks": setting} | found)
        print(f"{classes} classes, ordered={ordered}: done", flush=True)
    table = pd.DataFrame(records).set_index(["cause", "ordered", "blanks", "classes"])
    print(f"Over {CLASSES} classes, {audits:,} audits each:")
    pooled = table.groupby(level=[0, 1, 2], sort=False).mean()
    worst = table.groupby(level=[0, 1, 2, 3]).mean().groupby(level=[0, 1, 2]).max().iloc[:, 0]
    print(pooled.assign(worst_passes=worst).sort_index().round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["counts", "blanks"])
    parser.add_argument("--audits", type=int, help="in each scenario")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    study, usual = {"counts": (counts, 500), "blanks": (blanks, 200)}[options.study]
    study(np.random.default_rng(options.seed), options.audits or usual)
