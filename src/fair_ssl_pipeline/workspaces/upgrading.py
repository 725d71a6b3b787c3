"""Take out of a workspace what it copied from the package, and keep what its user changed."""

import re
import shutil
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from fair_ssl_pipeline import moved
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import atomic_path, copy_permissions
from fair_ssl_pipeline.workspaces import loader
from fair_ssl_pipeline.workspaces.defaults import DEFAULTS, Config, changes
from fair_ssl_pipeline.workspaces.first_settings import ON_INTERSECTIONS
from fair_ssl_pipeline.workspaces.folder import ignore_private

# Kinds of file whose top-level entries replace the default ones whole.
_WHOLE_ENTRIES = ("catalog", "studies")
_HEADING = "# What this workspace changes. The package has every other setting.\n"
# Releases 1 and 2 wrote `judge_intersections: false` into every workspace. Each file is known by
# words that only they wrote, so a `false` that its user sets today stays.
_UNCHOSEN_FALSE = {
    "parameters_evaluate.yml": (
        r"(# The constraint and its limit are table\.constraint and table\.max_gap\.(?s:.*?)"
        r"judge_intersections: )false(?=\r?$)"
    ),
    "parameters.yml": (
        r"(judge_intersections: )false  # true: combinations of the sensitive [^\r\n]*"
        r"|(# What this workspace changes\. Every other (?s:.*?)judge_intersections: )false(?=\r?$)"
    ),
}

Edits = dict[Path, Config]  # by path below conf/: what stays of the file, perhaps nothing


def allow_intersection_vetoes(root: Path) -> str | None:
    """Give an old workspace today's `judge_intersections`. Say so, if that changed a file."""
    for name, pattern in _UNCHOSEN_FALSE.items():
        file = root / "conf/base" / name
        text = file.read_bytes().decode(errors="surrogateescape") if file.is_file() else ""
        if not (found := re.search(pattern, text, re.MULTILINE)):
            continue
        before = text[: found.end(found.lastindex or 0)]
        text = f"{before}null  # {ON_INTERSECTIONS}{text[found.end() :]}"
        where = f"audit.judge_intersections in conf/base/{name}"
        try:
            with atomic_path(file) as scratch:
                scratch.write_bytes(text.encode(errors="surrogateescape"))
        except OSError:
            return f"Set {where} to null, or a wide gap at an intersection can still pass."
        return (
            f"{where} was an earlier release's false, and is now null: a wide gap at an "
            "intersection of the sensitive columns vetoes a pass. Write false to only show them."
        )
    return None


def upgrade(root: Path) -> str:
    """Thin the files under conf/, and say what was done. Every run reads the same settings."""
    migrated = allow_intersection_vetoes(root)
    conf = root / "conf"
    edits = _edits(conf)
    if not edits:
        return migrated or "This workspace holds only its own settings. Nothing was changed."
    loader.register_resolvers(root)
    with tempfile.TemporaryDirectory() as scratch:
        trial = Path(shutil.copytree(conf, Path(scratch) / "conf", ignore=_credentials))
        _apply(edits, trial)
        if _effective(trial) != _effective(conf):
            raise InputError(
                "Without its copies of the defaults, this workspace would read other settings. "
                "Nothing was changed, and it runs as it is.",
                code="upgrade_changes_settings",
            )
    ignore_private(root)
    backup = root / f"conf-before-{datetime.now():%Y%m%d-%H%M%S}"
    backup.mkdir(conf.stat().st_mode, exist_ok=True)
    for name in edits:
        with atomic_path(backup / name) as copy:
            copy.touch(0o600)
            shutil.copyfile(conf / name, copy)
        copy_permissions(conf / name, backup / name)
    _apply(edits, conf)
    left = sorted(file.relative_to(root).as_posix() for file in conf.glob("*/*.y*ml"))
    return "\n".join(
        [
            f"Took the package's defaults out of {len(edits)} files. As they were, with your "
            f"comments, they are in {backup.name}/. Your own settings are in:",
            *(f"  {name}" for name in left),
            *filter(None, [migrated]),
        ]
    )


def _edits(conf: Path) -> Edits:
    texts = [file.read_text("utf-8") for file in conf.glob("base/**/*.y*ml")]
    referred_to = {name for text in texts for name in re.findall(r"\$\{(\w+)[.\[}]", text)}
    edits = {}
    for default in sorted(DEFAULTS.glob("*/*.yml")):
        name = default.relative_to(DEFAULTS)
        if not (conf / name).is_file():
            continue
        own, usual = _read(conf / name), _read(default)
        if name.parent.name != "base":  # An env that differs at all replaces the default one.
            is_copy = own == usual and len(list((conf / name.parent).iterdir())) == 1
            kept = {} if is_copy else own
        elif name.stem in _WHOLE_ENTRIES:
            kept = {key: entry for key, entry in own.items() if _renamed(entry) != usual.get(key)}
        else:
            kept = changes(own, usual)
        kept |= {key: own[key] for key in own if key in referred_to}
        if kept != own:
            edits[name] = kept
    return edits


def _renamed(value: Any) -> Any:
    """A copy that release 1 made may name a class by its old path."""
    if isinstance(value, dict):
        return {key: _renamed(each) for key, each in value.items()}
    return moved.current(value) if isinstance(value, str) else value


def _read(file: Path) -> Any:
    return OmegaConf.to_container(OmegaConf.load(file), resolve=False)


def _apply(edits: Edits, conf: Path) -> None:
    """Each edit alone keeps the settings as they are, so a crash between two does no harm."""
    for name, kept in edits.items():
        if kept:
            with atomic_path(conf / name) as scratch:
                text = OmegaConf.to_yaml(kept)
                scratch.write_text(_HEADING + text, "utf-8")
        else:
            (conf / name).unlink()
            if name.parent.name != "base":
                (conf / name.parent).rmdir()


def _effective(conf: Path) -> list[Config]:
    loaders = [loader.WorkspaceLoader(conf, env, **loader.ARGUMENTS) for env in loader.envs(conf)]
    return [each[key] for each in loaders for key in ("parameters", "catalog", "mlflow")]


def _credentials(_: str, names: list[str]) -> list[str]:
    return [name for name in names if name.startswith("credentials")]
