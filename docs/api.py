"""Write api.md from the docstrings of the package's exports: `make docs`."""

import inspect
import re
from pathlib import Path

import fair_ssl_pipeline as fair

PAGE = Path(__file__).with_suffix(".md")
_TYPE = re.compile(r"(int|float|str|bool|dict|tuple)( or \w+)*(, optional)?")
HEADING = """# Python reference

Import these from `fair_ssl_pipeline`. `make docs` writes this page from the docstrings.
"""


def call(name, function):
    """The call with its defaults, and without its annotations."""
    given = inspect.signature(function).parameters.values()
    kept = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"{name}{inspect.Signature(kept)}"


def prose(docstring):
    """A NumPy-style docstring as Markdown."""
    summary, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring or "", flags=re.M)
    yield summary.strip()
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
        else:
            entries = re.split(r"\n(?=\S)", body.strip())
            parts = [re.split(r" : |\n", entry, maxsplit=1) for entry in entries]
            lines = [f"- `{name}`: {sentence(''.join(text))}" for name, *text in parts]
            yield "\n".join([f"{heading}:\n", *lines])


def sentence(text):
    """An entry's type and its description, on one line."""
    kind, _, rest = text.partition("\n")
    is_type = bool(rest[:5].strip()[:1].isupper() or _TYPE.fullmatch(kind))
    stop = "." if rest and is_type and not kind.endswith(".") else ""
    return " ".join(f"{kind}{stop} {rest}".split())


def members(owner):
    """One line for each public method and property that this package defines."""
    ours = [base for base in owner.__mro__ if base.__module__.startswith(fair.__name__)]
    for name in sorted({name for base in ours for name in vars(base)}):
        member = getattr(owner, name)
        if not name.startswith(("_", "set_")) and (
            callable(member) or isinstance(member, property)
        ):
            shown = call(name, member) if callable(member) else name
            summary = " ".join((inspect.getdoc(member) or "").partition("\n\n")[0].split())
            yield f"| `{shown}` | {summary.replace('|', '&#124;')} |"


def entry(name):
    """The section on one export."""
    export = getattr(fair, name)
    is_class = inspect.isclass(export)
    yield f"## {name}"
    if not (is_class and issubclass(export, Exception)):
        yield f"`{call(name, export)}`"
    yield from prose(inspect.getdoc(export))
    if is_class and (lines := list(members(export))):
        yield "\n".join(["| Member | |", "|---|---|", *lines])


def page():
    """The whole reference."""
    names = sorted(fair.__all__, key=str.casefold)
    contents = ", ".join(f"[{name}](#{name.lower()})" for name in names)
    parts = [HEADING.strip(), contents, *(part for name in names for part in entry(name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
