"""The source of a user's own method: which files it is, and a frozen copy of them at work."""

import ast
import hashlib
import inspect
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from fair_ssl_pipeline.errors import InputError

_PACKAGE = "fair_ssl_pipeline"
_SWAPPING = threading.RLock()  # A server answers in several threads, which share sys.modules.


def top_name(dotted: str) -> str:
    """The top-level module or package of a dotted name."""
    return dotted.partition(".")[0]


def own_sources(classes: Iterable[type]) -> list[Path]:
    """The user's modules and packages that define these classes, and those that they import.

    An installed package is a library, unless it defines a subclass of one of our estimators.
    """
    found: dict[str, Path] = {}
    waiting = [
        (top_name(each.__module__), any(top_name(b.__module__) == _PACKAGE for b in each.__mro__))
        for kind in classes
        for each in kind.__mro__
    ]
    while waiting:
        name, is_method = waiting.pop()
        source = None if name in found else _source(name)
        if source and (is_method or source.parent.name not in ("site-packages", "dist-packages")):
            found[name] = source
            waiting += [(each, False) for file in _files(source) for each in _imported(file)]
    return sorted(found.values())


@cache
def code_digest(kind: type) -> str:
    """A digest of a class's own source as this process first met it; empty for a library's."""
    return _digest(kind)


def require_unedited(classes: Iterable[type]) -> None:
    """Refuse to freeze files that are not the code that has run."""
    for kind in classes:
        if code_digest(kind) != _digest(kind):
            raise InputError(
                f"The code of {kind.__module__}.{kind.__name__} was edited after this process "
                "imported it, so the model was not registered. Train it again in a new process."
            )


def _digest(kind: type) -> str:
    files = [file for source in own_sources([kind]) for file in _files(source)]
    # Git may change the line ends, which changes no code.
    content = b"\0".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    return hashlib.sha256(content).hexdigest()[:16] if files else ""


def _source(name: str) -> Path | None:
    if name in (_PACKAGE, "__main__") or name in sys.stdlib_module_names:
        return None
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    places = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
    return next((Path(place) for place in places if place and Path(place).exists()), None)


def _files(source: Path) -> list[Path]:
    return [file for file in (source, *sorted(source.rglob("*.py"))) if file.suffix == ".py"]


def _imported(file: Path) -> Iterator[str]:
    """The top-level names that a file imports, inside its functions too."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except SyntaxError:  # A draft beside the method, which nothing can have imported.
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (top_name(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield top_name(node.module)


class FrozenCode:
    """A copy of the user's modules, which stands in for today's only while it is `active`.

    So the gate can hold a champion and its edited challenger in one process.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._names = {each.name.partition(".")[0] for each in folder.iterdir()}
        self._modules: dict[str, ModuleType] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        """Make imports find the copy."""
        with _SWAPPING:
            outside = self._swap(self._modules)
            sys.path.insert(0, self._folder)
            try:
                yield
            finally:
                sys.path.remove(self._folder)
                self._modules = self._swap(outside)

    def _swap(self, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
        names = [name for name in list(sys.modules) if top_name(name) in self._names]
        taken = {name: sys.modules.pop(name) for name in names}
        sys.modules.update(modules)
        return taken


class FrozenMethod:
    """An estimator whose code is active whenever it runs, since a method may import as it goes."""

    def __init__(self, estimator: Any, code: FrozenCode) -> None:
        self._estimator, self._code = estimator, code

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `copy` asks before there is an estimator to ask.
            raise AttributeError(name)
        with self._code.active():
            found = getattr(self._estimator, name)
        return self._code.active()(found) if inspect.isroutine(found) else found
