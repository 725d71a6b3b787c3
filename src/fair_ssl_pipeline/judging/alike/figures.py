"""Put a like-for-like verdict, and its figures, into the record of the raw audit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fair_ssl_pipeline.core.frequency import SortedValues
from fair_ssl_pipeline.core.intervals import worst
from fair_ssl_pipeline.core.measure import SELECTION_RATE
from fair_ssl_pipeline.core.metrics import ratio
from fair_ssl_pipeline.core.significance import mantel_haenszel_z, normal_p
from fair_ssl_pipeline.data.rare import MIN_HOLDERS, RARE
from fair_ssl_pipeline.errors import InputError, Setting
from fair_ssl_pipeline.judging.alike.comparison import LikeForLike, Question
from fair_ssl_pipeline.judging.alike.verdict import AlikeJudgement
from fair_ssl_pipeline.judging.coded import ALL_OUTCOMES, GroupedDecisions
from fair_ssl_pipeline.judging.estimates import linear_leverage, regressors
from fair_ssl_pipeline.judging.figures import UNKNOWN_GROUP, finding_record, labels_of, rate_key
from fair_ssl_pipeline.judging.judge import Judgement
from fair_ssl_pipeline.judging.privacy import fewest_named, holders
from fair_ssl_pipeline.judging.records import (
    AlikeColumn,
    AlikeRecord,
    AuditRecord,
    ColumnRecord,
    Explained,
    PairRecord,
    RowsNeeded,
)
from fair_ssl_pipeline.judging.sensitivity import (
    PRACTICAL_GROWTH,
    PRACTICAL_ROWS,
    deciding_need,
    fewest,
)

MAX_NAMED_STRATA = 20


def add_like_for_like(record: AuditRecord, judgement: Judgement, alike: AlikeJudgement) -> None:
    """Every verdict and gap of the record becomes the like-for-like one. Groups' rates stay raw."""
    likeness, by_name = alike.likeness, {each["name"]: each for each in record["columns"]}
    names, columns = _stratum_names(judgement), []
    for comparison in alike.comparisons:
        column = by_name[comparison.raw.grouping.name]
        raw = comparison if likeness.is_raw else replace(comparison, likeness=likeness.raw)
        columns.append(_alike_column(alike, comparison, raw, column, names))
        _replace_findings(column, alike, comparison, raw)
        if likeness.strata is not None and column.get("tested_against"):
            _pool_tests(column, comparison)
    raw_gap = worst([(each["raw_gap"], *each["raw_interval"]) for each in columns])  # type: ignore[misc]
    record["like_for_like"] = AlikeRecord(
        within=None if likeness.strata is None else likeness.strata.name,
        controls=likeness.controls.names if likeness.controls else [],
        raw_gap=raw_gap.value,
        raw_interval=[raw_gap.lower, raw_gap.upper],
        columns=columns,
        vetoes=[
            each._asdict()
            | {"stratum": None if each.stratum is None else names[each.stratum]}
            | {"requirement": [each.requirement.max_gap, each.requirement.min_ratio]}
            for each in alike.vetoes
        ],
    )
    record.update(finding_record(alike.finding), basis=alike.finding.basis, vetoes=[])  # type: ignore[call-arg]
    needs = [each["rows_needed"] for each in record["columns"] if each["rows_needed"]]
    is_open = needs and record["verdict"] == "inconclusive"
    record["rows_needed"] = deciding_need(needs) if is_open else None
    if likeness.amounts is not None:
        record["amounts"] = {"name": None, "absolute": alike.comparisons[0].is_absolute}
        record["settings"]["max_gap"] = alike.requirement.max_gap
        for grouping in map(judgement.published, judgement.shown):
            _add_amounts(by_name[grouping.name], grouping, likeness.amounts, alike)


def _stratum_names(judgement: Judgement) -> list[str]:
    """With none that few people have."""
    if (strata := judgement.sample.strata) is None:
        return []
    decisions = judgement.decisions
    people = holders(strata.s, len(strata.groups), decisions.clusters, decisions.frequency)
    return np.where(people < fewest_named(judgement.requirement), RARE, strata.groups).tolist()


