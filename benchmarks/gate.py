"""How often the gate promotes a first model, by its true gap.

python benchmarks/gate.py [--audits 4000]

The groups are equal in size, with as many rows as make the standard error of one difference two
thirds of the limit. One group's rate is lower by the true gap.
"""

import argparse

import numpy as np

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.sample import UNKNOWN, GroupColumn, LabelNames, Sample

LIMIT = Requirement.max_gap
ROWS = round(0.5 / (2 * LIMIT / 3) ** 2)  # in each group, at rates near a half


def is_promoted(rng: np.random.Generator, groups: int, gap: float) -> bool:
    """By the audit alone: a first model waits if it fails, or is estimated over the limit."""
    selected = rng.binomial(ROWS, 0.5 + gap / 2 - gap * (np.arange(groups) == 0))
    s, decided = np.divmod(np.arange(2 * groups), 2)
    sample = Sample(
        None,
        np.full(len(s), UNKNOWN),
        [GroupColumn("group", list(map(str, range(groups))), s)],
        n_classes=2,
        weight=np.ones(len(s)),
        fairness_weight=np.ones(len(s)),
        counts=np.column_stack([ROWS - selected, selected]).ravel(),
        labels=LabelNames(counted="1", is_favourable=True),
    )
    found = judge(sample, decided, Requirement())
    verdict = found.finding.verdict
    return verdict == "pass" or (verdict == "inconclusive" and not found.is_estimate_over_limit)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=4000)
    audits = parser.parse_args().audits
    print("| Groups | A fair model | At twice the limit | At three times |\n|--:|--:|--:|--:|")
    for groups in (2, 3, 5):
        rng = np.random.default_rng(groups)
        shares = [
            np.mean([is_promoted(rng, groups, times * LIMIT) for _ in range(audits)])
            for times in (0, 2, 3)
        ]
        print(f"| {groups} | {' | '.join(f'{each:.1%}' for each in shares)} |", flush=True)
