from pathlib import Path

import pytest

from fair_ssl_pipeline.data.built_in import BUILT_IN
from fair_ssl_pipeline.errors import InputError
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
    declared = Parameters.parse({"models": shipped.model_dump()["models"], "train": shipped.train})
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
    ("key", "value", "message"),
    [
        ("sead", 1, "sead is not a setting. Did you mean 'seed'"),
        ("split.lables", 1, "split.lables is not a setting. Did you mean 'labels'"),
        ("split.labels", "many", "split.labels is 'many'"),
        ("split", 3, "split is '3'"),
        ("table.maxgap", 0.1, "table.maxgap is not a setting. Did you mean 'max_gap'"),
        ("register.promote", "auto", "register.promote is not a setting"),
        ("dataset.name", "adlut", "Did you mean 'adult'"),
        ("train", "forest fairswril", "Did you mean 'fairswirl'"),
        ("selection.preferred", "forrest", "Did you mean 'forest'"),
        ("device", "gpu", "device"),
        ("cgl.group_classifier.epoch", 1, "cgl.group_classifier.epoch is not.*'epochs'"),
        ("models.fairswril.steps", 1, "models.fairswril has no method. Did you mean 'fairswirl'"),
        ("models.forest", 1, "models.forest has no method"),
        ("models.vfae.method", "VAFE", "models.vfae.method is 'VAFE'.*Did you mean 'VFAE'"),
        ("models.fairswirl.stepz", 1, "models.fairswirl.stepz is not a setting.*'steps'"),
        ("models.fairswirl.head", "rff", "models.fairswirl: head must be one of"),
        ("models.cgl_mfd.estimator.strenght", 1, "cgl_mfd.estimator.strenght is not.*'strength'"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(key, value, message):
    for part in reversed(key.split(".")):
        value = {part: value}
    with pytest.raises(InputError, match=message) as refusal:
        parse(**value)
    assert "\n" not in str(refusal.value)


def test_run_settings_reach_every_estimator_that_does_not_set_its_own():
    own = {"cgl_mfd": {"random_state": 1}}
    parameters = parse(seed=7, table={"constraint": "equalized_odds"}, models=own)
    classifier, cgl = (
        parameters.estimator("fair_classifier", "yes"),
        parameters.estimator("cgl_mfd"),
    )
    assert (classifier.constraint, classifier.pos_label) == ("equalized_odds", "yes")
    assert (classifier.random_state, cgl.random_state, cgl.estimator.random_state) == (7, 1, 7)
