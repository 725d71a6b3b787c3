"""Work out a table's full description from the file and the few things only its user knows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.doubt import Doubt
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader import formats, privacy, roles
from fair_ssl_pipeline.data.reader.arrays import each_column
from fair_ssl_pipeline.data.reader.columns import ColumnReader
from fair_ssl_pipeline.data.reader.counted import with_counts
from fair_ssl_pipeline.data.reader.doubts import is_stated, undecided_values
from fair_ssl_pipeline.data.reader.hints import hints, table_doubts
from fair_ssl_pipeline.data.reader.incumbent import approvals_shown
from fair_ssl_pipeline.data.reader.inference import (
    guess_stored_kind,
    is_past,
    lossy_codes,
    why_unusable,
)
from fair_ssl_pipeline.data.reader.labels import MISSING_WORDS, as_text, implied_blanks, read_labels
from fair_ssl_pipeline.data.reader.privacy import rare_cells
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.reader.reading import ingest
from fair_ssl_pipeline.data.reader.roles import name_groups
from fair_ssl_pipeline.data.spellings import (
    EMBEDDED,
    Kind,
    column_key,
    normalize_value,
    same_answers,
    tidy,
)
from fair_ssl_pipeline.errors import (
    DataWarning,
    InputError,
    Problem,
    as_one,
    listing,
    suggestion,
)

_T = TypeVar("_T")
_Description = TypeVar("_Description", bound=TableDescription)
Merge = dict[str, list[str]]


@dataclass(frozen=True)
class Draft:
    """A loaded file, the `fields` of its description so far, and its columns that have no role."""

    raw: RawTable
    fields: dict[str, Any]
    spare: list[str]
    known: dict[str, list[str]]  # by column, the values that the user has said are no blanks

    @cached_property
    def people(self) -> np.ndarray | None:
        """A code for the person behind each row, if anyone has several."""
        return self.raw.people(self.fields["split_by"] or self.fields["id"])

    def rare(self, *names: str) -> list[str]:
        """Return the values of these columns that fewer than five people hold."""
        return rare_cells(self.raw, names, self.people)

    def answers(self, name: str, listed: Sequence[str] = ()) -> tuple[list[str], Merge]:
        """Return a column's distinct values, and the other spellings that were joined to them.

        A value that the user has `listed` keeps its spelling, and is no word for a blank.
        """
        if name not in self.raw:
            return [], {}
        listed = [*listed, *self.known.get(name, [])]
        words = [value for value in listed if normalize_value(value) in MISSING_WORDS]
        unknown = [self.raw.labelled(name, v) for v in self.fields["unknown"].get(name, [])]
        labels = read_labels(self.raw.column(name), words, unknown)[0]
        values = sorted(labels.unique().dropna())
        if merge := same_answers(values, listed):
            merge = same_answers(values, listed, self.rare(name))
        joined = set(chain(*merge.values()))
        return [value for value in values if value not in joined], merge

    def blank_implied(self, name: str, listed: Sequence[str]) -> None:
        """List under `unknown` a column of outcomes' -1 or "None", where the rest shows it is."""
        unknown = self.fields["unknown"]
        stated = [*listed, *self.known.get(name, [])]
        if blanks := implied_blanks(self.answers(name, listed)[0], stated):
            unknown[name] = [*unknown.get(name, []), *blanks]

    def join(self, name: str, merge: Merge) -> None:
        """Add a column's joined spellings to the description, before those of the groups."""
        if merge:
            self.fields["merge"] = {name: merge, **self.fields["merge"]}

    def unstated(self, warnings: Iterable[DataWarning]) -> list[DataWarning]:
        """Leave out the doubts about values that the user has listed, either way."""
        return [w for w in warnings if not is_stated(w, self.known, self.fields["unknown"])]

    def kinds(self) -> dict[str, Kind]:
        """Guess the type of each spare column. One that cannot be read is left out."""

        def guess(name: str) -> Kind | None:
            with suppress(InputError):
                return guess_stored_kind(self.raw, name, self.fields["unknown"].get(name, []))
            return None

        kinds = zip(self.spare, each_column(guess, self.spare, len(self.raw.cells)), strict=True)
        return {name: kind for name, kind in kinds if kind}


