"""A run's options: its flags, over those that the monitor remembers, over the workspace's."""

import json
import os
import tomllib
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import Any, Self

from fair_ssl_pipeline.auditing.monitoring.history import MonitorHistory
from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.description import LIMIT_FIELDS, TableDescription
from fair_ssl_pipeline.data.spellings import alias, column_key, normalize_value
from fair_ssl_pipeline.errors import InputError

Options = dict[str, Any]

STATE = Path("data/09_monitoring/monitor.json")  # in a workspace
_OF_LABELS = ("pos_label", "order", "classes")  # The reader settles these.
REQUIREMENT = [field.name for field in fields(Requirement) if field.name not in _OF_LABELS]
# How one file is written says nothing about the next.
LAYOUT = ("sheet", "encoding", "decimal", "day_first")
_CUMULATIVE = {"unknown", "known", "merge", "drop"}
_MAY_BE_RENAMED = ("id", "outcome", "split_by", "weight")
_COLUMNS = ("decision", "score", "sensitive")
_VALUES = ("positive", "order", "outcome_positive")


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


def settle(
    history: MonitorHistory, given: Mapping[str, Any], workspace: Workspace | None
) -> tuple[Options, Options]:
    """This run's options, and the flags to remember."""
    source = history.source
    if history.batches and "fixed" not in source:
        raise InputError(
            "This state was written from Python. Go on there, or name a new --state.",
            code="state_from_python",
        )
    before = source.get("flags", {})
    standing = _overlaid(workspace.defaults({**before, **given}) if workspace else {}, before)
    options = _overlaid(standing, given)
    if not source:
        return options, _to_remember(given, ())
    _require_same(source["fixed"], options, source["unfavourable"])
    return options, _overlaid(before, _to_remember(given, standing))


def fixed_part(options: Mapping[str, Any]) -> Options:
    """The options that `_require_same` compares."""
    return {name: options[name] for name in _canonical({}) if name in options}


def new_monitor(options: Mapping[str, Any], labels: list[str], pos_label: str | None) -> Monitor:
    """A monitor for the first file, whose decisions have these labels."""
    limits = {name: options[name] for name in REQUIREMENT if name in options}
    if pos_label is not None:
        return Monitor(**limits, pos_label=pos_label)
    if len(labels) < 3:
        raise InputError(
            "--classes takes the classes from the first file, and this one has fewer than three. "
            "List them in --order, or start with a larger file.",
            code="too_few_classes",
        )
    if "order" in options:
        return Monitor(**limits, order=labels)
    # Classes that only the file names are left for the monitor to find, so it hides a rare one.
    return Monitor(**limits, classes=options.get("labels"))


def _overlaid(below: Mapping[str, Any], above: Mapping[str, Any]) -> Options:
    """Lay options over others. Lists of blanks, spellings and dropped columns add up."""
    both = {**below, **above}
    for name in _CUMULATIVE & below.keys() & above.keys():
        # Through JSON, a tuple and the list that it was stored as are one.
        entries = dict.fromkeys(map(json.dumps, [*below[name], *above[name]]))
        both[name] = [*map(json.loads, entries)]
    return both


def _to_remember(given: Mapping[str, Any], standing: Collection[str]) -> Options:
    """The flags that later runs keep. One file's other name for a `standing` column is not one."""
    passing = {*LAYOUT, *(name for name in _MAY_BE_RENAMED if name in standing)}
    return {name: value for name, value in given.items() if name not in passing}


def _canonical(options: Mapping[str, Any]) -> Options:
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
    found["blanks"] = found["blanks"].replace("unknown", "either")  # The two compute the same.
    # A monitor has no vetoes, so it makes no difference whether they are turned off.
    found["min_ratio"] = found["min_ratio"] or None
    switches = ("classes", "lower_is_better", "judge_intersections")
    return found | {name: bool(options.get(name)) for name in switches}


def _require_same(
    then: Mapping[str, Any], now: Mapping[str, Any], unfavourable: Mapping[str, list[str]]
) -> None:
    """Refuse options under which this batch's sums would mean something else than the others.

    A favourable value may be added, unless it has been counted among the `unfavourable` ones.
    """
    before, today = _canonical(then), _canonical(now)
    for name, role in (("positive", "decision"), ("outcome_positive", "outcome")):
        counted = set(map(alias, [*before[name], *unfavourable.get(role, ())]))
        today[name] = [value for value in today[name] if alias(value) in counted]
    if changed := [name for name, value in before.items() if today[name] != value]:
        was, is_now = (", ".join(_flag(name, each) for name in changed) for each in (then, now))
        raise InputError(
            f"This monitor has counted its batches with {was}, but this run has {is_now}. Nothing "
            "was counted. Keep the old setting, or start a new monitor with --state NEW.json.",
            code="other_settings",
        )


def _flag(name: str, options: Mapping[str, Any]) -> str:
    flag, value = f"--{name.replace('_', '-')}", options.get(name, _canonical({})[name])
    if value is True:
        return flag
    if not value and value is not None and not isinstance(value, float):
        return f"no {flag}"
    if isinstance(value, Mapping):
        value = [f"{column}={','.join(map(str, cuts))}" for column, cuts in value.items()]
    listed = value if isinstance(value, list | tuple) else [value]
    return f"{flag} {' '.join('none' if each is None else str(each) for each in listed)}"
