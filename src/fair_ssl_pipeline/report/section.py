"""What a pipeline may add to an audit for its report. Everything is plain data."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np

from fair_ssl_pipeline.core.intervals import Rate
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.judging.coded import Decisions
from fair_ssl_pipeline.judging.estimates import weighted_rate

CALIBRATION_BINS = 10
MIN_BIN_ROWS = 20


class Sections(TypedDict, total=False):
    """The optional parts of a report. `REQUIRED_KEYS` lists what each mapping holds."""

    model: Mapping[str, Any] | None
    table: Mapping[str, Any] | None
    # "model" and "unconstrained" each map mcc, accuracy and gap to a figure.
    cost: Mapping[str, Any] | None
    # Each of the "points" has a tolerance, a gap and an mcc, and may have the gap's "interval", the
    # "score" by the section's "objective", and "in_use".
    tradeoff: Mapping[str, Any] | None
    calibration: list[dict[str, Any]] | None  # from `calibration_bins`
    leaderboard: list[Any] | None  # the rows of leaderboard.csv, as mappings
    goal: Mapping[str, Any] | None  # the fields of a `Goal`, and what was "reached" of them
    alternatives: list[Any] | None  # the rows of alternatives.csv, as mappings
    warnings: list[str] | None
    provenance: Mapping[str, Any] | None  # heading -> text, or a nested mapping
    gate: Mapping[str, Any] | None
    champion: Mapping[str, Any] | None  # the previous champion, on today's test rows
    drift: Mapping[str, Any] | None  # from `drift.compare`
    # Each row was decided by the model of one of so many "folds". With "steady" False, the folds'
    # gaps disagree, which turns a pass into `inconclusive`.
    procedure: Mapping[str, Any] | None
    # Whether the rule was trained on the probabilities that stand in place of a group.
    fitted_to_probabilities: bool | None
    source: Mapping[str, Any] | None  # an audited "file", and its "favourable" side in words
    outcome: Mapping[str, Any] | None  # its "column", "favourable" and "unfavourable" values
    dates: Mapping[str, Any] | None  # a split by time: its "column", and each side's first and last
    labeling: Mapping[str, Any] | None  # what "more" labels would "gain" in the "objective"
    # The rest come from the modules of `auditing.exhibits`.
    outcomes: Mapping[str, Any] | None
    performance: list[dict[str, Any]] | None
    approved_only: Mapping[str, Any] | None
    incumbent: Mapping[str, Any] | None
    scorecard: Mapping[str, Any] | None
    shifts: Mapping[str, Any] | None
    cutoffs: Mapping[str, Any] | None
    ll144: Mapping[str, Any] | None


REQUIRED_KEYS = {
    "model": {"name", "reason", "group_aware"},
    "table": {"target", "rows"},
    "cost": {"baseline", "labeled_rows", "model", "unconstrained"},
    "tradeoff": {"rows", "points"},
    "gate": {"promoted", "reason"},
    "champion": {"version", "verdict", "gap", "interval"},
    "drift": {"rows", "columns", "added", "removed"},
    "procedure": {"folds"},
    "goal": {"objective", "cost_ratio", "reached"},
    "source": {"file", "favourable"},
    "outcome": {"column", "favourable", "unfavourable"},
    "dates": {"column", "train", "validation", "test"},
    "labeling": {"labels", "more", "objective", "gain", "interval", "worth_it"},
    "outcomes": {"labeled_rows", "cost_ratio", "lines"},
    "approved_only": {"by", "declined_rows", "unseen_rows", "unseen_selected", "bounds", "columns"},
    "incumbent": {"column", "rule", "blank_rows", "all", "bad_rates", "auc", "columns", "gaps"},
    "scorecard": {"cutoff", "features"},
    "shifts": {"lines", "drivers", "selected", "declined", "columns"},
    "cutoffs": {"column", "lower_is_better", "cutoffs", "chosen", "selected", "columns"},
    "ll144": {"median", "applicants", "unknown", "tables"},
}


def check(name: str, section: Any) -> None:
    """Refuse a section that the report could not show, before it is stored."""
    if name not in Sections.__annotations__:
        raise TypeError(f"A report has no section {name!r}; see `Sections`.")
    if missing := sorted(key for key in REQUIRED_KEYS.get(name, ()) if key not in section):
        raise TypeError(f"The section {name!r} lacks {missing}.")


def calibration_bins(
    probability: Any,
    favourable: Any,
    weight: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
) -> list[dict[str, Any]]:
    """Predicted against observed shares of the favourable outcome, with 95% limits.

    The arguments cover the labeled rows. With too few of them there are no bins.
    """
    predicted, observed = np.asarray(probability, dtype=float), np.asarray(favourable, dtype=bool)
    size = min(CALIBRATION_BINS, len(predicted) // MIN_BIN_ROWS)
    if size == 0 or np.isnan(predicted).any():
        return []
    # Tied probabilities share a bin, so the order of the rows cannot matter.
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, size) / size), predicted)
    rows = np.bincount(bins)
    rate = Rate(np.bincount(bins, observed), rows)
    if weight is not None or clusters is not None:
        coded = Decisions(observed.astype(int), bins, "", True, weight, clusters)
        rate = weighted_rate(bins == np.arange(len(rows))[:, None], coded)
    weights = np.ones(len(bins)) if weight is None else weight
    means = ratio(np.bincount(bins, predicted * weights), np.bincount(bins, weights))
    lower, upper = rate.limits(0.025)
    return [
        {
            "rows": int(rows[at]),
            "predicted": float(means[at]),
            "observed": float(rate.value[at]),
            "interval": [float(lower[at]), float(upper[at])],
        }
        for at in np.flatnonzero(rows >= MIN_BIN_ROWS / 2)
    ]
