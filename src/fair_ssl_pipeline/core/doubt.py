"""A guess never decides a verdict: the reader's doubts, and the trial of both their readings."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fair_ssl_pipeline.core.requirement import is_pass
from fair_ssl_pipeline.errors import DataWarning, InputError, Problem, as_one

_REPEATABLE = {"unknown", "known", "drop", "positive", "outcome_positive"}


@dataclass(frozen=True)
class Reading:
    """One way to read the input, and the option that states it.

    A reading is tried by giving that option, so the flag that is printed is the one that was tried.
    """

    meaning: str  # a clause, such as "it is not known yet"
    option: str
    values: tuple[str, ...]
    column: str | None = None  # that has these values, if the option takes COL=VALUE

    @property
    def entries(self) -> list[str]:
        """The values as the flag takes them."""
        return [value if self.column is None else f"{self.column}={value}" for value in self.values]

    @property
    def flag(self) -> str:
        """The flag without its values, which may be a few people's cells."""
        return f"--{self.option.replace('_', '-')}"

    @property
    def flags(self) -> str:
        """What to add to a command.

        >>> Reading("it is not known yet", "unknown", ("open", "on hold"), "stage").flags
        '--unknown stage=open --unknown "stage=on hold"'
        """
        return " ".join(f"{self.flag} {_quoted(entry)}" for entry in self.entries)

    def added_to(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """A command's options with these flags."""
        if self.option in _REPEATABLE:
            return {**options, self.option: (*options.get(self.option, ()), *self.entries)}
        return {**options, self.option: self.values[0]}


def _quoted(word: str) -> str:
    """cmd.exe knows only double quotes, within which other shells expand a few signs."""
    quoted = shlex.quote(word)
    return quoted if quoted == word or re.search(r'["$`\\!]', word) else f'"{word}"'


class Doubt(DataWarning):
    """A guess at a column. It travels with the reader's warnings, and an audit tries it both ways.

    `seen` says what prompted it. Where nothing is judged it is a warning, which ends in `advice`
    or else names the flag of each reading. `init` takes the `other` reading if it `is_safer`.
    If that one `is_likely`, no verdict is given without trying it.
    """

    def __init__(
        self,
        seen: str,
        *,
        code: str,
        taken: Reading,
        other: Reading,
        is_safer: bool = False,
        is_likely: bool = False,
        stored: str = "",
        advice: Problem | None = None,
        **values: Any,
    ) -> None:
        self.taken, self.other = taken, other
        self.is_safer, self.is_likely = is_safer, is_likely
        self.seen = Problem(seen, code=code, stored=stored, **values)
        advice = advice or Problem(
            "It is assumed that {taken} ({keep}). If {other}, add {change}.",
            stored="It is assumed that {taken} ({keep_flag}). If {other}, use {flag}.",
            taken=taken.meaning,
            other=other.meaning,
            keep=taken.flags,
            change=other.flags,
            keep_flag=taken.flag,
            flag=other.flag,
        )
        super().__init__("{seen} {advice}", code=code, seen=self.seen, advice=advice, **values)

    def __reduce__(self) -> tuple[Any, ...]:
        """An exception is copied by calling its class with the message alone."""
        return Exception.__new__, (type(self), *self.args), self.__dict__


def settle(
    warnings: Iterable[DataWarning],
    verdict: str,
    verdict_if: Callable[[Reading], str],
    spell: Callable[[Reading], str],
) -> list[DataWarning]:
    """Try the other reading of each doubt alone, and refuse if one changes the verdict.

    Returns the warnings, with a mention in place of each doubt.
    `spell` gives the flag or the argument that states a reading.
    """
    mentions, refusals = [], []
    for doubt in warnings:
        if not isinstance(doubt, Doubt):
            mentions.append(doubt)
            continue
        about: dict[str, Any] = {
            "seen": doubt.seen,
            "taken": doubt.taken.meaning,
            "other": doubt.other.meaning,
            "keep": spell(doubt.taken),
            "change": spell(doubt.other),
        }
        try:
            changed = verdict_if(doubt.other)
        except InputError as fault:
            if doubt.is_likely:
                refusals.append(
                    InputError(
                        "{seen} The verdict may depend on that, but {change} is refused: {fault}\n"
                        "  If {other}, put that right and add {change}\n"
                        "  If {taken}, the verdict is {verdict}: {keep}",
                        code=doubt.code,
                        fault=fault,
                        verdict=f"`{verdict}`",
                        **about,
                    )
                )
                continue
            mentions.append(
                DataWarning(
                    "{seen} The audit assumes that {taken} ({keep}). It could not try {change}: "
                    "{fault}",
                    stored="{seen} The audit assumes that {taken}, and could not try the other "
                    "reading.",
                    code=doubt.code,
                    fault=fault,
                    **about,
                )
            )
            continue
        if changed == verdict or (is_pass(changed) and is_pass(verdict)):
            mentions.append(
                DataWarning(
                    "{seen} The audit assumes that {taken} ({keep}). The verdict holds if "
                    "{other} ({change}).",
                    stored="{seen} The audit assumes that {taken}. The verdict holds if {other}.",
                    code=doubt.code,
                    **about,
                )
            )
        else:
            refusals.append(
                InputError(
                    "{seen} The verdict depends on how that is read, so add one of these.\n"
                    "  If {taken}, it is {verdict}: {keep}\n"
                    "  If {other}, it is {changed}: {change}",
                    code=doubt.code,
                    verdict=f"`{verdict}`",
                    changed=f"`{changed}`",
                    **about,
                )
            )
    if refusals:
        raise as_one(refusals)
    return mentions
