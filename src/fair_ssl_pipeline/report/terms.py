"""How the report names a rate and writes a number."""

import math
from collections.abc import Mapping
from typing import Any

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.measure import CONSTRAINTS
from fair_ssl_pipeline.errors import listing

MAX_NAMED = 4
RATE_NAMES = {rate.name: rate.title for each in CONSTRAINTS.values() for rate in each.measures}
GAP_NAMES = {name: each.compared for name, each in CONSTRAINTS.items()}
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
    "adjusted": "Corrected for blanks",
    "assisted": "Model-assisted",
    "weighted": "Weighted by probability",
    "linear": "Linear",
}


def meaning(settings: Mapping[str, Any]) -> str:
    """What the stored settings ask for. With no limit on the gap, that is what the ratio asks."""
    constraint = "demographic_parity" if settings["max_gap"] is None else settings["constraint"]
    if not settings["labels"]:
        return CONSTRAINTS[constraint].meaning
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


def written(value: Any, pattern: str, scale: float = 1) -> str:
    """A number with a true minus sign, or a dash where there is none."""
    if not isinstance(value, int | float):
        return "–"
    return pattern.format(value * scale).replace("-", "−")


def points(share: float) -> str:
    """A difference of rates in percentage points."""
    return f"{100 * share:.1f}"


def rounded_outward(interval: list[float], steps: float) -> tuple[float, float]:
    """An interval in multiples of 1 / `steps`, so that one past the limit never looks within it."""
    lower, upper = (round(steps * end, 6) for end in interval)
    return math.floor(lower) / steps, math.ceil(upper) / steps


def limits(interval: list[float]) -> tuple[str, str]:
    """A gap's interval in points."""
    lower, upper = rounded_outward(interval, 1000)
    return points(lower), points(upper)


def amount(value: float | None) -> str:
    """An amount in its own unit, to about four digits."""
    if value is None:
        return written(None, "")
    digits = max(0, 3 - math.floor(math.log10(abs(value) or 1)))
    return written(value, f"{{:z,.{min(digits, 6)}f}}")


def gap(audit: Mapping[str, Any], value: float | None) -> str:
    """A gap with its unit: points for rates, and for amounts a share or their own."""
    if "amounts" not in audit:
        return written(value, "{:z.1f} points", 100)
    return amount(value) if audit["amounts"]["absolute"] else written(value, "{:z.1%}")


def gap_limits(audit: Mapping[str, Any], interval: list[float]) -> tuple[str, str]:
    """The interval that goes with `gap`."""
    if "amounts" not in audit:
        return limits(interval)
    if audit["amounts"]["absolute"]:
        return amount(interval[0]), amount(interval[1])
    lower, upper = limits(interval)
    return f"{lower}%", f"{upper}%"


def limit(audit: Mapping[str, Any], value: float) -> str:
    """A limit on the gap, with the digits that it was given."""
    if "amounts" not in audit:
        return f"{percent(value)} point{'' if percent(value) == '1' else 's'}"
    return f"{value:,.10g}" if audit["amounts"]["absolute"] else f"{percent(value)}%"


def ratio_limits(interval: list[float]) -> tuple[str, str]:
    """A ratio's interval."""
    lower, upper = rounded_outward(interval, 100)
    return f"{lower:.2f}", f"{upper:.2f}"


def percent(share: float) -> str:
    """A setting as a percentage, with the digits that it was given."""
    return f"{100 * share:.10g}"


def setting(audit: Mapping[str, Any], name: str, value: str = "") -> str:
    """A setting of the audit as its reader gives it: as a flag, in a workspace, or in Python."""
    if "source" in audit["sections"]:
        return f"--{'positive' if name == 'pos_label' else name} {value}".strip()
    if "table" in audit["sections"]:
        return f"audit.{name}: {value}"
    return f'{name}="{value}"' if value else name


def plural(number: int, noun: str) -> str:
    """A count with its noun: 1 row, 1,200 rows."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: list[str]) -> str:
    """Names in a sentence: “a”, “b” and 3 more."""
    shown = [f"“{name}”" for name in names[:MAX_NAMED]]
    if len(names) > MAX_NAMED:
        shown.append(f"{len(names) - MAX_NAMED} more")
    return joined(shown)


def joined(parts: list[str]) -> str:
    """a, b and c."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def objective_name(objective: str) -> str:
    """An objective in a sentence, in the unit of `objective_value`."""
    return "cost per 1,000" if objective == "cost" else metrics.objective_name(objective)


def objective_heading(objective: str) -> str:
    """An objective at the head of a column."""
    name = objective_name(objective)
    return name[0].upper() + name[1:]


def objective_value(value: float | None, objective: str) -> str:
    """A value of the objective. A cost is that of 1,000 people."""
    return written(value, "{:z,.0f}", 1000) if objective == "cost" else written(value, "{:z.3f}")


def tolerance(value: float | None) -> str:
    """A rule's tolerance. That of 1 allows any gap."""
    return "" if value is None else "none" if value >= 1 else f"{round(value, 4):g}"


def outcome_phrases(audit: Mapping[str, Any]) -> tuple[str, str]:
    """The favourable outcome and the other, each to follow "people with"."""
    given = audit["sections"].get("outcome")
    if not given:
        return "the favourable outcome", "the unfavourable outcome"
    column, good, bad = given["column"], given["favourable"], given["unfavourable"]
    other = f"≠ “{good}”" if bad in (None, f"not {good}") else f"= “{bad}”"
    return f"{column}\u00a0= “{good}”", f"{column}\u00a0{other}"
