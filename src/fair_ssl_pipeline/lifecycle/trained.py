"""A fitted model as the pipelines store it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.judging.operating_point import gives_reasons


@dataclass(frozen=True, eq=False)
class Trained:
    """A fitted estimator and its origin, or else the `problem` that left it without one."""

    name: str
    fingerprint: str  # of the data and the split
    estimator: Any = None
    problem: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    reference: bool = False
    warnings: list[str] = field(default_factory=list)
    seconds: float = 0.0
    # With these, `estimator` has seen every row, and the k-th of them has not seen fold k.
    folds: Sequence[Any] = ()

    @property
    def group_aware(self) -> bool:
        """Whether a decision needs the row's group."""
        return bool(getattr(self.estimator, "group_aware", False))

    @property
    def stores_rows(self) -> bool:
        """Whether the estimator keeps training rows."""
        return bool(getattr(self.estimator, "stores_rows_", False))

    @property
    def gives_reasons(self) -> bool:
        """Whether the rule can be read, and a refusal explained."""
        return gives_reasons(self.estimator)

    @property
    def has_representation(self) -> bool:
        """Whether `embed` works."""
        return hasattr(self.estimator, "transform")

    def inputs(self, rows: Dataset, fold: Any = None) -> dict[str, Any]:
        """The arguments that the estimator, or one of `folds`, decides from."""
        X = rows.X_for(self.estimator if fold is None else fold)
        return {"X": X, "sensitive_features": rows.s} if self.group_aware else {"X": X}

    def ask(self, rows: Dataset, question: Callable[[Any, dict[str, Any]], Any]) -> np.ndarray:
        """Put `question(estimator, inputs)` for each row to a fit that never trained on it."""
        if self.folds and rows.split_rule and len(rows):
            return rows.by_fold(self.folds, lambda fit, part: question(fit, self.inputs(part, fit)))
        return question(self.estimator, self.inputs(rows))

    def varied(self, change: Callable[[Any], Any]) -> Self:
        """The same model with another of its rules, which `change` takes from each fit."""
        folds = tuple(map(change, self.folds))
        return replace(self, estimator=change(self.estimator), folds=folds)

    def decide(self, rows: Dataset) -> np.ndarray:
        """Each row's decision, in the user's labels."""
        return self.ask(rows, lambda fit, inputs: fit.predict(**inputs))

    def decide_by_tolerance(self, rows: Dataset) -> dict[float, np.ndarray]:
        """The decisions at the tolerance in force, and at each that all of its fits hold."""
        in_force, fits = self.estimator.tolerance_, (self.estimator, *self.folds)
        tolerances = sorted(set.intersection(*(set(fit.tolerances_) for fit in fits)) | {in_force})
        if not len(rows):
            return dict.fromkeys(tolerances, np.zeros(0, object))

        def decide(fit: Any, inputs: dict[str, Any]) -> np.ndarray:
            decisions = fit.predict_by_tolerance(**inputs)
            # Under "auto" each fold picks its own, and that is the rule which was judged.
            decisions[in_force] = decisions[fit.tolerance_]
            return np.column_stack([decisions[tolerance] for tolerance in tolerances])

        return dict(zip(tolerances, self.ask(rows, decide).T, strict=True))

    def margin(self, rows: Dataset) -> np.ndarray:
        """What the rule ranks each row by, higher where more favourable."""

        def margin(fit: Any, inputs: dict[str, Any]) -> np.ndarray:
            is_last = fit.classes_[-1] == rows.description.favourable
            return np.asarray(fit.proba_and_margin(**inputs)[1], float) * (1 if is_last else -1)

        return self.ask(rows, margin)

    def probability(self, rows: Dataset) -> np.ndarray:
        """Each row's probability of the favourable outcome."""
        return self.probabilities(rows)[:, 1]

    def probabilities(self, rows: Dataset) -> np.ndarray:
        """(rows, labels), in the description's order. A class that training lacked has 0."""

        def by_label(fit: Any, inputs: dict[str, Any]) -> np.ndarray:
            by_class = pd.DataFrame(fit.predict_proba(**inputs), columns=fit.classes_)
            return by_class.reindex(columns=rows.description.labels, fill_value=0.0).to_numpy()

        return self.ask(rows, by_label)

    def embed(self, rows: Dataset) -> np.ndarray:
        """Each row's learned representation."""
        return self.estimator.transform(**self.inputs(rows))


def reason_of(error: Exception) -> str:
    """An error in one line, for the leaderboard."""
    text = " ".join(str(error).split())[:400]
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"
