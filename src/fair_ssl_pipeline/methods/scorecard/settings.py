"""Read and check the settings that name features: `monotone`, `bins` and `reason_text`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.encoder import TableEncoder
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.data.reader.arrays import epoch
from fair_ssl_pipeline.errors import Argument, InputError, suggestion, warn
from fair_ssl_pipeline.methods.scorecard.features import Feature, well_filled

_EXAMPLES = {
    "monotone": "{'income': 1}",
    "bins": "{'income': [30000, 50000], 'purpose': [['car', 'home']]}",
    "reason_text": "{'income': 'Income is too low'}",
}


def check_settings(monotone: Any, bins: Any, reason_text: Any) -> None:
    """Refuse a setting that is wrong for any table."""
    for setting, value in zip(_EXAMPLES, (monotone, bins, reason_text), strict=True):
        if not isinstance(value, Mapping | None):
            raise InputError(
                "{setting} must be a dict such as {example}, not {value}.",
                code=f"{setting}_not_a_dict",
                setting=Argument(setting),
                example=_EXAMPLES[setting],
                value=repr(value),
            )
    for name, direction in (monotone or {}).items():
        if isinstance(direction, bool) or direction not in (-1, 0, 1):
            raise InputError(
                "{setting}[{feature!r}] must be 1 (higher is better), -1 (lower is better) or 0 "
                "(the data decide), not {value}.",
                code="monotone_not_a_direction",
                setting=Argument("monotone"),
                feature=name,
                value=repr(direction),
            )
    for name, text in (reason_text or {}).items():
        if not isinstance(text, str | int) or isinstance(text, bool) or not str(text).strip():
            raise InputError(
                "{setting}[{feature!r}] must be some text or a code, not {value}.",
                code="reason_text_not_text",
                setting=Argument("reason_text"),
                feature=name,
                value=repr(text),
            )


def by_name(setting: str, given: Mapping[Any, Any] | None, names: list[str]) -> dict[str, Any]:
    """A setting's values by the feature's name. For an array, its keys are positions."""
    found = {}
    for key, value in (given or {}).items():
        is_position = str(key) not in names and key in range(len(names))
        name = names[int(key)] if is_position else str(key)
        if name not in names:
            raise InputError(
                "{setting} names {feature!r}, but the features are {features}.{hint}",
                code=f"{setting}_names_no_feature",
                setting=Argument(setting),
                feature=key,
                features=names,
                hint=suggestion(key, names),
            )
        found[name] = value
    return found


def read_directions(monotone: Mapping[Any, int] | None, kinds: dict[str, str]) -> list[int]:
    """For each feature, 1 or -1 where its points must rise or fall, else 0."""
    directions = dict.fromkeys(kinds, 0) | by_name("monotone", monotone, list(kinds))
    for name, direction in directions.items():
        if direction and kinds[name] == "category":
            raise InputError(
                "{setting} names {feature!r}, which is a category and so has no order. Code "
                "its values as numbers, or leave it out.",
                code="monotone_names_category",
                setting=Argument("monotone"),
                feature=name,
            )
    return list(map(int, directions.values()))


def apply_bins(
    feature: Feature, bins: Any, encoder: TableEncoder, X: Any
) -> tuple[Feature, np.ndarray]:
    """The feature with the user's cuts, and (cells,) numbers that are equal within a bin."""
    if feature.kind == "category":
        return feature, _joined_levels(feature, bins, encoder)
    cuts = _read_cuts(feature, bins)
    kept = well_filled(cuts, encoder.read(X)[feature.name].dropna().sort_values().to_numpy())
    if len(kept) < len(cuts):
        warn(
            "{setting}[{feature!r}] has {count} cut(s) that would leave a bin fewer than {rows} "
            "training rows. Each such bin is joined to its neighbour.",
            code="bins_nearly_empty",
            setting=Argument("bins"),
            feature=feature.name,
            count=len(cuts) - len(kept),
            rows=MIN_HOLDERS,
        )
    feature = replace(feature, cuts=kept)
    return feature, np.arange(len(feature))


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)


def _read_cuts(feature: Feature, bins: Any) -> np.ndarray:
    cuts = np.array([_read_cut(feature, cut) for cut in bins] if _is_list(bins) else [])
    if not cuts.size or not np.isfinite(cuts).all():
        is_date = feature.kind == "date"
        raise InputError(
            "{setting}[{feature!r}] must list the {what} at which a bin starts, such as "
            "{example}, not {value}.",
            code="bins_not_cuts",
            setting=Argument("bins"),
            feature=feature.name,
            what="dates" if is_date else "finite numbers",
            example="['2020-01-01']" if is_date else "[30000, 50000]",
            value=repr(bins),
        )
    return np.unique(cuts)


def _read_cut(feature: Feature, cut: Any) -> float:
    """A number, or a date in days; NaN for anything else."""
    if feature.kind != "date":
        return float(cut) if isinstance(cut, Real) else np.nan
    if isinstance(cut, Real):
        return np.nan
    day = pd.to_datetime(str(cut), format="ISO8601", utc=True, errors="coerce")
    return np.nan if pd.isna(day) else float((day - epoch("UTC")).days)


def _joined_levels(feature: Feature, bins: Any, encoder: TableEncoder) -> np.ndarray:
    values: dict[str, Any] = {"setting": Argument("bins"), "feature": feature.name}
    if not _is_list(bins) or not all(_is_list(each) and len(each) for each in bins):
        raise InputError(
            "{feature!r} is a category, so {setting} must list the values that share each bin, "
            "such as [['car', 'home']], not {value}.",
            code="bins_not_sets",
            value=repr(bins),
            **values,
        )
    joined, listed = np.arange(len(feature)), np.zeros(len(feature), dtype=bool)
    for levels in bins:
        cells = encoder.level_codes(pd.Series(list(levels), name=feature.name, dtype=object))
        is_known = cells < len(feature.levels)
        if not is_known.all():
            warn(
                "{setting}[{feature!r}] lists {count} value(s) that fewer than {rows} training "
                "rows have. They count as any other value. The others are {levels}.",
                code="bins_name_unknown_values",
                count=int((~is_known).sum()),
                rows=MIN_HOLDERS,
                levels=feature.levels,
                **values,
            )
        cells = cells[is_known]
        if twice := [feature.levels[cell] for cell in cells if listed[cell]]:
            raise InputError(
                "{setting}[{feature!r}] has {levels} in two bins.",
                code="bins_overlap",
                levels=twice,
                **values,
            )
        joined[cells], listed[cells] = cells[:1], True
    return joined
