"""Read the decisions, outcomes and groups that a program passes, as a file's are read.

Only text needs it. Numbers, and whatever `typed` has marked, come back as they are.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.reader.converters import ColumnSpec, converter_for
from fair_ssl_pipeline.data.reader.labels import MAX_SPELLINGS, as_text, may_be_answer
from fair_ssl_pipeline.data.reader.raw_table import from_frame
from fair_ssl_pipeline.data.spellings import normalize_value, tidy
from fair_ssl_pipeline.errors import DataWarning
from fair_ssl_pipeline.sample import (
    INTERSECTION,
    Codebook,
    as_column,
    is_typed,
    label_key,
    sensitive_columns,
    to_pandas,
    typed,
)

Read = tuple[Any, list[DataWarning]]
# The labels that each sensitive column is known to have, by its name or its position.
KnownGroups = Mapping[Any, Sequence[Any]]


def read_label_argument(
    values: Any,
    name: str,
    known: Sequence[Any] = (),
    *,
    are_groups: bool = False,
    keeps_answers: bool = False,
) -> Read:
    """Return a column with one spelling for each label and none for a blank, and warnings.

    A `known` label, such as one that a fit saw, stays as it is, and its other spellings become it.
    With `keeps_answers`, or in a categorical, a word such as "unknown" is a label and no blank.

    >>> read_label_argument(["Yes", "n", "N/A", "no", "Y"], "y", ["yes"])[0].tolist()
    ['yes', 'no', nan, 'no', 'yes']
    """
    values = to_pandas(values)
    if values is None or _needs_no_reading(values):
        return values, []
    column = as_column(values, name)
    if is_categorical := isinstance(column.dtype, pd.CategoricalDtype):
        positions, distinct = column.array.codes, column.array.categories
    else:
        positions, distinct = pd.factorize(column)
    if len(distinct) > MAX_SPELLINGS:  # These are no labels, and whoever codes them says so.
        return values, []
    distinct, known_keys = list(distinct), set(map(label_key, known))
    new = [each for each in distinct if isinstance(each, str) and label_key(each) not in known_keys]
    if not new:
        return values, []

    answers = list(filter(may_be_answer, new)) if keeps_answers or is_categorical else []
    spellings = [*(each for each in known if isinstance(each, str) and each.strip()), *answers]
    spec = ColumnSpec(
        name, "category", spellings=spellings, declined_is_blank=are_groups, finds_answers=True
    )
    cells = as_text(pd.Series(distinct, dtype=object))
    # Most columns are clean, which their distinct values show without a pass over the rows.
    texts, notes = _converted(cells, spec)
    if notes:
        by_row, notes = _converted(pd.Series(cells.array.take(positions, allow_fill=True)), spec)
        texts = by_row.groupby(positions).first().reindex(cells.index)
    labels = _own_labels(distinct, texts, known)

    notes = [note for note in notes if note.code != "blank_words"]
    if not is_categorical:
        notes += _doubtful(name, new, dict(zip(distinct, labels, strict=True)))
    elif labels == distinct:
        return values, notes
    # As a categorical, the column costs each later pass over it next to nothing.
    codes, categories = pd.factorize(pd.Series(labels, dtype=object))
    read = pd.Categorical.from_codes(np.append(codes, -1)[positions], categories)
    return typed(pd.Series(read, getattr(values, "axes", [None])[0], name=column.name)), notes


def _needs_no_reading(values: Any) -> bool:
    return is_typed(values) or getattr(getattr(values, "dtype", None), "kind", "O") in "biufmM"


def _converted(cells: pd.Series, spec: ColumnSpec) -> Read:
    return converter_for(from_frame(cells.to_frame(spec.name)), spec).convert({})


def _own_labels(distinct: list[Any], texts: Iterable[Any], known: Sequence[Any]) -> list[Any]:
    """The label of each value, from the text that it was read as. It keeps the caller's type."""
    alike = defaultdict(list)
    for value, text in zip(distinct, texts, strict=True):
        if isinstance(text, str):
            alike[text].append(value)
    known_keys = set(map(label_key, known))
    by_spelling = {normalize_value(str(label)): label for label in reversed(known)}
    labels: dict[Any, Any] = {}
    for text, values in alike.items():
        keys = [normalize_value(str(each)) for each in (text, *values)]
        choices = [value for value in values if label_key(value) in known_keys]
        choices += [by_spelling[key] for key in keys if key in by_spelling]
        choices += [value for value in values if not isinstance(value, str)]
        choices += [value for value in values if label_key(tidy(str(value))) == text]
        labels |= dict.fromkeys(values, (*choices, text)[0])
    return [value if label_key(value) in known_keys else labels.get(value) for value in distinct]


