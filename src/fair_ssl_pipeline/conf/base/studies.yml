# The studies that `kedro run --pipeline sweep --params sweep.study=NAME` can run. Add your own.
#
# models       Entries as in parameters_models.yml. One with no `method` extends the entry of its name.
#   only_on    The data sets that this model runs on, each with further settings.
#   tune       Tune each cell first, as parameters_tune.yml says. Then score it on the test rows.
# grid         `labels` is a count. `label_share` and `group_share` keep a share of the known values.
#              Any other axis is a setting of each model that takes it, and wins over the entry's.
# settings     For each model that takes them and does not set them.
# seeds        5 by default. A seed sets each `random_state` and, in paper mode, the split.
# datasets     Built-in tables, each with its own split settings. By default, your table.
# split        By default yours. Built-in tables ignore it, and your `cgl` and `audit` too.
# constraint   Of the built-in tables. `rows` is the size of a generated one.
# scored_on    `validation`, or `test`. Choose no settings on test rows: the audit relies on them.
# mcc_s        Also measure mcc_s, edis_mcc, auc and brier, for a random forest in each cell.
# report       `curves` draws along the first axis, and `table` only lists. Others are the papers'.
# quick        The keys that sweep.quick=true replaces.

# On the project's own table: what would more outcomes, or more groups, buy?
more_labels:
  models: {fair_classifier: {}, fairswirl: {}, forest: {}}
  grid:
    label_share: [0.05, 0.1, 0.25, 0.5, 1]
  quick: {seeds: 2, models: {fair_classifier: {}, forest: {}}, grid: {label_share: [0.5, 1]}}

more_groups:
  models: {fair_classifier: {}, cgl_mfd: {}, forest: {}}
  grid:
    group_share: [0.05, 0.1, 0.25, 0.5, 1]
  quick: {seeds: 2, models: {fair_classifier: {}}, grid: {group_share: [0.5, 1]}}

# The FairSwiRL paper (Yang et al., 2023). Its models decide with the group, and its FairSwiRL
# with a random forest.
fairswirl_main: &fairswirl  # Figures 6 and 7, Table 3
  report: competitors
  datasets:
    synthetic: {}
    adult: {}
    bank: {}
    card: {}
    compas: &compas {unlabeled: 1900, test: 1900}
  split: {mode: paper, protocol: A}
  scored_on: test
  seeds: 10
  settings: {group_aware: true}
  models:
    fairswirl_rf: &fairswirl_rf {method: FairSwiRL, head: rf}
    fesf: {method: FESF}
    fairssl: {method: FairSSL}
    vfae: {method: VFAE}
    fair_classifier: {method: FairClassifier, tolerance: 0}
    debiased_forest:
      method: fair_ssl_pipeline.methods.reference.DebiasedForest
      only_on: {synthetic: {}}
  grid:
    labels: [10, 20, 40, 50, 60, 80, 100, 500, 1000, 1500, 2000]
  quick: &quick
    seeds: 2
    datasets: {synthetic: {unlabeled: 300, test: 300}}
    rows: 1500
    settings: {group_aware: true, steps: 10, epochs: 1, n_models: 2}
    grid: {labels: [40, 100]}

fairswirl_biased:  # Tables 4 and 5
  <<: *fairswirl
  report: biased
  split: {mode: paper, protocol: A, biased: true}
  grid: {}
  quick: {<<: *quick, grid: {}}

fairswirl_recipe:  # Our default beside the authors' recipe, and beside plain forests
  <<: *fairswirl
  report: table
  models:
    fairswirl: {method: FairSwiRL}
    fairswirl_rf: *fairswirl_rf
    fairswirl_paper:
      method: FairSwiRL
      only_on:
        synthetic: {preset: paper_synthetic}
        adult: {preset: paper_adult}
        bank: {preset: paper_bank}
        card: {preset: paper_card}
        compas: {preset: paper_compas}
    fairswirl_no_unlabeled: {method: FairSwiRL, use_unlabeled: false}
    forest: {method: fair_ssl_pipeline.methods.reference.Forest}
  grid: {}
  quick: {<<: *quick, grid: {}}

fairswirl_heads:  # Figure 5
  <<: *fairswirl
  report: heads
  datasets: {adult: {}}
  models: {fairswirl: {method: FairSwiRL}}
  grid:
    labels: [100, 500, 1000, 1500, 2000]
    head: [rf, knn, lr, svc, nn]
  quick: {<<: *quick, grid: {labels: [40, 100], head: [rf, knn, lr, svc, nn]}}

fairswirl_tsne:  # Figures 3 and 4, drawn for the first seed
  <<: *fairswirl
  report: tsne
  datasets: {synthetic: {}, adult: {}}
  models: {fairswirl: {method: FairSwiRL}}
  mcc_s: true
  grid: {}
  quick: {<<: *quick, seeds: 1, datasets: {synthetic: {unlabeled: 300, test: 60}}, grid: {}}

