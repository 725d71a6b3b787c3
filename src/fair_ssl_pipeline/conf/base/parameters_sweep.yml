# kedro run --pipeline sweep --params sweep.study=NAME. See docs/sweeps.md.
sweep:
  study: more_labels  # a name in studies.yml
  quick: false  # true runs the study's small form, on a generated table
  jobs: null  # processes on this machine; null is one for each core
  dask_address: null  # such as tcp://127.0.0.1:8786
  stack: 16  # the most cells that train together

  # To run a part of the study. Separate several values by spaces.
  seeds: null
  first_seed: 0
  datasets: null
  models: null
  grid: {}
