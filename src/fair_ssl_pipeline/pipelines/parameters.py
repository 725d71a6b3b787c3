"""All parameters of a run, checked together before any work starts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fair_ssl_pipeline.core.goal import OPERATING_POINT
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.built_in import BUILT_IN
from fair_ssl_pipeline.data.dataset import Dataset, digest
from fair_ssl_pipeline.data.description import TableDescription, Text, Texts
from fair_ssl_pipeline.errors import InputError, require_choice, suggestion
from fair_ssl_pipeline.lifecycle.config import (
    AuditSettings,
    CglSettings,
    DatasetSettings,
    GateSettings,
    Limit,
    ModelEntry,
    SelectionSettings,
    SettingsGroup,
    SplitSettings,
)
from fair_ssl_pipeline.lifecycle.fitting import build, describe
from fair_ssl_pipeline.lifecycle.study_config import SweepSettings, TuneSettings
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.workspaces.loader import default_parameters

# A model's name is also a file name and part of a metric's name.
ModelName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,59}$")]
# --params cannot carry a list, so names may also come as one text with spaces between them.
Names = Annotated[list[str], BeforeValidator(lambda v: v.split() if isinstance(v, str) else v)]


_PART = object()
IN_CATALOG = "checked_parameters"  # the entry that holds them all, for the hooks


class Parameters(SettingsGroup):
    """A run's parameters, or the part of them that one node uses."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    device: str = "auto"
    dataset: DatasetSettings = DatasetSettings()
    table: TableDescription | Limit = Limit()
    split: SplitSettings = SplitSettings()
    cgl: CglSettings = CglSettings()
    models: dict[ModelName, ModelEntry]
    train: Names
    trusted: Names = Field(default_factory=list)
    selection: SelectionSettings = SelectionSettings()
    audit: AuditSettings = AuditSettings()
    gate: GateSettings = Field(default=GateSettings(), alias="register")
    input: Text | None = None
    output: Text | None = None
    model: str | int = "champion"
    allow_mismatch: StrictBool | Texts = False
    # Excluded from the dump that every run logs. Their own pipelines log them.
    sweep: SweepSettings = Field(default=SweepSettings(), exclude=True)
    tune: TuneSettings = Field(default=TuneSettings(), exclude=True)

    @classmethod
    def known_keys(cls) -> set[str]:
        """The top-level keys that are the package's."""
        return {field.alias or name for name, field in cls.model_fields.items()}

    @classmethod
    def parse_part(cls, settings: Mapping[str, Any]) -> Self:
        """Some of the keys, which `parse` has checked among all. Any other is then absent."""
        part = cls.model_validate({"models": {}, "train": [], **settings}, context=_PART)
        for name, field in cls.model_fields.items():
            if (field.alias or name) not in settings:
                del vars(part)[name]
        return part

    @field_validator("table", mode="before")
    @classmethod
    def _parse_table(cls, table: Any) -> TableDescription | Limit:
        if isinstance(table, dict) and table.keys() & {"path", "target", "features"}:
            return TableDescription.parse(table)
        return Limit.parse(table or {}, "table")

    @field_validator("models", mode="before")
    @classmethod
    def _catch_misspelt_models(cls, models: Any) -> Any:
        entries = models if isinstance(models, dict) else {}
        whole = [name for name, e in entries.items() if isinstance(e, dict) and "method" in e]
        for name in entries.keys() - whole:
            raise InputError(
                "models.{name} has no method.{hint}",
                code="model_without_method",
                name=name,
                hint=suggestion(name, whole),
            )
        return models

    @field_validator("selection")
    @classmethod
    def _share_the_cost(cls, selection: SelectionSettings, info: ValidationInfo) -> Any:
        """A preferred model that is trained for a cost must not be judged by its MCC."""
        preferred = info.data.get("models", {}).get(selection.preferred)
        ratio = preferred.recipe.get("cost_ratio") if preferred else None
        if selection.cost_ratio is None and selection.objective in ("mcc", "cost"):
            return selection.model_copy(update={"cost_ratio": ratio})
        return selection

    @field_validator("audit")
    @classmethod
    def _state_random_blanks(cls, audit: AuditSettings, info: ValidationInfo) -> AuditSettings:
        """A built-in table's blanks are drawn at random, so its verdict need not be conditional."""
        dataset, table = info.data.get("dataset"), info.data.get("table")
        is_built_in = (dataset and dataset.name) or isinstance(table, Limit)
        if is_built_in and "blanks" not in audit.model_fields_set:
            return audit.model_copy(update={"blanks": "either"})
        return audit

    @model_validator(mode="after")
    def _check_goal(self) -> Self:
        goal = self.selection.goal
        asked = [name for name in OPERATING_POINT if getattr(goal, name) is not None]
        if asked and getattr(self.table, "classes", None):
            raise InputError(
                "selection.{setting} needs a yes-or-no outcome, but table.classes is set. Leave "
                "out one of the two.",
                code="goal_needs_two_outcomes",
                setting=asked[0],
            )
        return self

    @model_validator(mode="after")
    def _check_names(self, info: ValidationInfo) -> Self:
        if info.context is _PART:
            return self
        for name in self.train:
            require_choice("Each name in train", name, self.models)
        require_choice("selection.preferred", self.selection.preferred, self.models)
        if self.dataset.name is not None:
            require_choice("dataset.name", self.dataset.name, BUILT_IN)
        return self

    @property
    def uses_built_in(self) -> bool:
        """Whether the run reads a built-in table."""
        return bool(self.dataset.name) or isinstance(self.table, Limit)

    def requirement(self, rows: Dataset) -> Requirement:
        """What counts as fair in this run. Stored rows may be from a run under another limit."""
        return self.audit.requirement(rows, self.table)

    def chosen(self, pipeline: str) -> dict[str, ModelEntry]:
        """The entries that one pipeline trains in this run.

        Under `explainable_only` the preferred one always trains, or none might be eligible.
        """
        needed = [self.selection.preferred] if self.selection.explainable_only else []
        entries = {name: self.models[name] for name in [*self.train, *needed]}
        return {name: entry for name, entry in entries.items() if entry.pipeline == pipeline}

    def estimator(self, name: str, pos_label: str | None = None) -> Any:
        """Build one of `models`, with the run's seed, device, limit and goal."""
        return build(self.models[name].recipe, f"models.{name}", **self.shared(pos_label))

    def group_classifier(self) -> Any:
        """Build CGL's group classifier."""
        return build(self.cgl.recipe, "cgl.group_classifier", **self.shared())

    def changed_since(self, model: Trained, rows: Dataset) -> list[str]:
        """The settings that differ today from those with which a model was trained on `rows`."""
        if model.name not in self.models:
            return []
        today = describe(self.estimator(model.name, rows.description.pos_label))
        if "completed_by" in model.settings:
            filler = describe(self.group_classifier()) | {"strategy": self.cgl.strategy}
            today["completed_by"] = filler
        return list(dict.fromkeys(_differences(model.settings, today)))

    def selection_basis(self, models: Iterable[Trained]) -> str:
        """A digest of all that a selection rests on. A fit's duration tells it from any other."""
        fits = sorted((model.name, model.seconds) for model in models if not model.problem)
        limit = dict(Limit.of(self.table))
        return digest(fits, self.selection.model_dump(), limit, self.audit.model_dump())

    def check_estimators(self) -> None:
        """Refuse a bad setting of any estimator. This may load torch, so `parse` leaves it out.

        Entries that stand as the package has them, and do not train, need no check.
        """
        defaults = default_parameters()
        if self.cgl.group_classifier != defaults["cgl"]["group_classifier"]:
            self.group_classifier()
        for name, entry in self.models.items():
            is_as_shipped = entry.model_dump(exclude_unset=True) == defaults["models"].get(name)
            if name in self.train or not is_as_shipped:
                self.estimator(name)

    def shared(self, pos_label: str | None = None) -> dict[str, Any]:
        """What the run offers to every estimator that takes it."""
        run = {"random_state": self.seed, "device": self.device}
        asked = {name: getattr(self.selection, name) for name in OPERATING_POINT}
        asked["order"] = getattr(self.table, "order", None) or None
        given = {name: value for name, value in asked.items() if value is not None}
        return run | dict(Limit.of(self.table)) | {"pos_label": pos_label} | given


def _differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    """The names of the settings that differ, at any depth. The device changes no model."""
    for name in sorted((then.keys() | now.keys()) - {"device"}):
        old, new = then.get(name), now.get(name)
        if all(isinstance(each, Mapping) and "method" in each for each in (old, new)):
            yield from _differences(then[name], now[name])
        elif old != new:
            yield name