def _replace_findings(
    column: ColumnRecord, alike: AlikeJudgement, comparison: LikeForLike, raw: LikeForLike
) -> None:
    found, tails = alike.of_column(comparison), comparison.raw.tails
    pairs = [_pair(comparison, raw, each) for each in comparison.questions]
    column.update(finding_record(found))
    column["basis"] = found.basis
    column["pairs"] = sorted(pairs, key=lambda each: -np.nan_to_num(each["gap"], nan=-1))
    column["estimates"] = {
        name: finding_record(comparison.by((name,), comparison.questions, tails))
        for name in comparison.estimates
    }
    is_open = comparison.finding.verdict == found.verdict == "inconclusive"
    column["rows_needed"] = _rows_needed(comparison) if is_open else None
    column["bounds"], column["tipping_point"], column["worst_case"] = None, None, math.nan
    column["unasked_rows"], column["unasked_selected"], column["other_gaps"] = 0, None, []
    column["assisted"] = {"gap": None, "interval": None, "not_computed": "it is like for like"}


def _pair(comparison: LikeForLike, raw: LikeForLike, question: Question) -> PairRecord:
    found, measure = comparison.finding_of([question], comparison.raw.tails), question.measure
    higher, lower = comparison.higher_first(question)
    names = comparison.raw.grouping.groups
    record = PairRecord(
        higher=names[higher],
        lower=names[lower],
        rate="mean" if measure is None else rate_key(measure),
        verdict=found.verdict,
        gap=found.gap.value,
        interval=[found.gap.lower, found.gap.upper],
        raw_gap=raw.signed_gap(question) * (1 if higher == question.first else -1),
    )
    if found.assumption:
        record["conditional"] = True
    if comparison.raw.requirement.min_ratio:
        record["ratio"], record["ratio_interval"] = found.ratio.value, list(found.ratio[1:])
    if measure is not None and comparison.raw.grouping.decisions.labels:
        record["label"], record["outcome"] = labels_of(measure, comparison.raw)
    return record


def _rows_needed(comparison: LikeForLike) -> RowsNeeded:
    """More rows like these, at today's estimates."""
    raw, name = comparison.raw, comparison.raw.grouping.name
    need = RowsNeeded(
        rows=None,
        kind=f"like people in different groups of {name}",
        toward=None,
        rows_if_equal=None,
        scarcest=None,
        obstacle="constant" if raw.is_constant else None,
        rows_of_scarcest=None,
    )
    found = [comparison.shown(each) for each in comparison.questions]
    if raw.is_constant or not found or np.isnan([e.contrast.difference for e in found]).any():
        return need
    sizes = raw.grouping.counts[:-1].sum(axis=(1, 2))

    def verdict(added: int) -> str:
        growth = 1 + added / sizes.sum()
        return comparison.by(
            comparison.estimates, comparison.questions, raw.tails, growth=growth
        ).verdict

    most = max(PRACTICAL_ROWS, PRACTICAL_GROWTH * sizes.sum())
    rows = fewest(lambda added: verdict(added) != "inconclusive", most)
    if not rows and comparison.unasked_rows:
        return need | {"kind": f"the {name} of rows of a kind for which it is almost never known"}
    need["rows"], need["toward"] = rows, verdict(rows) if rows else None
    need["kind"] = f"rows where {name} is known"
    need["scarcest"] = raw.grouping.groups[raw.groups[sizes[raw.groups].argmin()]]
    need["obstacle"] = None if rows else "near"
    return need


