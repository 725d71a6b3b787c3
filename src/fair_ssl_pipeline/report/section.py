"""What a section of the report is, and the rows that it computes its figures from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import betainc

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.thresholded_score import ThresholdedScore
from fair_ssl_pipeline.judging import imputation
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.judge import Judgement
from fair_ssl_pipeline.judging.records import AuditRecord
from fair_ssl_pipeline.report.cohort import Cohort
from fair_ssl_pipeline.sample import UNKNOWN, Sample

if TYPE_CHECKING:  # At run time the audit does without pydantic.
    from fair_ssl_pipeline.data.dataset import Dataset

# Declined rows lack outcomes if theirs are known this many times less often than the approved
# rows', by a binomial test at this level.
TIMES_RARER, TEST_LEVEL = 2, 0.01


class NextStep(NamedTuple):
    """One thing for the reader to do, and the id of the section that says more."""

    text: str
    section: str | None = None


@dataclass(frozen=True)
class Section:
    """One part of the page. It adds to audit.json and reads it back, and changes no verdict."""

    name: str
    # Its entries under "sections" in audit.json, with the keys that each must have. It appears in
    # an audit that holds any of them, or in every audit if it has none.
    entries: Mapping[str, set[str]] = field(default_factory=dict)
    # Those entries, from the rows. It returns none where the section does not apply.
    figures: Callable[[SectionInputs], dict[str, Any]] = lambda inputs: {}
    # The template's own variables, beside those that `page.render` gives to every section.
    view: Callable[[AuditRecord], dict[str, Any]] = lambda audit: {}
    # What it adds to the first screen's list.
    next_steps: Callable[[AuditRecord], Iterable[NextStep]] = lambda audit: ()
    template: str | None = None  # the text of a short one; by default, sections/<name>.html
    is_folded: bool = True  # under its heading, until the reader opens it or prints the page
    applies: Callable[[AuditRecord], bool] = lambda audit: True  # beside having its entries


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """A trained model's answers on held-out rows, none of which has a weight of 0."""

    estimator: Any
    rows: Dataset
    goal: Goal
    decisions: np.ndarray  # in the table's own labels
    unconstrained: np.ndarray | None  # codes of its decisions with no constraint, if it has them
    # How far the rule moves each row's threshold. With more than two classes, that for each label.
    shifts: np.ndarray | dict[str, np.ndarray] | None
    sample_of: Callable[[Dataset], Sample]  # passed in, since its module needs pydantic

    @cached_property
    def incumbent_score(self) -> np.ndarray | None:
        """The incumbent, if it is a score and not only decisions."""
        given = self.rows.incumbent
        return None if given is None or np.isin(given[~np.isnan(given)], (0, 1)).all() else given


@dataclass(frozen=True, eq=False)
class SectionInputs:
    """The audited rows, of a file or of a model. Each array has a value for each of them."""

    requirement: Requirement
    read: Callable[[], Judgement]  # called on first use: many audits of a file need no figures
    has_outcomes: bool
    score: np.ndarray | None = None  # higher is more favourable; a model's is its probability
    # Of a file:
    cutoff: ThresholdedScore | None = None  # what turned its scores into decisions
    outcome: Mapping[str, str | None] | None = None  # the entry that names the outcomes
    applicants: Judgement | None = None  # for the Local Law 144 tables: even the rows of no weight
    # Of a model:
    model: ModelInputs | None = None

    @cached_property
    def judgement(self) -> Judgement:
        """The rows as codes, with the verdict on them."""
        return self.read()

    @cached_property
    def everyone(self) -> Cohort:
        """All rows."""
        return Cohort.of(self.judgement.decisions, self.requirement)

    @cached_property
    def total(self) -> Cohort:
        """The rows that a total may count, so that it gives no withheld group away."""
        return self.everyone.where(self.judgement.suppression.in_totals)

    @property
    def groupings(self) -> list[GroupedDecisions]:
        """The sensitive columns that are judged, with the cells that are withheld."""
        return list(map(self.judgement.published, self.judgement.judged))

    @property
    def is_binary(self) -> bool:
        """Whether each row is selected or not, and is not given one of several classes."""
        return not self.judgement.decisions.labels

    @cached_property
    def declined(self) -> np.ndarray:
        """`declined_rows`, by a model's incumbent or else by the audited decisions themselves."""
        decisions = self.judgement.decisions
        known = decisions.y != UNKNOWN
        if model := self.model:
            return declined_rows(known, model.rows.incumbent_approved, model.incumbent_score)
        return declined_rows(known, decisions.decided, self.score, decisions.frequency)


def declined_rows(
    known: np.ndarray,
    approved: np.ndarray | None,
    score: np.ndarray | None = None,
    frequency: np.ndarray | None = None,
) -> np.ndarray:
    """A mask of the rows that an earlier decision or a low score kept from having an outcome.

    `approved` is 1, 0 or NaN. The mask is empty if those rows have outcomes much like the rest.
    """
    found = np.zeros(len(known), dtype=bool)
    if known.all():
        return found
    people = np.ones(len(known)) if frequency is None else frequency.astype(float)
    if approved is not None and _is_seldom_known(known, people, approved == 0, approved == 1):
        found = approved == 0
    # Outcomes may date from a time when the cutoff was higher.
    if (
        score is not None
        and people @ (known & (rest := ~found & ~np.isnan(score))) >= imputation.MIN_KNOWN
    ):
        steps = imputation.propensity_strata(score[rest], known[rest], people[rest])
        found[rest] = steps == imputation.NO_OVERLAP
    given = approved if approved is not None else score
    if found.any() and given is not None:
        blank = np.isnan(given)
        found = found | (blank & _is_seldom_known(known, people, blank, ~found & ~blank))
    return found


def _is_seldom_known(
    known: np.ndarray, people: np.ndarray, rows: np.ndarray, approved: np.ndarray
) -> bool:
    own, others = people @ (known & rows), people @ (known & approved)
    size, approved_size = people @ rows, people @ approved
    if not (size and others) or TIMES_RARER * own / size > others / approved_size:
        return False
    # The binomial chance of so few known outcomes. SciPy's `bdtr` stops at 2³¹ trials.
    return not own or betainc(others, own + 1, approved_size / (size + approved_size)) < TEST_LEVEL
