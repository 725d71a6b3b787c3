"""Write a workspace: a folder that is a Kedro project on top of the installed package."""

import re
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.workspaces.defaults import DEFAULTS

TABLE_FILE = Path("conf/base/parameters_table.yml")

_PROJECT = """\
[tool.kedro]
package_name = "fair_ssl_pipeline"
project_name = "fair-ssl-pipeline"
kedro_init_version = "{kedro}"
source_dir = "."
"""
_EXTRAS = {
    "conf/base/parameters.yml": (
        "# Your changes to the defaults, which docs/pipelines.md of fair-ssl-pipeline lists.\n"
        "# For example:\n"
        "# train: [fair_classifier, forest]\n"
        "# audit: {confidence: 0.9}\n"
    ),
    ".telemetry": "consent: false\n",
    ".gitignore": "conf/local/\n/data/\n/mlflow.db*\n/mlartifacts/\n/mlruns/\n/.viz/\n",
}
_HEADING = """\
# Your table. Edit this file, then `kedro run`. Keep text in double quotes.
# docs/settings.md of fair-ssl-pipeline explains every setting.
table:
"""
_COMMENTS = {
    "format_version": "",
    "path": "read afresh by every run",
    "sheet": "of a workbook",
    "encoding": "of a text file",
    "target": "the outcome; it may be blank",
    "positive": "the outcome that a person would want",
    "negative": "every other outcome; a value that is not listed is refused",
    "sensitive": "the groups to compare; they may be blank",
    "id": "copied to predictions, and keeps a row on its side of the split",
    "split_by": "rows that share this column's value, such as a customer, stay together",
    "features": "number, category or date",
    "drop": "columns to leave out without a warning, even if they are among the features",
    "unknown": 'values that mean "not known", as in {"status": ["pending"]}',
    "merge": 'values to join, as in {"sex": {"female": ["F", "woman"]}}',
    "decimal": '"." or ","; settles numbers such as 1,234',
    "day_first": "true or false; settles dates such as 01/02/2024",
    "constraint": "or another of demographic_parity, equal_opportunity, equalized_odds",
    "max_gap": "the largest gap between groups that counts as fair",
}


def require_free(folder: Path) -> None:
    """Refuse a folder in which a workspace would overwrite something, or could not run."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{str(folder)!r} is a file. Name a new folder.")
    if taken := [name for name in ("conf", "pyproject.toml") if (folder / name).exists()]:
        raise InputError(
            f"{str(folder)!r} already has {listing(taken)}, and init never overwrites a "
            f"workspace. Name a new folder, or edit {TABLE_FILE.as_posix()} there."
        )
    if re.search(r"[*?\[]", str(folder.resolve())):
        raise InputError(
            f"Kedro cannot find its settings below {str(folder.resolve())!r}, because the path "
            "has *, ? or [. Name another folder."
        )


def create(folder: Path, description: TableDescription | None) -> None:
    """Write the workspace. With no description, it runs the built-in tables."""
    require_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as name:
        staged = Path(name)
        for env in ("base", "local"):
            (staged / "conf" / env).mkdir(parents=True)
        # Kedro reads this one before it loads any project's code.
        shutil.copyfile(DEFAULTS / "logging.yml", staged / "conf/logging.yml")
        texts = _EXTRAS | {"pyproject.toml": _PROJECT.format(kedro=version("kedro"))}
        if description is not None:
            texts[str(TABLE_FILE)] = table_yaml(_anchored(description, folder))
        for file, text in texts.items():
            (staged / file).write_text(text, encoding="utf-8")
        for part in list(staged.iterdir()):
            if not (folder / part.name).exists():
                part.rename(folder / part.name)


def _anchored(description: TableDescription, folder: Path) -> TableDescription:
    """Point at the data so that the workspace can move: a file inside it moves with it."""
    given = Path(str(description.path))
    # The file itself is not resolved, since it may be a link to the latest export.
    path, root = given.parent.resolve() / given.name, folder.resolve()
    path = path.relative_to(root) if path.is_relative_to(root) else path
    return description.model_copy(update={"path": path.as_posix()})


def table_yaml(description: TableDescription) -> str:
    """Return the commented parameters file that Kedro reads back as `description`."""
    lines = []
    for key, comment in _COMMENTS.items():
        value = getattr(description, key)
        setting = f"  {key}:" if key == "features" else f"  {key}: {_flow(value)}"
        lines.append(f"{setting:<38}  # {comment}" if comment else setting)
        if key == "features":
            lines += [f"    {_quoted(name)}: {kind}" for name, kind in value.items()]
    return _HEADING + "\n".join(lines) + "\n"


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_quoted(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str):
        # OmegaConf would expand ${...} in a value, and reads backslashes before it in pairs.
        return _quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", value))
    return yaml.safe_dump(value).splitlines()[0]


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
