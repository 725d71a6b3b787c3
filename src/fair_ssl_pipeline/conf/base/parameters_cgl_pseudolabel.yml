# How blank groups are filled for the methods that need every group.
cgl:
  strategy: threshold  # threshold, pseudo or random
  group_classifier:  # any setting of GroupClassifier
    co_teaching: false
