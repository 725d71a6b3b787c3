"""`fair-ssl prune` and `status`, and two workspaces on one store."""

import os
import shutil
from unittest import mock

import mlflow
import pytest
from problems import refuses
from serving.desk import SETTINGS

from fair_ssl_pipeline.lifecycle import promotion
from fair_ssl_pipeline.lifecycle.pruning import OWNER_TAG, prune
from fair_ssl_pipeline.workspaces.opening import open_store


def night(store, name=None, *, registers=True, **tags):
    """Leave what a run leaves, without the training."""
    name = name or store.registry.name
    usual = {"kedro_command": "kedro run", OWNER_TAG: name, "project_path": store.root.as_posix()}
    client = mlflow.MlflowClient()
    with mlflow.start_run(tags=usual | tags) as run:
        mlflow.log_text("x" * 100_000, "reports/report.html")
        mlflow.log_text("x" * 100_000, "models/forest.skops")
        if not registers:
            return run
        model = client.create_logged_model(run.info.experiment_id, source_run_id=run.info.run_id)
        client.log_model_artifact(model.model_id, store.root / "new.csv")
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    return client.create_model_version(
        name, model.model_uri, run.info.run_id, model_id=model.model_id
    )


def stored(root):
    return {file: file.stat().st_size for file in root.glob("mlruns/**/*") if file.is_file()}


def numbers(name):
    found = mlflow.search_model_versions(filter_string=f"name = '{name}'")
    return sorted(int(version.version) for version in found)


def test_prune_keeps_the_whole_chain_and_all_that_is_not_its_own(later_desk):
    desk, client = later_desk, later_desk.project.mlflow
    first = desk.predict(model=1)
    with mock.patch.dict(os.environ), open_store(desk.root) as store:
        registry, name = store.registry, store.registry.name
        night(store)  # 3, refused
        registry.promote(night(store))  # 4
        client.set_registered_model_alias(name, "reviewed", night(store).version)  # 5
        client.copy_model_version(f"models:/{name}/{night(store).version}", "a-copy")  # 6
        night(store, registers=False)
        before = stored(desk.root)
        night(store, "another-team")
        night(store, registers=False, pipeline_names="['sweep']")
        others = stored(desk.root).keys() - before.keys()
        registry.set_challenger(night(store))  # 7

        before = stored(desk.root)
        planned = prune(store, 1, dry_run=True)
        assert stored(desk.root) == before and numbers(name) == [*range(1, 8)]
        said = prune(store, 1)
        gone = before.keys() - stored(desk.root).keys()
        assert said == planned.replace("Would delete", "Deleted")
        assert "2 version(s) and 2 run(s)" in said
        assert f"{sum(map(before.get, gone)) / 1e6:.1f} MB in {len(gone)} file(s)" in said
        assert numbers(name) == [1, 2, 4, 5, 7] and not gone & others
        assert [file.name for file in gone].count("new.csv") == 1  # The copy needs version 6's.
        assert [file.name for file in gone].count("report.html") == 2
        assert "Nothing to prune" in prune(store, 1)
        for version in (2, 1):
            assert f"Version {version} is the champion again" in promotion.rollback(registry)
    assert desk.predict().equals(first)


@pytest.mark.parametrize("source", ["model", "run's files", "run's folder", None])
def test_prune_spares_what_another_registered_model_uses(source, desk):
    with mock.patch.dict(os.environ), open_store(desk.root) as store:
        client, old = mlflow.MlflowClient(), night(store)
        folder = client.get_run(old.run_id).info.artifact_uri
        uris = {
            "model": old.source,
            "run's files": f"runs:/{old.run_id}/models",
            "run's folder": f"{folder}/models",
        }
        client.create_registered_model("pilot")
        if source:
            client.create_model_version("pilot", uris[source])
        store.registry.set_challenger(night(store))
        prune(store, 1)
        assert numbers(store.registry.name) == [1, 3]
        if source:
            uri = client.get_model_version_download_uri("pilot", "1")
            assert mlflow.artifacts.list_artifacts(uri)
        else:
            assert not mlflow.artifacts.list_artifacts(folder)


def test_a_copy_without_its_files_does_not_prune_the_original(desk):
    shutil.rmtree(desk.root / "mlruns")
    with (
        mock.patch.dict(os.environ),
        open_store(desk.root) as store,
        refuses("files_of_another_copy"),
    ):
        prune(store, 1)


def test_workspaces_on_one_store_leave_each_other_alone(
    make_desk, empty_mlflow_db, tmp_path, monkeypatch
):
    shutil.copy(empty_mlflow_db, tmp_path / "shared.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{(tmp_path / 'shared.db').as_posix()}")
    old, also_old, new = (make_desk(tmp_path / name) for name in ("old", "also old", "new"))
    for desk in (old, also_old):  # Both have release 1's name.
        with mock.patch.dict(os.environ), open_store(desk.root) as store:
            night(store)
            night(store)
    new.project.configure("parameters", SETTINGS | {"register": {"name": "lending"}})
    assert "Version 1 is promoted" in new.night()

    with mock.patch.dict(os.environ), open_store(also_old.root) as store:
        assert "1 version(s) and 1 run(s)" in prune(store, 1)
        assert (numbers("fair-classifier"), numbers("lending")) == ([1, 2, 4], [1])
    shutil.rmtree(old.root)
    assert set(new.predict().model_version) == {1}
    status = new.by_hand("status")
    assert "models:/lending@champion" in status and "sector (category)" in status
