"""Read one file for the monitor, in the labels and the spellings of the files before it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring.history import MonitorHistory
from fair_ssl_pipeline.auditing.monitoring.tally import ROWS
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import SIDES, DecisionDescription
from fair_ssl_pipeline.data.embedding.cache import IN_WORKSPACE
from fair_ssl_pipeline.data.embedding.columns import Storage
from fair_ssl_pipeline.data.rare import redacted
from fair_ssl_pipeline.data.reader import formats
from fair_ssl_pipeline.data.reader.decisions import read_decisions
from fair_ssl_pipeline.data.reader.labels import as_text
from fair_ssl_pipeline.data.reader.raw_table import RawTable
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
from fair_ssl_pipeline.startup import quick_imports
from fair_ssl_pipeline.workspaces.monitoring.ledger import (
    DECISION,
    GROUP,
    ID,
    OUTCOME,
    PERSON,
    WEIGHT,
    late_columns,
)
from fair_ssl_pipeline.workspaces.monitoring.options import LAYOUT, REQUIREMENT, Options, Workspace

if TYPE_CHECKING:
    from fair_ssl_pipeline.serving.model import SavedModel

_CHAMPIONS = "(the champion's decision)"  # a column that no file has
_SURELY_SOME = 10  # where so many are expected, none at all is no chance
_MANY = 30
_NOT_THE_READERS = (*REQUIREMENT, "cutoff", "lower_is_better", "labels", "performance_margin")


class FileBatch:
    """A file's `rows`, in the ledger's columns. A decision is blank where the file has none.

    Reading takes two steps, so that a file that was counted before is known by its `raw` cells
    before `complete` can refuse it or load a model.
    """

    def __init__(
        self, file: Path, options: Options, given: Mapping[str, Any], history: MonitorHistory
    ) -> None:
        self.file, self.options, self._history = file, dict(options), history
        self.read, self.raw = _read(file, options, history)
        self.has_ids = "id" in options and options["id"] in self.raw
        self.warnings: list[DataWarning] = []
        self.notes: dict[str, Any] = {}  # for the state to keep
        self.reference: dict[str, Any] | None = None  # for drift, in place of the first batch
        self.version: str | None = None  # of the champion that decided
        self._check_columns(given)
        if "weight" in options and "weight" not in given:
            self._settle_weight()
        self.warnings += self.read.problems
        self.rows = _ledger_rows(self.read)
        self.features = _features(self.read, self.raw, history)
        self.is_past = np.zeros(len(self.rows), dtype=bool)  # The champion may have trained on it.
        self.expected: dict[str, list[float]] | None = None  # the errors of the champion's audit

    def complete(self, workspace: Workspace | None) -> None:
        """Add the groups. Take the decisions, or cut the scores, or have the champion decide."""
        described = self.read.description
        self._add_groups()
        self._check_unfavourable(workspace)
        if described.has_scores:
            self._cut(self.read.table[described.target].dropna())
        elif target := self.options.get("decision"):
            sides = described.words.get(described.target)
            chosen = f"Selected: {target} is {listing(sides['positive'])}." if sides else ""
            self.notes["words"] = chosen or f"Each value of {target} is judged."
        elif workspace:
            values = self.rows[late_columns(self.rows)]
            may_be_late = self.has_ids and values.notna().any(axis=None)
            if not (may_be_late and self.lacking(workspace)):
                self._ask_champion(workspace)
        if not self.options.get("decision"):
            self._check_both_sides()
        self.warnings = [redacted(each, self.read.rare) for each in self.warnings]

    def lacking(self, workspace: Workspace | None) -> list[str]:
        """The columns that a file needs to bring decisions, and that this one lacks."""
        needed = _named(self.options, "decision", "score")
        if not needed and workspace and self.version is None:
            needed = list(workspace.description.features)
        return [name for name in needed if name not in self.raw]

    def warn(self, message: str, *, code: str) -> None:
        """Add a warning."""
        self.warnings.append(DataWarning(message, code=code))

    def _check_columns(self, given: Mapping[str, Any]) -> None:
        """Refuse a file without a column that it needs. With ids, groups and outcomes can wait."""
        raw, options = self.raw, self.options
        raw.require(_named(given, "id", "split_by"))
        named = [*given.get("sensitive", ()), *_named(given, "outcome")]
        if self.has_ids:
            for name in (name for name in named if name not in raw):
                self.warn(
                    f"The file has no column {name!r}, so its values must come later."
                    + suggestion(name, raw.others(named)),
                    code="values_come_later",
                )
            return
        needed = _named(options, "decision", "score")
        if Requirement(options.get("constraint", Requirement.constraint)).needs_outcome:
            needed += _named(options, "outcome")
        raw.require([*needed, *options["sensitive"], *named])
        if "id" in options:
            self.warn(
                f"The file has no column {options['id']!r}, so no late value can join its rows, "
                "and an overlap with other files may count twice.",
                code="file_without_ids",
            )

    def _settle_weight(self) -> None:
        """A workspace's weight counts if the first file has it: a survey's may not be there."""
        coding, name = self._history.coding, self.options["weight"]
        if coding.is_weighted if coding else name in self.raw:
            return
        del self.options["weight"]
        if not coding:
            self.warn(
                f"The file has no weight {name!r}, so this monitor uses none.", code="no_weight"
            )

    def _add_groups(self) -> None:
        """Spell each column, and each of its groups, as the earlier batches did."""
        tallies, coding = self._history.tallies, self._history.coding
        names = {column_key(name): name for name in (coding.columns if coding else ())}
        for given, column in self.read.s.items():
            name = names.get(column_key(given), given)
            known = tallies[name].groups if name in tallies else []
            known = [group for group in known if not ALIAS.fullmatch(group)]
            values = sorted(column.dropna().unique())
            spelled = {normalize_value(group): group for group in known}
            for first, others in same_answers({*known, *values}, known, self.read.rare).items():
                spelled = dict.fromkeys(map(normalize_value, others), first) | spelled
            respelled = {value: spelled.get(normalize_value(value), value) for value in values}
            self.rows[GROUP + name] = column.map(respelled).astype("str")
            new = set(respelled.values()) - set(known)
            for pair in map(set, lookalikes({*known, *new}) if new else ()):
                if len(pair & new) == 1:
                    self.warn(
                        f"{name!r} has the new group {listing(pair & new)}. If it is "
                        f"{listing(pair - new)}, join them from now on with --merge.",
                        code="new_group",
                    )

    def _check_unfavourable(self, workspace: Workspace | None) -> None:
        """A respelt favourable value would count as a refusal, and so hide any gap."""
        seen = self.notes["unfavourable"] = dict(self._history.source.get("unfavourable", {}))
        for name, sides in self.read.description.words.items():
            role = OUTCOME if name == self.read.description.outcome else DECISION
            before = [*map(alias, seen.get(role, []))]  # They are only compared, never shown.
            if role == OUTCOME and workspace and name == workspace.description.target:
                before += map(alias, workspace.description.negative)
            new = [value for value in sides["negative"] if alias(value) not in before]
            lacks_favourable = bool(new) and not (self.rows[role] == SIDES[1]).any()
            # A first file has no rate to go by, but several values should include the named one.
            is_odd = role == DECISION and not before and len(new) > 1
            if lacks_favourable and (is_odd or self._expected_favourable(role) >= _SURELY_SOME):
                flag = "--outcome-positive" if role == OUTCOME else "--positive"
                raise InputError(
                    f"The favourable {role} is {listing(sides['positive'])}, but {name!r} has only "
                    f"{listing(sides['negative'], 12)}. Name every favourable value in {flag}, or "
                    "correct the file.",
                    code="favourable_value_absent",
                )
            if new and (before or lacks_favourable):
                self.warn(
                    f"{name!r} has the new value {listing(new)}, which counts as unfavourable: "
                    f"only {listing(sides['positive'])} is favourable.",
                    code="new_unfavourable_value",
                )
            seen[role] = sorted({*before, *map(alias, new)})

    def _check_both_sides(self) -> None:
        """Scores or features in another unit put everyone on one side, where there is no gap."""
        decided, favourable = self.rows[DECISION].dropna(), self._expected_favourable(DECISION)
        is_expected = self._history.tallies and min(favourable, len(decided) - favourable) >= _MANY
        if is_expected and decided.nunique() == 1 and decided.iloc[0] in SIDES:
            raise InputError(
                f"All {len(decided):,} rows would get one decision, unlike the batches before. "
                "Nothing was counted. Check the file's units, and give it again.",
                code="one_sided_batch",
            )

    def _expected_favourable(self, role: str) -> float:
        """How many of the file's decisions, or outcomes, would be favourable at the rate so far."""
        if not self._history.tallies:
            return 0
        counts = next(iter(self._history.tallies.values())).sums[..., ROWS].sum(axis=(0, 1))
        sides = counts.sum(axis=0) if role == DECISION else counts[:-1].sum(axis=1)
        return float(self.rows[role].count() * sides[1] / max(sides.sum(), 1))

    def _cut(self, scores: pd.Series) -> None:
        """Each file's own median would select half of every file, so the first one's is kept."""
        if scores.empty:
            return
        name, is_reversed = self.options["score"], bool(self.options.get("lower_is_better"))
        values, cut = scores.to_numpy(), self._history.source.get("cut")
        if cut is None:
            people = self.read.column(self.read.description.person)
            people = None if people is None else people[scores.index]
            first = ThresholdedScore(name, values, self.options.get("cutoff"), is_reversed, people)
            side = first.side.replace("its median", "the first file's median")
            cut = {"lowest_high": first.lowest_high}
            words = f"Selected: {side}."
            if first.cutoff is None:
                words += " No other cutoff is watched; name the one in use in --cutoff."
            self.notes |= {"cut": cut, "words": words}
        selected = ThresholdedScore(name, values, cut["lowest_high"], is_reversed).selected
        self.rows[DECISION] = _sides(pd.Series(selected, scores.index))

    def _ask_champion(self, workspace: Workspace) -> None:
        """Have the champion decide, as the `predict` pipeline would."""
        with quick_imports():
            from fair_ssl_pipeline.workspaces.opening import open_store

        with open_store(workspace.root, lock=False) as store:
            version = store.registry.require("champion")
            model = store.registry.load(version)
        layout = workspace.description.model_dump(include=set(LAYOUT), exclude_none=True)
        layout |= {name: self.options[name] for name in LAYOUT if name in self.options}
        read = model.decider.read(self.file, **layout)
        described = read.description
        # Scoring drops the row numbers, and keeps the totals that a file of decisions loses.
        raw = formats.load_file(
            self.file,
            model.decider.inputs,
            described.encoding,
            described.sheet,
            sheet_is_optional=True,
            to_score=True,
        )
        storage = Storage(self.file.parent, workspace.root / IN_WORKSPACE)
        decisions = model.decider.decide(read.table, storage)["decision"].set_axis(raw.cells.index)
        self.rows[DECISION] = (
            decisions.astype("str")
            if described.classes
            else _sides(decisions == described.favourable)
        )
        features = read.X_to_profile.set_axis(raw.cells.index)
        self.features, self.version = features.loc[self.rows.index], str(version.version)
        self.warnings += [each for each in read.problems if each not in raw.notes]
        table = f"the table that version {self.version} was trained on"
        self.reference = {"name": table, "profile": model.profile}
        self.notes["words"] = "The decisions are the champion's."
        self._hold_against_past(model, read.table.set_axis(raw.cells.index), workspace.root)

    def _hold_against_past(self, model: "SavedModel", table: pd.DataFrame, root: Path) -> None:
        """A rule is fair on its training rows by design, so they would hide a gap in new ones."""
        from fair_ssl_pipeline.workspaces.monitoring import champion

        if (past := champion.past_table(root)) is None:
            self.warn(
                "The ingested table is gone, so rows that the champion trained on would count too.",
                code="training_rows_unknown",
            )
            return
        self.is_past = champion.in_table(table.loc[self.rows.index], past)
        self.rows[DECISION] = self.rows[DECISION].mask(self.is_past)
        if past.description.classes:
            return
        # Once for each version: later tables hold the very outcomes that are watched.
        audits = self.notes["audits"] = dict(self._history.source.get("audits", {}))
        if self.version not in audits:
            audits[self.version] = champion.audited_errors(model, past, root)
        self.expected = audits[self.version]


