"""`audit`: is the gap between groups within a limit, and how sure can one be?"""

import platform
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy

from fair_ssl_pipeline.auditing.doubts import AuditArguments
from fair_ssl_pipeline.auditing.result import AuditResult, plain
from fair_ssl_pipeline.core.doubt import Reading, settle
from fair_ssl_pipeline.core.requirement import (
    AmountRequirement,
    NumberedRequirement,
    Requirement,
    verdict_rank,
)
from fair_ssl_pipeline.data.rare import RARE
from fair_ssl_pipeline.errors import DataWarning, InputError, listing
from fair_ssl_pipeline.judging.alike.figures import add_like_for_like
from fair_ssl_pipeline.judging.alike.inputs import QUARTERS, checked_amounts, quarters
from fair_ssl_pipeline.judging.diagnostics import randomness
from fair_ssl_pipeline.judging.figures import column_records, finding_record, veto_records
from fair_ssl_pipeline.judging.inputs import checked_counts, read_references
from fair_ssl_pipeline.judging.judge import Judgement
from fair_ssl_pipeline.judging.records import FORMAT_VERSION, AuditRecord, SettingsRecord
from fair_ssl_pipeline.judging.sensitivity import deciding_need, follow_up_rows, verdict_if_grown
from fair_ssl_pipeline.report import summary
from fair_ssl_pipeline.report.terms import plural, points
from fair_ssl_pipeline.sample import MAX_GROUPS, UNKNOWN
from fair_ssl_pipeline.version import __version__


def audit(
    decisions: Any,
    sensitive_features: Any = None,
    *,
    y_true: Any = None,
    constraint: str = Requirement.constraint,
    max_gap: float | None = Requirement.max_gap,
    confidence: float = Requirement.confidence,
    pos_label: object = None,
    reference_group: Any = None,
    min_group_size: int = Requirement.min_group_size,
    judge_intersections: bool | None = Requirement.judge_intersections,
    X: Any = None,
    group_proba: Any = None,
    min_ratio: float | None = None,
    blanks: str = Requirement.blanks,
    sample_weight: Any = None,
    clusters: Any = None,
    order: Any = None,
    classes: Any = None,
    counts: Any = None,
    known: Mapping[str, list[Any]] | None = None,
    unknown: Mapping[str, list[Any]] | None = None,
    undecided: str | None = None,
    match: str | None = None,
    within: Any = None,
    controls: Any = None,
    followed_up: Any = None,
) -> AuditResult:
    """Judge anyone's decisions against a limit on the gap between groups.

    The verdict is `pass` when the gap's whole interval is within `max_gap`, `fail` when it is
    all above, and otherwise `inconclusive`. Where that takes an assumption about the blanks, a pass
    is a `conditional_pass`, and the result's `assumption` says which. Rows are matched by
    position, and None, NaN or `pd.NA` marks a blank. Where a guess at the input would decide the
    verdict, the audit refuses, and names the argument that states each reading.

    Parameters
    ----------
    decisions : (rows,) labels. With more than two, every label's rate is judged,
        and if they are numbers, that of each label or more too.
    sensitive_features : (rows,) or (rows, columns). Each column is judged on its own. It may
        be None when `group_proba` stands in its place.
    y_true : (rows,) outcomes, in the labels of `decisions`. Parity does not need them.
    constraint : "demographic_parity", "equal_opportunity" or "equalized_odds".
    max_gap : the limit on the largest minus the smallest rate. It may be None beside `min_ratio`.
    confidence : the level of every interval.
    pos_label : the favourable label; 1 or True unless given. Among more than two, it is judged
        against the rest.
    reference_group : the group that impact ratios and tests compare with, or a dict of them by
        column. By default, the judged group with the highest selection rate, of those with 2% of
        the known rows. It does not affect the verdict.
    min_group_size : a group with fewer rows is shown, but left out of the verdict.
    judge_intersections : True judges the intersections of several columns as a column, and False
        only shows them. With None, two cells of k columns fail the audit if they are shown to
        differ by more than k times `max_gap`.
    X : (rows, features), raw or encoded. It feeds the adjusted estimate, the test that blanks are
        random, and the list of columns that stand in for the group.
    group_proba : (rows, groups) from a model that was not trained on these rows, in sorted order
        of the groups or named by a DataFrame; a dict of them for several columns. It feeds the
        adjusted estimate. For a column with no known group, the verdict rests on it alone.
    min_ratio : the limit on the lowest selection rate over the highest, such as 0.8. With None,
        a ratio under 0.8 vetoes a pass of demographic parity; 0 turns that off.
    blanks : what the blanks may follow. With "group", the verdict rests on the known rows; with
        "features" (or the decision), on the adjusted estimate; with "either", both must agree.
        "unknown" computes what "either" does, and the verdict is then conditional unless it holds
        for every filling of the blanks.
    sample_weight : (rows,) a survey weight, in any unit. It adds no evidence, as `counts` does.
    clusters : (rows,) the person behind each row, when one can have several.
    order : the labels as grades, worst first. Each "at least this grade" rate is then judged.
    classes : the labels, when they have no order and these rows may not show them all.
    counts : (rows,) how many people share each row. The result is that of the rows written out.
    known : by column, values that only look like a blank, as in `{"race": ["NA"]}`. The other
        keys are "decisions" and "y_true".
    unknown : by column, values that mean a blank, as in `{"decisions": ["pending"]}`.
    undecided : whether a blank decision is "unknown" or "unfavourable".
    match : whether pandas inputs go together by "position" or by "index".
    within : (rows,) or (rows, columns), such as the job. People are compared only with those who
        share its values, and the verdict is on that like-for-like gap.
    controls : (rows, columns), such as credit factors, to hold equal by a flexible model.
    followed_up : (rows,) a mask of the rows that were drawn at random from all that lacked a
        needed value, and filled in where possible. The verdict then needs no assumption.

    Examples
    --------
    >>> decisions = [1, 0] * 4000
    >>> audit(decisions, ["a"] * 4000 + ["b"] * 4000)
    AuditResult(verdict='pass', gap=0.000, interval=(0.000, 0.022))
    """
    requirement = Requirement(
        constraint,
        max_gap,
        confidence,
        min_group_size,
        judge_intersections,
        pos_label,
        min_ratio,
        blanks,
        order,
        classes,
    )
    given = {
        "decisions": decisions,
        "sensitive_features": sensitive_features,
        "y_true": y_true,
        "X": X,
        "group_proba": group_proba,
        "sample_weight": sample_weight,
        "clusters": clusters,
        "counts": counts,
        "within": within,
        "controls": controls,
        "followed_up": followed_up,
    }
    stated = known or {}, unknown or {}, undecided, match
    return _settled(AuditArguments(given, requirement, reference_group, *stated))


