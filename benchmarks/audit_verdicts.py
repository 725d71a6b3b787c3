"""How often a plain and a conditional verdict are wrong, and how often they are reached.

python benchmarks/audit_verdicts.py [--audits 1000] [--seed 0] [--only TEXT]

Every setting is at its default. The true gap is a millionth over the limit, so that any pass is
wrong; a millionth under it, so that any fail is; or 0 or 12 points, for the power. Blanks that can
mislead do so in the worse direction: they hide a gap over the limit, and widen one under it.
"""

import argparse
from collections import Counter
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.requirement import Requirement, verdict_name
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.sample import UNKNOWN, GroupColumn, LabelNames, Sample

ROWS, HAIR, LIMIT = 20_000, 1e-6, Requirement.max_gap
GAPS = {"over": LIMIT + HAIR, "under": LIMIT - HAIR, "fair": 0.0, "unfair": 0.12}
# Every kind of row: its group, a feature, a cause that nobody recorded, its outcome and decision.
S, FEATURE, UNSEEN, Y, DECIDED = np.array(list(product((0, 1), repeat=5))).T
RECORDED = {"feature": [FEATURE], "interaction": [FEATURE, UNSEEN]}  # the columns of X, by cause


class Case(NamedTuple):
    """Which value is blank, and what that follows."""

    cause: str
    blank: str = "group"
    shares: tuple[float, ...] = (0.02, 0.3)
    design: str = ""

    @property
    def is_slow(self) -> bool:
        """Whether an audit takes several times as long. Only its errors are then measured."""
        return bool(self.design) or self.blank == "outcome" or self.cause in RECORDED


CASES = {
    "Nothing": Case("nothing"),
    "The group": Case("group"),
    "A feature and the decision": Case("feature", shares=(0.3,)),
    "An interaction of two features": Case("interaction", shares=(0.3,)),
    "The group and the decision together": Case("both"),
    "Something unseen": Case("unseen"),
    "Outcomes: the group and the decision": Case("both", "outcome", (0.02,)),
    "Decisions: the group and the decision": Case("both", "decision"),
    "The group and the decision, weighted": Case("both", shares=(0.02,), design="weights"),
    "The group and the decision, two rows a person": Case("both", shares=(0.02,), design="people"),
}


def population(gap: float) -> np.ndarray:
    """Each kind's share. The whole gap lies where the feature and the unseen cause are both 1."""
    rate = 0.4 + 0.2 * FEATURE - 4 * gap * S * FEATURE * UNSEEN
    return np.where(DECIDED, rate, 1 - rate) * np.where(Y, 0.7, 0.3) / 8


def chance_blank(case: Case, gap: float, share: float) -> np.ndarray:
    """Each kind's chance of a blank, which comes to this share of all rows."""
    hides = gap > LIMIT
    odds = {
        "nothing": np.ones(len(S)),
        "group": 1.0 + 3 * S,
        "feature": (1.0 + 2 * (hides == FEATURE)) * (2 - DECIDED),
        "interaction": 1.0 + 5 * (hides == (FEATURE == UNSEEN)),
        # Only the rows that make the gap, or only those that narrow it: the bounds are then tight.
        "both": (hides == (S != DECIDED)) * (Y if case.blank == "outcome" else 1.0),
        "unseen": 1.0 * (hides == UNSEEN),
    }[case.cause]
    return odds * share / (odds @ population(gap))


def draw(
    rng: np.random.Generator, case: Case, gap: float, share: float
) -> tuple[Sample, np.ndarray]:
    """One sample and its decisions, as counts of each kind unless people repeat."""
    chance = chance_blank(case, gap, share)
    # With weights, selected rows are sampled three times as often.
    sampled = 1.0 + 2 * DECIDED if case.design == "weights" else np.ones(len(S))
    shares = (population(gap) * sampled)[:, None] * np.column_stack([1 - chance, chance])
    people = ROWS // 2 if case.design == "people" else ROWS
    counts, clusters = rng.multinomial(people, shares.ravel() / shares.sum()), None
    cells = np.flatnonzero(counts)
    if case.design == "people":
        cells, clusters = np.repeat(cells, 2 * counts[cells]), np.arange(ROWS) // 2
    kind, is_blank = np.divmod(cells, 2)
    s, y, decided = (
        np.where(is_blank & (case.blank == name), UNKNOWN, values[kind])
        for name, values in (("group", S), ("outcome", Y), ("decision", DECIDED))
    )
    recorded = RECORDED.get(case.cause)
    sample = Sample(
        pd.DataFrame(np.transpose(recorded)[kind]) if recorded else None,
        y,
        [GroupColumn("group", ["a", "b"], s)],
        n_classes=2,
        weight=1 / sampled[kind],
        fairness_weight=np.ones(len(kind)),
        clusters=clusters,
        counts=counts[cells] if clusters is None else None,
        labels=LabelNames(counted="1", is_favourable=True),
    )
    return sample, decided


def verdicts(
    rng: np.random.Generator, audits: int, case: Case, gap: float, share: float
) -> Counter:
    """How often each verdict is given."""
    constraint = "equal_opportunity" if case.blank == "outcome" else "demographic_parity"
    findings = (
        judge(*draw(rng, case, gap, share), Requirement(constraint)).finding for _ in range(audits)
    )
    return Counter(verdict_name(each.verdict, each.assumption) for each in findings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=1000, help="audits in each cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the cases' names")
    given = parser.parse_args()
    print("Each cell: the plain verdict, and the conditional one.\n")
    print("| The blanks follow | Blank | Wrong pass | Wrong fail | Fair: pass | Unfair: fail |")
    print("|---|--:|---|---|---|---|")
    settings = [(name, case, share) for name, case in CASES.items() for share in case.shares]
    for at, (name, case, share) in enumerate(settings):
        if not any(part in name for part in given.only):
            continue
        rng, cells = np.random.default_rng([given.seed, at]), []
        for gap, verdict in zip(GAPS.values(), ("pass", "fail") * 2, strict=True):
            if case.is_slow and gap in (GAPS["fair"], GAPS["unfair"]):
                cells.append("")
                continue
            found = verdicts(rng, given.audits, case, gap, share)
            rates = (found[each] / given.audits for each in (verdict, f"conditional {verdict}"))
            cells.append(", ".join(f"{rate:.1%}" for rate in rates))
        print(f"| {name} | {share:.0%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
