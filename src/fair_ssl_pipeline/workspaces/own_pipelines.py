"""The pipelines that a workspace's owner has added, with `kedro pipeline create`."""

import pkgutil
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

from kedro.pipeline import Pipeline
from kedro.utils import is_kedro_project

from fair_ssl_pipeline.errors import InputError

FOLDER = "pipelines"
_PACKAGE = "workspace_pipelines"  # Under the folder's name, it could meet another `pipelines`.


def own_pipelines() -> dict[str, Pipeline]:
    """Each folder of the current project's pipelines/, under its name."""
    # Kedro tells a registry nothing, but puts the project's source first on the path.
    places = (each for entry in sys.path for each in (Path(entry), Path(entry).parent))
    root = next(filter(is_kedro_project, places), None)
    if root is None or not (root / FOLDER).is_dir():
        return {}
    for name in [each for each in sys.modules if each.partition(".")[0] == _PACKAGE]:
        del sys.modules[name]  # A notebook may have opened another workspace before.
    package = sys.modules[_PACKAGE] = module_from_spec(ModuleSpec(_PACKAGE, None, is_package=True))
    package.__path__ = [str((root / FOLDER).resolve())]
    names = [each.name for each in pkgutil.iter_modules(package.__path__) if each.ispkg]
    return {name: _created(name) for name in names}


def _created(name: str) -> Pipeline:
    module = import_module(f"{_PACKAGE}.{name}")
    if not hasattr(module, "create_pipeline"):
        raise InputError(
            "{folder}/{name}/__init__.py has no create_pipeline. Import it there.",
            code="pipeline_without_factory",
            folder=FOLDER,
            name=name,
        )
    return module.create_pipeline()
