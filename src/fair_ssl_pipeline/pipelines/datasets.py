"""The catalog's datasets. Their previews in kedro-viz hold aggregates, never a person's row."""

import base64
import errno
import json
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
from kedro_datasets._typing import ImagePreview, JSONPreview, TablePreview
from pyarrow.parquet import read_metadata

from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data.dataset import Dataset, data_fingerprint, read_header
from fair_ssl_pipeline.data.writing import write_csv
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.files import keep_copy, output_path, remove_output
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.pipelines.storage import FileDataset, stamp
from fair_ssl_pipeline.report.chart import Chart
from fair_ssl_pipeline.serving.batch import Predictions
from fair_ssl_pipeline.serving.packed import Packed
from fair_ssl_pipeline.serving.saving import VERSION_ENTRY, load_object, save_object

_TEXT_COLUMNS = ("model", "note", "why_not", "feature", "bin")
_PREVIEWED = ("verdict", "gap", "interval", "summary")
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


def _has_content(path: Path) -> bool:
    """A versioned entry stores nothing as an empty file."""
    return path.is_file() and path.stat().st_size > 0


def _preview(table: pd.DataFrame) -> TablePreview:
    return TablePreview(json.loads(table.round(3).to_json(orient="split")))


def _save_object(data: Any, path: Path) -> None:
    with output_path(path, _is_our_skops) as scratch:
        save_object(data, scratch)


class PathDataset(FileDataset):
    """Loads as the path itself, for a node that reads or writes there in its own way."""

    def read(self, path: Path) -> Path:
        if self.is_remote and not path.is_file():
            raise InputError(
                "{url} is not a file, and this entry's folder must be on this machine.",
                code="remote_folder",
                url=self.location,
            )
        return path


class RowsDataset(FileDataset):
    """`Dataset` as Parquet."""

    _read: tuple[object, Dataset] | None = None  # A dozen nodes read the training rows.

    def read(self, path: Path) -> Dataset:
        now = stamp(path)
        if self._read is None or self._read[0] != now:
            self._read = now, Dataset.load(path)
        return replace(self._read[1], table=self._read[1].table.copy(deep=False))

    def _release(self) -> None:
        super()._release()
        self._read = None

    def write(self, data: Dataset, path: Path) -> None:
        with output_path(path, _is_our_parquet) as scratch:
            fingerprint = self._earlier_name(data, path) or data.fingerprint
            replace(data, fingerprint=fingerprint).save(scratch)

    def _earlier_name(self, data: Dataset, path: Path) -> str | None:
        """Release 1's fingerprint for this very table, which the stored models still carry.

        It included the limit, so it differs from today's wherever that is not the default.
        """
        try:
            stored = read_header(path)["fingerprint"]
            if (
                data.split_rule
                or stored == data.fingerprint
                or read_metadata(path).num_rows != len(data)
            ):
                return None
            rows = Dataset.load(path)
        except (FileNotFoundError, InputError):
            return None
        return (
            stored if data_fingerprint(rows.table, rows.description) == data.fingerprint else None
        )

    def fingerprint(self) -> str:
        """The fingerprint of the stored rows, without reading them."""
        return read_header(self.path)["fingerprint"]

    def preview(self) -> TablePreview:
        """Each column's type, and in how many rows it is known."""
        table = self.load().table
        columns = {"column": list(table), "type": list(map(str, table.dtypes))}
        return _preview(pd.DataFrame(columns | {"known": list(table.count()), "rows": len(table)}))


class OptionalRowsDataset(FileDataset):
    """`Dataset` that most runs do without. No rows means no file, and no file loads as None."""

    def read(self, path: Path) -> Dataset | None:
        return Dataset.load(path) if _has_content(path) else None

    def write(self, data: Dataset, path: Path) -> None:
        if len(data):
            with output_path(path, _is_our_parquet) as scratch:
                data.save(scratch)
        else:
            remove_output(path, _is_our_parquet)


class ObjectDataset(FileDataset):
    """A fitted object, without pickle. Several nodes read it, so it is built only once."""

    _built: tuple[bytes, Any] = (b"", None)

    def read(self, path: Path) -> Any:
        content = path.read_bytes()
        if not content or content != self._built[0]:
            self._built = content, load_object(path)
        return self._built[1]

    def write(self, data: Any, path: Path) -> None:
        _save_object(data, path)

    def fingerprint(self) -> str:
        """The fingerprint of the rows that the object was fitted on."""
        return self.load().fingerprint


