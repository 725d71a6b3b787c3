# The models that a run trains, by their names in parameters_models.yml.
# On the command line: --params "train=fair_classifier forest"
train: [fair_classifier, fairswirl, cgl_mfd, forest]

seed: 0  # of the models; the split has its own
device: auto  # auto, cpu or cuda

# Modules or classes of your own that a saved model may hold. Loading one imports it.
trusted: []