def audit_amounts(
    amounts: Any,
    sensitive_features: Any = None,
    *,
    max_gap: float = AmountRequirement.max_gap,  # type: ignore[assignment]
    absolute: bool = False,
    within: Any = None,
    controls: Any = None,
    confidence: float = Requirement.confidence,
    reference_group: Any = None,
    min_group_size: int = Requirement.min_group_size,
    judge_intersections: bool | None = Requirement.judge_intersections,
    X: Any = None,
    group_proba: Any = None,
    blanks: str = Requirement.blanks,
    sample_weight: Any = None,
    clusters: Any = None,
    counts: Any = None,
    known: Mapping[str, list[Any]] | None = None,
    unknown: Mapping[str, list[Any]] | None = None,
    match: str | None = None,
    followed_up: Any = None,
) -> AuditResult:
    """Judge the gap between the groups' mean amounts, such as pay or the price of a loan.

    The verdicts, and the arguments that are not listed here, are those of `audit`.

    Parameters
    ----------
    amounts : (rows,) numbers. Some may be blank.
    max_gap : the limit on the gap, as a share of the higher mean.
    absolute : whether the gap and its limit are in the amounts' own unit instead.

    Examples
    --------
    >>> pay = [90, 110] * 500 + [80, 100] * 500
    >>> audit_amounts(pay, ["a"] * 1000 + ["b"] * 1000)
    AuditResult(verdict='fail', gap=0.100, interval=(0.092, 0.108))
    """
    limits = max_gap, confidence, min_group_size, judge_intersections
    requirement = AmountRequirement(
        Requirement.constraint, *limits, blanks=blanks, classes=QUARTERS, absolute=absolute
    )
    numbers = checked_amounts(amounts)
    people = None if counts is None else checked_counts(counts, len(numbers), clusters)
    own = {"decisions": quarters(numbers, people), "amounts": numbers}
    if isinstance(amounts, pd.Series):
        own = {name: pd.Series(each, amounts.index) for name, each in own.items()}
    given = own | {
        "sensitive_features": sensitive_features,
        "y_true": None,
        "X": X,
        "group_proba": group_proba,
        "sample_weight": sample_weight,
        "clusters": clusters,
        "counts": counts,
        "within": within,
        "controls": controls,
        "followed_up": followed_up,
    }
    stated = known or {}, unknown or {}, "unknown", match
    return _settled(AuditArguments(given, requirement, reference_group, *stated))


