"""Compare one column's groups pair by pair, and judge the widest pair."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fair_ssl_pipeline.core.intervals import Tails, lowest, spanning, worst
from fair_ssl_pipeline.core.measure import Measure
from fair_ssl_pipeline.core.requirement import (
    BASES,
    AmountRequirement,
    Finding,
    Requirement,
    is_pass,
)
from fair_ssl_pipeline.judging.alike.contrast import Contrast, PairRows
from fair_ssl_pipeline.judging.alike.controls import ControlModels, Controls
from fair_ssl_pipeline.judging.assumptions import (
    CALIBRATED_AMONG_ALIKE,
    LIKE_THE_REST,
    UNMATCHED,
    Assumption,
    sentence,
)
from fair_ssl_pipeline.judging.evidence import ColumnEvidence
from fair_ssl_pipeline.judging.imputation import known_weights
from fair_ssl_pipeline.judging.nuisance import BinnedFeature, Folds
from fair_ssl_pipeline.judging.privacy import fewest_named
from fair_ssl_pipeline.sample import UNKNOWN, GroupColumn

MAX_UNMATCHED = 0.2  # of either group; beyond it, a verdict is conditional


class Likeness(NamedTuple):
    """What makes people alike, and the amounts, if those are judged. Each may be absent."""

    strata: GroupColumn | None = None
    controls: Controls | None = None
    amounts: np.ndarray | None = None

    @property
    def raw(self) -> "Likeness":
        """Everybody is compared with everybody."""
        return Likeness(amounts=self.amounts)

    @property
    def is_raw(self) -> bool:
        """Whether nothing is held equal."""
        return self.strata is None and self.controls is None


class PairEstimate(NamedTuple):
    """Two groups on one measure, by one way to treat the blanks."""

    contrast: Contrast
    rows: PairRows | None  # None when too few people can be compared
    unmatched: np.ndarray  # (2,) each group's rows with nobody of the other to compare with
    known: np.ndarray  # (2,) each group's rows
    models: ControlModels | None = None


class Strata(NamedTuple):
    """What each stratum shows by itself."""

    gaps: np.ndarray  # the widest; NaN where no two groups have enough rows
    widest: np.ndarray  # (strata, 2) the groups that have it
    verdicts: np.ndarray
    excess: np.ndarray  # by how much an interval lies beyond a limit, at most
    pairs: np.ndarray  # (strata, 2) the higher and the lower group of that interval


class Question(NamedTuple):
    """Two groups, and what they are compared on."""

    first: int
    second: int
    measure: Measure | None  # None for amounts


@dataclass(frozen=True, eq=False)
class LikeForLike:
    """A column's gap among like people. `raw` has its rows, limits and share of the error."""

    raw: ColumnEvidence
    likeness: Likeness
    _estimates: dict[tuple[Question, str], PairEstimate] = field(default_factory=dict, init=False)
    _weights: dict[bool, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    @cached_property
    def questions(self) -> list[Question]:
        """Each pair of judged groups, on each limited measure."""
        measures: list[Measure | None] = [None]
        if self.likeness.amounts is None:
            measures = list(self.raw.requirement.limited_measures)
        pairs = combinations(self.raw.groups.tolist(), 2)
        return [Question(*pair, measure) for pair in pairs for measure in measures]

    @property
    def estimates(self) -> tuple[str, ...]:
        """The ways to treat the blanks that must agree. The first gives the figure."""
        return BASES[self.raw.basis]

    @cached_property
    def finding(self) -> Finding:
        """The gap, the ratio and the verdict."""
        return self.finding_of(self.questions, self.raw.tails)

    @cached_property
    def assumptions(self) -> list[Assumption]:
        """What the estimates need of the blanks or of the probabilities."""
        raw, found = self.raw, list(self.raw.assumptions)
        if raw.grouping.is_proxy and not self.likeness.is_raw:
            found[0] = Assumption(CALIBRATED_AMONG_ALIKE, raw.grouping.name)
        if self.likeness.amounts is None:
            return found
        undecided = Assumption(LIKE_THE_REST, "a decision")
        found = [
            each._replace(subject="an amount") if each == undecided else each for each in found
        ]
        return [e._replace(claim=e.claim.replace("decision", "amount")) for e in found]

    @property
    def assumed(self) -> list[Assumption]:
        """What `finding` needs."""
        return self._assumed(self.questions, self.raw.tails, self.raw.requirement)

    def _assumed(
        self, questions: list[Question], tails: Tails, limits: Requirement
    ) -> list[Assumption]:
        assumed = list(self.assumptions)
        if assumed and not self.raw.grouping.is_proxy:
            ways = (("bounds",), self.estimates)
            if len({self.by(each, questions, tails, limits).verdict for each in ways}) == 1:
                assumed = []
        if any((e.unmatched > MAX_UNMATCHED * e.known).any() for e in map(self.shown, questions)):
            assumed.append(Assumption(UNMATCHED))
        return assumed

    def finding_of(
        self, questions: list[Question], tails: Tails, limits: Requirement | None = None
    ) -> Finding:
        """The finding on some of the pairs, with its assumption."""
        raw, limits = self.raw, limits or self.raw.requirement
        found = self.by(self.estimates, questions, tails, limits)
        if raw.is_constant or (is_pass(found.verdict) and len(raw.undecided_groups)):
            return found._replace(verdict="inconclusive")
        if found.verdict == "inconclusive" and self.unasked_rows and raw.basis == "both":
            known = self.by(("observed",), questions, tails, limits)
            if known.verdict == "fail":
                return known._replace(basis="observed").assuming(raw.on_known_rows)
        assumed = self._assumed(questions, tails, limits)
        return found.assuming(sentence(assumed)) if assumed else found

    def by(
        self,
        estimates: tuple[str, ...],
        questions: list[Question],
        tails: Tails,
        limits: Requirement | None = None,
        growth: float = 1,
    ) -> Finding:
        """The finding by these estimates, if they are right, on `growth` times the rows."""
        limits, gaps, ratios = limits or self.raw.requirement, [], []
        for name in estimates:
            contrasts = [(q, self._contrast(q, name).grown(growth)) for q in questions]
            gaps.append(worst([self.gaps(c, tails)[0] for q, c in contrasts if self._has_gap(q)]))
            ratios.append(lowest([c.ratios(tails)[0] for q, c in contrasts if self._has_ratio(q)]))
        gap, ratio = spanning(gaps), spanning(ratios)
        asked = (
            replace(limits, max_gap=None) if limits.min_ratio and np.isnan(gap.value) else limits
        )
        verdict = asked.verdict(gap, ratio) if questions else "inconclusive"
        if verdict == "pass" and np.isnan([self.signed_gap(each) for each in questions]).any():
            verdict = "inconclusive"
        return Finding(gap, ratio, verdict, self.raw.basis)

    def verdict_if_grown(self, growth: float, tail: float) -> str:
        """At today's estimate, on so many times the rows."""
        tails = Tails(min(self.raw.tails.lower, tail), tail)
        return self.by(("observed",), self.questions, tails, growth=growth).verdict

    def _has_gap(self, question: Question) -> bool:
        return question.measure is None or question.measure in self.raw.requirement.gap_measures

    def _has_ratio(self, question: Question) -> bool:
        is_selection = question.measure in self.raw.requirement.selection_measures
        return is_selection and self.raw.grouping.decisions.is_favourable

    def shown(self, question: Question) -> PairEstimate:
        """The estimate that gives the figure."""
        return self.estimate(question, self.estimates[0])

    def unit(self, contrast: Contrast) -> float:
        """What a difference is divided by."""
        is_share = self.likeness.amounts is not None and not self.is_absolute
        return float(contrast.levels.max()) or 1.0 if is_share else 1.0

    def signed_gap(self, question: Question) -> float:
        """The first group less the second, in the unit of the limit."""
        contrast = self.shown(question).contrast
        return float(contrast.difference[0]) / self.unit(contrast)

    def size_of(self, question: Question) -> float:
        """To sort pairs by. It is -1 for one that cannot be measured."""
        return float(np.nan_to_num(abs(self.signed_gap(question)), nan=-1))

    def higher_first(self, question: Question) -> tuple[int, int]:
        """The pair's two groups."""
        first, second, _ = question
        return (second, first) if self.signed_gap(question) < 0 else (first, second)

    @property
    def is_absolute(self) -> bool:
        """Whether the gap is an amount in its own unit."""
        requirement = self.raw.requirement
        return isinstance(requirement, AmountRequirement) and requirement.absolute

    def gaps(self, contrast: Contrast, tails: Tails) -> np.ndarray:
        """(cells, 3): in the unit of the limit, which for amounts is a share of the higher."""
        if self.likeness.amounts is not None and not self.is_absolute:
            return 1 - contrast.ratios(tails)[:, [0, 2, 1]]
        widest = 1.0 if self.likeness.amounts is None else np.ptp(self.likeness.amounts)
        return np.minimum(contrast.gaps(tails), widest)

    def _contrast(self, question: Question, name: str) -> Contrast:
        if name != "bounds":
            return self.estimate(question, name).contrast
        found = self.estimate(question, "observed")
        blank = self._is_blank(question)
        slack = self._reach(found, self._values(question)[blank], self._mass[blank])
        if whole := self.raw.grouping.with_undecided:
            # A blank amount could be any.
            is_blank = whole.decisions.decided == UNKNOWN
            weights = whole.decisions.weights[is_blank]
            has_amounts = self.likeness.amounts is not None
            slack += np.inf if has_amounts else self._reach(found, np.zeros(len(weights)), weights)
        return found.contrast._replace(slack=slack)

    def _reach(self, found: PairEstimate, values: np.ndarray, mass: np.ndarray) -> float:
        """How far these rows could move the difference, in whichever group they are."""
        if found.rows is None or not found.rows.information:
            return np.inf
        amounts = self.likeness.amounts
        low, high = (0, 1) if amounts is None else (amounts.min(), amounts.max())
        farthest = np.maximum(values - low, high - values) + abs(found.contrast.difference[0])
        return float(mass @ farthest / found.rows.information)

    @cached_property
    def _folds(self) -> Folds:
        return Folds.of(self.raw.grouping.decisions)

    @cached_property
    def _source(self) -> np.ndarray:
        return np.arange(len(self.raw.grouping.s))[self._folds.source]

    @cached_property
    def _s(self) -> np.ndarray:
        return self.raw.grouping.s[self._folds.source]

    @property
    def _mass(self) -> np.ndarray:
        return self._folds.decisions.weights

    @cached_property
    def _strata(self) -> np.ndarray:
        strata = self.likeness.strata
        return np.zeros(len(self._s), dtype=int) if strata is None else strata.s[self._source]

    @property
    def _n_strata(self) -> int:
        return 1 if self.likeness.strata is None else len(self.likeness.strata.groups)

    @cached_property
    def _rows_of_groups(self) -> list[np.ndarray]:
        """Positions of each group's rows."""
        order = np.argsort(self._s.astype(np.int16), kind="stable")
        return np.split(
            order, np.bincount(self._s + 1, minlength=len(self.raw.grouping.groups) + 1).cumsum()
        )[1:]

    def _values(self, question: Question) -> np.ndarray:
        if question.measure is None:
            return np.asarray(self.likeness.amounts)[self._source]
        return question.measure.values(self._folds.decisions)

    def _is_blank(self, question: Question) -> np.ndarray:
        """A mask of the rows that may belong in this comparison, and cannot enter it."""
        blank, measure = self.raw.grouping.blank[self._folds.source], question.measure
        if measure is None or not measure.needs_outcome:
            return blank
        decisions = self._folds.decisions
        may_be_in_pair = np.isin(self._s, (question.first, question.second, UNKNOWN))
        return (blank & measure.mask(decisions)) | (may_be_in_pair & (decisions.y == UNKNOWN))

    def _stands_for(self, needs_outcome: bool) -> tuple[np.ndarray, np.ndarray]:
        """How many rows each known one stands for, and the blank rows that none does."""
        if needs_outcome not in self._weights:
            grouping, likeness = self.raw.grouping, self.likeness
            decisions, codes = grouping.decisions, np.where(grouping.blank, UNKNOWN, grouping.s)
            inputs = self.raw.features.useful_for(codes, decisions)
            inputs += likeness.controls.features if likeness.controls else []
            if likeness.strata is not None:
                inputs.append(BinnedFeature.of_levels(likeness.strata.s, decisions.frequency))
            if likeness.amounts is not None:
                inputs.append(BinnedFeature.of_numbers(likeness.amounts, decisions.frequency))
            known, has_outcome = ~grouping.blank, decisions.y != UNKNOWN
            if needs_outcome and (known.all() or has_outcome.all()):
                whole = grouping.s if known.all() else decisions.y
                inputs.append(BinnedFeature.of_levels(whole, decisions.frequency))
            known = known & has_outcome if needs_outcome else known
            self._weights[needs_outcome] = known_weights(known, self._folds, inputs)
        return self._weights[needs_outcome]

    @property
    def unasked_rows(self) -> int:
        """How many blank rows no known ones stand for."""
        masks = [mask for _, mask in self._weights.values()]
        return self._folds.decisions.rows(np.any(masks, axis=0)) if masks else 0

    def estimate(self, question: Question, name: str) -> PairEstimate:
        """One pair by one of the estimates in `BASES`."""
        if (question, name) not in self._estimates:
            self._estimates[question, name] = self._estimate(question, name)
        return self._estimates[question, name]

    def _estimate(self, question: Question, name: str) -> PairEstimate:
        grouping, decisions, measure = self.raw.grouping, self._folds.decisions, question.measure
        pair, blank = question[:2], self._is_blank(question)
        if grouping.is_proxy:
            at = np.flatnonzero(~blank)
        else:
            at = np.sort(np.concatenate([self._rows_of_groups[each] for each in pair]))
        at = at if measure is None else at[measure.mask(decisions)[at]]
        size = self._n_strata
        sizes = sum(np.bincount(self._strata[e], self._mass[e], size) for e in (at, blank))

        frequency = (
            np.ones(len(self._s), int) if decisions.frequency is None else decisions.frequency
        )
        member, others = self._memberships(pair, at)
        sides = frequency[at] * np.array(
            [member, 1 - member - (0 if others is None else others.sum(axis=0))]
        )
        by_stratum = np.array([np.bincount(self._strata[at], each, size) for each in sides])
        is_matched = by_stratum.min(axis=0) > 0
        known, unmatched = by_stratum.sum(axis=1), by_stratum[:, ~is_matched].sum(axis=1)
        if ((known - unmatched) < max(fewest_named(self.raw.requirement), 2)).any():
            nothing = np.full((2, 1), np.nan)
            return PairEstimate(
                Contrast(nothing, nothing, nothing[0], np.ones(1)), None, known, known
            )
        kept = is_matched[self._strata[at]]
        at, member, others = at[kept], member[kept], None if others is None else others[:, kept]

        weight, values = self._mass[at] / frequency[at], self._values(question)
        unasked = np.zeros(len(blank), dtype=bool)
        if name == "adjusted" and blank.any():
            stands_for, unasked = self._stands_for(measure is not None and measure.needs_outcome)
            weight = weight * stands_for[at]
        rows = PairRows(
            member,
            values[at].astype(float),
            weight,
            frequency[at],
            None if decisions.clusters is None else decisions.clusters[at],
            self._strata[at],
            np.asarray(sizes),
            measure is not None,
            others,
        )
        models = None
        if controls := self.likeness.controls:
            models = ControlModels(controls, self._source[at], rows, self._folds.fold[at])
            rows = models.controlled()
            if not grouping.is_proxy:
                unmatched += _beyond_support(models.predictions[0], rows)
        found = PairEstimate(rows.pooled(), rows, unmatched, known, models)
        if (unasked := unasked & blank).any():
            slack = self._reach(found, values[unasked], self._mass[unasked])
            return found._replace(contrast=found.contrast._replace(slack=slack))
        return found

    def _memberships(
        self, pair: tuple[int, int], at: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The first group's, and with probabilities, those of the groups outside the pair."""
        if (proba := self.raw.grouping.proba) is None or not self.raw.grouping.is_proxy:
            return (self._s[at] == pair[0]).astype(float), None
        proba = proba[self._source[at]].T
        outside = [each for each in self.raw.groups if each not in pair]
        rest = np.maximum(1 - proba[self.raw.groups].sum(axis=0), 0)
        # Probabilities that are rounded leave a rest that is no group.
        others = [*proba[outside], *([rest] if rest.mean() > 0.01 else [])]
        return proba[pair[0]], np.reshape(others, (len(others), len(at)))

    @cached_property
    def _within_strata(self) -> list[tuple[Question, list[Contrast], np.ndarray]]:
        """Each pair's contrasts by estimate, and a mask of the strata with enough of both."""
        least, found = max(fewest_named(self.raw.requirement), 2), []
        for question in self.questions:
            estimated = [self.estimate(question, name).rows for name in self.estimates]
            if rows := estimated[0]:
                sides = (rows.frequency * rows.member, rows.frequency * (1 - rows.member))
                sizes = [np.bincount(rows.strata, each, len(rows.sizes)) for each in sides]
                contrasts = [each.by_stratum() for each in estimated if each]
                found.append((question, contrasts, np.min(sizes, axis=0) >= least))
        return found

    @property
    def compared_in_strata(self) -> int:
        """How many comparisons `strata` makes."""
        return sum(int(is_large.sum()) for *_, is_large in self._within_strata)

    def strata(self, tails: Tails) -> Strata:
        """Judge each stratum by itself."""
        limits, size = self.raw.requirement, self._n_strata
        widest, pairs = np.full((2, size, 2), self.raw.groups[:1].sum())
        gaps, (excess, room) = np.full(size, -1.0), np.full((2, size), -np.inf)
        is_measured = np.zeros(size, dtype=bool)
        for question, contrasts, is_large in self._within_strata:
            is_reversed = (contrasts[0].difference < 0)[:, None]
            pair = np.where(is_reversed, question[1::-1], question[:2])
            beyond = []  # (2, strata): how far each end of an interval is past its limit
            if self._has_gap(question):
                gap = _spanning([self.gaps(each, tails) for each in contrasts])
                is_wider = is_large & (gap[:, 0] > gaps)
                gaps[is_wider], widest[is_wider] = gap[is_wider, 0], pair[is_wider]
                beyond += [] if limits.max_gap is None else [gap[:, 1:].T - limits.max_gap]
            if limits.min_ratio and self._has_ratio(question):
                ratio = _spanning([each.ratios(tails) for each in contrasts])
                beyond.append(limits.min_ratio - ratio[:, :0:-1].T)
            for near, far in beyond:
                is_worse = is_large & (near > excess)
                excess[is_worse], pairs[is_worse] = near[is_worse], pair[is_worse]
                room = np.fmax(room, np.where(is_large, far, -np.inf))
                is_measured |= is_large
        passed = "conditional_pass" if self.assumptions else "pass"
        verdicts = np.select(
            [excess > 0, is_measured & (room <= 0)], ["fail", passed], "inconclusive"
        )
        return Strata(np.where(gaps < 0, np.nan, gaps), widest, verdicts, excess, pairs)


def _spanning(figures: list[np.ndarray]) -> np.ndarray:
    """`spanning` for each stratum."""
    stacked = np.array(figures)
    return np.column_stack([stacked[0, :, 0], stacked[..., 1].min(axis=0), stacked[..., 2].max(0)])


def _beyond_support(score: np.ndarray, rows: PairRows) -> np.ndarray:
    """Each group's rows that look more like it than any row of the other group does."""
    first = rows.member == 1
    beyond = first & (score > score[~first].max()), ~first & (score < score[first].min())
    return np.array([rows.frequency @ each for each in beyond])
