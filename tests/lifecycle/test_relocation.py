import mlflow
from problems import refuses


def test_a_move_is_refused_under_an_mlflow_whose_tables_are_unknown(project, monkeypatch):
    def location():
        return project.mlflow.get_experiment_by_name("fair-ssl-pipeline").artifact_location

    project.load("parameters")
    before, project.root = location(), project.root.rename(project.root.with_name("moved"))
    with monkeypatch.context() as patch, refuses("cannot_follow_move"):
        patch.setattr(mlflow, "__version__", "4.0.0")
        project.load("parameters")
    assert location() == before
    project.load("parameters")
    assert location() == (project.root / "mlruns").as_uri()
