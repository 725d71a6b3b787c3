"""The fair decision rule: a threshold on the outcome's probability, shifted by group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

_HASHED_ROWS = 1024  # at a time, so that their bits stay in the cache


@dataclass(frozen=True, eq=False)
class Scores:
    """All that a rule sees of some rows.

    Demographic parity has one term, P(s | x). The other constraints have two, P(s | x, y) for the
    unfavourable and the favourable y.
    """

    outcome: np.ndarray  # (rows,) probability of the favourable outcome, or (rows, classes)
    group: np.ndarray  # (rows, terms, groups), with the groups of several groupings side by side
    content: np.ndarray  # (rows,) from `content_hash`

    def cells(self, outcome: np.ndarray | None = None) -> np.ndarray:
        """(rows, terms, groups): how much each row counts toward each group's rate."""
        if self.group.shape[1] == 1:
            return self.group
        favourable = self.outcome if outcome is None else outcome
        return np.column_stack([1 - favourable, favourable])[:, :, None] * self.group

    @property
    def jitter(self) -> np.ndarray:
        """(rows,) standard logistic numbers that depend only on each row's content."""
        return logit(_uniform(self.content))


def class_jitter(content: np.ndarray, classes: int) -> np.ndarray:
    """(rows, classes) Gumbel numbers that depend only on each row's content."""
    hashes = [_mixed(content + np.uint64(at)) for at in range(classes)]
    return -np.log(-np.log(_uniform(np.column_stack(hashes))))


def _uniform(hashes: np.ndarray) -> np.ndarray:
    # A float holds 52 of the hash's 64 bits, and the half keeps it off 0 and 1.
    return ((hashes >> np.uint64(12)) + 0.5) / 2.0**52


def content_hash(X: np.ndarray) -> np.ndarray:
    """Return one integer for each row, the same for equal rows in any process.

    It is pandas 3's hash of a row, written out because stored rules break their ties by it.
    """
    count, hashes = X.shape[1], np.full(len(X), 0x345678, dtype=np.uint64)
    factors = np.cumsum([1_000_003, *(82_520 + 2 * np.arange(count, 1, -1))], dtype=np.uint64)
    for at in range(0, len(X), _HASHED_ROWS):
        # Adding zero turns -0.0 into 0.0, whose bits differ.
        bits = (X[at : at + _HASHED_ROWS] + 0.0).view(f"u{X.itemsize}")
        own = hashes[at : at + _HASHED_ROWS]
        for column, factor in zip(_mixed(bits.T.astype(np.uint64, "C")), factors, strict=True):
            own ^= column
            own *= factor
    return hashes + np.uint64(97_531)


def _mixed(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's last step, in place."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


@dataclass(frozen=True)
class Rule:
    """Decide favourably when the probability is above the threshold plus the row's shift."""

    threshold: float
    shifts: tuple[tuple[float, ...], ...]  # (terms, groups)
    tie_break: float  # scale of the jitter that splits tied scores; 0 unless the gap needs it
    gap: float  # estimated on the training rows
    selection_rate: float  # the same
    ratio: float | None = None  # the same, of the selection rates; None without `min_ratio`
    recall: float | None = None  # the same; None without `min_recall`
    min_ratio: float | None = None  # that it aims at, which "auto" sets above the user's

    def margin(self, scores: Scores) -> np.ndarray:
        """(rows,) distance above the row's threshold; positive for a favourable decision."""
        shift = (scores.cells() * np.array(self.shifts)).sum(axis=(1, 2))
        return scores.outcome + self.tie_break * scores.jitter - self.threshold - shift

    def describe(self, groups: Sequence[str], members: Sequence[str]) -> str:
        """Write the inequality out. `members` make each group's term from its name."""
        forms = ["{}"] if len(self.shifts) == 1 else ["(1 - p) * {}", "p * {}"]
        given = [""] if len(self.shifts) == 1 else [", unfavourable", ", favourable"]
        lines = [f"p > {self.threshold:.4f}"]
        for form, outcome, shifts in zip(forms, given, self.shifts, strict=True):
            for group, each, shift in zip(groups, members, shifts, strict=True):
                if round(shift, 4):
                    term = form.format(each.format(group=group, outcome=outcome))
                    lines.append(f"    {'+' if shift > 0 else '-'} {abs(shift):.4f} * {term}")
        if self.tie_break:
            lines.append(f"    - {self.tie_break:.4f} * (a lot, fixed by the row's content)")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class ClassRule:
    """Decide the class with the highest score: its probability, less the row's shift for it."""

    scales: np.ndarray  # (classes,) of the probabilities; 1 but for the balanced accuracy
    offsets: np.ndarray  # (classes,) the same for every row; 0 but for the MCC
    shifts: np.ndarray  # (classes, groups)
    tie_break: float  # scale of the jitter that splits tied scores; 0 unless the gap needs it
    gap: float  # estimated on the training rows
    shares: np.ndarray  # (classes,) of the training rows that get each decision
    ratio: float | None = None  # of the worst grade's rates; None without `min_ratio`
    min_ratio: float | None = None  # as in `Rule`

    def margin(self, scores: Scores) -> np.ndarray:
        """(rows, classes) scores, of which the highest decides."""
        shift = np.einsum("ig,cg->ic", scores.group[:, 0], self.shifts)
        if self.tie_break:
            shift = shift - self.tie_break * class_jitter(scores.content, len(self.scales))
        return scores.outcome * self.scales + self.offsets - shift

    def describe(self, classes: Sequence[str], groups: Sequence[str], forms: Sequence[str]) -> str:
        """Write each class's score out. `forms` make each group's term from its name."""
        lines = []
        for name, scale, offset, shifts in zip(
            classes, self.scales, self.offsets, self.shifts, strict=True
        ):
            factor = "" if scale == 1 else f"{scale:.4f} * "
            constant = f" {offset:+.4f}" if offset else ""
            lines.append(f"{name!r}: {factor}p({name}){constant}")
            for group, form, shift in zip(groups, forms, shifts, strict=True):
                if round(shift, 4):
                    term = form.format(group=group, outcome="")
                    lines.append(f"    {'-' if shift > 0 else '+'} {abs(shift):.4f} * {term}")
            if self.tie_break:
                lines.append(f"    + {self.tie_break:.4f} * (a lot, fixed by the row's content)")
        return "\n".join(lines)
