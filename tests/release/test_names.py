"""The arguments, flags, settings and output columns of the released manuals are all still there.

`names.txt` lists them. Each release adds those of its own manual, and none is ever removed.
"""

import inspect
from pathlib import Path
from typing import get_args

import pytest
import yaml
from pydantic import BaseModel
from small_studies import FAIRSWIRL, plan, setting, sweep

import fair_ssl_pipeline as fair
from fair_ssl_pipeline.commands import main as console
from fair_ssl_pipeline.lifecycle import leaderboard
from fair_ssl_pipeline.lifecycle.study_config import SearchSettings, Study
from fair_ssl_pipeline.pipeline_registry import register_pipelines
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.research.tuning import tune
from fair_ssl_pipeline.workspaces.defaults import DEFAULTS


def arguments(function):
    """The names, each with its position if a caller may rely on that."""
    return [
        f"{position}:{name}" if each.kind is each.POSITIONAL_OR_KEYWORD else name
        for position, (name, each) in enumerate(inspect.signature(function).parameters.items())
        if name != "self"
    ]


def python_names():
    for public in (getattr(fair, name) for name in fair.__all__):
        is_exception = inspect.isclass(public) and issubclass(public, Exception)
        yield public.__name__, [] if is_exception else arguments(public)
        members = {
            name
            for base in getattr(public, "__mro__", ())
            if base.__module__.startswith(fair.__name__)
            for name in vars(base)
            if not name.startswith(("_", "set_"))
        }
        for name in sorted(members):
            call = getattr(public, name)
            yield f"{public.__name__}.{name}", arguments(call) if callable(call) else []


def settings(annotation, path):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
        yield path, list(fields)
        for name, field in fields.items():
            yield from settings(field.annotation, f"{path}.{name}")
    for inner in get_args(annotation):
        yield from settings(inner, path)


def project_names():
    for name, command in console.main.commands.items():
        flags = [flag for each in command.params for flag in (*each.opts, *each.secondary_opts)]
        yield f"fair-ssl {name}", flags
    yield "pipelines", list(register_pipelines())
    yield "envs", [each.name for each in sorted(DEFAULTS.glob("*/"))]
    for name in ("catalog", "studies"):
        yield name, list(yaml.safe_load((DEFAULTS / f"base/{name}.yml").read_text("utf-8")))
    yield from settings(Parameters, "parameters")
    yield from settings(Study, "study")


def output_names():
    yield "leaderboard.csv", leaderboard.COLUMNS
    result = fair.audit([0, 1] * 40, sensitive_features=[*"aabb"] * 20, y_true=[0, 1, 1, 0, 1] * 16)
    yield "audit.json", list(result.to_dict())
    for table in ("by_group", "by_pair", "by_column"):
        yield f"columns of {table}", list(getattr(result, table))


def experiment_names(folder):
    """CGL on blank groups, with `mcc_s`, gives a cell every figure that one can have."""
    cgl = {"method": "CGL", "estimator": {"method": "MFD", "epochs": 1}}
    grid = {"labels": [80], "label_share": [1], "group_share": [0.5]}
    planned = plan(seeds=1, models={"cgl": cgl}, grid=grid, mcc_s=True)
    yield "cells.csv", list(sweep(planned, folder))

    model, *rows = setting(FAIRSWIRL)
    search = SearchSettings(space="fairswirl", trials=1, max_epochs=1)
    yield "trials.csv", list(tune(model, search, *rows).trials)


def flat(groups):
    return {(owner, name) for owner, names in groups for name in ("", *names)}


@pytest.fixture(scope="module")
def released():
    lines = Path(__file__).with_name("names.txt").read_text("utf-8").splitlines()
    parts = (line.partition(" =") for line in lines)
    return flat((owner, names.split()) for owner, _, names in parts)


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    experiments = experiment_names(tmp_path_factory.mktemp("cells"))
    return flat([*python_names(), *project_names(), *output_names(), *experiments])


def test_no_released_name_is_gone(released, today):
    # An argument that had to be named may since have gained a position.
    by_name = {(owner, name.partition(":")[2]) for owner, name in today}
    assert released - today - by_name == set()


@pytest.mark.parametrize("changed", [lambda X, *, y: 0, lambda y, X: 0, lambda X, target: 0])
def test_a_moved_or_renamed_argument_is_noticed(changed):
    assert set(arguments(lambda X, y: 0)) - set(arguments(changed))
