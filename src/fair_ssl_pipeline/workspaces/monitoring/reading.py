"""Read one file for the monitor, in the labels and the spellings of the files before it."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.history import MonitorHistory
from fair_ssl_pipeline.auditing.monitoring.tally import ROWS
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import SIDES, DecisionDescription
from fair_ssl_pipeline.data.reader.decisions import read_decisions
from fair_ssl_pipeline.data.reader.labels import as_text, per_distinct
from fair_ssl_pipeline.data.reader.raw_table import UNNAMED, RawTable
from fair_ssl_pipeline.data.spellings import (
    ALIAS,
    alias,
    column_key,
    lookalikes,
    normalize_value,
    same_answers,
)
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.errors import DataWarning, InputError, listing, suggestion
from fair_ssl_pipeline.workspaces.monitoring.ledger import (
    DECISION,
    GROUP,
    ID,
    OUTCOME,
    PERSON,
    WEIGHT,
)
from fair_ssl_pipeline.workspaces.monitoring.options import LAYOUT, REQUIREMENT, Options, Workspace

_CHAMPIONS = "(the champion's decision)"  # a column that no file has
_SURELY_SOME = 10  # where so many are usual, none at all is no chance
_NOT_THE_READERS = (*REQUIREMENT, "cutoff", "lower_is_better", "labels")


@dataclass
class FileBatch:
    """A file's rows, in the ledger's columns. A decision is blank where the file has none."""

    rows: pd.DataFrame
    read: Dataset[DecisionDescription]
    raw: RawTable
    features: pd.DataFrame | None
    warnings: list[DataWarning]
    notes: dict[str, Any] = field(default_factory=dict)  # for the state to keep
    reference: dict[str, Any] | None = None  # for drift, in place of the first batch
    version: str | None = None  # of the champion that decided


def read_file(
    file: Path, options: Options, history: MonitorHistory
) -> tuple[Dataset[DecisionDescription], RawTable]:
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


def batch_of(
    file: Path,
    read: Dataset[DecisionDescription],
    raw: RawTable,
    options: Options,
    history: MonitorHistory,
    workspace: Workspace | None,
) -> FileBatch:
    """Take the decisions, or cut the scores, or have the champion decide."""
    given = read.description
    blank = pd.Series(index=read.table.index, dtype="str")
    columns = {
        ID: read.column(given.id),
        PERSON: read.column(given.split_by),
        DECISION: None if given.has_scores else read.table[given.target],
        OUTCOME: read.column(given.outcome),
    }
    rows = pd.DataFrame({name: blank if each is None else each for name, each in columns.items()})
    rows[WEIGHT] = 1.0 if read.weight is None else read.weight
    night = FileBatch(rows, read, raw, _features(read, raw, history), list(read.problems))
    _add_groups(night, history)
    _check_words(night, history, workspace)
    if given.has_scores:
        _cut(night, read.table[given.target].dropna(), options, history.source.get("cut"))
    elif target := options.get("decision"):
        sides = given.words.get(given.target)
        chosen = f"Selected: {target} is {listing(sides['positive'])}." if sides else ""
        night.notes["words"] = chosen or f"Each value of {target} is judged."
    elif workspace:
        may_be_late = has_ids(raw, options) and _has_values(rows)
        if workspace.has_features(raw) or not may_be_late:
            _score(night, file, options, workspace)
    return night


def _features(
    read: Dataset[DecisionDescription], raw: RawTable, history: MonitorHistory
) -> pd.DataFrame | None:
    """The reference's features, also one that the reader left out as emptied or constant."""
    if history.reference is None:
        return read.X if read.description.features else None
    usable = {column_key(name): name for name in read.description.features}
    features = pd.DataFrame(index=read.table.index)
    for each in history.reference["profile"]["columns"]:
        name = each["name"]
        if column_key(name) in usable:
            features[name] = read.table[usable[column_key(name)]]
        elif name in raw:
            text = as_text(raw.column(name))
            features[name] = (
                pd.to_numeric(text, errors="coerce") if "edges" in each["bands"] else text
            )
    return features if features.shape[1] else None


def _has_values(rows: pd.DataFrame) -> bool:
    return bool(rows.filter(regex=f"^({OUTCOME}$|{GROUP})").notna().any(axis=None))


def _add_groups(night: FileBatch, history: MonitorHistory) -> None:
    """Spell each column, and each of its groups, as the earlier nights did."""
    names = {column_key(name): name for name in (history.coding.columns if history.coding else ())}
    for given, column in night.read.s.items():
        name = names.get(column_key(given), given)
        known = history.tallies[name].groups if name in history.tallies else []
        known = [group for group in known if not ALIAS.fullmatch(group)]
        values = sorted(column.dropna().unique())
        spelled = {normalize_value(group): group for group in known}
        for first, others in same_answers({*known, *values}, known, night.read.rare).items():
            spelled = dict.fromkeys(map(normalize_value, others), first) | spelled
        respelled = {value: spelled.get(normalize_value(value), value) for value in values}
        night.rows[GROUP + name] = column.map(respelled).astype("str")
        new = set(respelled.values()) - set(known)
        night.warnings += [
            DataWarning(
                f"{name!r} has the new group {listing(set(pair) & new)}. If it is "
                f"{listing(set(pair) - new)}, join them from now on with --merge.",
                code="new_group",
            )
            for pair in (lookalikes({*known, *new}) if new else ())
            if len(set(pair) & new) == 1
        ]


