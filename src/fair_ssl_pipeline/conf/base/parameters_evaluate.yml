selection:
  preferred: fair_classifier  # selected unless another model is shown to be better
  objective: mcc  # mcc, accuracy or balanced_accuracy
  # The operating point. The models are trained for it, and selection and the gate hold them to it.
  cost_ratio: null  # minimise cost: a wrong favourable decision costs so many wrong unfavourable ones
  selection_rate: null  # the share of rows that get the favourable decision
  min_recall: null  # the least share of favourable outcomes to select
  max_gini_loss: null  # the largest share of the Gini to give up for fairness, such as 0.02
  explainable_only: false  # must the selected model give reasons, as a scorecard does?
  allow_group_aware: false  # may a model that decides with the group be selected?
  allow_stored_rows: false  # may a model that keeps training rows be selected, and go to MLflow?

# The constraint and its limits are table.constraint, table.max_gap and table.min_ratio.
audit:
  confidence: 0.95
  min_group_size: 30
  judge_intersections: null  # they can veto a pass; true: held to the limit; false: only shown
  # If you know what the blanks follow, say so for a plain verdict: features, group or either.
  # blanks: unknown
  reference_group: null
