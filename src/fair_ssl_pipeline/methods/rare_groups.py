"""Groups that so few people are in that the name could point to one of them, such as a write-in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.rare import MIN_HOLDERS, RARE, is_rare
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
    warn_of,
)


def pool_groups(sensitive_features: Any, group_proba: Any = None, people: Any = None) -> Any:
    """Return the training rows' groups, with `RARE` for each text that under five people hold.

    A column's two largest groups keep their names, since a fit needs two. So does a group that
    heads a column of `group_proba`.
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
        may_go = np.isin(codes, [at for at in texts if book.labels[at] not in headings])
        if (rare := may_go & is_rare(pd.Series(codes), people)).any():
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
    parts = [*map(set, zip(*(name.split(INTERSECTION) for name in book.names), strict=False))]

    def pooled(label: str) -> str:
        if RARE in known:
            return RARE
        pairs = zip(label.split(INTERSECTION), parts, strict=False)
        return INTERSECTION.join(part if part in seen else RARE for part, seen in pairs)

    given = Codebook.fit(column, "sensitive_features").labels
    new = {each: pooled(str(each)) for each in given if label_key(each) not in known}
    new = {label: name for label, name in new.items() if name in known}
    if new:
        warn_of(
            [
                f"{column.isin(new).sum():,} row(s) are in a group that fewer than {MIN_HOLDERS} "
                f"people in the fit were in, or none. They count as {RARE!r}."
            ]
        )
    return column.astype(object).replace(new)
