"""Read one file for the monitor, in the labels and the spellings of the files before it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from fair_ssl_pipeline.auditing.exhibits.cutoffs import Score
from fair_ssl_pipeline.auditing.monitoring.history import History
from fair_ssl_pipeline.auditing.monitoring.sums import ROWS
from fair_ssl_pipeline.data.reader.decisions import SIDES, DecisionFile, read_decisions
from fair_ssl_pipeline.data.reader.labels import as_text
from fair_ssl_pipeline.data.reader.layout import RawTable
from fair_ssl_pipeline.data.reader.spellings import lookalikes, same_answers
from fair_ssl_pipeline.data.words import ALIAS, alias, column_key, fold
from fair_ssl_pipeline.errors import InputError, listing, suggestion
from fair_ssl_pipeline.workspaces.monitoring.ledger import (
    DECISION,
    GROUP,
    ID,
    OUTCOME,
    PERSON,
    WEIGHT,
)
from fair_ssl_pipeline.workspaces.monitoring.options import LAYOUT, REQUIREMENT, Options
from fair_ssl_pipeline.workspaces.monitoring.workspace import Workspace

_CHAMPIONS = "(the champion's decision)"  # a column that no file has
_SURELY_SOME = 10  # where so many are usual, none at all is no chance
_NOT_THE_READERS = (*REQUIREMENT, "cutoff", "lower_is_better", "labels")


@dataclass
class Night:
    """A file's rows, in the ledger's columns. A decision is blank where the file has none."""

    rows: pd.DataFrame
    read: DecisionFile
    features: pd.DataFrame | None
    warnings: list[str]
    notes: dict[str, Any] = field(default_factory=dict)  # for the state to keep
    reference: dict[str, Any] | None = None  # for drift, in place of the first batch
    version: str | None = None  # of the champion that decided


def read_file(file: Path, options: Options, history: History) -> DecisionFile:
    """Read whichever of the named columns the file has."""
    target = options.get("decision") or options.get("score") or _CHAMPIONS
    asked = {name: value for name, value in options.items() if name not in _NOT_THE_READERS}
    if labels := (history.coding.classes if history.coding else options.get("labels")):
        asked["order"] = labels  # so that a night need not show every class
    if target == _CHAMPIONS:
        asked |= {"decision": target, "positive": SIDES[1:], "with_features": False}
    roles = [target, *map(options.get, ("outcome", "id", "split_by", "weight"))]
    optional = [*filter(None, roles), *options["sensitive"]]
    return read_decisions(file, optional=optional, is_batch=True, **asked)


def has_ids(raw: RawTable, options: Options) -> bool:
    """Whether the file's rows go through the ledger."""
    return "id" in options and options["id"] in raw


def night_of(
    file: Path, read: DecisionFile, options: Options, history: History, workspace: Workspace | None
) -> Night:
    """Take the decisions, or cut the scores, or have the champion decide."""
    blank = pd.Series(index=read.table.index, dtype="str")
    columns = {
        ID: read.ids,
        PERSON: read.people if options.get("split_by") else None,
        DECISION: read.decisions,
        OUTCOME: read.outcomes,
    }
    rows = pd.DataFrame({name: blank if each is None else each for name, each in columns.items()})
    rows[WEIGHT] = 1.0 if read.weight is None else read.weight
    night = Night(rows, read, _features(read, history), list(read.terminal_warnings))
    _add_groups(night, history)
    _check_words(night, history, workspace)
    if read.scores is not None:
        _cut(night, read.scores.dropna(), options, history.source.get("cut"))
    elif target := options.get("decision"):
        sides = read.words.get(read.description.target)
        chosen = f"Selected: {target} is {listing(sides['positive'])}." if sides else ""
        night.notes["words"] = chosen or f"Each value of {target} is judged."
    elif workspace:
        may_be_late = has_ids(read.raw, options) and _has_values(rows)
        if workspace.has_features(read.raw) or not may_be_late:
            _score(night, file, options, workspace)
    return night


def _features(read: DecisionFile, history: History) -> pd.DataFrame | None:
    """The reference's features, also one that the reader left out as emptied or constant."""
    if history.reference is None:
        return read.X
    usable = {column_key(name): name for name in read.description.features}
    features = pd.DataFrame(index=read.table.index)
    for each in history.reference["profile"]["columns"]:
        name = each["name"]
        if column_key(name) in usable:
            features[name] = read.table[usable[column_key(name)]]
        elif name in read.raw:
            text = as_text(read.raw.column(name))
            features[name] = (
                pd.to_numeric(text, errors="coerce") if "edges" in each["bands"] else text
            )
    return features if features.shape[1] else None


def _has_values(rows: pd.DataFrame) -> bool:
    return bool(rows.filter(regex=f"^({OUTCOME}$|{GROUP})").notna().any(axis=None))


