"""Work out a table's full description from the file and the few things only its user knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.reader import outcomes, privacy
from fair_ssl_pipeline.data.reader.hints import hints
from fair_ssl_pipeline.data.reader.incumbent import approvals_shown
from fair_ssl_pipeline.data.reader.inference import guess_stored_kind
from fair_ssl_pipeline.data.reader.labels import read_labels
from fair_ssl_pipeline.data.reader.outcomes import MAX_OUTCOMES as MAX_OUTCOMES
from fair_ssl_pipeline.data.reader.reading import Ingested, ingest
from fair_ssl_pipeline.data.reader.survey import Survey, folded_values, keep_usable, survey
from fair_ssl_pipeline.data.words import fold, tidy
from fair_ssl_pipeline.errors import InputError, listing, suggestion


@dataclass(frozen=True, eq=False, kw_only=True)
class Described(Ingested):
    """An ingested table, and the `settings` to write for it, which name no rare value."""

    settings: TableDescription


def describe(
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
    **reading: Any,
) -> Described:
    """Describe the file and ingest it. `reading` is what `survey` takes."""
    target = tidy(target)
    incumbent, time = (name and tidy(name) for name in (incumbent, time))
    history = list(filter(None, [incumbent, time]))
    found = survey(path, [target], history, [target], sensitive=sensitive, **reading)
    fields = {"target": target, "incumbent": incumbent, "time": time}
    fields |= _outcomes(found, target, positive, classes or bool(order), order)
    if incumbent is not None:
        fields |= _cutoff(found, incumbent, incumbent_cutoff, target)
    # `ingest` reports each column that is left out here, with the reason.
    if not (kinds := found.kinds()):
        raise InputError("The table has no column left to be a feature.")
    draft = TableDescription.parse(found.fields | fields | {"features": kinds})
    description, reasons = keep_usable(found.raw, draft)
    if not description.features:
        raise InputError("\n".join(["No column can be a feature.", *reasons[:5]]))
    ingested = ingest(found.raw, description)
    ingested = ingested.warned(hints(found.raw, ingested.table, ingested.description))
    rare = {name: found.rare(name) for name in privacy.answer_columns(description)}
    typed = [*description.positive, *order, *incumbent_cutoff]
    typed += chain.from_iterable(values for _, values in reading.get("merge", ()))
    settings = privacy.with_aliases(ingested.description, rare, typed)
    return Described(**vars(ingested), settings=settings)


def _outcomes(
    found: Survey, target: str, positive: Sequence[str], has_classes: bool, order: Sequence[str]
) -> dict[str, Any]:
    """The settings that follow from the values of the target."""
    raw = found.raw
    listed = [raw.labelled(target, value) for value in (*positive, *order)]
    if target not in raw:
        _require_new_name(found, target)
    # Beside 0 and 1, -1 is scikit-learn's mark of a row without a label.
    elif folded_values(raw, target) == {"-1", "0", "1"}:
        is_outcome = "-1" in map(fold, listed) or (has_classes and not order)
        found.fields["unknown"] = ({} if is_outcome else {target: ["-1"]}) | found.fields["unknown"]
    values, merge = found.answers(target, listed)
    found.join(target, merge)
    if has_classes:
        named = outcomes.classes(target, values, listed, merge)
    else:
        named = outcomes.sides(target, values, listed, merge)
    return {**named, "target_optional": target not in raw}


def _require_new_name(found: Survey, target: str) -> None:
    """A misspelt target would leave the outcome among the features."""
    near = suggestion(target.casefold(), map(str.casefold, found.spare))
    if near or found.fields["id"] is None:
        raise InputError(
            f"The table has no column {target!r}.{near}\n"
            f"Its columns are {listing(found.raw.cells.columns, 30)}.\n"
            "If every outcome is still to be found, give --id, and a --target unlike any of these."
        )


def _cutoff(found: Survey, name: str, cutoff: Sequence[str], target: str) -> dict[str, Any]:
    """Tell a score from decisions, and return the settings for either."""
    raw, unknown = found.raw, found.fields["unknown"]
    is_number = guess_stored_kind(raw, name, unknown.get(name, [])) == "number"
    if is_number:
        readings = raw.quantities(name, "number", unknown.get(name, []))
        if readings.under["."].fillna(readings.under[","]).nunique() > 2:
            typos = [name] * (len(readings.unreadable) > 0)
            return {"incumbent_cutoff": _least_score(name, cutoff), "typos": typos}
    words = [raw.labelled(name, word) for word in cutoff]
    values, merge = found.answers(name, words)
    found.join(name, merge)
    if len(values) < 2:
        raise InputError(
            f"{name!r} is {' or '.join([*map(repr, values), 'blank'])} in every row, so it parts "
            "nobody. Give the declined rows a value, or leave out --incumbent."
        )
    if is_number and words and not set(map(fold, words)) <= set(map(fold, values)):
        return {"incumbent_cutoff": _least_score(name, cutoff)}
    if not words and target in raw:
        is_known = read_labels(raw.column(target), (), unknown.get(target, []))[0].notna()
        decisions = read_labels(raw.column(name), values, unknown.get(name, []), merge)[0]
        words = approvals_shown(decisions, is_known)
    if not words:
        raise InputError(
            f"{name!r} has the decisions {listing(values, 12)}. Name the favourable one in "
            "--incumbent-cutoff."
        )
    approvals = outcomes.sides(name, values, words, merge, "--incumbent-cutoff")["positive"]
    return {"incumbent_cutoff": approvals}


def _least_score(name: str, cutoff: Sequence[str]) -> float | None:
    numbers = pd.to_numeric(pd.Series(cutoff, dtype="str"), errors="coerce")
    if len(numbers) > 1 or numbers.isna().any():
        raise InputError(
            f"{name!r} holds scores, so --incumbent-cutoff is the least that is approved: one "
            f"number such as 0.5, not {listing(cutoff)}."
        )
    return float(numbers[0]) if cutoff else None
