# Protocol B of the CGL paper: every outcome, and 10% of the groups. It has no validation rows,
# so the preferred model is selected.
dataset:
  name: adult_cgl

table:
  constraint: equalized_odds

split:
  mode: paper
  protocol: B
  group_share: 0.1

train:
  - fair_classifier
  - cgl_mfd
  - pseudo_mfd
  - random_mfd
  - known_only_mfd
  - cgl_fairhsic
  - pseudo_fairhsic
  - random_fairhsic
  - known_only_fairhsic
  - plain_network

models:
  fair_classifier:
    objective: accuracy

selection:
  objective: accuracy
