"""How the project refuses input and how it warns."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice
from math import inf
from numbers import Integral, Real


class InputError(ValueError):
    """Bad input or settings. The commands print the message alone and exit with code 2."""


class NoModelError(RuntimeError):
    """No model is fit to serve. The commands print the message alone and exit with code 3."""


class DataWarning(UserWarning):
    """The work went on, but the data weakened it in a way that the user should know about."""


def listing(values: Iterable[object], limit: int = 6) -> str:
    """Quote the first few values for a message."""
    shown = [repr(str(value)[:60]) for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit] + ["..."] * (len(shown) > limit))


def suggestion(name: object, options: Iterable[object]) -> str:
    """Return " Did you mean ...?" with the nearest option, or "" when none is near."""
    nearest = get_close_matches(str(name), [str(option) for option in options], n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def require_choice(setting: str, value: object, options: Collection[object]) -> None:
    """Refuse a setting whose value is not one of `options`."""
    if value not in list(options):
        raise InputError(
            f"{setting} must be one of {listing(options, 20)}, not {value!r}."
            + suggestion(value, options)
        )


def require_number(
    setting: str, value: object, low: float = 0, high: float = inf, *, whole: bool = False
) -> None:
    """Refuse a setting that is not a finite number from `low` to `high`, both included."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value != inf):  # type: ignore[operator]
        bounds = f"of at least {low}" if high == inf else f"from {low} to {high}"
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{setting} must be {kind} {bounds}, not {value!r}.")
