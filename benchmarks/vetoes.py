"""What the vetoes cost a fair rule, what they catch, and what fitting to four fifths costs.

python benchmarks/vetoes.py audit [--audits 1000]
python benchmarks/vetoes.py fit [--seeds 3] [--method FairClassifier]
"""

import argparse
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import matthews_corrcoef

import fair_ssl_pipeline
from fair_ssl_pipeline.core.requirement import Requirement, is_pass
from fair_ssl_pipeline.data.built_in import BUILT_IN, data_folder, load_dataset, loans
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.sample import UNKNOWN, GroupColumn, LabelNames, Sample

TRAINING_ROWS, LABELS = 4000, 1500
SEX, AGE = [0.5, 0.5], [0.5, 0.3, 0.2]
EVEN = [0.1] * 10
LARGE = [0.4, 0.3, 0.2, 0.1]
TINY = [2, 4, 7, 12, 18, 24]  # people, on average


def _with_tiny(rows: int) -> list[float]:
    return [*LARGE, *(each / rows for each in TINY)]


class Scenario(NamedTuple):
    """Independent columns' shares, and each cell's selection rate from its groups' codes."""

    rows: int
    shares: list[list[float]]
    rate: Callable[..., np.ndarray | float]
    known: float = 1.0


THREE = [_with_tiny(30_000), SEX, AGE]
FAIR = {
    "2 groups, rate .03": Scenario(2000, [SEX], lambda a: 0.03),
    "10 groups, 6 tiny, rate .5": Scenario(30_000, THREE[:1], lambda a: 0.5),
    "3 columns, 6 tiny groups, rate .5": Scenario(30_000, THREE, lambda a, b, c: 0.5),
    "3 columns, 6 tiny groups, rate .02": Scenario(30_000, THREE, lambda a, b, c: 0.02),
    "The same, 30% blank": Scenario(30_000, THREE, lambda a, b, c: 0.02, known=0.7),
    "3 columns, 10 even groups, rate .03": Scenario(20_000, [EVEN, SEX, AGE], lambda *_: 0.03),
    "The tiny groups 5 points lower": Scenario(30_000, THREE[:1], lambda a: 0.5 - 0.05 * (a > 3)),
    "3 columns' gaps of 3.5 points add up": Scenario(
        100_000, [SEX] * 3, lambda a, b, c: 0.4 + 0.035 * (a + b + c)
    ),
}
# No fail is right here, but the rates do differ.
BORDERLINE = {
    "Rates of .10 and .09": Scenario(10_000, [SEX], lambda a: 0.1 - 0.01 * a),
    "Rates of .10 and .08": Scenario(10_000, [SEX], lambda a: 0.1 - 0.02 * a),
    "Even columns, cells 10 points apart": Scenario(
        30_000, [SEX, SEX], lambda a, b: 0.45 + 0.1 * (a == b)
    ),
}
UNFAIR = {
    "Rates of .05 and .02, 2,000 rows": Scenario(2000, [SEX], lambda a: 0.05 - 0.03 * a),
    "The same, 10,000 rows": Scenario(10_000, [SEX], lambda a: 0.05 - 0.03 * a),
    "Rates of .09 and .06": Scenario(5000, [SEX], lambda a: 0.09 - 0.03 * a),
    "About 24 people at 0, against .6": Scenario(30_000, THREE, lambda a, b, c: 0.6 * (a != 9)),
    "About 12 people at 0": Scenario(30_000, THREE, lambda a, b, c: 0.6 * (a != 7)),
    "All tiny groups at .3": Scenario(30_000, THREE, lambda a, b, c: 0.6 - 0.3 * (a > 3)),
    "Sexes 20 points apart in a tenth of the rows": Scenario(
        30_000, THREE, lambda a, b, c: 0.5 + (b - 0.5) * np.where(a == 3, 0.2, -0.2 / 9)
    ),
}


