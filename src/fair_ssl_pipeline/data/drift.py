"""A profile of the table that a model was trained on, and how today's table differs from it.

It also tells a broken export from a changed population. People change, and a file may hold one
kind of them. So each rule for a fault asks for what no sizeable part of the training table shows,
and for enough rows to rule out chance.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import betainc

from fair_ssl_pipeline.core.contingency import pearson_test
from fair_ssl_pipeline.core.intervals import MIN_SHOWN
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.data.binning import as_numbers, band_codes, fit_bands, fit_levels, in_order
from fair_ssl_pipeline.data.rare import blur, blur_repeats
from fair_ssl_pipeline.data.reader.arrays import each_column
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.sample import label_keys

MIN_ROWS = 20
_CHANCE = 0.001
_TAIL = 0.01  # of training's values lie beyond each end of their usual range
_FAR = 5  # times beyond the usual range
Stored = Mapping[str, Any]
Columns: TypeAlias = pd.DataFrame | Mapping[str, pd.Series]

FORMAT_VERSION = 1
# A column has drifted when the change is both certain and large enough to matter.
LEVEL = 0.001
MIN_SHIFT = 0.1


def profile(
    features: Columns,
    sensitive: pd.DataFrame | None = None,
    target: pd.Series | None = None,
    people: np.ndarray | None = None,
) -> dict[str, Any]:
    """Count each column's rows by band. The result is plain JSON and holds no single row.

    `people` has a code for the person behind each row, where someone has several.
    """
    given = _roles(features, sensitive, target)

    def entry(key: tuple[str, str]) -> dict[str, Any]:
        (role, name), column = key, given[key]
        blurred = blur_repeats(column, people)
        bands = fit_bands(blurred, people) if role == "feature" else fit_levels(column, people)
        if bands.get("edges"):
            bands["edges"] = np.unique(blur(bands["edges"], in_order(blurred))).tolist()
        found = {
            "role": role,
            "name": name,
            "bands": bands,
            "counts": _tally(bands, column).tolist(),
        }
        return found | (
            {"scale": _fit_scale(blurred)} if role == "feature" and "edges" in bands else {}
        )

    columns = each_column(entry, given, max(map(len, given.values()), default=0))
    rows = sum(columns[0]["counts"]) if columns else 0
    return {"format_version": FORMAT_VERSION, "rows": rows, "columns": columns}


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


def compare_features(stored: dict[str, Any], features: pd.DataFrame) -> list[dict[str, Any]]:
    """How each stored feature that `features` has differs. `note` says what looks wrong."""
    features = features.rename(columns=str)
    before = _features_of(stored, features)
    faults = export_faults(before, features)
    return [_change(before[name], features[name], faults.get(name, "")) for name in before]


def mismatches(stored: dict[str, Any], features: Columns) -> dict[str, str]:
    """For each feature that looks wrong, even in one row, the rest of a sentence about it."""
    before = _features_of(stored, features)
    faults = export_faults(before, features)
    notes = {
        name: faults.get(name)
        or _out_of_scale(own, features[name])
        or _new_values(own, features[name])
        for name, own in before.items()
    }
    return {name: note for name, note in notes.items() if note}


def _features_of(stored: dict[str, Any], features: Columns) -> dict[str, dict[str, Any]]:
    return {
        name: column
        for (role, name), column in _columns(stored).items()
        if role == "feature" and name in features
    }


def _columns(stored: dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    if stored.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"The model's table profile has format version {stored.get('format_version')!r}, but "
            f"this release reads version {FORMAT_VERSION}. Upgrade fair-ssl-pipeline.",
            code="unknown_format_version",
        )
    return {(column["role"], column["name"]): column for column in stored["columns"]}


def _roles(
    features: Columns, sensitive: pd.DataFrame | None, target: pd.Series | None
) -> dict[tuple[str, str], pd.Series]:
    frames: dict[str, Columns] = {
        "outcome": {} if target is None else target.to_frame(),
        "sensitive": {} if sensitive is None else sensitive,
        "feature": features,
    }
    return {
        (role, str(name)): column
        for role, frame in frames.items()
        for name, column in frame.items()
    }


def _tally(bands: dict[str, Any], column: pd.Series) -> np.ndarray:
    if "edges" in bands:  # The same counts, without a search for each row.
        values = in_order(column)
        ends = np.column_stack([values.searchsorted(bands["edges"], s) for s in ("left", "right")])
        return np.diff([0, *ends.ravel(), len(values), len(column)])
    codes, size = band_codes(bands, column)
    return np.bincount(codes, minlength=size)


def _change(stored: dict[str, Any], column: pd.Series, fault: str = "") -> dict[str, Any]:
    table = np.array([stored["counts"], _tally(stored["bands"], column)])
    known, blank = table[:, :-1], table[:, -1]
    shift, values_drifted = _shift(_without_lucky(known) if "levels" in stored["bands"] else known)
    blanks_drifted = _shift(np.column_stack([known.sum(axis=1), blank]))[1]
    # Bands miss a new unit in a column that is mostly zero, or in the latest few rows.
    note = fault or _out_of_scale(stored, column)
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


def _without_lucky(table: np.ndarray) -> np.ndarray:
    """Pool the levels that only just escaped the pooled last one: luck made them look common."""
    least = table[0, :-1].min(initial=table[0, -1] + 1)
    if table[0, -1] < least:
        return table
    is_lucky = np.append(table[0, :-1] < least + 3 * np.sqrt(least), True)
    return np.column_stack([table[:, ~is_lucky], table[:, is_lucky].sum(axis=1)])


def _shift(table: np.ndarray) -> tuple[float | None, bool]:
    """The share of rows that would have to change band (total variation), and if it is drift."""
    if not table.any(axis=1).all():
        return None, False
    table = table[:, table.any(axis=0)]
    then, now = table / table.sum(axis=1, keepdims=True)
    shift = float(np.abs(then - now).sum() / 2)
    return shift, bool(shift >= MIN_SHIFT and pearson_test(table, yates=True).p_value < LEVEL)


def _fit_scale(column: pd.Series) -> dict[str, Any] | None:
    """What a unit decides: how large the non-zero numbers are. No figure is an extreme."""
    values = _known(column) if column.dtype.kind in "iuf" else np.array([])
    sizes = np.sort(np.abs(values[values != 0]))  # Sorted, they give their quantiles sooner.
    if len(sizes) < MIN_ROWS:
        return None
    tail = max(_TAIL, MIN_SHOWN / len(sizes))
    marks = np.sort(blur(np.quantile(sizes, [tail, 0.25, 0.5, 0.75, 1 - tail]), sizes))
    return {
        "sizes": marks.tolist(),
        "far": _count_far(sizes, marks) / len(sizes),
        "zero": float(np.mean(values == 0)),
        "negative": float(np.mean(values < 0)),
    }


def export_faults(stored: Mapping[str, Stored], features: Columns) -> dict[str, str]:
    """For each feature that is clearly off, the rest of a sentence that starts with its name."""
    columns = {name: features[name] for name in stored if name in features}
    if any(len(column) < MIN_ROWS for column in columns.values()):
        return {}
    found = _swaps(stored, columns)
    for name, column in columns.items():
        for rule in (_emptied, _recoded, _other_sign, _other_unit):
            if name not in found and (fault := rule(stored[name], column)):
                found[name] = fault
    return {name: found[name] for name in columns if name in found}


def _out_of_scale(stored: Stored, column: pd.Series) -> str:
    """Say so if some rows, such as the latest ones, seem to be in another unit."""
    scale = _scale(stored, column)
    if scale is None or "far" not in scale:
        return ""
    sizes = np.abs(values := _known(column))[values != 0]
    far = _count_far(sizes, scale["sizes"])
    is_unheard_of = far == len(sizes) > 0 and not scale["far"]
    if not (is_unheard_of or _surely_over(far, len(sizes), scale["far"] + _TAIL)):
        return ""
    return (
        f"has {far:,} value(s) over {_FAR} times larger or smaller than nearly all in training, "
        "which may be in another unit"
    )


def _new_values(stored: Stored, column: pd.Series) -> str:
    """Say so if more rows have a value that training did not than its rare ones explain."""
    if "levels" not in stored["bands"]:
        return ""
    known, values = stored["counts"][:-1], column.to_numpy(object)
    if {*values, None} <= {*stored["bands"]["levels"], None}:  # The usual case, and quicker.
        return ""
    codes, size = band_codes(stored["bands"], column)
    new, rows = int(np.sum(codes == size - 2)), int(np.sum(codes < size - 1))
    is_unheard_of = new > 0 and not known[-1]
    if is_unheard_of or _surely_over(new, rows, 2 * known[-1] / max(sum(known), 1) + _TAIL):
        return f"has values that training never or hardly had in {new:,} row(s)"
    return ""


def _surely_over(count: int, rows: int, share: float) -> bool:
    """Whether so many of the rows are too many for this share, by a binomial test."""
    return count > share * rows and betainc(count, rows - count + 1, share) < _CHANCE


def _known(column: pd.Series) -> np.ndarray:
    values = as_numbers(column)
    return values[~np.isnan(values)]


def _count_far(sizes: np.ndarray, marks: Any) -> int:
    return int(np.sum((sizes < marks[0] / _FAR) | (sizes > marks[-1] * _FAR)))


def _is_number(stored: Stored, column: pd.Series) -> bool:
    # Dates leave training's range as a matter of course.
    return "edges" in stored["bands"] and column.dtype.kind in "iuf"


def _scale(stored: Stored, column: pd.Series) -> Stored | None:
    if not _is_number(stored, column):
        return None
    if "scale" in stored:
        return stored["scale"]
    # Release 1 stored deciles alone. They stop short of the tails, so their range is widened.
    edges = [abs(edge) for edge in stored["bands"]["edges"] if edge]
    if len(edges) < 5:
        return None
    return {"sizes": np.quantile(edges, np.linspace(0, 1, 5)) * [1 / 3, 1, 1, 1, 3]}


def _emptied(stored: Stored, column: pd.Series) -> str:
    """Half of all rows have lost their value. Where blanks were the rule, they tell nothing."""
    known = 1 - stored["counts"][-1] / sum(stored["counts"])
    blanks = int(np.count_nonzero(column.array.isna()))
    if known < 0.5 or not _surely_over(blanks, len(column), 1 - max(known - 0.5, known / 10)):
        return ""
    return f"is blank in {blanks / len(column):.0%} of the rows, and was in {1 - known:.0%}"


def _recoded(stored: Stored, column: pd.Series) -> str:
    """New values have taken the place of all the old. One new month or branch has not."""
    if "levels" not in stored["bands"]:
        return ""
    then = np.array(stored["counts"][:-1])
    codes, size = band_codes(stored["bands"], column)
    new, rows = codes == size - 2, int(np.sum(codes < size - 1))
    if (
        then[-1] >= 0.2 * then.sum()
        or rows < MIN_ROWS
        or not _surely_over(int(new.sum()), rows, 0.8)
    ):
        return ""
    now = pd.Series(label_keys(column[new])).value_counts().to_numpy()
    if len(now) < 2 or _variety(now) < 0.75 * _variety(then):
        return ""
    return f"has values that training did not in {new.sum() / rows:.0%} of its filled rows"


def _variety(counts: np.ndarray) -> float:
    """The number of equally common values that would be as varied."""
    return float(1 / np.sum((counts / counts.sum()) ** 2))


def _other_sign(stored: Stored, column: pd.Series) -> str:
    """Most values are zero or negative, where next to none was."""
    scale = _scale(stored, column)
    if scale is None:
        return ""
    if len(values := _known(column)) < MIN_ROWS:
        return ""
    for sign, now in (("zero", values == 0), ("negative", values < 0)):
        # A rate of growth that all rows share may turn negative.
        if not now.any() or (sign == "negative" and len(np.unique(values[now])) < MIN_ROWS / 2):
            continue
        if scale.get(sign, 1) < _TAIL and _surely_over(int(now.sum()), len(values), 0.5):
            return f"is {sign} in {now.mean():.0%} of its filled rows, and was in under 1%"
    return ""


def _other_unit(stored: Stored, column: pd.Series) -> str:
    """The typical size has changed by a factor, and many values have left the usual range.

    No part of training above 4% of its rows has a quarter of its own in a tail of 1%.
    """
    scale = _scale(stored, column)
    if scale is None:
        return ""
    sizes = np.abs(values := _known(column))[values != 0]
    if len(sizes) < MIN_ROWS:
        return ""
    low, lower, typical, upper, high = scale["sizes"]
    if np.count_nonzero((sizes < low) | (sizes > high)) < len(sizes) / 4:  # Quantiles take longer.
        return ""
    now = np.quantile(sizes, [0.25, 0.5, 0.75])
    factor = max(now[1] / typical, typical / now[1])
    outside = int(np.sum(sizes > high if now[1] > typical else sizes < low))
    # A unit makes no new zeros, so rows that have turned zero count as within the range.
    rows = max(len(sizes), round(len(values) * (1 - scale.get("zero", 0))))
    # A unit keeps the relative spread. A slice of the people, or of the calendar, narrows it.
    spread, spread_then = np.log(now[2] / now[0]), np.log(upper / lower)
    is_slice = spread < spread_then / 2
    is_alike = 0 < spread_then / 2 <= spread <= spread_then * 2
    if (factor >= (50 if is_slice else 8) and _surely_over(outside, rows, 0.25)) or (
        factor >= 2 and is_alike and _surely_over(outside, rows, 0.75)
    ):
        return f"is typically {_plain(now[1])}, and was {_plain(typical)}: check its unit"
    return ""


def _plain(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _swaps(stored: Mapping[str, Stored], columns: Mapping[str, pd.Series]) -> dict[str, str]:
    """Two columns of numbers are each far from their own past, and close to the other's."""
    values = {
        name: in_order(column)
        for name, column in columns.items()
        # Two flags that trade places look like a subgroup.
        if _is_number(stored[name], column) and len(stored[name]["bands"]["edges"]) >= 3
    }
    noise = {name: len(each) ** -0.5 for name, each in values.items() if len(each) >= MIN_ROWS}
    own = {name: _distance(stored[name], values[name]) for name in noise}
    found = {}
    for a, b in combinations([name for name in own if own[name] > 0.2 + 2 * noise[name]], 2):
        if all(
            _distance(stored[other], values[name]) < min(own[name] / 2, 0.1 + 1.4 * noise[name])
            for name, other in ((a, b), (b, a))
        ):
            found[a] = f"holds what {b!r} held: check the headers"
            found[b] = f"holds what {a!r} held: check the headers"
    return found


def _distance(stored: Stored, ordered: np.ndarray) -> float:
    """The largest difference between the shares of values below one of the stored edges."""
    edges, counts = stored["bands"]["edges"], np.array(stored["counts"][:-1])
    below = np.column_stack([np.searchsorted(ordered, edges, side) for side in ("left", "right")])
    return float(np.abs(below.ravel() / len(ordered) - counts.cumsum()[:-1] / counts.sum()).max())