def describe(path: Path, **options: Any) -> tuple[Dataset, TableDescription]:
    """Return the ingested file, and the settings to write for it, which name no rare value.

    There are no decisions to judge yet, so each doubt gets its safer reading.
    """
    ingested, settings, raw = _describe(path, **options)
    features = ingested.description.features
    safer = [
        each
        for each in ingested.problems
        if isinstance(each, Doubt) and each.is_safer and each.other.column not in features
    ]
    if not safer:
        return ingested, settings
    said, stated = [], set[str]()
    for doubt in safer:
        if doubt.other.column is None and doubt.other.option in stated:
            continue  # A table has one weight, and one column of people.
        stated.add(doubt.other.option)
        options = doubt.other.added_to(options)
        said.append(
            DataWarning(
                "{seen} The settings assume that {safer} ({chosen}), which is the safer reading. "
                "If {other}, start again with {change}.",
                stored="{seen} The settings assume that {safer}.",
                code=doubt.code,
                seen=doubt.seen,
                safer=doubt.other.meaning,
                chosen=doubt.other.flags,
                other=doubt.taken.meaning,
                change=doubt.taken.flags,
            )
        )
    ingested, settings, _ = _describe(path, **options, raw=raw)
    return ingested.warned(said), settings


def _describe(
    path: Path,
    *,
    target: str,
    sensitive: Sequence[str],
    positive: Sequence[str] = (),
    classes: bool = False,
    order: Sequence[str] = (),
    incumbent: str | None = None,
    incumbent_cutoff: Sequence[str] = (),
    time: str | None = None,
    text: Sequence[str] = (),
    image: Sequence[str] = (),
    **reading: Any,
) -> tuple[Dataset, TableDescription, RawTable]:
    """Take each guess as it comes. `reading` is what `start_draft` takes."""
    target = tidy(target)
    incumbent, time = (name and tidy(name) for name in (incumbent, time))
    history = list(filter(None, [incumbent, time]))
    embedded = dict.fromkeys(map(tidy, text), "text") | dict.fromkeys(map(tidy, image), "image")
    named = [*history, *embedded]
    found = start_draft(path, [target], named, [target], sensitive=sensitive, **reading)
    fields = {"target": target, "incumbent": incumbent, "time": time}
    fields |= _outcomes(found, target, positive, classes or bool(order), order)
    if incumbent is not None:
        fields |= _cutoff(found, incumbent, incumbent_cutoff, target)
    # `ingest` reports each column that is left out here, with the reason.
    if not (kinds := found.kinds() | embedded):
        raise InputError("The table has no column left to be a feature.", code="no_features")
    draft = TableDescription.parse(found.fields | fields | {"features": kinds})
    description, reasons = keep_usable(found.raw, draft)
    if not description.features:
        raise as_one([InputError("No column can be a feature.", code="no_features"), *reasons[:5]])
    ingested = ingest(found.raw, description, "leave out")
    table, settled = ingested.table, ingested.description
    values = settled.negative or ([] if settled.order else settled.classes)
    known = found.known.get(target, ())
    said = [
        *ingested.problems,
        *hints(found.raw, table, settled, description.features),
        *undecided_values(target, values, known, are_classes=bool(settled.classes)),
        *table_doubts(found.raw, table, settled, found.fields.get("decimal"), "weight"),
    ]
    ingested = replace(ingested, problems=[], warnings=[]).warned(found.unstated(said))
    rare = {name: found.rare(name) for name in privacy.answer_columns(description)}
    typed = [*description.positive, *order, *incumbent_cutoff]
    typed += chain.from_iterable(values for _, values in reading.get("merge", ()))
    return ingested, privacy.with_aliases(ingested.description, rare, typed), found.raw


