"""Every figure of an audit, as the records of audit.json."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, cast

import numpy as np

from fair_ssl_pipeline.core.intervals import (
    FOUR_FIFTHS,
    MIN_SHOWN,
    UNDEFINED,
    Gap,
    Rate,
    gap_of,
    pair_gaps,
    pair_ratios,
    pairs_of,
    ratio_of,
    spanning,
)
from fair_ssl_pipeline.core.measure import (
    CONSTRAINTS,
    FALSE_POSITIVE_RATE,
    SELECTION_RATE,
    SHOWN_RATES,
    TRUE_POSITIVE_RATE,
    Measure,
    label_rate,
)
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.core.requirement import BASES, Finding, Requirement, is_pass
from fair_ssl_pipeline.core.significance import fisher_p, normal_p
from fair_ssl_pipeline.judging.coded import GroupedDecisions
from fair_ssl_pipeline.judging.diagnostics import (
    feature_without_overlap,
    proxy_features,
    randomness,
)
from fair_ssl_pipeline.judging.estimates import observed_rate
from fair_ssl_pipeline.judging.evidence import ColumnEvidence
from fair_ssl_pipeline.judging.judge import Judgement
from fair_ssl_pipeline.judging.privacy import fewest_named, pooled
from fair_ssl_pipeline.judging.records import (
    Assisted,
    ColumnRecord,
    FindingRecord,
    GroupRecord,
    OtherGap,
    PairRecord,
    Tipping,
    VetoRecord,
)
from fair_ssl_pipeline.judging.sensitivity import (
    groups_to_check,
    rows_needed,
    tipping_point,
)
from fair_ssl_pipeline.judging.vetoes import vetoed
from fair_ssl_pipeline.sample import UNKNOWN

UNKNOWN_GROUP = "(unknown)"
_RATIO_KEYS = ("impact_ratio", "impact_ratio_lower", "impact_ratio_upper")
# In the order of `by_group`'s columns.
_KEYS = (
    *("group", "status", "rows"),
    *(rate.name + part for rate in SHOWN_RATES for part in ("", "_lower", "_upper", "_rows")),
    *("labeled_rows", *_RATIO_KEYS, "four_fifths"),
    *("selected", "z", "p_value", "shortfall"),
)
MIN_REFERENCE_SHARE = 0.02  # of the rows whose group is known, as in the Uniform Guidelines
_Table = dict[str, Any]  # each figure's values, for every group and then the blanks


def finding_record(finding: Finding) -> FindingRecord:
    """A finding as the stored audit holds it."""
    return FindingRecord(
        verdict=finding.verdict,
        gap=finding.gap.value,
        interval=[finding.gap.lower, finding.gap.upper],
        assumption=finding.assumption,
        ratio=finding.ratio.value,
        ratio_interval=[finding.ratio.lower, finding.ratio.upper],
    )


def column_records(judgement: Judgement, references: dict[str, int]) -> list[ColumnRecord]:
    """The record of each shown column. `references` has the groups that ratios divide by."""
    requirement = judgement.requirement
    only_shown = [
        ColumnEvidence(each, requirement, requirement.tails([each.counts]), judgement.features)
        for each in map(judgement.published, judgement.shown[len(judgement.judged) :])
    ]
    records = [
        _column_record(judgement, each, references.get(each.grouping.name))
        for each in judgement.evidence + only_shown
    ]
    if judgement.is_pass_withheld:
        # No part of the page may show a pass that the whole was denied.
        for record in (
            each for each in records if each["basis"] == "proxy" or not judgement.steady
        ):
            for pair in record["pairs"]:
                if is_pass(pair["verdict"]):
                    pair["verdict"] = "inconclusive"
                    pair.pop("conditional", None)
            if is_pass(record["verdict"]):
                record["verdict"], record["assumption"] = "inconclusive", None
    return records


def veto_records(judgement: Judgement) -> list[VetoRecord]:
    """The record of each veto."""
    records = []
    for veto in judgement.vetoes:
        label = outcome = None
        if judgement.decisions.labels:
            label, outcome = labels_of(veto.measure, judgement.evidence[0])
        stored = {key: each for key, each in veto._asdict().items() if key != "measure"}
        stored |= {"rate": rate_key(veto.measure), "label": label, "outcome": outcome}
        ratio = veto.ratio if judgement.shows_ratio else None
        stored["ratio"] = ratio and ratio.value
        stored["ratio_interval"] = ratio and [ratio.lower, ratio.upper]
        records.append(cast(VetoRecord, stored))
    return records


def _column_record(
    judgement: Judgement, evidence: ColumnEvidence, reference: int | None
) -> ColumnRecord:
    """Everything about one column. One that is only shown gets its observed figures alone."""
    grouping, requirement, X = evidence.grouping, evidence.requirement, evidence.features.X
    counts, decisions = grouping.counts, grouping.decisions
    is_judged, is_intersection = grouping in judgement.judged, grouping not in judgement.columns
    published, in_totals = judgement.published(grouping), judgement.suppression.in_totals

    def record_of(found: Finding) -> FindingRecord:
        return finding_record(found if judgement.shows_ratio else found._replace(ratio=UNDEFINED))

    vetoes = [veto for veto in judgement.vetoes if veto.column == grouping.name]
    found = vetoed(evidence.finding, vetoes) if is_judged else None
    found = found or evidence.by("proxy" if grouping.is_proxy else "observed")
    basis, finding = found.basis, record_of(found)
    if not is_judged:
        finding["verdict"] = None
    names = BASES["both"] if is_judged and evidence.adjusted else BASES[basis]
    estimates = {name: record_of(evidence.by(name)) for name in names}
    if grouping.is_proxy:
        estimates["weighted"] = record_of(evidence.by("weighted"))
        estimates["weighted"]["verdict"] = None
    if len(evidence.groups) < 2:
        estimates = {} if grouping.is_proxy else {"observed": finding}
    worst_case = evidence.worst_case_decisions if is_judged else np.zeros(decisions.size, int)
    seen = evidence.features.with_causes
    bounds = None if grouping.is_proxy else evidence.by("bounds")
    is_incomplete = is_judged and evidence.is_incomplete
    # More rows settle a low ratio, but not which label is favourable, nor which estimate is right.
    is_open = finding["verdict"] == "inconclusive" and all(
        each.kind == "ratio" and decisions.is_favourable for each in vetoes
    )
    has_groups = not is_intersection and not grouping.is_proxy
    # The bounds are made of these groups' own counts, so they would show any that are withheld.
    bounded = np.append(evidence.groups, UNKNOWN)
    is_withheld = [published.is_withheld(each)[bounded] for each in requirement.estimated_measures]
    if bounds and np.any(is_withheld):
        bounds = bounds._replace(gap=UNDEFINED, ratio=UNDEFINED)
    against, tests = (None, {}) if decisions.labels else _tests(published, requirement, reference)
    record = ColumnRecord(
        name=grouping.name,
        intersection=is_intersection,
        **finding,
        basis=basis,
        estimates=estimates,
        rows_used=int((counts[:-1, :-1] if requirement.needs_outcome else counts[:-1]).sum()),
        evidence_rows=_evidence_rows(evidence),
        unasked_rows=int(worst_case.sum()),
        unasked_selected=None if decisions.labels else int(worst_case[1]),
        unasked_by=_unasked_by(evidence) if worst_case.any() else None,
        bounds=finding_record(bounds) if bounds and is_incomplete else None,
        rows_needed=rows_needed(evidence) if is_open else None,
        groups_to_check=groups_to_check(evidence) if grouping.is_proxy else None,
        tipping_point=_tipping(evidence) if is_judged and not vetoes else None,
        reference_group=None if reference is None else grouping.groups[reference],
        tested_against=None if against is None else grouping.groups[against],
        groups=_group_records(published, requirement, reference, tests),
        pairs=_pair_records(evidence) if is_judged else [],
        other_gaps=_other_gap_records(published, requirement),
        worst_case=math.nan if bounds is None else bounds.gap.value,
        assisted=_not_computed("it is an intersection") if is_intersection else _assisted(evidence),
        blanks=randomness(grouping.s, decisions, seen, in_totals) if has_groups else None,
        proxies=None if X is None or is_intersection else proxy_features(grouping, requirement, X),
    )
    for veto, pair in product(vetoes, record["pairs"]):
        if {veto.higher, veto.lower} == {pair["higher"], pair["lower"]}:
            pair["verdict"] = veto.verdict
            pair.pop("conditional", None)
            if veto.assumption:
                pair["conditional"] = True
    if decisions.labels:
        record["ratio_label"] = _lowest_ratio(evidence, basis)
    return record


def _unasked_by(evidence: ColumnEvidence) -> str | None:
    grouping, X = evidence.grouping, evidence.features.X
    known = ~grouping.blank
    if evidence.requirement.needs_outcome:
        known = known & (grouping.decisions.y != UNKNOWN)
    return None if X is None else feature_without_overlap(known, grouping.decisions, X)


def _lowest_ratio(evidence: ColumnEvidence, basis: str) -> str | None:
    """The grade whose "at least" rate gives the column's ratio."""
    lowest, rates = evidence.by(basis).ratio.value, evidence.estimate(BASES[basis][0])
    for measure in evidence.requirement.selection_measures:
        if ratio_of([rates[measure]], evidence.tails).value == lowest:
            return evidence.grouping.decisions.labels[measure.counted.code]
    return None


