"""The catalog's entries for what a search finds."""

from typing import Any

import pandas as pd
import yaml

from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.files import output_path
from fair_ssl_pipeline.pipelines.datasets import PathDataset


class TrialsDataset(PathDataset):
    """The trials as CSV."""

    def load(self) -> pd.DataFrame:
        return pd.read_csv(self.path, converters={"problem": str})

    def save(self, data: pd.DataFrame) -> None:
        with output_path(self.path) as scratch:
            write_csv(data, scratch)


class ParametersDataset(PathDataset):
    """A parameters file. A save replaces the models that it names, and keeps the others."""

    def load(self) -> dict[str, Any]:
        return yaml.safe_load(self.path.read_bytes())

    def save(self, data: dict[str, Any]) -> None:
        earlier = (self.load() or {}).get("models", {}) if self.exists() else {}
        merged = {"models": earlier | data["models"]}
        text = yaml.safe_dump(merged, sort_keys=False, default_flow_style=None)
        with output_path(self.path) as scratch:
            scratch.write_text(f"# To use these, copy this file to conf/local/.\n{text}", "utf-8")
