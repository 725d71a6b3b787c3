"""The settings of a run, typed and checked. docs/pipelines.md explains each one."""

from dataclasses import fields
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from fair_ssl_pipeline.core.goal import OBJECTIVES, Goal
from fair_ssl_pipeline.core.requirement import BLANKS, Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import (
    LIMIT_FIELDS,
    LimitFields,
    Text,
    added,
)
from fair_ssl_pipeline.errors import InputError, listing, suggestion

TrainingPipeline = Literal[
    "cgl_pseudolabel", "train_fairswirl", "baselines", "train_fair_classifier", "train_scorecard"
]
DEFAULT_NAME = "fair-classifier"  # of the model in the registry
_Described = TypeVar("_Described", bound=LimitFields)


class SettingsGroup(BaseModel):
    """A group of settings that refuses a key it does not know."""

    model_config = ConfigDict(frozen=True)

    @classmethod
    def parse(cls, settings: Any, *where: str) -> Self:
        """Validate a mapping. A fault is an `InputError` that names the setting."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            faults = [_explain(fault, where) for fault in error.errors()[:5]]
        # The first fault gives the code and the values, and each has a line of the message.
        lines = "\n".join(map(str, faults))
        raise InputError("{lines}", code=faults[0].code, **faults[0].values | {"lines": lines})

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, settings: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in settings if isinstance(settings, dict) else ():
            if key not in known:
                raise UnknownSetting(key, known)
        return settings


class UnknownSetting(InputError):
    """A key that nothing reads."""

    def __init__(self, key: object, known: list[str]) -> None:
        self.known, hint = known, suggestion(str(key).rpartition(".")[2], known)
        super().__init__(
            "{setting} is not a setting.{hint}",
            code="unknown_setting",
            setting=str(key),
            hint=hint or f" There are {listing(known, 30)}.",
        )


def _explain(fault: Any, where: tuple[str, ...]) -> InputError:
    """One of pydantic's faults, under the setting's whole path."""
    path, cause = [*where, *map(str, fault["loc"])], fault.get("ctx", {}).get("error")
    if isinstance(cause, UnknownSetting):
        return UnknownSetting(".".join([*path, cause.values["setting"]]), cause.known)
    if isinstance(cause, InputError):
        return cause
    if fault["type"] == "missing":
        return InputError("{setting} is missing.", code="missing_setting", setting=".".join(path))
    return InputError(
        "{setting} is {value}: {rule}.",
        code="invalid_setting",
        setting=".".join(path),
        value=[fault["input"]],
        rule=fault["msg"],
    )


class DatasetSettings(SettingsGroup):
    """Which built-in table to use, if any."""

    name: str | None = None
    seed: int = Field(default=0, ge=0)
    rows: int | None = Field(default=None, gt=0)


class Limit(LimitFields, SettingsGroup):
    """The part of a table's description that a built-in table leaves to the user."""

    @classmethod
    def of(cls, table: LimitFields) -> Self:
        """The limit that a description holds."""
        return cls(**{name: getattr(table, name) for name in LIMIT_FIELDS})

    def applied_to(self, table: _Described) -> _Described:
        """The same description under this limit."""
        return table.model_copy(update=dict(self))


class SplitSettings(SettingsGroup):
    """How the rows are split. The modes `own` and `cross` read only the seed."""

    mode: Literal["own", "cross", "time", "paper"] = "own"
    seed: int = Field(default=0, ge=0, lt=2**64)
    protocol: Literal["A", "B", "C"] = "A"
    labels: int = Field(default=100, gt=0)
    unlabeled: int = Field(default=10_000, ge=0)
    validation: int = Field(default=100, ge=0)
    test: int = Field(default=10_000, gt=0)
    biased: bool = False
    group_share: float = Field(default=0.1, gt=0, le=1)


class ModelEntry(BaseModel):
    """One model. Every key beyond these is a setting of its estimator."""

    model_config = ConfigDict(frozen=True, extra="allow")

    method: str
    pipeline: TrainingPipeline = "baselines"
    reference: bool = False
    row_limit: int | None = Field(default=None, gt=0)
    label_limit: int | None = Field(default=None, gt=0)

    @property
    def recipe(self) -> dict[str, Any]:
        """The method and its settings, as `build` takes them."""
        return {"method": self.method, **(self.model_extra or {})}


class CglSettings(SettingsGroup):
    """How the blank groups of the training rows are filled."""

    strategy: Literal["threshold", "pseudo", "random"] = "threshold"
    group_classifier: dict[str, Any] = {}
    when_needed: bool = added(False)

    @property
    def recipe(self) -> dict[str, Any]:
        """The group classifier and its settings, as `build` takes them."""
        method = "fair_ssl_pipeline.methods.cgl.group_classifier.GroupClassifier"
        return {"method": method, **self.group_classifier}


class SelectionSettings(SettingsGroup):
    """What a good decision is, and how one model is chosen on the validation rows."""

    preferred: str = "fair_classifier"
    objective: Literal[OBJECTIVES] = Goal.objective  # type: ignore[valid-type]
    cost_ratio: float | None = added(Goal.cost_ratio)
    selection_rate: float | None = added(Goal.selection_rate)
    min_recall: float | None = added(Goal.min_recall)
    max_gini_loss: float | None = added(Goal.max_gini_loss)
    explainable_only: bool = added(False)
    allow_group_aware: bool = False
    allow_stored_rows: bool = False

    @property
    def goal(self) -> Goal:
        """What the models aim at, and what selection and the gate compare."""
        try:
            return Goal(**{field.name: getattr(self, field.name) for field in fields(Goal)})
        except InputError as error:
            raise InputError("In selection: {cause}", code="invalid_goal", cause=error) from None


class AuditSettings(SettingsGroup):
    """Keywords of `audit`. The constraint and its limit belong to the table's description."""

    confidence: float = Field(default=Requirement.confidence, ge=0.5, lt=1)
    min_group_size: int = Field(default=Requirement.min_group_size, gt=0)
    judge_intersections: bool | None = Requirement.judge_intersections
    blanks: Literal[BLANKS] = added(Requirement.blanks)  # type: ignore[valid-type]
    reference_group: Text | dict[Text, Text] | None = None

    def requirement(self, rows: Dataset, limit: LimitFields | None = None) -> Requirement:
        """What counts as fair on these rows, under `limit` or else under their own."""
        return Requirement(
            **dict(Limit.of(limit or rows.description)),
            **self.model_dump(exclude={"reference_group"}),
            pos_label=rows.description.pos_label,
            order=tuple(rows.description.order) or None,
            classes=tuple(rows.description.classes) or None,
        )


class GateSettings(SettingsGroup):
    """Where versions are registered, and when one is promoted: the `register:` key."""

    promotion: Literal["auto", "manual"] = "auto"
    require_pass: bool = False
    # It goes into MLflow's filters, model URIs and shell lines.
    name: str = added(DEFAULT_NAME, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$")

    def accepts(self, verdict: str) -> bool:
        """Whether a model with this audit verdict is fit to serve."""
        return verdict == "pass" if self.require_pass else verdict != "fail"
