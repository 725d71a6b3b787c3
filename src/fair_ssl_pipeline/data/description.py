"""What a table means: the `table:` key of the parameters. docs/settings.md explains each field."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from math import isfinite
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.spellings import EMBEDDED, Kind, column_key, normalize_value
from fair_ssl_pipeline.errors import (
    InputError,
    Setting,
    as_one,
    listing,
    suggestion,
)

Constraint = Literal["demographic_parity", "equal_opportunity", "equalized_odds"]

MIN_CLASSES = 3
# The labels of two-sided decisions and of their outcomes, whatever the file's words are.
SIDES = ["not selected", "selected"]


def added(default: Any, **options: Any) -> Any:
    """A field that release 1 lacked. At its default it is in no dump, so in no fingerprint."""
    return Field(default=default, exclude_if=lambda value: value == default, **options)


def _text(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("YAML reads a bare yes, no, true or false as a switch: put it in quotes")
    return str(value) if isinstance(value, int | float) else value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _rising(cuts: list[float]) -> list[float]:
    if not cuts or not all(map(isfinite, cuts)) or any(a >= b for a, b in pairwise(cuts)):
        raise ValueError("list one or more cuts from the lowest to the highest, such as 40, 62")
    return cuts


def _cutoff(value: Any) -> float | list[str]:
    if isinstance(value, int | float) and not isinstance(value, bool):
        if not isfinite(value):
            raise ValueError("give the least score that is approved")
        return float(value)
    words = list(map(_text, _listed(value)))
    if not words or not all(isinstance(word, str) for word in words):
        raise ValueError("give the least score that is approved, or the words for an approval")
    return words


Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[list[Text], BeforeValidator(_listed)]
Cuts = Annotated[list[float], BeforeValidator(_listed), AfterValidator(_rising)]
Cutoff = Annotated[float | list[str], BeforeValidator(_cutoff)]


class LimitFields(BaseModel):
    """What the `table:` key says of the requirement. It is no part of the data."""

    constraint: Constraint = cast(Constraint, Requirement.constraint)
    max_gap: float | None = Field(default=Requirement.max_gap, gt=0, lt=1)
    min_ratio: float | None = added(Requirement.min_ratio, ge=0, lt=1)


LIMIT_FIELDS = tuple(LimitFields.model_fields)


class TableDescription(LimitFields):
    """Where a table is, what its columns mean and how its values are written."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: Literal[1] = 1
    path: Text | None = None
    sheet: Text | None = None
    encoding: str = "utf-8"
    rows: Literal["all", "shown"] | None = added(None)  # of a workbook that hides some

    target: Text
    positive: Texts = []
    negative: Texts = []  # empty until the table shows the other outcome
    classes: Texts = added([])
    order: Texts = added([])  # the classes, worst first
    target_optional: bool = added(False)
    sensitive: Texts = Field(min_length=1)
    id: Text | None = None
    split_by: Text | None = None
    features: dict[Text, Kind] = Field(min_length=1)
    drop: Texts = []
    allow: Texts = added([])  # features, though they give away a group or the outcome
    weight: Text | None = added(None)
    probabilities: dict[Text, dict[Text, Text]] = added({})  # sensitive column: {group: column}
    bands: dict[Text, Cuts] = added({})
    incumbent: Text | None = added(None)
    incumbent_cutoff: Cutoff | None = added(None)
    time: Text | None = added(None)
    text_model: Text | None = added(None)  # NAME@REVISION, once it is settled
    image_model: Text | None = added(None)

    unknown: dict[Text, Texts] = {}
    merge: dict[Text, dict[Text, Texts]] = {}
    spellings: dict[Text, Texts] = {}
    declined: Literal["group", "blank"] = added("group")
    codes: Texts = added([])
    typos: Texts = added([])
    bounds: Literal["unread", "ends"] = added("unread")
    past_dates: Texts = added([])
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None

    @classmethod
    def parse(cls, settings: Any) -> Self:
        """Validate a mapping. A fault is an `InputError` that names the setting."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise as_one(list(map(cls._explain, error.errors()[:5]))) from None

    @classmethod
    def _explain(cls, fault: Any) -> InputError:
        path, cause = list(map(str, fault["loc"])), fault.get("ctx", {}).get("error")
        where = Setting(".".join(path)) if path else "table"
        start = "{where:table}" if path else "{where}"
        if fault["type"] == "extra_forbidden":
            hint = suggestion(path[-1], cls.model_fields)
            return InputError(
                start + " is not a setting.{hint}", code="unknown_setting", where=where, hint=hint
            )
        if not isinstance(cause, InputError):
            cause = InputError(fault["msg"].removeprefix("Value error, "), code="invalid_setting")
        given = "" if isinstance(fault["input"], dict) else f" is {listing([fault['input']])}"
        return InputError(
            start + "{given}: {cause}.", code=cause.code, where=where, given=given, cause=cause
        )

    @model_validator(mode="before")
    @classmethod
    def _apply_drop(cls, settings: Any) -> Any:
        """Let `drop` and the other roles win over `features`: each is one edit."""
        if not isinstance(settings, dict) or not isinstance(settings.get("features"), dict):
            return settings
        roles = filter(None, map(settings.get, ("weight", "incumbent", "time")))
        taken = [*_listed(settings.get("drop", [])), *roles]
        if isinstance(probabilities := settings.get("probabilities"), dict):
            sets = [each for each in probabilities.values() if isinstance(each, dict)]
            taken += [name for by_group in sets for name in by_group.values()]
        dropped = set(map(column_key, taken))
        kept = {n: kind for n, kind in settings["features"].items() if column_key(n) not in dropped}
        return settings | {"features": kept}

    @model_validator(mode="before")
    @classmethod
    def _apply_order(cls, settings: Any) -> Any:
        """Let `order` alone name the classes."""
        if isinstance(settings, dict) and settings.get("order") and not settings.get("classes"):
            return settings | {"classes": settings["order"]}
        return settings

    @model_validator(mode="after")
    def _check_outcomes(self) -> Self:
        if not self.classes and not self.positive:
            raise ValueError("list the favourable outcome under `positive`, or all under `classes`")
        if self.classes and (self.positive or self.negative):
            raise ValueError("`classes` takes the place of `positive` and `negative`. Keep one")
        if 0 < len(self.classes) < MIN_CLASSES:
            raise ValueError(
                f"`classes` needs {MIN_CLASSES} values or more. For two, use `positive` and "
                "`negative`"
            )
        if self.order and sorted(self.order) != sorted(self.classes):
            raise ValueError(f"`order` must list each of {listing(self.classes, 12)} once")
        sides = [self.positive, self.negative, self.classes, self.unknown.get(self.target, [])]
        if repeated := _repeated([value for side in sides for value in side], normalize_value):
            lists = "classes" if self.classes else "positive, negative"
            raise ValueError(f"{listing(repeated)} can be listed only once in {lists} and unknown")
        return self

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        roles = [self.target, *self.sensitive, *filter(None, [self.id]), *self.features]
        if repeated := _repeated(roles, column_key):
            raise ValueError(
                f"{listing(repeated)} can be only one of target, sensitive, id and a feature"
            )
        if repeated := _repeated([*roles, *self.share_columns], column_key):
            raise ValueError(
                f"{listing(repeated)} is a weight or a probability, so it can have no other role"
            )
        history = filter(None, [self.incumbent, self.time])
        if repeated := _repeated([*roles, *self.share_columns, *history], column_key):
            raise ValueError(
                f"{listing(repeated)} is the incumbent or the time, so it can have no other role"
            )
        if self.incumbent is not None and self.classes:
            raise ValueError(
                "`incumbent` needs a yes-or-no outcome, so it cannot go with `classes`"
            )
        if self.incumbent is None and self.incumbent_cutoff is not None:
            raise ValueError("`incumbent_cutoff` needs `incumbent`, the column that it cuts")
        return self

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        for setting in ("bands", "probabilities"):
            for name in getattr(self, setting):
                if name not in self.sensitive:
                    raise InputError(
                        "{setting} names {column!r}, but the sensitive columns are {sensitive}. "
                        "Name one of them, or add it to `sensitive`",
                        code="not_sensitive",
                        setting=Setting(setting),
                        column=name,
                        sensitive=self.sensitive,
                    )
        for name, by_group in self.probabilities.items():
            if len(set(map(normalize_value, by_group))) < max(2, len(by_group)):
                raise InputError(
                    "{setting} needs one column for each group of {column!r}, so two or more",
                    code="too_few_probabilities",
                    setting=Setting("probabilities"),
                    column=name,
                )
        return self

    @model_validator(mode="after")
    def _check_limit(self) -> Self:
        if self.min_ratio and self.classes and not self.order:
            raise ValueError("`min_ratio` needs a better and a worse outcome: give their `order`")
        if self.max_gap is None and not self.min_ratio:
            raise ValueError("with no `max_gap`, nothing is required. Set it, or set `min_ratio`")
        return self

    @property
    def person(self) -> str | None:
        """The column that tells which rows are one person's."""
        return self.split_by or self.id

    @property
    def embedded(self) -> dict[str, Kind]:
        """The features that are text or images."""
        return {name: kind for name, kind in self.features.items() if kind in EMBEDDED}

    @property
    def encoders(self) -> dict[str, str]:
        """The encoder of each of their kinds."""
        return {kind: getattr(self, f"{kind}_model") for kind in self.embedded.values()}

    @property
    def share_columns(self) -> list[str]:
        """The columns that say how much a row counts: its weight and its groups' probabilities."""
        shares = [name for by_group in self.probabilities.values() for name in by_group.values()]
        return [*filter(None, [self.weight]), *shares]

    @property
    def columns(self) -> list[str]:
        """The columns of the ingested table, in order."""
        names = [self.id, self.split_by, *self.features, *self.sensitive, self.target]
        names += [*self.share_columns, self.incumbent, self.time]
        return [name for name in dict.fromkeys(names) if name is not None]

    @property
    def labels(self) -> list[str]:
        """Every outcome's label: the unfavourable and the favourable, or the classes in order."""
        return list(self.order or self.classes or [self.unfavourable, self.favourable])

    @property
    def pos_label(self) -> str | None:
        """The favourable label. Classes have none."""
        return None if self.classes else self.favourable

    @property
    def approved_from(self) -> float | None:
        """The least value of the ingested incumbent column that is a favourable decision."""
        return 1.0 if isinstance(self.incumbent_cutoff, list) else self.incumbent_cutoff

    @property
    def favourable(self) -> str:
        """The label of the outcome that earns the favourable decision."""
        if len(self.positive) > 1 and len(self.negative) == 1:
            return f"not {self.negative[0]}"
        return " or ".join(self.positive)

    @property
    def unfavourable(self) -> str:
        """The label of the other outcome."""
        return self.negative[0] if len(self.negative) == 1 else f"not {self.favourable}"


class DecisionDescription(TableDescription):
    """Describes a file to audit. Its target is the decision or the score, and it needs no feature.

    The reader works it out from a command's flags, and it is never stored.
    """

    sensitive: Texts = Field([])
    features: dict[Text, Kind] = Field({})
    has_scores: bool = False
    count: str | None = None  # in a table of counts, the column of each row's people
    outcome: str | None = None  # what happened, in the labels of the decisions
    # For each two-sided column, the file's `positive` and `negative` values.
    words: dict[str, dict[str, list[str]]] = {}
    within: list[str] = []
    controls: list[str] = []  # which are features too
    unused: list[str] = []  # the columns that have no role and make no feature

    @property
    def labels(self) -> list[str]:
        """`SIDES`, or the classes in order."""
        return SIDES if self.positive else self.classes

    @property
    def pos_label(self) -> str | None:
        """The favourable label. Classes have none."""
        return SIDES[1] if self.labels == SIDES else None


def _repeated(names: list[str], key: Callable[[str], str]) -> list[str]:
    counts = Counter(map(key, names))
    return list(dict.fromkeys(name for name in names if counts[key(name)] > 1))
