"""Name each node in plain words, for the progress of a long run."""

from kedro.framework.hooks import hook_impl
from kedro.pipeline import Node

from fair_ssl_pipeline.progress import doing

# Training and scoring name their own parts, and sweeps and searches count theirs.
STEPS = {
    "ingest_table": "Reading the table",
    "split_rows": "Splitting the rows",
    "fit_encoder": "Encoding the features",
    "complete_group_column": "Filling in the blank groups",
    "gather_models": "Loading the models",
    "select_model": "Selecting a model",
    "list_alternatives": "Measuring the alternatives",
    "score_models": "Scoring the models on the test rows",
    "audit_selected": "Auditing the selected model",
    "register_model": "Comparing with the champion, and registering",
    "score_file": "Reading the file to score",
}


class StepHooks:
    """Tells `progress` of each node."""

    @hook_impl
    def before_node_run(self, node: Node) -> None:
        doing(STEPS.get(node.name, ""))

    @hook_impl
    def after_node_run(self) -> None:
        # The node has printed its result, so its name would now read as a second try.
        doing("Saving the results")
