# Protocol A of the FairSwiRL paper: 100 outcomes, and every group known.
dataset:
  name: adult

split:
  mode: paper
  protocol: A

train:
  - fair_classifier
  - fairswirl
  - fesf
  - fairssl
  - vfae
  - forest
  - forest_with_group
  - fairswirl_no_unlabeled
