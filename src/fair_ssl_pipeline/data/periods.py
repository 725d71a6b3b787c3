"""`split.mode: time`: train on the earliest rows, validate on later ones and test on the latest.

Two cuts make three periods, and rows of one time share a period. A person belongs to the period
of their latest row, and their rows in other periods are left out: no side then holds anyone, or
any time, that another holds.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.dataset import Asked, Dataset
from fair_ssl_pipeline.data.rare import MIN_HOLDERS
from fair_ssl_pipeline.data.splits import TRAIN_SHARE, VALIDATION_SHARE, Split, hashed_sides
from fair_ssl_pipeline.errors import DataWarning, InputError

SIDES = ("train", "validation", "test")
SHARES = np.array([TRAIN_SHARE, VALIDATION_SHARE, 1 - TRAIN_SHARE - VALIDATION_SHARE])
MIN_OUTCOMES = 30  # fewer say too little of when outcomes arrive to place the cuts
LEFT_OUT = -1
_UNIT = "datetime64[us]"
_DAY = 86_400 * 10**6
_BLANK = np.iinfo(np.int64).min  # NaT as a number, so that a blank time is the earliest


@dataclass(frozen=True, eq=False)
class _TimeCuts:
    cuts: np.ndarray  # the first times of the validation period and of the test period
    side: np.ndarray  # (rows,) a position in SIDES, or LEFT_OUT
    by_hash: bool  # whether people got their side by their id's hash, not by their latest row
    fill: float  # of its share of the counted rows, for the side that has least of it


def time_split(rows: Dataset, seed: int) -> tuple[Split, dict[str, Any], list[DataWarning]]:
    """Return the split, its rule as plain data, and what the user should know about it."""
    name, key = rows.description.time, rows.description.person
    if name is None:
        raise InputError(
            "split.mode is time, but table.time is not set. Name the column of dates there "
            "(--time in fair-ssl init), or set split.mode to own.",
            code="no_time",
        )
    times = _times(rows)
    counted, horizon = _counted(rows, times)
    latest = _by_person(rows, np.where(times <= horizon, times, _BLANK))
    latest = np.where(latest == _BLANK, _by_person(rows, times), latest)
    plans = [_plan(times, counted, latest)]
    if rows.clusters is not None:
        hashed = hashed_sides(rows.table, key, rows.description.features, seed)
        plans.append(_plan(times, counted, times, hashed))
    # Where nearly everyone stays to the end, as in a panel, the latest row tells nobody apart.
    plan = max(filter(None, plans), key=lambda p: p.fill / (1 + p.by_hash), default=None)
    if plan is None:
        raise InputError(
            f"split.mode: time needs three different times, but {name!r} has "
            f"{len(np.unique(times[times != _BLANK]))}. Set split.mode to own.",
            code="too_few_times",
        )
    places = {side: np.flatnonzero(plan.side == code) for code, side in enumerate(SIDES)}
    rule = {
        **{"mode": "time", "seed": seed, "time": name, "key": key},
        "dates": {side: _span(rows, times[at]) for side, at in places.items()},
        "rows": {side: len(at) for side, at in places.items()}
        | {"left_out": int((plan.side == LEFT_OUT).sum())},
        "cuts": [_text(_stored_cut(rows, cut)) for cut in plan.cuts],
        "horizon": _text(_stored_horizon(rows, horizon)),
        "by_lot": plan.by_hash,  # the name is stored
    }
    nothing = np.zeros(len(places["train"]), bool)
    split = Split(places["train"], places["validation"], places["test"], nothing, nothing)
    return split, rule, _notes(rows, plan, (times > horizon) & ~rows.labeled, horizon)


def unseen(rule: dict[str, Any], side: Dataset, whole: Dataset) -> np.ndarray:
    """A mask of the rows of `side` whose person a model split by an earlier `rule` never saw.

    `whole` is today's table. Its rows up to that rule's dates are taken to be the same as then.
    """
    described = whole.description
    key = described.person
    if (rule.get("time"), rule.get("key")) != (described.time, key) or rule["mode"] != "time":
        raise InputError(
            "it was split by other columns, so it may have trained on any row", code="other_split"
        )
    start, horizon = _number(rule["cuts"][0]), _number(rule["horizon"])
    is_later = _times(side) >= start
    if key is None:
        return is_later
    times, people = _times(whole), whole.table[key]
    trained = (times < start) & people.notna().to_numpy()
    if rule["by_lot"]:
        trained &= hashed_sides(whole.table, key, described.features, rule["seed"]) == 0
    else:
        trained &= _by_person(whole, np.where(times <= horizon, times, _BLANK)) < start
    return is_later & ~side.table[key].isin(people[trained]).to_numpy()


def _counted(rows: Dataset, times: np.ndarray) -> tuple[np.ndarray, int]:
    """The rows that the cuts share out, and the time up to which outcomes have arrived.

    Those are the rows with an outcome, or the test period might have none. An outcome that
    `suggest` asked for does not count: it was picked by its side, and must not move the sides.
    """
    dated = times != _BLANK
    known = dated & rows.labeled & np.isin(rows.asked, (Asked.NEVER, Asked.PASSED_OVER))
    if known.sum() < MIN_OUTCOMES or len(np.unique(times[known])) < len(SIDES):
        return dated, int(times.max())
    # A few outcomes come long before the others of their time, as an early default does.
    most, nearly_all = np.quantile(times[known], [0.85, 0.95], method="higher")
    usual = known & (times <= 2 * nearly_all - most)
    counted = usual if len(np.unique(times[usual])) >= len(SIDES) else known
    return counted, int(times[counted].max())


def _plan(
    times: np.ndarray, counted: np.ndarray, placed: np.ndarray, hashed: np.ndarray | None = None
) -> _TimeCuts | None:
    """Cut the `placed` times nearest to the usual shares. `hashed` gives each person a side."""
    distinct, sizes = np.unique(placed[counted], return_counts=True)
    if len(distinct) < len(SIDES):
        return None
    before = (sizes.cumsum() - sizes) / sizes.sum()
    first = 1 + np.abs(before[1:-1] - SHARES[0]).argmin()
    second = first + 1 + np.abs(before[first + 1 :] - SHARES[:2].sum()).argmin()
    cuts = distinct[[first, second]]
    wanted = np.searchsorted(cuts, placed, side="right") if hashed is None else hashed
    side = np.where(np.searchsorted(cuts, times, side="right") == wanted, wanted, LEFT_OUT)
    kept = np.bincount(side[counted & (side != LEFT_OUT)], minlength=len(SIDES))
    return _TimeCuts(cuts, side, hashed is not None, float((kept / counted.sum() / SHARES).min()))


def _notes(rows: Dataset, plan: _TimeCuts, pending: np.ndarray, horizon: int) -> list[DataWarning]:
    notes, left_out = [], plan.side == LEFT_OUT
    if left_out.any():
        notes.append(
            DataWarning(
                "{rows:,} rows, {labeled:,} of them with an outcome, are left out, since their "
                "person is on another side of the split by time. split.mode: own uses every row.",
                code="rows_left_out",
                rows=left_out.sum(),
                labeled=rows.labeled[left_out].sum(),
            )
        )
    tested = plan.side == SIDES.index("test")
    if (waiting := (pending & tested).sum()) > tested.sum() / 5:
        notes.append(
            DataWarning(
                "Outcomes stop at {horizon}, so the dates were cut by the rows that have one. The "
                "{rows:,} later rows are test rows too, and count in the selection rates.",
                code="outcomes_pending",
                horizon=_period(rows, horizon),
                rows=waiting,
            )
        )
    return notes


def _times(rows: Dataset) -> np.ndarray:
    return rows.table[rows.description.time].to_numpy(_UNIT).view(np.int64)


def _by_person(rows: Dataset, times: np.ndarray) -> np.ndarray:
    """For each row, the latest of its person's times."""
    if (people := rows.clusters) is None:
        return times
    return pd.Series(times).groupby(people).transform("max").to_numpy()


