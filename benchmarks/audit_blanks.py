"""How often the verdict is wrong when groups or outcomes are blank, weighted or repeated.

python benchmarks/audit_blanks.py [--audits 400] [--seed 0] [--only TEXT] [--csv FILE]

Each audit is judged twice, with the limit a hair under and a hair over the population's true gap,
so any pass of the first and any fail of the second is wrong.
"""

import argparse
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from audit_populations import TABLES, Population, chance_known, decisions, population, rates
from scipy.stats import binom

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.judging.evidence import ColumnEvidence
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.judging.sensitivity import tipping_point

ROWS, KNOWN, HAIR = 6_000, 0.4, 1e-6
BASES = {"either": "both", "features": "adjusted", "group": "observed"}
ALL, BY_FEATURES, BY_GROUP = tuple(BASES), ("either", "features"), ("either", "group")


@dataclass(frozen=True)
class Case:
    """One way to draw an audit's rows."""

    cause: str
    promised: tuple[str, ...]  # the settings of `blanks` whose assumption holds
    blank: tuple[str, ...] = ("s",)  # with "y", the constraint is equal opportunity
    twist: str = ""


CASES = {
    "Random": Case("random", ALL),
    "Features and decision, mild": Case("features, mild", BY_FEATURES),
    "Features and decision, strong": Case("features, strong", BY_FEATURES),
    "A feature, for the selected only": Case("a feature, for the selected", BY_FEATURES),
    "Group, mild": Case("group, mild", BY_GROUP),
    "Group, strong": Case("group, strong", BY_GROUP),
    "Declined rows never asked": Case("declined never asked", BY_FEATURES),
    "Random, with weights": Case("random", ALL, twist="weights"),
    "Random, with repeated people": Case("random", ALL, twist="people"),
    "Ratio: random": Case("random", ALL, twist="ratio"),
    "Ratio: features and decision": Case("features, strong", BY_FEATURES, twist="ratio"),
    "Outcomes: random": Case("random", ALL, ("y",)),
    "Outcomes: features and decision": Case("features, strong", BY_FEATURES, ("y",)),
    "Outcomes: declined never known": Case("declined never asked", BY_FEATURES, ("y",)),
    "Outcomes and groups: features": Case("features, mild", BY_FEATURES, ("s", "y")),
    "Features that X lacks": Case("flag", (), twist="unseen"),
    "Group and decision together": Case("group and decision", ()),
    "Probabilities alone": Case("random", (), twist="proxy"),
}


def draw(rng, people: Population, decided: np.ndarray, chance: np.ndarray, case: Case) -> dict:
    """`audit`'s arguments for one sample."""
    rows, given = rng.integers(len(decided), size=ROWS), {}
    luck = {name: rng.random(ROWS) for name in "sy"}
    if case.twist == "weights":
        # Selected rows are sampled three times as often, and the weights also follow a feature.
        odds = (1 + 2 * decided) * np.exp(0.6 * people.amount)
        rows = rng.choice(len(decided), ROWS, p=odds / odds.sum())
        given["sample_weight"] = 1 / odds[rows]
    elif case.twist == "people":
        given["clusters"] = who = np.repeat(np.arange(ROWS), rng.geometric(1 / 3, ROWS))[:ROWS]
        rows, luck = rows[who], {name: each[who] for name, each in luck.items()}
    s, y = (
        np.where((luck[name] < chance[rows]) | (name not in case.blank), true[rows], np.nan)
        for name, true in (("s", people.s), ("y", people.y))
    )
    X = people.X.drop(columns=people.causes) if case.twist == "unseen" else people.X
    if case.twist == "proxy":
        s, given["group_proba"] = None, people.proba[rows]
    given |= {"decisions": decided[rows], "sensitive_features": s, "y_true": y}
    return given | {"X": X.take(rows)}


def evidence_of(requirement: Requirement, given: dict) -> ColumnEvidence:
    """The steps of `audit` that lead to its verdict."""
    return judge(*read_rows(requirement, **given), requirement).evidence[0]


