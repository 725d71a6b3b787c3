"""Refusals and warnings as data: a code, the settings at fault, and the values."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from math import inf
from numbers import Integral, Real
from typing import Any, Self


@dataclass(frozen=True)
class Setting:
    """A setting that a message names. Each interface spells it in its own way."""

    name: str

    def __format__(self, style: str) -> str:
        return f"table.{self.name}" if style == "table" else f"`{self.name}`"


class Argument(Setting):
    """A setting that is an estimator's argument, and is spelled as in a call."""

    def __format__(self, style: str) -> str:
        return self.name


class Aside(str):
    """Words that point to a workspace's settings file. A command that has only flags omits them."""


IN_INIT = Aside(" in fair-ssl init")


def init_flag(flag: str) -> Aside:
    """The aside that names the flag of `fair-ssl init` for a setting."""
    return Aside(f" ({flag}{IN_INIT})")


class Problem(Exception):
    """Something to tell the user. Programs and tests read its `code` and its `values`.

    With values, the message is a literal `str.format` template, so the user's text is never
    parsed. A list among the values is quoted by `listing`. `stored` is the wording for a report or
    a model, where the message quotes a cell that only the terminal may show.
    """

    def __init__(self, message: str, *, code: str = "", stored: str = "", **values: Any) -> None:
        self.code, self.values = code, values
        self._shown, self._stored = message, stored or message
        self._masks: dict[str, str] = {}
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
            if isinstance(value, Aside) and spell:
                return ""
            return listing(value) if isinstance(value, list) else value

        template = self._stored if stored else self._shown
        shown = {name: show(value) for name, value in self.values.items()}
        text = template.format(**shown) if shown else template
        for private, mask in self._masks.items() if stored else ():
            text = text.replace(private, mask)
        return text

    def printed(self, spell: Callable[[Setting], Any] | None = None) -> str:
        """The wording for a command that a scheduler may run, with its output sent to a log."""
        return self.worded(spell, stored=not (sys.stdout and sys.stdout.isatty()))

    def masking(self, masks: Mapping[str, str]) -> Self:
        """A copy whose stored wording has a mask in place of each of these pieces of text."""
        masked = self.with_values()
        masked._masks.update(masks)
        return masked

    def with_values(self, **values: Any) -> Self:
        """A copy with other values."""
        # Not `copy.copy`: once Dask is imported, an exception's copy shares its attributes.
        changed = type(self).__new__(type(self))
        vars(changed).update(vars(self), values=self.values | values, _masks={})
        changed.args = (changed.worded(),)
        changed._masks.update(self._masks)
        return changed


class InputError(Problem, ValueError):
    """Bad input or settings. The commands print the message alone and exit with code 2."""


class NoModelError(Problem, RuntimeError):
    """No model is fit to serve. The commands print the message alone and exit with code 3."""


class DataWarning(Problem, UserWarning):
    """The work went on, but the data weakened it in a way that the user should know about."""

    def __eq__(self, other: object) -> bool:
        """Warnings that say the same are equal, so that each is given once."""
        return isinstance(other, DataWarning) and self.args == other.args

    def __hash__(self) -> int:
        return hash(self.args)


def as_one(refusals: Sequence[Problem]) -> InputError:
    """One refusal with a line for each of these, under the code of the first."""
    if len(refusals) == 1 and isinstance(refusals[0], InputError):
        return refusals[0]
    lines: dict[str, Any] = {f"line_{at}": each for at, each in enumerate(refusals)}
    return InputError("\n".join(f"{{{name}}}" for name in lines), code=refusals[0].code, **lines)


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
