"""How far a rule moves each row's threshold, and which columns go with the move."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.frequency import draw
from fair_ssl_pipeline.core.intervals import MIN_SHOWN
from fair_ssl_pipeline.data.binning import band_codes, fit_bands
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.nuisance import MAX_DRAWN_ROWS
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.cohort import Cohort, for_each_group
from fair_ssl_pipeline.report.section import NextStep, Section, SectionInputs

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
MIN_ROWS = round(MIN_SHOWN / QUANTILES[0])  # so that no quantile is one of a few people's values
MIN_EXPLAINED = 0.02  # of the shifts' variance; a column that explains less drives nothing
MAX_LISTED = 6


def figures(inputs: SectionInputs) -> dict[str, Any]:
    if not (model := inputs.model) or model.shifts is None or len(model.rows) < MIN_ROWS:
        return {}
    everyone = inputs.everyone
    if isinstance(model.shifts, dict):
        return {"shifts": _multiclass_shifts(everyone, model.rows.X, model.shifts)}
    assert inputs.score is not None
    entry = binary_shifts(everyone, inputs.groupings, model.rows.X, model.shifts, inputs.score)
    return {"shifts": entry}


def _spread(cohort: Cohort, values: np.ndarray) -> list[float] | None:
    if cohort.rows < MIN_ROWS:
        return None
    own = values[cohort.at]
    return np.quantile(own, QUANTILES, weights=cohort.weights, method="inverted_cdf").tolist()


def _explained(column: pd.Series, shifts: np.ndarray) -> float:
    """The share of the shifts' variance that the column's bands explain, less chance's share."""
    bands = np.unique(band_codes(fit_bands(column), column)[0], return_inverse=True)[1]
    sizes = np.bincount(bands)
    left = sum(((each - (np.bincount(bands, each) / sizes)[bands]) ** 2).sum() for each in shifts.T)
    return float(1 - left / max(len(bands) - len(sizes), 1) / shifts.var(axis=0, ddof=1).sum())


def _drivers(X: pd.DataFrame, shifts: np.ndarray) -> list[dict[str, Any]]:
    rows = draw(np.ones(len(X), dtype=bool), None, MAX_DRAWN_ROWS)
    if not np.ptp(shifts[rows], axis=0).any():
        return []
    columns = X.iloc[rows].infer_objects().items()
    shares = sorted(((_explained(each, shifts[rows]), str(n)) for n, each in columns), reverse=True)
    listed = [(share, name) for share, name in shares[:MAX_LISTED] if share >= MIN_EXPLAINED]
    return [{"feature": name, "explained": share} for share, name in listed]


def binary_shifts(
    everyone: Cohort,
    groupings: list[GroupedDecisions],
    X: pd.DataFrame,
    shifts: np.ndarray,
    probability: np.ndarray,
) -> dict[str, Any]:
    """For two classes. `shifts` is how much more probability each row needs than the usual."""
    is_selected = everyone.decisions.decided == 1
    return {
        "quantiles": QUANTILES,
        "lines": [{"label": None, "spread": _spread(everyone, shifts)}],
        "drivers": _drivers(X, shifts[:, None]),
        "selected": _spread(everyone.where(is_selected), probability),
        "declined": _spread(everyone.where(~is_selected), probability),
        "columns": for_each_group(everyone, groupings, lambda c: {"spread": _spread(c, shifts)}),
    }


def _multiclass_shifts(
    everyone: Cohort, X: pd.DataFrame, by_label: dict[str, np.ndarray]
) -> dict[str, Any]:
    shifts = np.column_stack(list(by_label.values()))
    # Only the differences between a row's shifts move its decision.
    shifts -= shifts.mean(axis=1, keepdims=True)
    lines = zip(by_label, shifts.T, strict=True)
    return {
        "quantiles": QUANTILES,
        "lines": [{"label": label, "spread": _spread(everyone, each)} for label, each in lines],
        "drivers": _drivers(X, shifts),
        "selected": None,
        "declined": None,
        "columns": [],
    }


def _is_shifted(audit: AuditRecord) -> bool:
    """Whether the model's threshold differs from person to person."""
    shifts = audit["sections"]["shifts"]
    spreads = [each["spread"] for each in shifts["lines"] if each["spread"]]
    return bool(shifts["drivers"]) or any(each[0] < each[-1] for each in spreads)


def next_steps(audit: AuditRecord) -> Iterator[NextStep]:
    if _is_shifted(audit):
        is_group_aware = audit["sections"].get("model", {}).get("group_aware")
        by = "their group" if is_group_aware else "a guess at their group"
        said = f"Check that you may move people's thresholds by {by}, as this model does."
        yield NextStep(said, "rule")


SECTION = Section(
    "shifts",
    {"shifts": {"lines", "drivers", "selected", "declined", "columns"}},
    figures,
    view=lambda audit: {"is_shifted": _is_shifted(audit)},
    next_steps=next_steps,
)
