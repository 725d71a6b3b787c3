"""Fit the catalog to one run: to `input` and `output`, and to the nodes that a user has added."""

from collections.abc import Generator
from pathlib import Path
from typing import Any

from kedro.framework.hooks import hook_impl
from kedro.io import AbstractDataset, DataCatalog, DatasetError, MemoryDataset
from kedro.pipeline import Pipeline

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.pipelines.datasets import PathDataset, PredictionsDataset
from fair_ssl_pipeline.pipelines.parameters import IN_CATALOG, Parameters
from fair_ssl_pipeline.serving.batch import Predictions
from fair_ssl_pipeline.workspaces.folder import ignore_private
from fair_ssl_pipeline.workspaces.loader import default_parameters


class CatalogHooks:
    """Lets `predict` and a user's nodes go through the catalog."""

    @hook_impl(tryfirst=True)
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        # An entry that only names a path cannot hold what a user's node makes for it.
        for name in pipeline.all_outputs():
            if name in catalog and type(catalog.get(name)) is PathDataset:
                catalog[name] = MemoryDataset(copy_mode="assign")
        if "predictions" in pipeline.all_outputs():
            given = run_params.get("runtime_params") or {}
            _point_at_files(catalog, Path(run_params["project_path"]), "output" in given)

    @hook_impl(wrapper=True, tryfirst=True)
    def on_pipeline_error(self, error: BaseException) -> Generator[None, Any, Any]:
        """Rows are read as their decisions are saved. Kedro would wrap a refusal of them."""
        result = yield
        cause: BaseException | None = error
        while isinstance(cause, DatasetError):
            cause = cause.__cause__
        if cause is not error and isinstance(cause, InputError):
            raise cause from None
        return result


def _point_at_files(catalog: DataCatalog, root: Path, is_output_given: bool) -> None:
    """`input` and `output` win over the catalog. Relative paths start at the workspace."""
    parameters: Parameters = catalog.load(IN_CATALOG)
    if parameters.input:
        catalog["rows_to_score"] = PathDataset(root / Path(parameters.input).expanduser())
    output = parameters.output or ""
    if is_output_given or output != default_parameters()["output"]:
        target = root / Path(output).expanduser()
        if target.suffix.lower() != ".csv" or target.is_dir():
            raise InputError(
                "output is {output!r}, but must name a .csv file.",
                code="output_not_csv",
                output=output,
            )
        catalog["predictions"] = PredictionsDataset(target)
    source, sink = catalog.get("rows_to_score"), catalog.get("predictions")
    if isinstance(source, PathDataset) and not source.exists():
        if parameters.input:
            raise InputError(
                "There is no file '{path}' to score. Correct `input`.",
                code="no_file",
                path=source.location,
            )
        raise InputError(
            "Name the file to score: --params input=FILE. Or give the catalog an entry "
            "rows_to_score; {path} does not exist.",
            code="no_input",
            path=source.location,
        )
    if not isinstance(sink, PredictionsDataset):
        catalog["predictions"] = _AsFrame(sink)
    files = (getattr(each, "_filepath", None) for each in (source, sink))
    ignore_private(root, *(Path(each) for each in files if each))


class _AsFrame(AbstractDataset):
    """Hands another library's dataset all predictions at once. Each save would replace the last."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def save(self, data: Predictions) -> None:
        self.dataset.save(data.as_frame())
        data.announce("the catalog's predictions")

    def load(self) -> Any:
        return self.dataset.load()

    def _describe(self) -> dict[str, Any]:
        return {"dataset": type(self.dataset).__name__}