def _draw(scenario: Scenario, rng: np.random.Generator) -> tuple[Sample, np.ndarray]:
    """One table, as counts of people by groups and decision. Only the first column has blanks."""
    sizes = [len(each) for each in scenario.shares]
    *groups, is_known, decided = np.indices([*sizes, 2, 2]).reshape(len(sizes) + 2, -1)
    rate = scenario.rate(*groups)
    chance = np.where(decided, rate, 1 - rate) * np.where(
        is_known, scenario.known, 1 - scenario.known
    )
    for shares, codes in zip(scenario.shares, groups, strict=True):
        chance *= np.array(shares)[codes]
    counts = rng.multinomial(scenario.rows, chance / chance.sum())
    groups[0], kept = np.where(is_known, groups[0], UNKNOWN), counts > 0
    columns = [
        GroupColumn(f"column {at}", list(map(str, range(size))), codes[kept])
        for at, (size, codes) in enumerate(zip(sizes, groups, strict=True))
    ]
    ones, labels = np.ones(kept.sum()), LabelNames(counted="1", is_favourable=True)
    y = np.full(len(ones), UNKNOWN)
    sample = Sample(None, y, columns, 2, ones, ones, labels=labels, counts=counts[kept])
    return sample, decided[kept]


def error_and_power(audits: int) -> None:
    """How often each rule passes by its judged columns alone and with the vetoes, and fails."""
    print("| Rule | Rows | Passes without vetoes | With them | Fails |\n|---|--:|--:|--:|--:|")
    requirement = Requirement()
    for name, scenario in (FAIR | BORDERLINE | UNFAIR).items():
        rng, found = np.random.default_rng(0), []
        for _ in range(audits):
            judgement = judge(*_draw(scenario, rng), requirement)
            alone = requirement.overall([each.finding for each in judgement.evidence]).verdict
            verdict = judgement.finding.verdict
            found.append((is_pass(alone), is_pass(verdict), verdict == "fail"))
        shares = " | ".join(f"{each:.1%}" for each in np.mean(found, axis=0))
        print(f"| {name} | {scenario.rows:,} | {shares} |", flush=True)


def fit_cost(seeds: int, method: str) -> None:
    """MCC, ratio and verdict on held-out rows, with `min_ratio=0` and with the default."""
    print("| Table | Selected | MCC | Ratio | Vetoed |\n|---|--:|--:|--:|--:|")
    for name in ("loans", "adult", "bank", "card", "compas", "rare"):
        X, y, s = _table(name)
        size = 20_000 if name == "rare" else TRAINING_ROWS
        found = np.zeros((seeds, 2, 4))
        for seed in range(seeds):
            train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [size])
            known = y[train] if name == "rare" else np.where(np.arange(size) < LABELS, y[train], -1)
            for at, min_ratio in enumerate((0, None)):
                model = getattr(fair_ssl_pipeline, method)(
                    tolerance="auto", min_ratio=min_ratio, random_state=seed
                )
                decided = model.fit(X.iloc[train], known, s[train]).predict(X.iloc[test])
                result = fair_ssl_pipeline.audit(decided, s[test])
                mcc, vetoes = matthews_corrcoef(y[test], decided), result.to_dict()["vetoes"]
                found[seed, at] = decided.mean(), mcc, result.ratio, bool(vetoes)
        shown = [f"{off:.3f}, {on:.3f}" for off, on in found.mean(axis=0).T]
        print(f"| {name} | {' | '.join(shown)} |", flush=True)


def _table(name: str) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    if name == "rare":  # About 4% have the favourable outcome.
        rng = np.random.default_rng(0)
        s = rng.integers(2, size=80_000)
        X = pd.DataFrame({"a": rng.normal(s), "b": rng.normal(size=len(s))})
        return X, (X.a + 1.5 * X.b + rng.logistic(size=len(s)) > 5.3).to_numpy(int), s
    recipe = BUILT_IN[name]
    table = loans(groups=1, outcomes=1) if name == "loans" else load_dataset(name, data_folder())
    table = table.dropna(subset=[recipe.target, recipe.sensitive])
    y = (table[recipe.target] == recipe.favourable).to_numpy(int)
    return table[recipe.features(table)], y, table[recipe.sensitive].to_numpy()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["audit", "fit"])
    parser.add_argument("--audits", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--method", default="FairClassifier")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.part == "fit":
        fit_cost(given.seeds, given.method)
    else:
        error_and_power(given.audits)
