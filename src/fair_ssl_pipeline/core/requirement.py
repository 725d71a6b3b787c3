"""What counts as fair. Only `Requirement` turns rates into a gap, and a gap into a verdict."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fair_ssl_pipeline.core.intervals import (
    UNDEFINED,
    Gap,
    Rate,
    Tails,
    gap_of,
    lowest,
    ratio_of,
    spanning,
    worst,
)
from fair_ssl_pipeline.core.measure import (
    CONSTRAINTS,
    MAX_CLASSES,
    SELECTION_RATE,
    Event,
    Measure,
    label_rate,
)
from fair_ssl_pipeline.errors import InputError, Setting, require_choice, require_number
from fair_ssl_pipeline.sample import label_key

# What the blanks follow. "unknown" computes what "either" does, but nobody has vouched for it.
BLANKS = ("unknown", "either", "features", "group")
# The estimates that each basis rests on. The first gives the figure, and all give its interval.
# Over several columns, the last one here that occurs names the whole.
BASES = {
    "observed": ("observed",),
    "both": ("observed", "adjusted"),
    "adjusted": ("adjusted",),
    "proxy": ("linear",),
}
VERDICTS = ("pass", "conditional_pass", "inconclusive", "fail")  # from best to worst

# A user who allows a wider gap than this has a standard of their own, so no ratio is added to it.
MAX_GAP_FOR_RATIO_VETO = 0.05

# One way to estimate the judged groups' rates: each of a requirement's `estimated_measures`.
Estimate = Mapping[Measure, Rate]


class Finding(NamedTuple):
    """What some decisions show against a requirement."""

    gap: Gap
    ratio: Gap  # the lowest selection rate over the highest, with its interval
    verdict: str
    basis: str = "observed"  # one of `BASES`
    assumption: str | None = None  # what a conditional pass or fail needs, in one sentence

    def assuming(self, assumption: str) -> Self:
        """The same finding, as one that holds only on this assumption."""
        if self.verdict == "inconclusive":
            return self
        verdict = "fail" if self.verdict == "fail" else "conditional_pass"
        return self._replace(verdict=verdict, assumption=assumption)


def is_pass(verdict: str | None) -> bool:
    """Whether a verdict is a pass, plain or conditional."""
    return verdict in ("pass", "conditional_pass")


def verdict_rank(verdict: str, assumption: str | None = None) -> int:
    """From 0 to 4: a pass, a conditional pass, inconclusive, a conditional fail, and a fail."""
    is_plain_fail = verdict == "fail" and not assumption
    return len(VERDICTS) if is_plain_fail else VERDICTS.index(verdict)


def verdict_name(verdict: str | None, assumption: str | None = None) -> str:
    """A verdict as people read it, such as "conditional fail"."""
    if verdict == "fail" and assumption:
        return "conditional fail"
    return (verdict or "not judged").replace("_", " ")


def _listed(name: str, labels: Any) -> tuple[Any, ...] | None:
    """`order` or `classes` as a tuple of plain values."""
    if labels is None:
        return None
    if isinstance(labels, str | Set | Mapping) or not isinstance(labels, Iterable):
        raise InputError(
            "{setting.name} must be a list of the labels, not {value}.",
            code="labels_not_a_list",
            setting=Setting(name),
            value=repr(labels),
        )
    listed = tuple(each.item() if isinstance(each, np.generic) else each for each in labels)
    keys = {label_key(each) for each in listed} - {None}
    if not 2 <= len(keys) == len(listed) <= MAX_CLASSES:
        raise InputError(
            "{setting.name} must list from 2 to {most} labels, each once and none blank, "
            "not [{labels}].",
            code="bad_label_list",
            setting=Setting(name),
            most=MAX_CLASSES,
            labels=list(listed),
        )
    return listed


@dataclass(frozen=True)
class Requirement:
    """What is judged, and how strictly. The fields are `audit`'s arguments of the same names.

    Its methods take estimates of the rates, or `metrics.count` tables in which the code 1 is the
    favourable label. With more than two classes, a label's code is its position in `labels`.
    """

    constraint: str = "demographic_parity"
    max_gap: float | None = 0.05
    confidence: float = 0.95
    min_group_size: int = 30
    judge_intersections: bool | None = None
    pos_label: Any = None
    min_ratio: float | None = None
    blanks: str = "unknown"
    order: tuple[Any, ...] | None = None
    classes: tuple[Any, ...] | None = None

    def __post_init__(self) -> None:
        require_choice("constraint", self.constraint, CONSTRAINTS)
        require_choice("blanks", self.blanks, BLANKS)
        if self.min_ratio is not None:
            require_number("min_ratio", self.min_ratio, 0, 1)
        if self.max_gap is None and self.min_ratio == 0:
            raise InputError(
                "{setting.name} is 0, which turns the ratio off, so it needs a max_gap.",
                code="no_limit",
                setting=Setting("min_ratio"),
            )
        if self.max_gap is not None or self.min_ratio is None:
            require_number("max_gap", self.max_gap, 0, self.widest_gap)
        require_number("confidence", self.confidence, 0.5, 0.999999)
        require_number("min_group_size", self.min_group_size, 1, whole=True)
        for name in ("order", "classes"):
            object.__setattr__(self, name, _listed(name, getattr(self, name)))
        self._check_labels()

    @property
    def widest_gap(self) -> float:
        """The most that `max_gap` can be."""
        return 1

    def _check_labels(self) -> None:
        order, classes = ([*map(label_key, each or ())] for each in (self.order, self.classes))
        if order and classes and set(order) != set(classes):
            raise InputError(
                "order lists {order}, but {setting.name} lists {classes}. Give order alone.",
                code="order_and_classes_differ",
                setting=Setting("classes"),
                order=order,
                classes=classes,
            )
        if order and self.pos_label is not None and order[1:] != [label_key(self.pos_label)]:
            raise InputError(
                "{setting.name} is {value!r}, but order already says which labels are the better "
                "ones. Leave one of the two out.",
                code="pos_label_beside_order",
                setting=Setting("pos_label"),
                value=self.pos_label,
            )
        if self.labels and CONSTRAINTS[self.constraint].label_outcomes is None:
            raise InputError(
                "{constraint} compares a favourable label with the rest. Set {setting.name} to one "
                "of {labels}.",
                setting=Setting("pos_label"),
                code="constraint_needs_two_classes",
                constraint=self.constraint,
                labels=list(self.labels),
            )
        if self.labels and not order and self.min_ratio:
            raise InputError(
                "min_ratio needs to know which of {labels} are favourable. Set {setting.name} to "
                "the labels, worst first, or pos_label to one of them.",
                code="ratio_needs_order",
                setting=Setting("order"),
                labels=list(self.labels),
            )

    def over(
        self, labels: Sequence[Any], is_ordered: bool = False, are_numbers: bool = False
    ) -> "Requirement":
        """The same requirement, knowing the labels that the rows turned out to have.

        Labels that `are_numbers` are given from the lowest to the highest.
        """
        if self.labels or not labels:
            return self
        if are_numbers and not is_ordered:
            return replace(NumberedRequirement(**self.keywords), classes=tuple(labels))
        return replace(self, classes=tuple(labels), order=tuple(labels) if is_ordered else None)

    @property
    def labels(self) -> tuple[Any, ...]:
        """The classes, when more than two are judged; otherwise none."""
        listed = self.order or self.classes or ()
        return listed if len(listed) > 2 and self.pos_label is None else ()

    @property
    def n_classes(self) -> int:
        """How many codes a decision or an outcome has."""
        return len(self.labels) or 2

    @property
    def named_labels(self) -> list[Any]:
        """The labels that the user has named, in `order`, `classes` or `pos_label`."""
        favourable = [] if self.pos_label is None else [self.pos_label]
        return [*(self.order or self.classes or ()), *favourable]

    @property
    def keywords(self) -> dict[str, Any]:
        """The same requirement as `audit` takes it."""
        return asdict(self)

    @property
    def needs_outcome(self) -> bool:
        """Whether the constraint's rates exist only on labeled rows."""
        return any(measure.needs_outcome for measure in CONSTRAINTS[self.constraint].measures)

    @property
    def has_ratio_veto(self) -> bool:
        """Whether the four-fifths rule stands behind the limit, which low rates meet too easily."""
        is_yes_or_no_parity = self.constraint == "demographic_parity" and not self.labels
        is_strict = self.max_gap is not None and self.max_gap <= MAX_GAP_FOR_RATIO_VETO
        return is_yes_or_no_parity and is_strict and self.min_ratio is None

    @property
    def selection_measures(self) -> tuple[Measure, ...]:
        """The rate of the favourable decision, of each label, or of "at least" each grade."""
        if not self.labels:
            return (SELECTION_RATE,)
        is_ordered = bool(self.order)
        # Everybody has at least the worst grade.
        codes = range(1 if is_ordered else 0, self.n_classes)
        return tuple(label_rate(Event("decided", code, is_ordered)) for code in codes)

    @property
    def gap_measures(self) -> tuple[Measure, ...]:
        """The rates that must be alike in every group."""
        constraint = CONSTRAINTS[self.constraint]
        if not self.labels or constraint.label_outcomes is None:
            return constraint.measures
        return tuple(
            label_rate(each.counted, outcome)
            for each in self.selection_measures
            for outcome in constraint.label_outcomes(each.counted.code, self.n_classes)
        )

    @property
    def estimated_measures(self) -> tuple[Measure, ...]:
        """The rates that `finding` reads."""
        return tuple(dict.fromkeys(self.selection_measures + self.gap_measures))

    @property
    def limited_measures(self) -> tuple[Measure, ...]:
        """The rates that the verdict depends on: those of each limit that is set."""
        by_gap = () if self.max_gap is None else self.gap_measures
        by_ratio = self.selection_measures if self.min_ratio else ()
        return tuple(dict.fromkeys(by_gap + by_ratio))

    def judged_groups(self, counts: np.ndarray) -> np.ndarray:
        """Positions of the groups that are large enough to judge.

        Size counts unlabeled rows too. A large group with few outcomes therefore stays in, and
        widens the interval: leaving it out would let missing labels buy a pass.
        """
        return np.flatnonzero(counts[:-1].sum(axis=(1, 2)) >= self.min_group_size)

    def rates(self, counts: np.ndarray, groups: np.ndarray | None = None) -> list[Rate]:
        """Each of `gap_measures`, in these groups or else in the judged ones."""
        groups = self.judged_groups(counts) if groups is None else groups
        return [
            Rate.from_counts(counts, measure).withheld(self.min_group_size).take(groups)
            for measure in self.gap_measures
        ]

    def tails(self, columns: Sequence[np.ndarray]) -> Tails:
        """The error that each comparison may have when these columns are judged together."""
        sizes = [len(self.judged_groups(counts)) for counts in columns]
        return Tails.shared(self.confidence, sizes, len(self.gap_measures))

    def gap(self, columns: Sequence[np.ndarray]) -> Gap:
        """The widest gap in any of these columns, with its interval."""
        tails = self.tails(columns)
        return worst([gap_of(self.rates(counts), tails) for counts in columns])

    def verdict(self, gap: Gap, ratio: Gap = UNDEFINED) -> str:
        """`pass` when every limit is shown to hold, and `fail` when any is shown not to."""
        verdicts = (self.gap_verdict(gap), self.ratio_verdict(ratio))
        return max(filter(None, verdicts), key=VERDICTS.index)

    def gap_verdict(self, gap: Gap) -> str | None:
        """The verdict by `max_gap` alone; None without that limit."""
        return None if self.max_gap is None else gap.verdict(self.max_gap)

    def ratio_verdict(self, ratio: Gap) -> str | None:
        """The verdict by `min_ratio` alone; None without that limit."""
        if not self.min_ratio:
            return None
        return Gap(-ratio.value, -ratio.upper, -ratio.lower).verdict(-self.min_ratio)

    def basis(self, has_blanks: bool) -> str:
        """What the verdict on a column with known groups rests on."""
        if not has_blanks or self.blanks == "group":
            return "observed"
        return "adjusted" if self.blanks == "features" else "both"

    def finding(
        self, estimates: Sequence[Estimate], tails: Tails, basis: str = "observed"
    ) -> Finding:
        """One column's finding. A pass or a fail needs all of its estimates to agree."""
        gaps = [gap_of((each[m] for m in self.gap_measures), tails) for each in estimates]
        gap, ratio = spanning(gaps), UNDEFINED
        if self.order or not self.labels:
            rates = [[each[m] for m in self.selection_measures] for each in estimates]
            ratio = spanning([ratio_of(each, tails) for each in rates])
        return Finding(gap, ratio, self.verdict(gap, ratio), basis)

    def overall(self, columns: Sequence[Finding]) -> Finding:
        """The finding on several columns: the worst of each figure, and the worst verdict."""
        deciding = max(columns, key=lambda each: verdict_rank(each.verdict, each.assumption))
        return Finding(
            worst([each.gap for each in columns]),
            lowest([each.ratio for each in columns]),
            deciding.verdict,
            max((each.basis for each in columns), key=list(BASES).index),
            deciding.assumption,
        )


class NumberedRequirement(Requirement):
    """For labels that are numbers, when nobody said whether they are grades or codes.

    Small gaps in neighbouring grades add up at a cutoff, and gaps in codes can cancel there. So
    demographic parity limits both each label's rate and that of each label or more.
    """

    @property
    def gap_measures(self) -> tuple[Measure, ...]:
        """The labels' rates, then the cutoffs'. The outermost cutoffs set one label apart."""
        inner = () if self.needs_outcome else range(2, self.n_classes - 1)
        cutoffs = (label_rate(Event("decided", code, at_least=True)) for code in inner)
        return (*super().gap_measures, *cutoffs)


@dataclass(frozen=True)
class AmountRequirement(Requirement):
    """For the groups' mean amounts. The gap is a share of the higher mean, unless `absolute`."""

    absolute: bool = False

    @property
    def widest_gap(self) -> float:
        """An amount's own unit has no end."""
        return np.inf if self.absolute else 1

    @property
    def has_ratio_veto(self) -> bool:
        """The four-fifths rule is about selection."""
        return False

    def tails(self, columns: Sequence[np.ndarray]) -> Tails:
        """Each pair is compared on one figure."""
        return Tails.shared(self.confidence, [len(self.judged_groups(c)) for c in columns], 1)
