"""How the report names a rate and writes a number."""

import math

RATE_NAMES = {
    "selection_rate": "selection rate",
    "true_positive_rate": "true-positive rate",
    "false_positive_rate": "false-positive rate",
}
GAP_NAMES = {
    "demographic_parity": "selection rates",
    "equal_opportunity": "true-positive rates",
    "equalized_odds": "true- or false-positive rates",
}
MEANINGS = {
    "demographic_parity": "every group should receive the favourable decision about equally often.",
    "equal_opportunity": (
        "among people whose outcome was favourable, every group should receive the favourable "
        "decision about equally often."
    ),
    "equalized_odds": (
        "among people with the same outcome, every group should receive the favourable decision "
        "about equally often."
    ),
}
ESTIMATE_NAMES = {
    "observed": "Known rows alone",
    "adjusted": "Adjusted",
    "assisted": "Model-assisted",
    "weighted": "Weighted by probability",
    "linear": "Linear",
}


def points(share: float) -> str:
    """A difference of rates in percentage points."""
    return f"{100 * share:.1f}"


def limits(interval: list[float]) -> tuple[str, str]:
    """An interval in points, rounded outward, so that one past the limit never looks within it."""
    lower, upper = (round(1000 * limit, 6) for limit in interval)
    return points(math.floor(lower) / 1000), points(math.ceil(upper) / 1000)


def percent(share: float) -> str:
    """A setting as a percentage, with the digits that it was given."""
    return f"{100 * share:.10g}"


def plural(number: int, noun: str) -> str:
    """A count with its noun: 1 row, 1,200 rows."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def ratio_limits(interval: list[float]) -> tuple[str, str]:
    """A ratio's interval, rounded outward like `limits`."""
    lower, upper = (round(100 * limit, 6) for limit in interval)
    return f"{math.floor(lower) / 100:.2f}", f"{math.ceil(upper) / 100:.2f}"
