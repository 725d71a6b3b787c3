"""A run's options: its flags, over those that the monitor remembers, over the workspace's."""

import json
import os
import tomllib
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.description import LIMIT_FIELDS, SIDES, TableDescription
from fair_ssl_pipeline.data.reader import formats
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import alias, column_key, normalize_value
from fair_ssl_pipeline.errors import DataWarning, InputError

Options = dict[str, Any]

REQUIREMENT = (
    *("constraint", "max_gap", "min_ratio", "confidence"),
    *("min_group_size", "judge_intersections", "blanks"),
)
# How one file is written says nothing about the next.
LAYOUT = ("sheet", "encoding", "decimal", "day_first")
_ADDING = {"unknown", "merge", "drop"}
_RENAMED = ("id", "outcome", "split_by", "weight")
_COLUMNS = ("decision", "score", "sensitive")
_VALUES = ("positive", "order", "outcome_positive")


def over(below: Mapping[str, Any], above: Mapping[str, Any]) -> Options:
    """Lay options over others. Lists of blanks, spellings and dropped columns add up."""
    both = {**below, **above}
    for name in _ADDING & below.keys() & above.keys():
        # Through JSON, a tuple and the list that it was stored as are one.
        entries = dict.fromkeys(map(json.dumps, [*below[name], *above[name]]))
        both[name] = [*map(json.loads, entries)]
    return both


def to_remember(given: Mapping[str, Any], standing: Collection[str]) -> Options:
    """The flags that later runs keep. One file's other name for a `standing` column is not one."""
    passing = {*LAYOUT, *(name for name in _RENAMED if name in standing)}
    return {name: value for name, value in given.items() if name not in passing}


def _meaning(options: Mapping[str, Any]) -> Options:
    """All that shapes the sums, in one spelling."""
    usual = Requirement()
    found = {name: options.get(name, getattr(usual, name)) for name in REQUIREMENT}
    for name in (*_COLUMNS, *_VALUES):
        value = options.get(name) or []
        spell = column_key if name in _COLUMNS else normalize_value
        listed = [*map(spell, [value] if isinstance(value, str) else value)]
        found[name] = listed if name == "order" else sorted(set(listed))
    bands = options.get("bands", {})
    found["bands"] = {column_key(name): [*map(float, cuts)] for name, cuts in bands.items()}
    found["cutoff"] = options.get("cutoff")
    return found | {name: bool(options.get(name)) for name in ("classes", "lower_is_better")}


def require_same(
    then: Mapping[str, Any], now: Mapping[str, Any], unfavourable: Mapping[str, list[str]]
) -> None:
    """Refuse options under which tonight's sums would mean something else than the others.

    A favourable value may be added, unless it has been counted among the `unfavourable` ones.
    """
    before, today = _meaning(then), _meaning(now)
    for name, role in (("positive", "decision"), ("outcome_positive", "outcome")):
        counted = set(map(alias, [*before[name], *unfavourable.get(role, ())]))
        today[name] = [value for value in today[name] if alias(value) in counted]
    if changed := [name for name, value in before.items() if today[name] != value]:
        was, is_now = (", ".join(_flag(name, each) for name in changed) for each in (then, now))
        raise InputError(
            f"This monitor has counted its batches with {was}, but this run has {is_now}. Nothing "
            "was counted. Keep the old setting, or start a new monitor with --state NEW.json."
        )


def _flag(name: str, options: Mapping[str, Any]) -> str:
    flag, value = f"--{name.replace('_', '-')}", options.get(name, _meaning({})[name])
    if value is True:
        return flag
    if not value and value is not None and not isinstance(value, float):
        return f"no {flag}"
    if isinstance(value, Mapping):
        value = [f"{column}={','.join(map(str, cuts))}" for column, cuts in value.items()]
    listed = value if isinstance(value, list | tuple) else [value]
    return f"{flag} {' '.join('none' if each is None else str(each) for each in listed)}"


def fixed_part(options: Mapping[str, Any]) -> Options:
    """The options that `require_same` compares."""
    return {name: options[name] for name in _meaning({}) if name in options}


def new_monitor(options: Mapping[str, Any], labels: list[str], pos_label: str | None) -> Monitor:
    """A monitor for the first file, whose decisions have these labels."""
    limits = {name: options[name] for name in REQUIREMENT if name in options}
    if pos_label is not None:
        return Monitor(**limits, pos_label=pos_label)
    if len(labels) < 3:
        raise InputError(
            "--classes takes the classes from the first file, and this one has fewer than three. "
            "List them in --order, or start with a larger file."
        )
    if "order" in options:
        return Monitor(**limits, order=labels)
    # Classes that only the file names are left for the monitor to find, so it hides a rare one.
    return Monitor(**limits, classes=options.get("labels"))


# What a workspace gives its monitor: the table's columns, the requirement and the champion.


STATE = Path("data/09_monitoring/monitor.json")


