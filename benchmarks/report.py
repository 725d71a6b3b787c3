"""Check the report's figures against a known truth, or against aedt-audit.

python benchmarks/report.py coverage|approved|ll144|speed
"""

import sys
import time
from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from fair_ssl_pipeline import audit
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset, decision_codes
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.judging.inputs import read_rows
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.report import cohort as ranking
from fair_ssl_pipeline.report.cohort import Cohort
from fair_ssl_pipeline.report.of_file import file_sections
from fair_ssl_pipeline.report.section import declined_rows
from fair_ssl_pipeline.report.sections import approved_only
from fair_ssl_pipeline.report.sections.ll144 import ll144_frame

NEED, DRAWS, COST_RATIO = Requirement(), 1000, 5


def people(rng: np.random.Generator, size: int, strength: float) -> pd.DataFrame:
    """Our score, an older and noisier one, and an outcome whose log odds follow ours."""
    score = rng.normal(size=size)
    table = pd.DataFrame({"score": score, "old": score + rng.normal(size=size)})
    return table.assign(y=rng.random(size) < expit(strength * score + 0.5))


def costs(table: pd.DataFrame, column: str) -> np.ndarray:
    selected, good = table[column].to_numpy() > 0, table.y.to_numpy()
    return COST_RATIO * (selected & ~good) + 1.0 * (~selected & good)


def coverage() -> None:
    """How often each 95% interval holds the truth."""
    rng = np.random.default_rng(1)
    cases = [
        (40, 1.5, ""),
        (40, 4, ""),
        (400, 1.5, ""),
        (400, 1.5, "weights"),
        (100, 1.5, "visits"),
    ]
    for size, strength, design in cases:
        whole = people(rng, 400_000, strength)
        aucs = [roc_auc_score(whole.y, whole[name]) for name in ("score", "old")]
        truth = {
            "AUC": aucs[0],
            "AUC gain": aucs[0] - aucs[1],
            "cost": costs(whole, "score").mean(),
            "cost change": (costs(whole, "score") - costs(whole, "old")).mean(),
            "calibration": 0.0,
        }
        # Under "weights", a survey takes a bad outcome five times as often, and weighs it less.
        chance = np.where(whole.y, 1, 5 if design == "weights" else 1)
        pool, held = np.repeat(np.arange(len(whole)), chance), defaultdict(list)
        for _ in range(DRAWS):
            at = np.tile(rng.choice(pool, size), 4 if design == "visits" else 1)
            rows, beside = whole.iloc[at], {"sample_weight": 1 / chance[at], "clusters": at}
            coded = judge(*read_rows(NEED, rows.score > 0, at * 0, y_true=rows.y, **beside), NEED)
            cohort, ours = Cohort.of(coded.decisions, NEED), costs(rows, "score")
            score, old, y = (rows[name].to_numpy() for name in ("score", "old", "y"))
            found = {
                "AUC": ranking.auc(cohort, score),
                "AUC gain": ranking.auc_gain(cohort, score, old),
                "cost": cohort.mean(ours, COST_RATIO),
                "cost change": cohort.mean(ours - costs(rows, "old"), COST_RATIO),
                "calibration": cohort.mean(expit(strength * score + 0.5) - y),
            }
            for name, figure in found.items():
                if figure:
                    held[name].append(figure["interval"][0] <= truth[name] <= figure["interval"][1])
        shares = ", ".join(f"{name} {np.mean(each):.1%}" for name, each in held.items())
        print(f"{size} people, AUC {aucs[0]:.2f} {design}: {shares}", flush=True)


def applicants(rng: np.random.Generator, size: int) -> pd.DataFrame:
    """An old rule that approves on merit, and a new one that also selects half of the declined.

    Among those it finds the good men, but picks women at random. Neither the approved rows nor
    the selection rates show that gap.
    """
    merit, is_woman = rng.normal(size=size), rng.random(size) < 0.5
    is_good = rng.random(size) < np.where(merit > 0, 0.85, 0.5)
    chance = np.where(merit > 0, 0.95, np.where(is_woman, 0.5, 0.1 + 0.8 * is_good))
    columns = {"x": rng.normal(size=size), "sex": np.where(is_woman, "f", "m"), "old": merit}
    y, decision = (np.where(each, "yes", "no") for each in (is_good, rng.random(size) < chance))
    return pd.DataFrame(columns | {"y": y, "decision": decision})