def _evidence_rows(evidence: ColumnEvidence) -> int:
    """The rows that enter the gap, or the ratio if that alone is limited."""
    grouping, requirement = evidence.grouping, evidence.requirement
    by_ratio = requirement.max_gap is None
    measures = requirement.selection_measures if by_ratio else requirement.gap_measures
    one_for_each_mask = {measure.among: measure for measure in measures}.values()
    if grouping.is_proxy:
        masks = [measure.mask(grouping.decisions) for measure in one_for_each_mask]
        return grouping.decisions.rows(np.any(masks, axis=0) & ~grouping.blank)
    return int(np.sum([evidence.rows(measure) for measure in one_for_each_mask]))


def _tipping(evidence: ColumnEvidence) -> Tipping | None:
    factor = tipping_point(evidence)
    return None if math.isnan(factor) else Tipping(factor=None if math.isinf(factor) else factor)


def _not_computed(reason: str) -> Assisted:
    """The stored form of an estimate that could not be made."""
    return Assisted(gap=None, interval=None, not_computed=reason)


def _assisted(evidence: ColumnEvidence) -> Assisted:
    """The adjusted gap under the name that it first had, where a model of X or BISG fed it."""
    if not evidence.has_blanks:
        return _not_computed("no row is blank")
    if evidence.features.X is None and evidence.grouping.proba is None:
        return _not_computed("it needs X or group_proba")
    if not evidence.adjusted:
        return _not_computed("too few rows are known")
    gap = evidence.by("adjusted").gap
    return Assisted(gap=gap.value, interval=[gap.lower, gap.upper], not_computed=None)