def _alike_column(
    alike: AlikeJudgement,
    comparison: LikeForLike,
    raw: LikeForLike,
    column: ColumnRecord,
    names: list[str],
) -> AlikeColumn:
    evidence, questions = comparison.raw, comparison.questions
    raw_gap = (column["gap"], *column["interval"])
    if alike.likeness.amounts is not None:
        raw_gap = raw.by(raw.estimates, questions, evidence.tails).gap
    unmatched: dict[int, int] = {}
    for question in questions:
        for group, rows in zip(question[:2], comparison.shown(question).unmatched, strict=True):
            unmatched[group] = max(unmatched.get(group, 0), round(rows))
    widest = max(questions, key=raw.size_of, default=None)
    is_explained = widest is not None and not alike.likeness.is_raw
    record = AlikeColumn(
        name=column["name"],
        raw_gap=math.nan if raw_gap[0] is None else raw_gap[0],
        raw_interval=list(raw_gap[1:]),
        unmatched={evidence.grouping.groups[at]: rows for at, rows in unmatched.items() if rows},
        unmatched_strata=[],
        explained=_explained(comparison, raw, widest) if widest and is_explained else None,
        strata=None,
    )
    if alike.likeness.strata is not None and len(evidence.groups):
        _add_strata(record, alike, comparison, np.array(names, dtype=object))
    return record


def _explained(comparison: LikeForLike, raw: LikeForLike, question: Question) -> Explained | None:
    """The way from the raw gap of one pair to what is left of it."""
    (higher, lower), likeness = raw.higher_first(question), comparison.likeness
    sign = 1 if higher == question.first else -1
    whole, left = (sign * each.signed_gap(question) for each in (raw, comparison))
    if np.isnan(left):
        return None
    found, parts = comparison.shown(question), {}
    if found.models:
        unit = comparison.unit(raw.shown(question).contrast)
        shares = sign * found.models.contributions(found.contrast.difference[0]) / unit
        if likeness.strata is None:
            # What the trees alone found is dealt out in proportion.
            sizes = np.abs(shares) + 1e-15
            shares += (whole - left - shares.sum()) * sizes / sizes.sum()
        parts = dict(zip(found.models.controls.names, shares.tolist(), strict=True))
    if likeness.strata is not None:
        parts[likeness.strata.name] = whole - left - sum(parts.values())
    names = comparison.raw.grouping.groups
    by_size = dict(sorted(parts.items(), key=lambda each: -abs(each[1])))
    return Explained(higher=names[higher], lower=names[lower], raw=whole, left=left, parts=by_size)


def _by_stratum(comparison: LikeForLike, values: np.ndarray) -> np.ndarray:
    """(groups, strata): the sum of these values in every group."""
    grouping, strata = comparison.raw.grouping, comparison.likeness.strata
    assert strata is not None
    size = len(strata.groups)
    if grouping.is_proxy:
        shares = grouping.membership[:-1]
        return np.array([np.bincount(strata.s, values * each, size) for each in shares])
    cells = (grouping.s + 1) * size + strata.s
    return np.bincount(cells, values, (len(grouping.groups) + 1) * size).reshape(-1, size)[1:]


def _people(grouping: GroupedDecisions) -> np.ndarray:
    frequency = grouping.decisions.frequency
    return np.ones(len(grouping.s)) if frequency is None else frequency


def _add_strata(
    record: AlikeColumn, alike: AlikeJudgement, comparison: LikeForLike, names: np.ndarray
) -> None:
    """A line for each judged group in each stratum that has a name."""
    raw, amounts = comparison.raw, alike.likeness.amounts
    decisions, least = raw.grouping.decisions, fewest_named(raw.requirement)
    measure = comparison.questions[0].measure if comparison.questions else SELECTION_RATE
    values = amounts if amounts is not None or measure is None else measure.values(decisions)
    mask = True if amounts is not None or measure is None else measure.mask(decisions)
    rows, mass, totals = (
        _by_stratum(comparison, each * mask)[raw.groups]
        for each in (_people(raw.grouping), decisions.weights, decisions.weights * values)
    )
    is_alone = (rows > 0).sum(axis=0) == 1
    record["unmatched_strata"] = names[is_alone & (names != RARE)][:MAX_NAMED_STRATA].tolist()
    # A group's own rate, less its strata's, would give away a few withheld people.
    is_shown = (rows >= least) & (names != RARE)
    hidden = (rows * ~is_shown).sum(axis=1)
    for at in np.flatnonzero((hidden > 0) & (hidden < least)):
        is_shown[at, np.where(is_shown[at], rows[at], np.inf).argmin()] = False
    strata = comparison.strata(alike.strata_tails)
    has_gap = np.take_along_axis(is_shown, raw.groups.searchsorted(strata.widest.T), 0).all(axis=0)
    stratum, group = np.nonzero((rows > 0).T & (names != RARE)[:, None])
    rates = np.where(is_shown & (not raw.grouping.is_proxy), ratio(totals, mass), np.nan)
    record["strata"] = {
        "stratum": names[stratum],
        "group": np.array(raw.grouping.groups)[raw.groups][group],
        "rows": np.rint(rows[group, stratum]).astype(int),
        "rate": rates[group, stratum],
        "gap": np.where(has_gap, strata.gaps, np.nan)[stratum],
        "verdict": strata.verdicts[stratum],
    }


