"""The catalog's datasets. Kedro's own write in place, so a killed run would leave half a file."""

import base64
import json
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
from kedro.io import AbstractDataset, DatasetError
from kedro_datasets._typing import ImagePreview, TablePreview
from matplotlib.figure import Figure
from pyarrow.parquet import read_metadata

from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data.dataset import Dataset, data_fingerprint, read_header
from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import keep_copy, output_path, remove_output
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.report import png
from fair_ssl_pipeline.serving.packed import Packed
from fair_ssl_pipeline.serving.saving import VERSION_ENTRY, load_object, save_object

_TEXT_COLUMNS = ("model", "note", "why_not", "feature", "bin")
_UNLOADABLE = "cannot be loaded"


def _is_our_parquet(path: Path) -> bool:
    try:
        return bool(read_header(path))
    except InputError:
        return False


def _is_our_skops(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return VERSION_ENTRY in archive.namelist()
    except BadZipFile:
        return False


def _save_object(data: Any, path: Path) -> None:
    with output_path(path, _is_our_skops) as scratch:
        save_object(data, scratch)


class PathDataset(AbstractDataset):
    """Loads as the path itself. The others build on it."""

    def __init__(self, filepath: str, metadata: dict[str, Any] | None = None) -> None:
        self.path = Path(filepath)
        self.metadata = metadata

    def load(self) -> Any:
        return self.path

    def save(self, data: Any) -> None:
        raise DatasetError(f"{self.path} is read-only.")

    def _exists(self) -> bool:
        return self.path.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": str(self.path)}


class RowsDataset(PathDataset):
    """`Dataset` as Parquet. It has no preview, which would put people's rows in kedro-viz."""

    _read: tuple[object, Dataset] | None = None  # A dozen nodes read the training rows.

    def load(self) -> Dataset:
        file = self.path.stat()
        stamp = file.st_ino, file.st_mtime_ns, file.st_size
        if self._read is None or self._read[0] != stamp:
            self._read = stamp, Dataset.load(self.path)
        return replace(self._read[1], table=self._read[1].table.copy(deep=False))

    def _release(self) -> None:
        self._read = None

    def save(self, data: Dataset) -> None:
        with output_path(self.path, _is_our_parquet) as scratch:
            replace(data, fingerprint=self._earlier_name(data) or data.fingerprint).save(scratch)

    def _earlier_name(self, data: Dataset) -> str | None:
        """Release 1's fingerprint for this very table, which the stored models still carry.

        It included the limit, so it differs from today's wherever that is not the default.
        """
        try:
            stored = read_header(self.path)["fingerprint"]
            if (
                data.split_rule
                or stored == data.fingerprint
                or read_metadata(self.path).num_rows != len(data)
            ):
                return None
            rows = Dataset.load(self.path)
        except (FileNotFoundError, InputError):
            return None
        return (
            stored if data_fingerprint(rows.table, rows.description) == data.fingerprint else None
        )

    def fingerprint(self) -> str:
        """The fingerprint of the stored rows, without reading them."""
        return read_header(self.path)["fingerprint"]


class OptionalRowsDataset(PathDataset):
    """`Dataset` that most runs do without. No rows means no file, and no file loads as None."""

    def load(self) -> Dataset | None:
        return Dataset.load(self.path) if self.path.exists() else None

    def save(self, data: Dataset) -> None:
        if len(data):
            with output_path(self.path, _is_our_parquet) as scratch:
                data.save(scratch)
        else:
            remove_output(self.path, _is_our_parquet)


class ObjectDataset(PathDataset):
    """A fitted object, without pickle. Several nodes read it, so it is built only once."""

    _built: tuple[bytes, Any] = (b"", None)

    def load(self) -> Any:
        content = self.path.read_bytes()
        if not content or content != self._built[0]:
            self._built = content, load_object(self.path)
        return self._built[1]

    def save(self, data: Any) -> None:
        _save_object(data, self.path)

    def fingerprint(self) -> str:
        """The fingerprint of the rows that the object was fitted on."""
        return self.load().fingerprint


class ModelsDataset(PathDataset):
    """A folder with one file for each `Trained`, so that a bad file costs only its own model."""

    def file(self, name: str) -> Path:
        """Where one model is stored."""
        return self.path / f"{name}.skops"

    def load(self) -> list[Trained]:
        return [model for file in self._files() if (model := self._model(file)) is not None]

    def _files(self) -> list[Path]:
        return sorted(self.path.glob("[!.]*.skops"))

    def _model(self, file: Path) -> Trained | None:
        """None for a file that we would not give this name, such as a copy that the user saved."""
        try:
            model = load_object(file)
        except InputError as error:
            return Trained(file.stem, "", problem=f"{_UNLOADABLE}: {error}")
        return model if isinstance(model, Trained) and model.name == file.stem else None

    def save(self, data: list[Trained]) -> None:
        for model in data:
            try:
                folds = Packed.of(model.folds) if model.folds else ()
                _save_object(replace(model, folds=folds), self.file(model.name))
            except TypeError as error:
                unsaved = replace(
                    model, estimator=None, folds=(), problem=f"cannot be saved: {error}"
                )
                _save_object(unsaved, self.file(model.name))
        for file in set(self._files()) - {self.file(model.name) for model in data}:
            if (earlier := self._model(file)) is not None:
                if earlier.problem.startswith(_UNLOADABLE):
                    keep_copy(file)
                file.unlink()


class LeaderboardDataset(PathDataset):
    """The leaderboard as CSV."""

    def load(self) -> pd.DataFrame:
        return pd.read_csv(self.path, converters=dict.fromkeys(_TEXT_COLUMNS, str))

    def save(self, data: pd.DataFrame) -> None:
        with output_path(self.path) as scratch:
            write_csv(data, scratch)

    def preview(self) -> TablePreview:
        """What kedro-viz shows."""
        return TablePreview(json.loads(self.load().round(3).to_json(orient="split")))


class OptionalTableDataset(PathDataset):
    """A table as CSV. No rows means no file, and no file loads as None."""

    def load(self) -> pd.DataFrame | None:
        if not self.path.exists():
            return None
        return pd.read_csv(self.path, converters=dict.fromkeys(_TEXT_COLUMNS, str))

    def save(self, data: pd.DataFrame) -> None:
        if len(data):
            with output_path(self.path) as scratch:
                write_csv(data, scratch)
        else:
            remove_output(self.path)


class OptionalTextDataset(PathDataset):
    """Text as UTF-8. None of it means no file, and no file loads as None."""

    def load(self) -> str | None:
        return self.path.read_bytes().decode() if self.path.exists() else None

    def save(self, data: str) -> None:
        if not data:
            remove_output(self.path)
            return
        with output_path(self.path) as scratch:
            scratch.write_bytes(data.encode())


class JSONDataset(PathDataset):
    """Plain data as JSON."""

    def load(self) -> Any:
        return json.loads(self.path.read_bytes())

    def save(self, data: Any) -> None:
        with output_path(self.path) as scratch:
            scratch.write_text(json.dumps(data, indent=1) + "\n", encoding="utf-8")


class FigureDataset(PathDataset):
    """Saves a figure as PNG, and loads as the file's path."""

    def save(self, data: Figure) -> None:
        with output_path(self.path) as scratch:
            png.save(data, scratch)

    def preview(self) -> ImagePreview:
        """What kedro-viz shows."""
        return ImagePreview(base64.b64encode(self.path.read_bytes()).decode())


class AuditDataset(PathDataset):
    """An audit as JSON."""

    def load(self) -> AuditResult:
        return AuditResult.from_json(self.path)

    def save(self, data: AuditResult) -> None:
        with output_path(self.path) as scratch:
            data.to_json(scratch)

    def fingerprint(self) -> str:
        """The fingerprint of the rows that were audited."""
        return self.load().to_dict()["provenance"]["Data fingerprint"]


class ReportDataset(PathDataset):
    """Saves an audit as its HTML report, and loads as the file's path."""

    def save(self, data: AuditResult) -> None:
        with output_path(self.path) as scratch:
            data.to_html(scratch)
