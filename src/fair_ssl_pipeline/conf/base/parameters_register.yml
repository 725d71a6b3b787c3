# The promotion gate: see docs/operations.md.
register:
  promotion: auto      # manual: only `fair-ssl promote` changes the champion
  require_pass: false  # true: an inconclusive audit is not enough