def rate_key(measure: Measure) -> str:
    """A rate's key in a record. One of several labels' takes that of its two-class counterpart."""
    if measure.title:
        return measure.name
    counted, outcome = measure.counted, measure.outcome
    if outcome is None:
        return SELECTION_RATE.name
    is_deserved = outcome >= counted.code if counted.at_least else outcome == counted.code
    return (TRUE_POSITIVE_RATE if is_deserved else FALSE_POSITIVE_RATE).name


def _impact_ratios(selection: Rate, references: np.ndarray, tail: float) -> np.ndarray:
    """(groups, 3): each selection rate over the highest among `references`, with its limits.

    The highest is picked from the same data, so the upper limit is corrected for the pick.
    """
    value = selection.value
    lower = selection.ratio_floor(tail)
    with np.errstate(divide="ignore"):
        upper = 1 / selection.ratio_floor(tail / max(len(references) - 1, 1)).T
    for limit in (lower, upper):
        np.fill_diagonal(limit, 1.0)
    figures = np.column_stack(
        [
            ratio(value, np.fmax.reduce(value[references], initial=0.0)),
            lower[:, references].min(axis=1, initial=np.inf),
            upper[:, references].min(axis=1, initial=np.inf),
        ]
    )
    return np.where(np.isnan(figures[:, :1]), np.nan, figures)


