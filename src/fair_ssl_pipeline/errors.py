"""Refusals and warnings as data: a code, the settings at fault, and the values."""

import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from math import inf
from numbers import Integral, Real
from typing import Any


@dataclass(frozen=True)
class Setting:
    """A setting that a message names. Each interface spells it in its own way."""

    name: str

    def __format__(self, style: str) -> str:
        return f"table.{self.name}" if style == "table" else f"`{self.name}`"


class Problem(Exception):
    """Something to tell the user. Programs and tests read its `code` and its `values`.

    With values, the message is a literal `str.format` template, so the user's text is never
    parsed. A list among the values is quoted by `listing`. `stored` is the wording for a report or
    a model, where the message quotes a cell that only the terminal may show.
    """

    def __init__(self, message: str, *, code: str = "", stored: str = "", **values: Any) -> None:
        self.code, self.values = code, values
        self._shown, self._stored = message, stored or message
        super().__init__(self.worded())

    @property
    def settings(self) -> list[str]:
        """The names of the settings that would mend it."""
        return [value.name for value in self.values.values() if isinstance(value, Setting)]

    def worded(self, spell: Callable[[Setting], Any] | None = None, *, stored: bool = False) -> str:
        """The message, with each setting as `spell` gives it: a command's flag, say."""

        def show(value: Any) -> Any:
            if isinstance(value, Problem):
                return value.worded(spell, stored=stored)
            if isinstance(value, Setting) and spell:
                return spell(value)
            return listing(value) if isinstance(value, list) else value

        template = self._stored if stored else self._shown
        shown = {name: show(value) for name, value in self.values.items()}
        return template.format(**shown) if shown else template


class InputError(Problem, ValueError):
    """Bad input or settings. The commands print the message alone and exit with code 2."""


class NoModelError(Problem, RuntimeError):
    """No model is fit to serve. The commands print the message alone and exit with code 3."""


class DataWarning(Problem, UserWarning):
    """The work went on, but the data weakened it in a way that the user should know about."""


def warn(message: str, *, code: str, **values: Any) -> None:
    """Give a `DataWarning`, with the arguments of `Problem`."""
    warnings.warn(DataWarning(message, code=code, **values), stacklevel=3)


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
            "{setting} must be one of {options}, not {value}.{hint}",
            code="unknown_choice",
            setting=setting,
            options=listing(options, 20),
            value=repr(value),
            hint=suggestion(value, options),
        )


def require_number(
    setting: str, value: object, low: float = 0, high: float = inf, *, whole: bool = False
) -> None:
    """Refuse a setting that is not a finite number from `low` to `high`, both included."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value != inf):  # type: ignore[operator]
        bounds = f"of at least {low}" if high == inf else f"from {low} to {high}"
        kind = "a whole number" if whole else "a number"
        raise InputError(
            "{setting} must be {allowed}, not {value}.",
            code="out_of_range",
            setting=setting,
            allowed=f"{kind} {bounds}",
            value=repr(value),
        )
