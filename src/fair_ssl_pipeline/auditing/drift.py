"""A profile of the table that a model was trained on, and how today's table differs from it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from fair_ssl_pipeline.auditing import mismatch
from fair_ssl_pipeline.auditing.bands import band_codes, fit_bands, fit_levels, in_order
from fair_ssl_pipeline.data.blurring import blur
from fair_ssl_pipeline.data.rare import blur_repeats
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.metrics import ratio

FORMAT_VERSION = 1
# A column has drifted when the change is both certain and large enough to matter.
LEVEL = 0.001
MIN_SHIFT = 0.1


def _tally(bands: dict[str, Any], column: pd.Series) -> np.ndarray:
    if "edges" in bands:  # The same counts, without a search for each row.
        values = in_order(column)
        ends = np.column_stack([values.searchsorted(bands["edges"], s) for s in ("left", "right")])
        return np.diff([0, *ends.ravel(), len(values), len(column)])
    codes, size = band_codes(bands, column)
    return np.bincount(codes, minlength=size)


def _roles(
    features: pd.DataFrame, sensitive: pd.DataFrame, target: pd.Series
) -> dict[tuple[str, str], pd.Series]:
    frames = {"outcome": target.to_frame(), "sensitive": sensitive, "feature": features}
    return {
        (role, str(name)): column
        for role, frame in frames.items()
        for name, column in frame.items()
    }


def profile(
    features: pd.DataFrame,
    sensitive: pd.DataFrame,
    target: pd.Series,
    people: np.ndarray | None = None,
) -> dict[str, Any]:
    """Count each column's rows by band. The result is plain JSON and holds no single row.

    `people` has a code for the person behind each row, where someone has several.
    """
    columns = []
    for (role, name), column in _roles(features, sensitive, target).items():
        blurred = blur_repeats(column, people)
        bands = fit_bands(blurred, people) if role == "feature" else fit_levels(column, people)
        if bands.get("edges"):
            bands["edges"] = np.unique(blur(bands["edges"], in_order(blurred))).tolist()
        counts = _tally(bands, column).tolist()
        columns.append({"role": role, "name": name, "bands": bands, "counts": counts})
        if role == "feature" and "edges" in bands:
            columns[-1]["scale"] = mismatch.fit_scale(blurred)
    return {"format_version": FORMAT_VERSION, "rows": len(target), "columns": columns}


def _shift(table: np.ndarray) -> tuple[float | None, bool]:
    """The share of rows that would have to change band (total variation), and if it is drift."""
    if not table.any(axis=1).all():
        return None, False
    table = table[:, table.any(axis=0)]
    then, now = table / table.sum(axis=1, keepdims=True)
    shift = float(np.abs(then - now).sum() / 2)
    return shift, bool(shift >= MIN_SHIFT and chi2_contingency(table).pvalue < LEVEL)


def _change(stored: dict[str, Any], column: pd.Series, fault: str = "") -> dict[str, Any]:
    table = np.array([stored["counts"], _tally(stored["bands"], column)])
    known, blank = table[:, :-1], table[:, -1]
    shift, values_drifted = _shift(known)
    blanks_drifted = _shift(np.column_stack([known.sum(axis=1), blank]))[1]
    # Bands miss a new unit in a column that is mostly zero, or in the latest few rows.
    note = fault or mismatch.strays(stored, column)
    change = {
        "role": stored["role"],
        "name": stored["name"],
        "shift": shift,
        "blank": ratio(blank, table.sum(axis=1)).tolist(),
        "drifted": values_drifted or blanks_drifted or bool(note),
        "clearly_off": bool(fault),
        "note": note,
        "shares": [],
    }
    if stored["role"] != "feature":
        shares = ratio(known, known.sum(axis=1, keepdims=True)).T.tolist()
        names = [*stored["bands"]["levels"], "(rare or new)"]
        change["shares"] = [
            {"value": name, "share": share}
            for name, share, rows in zip(names, shares, known.sum(axis=0), strict=True)
            if rows
        ]
    return change


def _columns(stored: dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    if stored.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"The model's table profile has format version {stored.get('format_version')!r}, but "
            f"this release reads version {FORMAT_VERSION}. Upgrade fair-ssl-pipeline."
        )
    return {(column["role"], column["name"]): column for column in stored["columns"]}


def compare_features(stored: dict[str, Any], features: pd.DataFrame) -> list[dict[str, Any]]:
    """How each stored feature that `features` has differs. `note` says what looks wrong."""
    features = features.rename(columns=str)
    before = {
        name: column
        for (role, name), column in _columns(stored).items()
        if role == "feature" and name in features
    }
    faults = mismatch.faults(before, features)
    return [_change(before[name], features[name], faults.get(name, "")) for name in before]


def compare(
    stored: dict[str, Any], features: pd.DataFrame, sensitive: pd.DataFrame, target: pd.Series
) -> dict[str, Any]:
    """The report's `drift` section. Each pair of figures is [then, today]."""
    before, today = _columns(stored), _roles(features, sensitive, target)
    others = [key for key in before if key in today and key[0] != "feature"]
    return {
        "rows": [stored["rows"], len(target)],
        "columns": [
            *(_change(before[key], today[key]) for key in others),
            *compare_features(stored, features),
        ],
        "added": [name for role, name in today if (role, name) not in before],
        "removed": [name for role, name in before if (role, name) not in today],
    }
