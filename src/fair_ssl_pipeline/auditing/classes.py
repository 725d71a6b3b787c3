"""Find the labels of the decisions and the outcomes, and code both by them."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.coded import Decisions, require_length
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.requirement import MAX_CLASSES, Requirement
from fair_ssl_pipeline.sample import UNKNOWN, Codebook, as_column, label_key, typed

_FROM_SCORES = {
    "decisions": "Apply your threshold first, as in `scores >= 0.5`, or see the gap at every "
    "cutoff with `fair-ssl audit FILE --score COLUMN`.",
    "y_true": "Cut them into classes first.",
}


def _classes(values: Any, name: str, listed: tuple[Any, ...]) -> tuple[Codebook, np.ndarray]:
    """A column's own labels and codes. A listed label is one, even if it is -1 or 2.5."""
    positions, distinct = pd.factorize(as_column(values, name))
    keys = {label_key(label) for label in listed}
    others = [value for value in distinct[: 2 * MAX_CLASSES + 1] if label_key(value) not in keys]
    if len(others) > MAX_CLASSES or any(
        isinstance(value, float | np.floating) and not float(value).is_integer() for value in others
    ):
        raise InputError(
            f"{name} holds {listing(others, 3)}, which look like scores, but the audit needs up "
            f"to {MAX_CLASSES} labels. {_FROM_SCORES[name]}"
        )
    column = pd.Series(distinct)
    column.attrs = getattr(values, "attrs", {})
    book = Codebook.fit(column, name)
    if listed:
        # Beside two other labels, as here, the number -1 is a blank.
        found = Codebook.fit(pd.Series([*book.labels, *listed], dtype=object), name)
        if unlisted := [each for each in found.labels if label_key(each) not in keys]:
            raise InputError(
                f"{name} holds {listing(unlisted)}, but order or classes lists only "
                f"{listing(listed, MAX_CLASSES)}. List every label."
            )
        book = Codebook(np.array(listed, dtype=object))
    return book, np.append(book.encode(column, name), UNKNOWN)[positions]


def _counted_label(labels: Codebook, requirement: Requirement) -> tuple[object, bool]:
    """Return the label that the rates count, and whether it is known to be the favourable one."""
    keys = [label_key(label) for label in labels.labels]
    pos_label = requirement.order[-1] if requirement.order else requirement.pos_label
    if len(keys) == 1 and (pos_label is not None or keys[0] in ("0", "-1")):
        # Nobody received the favourable decision, so it cannot be among the labels.
        return 1 if pos_label is None else pos_label, True
    one_sided = requirement.constraint == "equal_opportunity" or requirement.min_ratio is not None
    if pos_label is None and "1" not in keys and not one_sided:
        return labels.labels[-1], False
    return labels.labels[labels.positive(pos_label)], True


def _name(label: object) -> str:
    return Codebook(np.array([label], dtype=object)).names[0]


def code_decisions(decisions: Any, y_true: Any, requirement: Requirement) -> Decisions:
    """Code the decisions and the outcomes by one set of labels, whatever their dtypes."""
    listed = requirement.order or requirement.classes or ()
    decided_book, decided = _classes(decisions, "decisions", listed)
    if len(decided) == 0:
        raise InputError("decisions is empty, so there is nothing to audit.")
    if blank := int((decided == UNKNOWN).sum()):
        raise InputError(
            f"decisions is blank (or -1) in {blank:,} of {len(decided):,} rows. Every audited row "
            "needs a decision: fill those in, or leave the rows out. If -1 is a grade, set order."
        )
    if y_true is None and requirement.needs_outcome:
        raise InputError(
            f"{requirement.constraint} compares error rates, so it needs y_true. "
            'Pass the outcomes that you have, or set constraint="demographic_parity".'
        )
    y_book, y = Codebook(np.zeros(0)), np.full(len(decided), UNKNOWN)
    if y_true is not None:
        y_book, y = _classes(y_true, "y_true", listed)
    require_length("y_true", len(y), len(decided))

    by_key = {label_key(label): label for label in (*y_book.labels, *decided_book.labels)}
    if len(by_key) > max(2, len(decided_book), len(y_book)):
        raise InputError(
            f"decisions holds {listing(decided_book.names)}, but y_true holds "
            f"{listing(y_book.names)}. Use the same labels in both, and None or NaN for a blank. "
            "If all of these are labels, list them in order or classes."
        )
    every = typed(pd.Series(list(by_key.values()), dtype=object))
    labels = decided_book if listed else Codebook.fit(every, "decisions")

    def coded(book: Codebook, codes: np.ndarray, by_key: dict[str | None, int]) -> np.ndarray:
        own = [by_key.get(label_key(each), 0) for each in book.labels]
        return np.array([*own, UNKNOWN], dtype=np.int64)[codes]

    if len(labels) > 2 and requirement.pos_label is None:
        code = {label_key(label): at for at, label in enumerate(labels.labels)}
        name, is_favourable, names = "", bool(requirement.order), tuple(labels.names)
    else:
        label, is_favourable = _counted_label(labels, requirement)
        code, name, names = {label_key(label): 1}, _name(label), ()
    decided, y = coded(decided_book, decided, code), coded(y_book, y, code)
    numbers = tuple(map(float, names)) if all(map(_is_number, names)) else ()
    return Decisions(decided, y, name, is_favourable, labels=names, numbers=numbers)


def _is_number(label: str) -> bool:
    return label.removeprefix("-").replace(".", "", 1).isdecimal()
