"""A model that is yet to be fitted, with the project's settings that bear on its figures."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from fair_ssl_pipeline import moved
from fair_ssl_pipeline.data.rows import Rows, digest
from fair_ssl_pipeline.workflow.building import build, describe
from fair_ssl_pipeline.workflow.config import AuditSettings, CglSettings, ModelEntry
from fair_ssl_pipeline.workflow.fitting import Completed, Job, aim_of, complete, needs_group_model

# Change it with any default that no setting shows, which makes every cell run again. One method's
# or one preset's cells run again when its estimator's `_revision` rises.
RESULTS_VERSION = "0.1.0"


@dataclass(frozen=True, eq=False)
class Model:
    """An entry of `models`. `shared` is what `build` offers each estimator in it."""

    name: str
    entry: ModelEntry
    shared: dict[str, Any]
    cgl: CglSettings = field(default_factory=CglSettings)
    audit: AuditSettings = field(default_factory=AuditSettings)

    @property
    def seed(self) -> int:
        """The seed of every random choice in the fit."""
        return self.shared["random_state"]

    def build(self) -> Any:
        """A new, unfitted estimator."""
        return build(self.entry.recipe, f"models.{self.name}", **self.shared)

    def parts(self) -> list[Any]:
        """The unfitted estimator, and the values of its settings at any depth."""
        estimator = self.build()
        return [estimator, *estimator.get_params().values()]

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """The same model with other values for some settings."""
        return replace(self, entry=ModelEntry(**self.entry.model_dump() | dict(settings)))

    @cached_property
    def key(self) -> str:
        """Equal for models that fit and score alike, whatever their names."""
        estimator = self.build()
        settings = json.dumps(describe(estimator), sort_keys=True, default=repr)
        scoring: list[Any] = [self.audit.min_group_size, self.audit.confidence]
        scoring += ["intersections"] * self.audit.judge_intersections
        scoring += [self.audit.blanks] * (self.audit.blanks != "either")
        code = RESULTS_VERSION, moved.first_module(type(estimator))
        scoring += [
            f"revision {n}" for each in self.parts() if (n := getattr(each, "_revision", 0))
        ]
        return digest(code, settings, self.seed, self.cgl.model_dump(), scoring)


def jobs_for(members: Sequence[tuple[Model, Rows, Rows]]) -> list[Job]:
    """What `fit_models` takes for each (model, training rows, rows that it will decide on).

    Blank groups are completed as a run completes them, once for each set of training rows.
    """
    completions: dict[tuple[int, int], Completed] = {}
    jobs = []
    for model, train, decided in members:
        estimator, completed = model.build(), None
        has_blanks = any(rows.s.isna().any(axis=None) for rows in (train, decided))
        has_own = getattr(estimator, "group_classifier", None) is not None
        if has_blanks and not has_own and needs_group_model(estimator, train):
            if (key := (id(train), model.seed)) not in completions:
                run = {name: model.shared[name] for name in ("random_state", "device")}
                classifier = build(model.cgl.recipe, "cgl.group_classifier", **run)
                completions[key] = complete(classifier, model.cgl.strategy, train, model.seed)[0]
            completed = completions[key]
        aim = aim_of(train, model.audit.requirement(train))
        jobs.append(Job(model.name, model.entry, estimator, train, completed, aim))
    return jobs