def _four_fifths(value: float, lower: float, upper: float) -> str | None:
    if np.isnan(value):
        return None
    return "below" if upper < FOUR_FIFTHS else "above" if lower >= FOUR_FIFTHS else "unclear"


def _rate_figures(
    grouping: GroupedDecisions, requirement: Requirement, measure: Measure, key: str
) -> tuple[Rate, _Table]:
    """One observed rate, and its value, limits and rows under this key."""
    rate = observed_rate(grouping, measure, requirement.min_group_size)
    lower, upper = np.where(rate.rows > 0, rate.limits((1 - requirement.confidence) / 2), np.nan)
    behind = [
        rows or None for rows in Rate.from_counts(grouping.counts, measure).rows * (rate.rows > 0)
    ]
    return rate, {
        key: rate.value,
        f"{key}_lower": lower,
        f"{key}_upper": upper,
        f"{key}_rows": behind,
    }


def _figures(
    grouping: GroupedDecisions,
    requirement: Requirement,
    measures: Sequence[Measure],
    reference: int | None,
) -> _Table:
    """These rates, each under its key, and the impact ratio of the first."""
    rates, tables = zip(
        *(_rate_figures(grouping, requirement, each, rate_key(each)) for each in measures),
        strict=True,
    )
    judged = requirement.judged_groups(grouping.counts)
    references = _references(grouping, requirement, rates[0], reference)
    ratios = _impact_ratios(rates[0], references, (1 - requirement.confidence) / 2)
    has_ratio = np.isin(np.arange(len(ratios)), judged) & grouping.decisions.is_favourable
    ratios[~has_ratio] = np.nan
    table = {key: values for each in tables for key, values in each.items()}
    table.update(zip(_RATIO_KEYS, ratios.T, strict=True))
    return table | {"four_fifths": [_four_fifths(*figures) for figures in ratios]}


def _references(
    grouping: GroupedDecisions, requirement: Requirement, rate: Rate, named: int | None
) -> np.ndarray:
    """Positions of the groups whose highest rate the others are set against."""
    if named is not None:
        return np.array([named])
    sizes, judged = (
        grouping.counts[:-1].sum(axis=(1, 2)),
        requirement.judged_groups(grouping.counts),
    )
    measured = judged[rate.rows[judged] > 0]
    large = measured[sizes[measured] >= MIN_REFERENCE_SHARE * sizes.sum()]
    return large if len(large) else measured


