"""Load the large libraries of a command in the way that takes least time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

# scikit-learn's adapters for other array libraries. Each imports its library.
_ADAPTERS = [f"sklearn.externals.array_api_compat.{name}" for name in ("torch", "dask")]


@contextmanager
def quick_imports(*, skops: bool = True) -> Iterator[None]:
    """Import skops, unless the command needs no model, and then whatever the block imports.

    They make a million objects that stay for good. Scanning those for garbage, now and at exit,
    would add a quarter to the time that a command takes to start and end.
    """
    gc.disable()
    try:
        if skops:
            _import_skops()
        yield
    finally:
        gc.freeze()
        gc.enable()


def _import_skops() -> None:
    """It goes first, since it searches every loaded module for each of SciPy's functions.

    It also imports all of scikit-learn to list the estimators, and passes over a package that
    cannot be imported. The adapters hold none.
    """
    hidden = [name for name in _ADAPTERS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("skops.io")
    finally:
        for name in hidden:
            del sys.modules[name]
