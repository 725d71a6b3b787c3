# A file whose metadata names an `mlflow` folder is logged there. Rows never are.

project_root:
  type: fair_ssl_pipeline.pipelines.datasets.PathDataset
  filepath: .

# A pattern, so that an entry of your own named raw_table (a SQL table, say) takes its place.
# By itself it gives the folder that the table's path starts from.
"raw_{name}":
  type: fair_ssl_pipeline.pipelines.datasets.PathDataset
  filepath: .
  metadata: {kedro-viz: {layer: raw}}

table:
  type: fair_ssl_pipeline.pipelines.datasets.RowsDataset
  filepath: data/02_intermediate/table.parquet
  metadata: {kedro-viz: {layer: ingested}}

train_rows:
  type: fair_ssl_pipeline.pipelines.datasets.RowsDataset
  filepath: data/03_primary/train.parquet
  metadata: {kedro-viz: {layer: split}}

validation_rows:
  type: fair_ssl_pipeline.pipelines.datasets.RowsDataset
  filepath: data/03_primary/validation.parquet
  metadata: {kedro-viz: {layer: split}}

test_rows:
  type: fair_ssl_pipeline.pipelines.datasets.RowsDataset
  filepath: data/03_primary/test.parquet
  metadata: {kedro-viz: {layer: split}}

# All rows, under split.mode: cross. In the other modes there is no such file.
cross_rows:
  type: fair_ssl_pipeline.pipelines.datasets.OptionalRowsDataset
  filepath: data/03_primary/cross.parquet
  metadata: {kedro-viz: {layer: split}}

hidden_values:
  type: fair_ssl_pipeline.pipelines.datasets.RowsDataset
  filepath: data/03_primary/hidden_values.parquet
  metadata: {kedro-viz: {layer: split}}

encoder:
  type: fair_ssl_pipeline.pipelines.datasets.ObjectDataset
  filepath: data/04_feature/encoder.skops
  metadata: {kedro-viz: {layer: model input}}

completed_groups:
  type: fair_ssl_pipeline.pipelines.datasets.RowsDataset
  filepath: data/05_model_input/completed_groups.parquet
  metadata: {kedro-viz: {layer: model input}}

group_model:
  type: fair_ssl_pipeline.pipelines.datasets.ObjectDataset
  filepath: data/05_model_input/group_classifier.skops
  metadata: {kedro-viz: {layer: model input}}

group_figures:
  type: fair_ssl_pipeline.pipelines.datasets.JSONDataset
  filepath: data/08_reporting/group_classifier.json
  metadata: {kedro-viz: {layer: model input}}

confidence_plot:
  type: fair_ssl_pipeline.pipelines.datasets.FigureDataset
  filepath: data/08_reporting/group_confidence.png
  metadata: {kedro-viz: {layer: models}, mlflow: plots}

fair_classifier_models:
  type: fair_ssl_pipeline.pipelines.datasets.ModelsDataset
  filepath: data/06_models/train_fair_classifier
  metadata: {kedro-viz: {layer: models}}

scorecard_models:
  type: fair_ssl_pipeline.pipelines.datasets.ModelsDataset
  filepath: data/06_models/train_scorecard
  metadata: {kedro-viz: {layer: models}}

cgl_models:
  type: fair_ssl_pipeline.pipelines.datasets.ModelsDataset
  filepath: data/06_models/cgl_pseudolabel
  metadata: {kedro-viz: {layer: models}}

fairswirl_models:
  type: fair_ssl_pipeline.pipelines.datasets.ModelsDataset
  filepath: data/06_models/train_fairswirl
  metadata: {kedro-viz: {layer: models}}

baseline_models:
  type: fair_ssl_pipeline.pipelines.datasets.ModelsDataset
  filepath: data/06_models/baselines
  metadata: {kedro-viz: {layer: models}}

models:
  type: MemoryDataset
  copy_mode: assign
  metadata: {kedro-viz: {layer: selection}}