def _tests(
    grouping: GroupedDecisions, requirement: Requirement, named: int | None
) -> tuple[int | None, _Table]:
    """The reference group, and each group's selected rows, z, p and shortfall against it.

    With weights, repeated people or probabilities there is no exact test, and p is that of z.
    """
    decisions, counted = grouping.decisions, Rate.from_counts(grouping.counts, SELECTION_RATE)
    rate = observed_rate(grouping, SELECTION_RATE, requirement.min_group_size)
    is_shown = (rate.rows > 0) & (not grouping.is_proxy)
    table: _Table = {"selected": np.where(is_shown, counted.hits, np.array(None))}
    references = _references(grouping, requirement, rate, named)
    if not (len(references) and decisions.is_favourable and rate.rows[references].all()):
        return None, table | dict.fromkeys(("z", "p_value", "shortfall"), [None] * len(is_shown))
    at = int(references[rate.value[references].argmax()])
    is_tested = (rate.rows > 0) & (counted.rows >= MIN_SHOWN)
    is_tested[[at, UNKNOWN]] = False
    both = (rate.hits + rate.hits[at]) / (rate.rows + rate.rows[at])
    own, shared = (
        ratio(np.ones(len(both)), rate.rows),
        0 if rate.correlation is None else rate.correlation[at],
    )
    spread = both * (1 - both) * np.maximum(own + own[at] - 2 * shared * np.sqrt(own * own[at]), 0)
    z = np.nan_to_num(ratio(rate.value - rate.value[at], np.sqrt(spread)))
    is_count = decisions.weight is None and decisions.clusters is None and not grouping.is_proxy

    def p_value(of: int) -> float:
        return fisher_p(rate.hits[[of, at]], rate.rows[[of, at]]) if is_count else normal_p(z[of])

    shortfall = np.maximum(rate.value[at] - rate.value, 0) * counted.rows
    return at, table | {
        "z": np.where(is_tested, z, np.array(None)),
        "p_value": [p_value(of) if each else None for of, each in enumerate(is_tested)],
        "shortfall": np.where(is_tested | (np.arange(len(z)) == at), shortfall, np.array(None)),
    }


def _label_figures(
    grouping: GroupedDecisions, requirement: Requirement, selection: Measure, reference: int | None
) -> list[dict[str, Any]]:
    """Each group's figures for one of more than two labels, from its selection rate."""
    decision, labels, size = selection.counted, grouping.decisions.labels, len(grouping.counts)
    among = [label_rate(decision, code) for code in range(len(labels))]
    table = {"label": [labels[decision.code]] * size}
    table |= _figures(grouping, requirement, [selection, among[decision.code]], reference)
    if requirement.constraint == "equalized_odds":
        by_outcome = [
            _rows(
                {"outcome": [label] * size} | _rate_figures(grouping, requirement, each, "rate")[1]
            )
            for label, each in zip(labels, among, strict=True)
        ]
        return _rows(table | {"by_outcome": zip(*by_outcome, strict=True)})
    return _rows(table)


