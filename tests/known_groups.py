"""What a rule sees of rows whose outcome's probability and group are both given."""

import numpy as np

from fair_ssl_pipeline.methods.fair_classifier.rule import Scores
from fair_ssl_pipeline.sample import one_hot


def known_group_scores(outcome, s, content, groups=2):
    return Scores(outcome, one_hot(s, groups).astype(float)[:, np.newaxis], content)