class ModelsDataset(FileDataset):
    """A folder with one file for each `Trained`, so that a bad file costs only its own model."""

    is_folder = True

    def file(self, name: str, folder: Path | None = None) -> Path:
        """Where one model is stored."""
        return (folder or self.path) / f"{name}.skops"

    def read(self, path: Path) -> list[Trained]:
        return [model for file in self._files(path) if (model := self._model(file)) is not None]

    def _files(self, path: Path) -> list[Path]:
        return sorted(path.glob("[!.]*.skops"))

    def _model(self, file: Path) -> Trained | None:
        """None for a file that we would not give this name, such as a copy that the user saved."""
        try:
            model = load_object(file)
        except InputError as error:
            return Trained(file.stem, "", problem=f"{_UNLOADABLE}: {error}")
        return model if isinstance(model, Trained) and model.name == file.stem else None

    def write(self, data: list[Trained], path: Path) -> None:
        for model in data:
            try:
                folds = Packed.of(model.folds) if model.folds else ()
                _save_object(replace(model, folds=folds), self.file(model.name, path))
            except TypeError as error:
                unsaved = replace(
                    model, estimator=None, folds=(), problem=f"cannot be saved: {error}"
                )
                _save_object(unsaved, self.file(model.name, path))
        for file in set(self._files(path)) - {self.file(model.name, path) for model in data}:
            if (earlier := self._model(file)) is not None:
                if earlier.problem.startswith(_UNLOADABLE):
                    keep_copy(file)
                file.unlink()

    def preview(self) -> TablePreview:
        """Each model's method and the time that its fit took."""
        rows = [(m.name, m.settings.get("method"), m.seconds, m.problem) for m in self.load()]
        return _preview(pd.DataFrame(rows, columns=["model", "method", "seconds", "problem"]))


class LeaderboardDataset(FileDataset):
    """The leaderboard as CSV."""

    def read(self, path: Path) -> pd.DataFrame:
        return pd.read_csv(path, converters=dict.fromkeys(_TEXT_COLUMNS, str))

    def write(self, data: pd.DataFrame, path: Path) -> None:
        with output_path(path) as scratch:
            write_csv(data, scratch)

    def preview(self) -> TablePreview:
        """What kedro-viz shows."""
        return _preview(self.load())


class PredictionsDataset(FileDataset):
    """Decisions as CSV, written a part at a time."""

    def read(self, path: Path) -> pd.DataFrame:
        return pd.read_csv(path, converters={0: str})  # The id keeps its leading zeros.

    def write(self, data: Predictions, path: Path) -> None:
        if path.resolve() in [each.resolve() for each in data.tables]:
            raise InputError(
                "output is {output!r}, which would overwrite a table. Name another file.",
                code="output_is_a_table",
                output=str(path),
            )
        try:
            with output_path(path, tag="predict") as scratch:
                data.to_csv(scratch)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
                raise
            raise InputError(
                "'{path}' cannot be written: {cause}. Close it if it is open, or add output=FILE "
                "to --params, in a folder that you may write to.",
                code="output_not_writable",
                path=path,
                cause=error.strerror,
            ) from None
        data.announce(self.location if self.is_remote else str(path))


class OptionalTableDataset(FileDataset):
    """A table as CSV. No rows means no file, and no file loads as None."""

    def read(self, path: Path) -> pd.DataFrame | None:
        if not _has_content(path):
            return None
        return pd.read_csv(path, converters=dict.fromkeys(_TEXT_COLUMNS, str))

    def write(self, data: pd.DataFrame, path: Path) -> None:
        if len(data):
            with output_path(path) as scratch:
                write_csv(data, scratch)
        else:
            remove_output(path)


class OptionalTextDataset(FileDataset):
    """Text as UTF-8. None of it means no file, and no file loads as None."""

    def read(self, path: Path) -> str | None:
        return path.read_bytes().decode() if _has_content(path) else None

    def write(self, data: str, path: Path) -> None:
        if not data:
            remove_output(path)
            return
        with output_path(path) as scratch:
            scratch.write_bytes(data.encode())


class JSONDataset(FileDataset):
    """Plain data as JSON."""

    def read(self, path: Path) -> Any:
        return json.loads(path.read_bytes())

    def write(self, data: Any, path: Path) -> None:
        with output_path(path) as scratch:
            scratch.write_text(json.dumps(data, indent=1) + "\n", encoding="utf-8")

    def preview(self) -> JSONPreview:
        """What kedro-viz shows."""
        return JSONPreview(json.dumps(self.load()))


class FigureDataset(FileDataset):
    """Saves a `Chart` or a matplotlib figure as PNG, and loads as the file's path."""

    def write(self, data: Any, path: Path) -> None:
        from fair_ssl_pipeline.report import png  # Scoring does without matplotlib.

        with output_path(path) as scratch:
            png.save(png.painted(data) if isinstance(data, Chart) else data, scratch)

    def preview(self) -> ImagePreview:
        """What kedro-viz shows."""
        return ImagePreview(base64.b64encode(self.path.read_bytes()).decode())


class AuditDataset(FileDataset):
    """An audit as JSON."""

    def read(self, path: Path) -> AuditResult:
        return AuditResult.from_json(path)

    def write(self, data: AuditResult, path: Path) -> None:
        with output_path(path) as scratch:
            data.to_json(scratch)

    def fingerprint(self) -> str:
        """The fingerprint of the rows that were audited."""
        return self.load().to_dict()["provenance"]["Data fingerprint"]

    def preview(self) -> JSONPreview:
        """The verdict, and the gap that it rests on."""
        audit = self.load().to_dict()
        return JSONPreview(json.dumps({name: audit.get(name) for name in _PREVIEWED}))


class ReportDataset(FileDataset):
    """Saves an audit as its HTML report, and loads as the file's path."""

    def write(self, data: AuditResult, path: Path) -> None:
        with output_path(path) as scratch:
            data.to_html(scratch)
