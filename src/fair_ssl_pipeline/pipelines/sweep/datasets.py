"""The catalog's entries for the studies and their reports."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from fair_ssl_pipeline.pipelines.storage import FileDataset
from fair_ssl_pipeline.research.studies.document import SavedReport, StudyReport
from fair_ssl_pipeline.workspaces.defaults import DEFAULTS


class StudiesDataset(FileDataset):
    """The package's studies, then the workspace's. As parameters, they would slow each command."""

    def read(self, path: Path) -> Any:
        files = [file for file in (DEFAULTS / "base/studies.yml", path) if file.exists()]
        read: list[Any] = [OmegaConf.to_object(OmegaConf.load(file)) for file in files]
        return {name: study for studies in read for name, study in studies.items()}


class ReportsDataset(FileDataset):
    """A folder for each study. It saves one report, and loads them all by name."""

    is_folder = True

    def read(self, path: Path) -> dict[str, SavedReport]:
        folders = sorted(file.parent for file in path.glob("*/report.md"))
        return {folder.name: SavedReport(folder) for folder in folders}

    def write(self, data: StudyReport, path: Path) -> None:
        data.save(path / data.name)
