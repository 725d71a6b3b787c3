"""From settings to an ingested table, and from that to the sides of its split."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.built_in import BUILT_IN, ID, data_folder, load_dataset
from fair_ssl_pipeline.data.dataset import (
    Dataset,
    canonical_order,
    data_fingerprint,
    digest,
    table_fingerprint,
)
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.embedding.cache import IN_WORKSPACE
from fair_ssl_pipeline.data.embedding.columns import Storage, with_embeddings
from fair_ssl_pipeline.data.periods import time_split
from fair_ssl_pipeline.data.reader.reading import read_frame, read_table
from fair_ssl_pipeline.data.reader.sources import as_one_frame
from fair_ssl_pipeline.data.splits import Split, own_split, paper_split
from fair_ssl_pipeline.errors import DataWarning, InputError, listing
from fair_ssl_pipeline.lifecycle.config import DatasetSettings, Limit, SplitSettings
from fair_ssl_pipeline.lifecycle.labeling.answers import Answers, has_asked
from fair_ssl_pipeline.lifecycle.labeling.sheet import SHEET
from fair_ssl_pipeline.sample import encode_groups, encode_outcome

DEFAULT_DATASET = "loans"
_OTHERWISE = "Fill in more of them, or set another split.seed."


class SplitDataset(NamedTuple):
    """A split table. `hidden` has the true y and s of training rows that a protocol blanked."""

    train: Dataset
    validation: Dataset
    test: Dataset
    hidden: Dataset


def origin(
    dataset: DatasetSettings, table: TableDescription | Limit, answers: Answers | None = None
) -> str:
    """A digest of the settings that choose and describe a table, whatever its limit.

    It covers the `answers` to `fair-ssl suggest` too, once there are any.
    """
    given = [answers.digest] if answers and answers.digest else []
    return digest(dataset.model_dump(), Limit().applied_to(table).model_dump(), *given)


def is_from(
    header: dict[str, Any],
    dataset: DatasetSettings,
    table: TableDescription | Limit,
    root: Path | None = None,
) -> bool:
    """Whether these settings, and the answers in the workspace `root`, describe stored rows."""
    answers = answers_in(root, dataset, table)
    if header["origin"] == origin(dataset, table, answers):
        return True
    # Release 1's `origin` included the limit.
    then = Limit.of(TableDescription.parse(header["description"])).applied_to(table)
    is_same = header["origin"] == digest(dataset.model_dump(), then.model_dump())
    return is_same and not (answers and answers.digest)


def answers_in(
    root: Path | None, dataset: DatasetSettings, table: TableDescription | Limit
) -> Answers | None:
    """What `fair-ssl suggest` has asked about this table in a workspace, if anything."""
    if root is None or dataset.name or isinstance(table, Limit) or not has_asked(root):
        return None
    return Answers(root, table)


def for_study(rows: Dataset) -> Dataset:
    """The rows under a fingerprint that includes the limit, as cells and trials are keyed."""
    return replace(rows, fingerprint=table_fingerprint(rows.table, rows.description))


def load_table(
    source: Path | pd.DataFrame,
    dataset: DatasetSettings,
    table: TableDescription | Limit,
    root: Path | None = None,
) -> Dataset:
    """Ingest the described table with the workspace's answers, or else a built-in one.

    `source` is the project's folder, or the user's table as a catalog entry loaded it. In that
    case `root` is the folder.
    """
    answers = answers_in(source if isinstance(source, Path) else root, dataset, table)
    read = read_source(source, dataset, table, root)
    return as_rows(answers.merged_into(read) if answers else read, origin(dataset, table, answers))


def read_source(
    source: Path | pd.DataFrame,
    dataset: DatasetSettings,
    table: TableDescription | Limit,
    root: Path | None = None,
) -> Dataset:
    """`load_table`'s first step, whose result still has the warnings that may quote a cell."""
    if dataset.name or isinstance(table, Limit):
        folder = data_folder(source) if isinstance(source, Path) else data_folder()
        return _built_in(folder, dataset, table)
    if isinstance(source, Path):
        read, root = read_table(table, source), source
        folder = (source / Path(str(table.path)).expanduser()).parent
    else:
        read, folder = read_frame(as_one_frame(source, "raw_table"), table), root or Path()
    storage = Storage(folder, root and root / IN_WORKSPACE)
    return replace(read, table=with_embeddings(read.table, read.description, storage))


def source_name(source: Any, dataset: DatasetSettings, table: TableDescription | Limit) -> str:
    """What `read_source` reads, in words."""
    if dataset.name or isinstance(table, Limit):
        return f"the built-in table {dataset.name or DEFAULT_DATASET}"
    return str(table.path) if isinstance(source, Path) else "the catalog's raw_table"


def as_rows(read: Dataset, origin: str) -> Dataset:
    """What may be stored of a table that was just read."""
    fingerprint = data_fingerprint(read.table, read.description)
    return Dataset(read.table, read.description, read.warnings, origin, fingerprint)