def _pool_tests(column: ColumnRecord, comparison: LikeForLike) -> None:
    """Each group's z, p and shortfall over the strata, in place of the raw ones."""
    grouping, decisions = comparison.raw.grouping, comparison.raw.grouping.decisions
    people, reference = _people(grouping), grouping.groups.index(str(column["tested_against"]))
    rows, hits = (_by_stratum(comparison, each) for each in (people, people * decisions.decided))
    is_count = decisions.weight is None and decisions.clusters is None and not grouping.is_proxy
    for group in column["groups"]:
        if group.get("z") is None or (at := grouping.groups.index(group["group"])) == reference:
            continue
        pair = [at, reference]
        if is_count and not comparison.likeness.controls:
            z = mantel_haenszel_z(hits[pair], rows[pair])
            missing = np.nansum(rows[at] * ratio(hits[reference], rows[reference]) - hits[at])
        else:
            contrast = comparison.shown(Question(min(pair), max(pair), SELECTION_RATE)).contrast
            difference = contrast.difference[0] * (1 if at < reference else -1)
            z = float(ratio(difference, contrast.error[0]))
            missing = -difference * rows[at, rows[reference] > 0].sum()
        group["z"], group["p_value"], group["shortfall"] = z, normal_p(z), max(missing, 0.0)


def _add_amounts(
    column: ColumnRecord, grouping: GroupedDecisions, amounts: np.ndarray, alike: AlikeJudgement
) -> None:
    """Each group's mean and median. The latter is a mean of five, so that it is nobody's own."""
    decisions, least = grouping.decisions, fewest_named(alike.requirement)
    positions = {name: at for at, name in enumerate([*grouping.groups, UNKNOWN_GROUP])}
    for group in column["groups"]:
        at, figures = positions[group["group"]], dict[str, Any](mean=None, median=None)
        is_withheld = grouping.withheld is not None and grouping.withheld[at, ALL_OUTCOMES]
        if is_withheld or group["rows"] < least or RARE in group["group"]:
            pass
        elif grouping.is_proxy:
            proba = regressors(grouping, alike.requirement.min_group_size)
            if (leverage := linear_leverage(proba, decisions)[at]).any():
                figures["mean"] = leverage @ amounts
        else:
            own = np.flatnonzero(grouping.s == (at if at < len(grouping.groups) else -1))
            figures["mean"] = np.average(amounts[own], weights=decisions.weights[own])
            figures["median"] = _middle(
                amounts[own], decisions.weights[own], _people(grouping)[own]
            )
        if (figures["mean"] or 0) < 0 and not alike.comparisons[0].is_absolute:
            raise InputError(
                "The mean amount of {group!r} is negative, so a share of it says nothing. Set "
                "{setting.name}, with a limit in the amount's own unit.",
                code="negative_mean",
                group=group["group"],
                setting=Setting("absolute"),
            )
        group.update(figures)  # type: ignore[typeddict-item]


def _middle(amounts: np.ndarray, mass: np.ndarray, people: np.ndarray) -> float:
    """The mean of the five or six people around the weighted median."""
    order = np.argsort(amounts)
    ranks = np.append(0, people[order].cumsum())
    centre = np.interp(mass.sum() / 2, np.append(0, mass[order].cumsum()), ranks)
    first, last = math.floor(centre - MIN_HOLDERS / 2), math.ceil(centre + MIN_HOLDERS / 2)
    middle = np.arange(max(first, 0), min(last, int(ranks[-1])))
    return float(SortedValues(amounts, people.astype(int)).at(middle).mean())
