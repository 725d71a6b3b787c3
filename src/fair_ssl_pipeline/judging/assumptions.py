"""What a conditional verdict takes for granted, in one sentence."""

from collections.abc import Iterable
from typing import NamedTuple


class Assumption(NamedTuple):
    """A claim about one column's rows that the data cannot test."""

    claim: str  # one of those below, with a place for its subjects
    subject: str = ""


CALIBRATED = (
    "the probabilities of {} are calibrated, and say nothing of a decision beyond the group"
)
CALIBRATED_AMONG_ALIKE = CALIBRATED.replace("calibrated", "calibrated among like people")
UNMATCHED = "rows with nobody of the other group to compare with are treated as the others are"
LIKE_THE_REST = "rows without {} are like the other rows of their group"
LIKE_THE_KNOWN = "the rows where {} is blank are like the known rows of their group"
_CAUSES = "the blanks in {} are random, follow the group alone, or follow "
BY_DECISION = _CAUSES + "the decision"
BY_FEATURES = _CAUSES + "the features and the decision"


def sentence(assumptions: Iterable[Assumption]) -> str:
    """All of them, with each claim made once.

    >>> sentence([Assumption(LIKE_THE_REST, "a decision")] * 2)
    'This assumes that rows without a decision are like the other rows of their group.'
    """
    subjects: dict[str, list[str]] = {}
    for claim, subject in dict.fromkeys(assumptions):
        subjects.setdefault(claim, []).append(subject)
    claims = [claim.format(_joined(names)) for claim, names in subjects.items()]
    return f"This assumes that {'; and that '.join(claims)}."


def _joined(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
