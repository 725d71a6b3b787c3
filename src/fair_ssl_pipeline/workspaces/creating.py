"""Write a workspace: a folder that is a Kedro project on top of the installed package."""

import re
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.errors import InputError, listing
from fair_ssl_pipeline.files import SCRATCH, ignore_in_git
from fair_ssl_pipeline.workspaces.defaults import DEFAULTS
from fair_ssl_pipeline.workspaces.first_settings import first_settings, table_yaml
from fair_ssl_pipeline.workspaces.folder import TABLES, ignore_private

TABLE_FILE = Path("conf/base/parameters_table.yml")
SETTINGS_FILE = Path("conf/base/parameters.yml")

_PROJECT = """\
[tool.kedro]
package_name = "fair_ssl_pipeline"
project_name = "fair-ssl-pipeline"
kedro_init_version = "{kedro}"
source_dir = "."
"""


def require_free(folder: Path) -> None:
    """Refuse a folder in which a workspace would overwrite something, or could not run."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{str(folder)!r} is a file. Name a new folder.", code="folder_is_a_file")
    if taken := [name for name in ("conf", "pyproject.toml") if (folder / name).exists()]:
        raise InputError(
            f"{str(folder)!r} already has {listing(taken)}, and init never overwrites a "
            f"workspace. Name a new folder, or edit {TABLE_FILE.as_posix()} there.",
            code="workspace_exists",
        )
    if re.search(r"[*?\[]", str(folder.resolve())):
        raise InputError(
            f"Kedro cannot find its settings below {str(folder.resolve())!r}, because the path "
            "has *, ? or [. Name another folder.",
            code="wildcard_in_path",
        )


def create(
    folder: Path,
    description: TableDescription | None,
    table: pd.DataFrame | None = None,
    goal: Goal | None = None,
) -> list[str]:
    """Write the workspace, and return what was chosen for it, in sentences.

    With no description, it runs the built-in tables. `table` is the ingested one.
    """
    require_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):
        ignore_in_git(folder, TABLES)
    table_file = description.path if description else None
    ignore_private(folder, table_file and Path(table_file).absolute())
    with tempfile.TemporaryDirectory(dir=folder, prefix=SCRATCH) as name:
        staged = Path(name)
        for env in ("base", "local"):
            (staged / "conf" / env).mkdir(parents=True)
        # Kedro reads this one before it loads any project's code.
        shutil.copyfile(DEFAULTS / "logging.yml", staged / "conf/logging.yml")
        texts = {
            ".telemetry": "consent: false\n",
            "pyproject.toml": _PROJECT.format(kedro=version("kedro")),
        }
        texts[str(SETTINGS_FILE)], chosen = first_settings(folder, description, table, goal)
        if description is not None:
            texts[str(TABLE_FILE)] = table_yaml(_with_portable_path(description, folder))
        for file, text in texts.items():
            (staged / file).write_text(text, encoding="utf-8")
        for part in list(staged.iterdir()):
            if not (folder / part.name).exists():
                part.rename(folder / part.name)
    return chosen


def _with_portable_path(description: TableDescription, folder: Path) -> TableDescription:
    """Point at the data so that the workspace can move: a file inside it moves with it."""
    given = Path(str(description.path))
    # The file itself is not resolved, since it may be a link to the latest export.
    path, root = given.parent.resolve() / given.name, folder.resolve()
    path = path.relative_to(root) if path.is_relative_to(root) else path
    return description.model_copy(update={"path": path.as_posix()})