def start_draft(
    path: Path,
    labels: Sequence[str],
    amounts: Sequence[str] = (),
    optional: Collection[str] = (),
    *,
    raw: RawTable | None = None,
    is_batch: bool = False,
    sensitive: Sequence[str] = (),
    id: str | None = None,
    split_by: str | None = None,
    drop: Sequence[str] = (),
    unknown: Sequence[str] = (),
    known: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str = "utf-8",
    weight: str | None = None,
    count: str | None = None,
    selected_count: str | None = None,
    probabilities: Mapping[str, Sequence[str]] | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    merge: Sequence[tuple[str, Sequence[str]]] = (),
    where: Mapping[str, Sequence[str]] | None = None,
    **settings: Any,
) -> Draft:
    """Load a file that has the caller's own `labels` and `amounts`, but for the `optional` ones.

    An entry of `unknown` or `known` is VALUE or COL=VALUE. `probabilities` lists the columns of
    each sensitive column, which it makes sensitive if `sensitive` does not. Each entry of `merge`
    is a sensitive column and groups to join under the first. `settings` are further fields.
    `raw` is the file, if an earlier reading has loaded it.
    A file that `is_batch` need not show the values that these name, nor a column to `drop`.
    """
    sensitive = list(dict.fromkeys(map(tidy, sensitive)))
    estimated = _respelled(probabilities or {}, sensitive)
    sensitive = list(dict.fromkeys([*sensitive, *estimated]))
    shares = [*filter(None, [weight]), *chain(*estimated.values())]
    stated = [name for name in sensitive if name not in estimated]
    named = [*labels, *stated, *filter(None, [id, split_by]), *shares, *amounts, *drop]
    named += filter(None, [count, selected_count])

    raw = raw or formats.load_file(path, named, encoding, sheet).where(where or {})
    raw = raw.limited_to(settings.get("rows"))
    if id and not is_batch and column_key(id) in map(column_key, drop):
        id = None
    may_lack = set(map(column_key, [*optional, *(drop if is_batch else ())]))
    raw.require([name for name in named if column_key(name) not in may_lack])
    if count is not None:
        raw = with_counts(raw, count, selected_count, settings.get("decimal"))
        settings["count"] = count
    spare = raw.others([*named, *sensitive])
    present = [name for name in (*labels, *sensitive) if name in raw]
    others = [name for name in (*spare, *shares, *amounts) if name in raw]
    place = partial(_place_values, raw, present, others, [*named, *sensitive], is_batch)
    values = place("--known", known)
    fields = {
        "declined": "blank",
        "bounds": "ends",
        **settings,
        "path": str(path),
        "sheet": raw.sheet,
        "encoding": encoding,
        "sensitive": sensitive,
        "id": id,
        "split_by": split_by,
        "drop": drop,
        "unknown": place("--unknown", unknown),
        "weight": weight,
        "bands": _respelled(bands or {}, sensitive),
        "merge": {},
    }
    spellings = fields["spellings"] = dict(fields.get("spellings", {}))
    for name in filter(values.__contains__, sensitive):
        spellings[name] = [*spellings.get(name, []), *values[name]]
    found = Draft(raw, fields, spare, values)
    groups = _groups(found, merge, is_batch)
    fields["probabilities"] = {
        name: name_groups(columns, groups.get(name, [])) for name, columns in estimated.items()
    }
    return found


def keep_usable(raw: RawTable, draft: _Description) -> tuple[_Description, list[Problem]]:
    """Leave out the features that cannot be read or would teach nothing, and say why."""
    codes, typos, past = [], [], []
    for name, kind in draft.features.items():
        if kind in EMBEDDED:
            continue
        if kind == "category":
            if lossy_codes(raw.column(name)):
                codes.append(name)
            continue
        readings = raw.quantities(name, kind, draft.unknown.get(name, []))
        if len(readings.unreadable):
            typos.append(name)
        if kind == "date" and is_past(readings):
            past.append(name)
    trial = draft.model_copy(update={"codes": codes, "typos": typos, "past_dates": past})
    reader = ColumnReader(raw, trial, draft.features)

    def problem(name: str) -> Problem | None:
        if draft.features[name] in EMBEDDED:  # The user has named it.
            return None
        try:
            return why_unusable(reader.typed(name)[0], raw.counts)
        except InputError as fault:
            return fault

    found = each_column(problem, draft.features, len(raw.cells))
    problems = dict(zip(draft.features, found, strict=True))
    features = {name: kind for name, kind in draft.features.items() if not problems[name]}
    kept = {
        "features": features,
        "codes": [name for name in codes if name in features],
        "past_dates": [name for name in past if name in features],
        "typos": [*draft.typos, *(name for name in typos if name in features)],
    }
    return draft.model_copy(update=reader.settings | kept), list(filter(None, problems.values()))


