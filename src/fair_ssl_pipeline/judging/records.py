"""What audit.json holds. An undefined number is NaN while it is built, and None once stored."""

from typing import Any, NotRequired, TypedDict, cast

from fair_ssl_pipeline.core.measure import CONSTRAINTS, names_of

FORMAT_VERSION = 2  # 1 had no conditional verdicts


class GapRecord(TypedDict):
    """A gap, and the verdict on it. That is None where nothing is judged."""

    verdict: str | None
    gap: float
    interval: list[float]


class FindingRecord(GapRecord):
    """A `Finding`."""

    assumption: str | None  # what a conditional verdict needs
    ratio: float
    ratio_interval: list[float]


class OtherGap(GapRecord):
    """The observed gap of a constraint that the verdict does not use."""

    constraint: str


class PairRecord(GapRecord):
    """Two judged groups, compared on one rate."""

    higher: str
    lower: str
    rate: str  # a key of `GroupRecord`
    conditional: NotRequired[bool]  # present when the verdict needs an assumption
    # Of their selection rates, where `min_ratio` is set.
    ratio: NotRequired[float | None]
    ratio_interval: NotRequired[list[float]]
    # With more than two classes: the label that the rate counts, and among which outcome's rows.
    label: NotRequired[str]
    outcome: NotRequired[str | None]
    raw_gap: NotRequired[float]  # beside a like-for-like gap; negative if it runs the other way


class GroupRecord(TypedDict):
    """One group's observed figures. A rate that is withheld has no value, limits or rows.

    With more than two classes it has no rates of its own. Each of `labels` then holds a "label" and
    that label's selection rate, true-positive rate and impact ratio, under the keys below. Under
    equalized odds, each also has "by_outcome": an "outcome" and the "rate" among its rows.
    """

    group: str
    status: str  # "judged", "too small" or "unknown"
    rows: int
    labeled_rows: int | None
    selection_rate: float
    selection_rate_lower: float
    selection_rate_upper: float
    selection_rate_rows: int | None
    true_positive_rate: float
    true_positive_rate_lower: float
    true_positive_rate_upper: float
    true_positive_rate_rows: int | None
    false_positive_rate: float
    false_positive_rate_lower: float
    false_positive_rate_upper: float
    false_positive_rate_rows: int | None
    impact_ratio: float
    impact_ratio_lower: float
    impact_ratio_upper: float
    four_fifths: str | None
    # Against the column's `tested_against`. Releases 1 and 2 had none of these.
    selected: NotRequired[int | None]
    z: NotRequired[float | None]
    p_value: NotRequired[float | None]
    shortfall: NotRequired[float | None]
    # In an audit of amounts, whose `labels` are the quarters.
    mean: NotRequired[float | None]
    median: NotRequired[float | None]
    labels: NotRequired[list[dict[str, Any]]]


class RowsNeeded(TypedDict):
    """What would settle an inconclusive column."""

    rows: int | None  # None when no practical number would
    kind: str
    toward: str | None  # the verdict that those rows would give
    rows_if_equal: int | None
    scarcest: str | None
    # Why no number would: "near" the limit, "scarce" groups, "unasked" rows, estimates that
    # "disagree", an "unmeasured" rate, a large group's "undecided" rows, or a "constant" decision.
    obstacle: str | None
    rows_of_scarcest: int | None  # for "scarce": the rows of those groups alone that would
    groups: NotRequired[list[str]]  # those that are the obstacle
    unmeasured: NotRequired[bool]  # whether a group that has no rate yet was taken to be alike


class Randomness(TypedDict, total=False):
    """How a column's known rows differ from its blank ones. None marks what was not tested."""

    blank_rows: int
    label: str  # with more than two classes, the one that the next two rates count
    selection_rate_known: float | None
    selection_rate_blank: float | None
    decisions_differ: bool | None
    auc: float | None
    unlike_share: float | None
    features_differ: bool | None


class Assisted(TypedDict):
    """The adjusted gap, where X or `group_proba` fed it."""

    gap: float | None
    interval: list[float] | None
    not_computed: str | None


class ProxyFeature(TypedDict):
    """A feature that goes with the group."""

    feature: str
    strength: float


class Tipping(TypedDict):
    """The factor that would change the verdict; None when no factor that was tried does."""

    factor: float | None


class ColumnRecord(FindingRecord):
    """One sensitive column, or the intersection of all."""

    name: str
    intersection: bool
    basis: str
    estimates: dict[str, FindingRecord]  # by each estimate alone
    rows_used: int  # with the group, and the outcome if the constraint needs it
    evidence_rows: int  # those of them that enter a limited rate of a judged group
    unasked_rows: int  # blank rows that enter at their worst case
    unasked_selected: int | None  # those of them that were selected; None with over two classes
    unasked_by: NotRequired[str | None]  # the feature whose values mark most of them
    bounds: NotRequired[FindingRecord | None]  # for every filling of the blanks, if there are any
    rows_needed: RowsNeeded | None
    groups_to_check: int | None  # for probabilities alone: the known groups that would check them
    tipping_point: Tipping | None
    reference_group: str | None  # if the user named one
    tested_against: NotRequired[str | None]  # that one, or else the default
    groups: list[GroupRecord]
    pairs: list[PairRecord]
    other_gaps: list[OtherGap]
    worst_case: float
    assisted: Assisted
    blanks: Randomness | None
    proxies: list[ProxyFeature] | None
    ratio_label: NotRequired[str | None]  # the grade whose "at least" rate has the lowest ratio