def _is_common(rows: Dataset, mask: np.ndarray) -> bool:
    people = np.flatnonzero(mask) if rows.clusters is None else np.unique(rows.clusters[mask])
    return len(people) >= MIN_HOLDERS


def _span(rows: Dataset, times: np.ndarray) -> list[str] | None:
    dated = times[times != _BLANK]
    return [_period(rows, dated.min()), _period(rows, dated.max())] if len(dated) else None


def _period(rows: Dataset, time: int) -> str:
    """A time as it may be shown: itself, or else its day, month or year, if five people have it."""
    times, moment = _times(rows).view(_UNIT), np.datetime64(int(time), "us")
    if _is_common(rows, times == moment):
        return _text(time)
    for unit in ("datetime64[D]", "datetime64[M]"):
        if _is_common(rows, times.astype(unit) == moment.astype(unit)):
            return str(moment.astype(unit))
    return str(moment.astype("datetime64[Y]"))


def _stored_cut(rows: Dataset, cut: int) -> int:
    """The cut or, if few people have that time, a moment before it that divides the rows alike."""
    times = _times(rows)
    if _is_common(rows, times == cut):
        return cut
    earlier = times[(times < cut) & (times != _BLANK)]
    return (int(earlier.max() if len(earlier) else cut - _DAY) + int(cut) + 1) // 2


def _stored_horizon(rows: Dataset, horizon: int) -> int:
    """A rare horizon goes back by a few people. `unseen` then errs toward leaving a person out."""
    times = _times(rows)
    if _is_common(rows, times == horizon):
        return horizon
    latest = pd.Series(times[times <= horizon])
    if rows.clusters is not None:
        latest = latest.groupby(rows.clusters[times <= horizon]).max()
    return _stored_cut(rows, latest[latest != _BLANK].nlargest(MIN_HOLDERS).min())


def _text(time: int) -> str:
    return pd.Timestamp(int(time), unit="us").isoformat().removesuffix("T00:00:00")


def _number(text: str) -> int:
    return int(np.array(text, dtype=_UNIT).view(np.int64))
