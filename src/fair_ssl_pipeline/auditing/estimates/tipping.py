"""How wrong the guesses about the blank rows would have to be to change the verdict."""

import math
from bisect import bisect_left

import numpy as np
from scipy.special import expit, logit

from fair_ssl_pipeline.auditing.estimates.adjusted import Adjusted
from fair_ssl_pipeline.auditing.estimates.evidence import Evidence
from fair_ssl_pipeline.metrics import ratio

FACTORS = [*(n / 100 for n in range(100, 200)), *(n / 10 for n in range(20, 100)), *range(10, 101)]
# The guesses are tallied on a grid of log odds, so that trying a factor costs nothing per row.
STEP, REACH = 0.02, 7.0
LOG_ODDS = np.linspace(-REACH, REACH, round(2 * REACH / STEP) + 1)


def _tally(adjusted: Adjusted) -> np.ndarray:
    """(decision, groups, grid): the weight of the blank rows by their odds of each group."""
    decisions, tallies = adjusted.decisions, []
    for guess in adjusted.guess:
        rows = np.flatnonzero(guess)
        at = np.rint((np.clip(logit(guess[rows]), -REACH, REACH) + REACH) / STEP).astype(int)
        cell = decisions.decided[rows] * len(LOG_ODDS) + at
        tallies.append(np.bincount(cell, decisions.weights[rows], 2 * len(LOG_ODDS)).reshape(2, -1))
    return np.stack(tallies, axis=1)


def _slack(adjusted: Adjusted, tally: np.ndarray, factor: float) -> np.ndarray:
    """How far each rate moves, down and up, when its group's odds move against each other."""
    value, total = adjusted.rate.value, adjusted.total

    def moved(shift: float) -> np.ndarray:
        hits = tally[1] @ (expit(LOG_ODDS + shift) - expit(LOG_ODDS))
        misses = tally[0] @ (expit(LOG_ODDS - shift) - expit(LOG_ODDS))
        return np.abs(ratio(value * total + hits, total + hits + misses) - value)

    return np.nan_to_num([moved(-math.log(factor)), moved(math.log(factor))], nan=1.0)


def tipping_point(evidence: Evidence) -> float:
    """The least factor on the blank rows' odds of a group that changes a pass or a fail.

    The odds are multiplied by it for selected rows and divided by it for the others, or the other
    way round, whichever is worse for the verdict. It is infinite when none of `FACTORS` would do,
    and NaN with no such verdict or no blank.
    """
    requirement, verdict = evidence.requirement, evidence.finding.verdict
    limited = requirement.limited_rates
    adjusted = {name: each for name, each in evidence.adjusted.items() if name in limited}
    if verdict == "inconclusive" or not adjusted:
        return math.nan
    rates = evidence.estimate("adjusted")
    tallies = {name: _tally(each) for name, each in adjusted.items()}

    def changes(factor: float) -> bool:
        tilted = {
            name: rates[name].loosened(_slack(each, tallies[name], factor))
            for name, each in adjusted.items()
        }
        return requirement.judge([{**rates, **tilted}], evidence.tails).verdict != verdict

    at = bisect_left(FACTORS, True, key=changes)
    return float(FACTORS[at]) if at < len(FACTORS) else math.inf