def _named(options: Mapping[str, Any], *roles: str) -> list[str]:
    """The columns that the options name for these roles."""
    return [options[role] for role in roles if options.get(role)]


def _read(
    file: Path, options: Options, history: MonitorHistory
) -> tuple[Dataset[DecisionDescription], RawTable]:
    """Read whichever of the named columns the file has."""
    target = options.get("decision") or options.get("score") or _CHAMPIONS
    asked = {name: value for name, value in options.items() if name not in _NOT_THE_READERS}
    if labels := (history.coding.classes if history.coding else options.get("labels")):
        asked["order"] = labels  # so that a file need not show every class
    if target == _CHAMPIONS:
        asked |= {"decision": target, "positive": SIDES[1:], "with_features": False}
    others = _named(options, "outcome", "id", "split_by", "weight")
    optional = [target, *others, *options["sensitive"]]
    return read_decisions(file, optional=optional, is_batch=True, **asked)


def _ledger_rows(read: Dataset[DecisionDescription]) -> pd.DataFrame:
    described, blank = read.description, pd.Series(index=read.table.index, dtype="str")
    columns = {
        ID: read.column(described.id),
        PERSON: read.column(described.split_by),
        DECISION: None if described.has_scores else read.table[described.target],
        OUTCOME: read.column(described.outcome),
    }
    rows = pd.DataFrame({name: blank if each is None else each for name, each in columns.items()})
    return rows.assign(**{WEIGHT: 1.0 if read.weight is None else read.weight})


def _sides(is_selected: pd.Series) -> pd.Series:
    return is_selected.map({False: SIDES[0], True: SIDES[1]}).astype("str")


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
