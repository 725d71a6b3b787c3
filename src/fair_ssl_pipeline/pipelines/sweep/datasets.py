"""The catalog's entries for the studies and their reports."""

from typing import Any

from omegaconf import OmegaConf

from fair_ssl_pipeline.experiments.studies.report import Report, SavedReport
from fair_ssl_pipeline.pipelines.datasets import PathDataset


class StudiesDataset(PathDataset):
    """The studies by name. As parameters, they would add half a second to every command."""

    def load(self) -> Any:
        return OmegaConf.to_object(OmegaConf.load(self.path))


class ReportsDataset(PathDataset):
    """A folder for each study. It saves one report, and loads them all by name."""

    def load(self) -> dict[str, SavedReport]:
        folders = sorted(file.parent for file in self.path.glob("*/report.md"))
        return {folder.name: SavedReport(folder) for folder in folders}

    def save(self, data: Report) -> None:
        data.save(self.path / data.name)
