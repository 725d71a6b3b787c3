"""eDisMCC as Appendix 1 of the FairSwiRL paper measures it, from training and validation rows."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fair_ssl_pipeline import metrics
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.methods.heads import make_head
from fair_ssl_pipeline.research.sweeps.cells import Outcome
from fair_ssl_pipeline.research.sweeps.models import Model, jobs_for
from fair_ssl_pipeline.workflow.fitting import fit_models
from fair_ssl_pipeline.workflow.scoring import group_recovery, score_decisions
from fair_ssl_pipeline.workflow.trained import Trained, reason_of


@dataclass(frozen=True, eq=False)
class Objective:
    """MCC on the validation rows; SAD and MCC_s on half of the unlabeled training rows.

    With `head_only`, every trial shares the network of `model`, and fits only its own head.
    """

    model: Model
    train: Rows
    validation: Rows
    head_only: bool

    def __post_init__(self) -> None:
        if self.validation.y.nunique() < 2:
            raise InputError(
                f"Tuning needs validation rows with each outcome, and {self.validation.y.count()} "
                "have one. Label more rows; in paper mode, use protocol A or C."
            )

    def __call__(self, settings: dict[str, Any]) -> Outcome:
        """The figures of the model with these settings, or the reason that it has none."""
        start = time.process_time()
        try:
            outcome = Outcome(self._figures(self.model.changed(settings), bool(settings)))
        except Exception as error:  # a setting that diverges must not end the search
            outcome = Outcome(problem=reason_of(error))
        return replace(outcome, cpu_seconds=time.process_time() - start)

    def _figures(self, model: Model, changed: bool) -> dict[str, float]:
        trained, mcc_s = self._network if self.head_only else self._fit(model)
        decide = self._new_head(model, trained) if self.head_only and changed else trained.decide
        mcc, sad = (
            score_decisions(rows, decide(rows), model.audit.requirement(rows))[figure]
            for figure, rows in {"mcc": self.validation, "sad": self._halves[1]}.items()
        )
        edis_mcc = mcc * metrics.discount(sad + abs(mcc_s))
        if np.isnan(edis_mcc):
            raise InputError("SAD is undefined: the rows that judge it hold fewer than two groups.")
        return {"edis_mcc": edis_mcc, "mcc": mcc, "sad": sad, "mcc_s": mcc_s}

    def _fit(self, model: Model) -> tuple[Trained, float]:
        (trained,) = fit_models(jobs_for([(model, self.train, self.validation)]))
        if trained.problem:
            raise InputError(trained.problem)
        if not trained.has_representation:
            return trained, 0.0
        return trained, group_recovery(trained, *self._halves, model.seed)

    @cached_property
    def _network(self) -> tuple[Trained, float]:
        return self._fit(self.model)

    def _new_head(self, model: Model, trained: Trained) -> Callable[[Rows], np.ndarray]:
        labeled = self.train.take(self.train.labeled)
        head = make_head(model.build().head, model.seed, len(labeled))
        head.fit(trained.embed(labeled), labeled.y)
        return lambda rows: head.predict(trained.embed(rows))

    @cached_property
    def _halves(self) -> tuple[Rows, Rows]:
        """The rows that teach the forest behind MCC_s, and those that judge fairness.

        A table with few unlabeled rows is judged on its validation rows, which are then more.
        """
        train, rng = self.train, np.random.default_rng(self.model.seed)
        unlabeled = rng.permutation(np.flatnonzero(~train.labeled & train.grouped))
        judged = np.isin(np.arange(len(train)), unlabeled[: len(unlabeled) // 2])
        if judged.sum() < self.validation.grouped.sum() / 2:
            return train, self.validation
        return train.take(~judged), train.take(judged)
