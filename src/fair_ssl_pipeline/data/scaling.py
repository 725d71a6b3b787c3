"""The scaling of numbers, held as plain arrays so that it outlives the library that fitted it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.preprocessing import MinMaxScaler, QuantileTransformer, StandardScaler
from sklearn.utils import gen_batches

from fair_ssl_pipeline.data.rare import MIN_HOLDERS, blur

_QUANTILES = 256
_BATCH_CELLS = 1_000_000  # a scaler copies what it is given, several times
_KINDS = {StandardScaler: "standard", MinMaxScaler: "minmax", QuantileTransformer: "quantile"}


@dataclass(frozen=True, eq=False)
class Scaling:
    """What one of scikit-learn's scalers has learned. These fields are a stored format."""

    kind: str
    learned: dict[str, np.ndarray]  # its public attributes

    @classmethod
    def fit(cls, kind: str, numbers: np.ndarray) -> Self:
        """Learn from (rows, columns) with no blank."""
        count = int(np.clip(len(numbers) // MIN_HOLDERS, 2, _QUANTILES))
        scaler = _scaler(kind, count)
        if kind != "standard":  # These two need only the quantiles, or the first and the last.
            shares = np.linspace(0, 1, count if kind == "quantile" else 2)
            columns = map(np.sort, numbers.T)
            quantiles = np.sort([blur(np.quantile(each, shares), each) for each in columns])
            scaler.fit(quantiles.T)
            if kind == "quantile":  # As they are: the fit has interpolated between them.
                scaler.quantiles_ = quantiles.T
            return cls.of(scaler)
        for rows in gen_batches(len(numbers), max(_BATCH_CELLS // numbers.shape[1], 1)):
            scaler.partial_fit(numbers[rows])
        return cls.of(scaler)

    @classmethod
    def of(cls, scaler: Any) -> Self:
        """From a fitted scaler."""
        learned = {name: value for name, value in vars(scaler).items() if name.endswith("_")}
        return cls(_KINDS[type(scaler)], learned)

    def scaler(self) -> Any:
        """The fitted scaler."""
        scaler = _scaler(self.kind, len(self.learned.get("quantiles_", ())))
        vars(scaler).update(self.learned)
        return scaler

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        """Scale (rows, columns)."""
        learned = self.learned
        if self.kind == "standard":
            return (numbers - learned["mean_"]) / learned["scale_"]
        if self.kind == "minmax":
            return (numbers * learned["scale_"] + learned["min_"]).clip(0, 1)
        return self.scaler().transform(numbers)


def _scaler(kind: str, quantiles: int) -> Any:
    scalers = {
        "standard": StandardScaler(),
        "minmax": MinMaxScaler(clip=True),
        "quantile": QuantileTransformer(n_quantiles=quantiles, subsample=None),
    }
    return scalers[kind].set_output(transform="default")
