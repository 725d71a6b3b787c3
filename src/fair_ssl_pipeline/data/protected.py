"""Tell from a column's name or values that it records a protected trait, such as sex or race."""

import re
from typing import NamedTuple

import pandas as pd

from fair_ssl_pipeline.data.reader.arrays import Distinct
from fair_ssl_pipeline.data.spellings import name_words

_MAX_VALUES = 200  # the commonest; a trait's usual words are among them
_MOST_ROWS, _NEARLY_ALL_ROWS = 0.5, 0.9
# What a name may hold beside a group's word and still be that group's flag or share.
_FLAG_WORDS = re.compile(
    r"\d+|is|has|was|not|non|or|ever|never|flag|ind|indicator|dummy|yn|status|p|prob|pct|percent"
    r"|share|prop|pop|population|tract|applicant|borrower|candidate|employee|patient|customer|co"
)


class Trait(NamedTuple):
    """Each field is a pattern for whole words, in lower case."""

    names: str  # says so anywhere in a column's name
    groups: str = ""  # one of its groups
    unclear: str = ""  # may be a group, or a colour, a size or a kind of house


_TRAITS = {
    "sex": Trait(
        r"sex[eo]?|\w*gend(?:e?r)\w*|geschlecht|salutation|honorific",
        r"(?:fe)?males?|wom[ae]n|m[ae]n|girl|boy|non ?binary|mr|mrs|miss|herr|frau|husband|wife",
        r"m|f|ms",
    ),
    "race or ethnicity": Trait(
        r"race(?:eth\w*)?|racial|ethnic\w*|hispanic|ancestry|caste|rac\d p|ridreth",
        r"caucasian|african american|afam|asian|hispanic|latin[oax]|native american|indigenous"
        r"|american indian|pacific islander|aboriginal|non ?white|minority|bame|roma",
        r"black|white",
    ),
    "religion": Trait(
        r"relig\w*|faith|creed",
        r"christian|catholic|protestant|muslim|islam|jew(?:ish)?|hindu|buddhist|sikh|atheist",
    ),
    "nationality": Trait(
        r"nationalit\w+|citizenship|(?:national|country of) origin|(?:native|birth) country"
        r"|(?:country|place) of birth|birthplace|foreign (?:born|worker|national)|immigra\w+",
        r"citizen|foreigner|american|british|chinese|french|german|indian|italian|mexican|polish"
        r"|spanish|turkish",
        r"foreign",
    ),
    "disability": Trait(r"disabilit\w+|handicap\w*", r"disabled|wheelchair"),
    "pregnancy": Trait(r"pregnan\w+|maternity"),
    "marital status": Trait(
        r"marital\w*|marriage|(?:un)?married|civil status|familienstand",
        r"(?:un)?married|divorced|widow(?:ed|er)?|separated|cohabiting|spouse",
        r"single",
    ),
}
_AGE = r"age|dob|birth ?(?:date|year|day)|(?:date|year) of birth"
_AGE_OF_A_THING = r"account|loan|credit|file|vehicle|car|house|building|property|business|firm"


def protected_trait(column: pd.Series) -> str | None:
    """The trait that the column's name or values say, if any.

    >>> protected_trait(pd.Series([0, 1], name="is_black"))
    'race or ethnicity'
    >>> protected_trait(pd.Series([4.5, 9.1], name="white_cell_count"))
    """
    words = name_words(column.name)
    name = " ".join(words)
    core = " ".join(word for word in words if not _FLAG_WORDS.fullmatch(word))
    counts = Distinct(column).counts if column.dtype == "str" else {}
    commonest = sorted(counts, key=lambda value: -counts[value])[:_MAX_VALUES]
    rows = sum(counts.values())
    shares = [(" ".join(name_words(value)), counts[value] / rows) for value in commonest]
    for trait, patterns in _TRAITS.items():
        is_flag = len(core) > 2 and re.fullmatch(f"{patterns.groups}|{patterns.unclear}", core)
        if _found(patterns.names, name) or is_flag or _are_groups(shares, patterns):
            return trait
    return None


def is_age(name: str) -> bool:
    """Whether a column's name says a person's age."""
    words = " ".join(name_words(name))
    return bool(_found(_AGE, words) and not _found(_AGE_OF_A_THING, words))


def _are_groups(shares: list[tuple[str, float]], trait: Trait) -> bool:
    """Whether most rows hold a word for one of two or more groups. Unclear ones need nearly all."""
    groups, share, needed = set(), 0.0, _NEARLY_ALL_ROWS
    for value, own in shares:
        if clear := _found(trait.groups, value):
            needed = _MOST_ROWS
        if group := clear or _found(trait.unclear, value):
            groups.add(group)
            share += own
    return len(groups) > 1 and share >= needed


def _found(pattern: str, text: str) -> str | None:
    match = re.search(rf"\b(?:{pattern})\b", text) if pattern else None
    return match.group() if match else None
