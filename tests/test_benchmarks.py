"""What the benchmarks import from the package exists, and takes the arguments that they pass.

The scripts are read and not run: they take minutes, and some need other libraries.
"""

import ast
import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "benchmarks").glob("*.py"))


def imported_paths(tree):
    """The dotted path behind each name that a script imports from the package."""
    paths = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths |= {each.asname or each.name: prefix + each.name for each in node.names}
    return {name: path for name, path in paths.items() if path.startswith("fair_ssl_pipeline")}


def faults(source):
    tree = ast.parse(source)
    paths = imported_paths(tree)

    def path_of(node):
        if isinstance(node, ast.Attribute) and (owner := path_of(node.value)):
            return f"{owner}.{node.attr}"
        return paths.get(node.id) if isinstance(node, ast.Name) else None

    for path in {*paths.values(), *filter(None, map(path_of, ast.walk(tree)))}:
        try:
            resolve_name(path)
        except (ImportError, AttributeError):
            yield f"{path} does not exist"
            return
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and (path := path_of(call.func)):
            positional = [each for each in call.args if not isinstance(each, ast.Starred)]
            named = {each.arg: each.value for each in call.keywords if each.arg}
            is_whole = len(positional) + len(named) == len(call.args) + len(call.keywords)
            signature = inspect.signature(resolve_name(path))
            try:
                (signature.bind if is_whole else signature.bind_partial)(*positional, **named)
            except TypeError as error:
                yield f"line {call.lineno}: {path}: {error}"


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_the_script_fits_the_package(script):
    assert list(faults(script.read_text("utf-8"))) == []


@pytest.mark.parametrize(
    "line", ["from fair_ssl_pipeline import gone", "errors.gone", "errors.listing([], most=1)"]
)
def test_a_missing_name_or_argument_is_noticed(line):
    sound = "from fair_ssl_pipeline import errors\nerrors.listing([], limit=1)\n"
    assert list(faults(sound)) == [] != list(faults(sound + line))