def _check_words(night: FileBatch, history: MonitorHistory, workspace: Workspace | None) -> None:
    """A respelt favourable value would count as a refusal, and so hide any gap."""
    seen = night.notes["unfavourable"] = dict(history.source.get("unfavourable", {}))
    for name, sides in night.read.description.words.items():
        role = OUTCOME if name == night.read.description.outcome else DECISION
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
                DataWarning(
                    f"{name!r} has the new value {listing(new)}, which counts as unfavourable: "
                    f"only {listing(sides['positive'])} is favourable.",
                    code="new_unfavourable_value",
                )
            )
        seen[role] = sorted({*before, *map(alias, new)})


def _usual_favourable(history: MonitorHistory, values: pd.Series, role: str) -> float:
    """How many of these values would be favourable at the rate so far."""
    if not history.tallies:
        return 0
    counts = next(iter(history.tallies.values())).sums[..., ROWS].sum(axis=(0, 1))
    sides = counts.sum(axis=0) if role == DECISION else counts[:-1].sum(axis=1)
    return float(values.count() * sides[1] / max(sides.sum(), 1))


def _cut(night: FileBatch, scores: pd.Series, options: Options, cut: dict[str, Any] | None) -> None:
    """Each night's own median would select half of every night, so the first one's is kept."""
    if scores.empty:
        return
    name, is_reversed = options["score"], bool(options.get("lower_is_better"))
    if cut is None:
        people = night.read.column(night.read.description.person)
        people = None if people is None else people[scores.index]
        first = ThresholdedScore(
            name, scores.to_numpy(), options.get("cutoff"), is_reversed, people
        )
        side = first.side.replace("its median", "the first file's median")
        cut = {"lowest_high": first.lowest_high}
        night.notes |= {"cut": cut, "words": f"Selected: {side}."}
    selected = ThresholdedScore(name, scores.to_numpy(), cut["lowest_high"], is_reversed).selected
    night.rows[DECISION] = pd.Series(SIDES, dtype="str")[selected.astype(int)].set_axis(
        scores.index
    )


def _score(night: FileBatch, file: Path, options: Options, workspace: Workspace) -> None:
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


# Know a file again without keeping a row of it: renamed, sorted, or saved in another format.


_FEWEST = 20  # rows; fewer can be the same as another night's by chance
_DATE = r"^(\d{1,4})[-/.](\d{1,2})[-/.](\d{2,4})(?:[ T].*)?$"


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """A hash of each row, whole and without the columns that may be filled in later."""

    whole: np.ndarray
    early: np.ndarray

    @classmethod
    def of(cls, raw: RawTable, late: Collection[str]) -> Self:
        """Hash a file's cells. The order of its columns does not count."""
        late = set(map(column_key, late))
        whole, early = np.zeros((2, len(raw.cells)), dtype=np.uint64)
        for name, cells in raw.cells.items():
            if not str(name).startswith(UNNAMED):
                text = per_distinct(as_text(cells), _plain).fillna("")
                hashed = pd.util.hash_array((f"{column_key(name)}=" + text).to_numpy(dtype=object))
                whole += hashed
                early += hashed * np.uint64(column_key(name) not in late)
        return cls(whole, early)

    @property
    def digest(self) -> str:
        """Stands for the file.

        Two nights of few kinds of row often have the same counts, so there the order counts too.
        """
        return _digest(np.sort(self.whole) if _tells_apart(self.whole) else self.whole)

    @property
    def mark(self) -> dict[str, Any]:
        """What `rows_after` needs of this file."""
        by = "early" if _tells_apart(self.early) else "whole"
        return {"rows": len(self.whole), "by": by, "digest": _digest(getattr(self, by))}

    def rows_after(self, mark: dict[str, Any] | None) -> np.ndarray:
        """Mask the rows that are new, if this file is an earlier one with rows added at one end."""
        is_new = np.ones(len(self.whole), dtype=bool)
        if mark and _FEWEST <= mark["rows"] <= len(is_new):
            for old in (slice(mark["rows"]), slice(-mark["rows"], None)):
                if _digest(getattr(self, mark["by"])[old]) == mark["digest"]:
                    is_new[old] = False
                    break
        return is_new


def _plain(text: pd.Series) -> pd.Series:
    """Cells in a form that saving them again does not change."""
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce").astype(float)
    # Formats differ in the last digits of a fraction, and in the order of a date's parts.
    numbers = numbers.where(numbers % 1 == 0, numbers.clip(-1e30, 1e30).astype(np.float32))
    if (is_date := text.str.match(_DATE)).any():
        numbers[is_date] = (text[is_date].str.extract(_DATE).astype(float) ** 2).sum(axis=1)
    return numbers.astype("str").fillna(text.str.lower())


def _tells_apart(hashes: np.ndarray) -> bool:
    return len(pd.unique(hashes)) >= max(_FEWEST, len(hashes) / 2)


def _digest(hashes: np.ndarray) -> str:
    return hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()[:32]
