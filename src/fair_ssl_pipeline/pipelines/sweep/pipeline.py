from kedro.pipeline import Node, Pipeline

from fair_ssl_pipeline.pipelines.sweep.nodes import plan_cells, report_study, run_cells, track_study


def create_pipeline() -> Pipeline:
    """From a study to its report. It makes its own splits, and changes nothing of a plain run."""
    return Pipeline(
        [
            Node(
                plan_cells,
                ["studies", "raw_table", "project_root", "parameters"],
                "sweep_plan",
                name="plan_cells",
            ),
            Node(
                run_cells,
                ["sweep_plan", "cell_store", "parameters"],
                "sweep_cells",
                name="run_cells",
            ),
            Node(
                report_study,
                ["sweep_plan", "sweep_cells", "parameters"],
                "study_reports",
                name="report_study",
            ),
            Node(
                track_study,
                ["sweep_plan", "sweep_cells", "study_reports", "parameters"],
                None,
                name="track_study",
            ),
        ]
    )
