"""A scorecard as the report prints it, with the features that stand in for a group marked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.diagnostics import proxy_features
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.cohort import Cohort, for_each_group
from fair_ssl_pipeline.report.section import NextStep, Section, SectionInputs
from fair_ssl_pipeline.report.terms import first_few


def _points_spread(
    everyone: Cohort, grouping: GroupedDecisions, points: np.ndarray
) -> dict[str, Any]:
    """The judged groups that get the most and the fewest of a feature's points, on average."""

    def mean(cohort: Cohort) -> dict[str, Any]:
        return {"mean": np.average(points[cohort.at], weights=cohort.weights)}

    groups = for_each_group(everyone, [grouping], mean)[0]["groups"]
    judged = sorted((each["mean"], each["group"]) for each in groups if each["status"] == "judged")
    return {"most": judged[-1][1], "fewest": judged[0][1], "by": judged[-1][0] - judged[0][0]}


def _runs_against_trend(bins: pd.DataFrame) -> bool:
    """Whether the bins with more points have more bad outcomes, taken alone and on the whole.

    That can be right, given the other features, but a reviewer will ask.
    """
    known = bins.dropna()
    if "bad_rate" not in known or len(known) < 2:
        return False
    rows = known["rows"].to_numpy(float)
    return bool(np.cov(known["points"], known["bad_rate"], aweights=rows, ddof=0)[0, 1] > 0)


def figures(inputs: SectionInputs) -> dict[str, Any]:
    """A fitted FairScorecard's points. The feature with the widest range of them comes first."""
    if not (inputs.model and inputs.is_binary and hasattr(inputs.model.estimator, "points_")):
        return {}
    card, X, everyone = inputs.model.estimator, inputs.model.rows.X, inputs.everyone
    features, earned = [], card.points_by_feature(X)
    for name, own in card.points_.groupby("feature", sort=False):
        # One feature at a time, since the audit's own list stops at the strongest few.
        found = [
            {"column": grouping.name, "strength": each["strength"]}
            | _points_spread(everyone, grouping, earned[name].to_numpy())
            for grouping in inputs.judgement.columns
            for each in proxy_features(grouping, everyone.requirement, X[[name]])
        ]
        features.append(
            {
                "name": name,
                "range": own["points"].max() - own["points"].min(),
                "bins": own.drop(columns="feature").to_dict("records"),
                "is_reversed": name in card.reversed_features_,
                "against_trend": _runs_against_trend(own),
                "stands_in_for": found,
            }
        )
    entry = {
        "cutoff": card.cutoff_,
        "features": sorted(features, key=lambda each: -each["range"]),
        "unused": [name for name in X if name not in earned],
    }
    return {"scorecard": entry}


def next_steps(audit: AuditRecord) -> Iterator[NextStep]:
    features = audit["sections"]["scorecard"]["features"]
    if names := [each["name"] for each in features if each["stands_in_for"]]:
        which = "which goes" if len(names) == 1 else "which go"
        said = f"Check that you can justify points for {first_few(names)}, {which} with a group."
        yield NextStep(said, "rule")
    if names := [each["name"] for each in features if each.get("is_reversed")]:
        said = f"Justify the reversed points for {first_few(names)}, or turn allow_reversal off."
        yield NextStep(said, "rule")


SECTION = Section(
    "scorecard",
    {"scorecard": {"cutoff", "features"}},
    figures,
    next_steps=next_steps,
    is_folded=False,
)
