from pathlib import Path

import pytest
from problems import refuses

from fair_ssl_pipeline.data.built_in import BUILT_IN
from fair_ssl_pipeline.pipelines.parameters import Parameters
from fair_ssl_pipeline.settings import CONFIG_LOADER_ARGS
from fair_ssl_pipeline.workspaces.loader import WorkspaceLoader

CONF = Path(__file__).parents[2] / "conf"
ENVS = [name for name in BUILT_IN if name != "loans"]


def parse(env="base", **params):
    loader = WorkspaceLoader(CONF, env, params, **CONFIG_LOADER_ARGS)
    parameters = Parameters.parse(loader["parameters"])
    parameters.check_estimators()
    return parameters


def test_the_shipped_files_show_the_declared_defaults():
    shipped = parse()
    needed = {"models": shipped.model_dump()["models"], "train": shipped.train, "audit": {}}
    declared = Parameters.parse(needed)
    assert shipped.model_dump(exclude={"cgl", "output"}) == declared.model_dump(
        exclude={"cgl", "output"}
    )
    assert shipped.cgl.model_copy(update={"group_classifier": {}}) == declared.cgl


@pytest.mark.parametrize("env", ENVS)
def test_each_env_names_its_table_and_protocol(env):
    parameters = parse(env)
    assert (parameters.dataset.name, parameters.split.mode) == (env, "paper")
    assert parameters.split.protocol == ("B" if env == "adult_cgl" else "A")


@pytest.mark.parametrize(
    ("key", "value", "code", "meant"),
    [
        ("sead", 1, "unknown_setting", "seed"),
        ("split.lables", 1, "unknown_setting", "labels"),
        ("split.labels", "many", "invalid_setting", None),
        ("split", 3, "invalid_setting", None),
        ("table.maxgap", 0.1, "unknown_setting", "max_gap"),
        ("register.promote", "auto", "unknown_setting", "promotion"),
        ("dataset.name", "adlut", "unknown_choice", "adult"),
        ("train", "forest fairswril", "unknown_choice", "fairswirl"),
        ("selection.preferred", "forrest", "unknown_choice", "forest"),
        ("device", "gpu", "invalid_estimator", None),
        ("cgl.group_classifier.epoch", 1, "unknown_setting", "epochs"),
        ("models.fairswril.steps", 1, "model_without_method", "fairswirl"),
        ("models.forest", 1, "model_without_method", None),
        ("models.vfae.method", "VAFE", "unknown_method", "VFAE"),
        ("models.fairswirl.stepz", 1, "unknown_setting", "steps"),
        ("models.fairswirl.head", "rff", "invalid_estimator", None),
        ("models.cgl_mfd.estimator.strenght", 1, "unknown_setting", "strength"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(key, value, code, meant):
    for part in reversed(key.split(".")):
        value = {part: value}
    named = {"setting": key} if code.endswith("_setting") else {}
    with refuses(code, **named) as refusal:
        parse(**value)
    assert "\n" not in str(refusal.value)
    assert meant is None or f"Did you mean {meant!r}" in str(refusal.value)


def test_run_settings_reach_every_estimator_that_does_not_set_its_own():
    own = {"cgl_mfd": {"random_state": 1}}
    parameters = parse(seed=7, table={"constraint": "equalized_odds"}, models=own)
    classifier, cgl = (
        parameters.estimator("fair_classifier", "yes"),
        parameters.estimator("cgl_mfd"),
    )
    assert (classifier.constraint, classifier.pos_label) == ("equalized_odds", "yes")
    assert (classifier.random_state, cgl.random_state, cgl.estimator.random_state) == (7, 1, 7)
