"""Hold rows to score against the table that the model was trained on."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from fair_ssl_pipeline.auditing import drift
from fair_ssl_pipeline.auditing.mismatch import MIN_ROWS
from fair_ssl_pipeline.data.words import column_key
from fair_ssl_pipeline.errors import InputError, listing, suggestion


def screen(
    profile: dict[str, Any], rows: pd.DataFrame, allowed: bool | Collection[str] = False
) -> list[str]:
    """Refuse rows with a feature that is clearly off, unless it is allowed. Return warnings."""
    if len(rows) < MIN_ROWS:
        return []
    changes = drift.compare_features(profile, rows)
    excused = _excused(allowed, [change["name"] for change in changes])
    if faults := [each for each in changes if each["clearly_off"] and each["name"] not in excused]:
        value = faults[0]["name"] if len(faults) == 1 and not excused else "true"
        raise InputError(
            "The file is clearly unlike the training table, so nothing was scored.\n"
            + "".join(f"  {_sentence(fault)}\n" for fault in faults)
            + f"Correct the file. If it is right, add allow_mismatch={value} to --params."
        )
    warnings = [_sentence(change) for change in changes if change["note"]]
    # New rows have later dates as a matter of course.
    if shifted := [
        change["name"]
        for change in changes
        if change["drifted"] and not change["note"] and rows[change["name"]].dtype.kind != "M"
    ]:
        warnings.append(
            f"These rows differ from the training table in {listing(shifted)}. "
            "The model's audit may not hold for them."
        )
    return warnings


def _excused(allowed: bool | Collection[str], features: list[str]) -> set[str]:
    if isinstance(allowed, bool):
        return set(features if allowed else ())
    by_key = {column_key(name): name for name in features}
    for name in allowed:
        if column_key(name) not in by_key:
            raise InputError(
                f"allow_mismatch names {name!r}, which is not a feature of the model."
                + suggestion(name, features)
            )
    return {by_key[column_key(name)] for name in allowed}


def _sentence(change: dict[str, Any]) -> str:
    return f"{change['name']!r} {change['note']}."
