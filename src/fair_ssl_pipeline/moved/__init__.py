"""Make the paths in `paths.py` importable. No module is loaded until its old name is used.

A module that is gone gets a stand-in. One that still exists, and has lost a name, ends with
`__getattr__ = moved.forward(__name__)`.
"""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from fair_ssl_pipeline.moved.paths import MODULES, NAMES

_PREFIX = "fair_ssl_pipeline."
_FIRST_HOMES = {_PREFIX + new: _PREFIX + old for old, new in MODULES.items()}


def install() -> None:
    """Add the finder after Python's own, so that it is asked only for what does not exist."""
    if not any(isinstance(finder, _StandIns) for finder in sys.meta_path):
        sys.meta_path.append(_StandIns())


def forward(module: str) -> Callable[[str], Any]:
    """Return the `__getattr__` that finds this module's names where they are today."""
    old = module.removeprefix(_PREFIX)

    def find(name: str) -> Any:
        if new := NAMES.get(f"{old}.{name}"):
            home, _, name = new.rpartition(".")
            return getattr(import_module(_PREFIX + home), name)
        if old in MODULES and not name.startswith("__") and not _is_submodule(module, name):
            return getattr(import_module(_PREFIX + MODULES[old]), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


def current(path: str) -> str:
    """Today's dotted path of a class or a function. Any other text is returned as it is."""
    old = path.removeprefix(_PREFIX)
    module, _, name = old.rpartition(".")
    if old == path or not (old in NAMES or module in MODULES):
        return path
    return _PREFIX + (NAMES.get(old) or f"{MODULES[module]}.{name}")


def has_moved(path: str) -> bool:
    """Whether the table speaks of this dotted path."""
    return current(path) != path


def first_home(module: str) -> str:
    """The name that a module was first released under, for keys that must outlive a move."""
    return _FIRST_HOMES.get(module, module)


def _is_submodule(package: str, name: str) -> bool:
    """`from package import submodule` imports it only when the package lacks that attribute."""
    return hasattr(sys.modules[package], "__path__") and bool(find_spec(f"{package}.{name}"))


class _StandIns(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        old = fullname.removeprefix(_PREFIX)
        if old == fullname or old not in MODULES:
            return None
        is_package = any(each.startswith(f"{old}.") for each in MODULES)
        return ModuleSpec(fullname, self, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix(_PREFIX)
        home = import_module(_PREFIX + MODULES[old])
        renamed = [path.rpartition(".")[2] for path in NAMES if path.rpartition(".")[0] == old]
        public = [name for name in (*vars(home), *renamed) if not name.startswith("_")]
        vars(module).update(__getattr__=forward(module.__name__), __doc__=home.__doc__)
        if not hasattr(module, "__path__"):
            vars(module).update(__all__=public)
