# Both paths are relative to the project. MLFLOW_TRACKING_URI overrides the first. A server,
# named there or here, chooses the second.
server:
  mlflow_tracking_uri: ${tracking_uri:mlflow.db}

tracking:
  disable_tracking:
    pipelines: [predict]
  experiment:
    name: fair-ssl-pipeline
    create_experiment_kwargs:
      artifact_location: ${artifact_location:mlruns}
  run:
    nested: false  # or kedro-mlflow opens the run again at each node, and closes it only once
  params:
    dict_params:
      flatten: true