def find_root(folder: Path) -> Path | None:
    """The workspace that holds this folder. Kedro's own search would load Kedro everywhere."""
    for each in (folder, *folder.parents):
        try:
            project = tomllib.loads((each / "pyproject.toml").read_text("utf-8"))
        except (OSError, ValueError):
            continue
        if project.get("tool", {}).get("kedro", {}).get("package_name") == "fair_ssl_pipeline":
            return each
    return None


class ChampionDecisions(NamedTuple):
    """The champion's work on a file, under the row numbers that a user sees."""

    version: str
    decisions: pd.Series
    features: pd.DataFrame
    profile: dict[str, Any]
    warnings: list[DataWarning]


@dataclass(frozen=True)
class Workspace:
    """A workspace that describes a table of its own."""

    root: Path
    description: TableDescription
    audit: dict[str, Any]

    @classmethod
    def open(cls, root: Path) -> Self | None:
        """Read the settings as `kedro run` would, without starting MLflow."""
        from fair_ssl_pipeline.lifecycle.config import AuditSettings
        from fair_ssl_pipeline.workspaces.loader import ARGUMENTS, WorkspaceLoader

        with warnings.catch_warnings():
            # Kedro calls this OmegaConf function, and a user can do nothing about its new name.
            warnings.filterwarnings("ignore", "register_new_resolver")
            loader = WorkspaceLoader(str(root / "conf"), os.environ.get("KEDRO_ENV"), **ARGUMENTS)
            parameters = loader["parameters"]
        if "target" not in (table := parameters.get("table") or {}):
            return None
        audit = dict(AuditSettings.parse(parameters.get("audit") or {}, "audit"))
        return cls(root, TableDescription.parse(table), audit)

    def defaults(self, given: Mapping[str, Any]) -> Options:
        """The description as flags, less what does not go with those that were `given`."""
        table = self.description
        named = set(map(column_key, given.get("sensitive", table.sensitive)))
        sensitive = [name for name in table.sensitive if column_key(name) in named]
        found = {name: getattr(table, name) for name in (*LIMIT_FIELDS, "id", "split_by", "weight")}
        found |= {name: self.audit[name] for name in REQUIREMENT if name in self.audit}
        found |= {"sensitive": sensitive, "declined": table.declined, "encoding": table.encoding}
        for setting in ("bands", "spellings"):
            found[setting] = {k: v for k, v in getattr(table, setting).items() if k in sensitive}
        found["unknown"] = [f"{name}={v}" for name, values in table.unknown.items() for v in values]
        found["merge"] = [
            (name, [first, *others])
            for name in sensitive
            for first, others in table.merge.get(name, {}).items()
            if name not in table.bands
        ]
        found |= self._labels(given)
        return {k: v for k, v in found.items() if v is not None or k in LIMIT_FIELDS}

    def _labels(self, given: Mapping[str, Any]) -> Options:
        table = self.description
        has_sides, has_classes = (
            any(name in given for name in names)
            for names in (("positive", "score"), ("classes", "order"))
        )
        if has_sides if table.classes else has_classes:
            return {}
        found: Options = {"outcome": table.target}
        if table.classes:
            labels = {"order": table.order} if table.order else {"classes": True}
            return found | labels | {"labels": table.labels}
        merged = table.merge.get(table.target, {})
        spellings = chain(*(merged.get(value, []) for value in table.positive))
        found["outcome_positive"] = [*table.positive, *spellings]
        if "decision" in given:  # such as the column of predictions.csv
            found["positive"] = list(dict.fromkeys([table.favourable, *table.positive]))
        return found

    def has_features(self, raw: RawTable) -> bool:
        """Whether a file has every column to score it by."""
        return all(name in raw for name in self.description.features)

    def score(self, file: Path, layout: Mapping[str, Any]) -> ChampionDecisions:
        """Have the champion decide, as the `predict` pipeline would."""
        from fair_ssl_pipeline.workspaces.opening import open_store

        with open_store(self.root, lock=False) as store:
            version = store.registry.require("champion")
            model = store.registry.load(version)
        decider = model.decider
        own = self.description.model_dump(include=set(layout), exclude_none=True)
        read = decider.read(file, **own | {k: v for k, v in layout.items() if v is not None})
        given = read.description
        # Scoring drops the row numbers, and keeps the totals that a file of decisions loses.
        raw = formats.load_file(
            file, decider.inputs, given.encoding, given.sheet, sheet_is_optional=True, to_score=True
        )
        rows, said = (
            raw.cells.index,
            [each for each in read.problems if each not in raw.notes],
        )
        decisions = decider.decide(read.table)["decision"].set_axis(rows)
        if not given.classes:
            decisions = (decisions == given.favourable).map(dict(enumerate(SIDES)).get)
        features = read.table[list(given.features)].set_axis(rows)
        return ChampionDecisions(str(version.version), decisions, features, model.profile, said)
