"""What a table means: the `table:` key of the parameters. docs/settings.md explains each field."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from fair_ssl_pipeline import moved
from fair_ssl_pipeline.data.words import Kind, column_key, fold
from fair_ssl_pipeline.errors import InputError, listing, suggestion

Constraint = Literal["demographic_parity", "equal_opportunity", "equalized_odds"]

# What a description says of the requirement. It is no part of the data.
LIMIT_FIELDS = ("constraint", "max_gap", "min_ratio")


def added(default: Any, **options: Any) -> Any:
    """A field that release 1 lacked. At its default it is in no dump, so in no fingerprint."""
    return Field(default=default, exclude_if=lambda value: value == default, **options)


def _text(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("YAML reads a bare yes, no, true or false as a switch: put it in quotes")
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[list[Text], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]


class TableDescription(BaseModel):
    """Where a table is, what its columns mean and how its values are written."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: Literal[1] = 1
    path: Text | None = None
    sheet: Text | None = None
    encoding: str = "utf-8"

    target: Text
    positive: Texts = Field(min_length=1)
    negative: Texts = Field(min_length=1)
    sensitive: Texts = Field(min_length=1)
    id: Text | None = None
    split_by: Text | None = None
    features: dict[Text, Kind] = Field(min_length=1)
    drop: Texts = []
    weight: Text | None = added(None)
    probabilities: dict[Text, dict[Text, Text]] = added({})  # sensitive column: {group: column}
    bands: dict[Text, list[float]] = added({})

    unknown: dict[Text, Texts] = {}
    merge: dict[Text, dict[Text, Texts]] = {}
    spellings: dict[Text, Texts] = {}
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None

    constraint: Constraint = "demographic_parity"
    max_gap: float | None = Field(default=0.05, gt=0, lt=1)
    min_ratio: float | None = added(None, gt=0, lt=1)

    @classmethod
    def parse(cls, settings: Any) -> Self:
        """Validate a mapping. A fault is an `InputError` that names the setting."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise InputError("\n".join(map(cls._explain, error.errors()[:5]))) from None

    @classmethod
    def _explain(cls, fault: Any) -> str:
        setting = ".".join(["table", *map(str, fault["loc"])])
        if fault["type"] == "extra_forbidden":
            return f"{setting} is not a setting.{suggestion(fault['loc'][-1], cls.model_fields)}"
        given = "" if isinstance(fault["input"], dict) else f" is {listing([fault['input']])}"
        return f"{setting}{given}: {fault['msg'].removeprefix('Value error, ')}."

    @model_validator(mode="before")
    @classmethod
    def _apply_drop(cls, settings: Any) -> Any:
        """Let `drop` win over `features`, so that leaving a column out is one edit."""
        if not isinstance(settings, dict) or not isinstance(settings.get("features"), dict):
            return settings
        drop = settings.get("drop", [])
        dropped = {column_key(name) for name in (drop if isinstance(drop, list) else [drop])}
        kept = {n: kind for n, kind in settings["features"].items() if column_key(n) not in dropped}
        return settings | {"features": kept}

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        roles = [self.target, *self.sensitive, *filter(None, [self.id]), *self.features]
        if repeated := _repeated(roles, column_key):
            raise ValueError(
                f"{listing(repeated)} can be only one of target, sensitive, id and a feature"
            )
        outcomes = [self.positive, self.negative, self.unknown.get(self.target, [])]
        if repeated := _repeated([value for side in outcomes for value in side], fold):
            raise ValueError(
                f"{listing(repeated)} can be listed only once in positive, negative and unknown"
            )
        return self

    @property
    def columns(self) -> list[str]:
        """The columns of the ingested table, in order."""
        shares = [name for by_group in self.probabilities.values() for name in by_group.values()]
        names = [self.id, self.split_by, *self.features, *self.sensitive, self.target]
        names += [self.weight, *shares]
        return [name for name in dict.fromkeys(names) if name is not None]

    @property
    def favourable(self) -> str:
        """The label of the outcome that a person would want."""
        if len(self.positive) > 1 and len(self.negative) == 1:
            return f"not {self.negative[0]}"
        return " or ".join(self.positive)

    @property
    def unfavourable(self) -> str:
        """The label of the other outcome."""
        return self.negative[0] if len(self.negative) == 1 else f"not {self.favourable}"


def _repeated(names: list[str], key: Callable[[str], str]) -> list[str]:
    counts = Counter(map(key, names))
    return list(dict.fromkeys(name for name in names if counts[key(name)] > 1))


__getattr__ = moved.forward(__name__)