def simulate(rng, audits: int, people: Population, case: Case) -> list[dict]:
    """For each setting of `blanks`, how often it errs."""
    # Fewer audits tell a rate that is far from 5%, as four groups' wide intervals make it.
    if not case.promised or "never" in case.cause:
        audits //= 4
    elif people.s.max() > 1:
        audits //= 2
    needs_y, by_ratio = "y" in case.blank, case.twist == "ratio"
    low, high = (0.12, 0.15) if by_ratio else (0.7, 0.75) if needs_y else (0.25, 0.3)
    decided = decisions(people, low, high, needs_y)
    true = rates(people, decided, needs_y)
    chance = chance_known(people, decided, case.cause, 0.7 if len(case.blank) == 2 else KNOWN)
    constraint = "equal_opportunity" if needs_y else "demographic_parity"
    strict, loose = (
        Requirement(constraint, None, min_ratio=true.min() / true.max() - hair)
        if by_ratio
        else Requirement(constraint, np.ptp(true) + hair)
        for hair in (-HAIR, HAIR)
    )
    records, pair = [], (true.argmax(), true.argmin())
    for _ in range(audits):
        evidence = evidence_of(strict, draw(rng, people, decided, chance, case))
        bases = {"either": "proxy"} if case.twist == "proxy" else BASES
        for blanks, basis in bases.items():
            found = evidence.by(basis)
            record = {"blanks": blanks, "promised": blanks in case.promised}
            record["wrong pass"] = found.verdict == "pass"
            record["wrong fail"] = loose.verdict(found.gap, found.ratio) == "fail"
            if blanks != "either" and len(evidence.groups) == len(true):
                rate = evidence.estimate(basis)[strict.gap_measures[0]]
                limit = rate.difference_limit(0.025)
                record["bias"] = rate.value[pair[0]] - rate.value[pair[1]] - np.ptp(true)
                record["covers"] = float(-limit.T[pair] <= np.ptp(true) <= limit[pair])
                record["width"] = limit[pair] + limit.T[pair]
            is_wrong = record["wrong pass"] or record["wrong fail"]
            if is_wrong and basis == "both" and not case.promised:
                judged = strict if record["wrong pass"] else loose
                record["tipping"] = tipping_point(replace(evidence, requirement=judged))
            records.append(record)
    figures = dict.fromkeys(["bias", "covers", "width", "tipping"], np.nan)
    by_blanks = pd.DataFrame([figures | each for each in records]).groupby("blanks")
    table = by_blanks.mean().assign(tipping=by_blanks.tipping.max(), audits=audits)
    return table.reset_index().to_dict("records")


def report(table: pd.DataFrame) -> None:
    """The worst table and number of groups for each case, and the test of the 5% promise."""
    errors = ["wrong pass", "wrong fail"]
    worst = table.pivot_table(errors, "case", "blanks", "max", sort=False).swaplevel(axis=1)
    print(worst.sort_index(axis=1, ascending=[True, False]).to_string(float_format="{:.1%}".format))

    promised = table[table.promised == 1]
    if len(promised):
        wrong = promised[errors].mul(promised.audits, axis=0).round()
        each = wrong.assign(audits=promised.audits)
        pooled = each.groupby([promised.case, promised.groups, promised.blanks]).sum()
        for name, counts in (("settings", each), ("cases, pooled over the tables", pooled)):
            times, audits = counts[errors].to_numpy(), counts[["audits"]].to_numpy()
            misses = (binom.sf(times - 1, audits, 0.05) < 0.05 / times.size).sum()
            print(f"\nOf {times.size} promised rates of {name}, the worst is ", end="")
            print(f"{(times / audits).max():.1%}, and {misses} are significantly over 5%.")
        adjusted = promised[(promised.blanks == "features") & ~promised.case.str.contains("never")]
        print("\nThe adjusted difference of the widest pair, by the number of groups:")
        adjusted = adjusted.assign(bias=adjusted.bias.abs())
        print(adjusted.pivot_table(["bias", "covers"], "case", "groups", sort=False).round(4))
    print("\nThe highest tipping point of a wrong verdict:")
    print(table.groupby("case").tipping.max().dropna().to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audits", type=int, default=400, help="audits in each setting")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the cases' names")
    parser.add_argument("--csv", help="write every setting's figures here")
    given, records = parser.parse_args(), []
    for at, (name, table, groups) in enumerate(product(CASES, TABLES, (2, 4))):
        if any(part in name for part in given.only):
            rng, people = np.random.default_rng([given.seed, at]), population(table, groups)
            setting = {"case": name, "table": table, "groups": groups}
            records += [setting | each for each in simulate(rng, given.audits, people, CASES[name])]
            if given.csv:
                pd.DataFrame(records).to_csv(given.csv, index=False)
    report(pd.DataFrame(records))


if __name__ == "__main__":
    main()
