# The promotion gate: see docs/operations.md.
register:
  name: fair-classifier  # in the MLflow registry
  promotion: auto      # manual: only `fair-ssl promote` changes the champion
  require_pass: false  # true: a conditional pass or an inconclusive audit is not enough