def _doubtful(name: str, words: list[str], labels: Mapping[Any, Any]) -> list[DataWarning]:
    """Warn of the words that could have been read the other way."""
    found = []
    if blanks := [word for word in words if labels[word] is None and may_be_answer(word)]:
        end = ' as blank. If it is a label, pass astype("category").'
        found.append(
            DataWarning(
                "{name}: read {labels}" + end,
                stored="{name}: read text that stands for no answer" + end,
                code="label_read_as_blank",
                name=name,
                labels=blanks,
            )
        )
    # `astype(str)` writes None as "None".
    kept = [w for w in words if labels[w] == w and (w == "None" or may_be_answer(w, False))]
    if kept:
        found.append(
            DataWarning(
                "{name} holds {labels}, which counts as a value and not as a blank. If it means "
                'unknown, mask it; if not, pass astype("category").',
                code="doubtful_label",
                name=name,
                labels=sorted(kept),
            )
        )
    return found


def read_group_argument(
    sensitive_features: Any, known: KnownGroups | None = None, *, keeps_answers: bool = False
) -> Read:
    """`read_label_argument` of each sensitive column. The columns keep their names, or lack of any.

    Labels that are `known` under the key None count for any column that has no entry.
    """
    given, known = to_pandas(sensitive_features), known or {}
    if given is None or _needs_no_reading(given):
        return given, []
    columns, read, notes = sensitive_columns(given), {}, []
    for at, (name, column) in enumerate(columns.items()):
        own = known.get(name, known.get(at, known.get(None, ())))
        shown = name if name.strip() and len(columns) > 1 else "sensitive_features"
        read[name], said = read_label_argument(
            column, shown, own, are_groups=True, keeps_answers=keeps_answers
        )
        notes += said
    if all(read[name] is column for name, column in columns.items()):
        return given, notes
    if isinstance(given, dict | pd.DataFrame):
        return read, notes
    first, *others = read.values()
    if not others:
        return first, notes
    return np.column_stack([column.astype(object) for column in read.values()]), notes


def fitted_groups(book: Codebook, columns: int) -> KnownGroups:
    """The labels of each of so many columns, from a fit's codebook of their intersections."""
    if columns == 1:
        return {None: list(book.labels)}
    parts = zip(*(name.split(INTERSECTION) for name in book.names), strict=False)
    return {at: list(dict.fromkeys(labels)) for at, labels in enumerate(parts)}


def named_groups(group_proba: Any, reference_group: Any = None) -> KnownGroups:
    """The groups that other arguments name: the headings of probabilities, and the reference."""
    named: dict[Any, list[Any]] = defaultdict(list)
    for name, frame in _by_column(group_proba).items():
        named[name] += [
            each for each in getattr(to_pandas(frame), "columns", ()) if isinstance(each, str)
        ]
    for name, label in _by_column(reference_group).items():
        named[name] += [] if label is None else [label]
    return {name: [*labels, *named.get(None, ())] for name, labels in named.items()}


def _by_column(argument: Any) -> Mapping[Any, Any]:
    return argument if isinstance(argument, Mapping) else {None: argument}


def read_decision_arguments(
    decisions: Any, y_true: Any, known: Sequence[Any], *, keeps_answers: bool = False
) -> tuple[Any, Any, list[DataWarning]]:
    """Read decisions and outcomes, which share their labels. `keeps_answers` is for the first."""
    decisions, notes = read_label_argument(
        decisions, "decisions", _with_booleans(known), keeps_answers=keeps_answers
    )
    if y_true is None or _needs_no_reading(y_true):
        return decisions, y_true, notes
    decided = as_column(decisions, "decisions").dropna().unique()[:MAX_SPELLINGS]
    words = [label for label in decided if isinstance(label, str)]
    y_true, said = read_label_argument(y_true, "y_true", _with_booleans([*known, *words]))
    return decisions, y_true, notes + said


def _with_booleans(known: Sequence[Any]) -> list[Any]:
    """The text "True" becomes a boolean, unless a known label such as "TRUE" spells it already."""
    spelled = {normalize_value(str(label)) for label in known}
    return [*known, *(each for each in (True, False) if normalize_value(str(each)) not in spelled)]