def _add_groups(night: Night, history: History) -> None:
    """Spell each column, and each of its groups, as the earlier nights did."""
    names = {column_key(name): name for name in (history.coding.columns if history.coding else ())}
    for given, column in night.read.sensitive.items():
        name = names.get(column_key(given), given)
        known = history.tallies[name].groups if name in history.tallies else []
        known = [group for group in known if not ALIAS.fullmatch(group)]
        values = sorted(column.dropna().unique())
        spelled = {fold(group): group for group in known}
        for first, others in same_answers({*known, *values}, known, night.read.rare).items():
            spelled = dict.fromkeys(map(fold, others), first) | spelled
        respelled = {value: spelled.get(fold(value), value) for value in values}
        night.rows[GROUP + name] = column.map(respelled).astype("str")
        new = set(respelled.values()) - set(known)
        night.warnings += [
            f"{name!r} has the new group {listing(set(pair) & new)}. If it is "
            f"{listing(set(pair) - new)}, join them from now on with --merge."
            for pair in (lookalikes({*known, *new}) if new else ())
            if len(set(pair) & new) == 1
        ]


def _check_words(night: Night, history: History, workspace: Workspace | None) -> None:
    """A respelt favourable value would count as a refusal, and so hide any gap."""
    seen = night.notes["unfavourable"] = dict(history.source.get("unfavourable", {}))
    for name, sides in night.read.words.items():
        role = OUTCOME if name == night.read.outcome else DECISION
        before = [*map(alias, seen.get(role, []))]  # They are only compared, never shown.
        if role == OUTCOME and workspace and name == workspace.description.target:
            before = [*before, *map(alias, workspace.description.negative)]
        new = [value for value in sides["negative"] if alias(value) not in before]
        lacks_favourable = bool(new) and not (night.rows[role] == SIDES[1]).any()
        # Nothing is usual yet in a first file, but several values should include the named one.
        is_odd = role == DECISION and not before and len(new) > 1
        if lacks_favourable and (
            is_odd or _usual_favourable(history, night.rows[role], role) >= _SURELY_SOME
        ):
            raise InputError(
                f"The favourable {role} is {listing(sides['positive'])}, but {name!r} has only "
                f"{listing(sides['negative'], 12)}. Name every favourable value in "
                f"--{'outcome-' * (role == OUTCOME)}positive, or correct the file."
            )
        if new and (before or lacks_favourable):
            night.warnings.append(
                f"{name!r} has the new value {listing(new)}, which counts as unfavourable: only "
                f"{listing(sides['positive'])} is favourable."
            )
        seen[role] = sorted({*before, *map(alias, new)})


def _usual_favourable(history: History, values: pd.Series, role: str) -> float:
    """How many of these values would be favourable at the rate so far."""
    if not history.tallies:
        return 0
    counts = next(iter(history.tallies.values())).sums[..., ROWS].sum(axis=(0, 1))
    sides = counts.sum(axis=0) if role == DECISION else counts[:-1].sum(axis=1)
    return float(values.count() * sides[1] / max(sides.sum(), 1))


def _cut(night: Night, scores: pd.Series, options: Options, cut: dict[str, Any] | None) -> None:
    """Each night's own median would select half of every night, so the first one's is kept."""
    if scores.empty:
        return
    name, is_reversed = options["score"], bool(options.get("lower_is_better"))
    if cut is None:
        people = None if night.read.people is None else night.read.people[scores.index]
        first = Score(name, scores.to_numpy(), options.get("cutoff"), is_reversed, people)
        side = first.side.replace("its median", "the first file's median")
        cut = {"lowest_high": first.lowest_high}
        night.notes |= {"cut": cut, "words": f"Selected: {side}."}
    selected = Score(name, scores.to_numpy(), cut["lowest_high"], is_reversed).selected
    night.rows[DECISION] = pd.Series(SIDES, dtype="str")[selected.astype(int)].set_axis(
        scores.index
    )


def _score(night: Night, file: Path, options: Options, workspace: Workspace) -> None:
    scored = workspace.score(file, {name: options.get(name) for name in LAYOUT})
    night.rows[DECISION] = scored.decisions.astype("str")
    night.features, night.version = scored.features.loc[night.rows.index], scored.version
    night.warnings += [each for each in scored.warnings if each not in night.warnings]
    table = f"the table that version {scored.version} was trained on"
    night.reference = {"name": table, "profile": scored.profile}
    night.notes["words"] = "The decisions are the champion's."


def check_columns(raw: RawTable, options: Options, given: Mapping[str, Any]) -> list[str]:
    """Refuse a file without a column that it needs, and return warnings.

    With ids, groups and outcomes can come later.
    """
    raw.require([given[name] for name in ("id", "split_by") if name in given])
    named = [*given.get("sensitive", ()), *filter(None, [given.get("outcome")])]
    if has_ids(raw, options):
        return [
            f"The file has no column {name!r}, so its values must come later."
            + suggestion(name, raw.others(named))
            for name in named
            if name not in raw
        ]
    needs_outcome = options.get("constraint", "demographic_parity") != "demographic_parity"
    roles = ["decision", "score", *["outcome"] * needs_outcome]
    raw.require([*filter(None, map(options.get, roles)), *options["sensitive"], *named])
    if "id" not in options:
        return []
    return [
        f"The file has no column {options['id']!r}, so no late value can join its rows, and an "
        "overlap with other files may count twice."
    ]
