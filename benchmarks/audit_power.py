"""How many known groups a pass takes on Adult, and how near the adjusted estimate comes.

python benchmarks/audit_power.py [--audits 200] [--seed 0]
"""

import argparse

import numpy as np
import pandas as pd
from audit_blanks import evidence_of
from audit_populations import chance_known, decisions, population, rates

from fair_ssl_pipeline.core.measure import SELECTION_RATE
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.evidence import ColumnEvidence
from fair_ssl_pipeline.judging.sensitivity import tipping_point

KNOWN_GROUPS = (600, 900, 1400, 2000, 2900, 4200)
FEATURE_CAUSES = ("random", "flag", "features, strong", "a feature, for the selected")


def sample(rng, decided: np.ndarray, chance: np.ndarray, rows: int) -> dict:
    people = population("adult", 2)
    at = rng.integers(len(decided), size=rows)
    s = np.where(rng.random(rows) < chance[at], people.s[at], np.nan)
    return {"decisions": decided[at], "sensitive_features": s, "X": people.X.take(at)}


def groups_for_a_pass(rng, audits: int, fair: np.ndarray) -> pd.DataFrame:
    """With random blanks in 10,000 rows, the known groups at which a fair rule passes so often."""
    records = []
    for known in np.repeat(KNOWN_GROUPS, audits):
        given = sample(rng, fair, np.full(len(fair), known / 10_000), 10_000)
        with_x, without = (evidence_of(Requirement(), given | X) for X in ({}, {"X": None}))
        findings = {
            "group": without.by("observed"),
            "either, without X": without.by("both"),
            "either": with_x.by("both"),
            "features": with_x.by("adjusted"),
        }
        records.append({"known": known} | {k: v.verdict == "pass" for k, v in findings.items()})
    passes = pd.DataFrame(records).groupby("known").mean()
    print(passes.to_string(), end="\n\n")
    needed = {
        name: np.exp(np.interp([0.5, 0.8], chance.cummax(), np.log(KNOWN_GROUPS)))
        for name, chance in passes.items()
    }
    return pd.DataFrame(needed, index=["50%", "80%"]).T


def difference(evidence: ColumnEvidence, truth: float) -> tuple[float, bool]:
    """The adjusted difference's error, and whether its interval holds the truth."""
    rate = evidence.estimate("adjusted")[SELECTION_RATE]
    limit = rate.difference_limit(0.025)
    return rate.value[1] - rate.value[0] - truth, -limit[0, 1] <= truth <= limit[1, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given, people = parser.parse_args(), population("adult", 2)
    audits, rng = given.audits, np.random.default_rng(given.seed)
    fair, unfair = decisions(people, 0.25, 0.25, False), decisions(people, 0.25, 0.32, False)

    needed = groups_for_a_pass(rng, audits, fair)
    print(needed.round(-1), (needed / needed.loc["group"]).round(2), sep="\n\n")

    print('\nA fair rule on 40,000 rows, 15% of groups known, blanks="features":')
    for cause in FEATURE_CAUSES:
        chance, requirement = (
            chance_known(people, fair, cause, 0.15),
            Requirement(blanks="features"),
        )
        found = [
            evidence_of(requirement, sample(rng, fair, chance, 40_000)) for _ in range(audits // 5)
        ]
        passes = np.mean([each.finding.verdict == "pass" for each in found])
        alone = np.mean([each.by("observed").verdict == "pass" for each in found])
        tipping = np.nanmedian([tipping_point(each) for each in found])
        print(f"{cause}: {passes:.0%} pass (known rows alone: {alone:.0%}), tipping at {tipping}")

    truth, chance = np.diff(rates(people, unfair, False))[0], np.full(len(unfair), 0.15)
    errors, covered = np.transpose(
        [
            difference(evidence_of(Requirement(), sample(rng, unfair, chance, 10_000)), truth)
            for _ in range(3 * audits)
        ]
    )
    print(f"\nA gap of {truth:.3f} on 10,000 rows, 15% of groups known at random:")
    print(f"bias {errors.mean():.4f} ± {errors.std() / len(errors) ** 0.5:.4f}, ", end="")
    print(f"standard error {errors.std():.4f}, coverage {covered.mean():.1%}")


if __name__ == "__main__":
    main()