fairswirl_compas:  # Tables 7 and 8
  <<: *fairswirl
  report: tuned_forest
  datasets: {compas: *compas}
  models:
    fairswirl_rf: *fairswirl_rf
    fairswirl_tuned: {<<: *fairswirl_rf, tune: {space: forest, trials: 16}}
  grid:
    labels: [10, 50, 100, 500, 1000, 1500, 2000]
  quick:
    <<: *quick
    models:
      fairswirl_rf: *fairswirl_rf
      fairswirl_tuned: {<<: *fairswirl_rf, tune: {space: forest, trials: 2}}
    grid: {labels: [40]}

fairswirl_toy:  # Table 1. The report brings its own eight rows, so there are no cells.
  report: toy
  datasets: {}
  seeds: 10
  models:
    fairswirl: {method: FairSwiRL, group_aware: true}
    fairswirl_rf: {<<: *fairswirl_rf, group_aware: true}
    fairswirl_paper: {method: FairSwiRL, group_aware: true, preset: paper_synthetic}
    fairswirl_no_unlabeled: {method: FairSwiRL, group_aware: true, use_unlabeled: false}
  quick: {seeds: 2, settings: {steps: 10}}

# The follow-up to CGL (Han et al., 2024). Epochs count for both networks.
cgl_epochs: &cgl  # Figure 2
  report: epochs
  datasets: {adult_cgl: {}}
  constraint: equalized_odds
  split: {mode: paper, protocol: B}
  scored_on: test
  seeds: 5
  models:
    cgl_mfd: &mfd
      method: CGL
      estimator: {method: MFD}
      group_classifier: {method: fair_ssl_pipeline.methods.cgl.group_classifier.GroupClassifier}
      strategy: threshold
    cgl_fairhsic: &fairhsic {<<: *mfd, estimator: {method: FairHSIC}}
  grid:
    group_share: [0.01, 0.05, 0.1, 0.25, 1]
    epochs: [5, 10, 20, 50]
  quick: &cgl_quick
    seeds: 2
    datasets: {synthetic: {}}
    rows: 500
    grid: {group_share: [0.25, 1], epochs: [1, 2]}

# Its two proposals. With every group known, each equals plain CGL, so 100% is left out.
cgl_proposals:
  <<: *cgl
  report: proposals
  models:
    cgl_mfd: *mfd
    gini_mfd: &gini_mfd {<<: *mfd, strategy: gini}
    co_teaching_mfd: &co_teaching_mfd {<<: *mfd, co_teaching: true}
    both_mfd: &both_mfd {<<: *gini_mfd, co_teaching: true}
    cgl_fairhsic: *fairhsic
    gini_fairhsic: &gini_fairhsic {<<: *fairhsic, strategy: gini}
    co_teaching_fairhsic: &co_teaching_fairhsic {<<: *fairhsic, co_teaching: true}
    both_fairhsic: &both_fairhsic {<<: *gini_fairhsic, co_teaching: true}
  grid:
    group_share: [0.01, 0.05, 0.1, 0.25]
    epochs: [5, 10, 20, 50]
  quick: {<<: *cgl_quick, grid: {group_share: [0.25], epochs: [1]}}

# The proposals beside CGL's baselines and FairClassifier, all with their default epochs.
cgl_baselines:
  <<: *cgl
  report: baselines
  models:
    cgl_mfd: *mfd
    gini_mfd: *gini_mfd
    gini_fairness_mfd: {<<: *gini_mfd, weight_on: fairness}
    co_teaching_mfd: *co_teaching_mfd
    both_mfd: *both_mfd
    pseudo_mfd: {<<: *mfd, strategy: pseudo}
    random_mfd: {<<: *mfd, strategy: random}
    known_only_mfd: {<<: *mfd, strategy: known_only}
    cgl_fairhsic: *fairhsic
    gini_fairhsic: *gini_fairhsic
    gini_fairness_fairhsic: {<<: *gini_fairhsic, weight_on: fairness}
    co_teaching_fairhsic: *co_teaching_fairhsic
    both_fairhsic: *both_fairhsic
    pseudo_fairhsic: {<<: *fairhsic, strategy: pseudo}
    random_fairhsic: {<<: *fairhsic, strategy: random}
    known_only_fairhsic: {<<: *fairhsic, strategy: known_only}
    plain_network: {method: CGL, strategy: random, estimator: {method: FairHSIC, strength: 0}}
    fair_classifier: {method: FairClassifier, tolerance: 0, objective: accuracy}
  grid:
    group_share: [0.01, 0.05, 0.1, 0.25]
  quick: {<<: *cgl_quick, settings: {epochs: 1}, grid: {group_share: [0.25]}}
