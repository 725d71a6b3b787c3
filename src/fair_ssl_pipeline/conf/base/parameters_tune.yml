# kedro run --pipeline tune. See docs/sweeps.md.
tune:
  space: fairswirl  # fairswirl, vfae, fesf, fairssl, or forest for the head alone
  model: null  # an entry of models; null is the one that the space is named after
  trials: 40
  batch: 4  # trials proposed together, which can then run side by side
  max_epochs: 200
  jobs: null  # processes; null is one for each core