def _built_in(folder: Path, dataset: DatasetSettings, limit: TableDescription | Limit) -> Dataset:
    name = dataset.name or DEFAULT_DATASET
    frame = load_dataset(name, folder, dataset.seed, dataset.rows)
    recipe = BUILT_IN[name]
    kinds = {
        column: "number" if frame[column].dtype == float else "category"
        for column in recipe.features(frame)
    }
    description = TableDescription.parse(
        {
            "target": recipe.target,
            "positive": recipe.favourable,
            "negative": recipe.unfavourable,
            "sensitive": recipe.sensitive,
            "id": ID,
            "features": kinds,
            # In the benchmarks this word is a level of its own, not a blank.
            "spellings": {
                column: "unknown" for column in kinds if frame[column].eq("unknown").any()
            },
            **Limit.of(limit).model_dump(),
        }
    )
    return read_frame(frame, description, "keep")


def split_fingerprint(table_fingerprint: str, settings: SplitSettings) -> str:
    """The fingerprint that every side of this split, and every model fitted on it, carries."""
    read = {"own": {"seed"}, "paper": None}.get(settings.mode, {"seed", "mode"})
    used = settings.model_dump(include=read)
    return digest(table_fingerprint, used)


def split_table(rows: Dataset, settings: SplitSettings) -> SplitDataset:
    """Split a table, and refuse a split that leaves nothing to learn from or to test on."""
    rows = _in_order(rows)
    split, rule, notes = place_rows(rows, settings)
    fingerprint, warnings = (
        split_fingerprint(rows.fingerprint, settings),
        [*rows.warnings, *map(str, notes)],
    )
    whole = replace(rows, fingerprint=fingerprint, split_rule=rule, warnings=warnings)
    truth, described = whole.take(split.train), rows.description

    masks = {described.target: split.hide_y} | dict.fromkeys(described.sensitive, split.hide_s)
    blanked = {name: truth.table[name].mask(hide) for name, hide in masks.items()}
    train = replace(truth, table=truth.table.assign(**blanked))
    hidden = truth.take(split.hide_y | split.hide_s)
    # A chosen row is held out only after the split has changed.
    validation, test = (whole.take(at).as_evidence() for at in (split.validation, split.test))
    sides = SplitDataset(train, validation, test, hidden)
    _require_usable(sides, len(rows))
    return sides


def _in_order(rows: Dataset) -> Dataset:
    """A fit draws its folds and batches by position, and the fingerprint ignores the file's."""
    return rows.take(canonical_order(rows.table, rows.description))


def place_rows(
    rows: Dataset, settings: SplitSettings
) -> tuple[Split, dict[str, Any], list[DataWarning]]:
    """Each side's positions, the rule that gives them, and what the user should know of it."""
    if settings.mode == "time":
        return time_split(rows, settings.seed)
    return *(_paper if settings.mode == "paper" else _own)(rows, settings), []


def cross_rows(rows: Dataset, settings: SplitSettings) -> Dataset:
    """The rows to cross-fit on: all of them in that mode, and otherwise none."""
    if settings.mode != "cross":
        return rows.take(slice(0))
    fingerprint = split_fingerprint(rows.fingerprint, settings)
    rule = _hashing_rule(rows, settings)
    return replace(_in_order(rows), fingerprint=fingerprint, split_rule=rule)


def _hashing_rule(rows: Dataset, settings: SplitSettings) -> dict[str, Any]:
    key, features = rows.description.person, rows.description.features
    hashed = {"key": key} if key else {"features": sorted(features)}
    return {"mode": settings.mode, "seed": settings.seed, **hashed}


def _own(rows: Dataset, settings: SplitSettings) -> tuple[Split, dict[str, Any]]:
    rule = _hashing_rule(rows, settings)
    return own_split(rows.table, rule.get("key"), rows.description.features, settings.seed), rule


def _paper(rows: Dataset, settings: SplitSettings) -> tuple[Split, dict[str, Any]]:
    y, s = encode_outcome(rows.y)[1], encode_groups(rows.s)[1]
    rule = settings.model_dump() | {"table": rows.fingerprint}
    return paper_split(y, s, **settings.model_dump(exclude={"mode"})), rule


def _require_usable(sides: SplitDataset, total: int) -> None:
    train = sides.train
    if not (len(train) and len(sides.test)):
        raise InputError(
            "Of {rows:,} rows, the split leaves {train:,} to train on and {test:,} to test on. "
            "Rows with the same id, split_by or (with neither) features stay together. Add rows, "
            "or set another split.seed.",
            code="empty_split",
            rows=total,
            train=len(train),
            test=len(sides.test),
        )
    recorded = train.s.drop(columns=list(train.description.probabilities))
    groups = {f"groups of {name!r}": column for name, column in recorded.items()}
    for what, values in {"outcomes": train.y, **groups}.items():
        if len(found := np.sort(values.dropna().unique())) < 2:
            can_ask = what == "outcomes" and not train.labeled.all()
            raise InputError(
                "Training needs two {what}, but the {rows:,} training rows hold {found}. {remedy}",
                code="one_value_to_train_on",
                what=what,
                rows=len(train),
                found=f"only {listing(found)}" if len(found) else "none",
                remedy=_how_to_label(train) if can_ask else _OTHERWISE,
            )


def _how_to_label(train: Dataset) -> str:
    first = "" if train.description.id else "set table.id, then "
    return (
        f"To find more, {first}run `fair-ssl suggest 100`, fill in the column "
        f"{train.description.target!r} of {SHEET.as_posix()}, and run again."
    )
