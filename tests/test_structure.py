"""No class name means two things, and no import runs in a circle.

import-linter's contracts leave out TYPE_CHECKING, and a circle through a package's `__init__`.
"""

import ast
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp

import fair_ssl_pipeline

SOURCE = Path(fair_ssl_pipeline.__file__).parent


def repeated_classes(sources):
    """A leading underscore does not make a name another."""
    nodes = (node for source in sources for node in ast.walk(ast.parse(source)))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    return [name for name, count in names.items() if count > 1]


def import_circle(package):
    """The modules of one circle, if there is any."""
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def test_no_class_name_is_defined_twice():
    assert repeated_classes(file.read_text("utf-8") for file in SOURCE.rglob("*.py")) == []


def test_no_import_runs_in_a_circle():
    assert import_circle("fair_ssl_pipeline") == []


def test_a_repeated_class_is_noticed():
    assert repeated_classes(["class A: ...\nclass B: ...", "def f():\n    class _A: ..."]) == ["A"]


def test_a_circle_through_a_function_and_type_checking_is_noticed(tmp_path, monkeypatch):
    (folder := tmp_path / "circular").mkdir()
    (folder / "__init__.py").write_text("if TYPE_CHECKING:\n    import circular.late")
    (folder / "late.py").write_text("def f():\n    import circular")
    monkeypatch.syspath_prepend(tmp_path)
    assert set(import_circle("circular")) == {"circular", "circular.late"}
