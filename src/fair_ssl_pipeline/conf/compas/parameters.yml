# Protocol A of the FairSwiRL paper: 100 outcomes, and every group known.
dataset:
  name: compas

split:
  mode: paper
  protocol: A
  unlabeled: 1900
  test: 1900

train:
  - fair_classifier
  - fairswirl
  - fesf
  - fairssl
  - vfae
  - forest
  - forest_with_group
  - fairswirl_no_unlabeled