def _settled(arguments: AuditArguments) -> AuditResult:
    """The audit, unless a doubt decides its verdict."""
    judgement, warnings = arguments.judged()

    def verdict_if(reading: Reading) -> str:
        return arguments.stating(reading).judged()[0].finding.verdict

    warnings = settle(warnings, judgement.finding.verdict, verdict_if, arguments.spelled)
    return audit_of(judgement, arguments.reference_group, list(map(arguments.for_report, warnings)))


def audit_of(
    judgement: Judgement, reference_group: Any = None, warnings: Sequence[DataWarning] = ()
) -> AuditResult:
    """A verdict with every figure that stands beside it."""
    check_auditable(judgement, reference_group)
    whole, judgement = judgement, judgement.deciding
    record = _record(judgement.raw, read_references(reference_group, judgement.columns))
    if judgement.alike:
        add_like_for_like(record, judgement, judgement.alike)
    if judgement is not whole and whole.follow_up:
        record["follow_up"] = whole.follow_up._asdict()
        record["weighted"] = whole.decisions.weight is not None
    record["follow_up_rows"] = _follow_up_rows(judgement, record)
    record = plain(record)
    record["summary"] = summary.summary(record)
    of_labels = () if "amounts" in record else _label_warnings(judgement)
    found = [*warnings, *of_labels, *_column_warnings(record, judgement)]
    record["warnings"] = [warning.worded(stored=True) for warning in found]
    return AuditResult(record)


def check_auditable(judgement: Judgement, reference_group: Any = None) -> None:
    """Refuse what `audit_of` would, without estimating anything."""
    if not len(judgement.sample):
        raise InputError(
            "sample_weight is 0 in every row, so there is nothing to audit.", code="no_weight"
        )
    read_references(reference_group, judgement.columns)


def _record(judgement: Judgement, references: dict[str, int]) -> AuditRecord:
    """Every figure of the raw audit."""
    decisions, requirement, finding = judgement.decisions, judgement.requirement, judgement.finding
    columns, in_totals = column_records(judgement, references), judgement.suppression.in_totals
    needs = [column["rows_needed"] for column in columns if column["rows_needed"]]
    of_labels = ("pos_label", "order", "classes")
    stored = {key: value for key, value in requirement.keywords.items() if key not in of_labels}
    stored["counted_label"] = None if decisions.labels else decisions.label
    stored["counted_label_is_favourable"] = decisions.is_favourable
    is_named = requirement.pos_label is not None or requirement.order
    stored["counted_label_is_assumed"] = decisions.is_favourable and not is_named
    stored["labels"] = decisions.labels or None
    stored["ordered"] = bool(decisions.labels and requirement.order)
    if _judges_cutoffs(requirement):
        stored["cutoffs"] = True
    record = AuditRecord(
        format_version=FORMAT_VERSION,
        **finding_record(finding),
        basis=finding.basis,
        summary="",
        rows_needed=deciding_need(needs) if needs and finding.verdict == "inconclusive" else None,
        warnings=[],
        settings=cast(SettingsRecord, stored),
        rows=decisions.rows(),
        labeled_rows=decisions.rows(decisions.y != UNKNOWN),
        undecided_rows=judgement.undecided_rows,
        weighted=decisions.weight is not None,
        people=None if decisions.clusters is None else len(np.unique(decisions.clusters)),
        has_features=judgement.sample.X is not None,
        outcome_blanks=randomness(
            decisions.y, decisions, judgement.features.with_causes, in_totals
        ),
        columns=columns,
        vetoes=veto_records(judgement),
        sections={},
        provenance={"Versions": _versions()},
    )
    if not decisions.labels:
        selected = decisions.rows(in_totals & (decisions.decided == 1))
        record["selected_rows"] = [selected, decisions.rows(in_totals)]
    return record


