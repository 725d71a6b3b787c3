"""A workspace holds its user's settings, and the package supplies the rest."""

import json
import subprocess
import sys
from pathlib import Path

import kedro_mlflow
import pytest
from problems import refuses

from fair_ssl_pipeline.errors import InputError
from fair_ssl_pipeline.workspaces import creating
from fair_ssl_pipeline.workspaces.defaults import DEFAULTS
from fair_ssl_pipeline.workspaces.loader import ARGUMENTS, WorkspaceLoader, register_resolvers


@pytest.fixture
def conf(tmp_path):
    creating.create(tmp_path, None)
    return tmp_path / "conf"


def read(conf, key="parameters", env=None, **params):
    return WorkspaceLoader(conf, env, params, **ARGUMENTS)[key]


def test_a_new_workspace_copies_no_default(conf):
    assert sorted(file.name for file in conf.rglob("*.*")) == ["logging.yml", "parameters.yml"]
    assert read(conf)["split"]["mode"] == "own" and "leaderboard" in read(conf, "catalog")
    checkout = Path(__file__).parents[2] / "conf/logging.yml"
    assert checkout.read_bytes() == (DEFAULTS / "logging.yml").read_bytes()


def test_each_new_workspace_has_its_own_name_in_the_registry(conf, tmp_path):
    creating.create(twin := tmp_path / "other" / tmp_path.name, None)
    names = {read(each)["register"]["name"] for each in (conf, twin / "conf")}
    assert len(names - {"fair-classifier"}) == 2


def test_each_layer_changes_single_settings_of_those_below(conf):
    (conf / "base/parameters.yml").write_text("split: {seed: 1, protocol: C, labels: 7}")
    assert read(conf)["split"].items() >= {"mode": "own", "seed": 1, "protocol": "C"}.items()
    expected = {"mode": "paper", "seed": 1, "protocol": "A", "labels": 7}
    assert read(conf, env="adult")["split"].items() >= expected.items()
    (conf / "adult").mkdir()
    (conf / "adult/parameters.yml").write_text("split: {seed: 2, labels: 8}")
    expected |= {"seed": 2, "labels": 9}
    assert read(conf, env="adult", split={"labels": 9})["split"].items() >= expected.items()


def test_an_entry_that_names_its_method_replaces_the_default_one(conf):
    (conf / "base/parameters.yml").write_text("models: {forest: {method: FESF}, vfae: {epochs: 1}}")
    models = read(conf)["models"]
    assert models["forest"] == {"method": "FESF"}
    assert models["vfae"] == {"method": "VFAE", "epochs": 1}


def test_credentials_and_globals_reach_a_default_env(conf):
    (conf / "base/credentials.yml").write_text("db: {con: here}")
    (conf / "base/globals.yml").write_text("lucky: 7")
    (conf / "base/parameters.yml").write_text("seed: ${globals:lucky}\ndevice: ${runtime_params:x}")
    assert read(conf, "credentials", "bank") == {"db": {"con": "here"}}
    assert read(conf, env="bank", x="cpu").items() >= {"seed": 7, "device": "cpu"}.items()


def test_a_misspelt_env_is_refused(conf):
    with pytest.raises(InputError, match="Did you mean 'adult'"):
        read(conf, env="adlut")


def test_a_key_in_two_files_of_one_env_is_refused_with_both_names(conf):
    for name in ("parameters.yml", "parameters_mine.yml"):
        (conf / "local" / name).write_text("split: {seed: 1}")
    with refuses("duplicate_key") as refusal:
        read(conf)
    assert "split.seed" in str(refusal.value) and "parameters_mine.yml" in str(refusal.value)


def test_of_the_template_of_kedro_mlflow_init_only_an_edit_counts(conf):
    register_resolvers(conf.parent)
    before = read(conf, "mlflow")
    template = Path(kedro_mlflow.__file__).with_name("template") / "project/mlflow.yml"
    text = template.read_text("utf-8").replace("{{ python_package }}", "fair_ssl_pipeline")
    (conf / "local/mlflow.yml").write_text(text)
    assert read(conf, "mlflow") == before
    (conf / "local/mlflow.yml").write_text(text.replace('port: "5000"', 'port: "5001"'))
    assert read(conf, "mlflow") == before | {"ui": {"port": "5001"}}


def test_the_gates_report_lies_where_the_report_does(conf):
    moved = read(conf, "catalog")["report"] | {"filepath": "memory://r.html", "versioned": True}
    (conf / "local/catalog.yml").write_text(json.dumps({"report": moved}))
    final = read(conf, "catalog")["final_report"]
    assert (final["filepath"], final["versioned"]) == ("memory://r.html", True)


@pytest.mark.parametrize("asked", [False, True])
def test_a_users_table_has_a_preview_only_when_asked_for(conf, asked):
    metadata = ", metadata: {kedro-viz: {preview: true}}" if asked else ""
    (conf / "local/catalog.yml").write_text(f"raw_table: {{type: pandas.CSVDataset{metadata}}}")
    assert read(conf, "catalog")["raw_table"]["metadata"]["kedro-viz"]["preview"] is asked


def test_kedro_viz_shows_a_new_workspace(project):
    kedro = Path(sys.executable).with_name("kedro")
    subprocess.run([kedro, "viz", "build"], cwd=project.root, check=True, capture_output=True)
    # It exits with 0 even when it fails, so the result is what counts.
    drawn = (project.root / "build/api/main").read_text("utf-8")
    assert "register_model" in drawn and "model input" in drawn
