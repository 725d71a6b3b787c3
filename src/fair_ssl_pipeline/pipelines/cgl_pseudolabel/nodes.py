import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.result import plain
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.lifecycle.fitting import CompletedGroups, complete, needs_group_model
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.pipelines.training import announce, describe_counts
from fair_ssl_pipeline.report.chart import DASHED, Chart, extent
from fair_ssl_pipeline.report.style import VERMILION
from fair_ssl_pipeline.sample import intersect

logger = logging.getLogger(__name__)


def complete_group_column(
    train: Dataset, parameters: Parameters
) -> tuple[Dataset, Trained, dict[str, Any]]:
    """Return the training rows' groups with no blank, the group classifier, and its figures."""
    observed, named = intersect(train.s), ("group_classifier", train.fingerprint)
    estimators = map(parameters.estimator, parameters.train)
    is_needed = any(needs_group_model(each, train) for each in estimators)
    counts: dict[str, int] = {}
    if parameters.cgl.when_needed and not is_needed:
        hint = command("kedro run", "--pipeline cgl_pseudolabel")
        problem = f"was not needed before; run {hint} with this `train`"
        completed = CompletedGroups(observed, Trained(*named, problem=problem))
    elif is_needed or observed.isna().any():
        classifier, strategy = parameters.group_classifier(), parameters.cgl.strategy
        completed, counts = complete(classifier, strategy, train, parameters.seed)
        announce(completed.group_model)
    else:
        logger.info("Every training row has a group, so there is nothing to complete.")
        completed = CompletedGroups(observed, Trained(*named))

    figures: dict[str, Any] = {}
    if (fitted := completed.group_model.estimator) is not None:
        figures = {"accuracy": fitted.accuracy_, "threshold": fitted.threshold_, **counts}
        logger.info(
            f"Its held-out accuracy is {fitted.accuracy_:.3f} and its threshold "
            f"{fitted.threshold_:.3f}. {describe_counts(counts)}"
        )
    column = pd.DataFrame({"group": completed.groups, "observed": observed.notna()})
    return replace(train, table=column), completed.group_model, plain(figures)


def plot_confidence(group_model: Trained) -> Chart:
    """How sure the group classifier was of the held-out rows that it got right and wrong."""
    classifier = group_model.estimator
    if classifier is None or not classifier.confidence_counts_.any():
        chart = Chart("", "", (0, 1), (0, 1), x_ticks={}, y_ticks={}, plot_height=0)
        chart.heading(0.5, "No group classifier was scored in this run.")
        return chart
    # Each bin's count at both of its edges gives a histogram's outline.
    right, wrong = np.repeat(classifier.confidence_counts_, 2, axis=1)
    edges, threshold = np.repeat(classifier.confidence_edges_, 2)[1:-1], classifier.threshold_
    x_range = min(edges[0], threshold), max(edges[-1], threshold)
    chart = Chart(
        "Confidence of the group classifier", "Held-out rows", x_range, extent(right, wrong)
    )
    chart.band(edges, np.column_stack([np.zeros(len(right)), right]), fill=0.45, name="right")
    chart.line(edges, wrong, VERMILION, name="wrong")
    chart.upright(threshold, f"threshold {threshold:.2f}", DASHED)
    return chart