def approved(draws: int = 50) -> None:
    """With outcomes for the approved half alone: equal opportunity's verdicts, and the bounds."""
    rng = np.random.default_rng(1)
    whole = applicants(rng, 400_000).query("y == 'yes'")
    recalls = whole.decision.eq("yes").groupby(whole.sex).mean()
    print(f"True gap in recall {np.ptp(recalls):.3f}; {draws} audits of 20,000 rows")
    table = {"target": "y", "positive": "yes", "negative": "no", "sensitive": "sex"}
    table |= {"features": {"x": "number"}}
    cases = {
        "incumbent and cutoff": {"incumbent": "old", "incumbent_cutoff": 0},
        "incumbent alone": {"incumbent": "old"},
        "no incumbent named": {},
    }
    need, found = Requirement("equal_opportunity", pos_label="yes"), defaultdict(list)
    for _ in range(draws):
        frame = applicants(rng, 20_000)
        frame["y"] = frame.y.where(frame.old > 0)
        for name, settings in cases.items():
            rows = Dataset(frame, TableDescription.parse(table | settings))
            verdict = judge(
                sample_of(rows), decision_codes(rows, frame.decision.to_numpy()), need
            ).finding.verdict
            found[f"wrong passes, {name}"].append(verdict == "pass")
        coded = judge(*read_rows(need, frame.decision, frame.sex, y_true=frame.y), need)
        unseen = declined_rows(frame.y.notna().to_numpy(), None, frame.old.to_numpy())
        lower, upper = approved_only.bounds(Cohort.of(coded.decisions, need), unseen)["recall"]
        found["bounds hold the recall"].append(lower <= recalls.mean() <= upper)
    for name, each in found.items():
        print(f"{name}: {np.mean(each):.0%}")


def hiring(rng: np.random.Generator, size: int) -> tuple[pd.DataFrame, np.ndarray]:
    races = rng.choice([*"abcdefg", None], size, p=rng.dirichlet([9, 4, 3, 2, 1, 0.4, 0.3, 2]))
    s = pd.DataFrame(
        {"sex": rng.choice(["f", "m", None], size, p=[0.45, 0.45, 0.1]), "race": races}
    )
    return s, rng.normal(60 + 3 * s.sex.eq("m") + 5 * s.race.eq("f"), 12).round(rng.integers(2))


def ll144(tables: int = 100) -> None:
    """Every category of random tables, by selection rate and by scoring rate."""
    from aedt_audit import impact_ratios, scoring_rates, selection_rates

    rng, compared, differing = np.random.default_rng(1), 0, 0
    for _ in range(tables):
        s, values = hiring(rng, rng.integers(200, 5000))
        for score in (ThresholdedScore("score", values), ThresholdedScore("score", values, 65)):
            given = (Requirement(min_group_size=1), score.selected, s)
            section = file_sections(*given, file="", score=score, ll144=True)["ll144"]
            data = s.assign(score=values, selected=values >= 65)
            for name, ours in ll144_frame(section).groupby("section"):
                by = name.split(" & ")
                rates = selection_rates(data, by=by, outcome="selected")
                if score.cutoff is None:
                    rates = scoring_rates(data, by=by, score="score")
                theirs = impact_ratios(rates, by=by).rename(columns={"above_median": "selected"})
                theirs.index = theirs[by].agg(" & ".join, axis=1)
                is_unknown, ours = theirs[by].eq("unknown").any(axis=1), ours.set_index("category")
                differing += ours.applicants["(unknown)"] != theirs.n[is_unknown].sum()
                theirs = theirs.loc[
                    ~is_unknown, ["n", "selected", "rate", "impact_ratio", "excluded"]
                ]
                ours = ours.drop("(unknown)").assign(note=lambda t: t.note.eq("under 2%"))
                assert set(ours.index) == set(theirs.index)
                figures = ours.loc[theirs.index].drop(columns="section").astype(float)
                same = np.isclose(figures, theirs.astype(float), rtol=1e-12, equal_nan=True)
                compared, differing = compared + len(same), differing + (~same.all(axis=1)).sum()
    print(f"{tables} tables, {compared:,} categories, {differing} differences")


def speed(size: int = 1_000_000) -> None:
    """CPU seconds of what the page adds to the audit of a score."""
    s, values = hiring(np.random.default_rng(1), size)
    s, score = s.astype("category"), ThresholdedScore("score", values + np.linspace(0, 1, size), 65)
    result, start = audit(score.selected, s), time.process_time()
    sections = file_sections(NEED, score.selected, s, file="", score=score, ll144=True)
    middle = time.process_time()
    result.with_sections(**sections).to_html()
    print(
        f"cutoffs and ll144 {middle - start:.2f} s, the page {time.process_time() - middle:.2f} s"
    )


if __name__ == "__main__":
    {each.__name__: each for each in (coverage, approved, ll144, speed)}[sys.argv[1]]()