selected_model:
  type: fair_ssl_pipeline.pipelines.datasets.ObjectDataset
  filepath: data/06_models/selected.skops
  metadata: {kedro-viz: {layer: selection}}

leaderboard:
  type: fair_ssl_pipeline.pipelines.datasets.LeaderboardDataset
  filepath: data/08_reporting/leaderboard.csv
  metadata: {kedro-viz: {layer: reporting}, mlflow: reports}

leaderboard_plot:
  type: fair_ssl_pipeline.pipelines.datasets.FigureDataset
  filepath: data/08_reporting/leaderboard.png
  metadata: {kedro-viz: {layer: reporting}, mlflow: plots}

alternatives:
  type: fair_ssl_pipeline.pipelines.datasets.OptionalTableDataset
  filepath: data/08_reporting/alternatives.csv
  metadata: {kedro-viz: {layer: reporting}, mlflow: reports}

# The selected model's rule, if it is a scorecard. Otherwise there are no such files.
candidate_points:
  type: fair_ssl_pipeline.pipelines.datasets.OptionalTableDataset
  filepath: data/08_reporting/candidate/scorecard.csv
  metadata: {kedro-viz: {layer: reporting}, mlflow: reports}

candidate_sql:
  type: fair_ssl_pipeline.pipelines.datasets.OptionalTextDataset
  filepath: data/08_reporting/candidate/scorecard.sql
  metadata: {kedro-viz: {layer: reporting}, mlflow: reports}

# The champion's rule, likewise. A promotion or a rollback writes these two.
scorecard_points:
  type: fair_ssl_pipeline.pipelines.datasets.OptionalTableDataset
  filepath: data/08_reporting/scorecard.csv

scorecard_sql:
  type: fair_ssl_pipeline.pipelines.datasets.OptionalTextDataset
  filepath: data/08_reporting/scorecard.sql

audit:
  type: fair_ssl_pipeline.pipelines.datasets.AuditDataset
  filepath: data/08_reporting/audit.json
  metadata: {kedro-viz: {layer: reporting}, mlflow: reports}

report:
  type: fair_ssl_pipeline.pipelines.datasets.ReportDataset
  filepath: data/08_reporting/report.html
  metadata: {kedro-viz: {layer: reporting}, mlflow: reports}

# `register` adds the gate's decision to the same two files.
final_audit:
  type: fair_ssl_pipeline.pipelines.datasets.AuditDataset
  filepath: data/08_reporting/audit.json
  metadata: {kedro-viz: {layer: registry}, mlflow: reports}

final_report:
  type: fair_ssl_pipeline.pipelines.datasets.ReportDataset
  filepath: data/08_reporting/report.html
  metadata: {kedro-viz: {layer: registry}, mlflow: reports}

# What `predict` reads and writes. `--params input=FILE,output=FILE` win over these two.
rows_to_score:
  type: fair_ssl_pipeline.pipelines.datasets.PathDataset
  filepath: data/01_raw/rows_to_score.csv

predictions:
  type: fair_ssl_pipeline.pipelines.datasets.PredictionsDataset
  filepath: data/07_model_output/predictions.csv

studies:
  type: fair_ssl_pipeline.pipelines.sweep.datasets.StudiesDataset
  filepath: conf/base/studies.yml

# The finished cells of every sweep and the trials of every search, one small file each.
cell_store:
  type: fair_ssl_pipeline.pipelines.datasets.PathDataset
  filepath: data/07_model_output/cells

sweep_plan:
  type: MemoryDataset
  copy_mode: assign

study_reports:
  type: fair_ssl_pipeline.pipelines.sweep.datasets.ReportsDataset
  filepath: data/08_reporting/studies

tuning_trials:
  type: fair_ssl_pipeline.pipelines.tune.datasets.TrialsDataset
  filepath: data/08_reporting/trials.csv
  metadata: {mlflow: tuning}

tuned_parameters:
  type: fair_ssl_pipeline.pipelines.tune.datasets.ParametersDataset
  filepath: data/08_reporting/parameters_tuned.yml
  metadata: {mlflow: tuning}
