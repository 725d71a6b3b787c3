"""A scorecard as the report prints it, with the features that stand in for a group marked."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.judging.coded import Grouping
from fair_ssl_pipeline.judging.diagnostics import proxy_features
from fair_ssl_pipeline.report.cohort import Cohort, for_each_group


def _lean(everyone: Cohort, grouping: Grouping, points: np.ndarray) -> dict[str, Any]:
    """The judged groups that get the most and the fewest of a feature's points, on average."""

    def mean(cohort: Cohort) -> dict[str, Any]:
        return {"mean": np.average(points[cohort.at], weights=cohort.weights)}

    groups = for_each_group(everyone, [grouping], mean)[0]["groups"]
    judged = sorted((each["mean"], each["group"]) for each in groups if each["status"] == "judged")
    return {"most": judged[-1][1], "fewest": judged[0][1], "by": judged[-1][0] - judged[0][0]}


def scorecard_section(
    everyone: Cohort, groupings: list[Grouping], X: pd.DataFrame, card: Any
) -> dict[str, Any]:
    """A fitted FairScorecard's points. The feature with the widest range of them comes first."""
    features, earned = [], card.points_by_feature(X)
    for name, own in card.points_.groupby("feature", sort=False):
        # One feature at a time, since the audit's own list stops at the strongest few.
        found = [
            {"column": grouping.name, "strength": each["strength"]}
            | _lean(everyone, grouping, earned[name].to_numpy())
            for grouping in groupings
            for each in proxy_features(grouping, everyone.requirement, X[[name]])
        ]
        features.append(
            {
                "name": name,
                "range": own["points"].max() - own["points"].min(),
                "bins": own[["bin", "points"]].to_dict("records"),
                "stands_in_for": found,
            }
        )
    return {
        "cutoff": card.cutoff_,
        "features": sorted(features, key=lambda each: -each["range"]),
        "unused": [name for name in X if name not in earned],
    }
