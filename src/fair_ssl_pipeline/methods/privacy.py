"""What a fitted model could reveal of one person: a rare group's name, a row, or a rare text."""

from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.rare import MIN_HOLDERS, RARE, is_rare
from fair_ssl_pipeline.data.reader.arrays import stored_kind
from fair_ssl_pipeline.errors import warn
from fair_ssl_pipeline.sample import (
    INTERSECTION,
    MAX_GROUPS,
    UNKNOWN,
    Codebook,
    as_column,
    label_key,
    sensitive_columns,
    sensitive_names,
    to_pandas,
)

# Where scikit-learn's neighbours, kernels, Gaussian processes, label spreading and `KNNImputer`
# keep rows.
_ROW_ATTRIBUTES = ("n_samples_fit_", "support_vectors_", "X_fit_", "X_train_", "X_", "_fit_X")
# These hold the names of outcomes and of columns, which belong to no person.
_NAME_ATTRIBUTES = ("classes_", "feature_names_in_")


def pool_groups(sensitive_features: Any, group_proba: Any = None, people: Any = None) -> Any:
    """Return the training rows' groups, with `RARE` for each text that under five people hold.

    Such a name, a write-in for example, could identify a person. A column's two largest groups keep
    theirs, since a fit needs two. So does a group that heads a column of `group_proba`.
    """
    if sensitive_features is None:
        return None
    frames = group_proba.values() if isinstance(group_proba, Mapping) else [group_proba]
    headings = {name for each in frames for name in getattr(to_pandas(each), "columns", ())}
    columns, pooled = sensitive_columns(sensitive_features), {}
    for name, column in columns.items():
        book = Codebook.fit(column, name)
        if not 2 < len(book) <= MAX_GROUPS:  # More are refused, which pooling would prevent.
            continue
        codes = book.encode(column, name)
        sizes = np.bincount(codes[codes != UNKNOWN], minlength=len(book))
        named = [at for at in np.argsort(-sizes, kind="stable") if book.labels[at] != RARE]
        texts = [at for at in named[2:] if isinstance(book.labels[at], str)]
        poolable = np.isin(codes, [at for at in texts if book.labels[at] not in headings])
        if (rare := poolable & is_rare(pd.Series(codes), people)).any():
            pooled[name] = column.astype(object).mask(rare, RARE)
    if not pooled:
        return sensitive_features
    columns |= pooled
    if sensitive_names(sensitive_features) is None:
        return np.column_stack([*columns.values()]).squeeze()
    return columns


def as_pooled(book: Codebook, groups: Any) -> Any:
    """Return groups to decide on. If the fit pooled some, one that it cannot name joins them."""
    if not any(RARE in name for name in book.names):
        return groups
    column, known = as_column(groups, "sensitive_features"), {*map(label_key, book.labels)}
    levels = [*map(set, zip(*(name.split(INTERSECTION) for name in book.names), strict=False))]

    def pooled(label: str) -> str:
        if RARE in known:
            return RARE
        pairs = zip(label.split(INTERSECTION), levels, strict=False)
        return INTERSECTION.join(part if part in seen else RARE for part, seen in pairs)

    given = Codebook.fit(column, "sensitive_features").labels
    new = {each: pooled(str(each)) for each in given if label_key(each) not in known}
    new = {label: name for label, name in new.items() if name in known}
    if new:
        warn(
            "{rows:,} row(s) are in a group that fewer than {minimum} people in the fit were in, "
            "or none. They count as {pooled!r}.",
            code="unseen_group_pooled",
            rows=int(column.isin(new).sum()),
            minimum=MIN_HOLDERS,
            pooled=RARE,
        )
    return column.astype(object).replace(new)


def parts(model: Any) -> Iterator[Any]:
    """The model and everything that it holds, each once."""
    waiting, seen = [model], {}
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, type | ModuleType):
            continue
        seen[id(part)] = part  # Kept alive, so that no other part gets its id.
        yield part
        if isinstance(part, dict):
            waiting += [*part, *part.values()]
        elif isinstance(part, list | tuple | set | frozenset):
            waiting += part
        elif isinstance(part, np.ndarray | pd.Series | pd.Index | pd.DataFrame):
            cells = np.asarray(part)
            waiting += cells.ravel().tolist() if cells.dtype.kind in "OU" else []
        else:
            waiting += _state(part).values()


def _state(part: Any) -> dict[str, Any]:
    return getattr(part, "__dict__", {})


def stores_rows(model: Any) -> bool:
    """Whether a fitted model, or any inside it, keeps training rows, as KNN and SVC do."""
    states = map(_state, parts(model))
    return any(state.get(name) is not None for state in states for name in _ROW_ATTRIBUTES)


def columns_with_stored_text(model: Any, X: Any) -> list[str]:
    """The columns of X with a rare value that another library's step learned, as an encoder does.

    This can happen only where a user's own `Pipeline` receives X as it was given.
    """
    learned = [
        value
        for part in parts(model)
        if hasattr(type(part), "transform") and not part.__module__.startswith("fair_ssl_pipeline")
        for name, value in _state(part).items()
        if name.endswith("_") and name not in _NAME_ATTRIBUTES
        if not any(hasattr(type(each), "fit") for each in parts(value))
    ]
    texts = {part for part in parts(learned) if isinstance(part, str)}
    return [
        str(name)
        for name, column in (pd.DataFrame(X).items() if texts else ())
        if stored_kind(column) == "category" and column[is_rare(column)].isin(texts).any()
    ]
