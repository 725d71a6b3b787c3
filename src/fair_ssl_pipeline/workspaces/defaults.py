"""The settings that come with the package, and how a workspace's own lie over them."""

from pathlib import Path
from typing import Any

import yaml

DEFAULTS = Path(__file__).parents[1] / "conf"
Config = dict[str, Any]


def overlay(below: Config, above: Config) -> Config:
    """Change single settings, and leave the rest of their section alone."""
    merged = dict(below)
    for key, value in above.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = overlay(merged[key], value) if both else value
    return merged


def changes(own: Config, usual: Config) -> Config:
    """The settings of `own` that `usual` lacks or has otherwise. A model's entry stays whole."""
    changed = {}
    for key, value in own.items():
        if key not in usual:
            changed[key] = value
        elif value != usual[key]:
            is_section = isinstance(value, dict) and isinstance(usual[key], dict)
            changed[key] = changes(value, usual[key]) if is_section else value
    for name in whole_models(own):
        if own["models"][name] != usual.get("models", {}).get(name):
            changed.setdefault("models", {})[name] = own["models"][name]
    return {key: value for key, value in changed.items() if value != {} or own[key] == {}}


def whole_models(parameters: Config) -> set[str]:
    """The entries of `models` that name their method, and so owe nothing to a default entry."""
    models = parameters.get("models")
    entries = models.items() if isinstance(models, dict) else ()
    return {name for name, entry in entries if isinstance(entry, dict) and "method" in entry}


def describes_a_table(root: Path) -> bool:
    """Whether a workspace has a table of its own, in any env: a run reads only one of them."""
    for file in root.glob("conf/**/*.y*ml"):
        if "parameters" in file.relative_to(root).as_posix():
            settings = yaml.safe_load(file.read_bytes()) or {}
            if "target" in (settings.get("table") or {}):
                return True
    return False


def names_dataset(parameters: Config) -> bool:
    """Whether an env names its table, and so owes nothing to the default env of its name."""
    dataset = parameters.get("dataset")
    return isinstance(dataset, dict) and "name" in dataset
