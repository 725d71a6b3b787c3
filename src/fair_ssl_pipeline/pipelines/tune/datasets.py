"""The catalog's entries for what a search finds."""

from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.files import output_path
from fair_ssl_pipeline.pipelines.storage import FileDataset


class TrialsDataset(FileDataset):
    """The trials as CSV."""

    def read(self, path: Path) -> pd.DataFrame:
        return pd.read_csv(path, converters={"problem": str})

    def write(self, data: pd.DataFrame, path: Path) -> None:
        with output_path(path) as scratch:
            write_csv(data, scratch)


class ParametersDataset(FileDataset):
    """A parameters file. A save replaces the models that it names, and keeps the others."""

    def read(self, path: Path) -> dict[str, Any]:
        return yaml.safe_load(path.read_bytes())

    def write(self, data: dict[str, Any], path: Path) -> None:
        earlier = (self.load() or {}).get("models", {}) if self.exists() else {}
        merged = {"models": earlier | data["models"]}
        text = yaml.safe_dump(merged, sort_keys=False, default_flow_style=None)
        with output_path(path) as scratch:
            scratch.write_text(f"# To use these, copy this file to conf/local/.\n{text}", "utf-8")
