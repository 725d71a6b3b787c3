"""The catalog's entries for the studies and their reports."""

from typing import Any

from omegaconf import OmegaConf

from fair_ssl_pipeline.pipelines.datasets import PathDataset
from fair_ssl_pipeline.research.studies.document import SavedReport, StudyReport
from fair_ssl_pipeline.workspaces.defaults import DEFAULTS


class StudiesDataset(PathDataset):
    """The package's studies, then the workspace's. As parameters, they would slow each command."""

    def load(self) -> Any:
        files = [file for file in (DEFAULTS / "base/studies.yml", self.path) if file.exists()]
        read: list[Any] = [OmegaConf.to_object(OmegaConf.load(file)) for file in files]
        return {name: study for studies in read for name, study in studies.items()}


class ReportsDataset(PathDataset):
    """A folder for each study. It saves one report, and loads them all by name."""

    def load(self) -> dict[str, SavedReport]:
        folders = sorted(file.parent for file in self.path.glob("*/report.md"))
        return {folder.name: SavedReport(folder) for folder in folders}

    def save(self, data: StudyReport) -> None:
        data.save(self.path / data.name)
