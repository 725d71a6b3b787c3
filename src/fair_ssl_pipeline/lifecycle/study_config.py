"""The settings of sweeps and of tuning. Their files in conf/base/ explain each one."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from omegaconf import OmegaConf
from pydantic import BeforeValidator, Field, StringConstraints

from fair_ssl_pipeline.errors import require_choice
from fair_ssl_pipeline.lifecycle.config import SettingsGroup


def _as_list(values: Any) -> Any:
    """--params cannot carry a list, so values may also come as one text with spaces."""
    if isinstance(values, str):
        return OmegaConf.to_object(OmegaConf.create(f"[{', '.join(values.split())}]"))
    return values if isinstance(values, list | tuple) else [values]


Values = Annotated[list[Any], BeforeValidator(_as_list), Field(min_length=1)]
Space = Literal["fairswirl", "vfae", "fesf", "fairssl", "forest"]
# A study's name is also a folder's.
StudyName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_-]{0,59}$")]


class SearchSettings(SettingsGroup):
    """A Bayesian search over one of the FairSwiRL paper's spaces."""

    space: Space = "fairswirl"
    trials: int = Field(default=40, gt=0)
    batch: int = Field(default=4, gt=0)
    max_epochs: int = Field(default=200, gt=0)


class TuneSettings(SearchSettings):
    """What `kedro run --pipeline tune` searches. With no `model`, the space names it."""

    model: str | None = None
    jobs: int | None = Field(default=None, gt=0)


class Study(SettingsGroup):
    """A grid of cells, and the report to make of it."""

    # Built-in tables, each with its own split settings. None is the project's table.
    datasets: dict[str, dict[str, Any]] | None = None
    rows: int | None = Field(default=None, gt=0)
    constraint: str | None = None
    split: dict[str, Any] = Field(default_factory=dict)
    models: dict[str, dict[str, Any]] = Field(min_length=1)
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Values] = Field(default_factory=dict)
    seeds: int = Field(default=5, gt=0)
    scored_on: Literal["validation", "test"] = "validation"
    mcc_s: bool = False
    report: str = "curves"
    quick: dict[str, Any] = Field(default_factory=dict)


class SweepSettings(SettingsGroup):
    """Which study to run, which part of it, and where."""

    study: StudyName = "more_labels"
    quick: bool = False
    seeds: int | None = Field(default=None, gt=0)
    first_seed: int = Field(default=0, ge=0, lt=2**31)
    datasets: Values | None = None
    models: Values | None = None
    grid: dict[str, Values] = Field(default_factory=dict)
    jobs: int | None = Field(default=None, gt=0)
    dask_address: str | None = None
    stack: int = Field(default=16, gt=0)

    @property
    def report_name(self) -> str:
        """A quick form has a folder of its own, so that it never replaces the real report."""
        return f"{self.study}_quick" if self.quick else self.study

    def choose(self, studies: Mapping[str, Any]) -> Study:
        """The study as this run narrows it."""
        require_choice("sweep.study", self.study, studies)
        study = Study.parse(studies[self.study], "studies", self.study)
        chosen = study.model_dump() | (study.quick if self.quick else {})
        chosen["grid"] = chosen["grid"] | self.grid
        chosen["seeds"] = self.seeds or chosen["seeds"]
        for part, names in {"datasets": self.datasets, "models": self.models}.items():
            if names:
                for name in names:
                    require_choice(f"Each of sweep.{part}", name, chosen[part] or ())
                chosen[part] = {name: chosen[part][name] for name in names}
        return Study.parse(chosen, "studies", self.study)
