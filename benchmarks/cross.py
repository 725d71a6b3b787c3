"""`split.mode: cross` against a known truth: the rows that a pass takes, and its wrong passes.

Each run does what `kedro run` does in a new workspace: fit, select, and audit the selected model.
"""

import argparse
import logging
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from fair_ssl_pipeline.data.built_in import ID, loans
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader.describing import describe
from fair_ssl_pipeline.lifecycle.evaluation import evaluate
from fair_ssl_pipeline.lifecycle.selection import select
from fair_ssl_pipeline.lifecycle.tables import cross_rows, load_table, split_table
from fair_ssl_pipeline.methods.fair_classifier import tolerance
from fair_ssl_pipeline.pipelines.cgl_pseudolabel.nodes import complete_group_column
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.pipelines.training import MODELS, train_models

EXAMPLE = Path(__file__).parents[1] / "examples/loans.csv"
FRESH_ROWS = 100_000
NUMBERS = ("income", "debt_ratio", "years_employed", "late_payments")
TABLE = TableDescription(
    target="outcome",
    positive="repaid",
    negative="defaulted",
    sensitive="sex",
    id=ID,
    features=dict.fromkeys(NUMBERS, "number")
    | dict.fromkeys(("contract", "sector", "housing", "purpose"), "category"),
)
# The rivals are quick, and one leans over the limit, so that selection has a wrong choice to make.
LOGISTIC = {"method": "sklearn.linear_model.LogisticRegression"}
ENTRIES = {
    "preferred": {"method": "FairScorecard", "tolerance": "auto", "intersections": False},
    "loose": {"method": "FairClassifier", "tolerance": 0.1, "estimator": LOGISTIC},
    "fairssl": {"method": "FairSSL", "head": "lr"},
}


def generated(seed, rows, **known):
    return loans(seed, rows, **known).assign(**{ID: np.arange(rows).astype(str)})


@cache
def fresh():
    return generated(10**6, FRESH_ROWS, groups=1, outcomes=1)


def run(frame, table, mode, seed, train=("preferred",)):
    """The selected model, its verdict, and whether its folds agreed."""
    given = {"models": ENTRIES, "train": list(train), "table": table.model_dump(), "seed": seed}
    given["selection"] = {"preferred": "preferred"}
    parameters = Parameters.parse(given | {"split": {"mode": mode, "seed": seed}})
    rows = load_table(frame, parameters.dataset, parameters.table)
    sides, everyone = split_table(rows, parameters.split), cross_rows(rows, parameters.split)
    completed = complete_group_column(sides.train, parameters)[:2] if "fairssl" in train else ()
    models = [
        model
        for pipeline in MODELS
        for model in train_models(pipeline, parameters, sides.train, *completed, cross=everyone)
    ]
    need = parameters.requirement(rows)
    model = select(models, sides.train, sides.validation, parameters.selection, need).model
    judged = everyone if model.folds else sides.test
    shown = evaluate(model, judged, need)
    return model, shown.finding.verdict, shown.is_steady


def true_gap(model):
    favoured = model.estimator.predict(fresh()[list(TABLE.features)]) == TABLE.favourable
    return np.ptp(pd.Series(favoured).groupby(fresh().sex).mean())


def rows_for_a_pass(runs):
    print("Share of runs that pass, with every group and 300 outcomes known:")
    for size in (1_700, 2_200):
        shares = []
        for mode, rows in {"cross": size, "own": 4 * size}.items():
            tables = (generated(s, rows, groups=1, outcomes=300 / rows) for s in range(runs))
            verdicts = [run(frame, TABLE, mode, s)[1] for s, frame in enumerate(tables)]
            shares.append(f"{mode} on {rows:,} rows: {verdicts.count('pass') / runs:.0%}")
        print(" ", "; ".join(shares), flush=True)


SETTINGS = {
    "2,500 rows, every group": (2_500, 1.0, 0.05, ("preferred", "loose", "fairssl")),
    "3,000 rows, 40% of groups": (3_000, 0.4, 0.1, ("preferred", "loose")),
}


def wrong_passes(runs):
    for name, (rows, groups, limit, train) in SETTINGS.items():
        table, records = TABLE.model_copy(update={"max_gap": limit}), []
        for seed in range(runs):
            frame = generated(1000 + seed, rows, groups=groups, outcomes=0.15)
            model, verdict, steady = run(frame, table, "cross", seed, train)
            wrong = verdict == "pass" and true_gap(model) > limit
            records.append((verdict == "pass", wrong, not steady, model.name != "preferred"))
        passes, wrong, unsteady, rival = np.sum(records, axis=0)
        lower, upper = binomtest(wrong, runs).proportion_ci()
        print(
            f"{name}, limit {limit}: of {runs} runs {passes} pass, {wrong} wrongly "
            f"({lower:.1%} to {upper:.1%}); {unsteady} unsteady; {rival} select a rival",
            flush=True,
        )


def example(runs):
    roles = {"target": "repaid", "positive": ["yes"], "sensitive": ["gender"], "id": "loan_id"}
    table = describe(EXAMPLE, **roles)[0].description
    verdicts = [run(EXAMPLE.parent, table, "cross", seed)[1] for seed in range(runs)]
    print(f"The README's example passes on {verdicts.count('pass')} of {runs} split seeds.")
    known = [generated(seed, 6_000, groups=1, outcomes=1) for seed in range(runs)]
    verdicts = [run(frame, TABLE, "cross", seed)[1] for seed, frame in enumerate(known)]
    print(f"6,000 fully known rows pass in {verdicts.count('pass')} of {runs} tables.")


PARTS = {"example": (example, 10), "rows": (rows_for_a_pass, 20), "wrong": (wrong_passes, 60)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--runs", type=int)
    parser.add_argument("--method", default="FairScorecard", help="or FairClassifier")
    options = parser.parse_args()
    ENTRIES["preferred"]["method"] = options.method
    tolerance.TOLERANCES = ()  # The spare rules change no decision, and take half of the time.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for part in options.parts:
        measure, usual = PARTS[part]
        measure(options.runs or usual)
