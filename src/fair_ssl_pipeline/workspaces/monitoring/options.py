"""A run's options: its flags, over those that the monitor remembers, over the workspace's."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from fair_ssl_pipeline.auditing.monitoring.monitor import Monitor
from fair_ssl_pipeline.data.words import alias, column_key, fold
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.requirement import Requirement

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
        spell = column_key if name in _COLUMNS else fold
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