def _groups(
    found: Draft, asked: Sequence[tuple[str, Sequence[str]]], is_batch: bool
) -> dict[str, list[str]]:
    """Join the spellings of each sensitive column, and return its groups."""
    names = [name for name in found.fields["sensitive"] if name not in found.fields["bands"]]
    joins = defaultdict(list)
    for column, values in asked:
        (name,) = _respelled({column: None}, names)
        if name not in names:
            raise InputError(
                "--merge names {column!r}, but can join the groups of {joinable}.",
                code="merge_not_sensitive",
                column=column,
                joinable=names,
            )
        joins[name].append([found.raw.labelled(name, value) for value in values])
    groups = {}
    for name in names:
        groups[name], merge = found.answers(name, list(chain(*joins[name])))
        for first, *others in joins[name]:
            keys = set(map(normalize_value, [first, *others]))
            members = [
                g for g in groups[name] if keys & set(map(normalize_value, [g, *merge.get(g, [])]))
            ]
            spellings = [value for group in members for value in (group, *merge.pop(group, []))]
            for value in [] if is_batch else others:
                if normalize_value(value) not in map(normalize_value, spellings) and (
                    near := suggestion(value, groups[name])
                ):
                    raise InputError(
                        "--merge names {value!r}, which {column!r} lacks.{hint}",
                        code="merge_value_absent",
                        value=value,
                        column=name,
                        hint=near,
                    )
            spelled = {normalize_value(value): value for value in (*others, *spellings)}
            merge[first] = [
                value for key, value in spelled.items() if key != normalize_value(first)
            ]
            groups[name] = [first, *(group for group in groups[name] if group not in members)]
        found.fields["merge"] |= {name: merge} if merge else {}
    return groups


def _respelled(by_column: Mapping[str, _T], names: Sequence[str]) -> dict[str, _T]:
    """Spell each column as `names` do, since flags match whatever their letter case."""
    spelled = {column_key(name): name for name in names}
    return {spelled.get(column_key(name), tidy(name)): value for name, value in by_column.items()}


def _normalized_values(raw: RawTable, name: str) -> set[str]:
    """Return a column's codes and labels, normalized."""
    codes = as_text(pd.Series(raw.stored(name).unique())).dropna()
    return {normalize_value(value) for code in codes for value in (code, raw.labelled(name, code))}


def _place_values(
    raw: RawTable,
    labels: list[str],
    others: list[str],
    named: list[str],
    is_batch: bool,
    flag: str,
    entries: Sequence[str],
) -> dict[str, list[str]]:
    """Return, by column, the values that the entries of `flag` name."""
    spelled = {column_key(name): name for name in (*raw.others([]), *named) if name in raw}
    values_of = cache(partial(_normalized_values, raw))
    placed = defaultdict(list)
    for entry in entries:
        # A value may have "=" in it too, as "<=50K" does.
        pairs = [(entry[:at], entry[at + 1 :]) for at, sign in enumerate(entry) if sign == "="]
        column, value = next((p for p in pairs if column_key(p[0]) in spelled), (None, entry))
        if column is not None:
            columns = [spelled[column_key(column)]]
        else:
            # A number such as 0 can be the code for no answer, and a real amount in other columns.
            columns = labels + (others if any(map(str.isalpha, value)) else [])
        found = [name for name in columns if normalize_value(value) in values_of(name)]
        if not found and not is_batch:
            hint = suggestion(pairs[0][0], spelled.values()) if pairs and column is None else ""
            if not pairs and columns == labels:
                hint = f" For a feature, name its column: {flag} COL={value}."
            raise InputError(
                "{flag} is {entry!r}, which the table does not have.{hint}",
                code="unknown_value_absent",
                flag=flag,
                entry=entry,
                hint=hint,
            )
        for name in found:
            placed[name].append(value)
    return dict(placed)