def _follow_up_rows(judgement: Judgement, record: AuditRecord) -> int | None:
    """For a verdict that the blanks leave conditional or inconclusive."""
    if not (sizes := judgement.follow_up) or not (record["assumption"] or record["rows_needed"]):
        return None
    if record["basis"] == "proxy":
        return max((each["groups_to_check"] or 0 for each in record["columns"]), default=0) or None
    if "follow_up" not in record:
        sizes = sizes._replace(drawn=0, unanswered=0)

    def verdict_on(growth: float, tail: float, if_fair: bool = False) -> str:
        if alike := judgement.alike:
            verdicts = [each.verdict_if_grown(growth, tail) for each in alike.comparisons]
        else:
            columns = judgement.evidence
            verdicts = [verdict_if_grown(each, growth, tail, if_fair=if_fair) for each in columns]
        return max(verdicts, key=verdict_rank)

    # A conditional fail may be wrong, so the draw must be large enough to clear a fair rule too.
    if not (rows := follow_up_rows(sizes, verdict_on)) or record["verdict"] != "fail":
        return rows
    return max(rows, follow_up_rows(sizes, partial(verdict_on, if_fair=True)) or 0)


def _label_warnings(judgement: Judgement) -> Iterator[DataWarning]:
    """Warnings about which labels were given, and about what nobody said of them."""
    decisions = judgement.decisions
    is_given = np.bincount(decisions.decided, minlength=decisions.size) > 0
    if is_given.sum() == 1:
        who = "Every" if decisions.labels or is_given[1] else "No"
        label = decisions.labels[is_given.argmax()] if decisions.labels else decisions.label
        yield DataWarning(
            f"{who} row received the decision {label!r}. Such a rule tells nobody apart.",
            code="constant_decision",
        )
    elif not is_given.all():
        unused = listing(np.array(decisions.labels)[~is_given])
        yield DataWarning(f"No row received {unused}.", code="unused_label")
    if decisions.is_favourable:
        return
    if not decisions.labels:
        yield DataWarning(
            f"pos_label is not set, so the rates count {decisions.label!r} and there are no impact "
            "ratios. Set pos_label to the favourable label.",
            code="no_favourable_label",
        )
    elif judgement.sample.labels.numbers and not _judges_cutoffs(judgement.requirement):
        yield DataWarning(_as_grades(judgement), code="labels_may_be_grades")


def _judges_cutoffs(requirement: Requirement) -> bool:
    return isinstance(requirement, NumberedRequirement) and not requirement.needs_outcome


def _as_grades(judgement: Judgement) -> str:
    """Small gaps in each of a score's values can add up to a wide one at a cutoff."""
    rising = np.argsort(judgement.sample.labels.numbers)
    graded = Requirement(min_group_size=judgement.requirement.min_group_size, order=tuple(rising))
    gap = graded.gap([each.counts[:, :, rising] for each in judgement.judged]).value
    said = (
        "The labels are numbers, and each one's rate was judged on its own. If they are grades or "
        "scores, set order to the labels, worst first."
    )
    if np.isnan(gap) or judgement.decisions.weight is not None:
        return said
    return f"{said} At the worst cutoff, the known rows differ by {points(gap)} points."


def _column_warnings(record: AuditRecord, judgement: Judgement) -> Iterator[DataWarning]:
    if len(judgement.shown) == len(judgement.columns) > 1:
        yield DataWarning(
            f"Intersections are not shown: there are over {MAX_GROUPS} of them.",
            code="too_many_intersections",
        )
    if judgement.rows_set_aside:
        yield DataWarning(
            f"Every table counts {plural(judgement.rows_set_aside, 'row')} under {RARE!r} and in "
            "no rate, or subtracting the groups' rates would show how a few people were decided. "
            "The verdict is the same either way.",
            code="rows_set_aside",
        )
    blanks = [(each["name"], each["blanks"]) for each in record["columns"] if each["blanks"]]
    for what, test in [*blanks, ("the outcome", record["outcome_blanks"])]:
        if message := summary.not_random(what, test):
            yield DataWarning(message, code="blanks_not_random")


def _versions() -> dict[str, str]:
    libraries = {library.__name__: library.__version__ for library in (np, scipy, pd)}
    libraries["sklearn"] = version("scikit-learn")  # which is slow to import, and may go unused
    return {"fair-ssl-pipeline": __version__, "python": platform.python_version(), **libraries}
