"""Whether the groups have anything to do with the features.

Where they have not, every rule that reads only the features is fair, and the gaps on the training
rows are chance. Closing those would cost accuracy and make no new row's decision fairer.
"""

import numpy as np
from scipy.special import logsumexp

from fair_ssl_pipeline.methods.fair_classifier.ensemble import effective_weights, safe_log
from fair_ssl_pipeline.sample import UNKNOWN

# The prior's spread of a group's mean score, in standard deviations: a gap of about 0.15.
EFFECT_SD = 0.3
CONVINCING = 3.0  # the Bayes factor from which evidence is by custom called positive


def credibility(
    s: np.ndarray, proba: np.ndarray, scores: np.ndarray, weight: np.ndarray | None
) -> float:
    """The share of the training rows' gaps to take for real, from 0 to 1.

    It grows with the Bayes factor against independence, and is 1 once that is convincing. The
    groups `s` may follow their own model's out-of-fold `proba`, or any of the (rows, k) `scores`,
    in which NaN is unknown.
    """
    known = (s != UNKNOWN) & (s < proba.shape[1])
    weight = np.ones(len(s)) if weight is None else weight
    factors = [_of_group_model(s[known], proba[known], effective_weights(weight, known))]
    for score in scores.T:
        if (rows := known & ~np.isnan(score)).any():
            factors.append(_of_means(s[rows], score[rows], effective_weights(weight, rows)))
    return float(np.exp(min(logsumexp(factors) - np.log(CONVINCING), 0.0)))


def _of_group_model(s: np.ndarray, proba: np.ndarray, weight: np.ndarray | None) -> float:
    """The log likelihood ratio to the groups' shares, less Schwarz's penalty for the blend."""
    sizes = np.bincount(s, weight)
    gain = safe_log(proba[np.arange(len(s)), s]) - safe_log(sizes[s] / sizes.sum())
    return float(sizes.sum() * np.average(gain, weights=weight) - np.log(sizes.sum()))


def _of_means(s: np.ndarray, score: np.ndarray, weight: np.ndarray | None) -> float:
    """The log Bayes factor of normal effects on the groups' mean scores, against one mean."""
    centred = score - np.average(score, weights=weight)
    spread = np.sqrt(np.average(centred**2, weights=weight))
    sizes = np.bincount(s, weight)
    totals = np.bincount(s, centred if weight is None else centred * weight) / (spread or 1.0)
    sizes, means = sizes[sizes > 0], totals[sizes > 0] / sizes[sizes > 0]

    def log_likelihood(variances: np.ndarray) -> float:
        precision = 1 / variances
        misfit = precision @ (means - np.average(means, weights=precision)) ** 2
        return -(misfit + np.log(variances).sum() + np.log(precision.sum())) / 2

    return log_likelihood(1 / sizes + EFFECT_SD**2) - log_likelihood(1 / sizes)