def _outcomes(
    found: Draft, target: str, positive: Sequence[str], has_classes: bool, order: Sequence[str]
) -> dict[str, Any]:
    """The settings that follow from the values of the target."""
    raw = found.raw
    listed = [raw.labelled(target, value) for value in (*positive, *order)]
    if target not in raw:
        _require_new_name(found, target)
    elif order or not has_classes:
        found.blank_implied(target, listed)
    values, merge = found.answers(target, listed)
    found.join(target, merge)
    if has_classes:
        named = roles.class_outcomes(target, values, listed, merge)
    else:
        named = roles.binary_outcomes(target, values, listed, merge)
    return {**named, "target_optional": target not in raw}


def _require_new_name(found: Draft, target: str) -> None:
    """A misspelt target would leave the outcome among the features."""
    near = suggestion(target.casefold(), map(str.casefold, found.spare))
    if near or found.fields["id"] is None:
        raise InputError(
            "The table has no column {column!r}.{hint}\nIts columns are {columns}.\n"
            "If every outcome is still to be found, give --id, and a --target unlike any of these.",
            code="no_target",
            column=target,
            hint=near,
            columns=listing(found.raw.cells.columns, 30),
        )


def _cutoff(found: Draft, name: str, cutoff: Sequence[str], target: str) -> dict[str, Any]:
    """Tell a score from decisions, and return the settings for either."""
    raw, unknown = found.raw, found.fields["unknown"]
    is_number = guess_stored_kind(raw, name, unknown.get(name, [])) == "number"
    if is_number:
        readings = raw.quantities(name, "number", unknown.get(name, []))
        if readings.under["."].fillna(readings.under[","]).nunique() > 2:
            typos = [name] if len(readings.unreadable) else []
            return {"incumbent_cutoff": _least_score(name, cutoff), "typos": typos}
    words = [raw.labelled(name, word) for word in cutoff]
    values, merge = found.answers(name, words)
    found.join(name, merge)
    if len(values) < 2:
        raise InputError(
            "{column!r} is {held} in every row, so it parts nobody. Give the declined rows a "
            "value, or leave out --incumbent.",
            code="constant_incumbent",
            column=name,
            held=" or ".join([*map(repr, values), "blank"]),
        )
    if (
        is_number
        and words
        and not set(map(normalize_value, words)) <= set(map(normalize_value, values))
    ):
        return {"incumbent_cutoff": _least_score(name, cutoff)}
    if not words and target in raw:
        is_known = read_labels(raw.column(target), (), unknown.get(target, []))[0].notna()
        decisions = read_labels(raw.column(name), values, unknown.get(name, []), merge)[0]
        words = approvals_shown(decisions, is_known)
    if not words:
        raise InputError(
            "{column!r} has the decisions {decisions}. Name the favourable one in "
            "--incumbent-cutoff.",
            code="no_approval_named",
            column=name,
            decisions=listing(values, 12),
        )
    approvals = roles.binary_outcomes(name, values, words, merge, "--incumbent-cutoff")["positive"]
    return {"incumbent_cutoff": approvals}


def _least_score(name: str, cutoff: Sequence[str]) -> float | None:
    numbers = pd.to_numeric(pd.Series(cutoff, dtype="str"), errors="coerce")
    if len(numbers) > 1 or numbers.isna().any():
        raise InputError(
            "{column!r} holds scores, so --incumbent-cutoff is the least that is approved: one "
            "number such as 0.5, not {given}.",
            code="cutoff_not_a_number",
            column=name,
            given=list(cutoff),
        )
    return float(numbers[0]) if cutoff else None
