"""The result of an audit: plain data that can be stored, added to, and shown as a report."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path
from fair_ssl_pipeline.judging.records import FORMAT_VERSION, AuditRecord, ColumnRecord, current
from fair_ssl_pipeline.report import summary


def plain(value: Any) -> Any:
    """Return the value in the types of strict JSON, where an undefined number is None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiU":
        return (
            np.where(np.isfinite(value), value, np.array(None)).tolist()
            if value.dtype.kind == "f"
            else value.tolist()
        )
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def _write(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        with atomic_path(path) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return text


def _judgements(records: Sequence[Mapping[str, Any]], keys: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(records, columns=[*keys, "verdict", "gap"]).astype({"gap": float})
    limits = np.array([record["interval"] for record in records]).reshape(-1, 2)
    return table.assign(gap_lower=limits[:, 0], gap_upper=limits[:, 1])


def _beside_the_gap(column: ColumnRecord) -> dict[str, float | None]:
    """The further figures of `by_column`. With no blank, there is nothing to adjust."""
    gaps = {name: each["gap"] for name, each in column["estimates"].items()}
    is_whole = column["assisted"]["not_computed"] == "no row is blank"
    need, tipping, assisted = column["rows_needed"], column["tipping_point"], column["assisted"]
    lower, upper = assisted["interval"] or (None, None)
    return {
        "rows_needed": need["rows"] if need else None,
        "worst_case": column["worst_case"],
        "assisted_gap": assisted["gap"],
        "assisted_lower": lower,
        "assisted_upper": upper,
        "observed_gap": gaps.get("observed"),
        "adjusted_gap": gaps.get("observed" if is_whole else "adjusted"),
        "tipping_point": (tipping["factor"] or math.inf) if tipping else None,
        "ratio": column["ratio"],
        "ratio_lower": column["ratio_interval"][0],
        "ratio_upper": column["ratio_interval"][1],
    }


class AuditResult:
    """What `audit` found. It holds aggregates only, and everything in it is in audit.json."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data

    @property
    def _record(self) -> AuditRecord:
        return current(self._data)

    def __repr__(self) -> str:
        lower, upper = self.interval
        return (
            f"AuditResult(verdict={self.verdict!r}, gap={self.gap:.3f}, "
            f"interval=({lower:.3f}, {upper:.3f}))"
        )

    @property
    def verdict(self) -> str:
        """`pass`, `conditional_pass`, `inconclusive` or `fail`: the worst of the judged columns."""
        return self._data["verdict"]

    @property
    def assumption(self) -> str | None:
        """What a conditional pass or a conditional fail needs, in one sentence; otherwise None."""
        return self._record["assumption"]

    @property
    def gap(self) -> float:
        """The largest gap, observed unless `basis` rules that out; NaN with no two groups."""
        return math.nan if self._data["gap"] is None else self._data["gap"]

    @property
    def raw_gap(self) -> float:
        """The gap with nothing held equal. Without `within` or `controls`, it is `gap`."""
        if "like_for_like" not in self._data:
            return self.gap
        gap = self._data["like_for_like"]["raw_gap"]
        return math.nan if gap is None else gap

    @property
    def by_stratum(self) -> pd.DataFrame:
        """Each group's rows and raw rate or mean in each stratum, with its gap and verdict."""
        columns = self._data.get("like_for_like", {}).get("columns", [])
        keys = ["stratum", "group", "rows", "rate", "gap", "verdict"]
        tables = [
            pd.DataFrame(each["strata"], columns=keys).assign(column=each["name"])
            for each in columns or [{"strata": None, "name": None}]
        ]
        return pd.concat(tables, ignore_index=True).astype({"rate": float, "gap": float})

    @property
    def explained(self) -> pd.DataFrame:
        """The `points` of each column's widest raw gap that each `control` accounts for.

        They are percentage points, or with `absolute` the amounts' own unit.
        """
        scale = 1 if self._data.get("amounts", {}).get("absolute") else 100
        records = [
            (control, scale * part, each["name"])
            for each in self._data.get("like_for_like", {}).get("columns", [])
            for control, part in (each["explained"] or {"parts": {}})["parts"].items()
        ]
        return pd.DataFrame(records, columns=["control", "points", "column"])

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval of the gap."""
        return tuple(self._data["interval"])

    @property
    def ratio(self) -> float:
        """The lowest selection rate over the highest, in the worst column; NaN when undefined."""
        return math.nan if self._record["ratio"] is None else self._record["ratio"]

    @property
    def ratio_interval(self) -> tuple[float, float]:
        """The confidence interval of the ratio."""
        lower, upper = self._record["ratio_interval"]
        return lower, upper

    @property
    def basis(self) -> str:
        """What the verdict rests on: `observed`, `both`, `adjusted` or `proxy`."""
        return self._record["basis"]

    @property
    def rows_needed(self) -> int | None:
        """About how many more rows would settle an inconclusive audit; `summary` says which."""
        return (self._data["rows_needed"] or {}).get("rows")

    @property
    def follow_up_rows(self) -> int | None:
        """How many more blank rows to draw at random for a plain verdict; None if none would do."""
        return self._data.get("follow_up_rows")

    @property
    def summary(self) -> str:
        """The verdict in plain words."""
        return self._data["summary"]

    @property
    def warnings(self) -> list[str]:
        """What weakens the verdict or the table."""
        return list(self._data["warnings"])

    def _records(self, table: str) -> list[dict[str, Any]]:
        columns = self._data["columns"]
        return [{"column": each["name"], **record} for each in columns for record in each[table]]

    @property
    def by_group(self) -> pd.DataFrame:
        """Rows, rates and impact ratio of each group and intersection, with their limits.

        With more than two classes, a group has a row for each `label` that is judged. For amounts,
        it has a `mean` and a `median`.
        """
        records = self._records("groups")
        if "amounts" in self._data:
            keys = ["column", "group", "status", "rows", "mean", "median"]
            table = pd.DataFrame(records, columns=keys).set_index("group")
            return table.astype({"mean": float, "median": float})
        if self._record["settings"]["labels"]:
            first = {"column": None, "label": None}
            records = [first | group | label for group in records for label in group["labels"]]
            unused = re.compile(
                "labels|by_outcome|false_positive_rate.*|selected|z|p_value|shortfall"
            )
            records = [{k: v for k, v in r.items() if not unused.fullmatch(k)} for r in records]
        table = pd.DataFrame(records).set_index("group")
        numbers = table.filter(regex="_rate|_ratio|_rows|^(selected|z|p_value|shortfall)$")
        return table.astype(dict.fromkeys(numbers.columns, float))

    @property
    def by_pair(self) -> pd.DataFrame:
        """The gap and verdict of each pair of judged groups, for each limited rate."""
        keys = ["column", "higher", "lower", "rate"]
        keys += (
            ["label", "outcome"]
            if self._record["settings"]["labels"] and "amounts" not in self._data
            else []
        )
        return _judgements(self._records("pairs"), keys)

    @property
    def by_column(self) -> pd.DataFrame:
        """The gap and verdict of each sensitive column, then what its blanks leave open."""
        columns = self._record["columns"]
        beside = pd.DataFrame(map(_beside_the_gap, columns), dtype=float)
        table = _judgements(columns, ["name"]).join(beside)
        for key in ("basis", "assumption"):
            table[key] = pd.Series([column[key] for column in columns], dtype=object)
        return table.set_index("name").rename_axis("column")

    def with_sections(self, **added: Any) -> Self:
        """Return a copy with more for the report. Warnings and provenance add to what is there."""
        # Imported here so that auditing does not load the report's sections.
        from fair_ssl_pipeline.report.contents import check_entry

        data = self.to_dict()
        for name, section in plain(added).items():
            if section is None:
                continue
            check_entry(name, section)
            if name == "warnings":
                data[name] = list(dict.fromkeys(data[name] + section))
            elif name == "provenance":
                data[name] |= section
            else:
                data["sections"][name] = section
        if any(added.get(name) for name in summary.SECTIONS_READ):
            data["summary"] = summary.summary(data)
        return type(self)(data)

    def with_entries(self, **entries: Any) -> Self:
        """Return a copy with these keys of audit.json, and the summary that goes with them."""
        data = {**self._data, **plain(entries)}
        return type(self)(data | {"summary": summary.summary(data)})

    def to_dict(self) -> dict[str, Any]:
        """The content of audit.json."""
        return deepcopy(dict(self._data))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Read what `to_dict` returned."""
        version = data.get("format_version") if isinstance(data, dict) else None
        if version not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"The audit has format version {version!r}, but this release reads up to "
                f"{FORMAT_VERSION}. Run the audit again, or upgrade fair-ssl-pipeline.",
                code="audit_format",
            )
        return cls(deepcopy(data))

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return strict JSON, and write it to `path` if there is one."""
        return _write(json.dumps(self._data, indent=1, allow_nan=False) + "\n", path)

    @classmethod
    def from_json(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `to_json` wrote."""
        try:
            return cls.from_dict(json.loads(Path(path).read_bytes()))
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path} is not an audit's JSON file: {error}.", code="not_an_audit"
            ) from error

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return the report, a page that loads nothing, and write it to `path` if there is one."""
        # Imported here so that auditing needs neither matplotlib nor jinja2.
        from fair_ssl_pipeline.report.page import render

        return _write(render(self._data), path)
