"""Values that are one answer written in two ways, as "yes" and "Y" are."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from fair_ssl_pipeline.data.words import fold

# `fold` gives "1" for true and "0" for false.
_ANSWERS = {
    **dict.fromkeys(["yes", "y", "1", "ja", "oui", "si", "sí"], "yes"),
    **dict.fromkeys(["no", "n", "0", "nein", "non"], "no"),
}
_OTHER_ANSWERS = 3
_TRUTH = {"t": "yes", "f": "no"}
_NEAR_SYNONYMS = ({"female", "f", "woman", "women"}, {"male", "m", "man", "men"})


def same_answers(
    values: Collection[str], preferred: Sequence[str] = (), rare: Collection[str] = ()
) -> dict[str, list[str]]:
    """Return a `merge` of the values that are surely one.

    It keeps a `preferred` spelling, or else one that is not `rare`.

    >>> same_answers(["F", "M", "female", "male", "male."])
    {'female': ['F'], 'male': ['male.', 'M']}
    """
    keys = {value: fold(value.rstrip(".!")) or value for value in values}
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
    alike, wanted = defaultdict(list), set(map(fold, preferred))
    avoided = set(map(fold, rare))
    for value in sorted(
        values,
        key=lambda v: (fold(v) not in wanted, fold(v) in avoided, v[-1] in ".!", -len(v), v),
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
            if any({short, long} <= each for each in sure) or _is_alike(fold(short), fold(long)):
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
