"""What travels with a registered model: this package's code, the user's, and the requirements."""

import ast
import pkgutil
import sys
from collections.abc import Iterator
from importlib import import_module, metadata
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from zipfile import ZIP_DEFLATED, ZipFile

import skops.io

from fair_ssl_pipeline.data.embedding import encoders
from fair_ssl_pipeline.data.embedding.projection import PrincipalAxes
from fair_ssl_pipeline.own_code import own_sources, require_unedited, top_name

_PACKAGE = Path(__file__).parents[1]
_SERVER = ("fair_ssl_pipeline.serving.answering", "fair_ssl_pipeline.serving.frozen")
# By the name that is imported. pandas reads text through pyarrow without our importing it.
_ALWAYS = {"sklearn": "scikit-learn"} | {
    name: name for name in ("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "scipy", "skops")
}


def zip_package(folder: Path) -> Path:
    """Write this package's modules as one file that Python can import from."""
    file = folder / f"{_PACKAGE.name}.zip"
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for module in sorted(_PACKAGE.rglob("*.py")):
            archive.write(module, module.relative_to(_PACKAGE.parent))
    return file


def needs(model_file: Path) -> tuple[list[str], list[str]]:
    """The paths of the user's code that a saved model's classes are in, and its requirements.

    These follow the imports that loading it runs, so only a network brings in torch.
    """
    classes = skops.io.get_untrusted_types(file=model_file)
    kinds = [kind for kind in map(pkgutil.resolve_name, classes) if isinstance(kind, type)]
    require_unedited(kinds)
    sources = own_sources(kinds)
    own = {_PACKAGE.name, *(top_name(source.name) for source in sources)}
    seen: set[str] = set()
    waiting = [*_SERVER, *(name.rpartition(".")[0] for name in classes)]
    while waiting:
        name = waiting.pop()
        if name and name not in seen:
            seen.add(name)
            if top_name(name) in own:
                waiting += [name.rpartition(".")[0], *_imports(import_module(name))]
    packages = set(_ALWAYS.values())
    if PrincipalAxes in kinds:  # Its encoder is imported only when it is used.
        packages |= {*encoders.PACKAGES, "tqdm"}
    if others := set(map(top_name, seen)) - own - sys.stdlib_module_names - _ALWAYS.keys():
        packages |= {name for top in others for name in _distributions(top)}
    # A local label such as "+cpu" names a build that an index does not have.
    return list(map(str, sources)), [
        f"{name}=={metadata.version(name).partition('+')[0]}" for name in sorted(packages)
    ]


def _distributions(top: str) -> list[str]:
    try:
        return [metadata.distribution(top).name]
    except metadata.PackageNotFoundError:  # The general search reads every installed package.
        return list(metadata.packages_distributions().get(top, []))


def _imports(module: ModuleType) -> Iterator[str]:
    """The modules that this one imports at its top level."""
    file = getattr(module, "__file__", None) or ""
    for node in ast.parse(Path(file).read_bytes()).body if file.endswith(".py") else ():
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.__package__)
            yield source
            for alias in node.names:  # A submodule, or a class that a package imports on demand.
                found = getattr(module, alias.asname or alias.name, None)
                if isinstance(found, ModuleType):
                    yield found.__name__
                elif isinstance(found, type):
                    yield found.__module__