class VetoRecord(TypedDict):
    """A `Veto`. Its rate is named as a `PairRecord`'s is."""

    kind: str
    verdict: str
    assumption: str | None
    column: str
    higher: str
    lower: str
    rate: str
    label: str | None
    outcome: str | None
    setting: str
    limit: float
    ratio: float | None
    ratio_interval: list[float] | None
    counts_other_label: bool
    estimate: str | None


class Explained(TypedDict):
    """The pair with the widest raw gap: what each control accounts for, and what is left."""

    higher: str
    lower: str
    raw: float
    left: float  # negative if it runs the other way
    parts: dict[str, float]


class AlikeColumn(TypedDict):
    """What stands beside one column's like-for-like gap."""

    name: str
    raw_gap: float
    raw_interval: list[float]
    unmatched: dict[str, int]  # by group, the rows with nobody of another to compare with
    unmatched_strata: list[str]  # the first few with one group alone
    explained: Explained | None
    strata: dict[str, Any] | None  # the columns of `by_stratum`


class AlikeRecord(TypedDict):
    """Beside it, every verdict and gap of the audit is like for like, or one of amounts."""

    within: str | None
    controls: list[str]
    raw_gap: float
    raw_interval: list[float]
    columns: list[AlikeColumn]
    vetoes: list[dict[str, Any]]  # each `AlikeVeto`, with its `max_gap` and `min_ratio`


class SettingsRecord(TypedDict):
    """The `Requirement`, with the labels that its rates count."""

    constraint: str
    max_gap: float | None
    confidence: float
    min_group_size: int
    judge_intersections: bool | None
    min_ratio: float | None
    blanks: str
    counted_label: str | None  # None with more than two classes
    counted_label_is_favourable: bool
    counted_label_is_assumed: NotRequired[bool]  # to be favourable, since nobody named one
    labels: list[str] | None  # None with two classes
    ordered: bool  # whether `labels` are grades, worst first
    cutoffs: NotRequired[bool]  # whether `labels` are numbers that were also judged at each cutoff


class AuditRecord(FindingRecord):
    """The whole file."""

    format_version: int
    basis: str
    summary: str
    rows_needed: RowsNeeded | None
    warnings: list[str]
    settings: SettingsRecord
    rows: int
    labeled_rows: int
    # How many of how many rows got the counted label, less any few that this total would reveal.
    selected_rows: NotRequired[list[int]]
    undecided_rows: int  # beside `rows`, those without a decision
    weighted: bool
    people: int | None  # None when nobody has two rows
    has_features: bool
    outcome_blanks: Randomness
    columns: list[ColumnRecord]
    vetoes: NotRequired[list[VetoRecord]]  # Releases 1 and 2 had none.
    follow_up: NotRequired[dict[str, int]]  # a `FollowUp`, if the verdict rests on its sample
    follow_up_rows: NotRequired[int | None]
    like_for_like: NotRequired[AlikeRecord]
    amounts: NotRequired[dict[str, Any]]  # their column's `name`, and whether gaps are `absolute`
    stages: NotRequired[list[dict[str, Any]]]  # each one, and last the whole; see `commands.stages`
    sections: dict[str, Any]
    provenance: dict[str, Any]


def current(stored: Any) -> AuditRecord:
    """A stored audit with all of today's keys. Its verdict stays the one that was given."""
    if "assumption" not in stored:
        columns = [each | {"assumption": None} for each in stored["columns"]]
        stored = {**stored, "assumption": None, "undecided_rows": 0, "columns": columns}
    if "labels" not in stored["settings"]:
        stored = {**stored, "settings": stored["settings"] | {"labels": None, "ordered": False}}
    if "basis" in stored:
        return cast(AuditRecord, stored)
    # Release 1 judged the known rows' gap alone.
    no_ratio = {"ratio": None, "ratio_interval": [0.0, 1.0]}
    rates = names_of(CONSTRAINTS[stored["settings"]["constraint"]].measures)

    def column(old: dict[str, Any]) -> dict[str, Any]:
        estimates = {"observed": {key: old[key] for key in GapRecord.__annotations__} | no_ratio}
        if old["assisted"]["interval"]:
            estimates["assisted"] = {"verdict": None, **old["assisted"], **no_ratio}
        judged = [group for group in old["groups"] if group["status"] == "judged"]
        return old | {
            **no_ratio,
            "basis": "observed",
            "estimates": estimates,
            "evidence_rows": sum(each[f"{rate}_rows"] or 0 for each in judged for rate in rates),
            "unasked_rows": 0,
            "unasked_selected": 0,
            "groups_to_check": None,
            "tipping_point": None,
        }

    added = {
        **no_ratio,
        "basis": "observed",
        "settings": stored["settings"] | {"min_ratio": None, "blanks": "group"},
        "weighted": False,
        "people": None,
        "has_features": any(each["proxies"] is not None for each in stored["columns"]),
        "columns": [column(each) for each in stored["columns"]],
    }
    return cast(AuditRecord, stored | added)
