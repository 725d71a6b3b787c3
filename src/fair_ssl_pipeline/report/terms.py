"""How the report names a rate and writes a number."""

import math
from collections.abc import Mapping
from typing import Any

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.errors import listing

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
# With more than two classes: without an order, and with one.
_MEANINGS_OF_LABELS = {
    "demographic_parity": (
        "every group should receive each decision about equally often.",
        "every group should receive each grade or a better one about equally often.",
    ),
    "equal_opportunity": (
        "among people with the same outcome, every group should receive the decision that matches "
        "it about equally often.",
        "among people with the same outcome, every group should receive that grade or a better one "
        "about equally often.",
    ),
    "equalized_odds": (
        "among people with the same outcome, every group should receive each decision about "
        "equally often.",
        "among people with the same outcome, every group should receive each grade or a better one "
        "about equally often.",
    ),
}
ESTIMATE_NAMES = {
    "observed": "Known rows alone",
    "adjusted": "Adjusted",
    "assisted": "Model-assisted",
    "weighted": "Weighted by probability",
    "linear": "Linear",
}


def meaning(settings: Mapping[str, Any]) -> str:
    """What the stored settings ask for. With no limit on the gap, that is what the ratio asks."""
    constraint = "demographic_parity" if settings["max_gap"] is None else settings["constraint"]
    if not settings["labels"]:
        return MEANINGS[constraint]
    return _MEANINGS_OF_LABELS[constraint][settings["ordered"]]


def or_better(label: str | None, settings: Mapping[str, Any]) -> str:
    """What follows a label whose rate counts better grades too."""
    return " or better" if settings["ordered"] and label != settings["labels"][-1] else ""


def rate_name(pair: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """The rate on which a stored pair is compared, with its label and outcome if it has them."""
    if not settings["labels"]:
        return RATE_NAMES[pair["rate"]]
    said = f"rate of {listing([pair['label']])}{or_better(pair['label'], settings)}"
    if pair.get("outcome") is None:
        return said
    return f"{said} among those whose outcome was {listing([pair['outcome']])}"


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


# Short names for what the sections show, in the table's own labels.


def measure(objective: str) -> str:
    """An objective in a sentence, in the unit of `amount`."""
    return "cost per 1,000" if objective == "cost" else metrics.objective_name(objective)


def heading(objective: str) -> str:
    """An objective at the head of a column."""
    name = measure(objective)
    return name[0].upper() + name[1:]


def amount(value: float | None, objective: str) -> str:
    """A value of the objective. A cost is that of 1,000 people."""
    if value is None:
        return "–"
    if objective == "cost":
        return f"{1000 * value:z,.0f}".replace("-", "−")
    return f"{value:z.3f}".replace("-", "−")


def tolerance(value: float | None) -> str:
    """A rule's tolerance. That of 1 allows any gap."""
    return "" if value is None else "none" if value >= 1 else f"{round(value, 4):g}"


def outcomes(audit: Mapping[str, Any]) -> tuple[str, str]:
    """The favourable outcome and the other, each to follow "people with"."""
    given = audit["sections"].get("outcome")
    if not given:
        return "the favourable outcome", "the unfavourable outcome"
    column, good, bad = given["column"], given["favourable"], given["unfavourable"]
    other = f"≠ “{good}”" if bad in (None, f"not {good}") else f"= “{bad}”"
    return f"{column}\u00a0= “{good}”", f"{column}\u00a0{other}"
