"""`Embedder`, for text and images in a scikit-learn pipeline."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fair_ssl_pipeline.data.embedding import encoders
from fair_ssl_pipeline.data.embedding.cache import MemoryCache
from fair_ssl_pipeline.data.embedding.columns import Storage, embed
from fair_ssl_pipeline.data.embedding.projection import COMPONENTS, fit_projections, projected
from fair_ssl_pipeline.data.reader.labels import read_free_text
from fair_ssl_pipeline.errors import InputError, suggestion

_OF_THIS_PROCESS = MemoryCache()  # shared by clones, so that cross-validation embeds a row once


class Embedder(TransformerMixin, BaseEstimator):
    """Replace a frame's text and image columns by principal components of their embeddings.

    The encoders are pretrained and frozen. `fit` pins their revisions and finds the components.
    A blank cell gives blank components, and the other columns pass through.

    Parameters
    ----------
    text
        The columns of free text.
    images
        The columns whose cells are paths of image files, or their bytes.
    text_model
        A name on the Hugging Face hub, with an optional `@revision`, or a folder.
    image_model
        The same, for images.
    n_components
        How many numbers a column becomes. Fewer than five times as many rows give fewer.
    cache
        A file that keeps embeddings between runs. By default they last as long as the process.
    """

    def __init__(
        self,
        text: Sequence[str] | str = (),
        images: Sequence[str] | str = (),
        text_model: str | os.PathLike[str] = encoders.DEFAULTS["text"],
        image_model: str | os.PathLike[str] = encoders.DEFAULTS["image"],
        n_components: int = COMPONENTS,
        cache: str | os.PathLike[str] | None = None,
    ) -> None:
        self.text, self.images = text, images
        self.text_model, self.image_model = text_model, image_model
        self.n_components, self.cache = n_components, cache

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Embed the training rows, and find their principal components."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None, **_: Any) -> pd.DataFrame:
        """`fit`, then `transform`."""
        text, images = ([e] if isinstance(e, str) else list(e) for e in (self.text, self.images))
        self.kinds_ = dict.fromkeys(text, "text") | dict.fromkeys(images, "image")
        if not self.kinds_ or set(text) & set(images):
            raise InputError(
                "Name at least one column, in either `text` or `images`.", code="invalid_setting"
            )
        if not isinstance(self.n_components, int | np.integer) or self.n_components < 1:
            raise InputError(
                "n_components is {value!r}, but must be a whole number of 1 or more.",
                code="invalid_setting",
                value=self.n_components,
            )
        self._require_columns(X)
        models = {"text": self.text_model, "image": self.image_model}
        self.encoders_ = {
            kind: encoders.pinned(os.fspath(models[kind])) for kind in self.kinds_.values()
        }
        table = self._embedded(X)
        self.projections_ = fit_projections(table, self.kinds_, self.n_components)
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(object), X.shape[1]
        return projected(X, table, self.projections_)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the other columns, then `COLUMN_pc1`, `COLUMN_pc2` and so on for each of these."""
        check_is_fitted(self, "projections_")
        self._require_columns(X)
        return projected(X, self._embedded(X), self.projections_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The columns that `transform` returns."""
        check_is_fitted(self, "projections_")
        names = [name for name in self.feature_names_in_ if name not in self.kinds_]
        names += [each for name, own in self.projections_.items() for each in own.names(name)]
        return np.array(names, dtype=object)

    def _require_columns(self, X: Any) -> None:
        names = list(X.columns) if isinstance(X, pd.DataFrame) else []
        for name in self.kinds_:
            if names.count(name) != 1:
                raise InputError(
                    "X must be a pandas DataFrame with one column {column!r}.{hint}",
                    code="missing_column",
                    column=name,
                    hint=suggestion(str(name), map(str, names)),
                )

    def _embedded(self, X: pd.DataFrame) -> pd.DataFrame:
        cells = X[list(self.kinds_)].reset_index(drop=True)
        for name, kind in self.kinds_.items():
            if kind == "text" or pd.api.types.infer_dtype(cells[name]) == "string":
                cells[name] = read_free_text(cells[name])
        cache = _OF_THIS_PROCESS if self.cache is None else Path(self.cache).expanduser()
        return embed(cells, self.kinds_, self.encoders_, Storage(Path(), cache))