def _rows(table: _Table) -> list[dict[str, Any]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _group_records(
    grouping: GroupedDecisions, requirement: Requirement, reference: int | None, tests: _Table
) -> list[GroupRecord]:
    """One record for each group, then one for the rows whose group is blank, if there are any."""
    counts = grouping.counts
    status = np.array(["too small"] * len(grouping.groups) + ["unknown"], dtype=object)
    status[requirement.judged_groups(counts)] = "judged"
    rows, labeled = counts.sum(axis=(1, 2)), counts[:, :-1].sum(axis=(1, 2))
    # In a tiny group, even having an outcome can give a decision away.
    is_shown = (rows >= fewest_named(requirement)) & ~grouping.is_withheld(SELECTION_RATE)
    table: _Table = {
        "group": [*grouping.groups, UNKNOWN_GROUP],
        "status": status,
        "rows": rows,
        "labeled_rows": [n if show else None for n, show in zip(labeled, is_shown, strict=True)],
    }
    if requirement.labels:
        selections = requirement.selection_measures
        by_label = [_label_figures(grouping, requirement, each, reference) for each in selections]
        table = dict.fromkeys(_KEYS, [None] * len(rows)) | table
        table["labels"] = zip(*by_label, strict=True)
    else:
        measures = list(dict.fromkeys(SHOWN_RATES + requirement.gap_measures))
        table = dict.fromkeys(_KEYS) | table | _figures(grouping, requirement, measures, reference)
    return [cast(GroupRecord, record) for record in pooled(_rows(table | tests)) if record["rows"]]


def _other_gap_records(grouping: GroupedDecisions, requirement: Requirement) -> list[OtherGap]:
    """The observed gaps of the other constraints: meeting one often widens another."""
    constraints = [each for each in CONSTRAINTS if each != requirement.constraint]
    if requirement.labels:
        constraints = [each for each in constraints if CONSTRAINTS[each].label_outcomes]
    elif not grouping.decisions.is_favourable:
        constraints = [each for each in constraints if CONSTRAINTS[each].is_symmetric]
    judged, size = requirement.judged_groups(grouping.counts), requirement.min_group_size
    records = []
    for other in (replace(requirement, constraint=each) for each in constraints):
        rates = [
            observed_rate(grouping, measure, size).take(judged) for measure in other.gap_measures
        ]
        gap = gap_of(rates, other.tails([grouping.counts]))
        if not np.isnan(gap.value):
            records.append(
                OtherGap(
                    constraint=other.constraint,
                    verdict=other.gap_verdict(gap),
                    gap=gap.value,
                    interval=[gap.lower, gap.upper],
                )
            )
    return records


def labels_of(rate: Measure, evidence: ColumnEvidence) -> tuple[str, str | None]:
    """With more than two classes, the label that a rate counts, and among which outcome's rows."""
    labels = evidence.grouping.decisions.labels
    label = labels[rate.counted.code]
    if rate.counted.at_least and not evidence.requirement.order:
        label += " or more"
    return label, None if rate.outcome is None else labels[rate.outcome]


def _pair_records(evidence: ColumnEvidence) -> list[PairRecord]:
    """One record for each pair of judged groups and each judged rate, the widest gap first."""
    requirement, tails = evidence.requirement, evidence.tails
    estimates = [evidence.estimate(name) for name in BASES[evidence.finding.basis]]
    is_assumed = evidence.assumptions or evidence.finding.assumption
    bounds = None if evidence.grouping.is_proxy else evidence.estimate("bounds")
    names = [evidence.grouping.groups[at] for at in evidence.groups]
    pairs = np.column_stack(pairs_of(len(names)))
    labels, records = evidence.grouping.decisions.labels, []
    for rate in requirement.gap_measures:
        selection = label_rate(rate.counted) if labels else SELECTION_RATE
        low, high = estimates[0][rate].extremes
        gaps = np.stack([pair_gaps(each[rate], tails) for each in estimates], axis=1)
        ratios = np.stack([pair_ratios(each[selection], tails) for each in estimates], axis=1)
        certain: list[str] = ["inconclusive"] * len(pairs)
        if bounds and evidence.is_incomplete:
            ends = zip(
                pair_gaps(bounds[rate], tails), pair_ratios(bounds[selection], tails), strict=True
            )
            certain = [requirement.verdict(Gap(*gap), Gap(*ratio)) for gap, ratio in ends]
        for (i, j), of_gap, of_ratio, by_bounds in zip(pairs, gaps, ratios, certain, strict=True):
            higher, lower = (j, i) if high[j] - low[i] > high[i] - low[j] else (i, j)
            gap, ratio = spanning(of_gap), spanning(of_ratio)
            verdict = "inconclusive" if evidence.is_constant else requirement.verdict(gap, ratio)
            is_conditional = is_assumed and by_bounds == "inconclusive" != verdict
            if is_conditional and verdict == "pass":
                verdict = "conditional_pass"
            records.append(
                PairRecord(
                    higher=names[higher],
                    lower=names[lower],
                    rate=rate_key(rate),
                    verdict=verdict,
                    gap=gap.value,
                    interval=[gap.lower, gap.upper],
                )
            )
            if is_conditional:
                records[-1]["conditional"] = True
            if requirement.min_ratio:
                records[-1]["ratio"] = ratio.value
                records[-1]["ratio_interval"] = [ratio.lower, ratio.upper]
            if labels:
                records[-1]["label"], records[-1]["outcome"] = labels_of(rate, evidence)
    return sorted(records, key=lambda record: -np.nan_to_num(record["gap"], nan=-1))
