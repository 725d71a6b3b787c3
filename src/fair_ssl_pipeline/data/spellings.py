"""When two pieces of text are one value, or one column's name. It imports no pydantic."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal

from fair_ssl_pipeline.sample import label_key

Kind = Literal["number", "category", "date", "text", "image"]
EMBEDDED = ("text", "image")

REMEMBERED = 1 << 15  # A server normalizes the same names and spellings for every request.
ALIAS = re.compile(r"\(rare [0-9a-f]{8}\)")
_PLAIN = str.maketrans("‘’“”‐–—", "''\"\"---")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))

# `normalize_value` gives "1" for true and "0" for false.
_ANSWERS = {
    **dict.fromkeys(["yes", "y", "1", "ja", "oui", "si", "sí"], "yes"),
    **dict.fromkeys(["no", "n", "0", "nein", "non"], "no"),
}
_OTHER_ANSWERS = 3  # beside yes and no, such as "maybe"
_TRUTH = {"t": "yes", "f": "no"}
_NEAR_SYNONYMS = ({"female", "f", "woman", "women"}, {"male", "m", "man", "men"})


def tidy(text: str) -> str:
    """Return text without stray spaces and invisible marks, with its accents in one form."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


@lru_cache(maxsize=REMEMBERED)
def normalize_value(text: str) -> str:
    """Return the key under which spellings of one value meet: case, spaces and 1 or 1.0 aside."""
    key = (label_key(tidy(unicodedata.normalize("NFKC", text))) or "").casefold()
    return {"true": "1", "false": "0"}.get(key, key)


def plain_marks(text: str) -> str:
    """Return text with straight quotes and hyphens."""
    return text if text.isascii() else text.translate(_PLAIN)


def alias(value: str, column: str = "") -> str:
    """Return a digest to store in place of a rare value that must be recognised later.

    >>> alias("No - rang twice") == alias("no – RANG twice") == alias(alias("no - rang twice"))
    True
    """
    if ALIAS.fullmatch(value):
        return value
    key = f"{column}={plain_marks(normalize_value(value))}".encode(errors="replace")
    return f"(rare {hashlib.sha256(key).hexdigest()[:8]})"


def column_key(name: object) -> str:
    """Return the key under which spellings of a column's name meet: loan_id and "Loan ID"."""
    return normalize_value(str(name).replace("_", " ")) or str(name)


def name_words(name: object) -> list[str]:
    """Return the words and numbers of a name, in lower case.

    >>> name_words("homeZipCode_2")
    ['home', 'zip', 'code', '2']
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.findall(r"\d+|[^\W\d_]+", spaced.casefold())


def same_answers(
    values: Collection[str], preferred: Sequence[str] = (), rare: Collection[str] = ()
) -> dict[str, list[str]]:
    """Return a `merge` of the values that are surely one.

    It keeps a `preferred` spelling, or else one that is not `rare`.

    >>> same_answers(["F", "M", "female", "male", "male."])
    {'female': ['F'], 'male': ['male.', 'M']}
    """
    keys = {value: normalize_value(value.rstrip(".!")) or value for value in values}
    initials = _initials(set(keys.values()))
    keys = {value: initials.get(key, key) for value, key in keys.items()}
    answers = _ANSWERS | (_TRUTH if "t" in keys.values() else {})
    words = set(keys.values()) - set(answers)
    # Beside a 2, 1 may be a code for anything, and beside "S" and "W", "N" is north. Among many
    # values, "NO" and "SI" are countries.
    if len(words) <= _OTHER_ANSWERS and not any(
        word.lstrip("-").isdigit() or len(word) == 1 for word in words
    ):
        keys = {value: answers.get(key, key) for value, key in keys.items()}
    alike, wanted = defaultdict(list), set(map(normalize_value, preferred))
    avoided = set(map(normalize_value, rare))
    for value in sorted(
        values,
        key=lambda v: (
            normalize_value(v) not in wanted,
            normalize_value(v) in avoided,
            v[-1] in ".!",
            -len(v),
            v,
        ),
    ):
        alike[keys[value]].append(value)
    return {
        first: sorted(others, key=len, reverse=True)
        for first, *others in sorted(alike.values())
        if others
    }


def _initials(keys: set[str]) -> dict[str, str]:
    """Map letters to words if there are several letters, and each starts just one word."""
    letters = [key for key in keys if len(key) == 1 and key.isalpha()]
    words = {a: [key for key in keys if key.startswith(a) and key != a] for a in letters}
    is_clear = len(letters) > 1 and all(len(found) == 1 for found in words.values())
    # Grades such as A and AA, or B and B+, are not short for each other.
    if not is_clear or not all(len(set(w)) > 1 and w[:2].isalpha() for (w,) in words.values()):
        return {}
    return {letter: word for letter, (word,) in words.items()}


def lookalikes(values: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the pairs of values that may be one: short forms, synonyms and slips of a letter."""
    sure = [{value, *others} for value, others in same_answers(values).items()]
    ordered = sorted(values, key=lambda value: (len(value), value))
    for at, short in enumerate(ordered):
        for long in ordered[at + 1 :]:
            if any({short, long} <= each for each in sure) or _is_alike(
                normalize_value(short), normalize_value(long)
            ):
                yield short, long


def _is_alike(short: str, long: str) -> bool:
    if any({short, long} <= family for family in _NEAR_SYNONYMS):
        return True
    if not (short.isalpha() and long.isalpha()) or short[0] != long[0] or len(set(long)) == 1:
        return False
    if len(short) == 1 or sorted(short) == sorted(long):
        return True
    shared = sum(block.size for block in SequenceMatcher(None, short, long).get_matching_blocks())
    return len(long) > 2 and shared == len(long) - 1
