"""What a fitted model keeps of its training rows, however deep in wrappers."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.cells import stored_kind
from fair_ssl_pipeline.data.rare import is_rare

# Where scikit-learn's neighbours, kernels, Gaussian processes, label spreading and `KNNImputer`
# keep rows.
_ROWS = ("n_samples_fit_", "support_vectors_", "X_fit_", "X_train_", "X_", "_fit_X")
_NAMES = ("classes_", "feature_names_in_")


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
    return any(state.get(name) is not None for state in states for name in _ROWS)


def columns_with_stored_text(model: Any, X: Any) -> list[str]:
    """The columns of X with a rare value that another library's step learned, as an encoder does.

    This can happen only where a user's own `Pipeline` receives X as it was given.
    """
    learned = [
        value
        for part in parts(model)
        if hasattr(type(part), "transform") and not part.__module__.startswith("fair_ssl_pipeline")
        for name, value in _state(part).items()
        if name.endswith("_") and name not in _NAMES
        if not any(hasattr(type(each), "fit") for each in parts(value))
    ]
    texts = {part for part in parts(learned) if isinstance(part, str)}
    return [
        str(name)
        for name, column in (pd.DataFrame(X).items() if texts else ())
        if stored_kind(column) == "category" and column[is_rare(column)].isin(texts).any()
    ]
