"""Whether a challenger replaces the champion. Pure: evidence in, a decision and its reason out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.intervals import Gap
from fair_ssl_pipeline.core.metrics import MAX_GINI_LOSS, gini_loss, objective_name
from fair_ssl_pipeline.core.requirement import verdict_name, verdict_rank
from fair_ssl_pipeline.errors import listing
from fair_ssl_pipeline.hints import command
from fair_ssl_pipeline.lifecycle.config import GateSettings
from fair_ssl_pipeline.serving.model import Count, Score

MIN_DROP = 0.05  # of MCC; a large table would otherwise make any small decline "clear"
MIN_TO_TELL = 100  # held-out outcomes, from which a useful model should clearly beat guessing
# A rolling window, a few more blanks or a quiet month keep well over this share of each count.
MIN_SHARE = 2 / 3
MIN_COUNT = 30  # A smaller count was no evidence to begin with.


@dataclass(frozen=True)
class CandidateMetrics:
    """A model today: its score and gap on the validation rows, its verdict on the test rows."""

    version: str
    score: Score
    gap: Gap
    verdict: str
    group_aware: bool = False
    ratio: Gap | None = None  # when the requirement limits it
    off_goal: str = ""  # how it is not at the operating point that was asked for
    lacks_reasons: bool = False  # when only a model that gives them may be selected
    gini: float = math.nan  # on the rows of `score`; with three or more classes, the MCC
    # Its verdict on the rows that can judge both models, where those are not its report's.
    shared_verdict: str | None = None
    over_limit: str = ""  # how an inconclusive model's estimate lies beyond a limit
    barred: Sequence[str] = ()  # the columns that it reads, and that must not decide
    reversed: Sequence[str] = ()  # the features whose points it turns round
    below_incumbent: str = ""  # how it is clearly worse than the rule in use before any model

    @property
    def compared_verdict(self) -> str:
        """The verdict to hold against the other model's."""
        return self.shared_verdict or self.verdict


@dataclass(frozen=True)
class Champion:
    """The model in use. `today` is None when today's rows cannot judge it; `obstacle` says why."""

    version: str
    today: CandidateMetrics | None = None
    stored: Score | None = None  # its validation score when it was trained
    obstacle: str = ""
    doubt: str = ""  # how today's table looks broken beside the one that it was trained on
    on_later_rows: bool = False  # whether today's validation rows replace its own, as time passes
    dropped: Sequence[str] = ()  # its features that are gone, so that it counts as absent


@dataclass(frozen=True)
class GateDecision:
    """`waiting` means that the gate leaves the choice to a person."""

    outcome: Literal["promoted", "refused", "waiting"]
    reason: str


def decide(
    challenger: CandidateMetrics,
    champion: Champion | None,
    settings: GateSettings,
    *,
    objective: str = Goal.objective,
    rolled_back: bool = False,
    held_out: Score | None = None,
) -> GateDecision:
    """Apply the gate, and word the result for someone who was not watching.

    `held_out` is the challenger's score on all rows that it did not train on.
    """
    decision = _screen(challenger, champion, settings, objective, held_out)
    outcome, why = decision.outcome, decision.reason
    if outcome == "promoted" and (rolled_back or settings.promotion == "manual"):
        cause = "after a rollback" if rolled_back else "(register.promotion)"
        outcome, why = "waiting", f"it meets the gate ({why}), but promotion is manual {cause}"
    verb = "is promoted" if outcome == "promoted" else "is not promoted"
    reason = f"Version {challenger.version} {verb}: {why}."
    if outcome == "waiting":
        reason += f" To use it, run {command('fair-ssl promote', challenger.version)}."
    return GateDecision(outcome, reason)


def why_not_first(model: CandidateMetrics, held_out: Score | None) -> str:
    """Why a person must decide on a model that has no champion to be compared with, if so."""
    if held_out and may_be_guessing(held_out):
        return (
            f"it is not shown to beat guessing: its MCC is {held_out.mcc:.3f} on "
            f"{held_out.labeled_rows:,} held-out outcomes; check the target and the features"
        )
    return _reads_barred(model) or model.off_goal or model.over_limit or model.below_incumbent


def _reads_barred(model: CandidateMetrics) -> str:
    if not model.barred:
        return ""
    return (
        f"it reads {listing(model.barred)}, which must not decide; list that under table.drop, "
        "or else under table.allow, and run again"
    )


def _screen(
    challenger: CandidateMetrics,
    champion: Champion | None,
    settings: GateSettings,
    objective: str,
    held_out: Score | None,
) -> GateDecision:
    """Apply the checks that need no comparison, and then compare."""
    # Doubt about the data comes first: a broken export also breaks both audits.
    if champion and (doubt := _doubt_about_data(challenger, champion)):
        return GateDecision("waiting", doubt)
    if not settings.accepts(challenger.verdict):
        return GateDecision("refused", f"its audit's verdict is {why_unfit(challenger.verdict)}")
    if champion is None or champion.dropped:
        if why := why_not_first(challenger, held_out):
            return GateDecision("waiting", why)
        if champion is None:
            return GateDecision("promoted", "no other model is in use")
        gone = listing(champion.dropped)
        return GateDecision("promoted", f"version {champion.version} reads {gone}, now dropped")
    in_use = champion.today
    if challenger.barred:
        return GateDecision("waiting", _reads_barred(challenger))
    if fault := challenger.off_goal or challenger.over_limit:
        is_sound = (
            in_use and in_use.verdict != "fail" and not (in_use.off_goal or in_use.over_limit)
        )
        return GateDecision("refused" if is_sound else "waiting", fault)
    if in_use is None:
        return GateDecision(
            "waiting", f"it cannot be compared with the champion: {champion.obstacle}"
        )
    if in_use.verdict == "fail":
        return GateDecision("promoted", f"version {champion.version} now fails its audit")
    return _compare_verdicts(challenger, in_use) or _compare_scores(challenger, in_use, objective)


def _doubt_about_data(challenger: CandidateMetrics, champion: Champion) -> str:
    if champion.doubt:
        return f"{champion.doubt}; check the export"
    if not (champion.today and champion.stored):
        return ""
    then, now = champion.stored, champion.today.score
    if champion.on_later_rows:
        has_fallen = has_dropped_for_good(then, now, challenger.score)
    else:
        has_fallen = has_dropped(then, now)
    if not (has_fallen or is_uninformed(then, now, challenger.score)):
        return ""
    was = f"fell from {then.mcc:.3f} to" if then.labeled_rows else "is"
    return (
        f"the champion's validation MCC {was} {now.mcc:.3f}, so the labels may be corrupt and the "
        "comparison cannot be trusted; check the table"
    )


def _compare_verdicts(new: CandidateMetrics, old: CandidateMetrics) -> GateDecision | None:
    """What decides before accuracy does: the verdicts, and a champion that nobody could defend."""
    lead = verdict_rank(old.compared_verdict) - verdict_rank(new.compared_verdict)
    verdicts = (
        f"on the same rows its verdict is {verdict_name(new.compared_verdict)}, and version "
        f"{old.version}'s is {verdict_name(old.compared_verdict)}"
    )
    fault = ""
    if old.barred:
        fault = f"reads {listing(old.barred)}, which must not decide"
    elif old.reversed and not new.reversed:
        fault = f"gives points for {listing(old.reversed)} against the evidence"
    elif old.off_goal:
        fault = f"misses the goal, as {old.off_goal}"
    if lead < 0:
        if fault:
            return GateDecision("waiting", f"version {old.version} {fault}, but {verdicts}")
        return GateDecision("refused", verdicts)
    if fault:
        return GateDecision("promoted", f"version {old.version} {fault}")
    if not lead and not old.over_limit:
        return None
    if not lead:
        verdicts = f"version {old.version}'s estimate is beyond the limit, and its own is not"
    if (loss := gini_loss(new.gini, old.gini)) > MAX_GINI_LOSS:
        cost = f"{loss:.0%} of the champion's Gini ({new.gini:.2f} against {old.gini:.2f})"
        return GateDecision("waiting", f"{verdicts}, but it gives up {cost}")
    return GateDecision("promoted", verdicts)


def why_unfit(verdict: str) -> str:
    """A verdict that the gate does not accept, with its remedy, to follow "the verdict is"."""
    if verdict == "fail":
        return verdict
    said = f"{verdict}, and register.require_pass demands pass"
    if verdict == "inconclusive":
        return f"{said}. The report says what would settle it"
    return (
        f"{said}. The report names the assumption. If it is about the blanks and you can confirm "
        "it, state it in audit.blanks; to accept it, set register.require_pass to false"
    )


def _compare_scores(
    challenger: CandidateMetrics, champion: CandidateMetrics, objective: str
) -> GateDecision:
    new, old = challenger.score, champion.score
    if not new.labeled_rows:
        return GateDecision("waiting", "no validation row has an outcome to compare the models on")
    name, sign = objective_name(objective), -1 if objective == "cost" else 1
    scores = (
        f"on the same {new.labeled_rows:,} labeled held-out rows its {name} is "
        f"{sign * new.objective:.3f} against version {champion.version}'s "
        f"{sign * old.objective:.3f}"
    )
    if new.objective < old.objective:
        if champion.group_aware and not challenger.group_aware:
            return GateDecision(
                "waiting", f"{scores}, but only the champion decides with the group"
            )
        if champion.lacks_reasons and not challenger.lacks_reasons:
            return GateDecision("waiting", f"{scores}, but only the challenger gives reasons")
        return GateDecision("refused", scores)
    if challenger.gap.lower > champion.gap.value:
        return GateDecision(
            "refused",
            "its validation gap, {:.3f} ({:.3f} to {:.3f}), ".format(*challenger.gap)
            + f"is clearly above version {champion.version}'s {champion.gap.value:.3f}",
        )
    if challenger.ratio and champion.ratio and challenger.ratio.upper < champion.ratio.value:
        return GateDecision(
            "refused",
            "its validation ratio, {:.2f} ({:.2f} to {:.2f}), ".format(*challenger.ratio)
            + f"is clearly below version {champion.version}'s {champion.ratio.value:.2f}",
        )
    return GateDecision("promoted", f"{scores}, and its gap is not clearly worse")


def may_be_guessing(score: Score) -> bool:
    """Whether there are enough outcomes to tell, and the MCC is within two standard errors of 0."""
    return score.size >= MIN_TO_TELL and not score.mcc > 2 / math.sqrt(score.size)


def has_dropped(stored: Score, today: Score) -> bool:
    """Whether one model's MCC fell by more than the arrival of labels explains.

    MCC, unlike accuracy, falls on shuffled labels however rare a class is. Its variance on n rows
    is about 1/n, and today's rows include the earlier ones, so the change has 1/n₀ − 1/n₁. One
    standard error is always allowed, for tables that replace or correct some rows.
    """
    if not (stored.labeled_rows and today.labeled_rows):
        return False
    then, now = 1 / stored.size, 1 / today.size
    allowed = max(2 * math.sqrt(abs(then - now)), math.sqrt(now), MIN_DROP)
    return stored.mcc - today.mcc > allowed


def has_dropped_for_good(stored: Score, today: Score, challenger: Score) -> bool:
    """`has_dropped` on later rows. They are a new sample, and a model may simply have aged.

    So the drop counts only if training again does not make it up.
    """
    if not (stored.labeled_rows and today.labeled_rows):
        return False
    allowed = max(2 * math.sqrt(1 / stored.size + 1 / today.size), MIN_DROP)
    return stored.mcc - max(today.mcc, challenger.mcc) > allowed


def is_uninformed(stored: Score, today: Score, challenger: Score) -> bool:
    """Whether the labels look flipped or shuffled, though `stored` is too vague to show a drop.

    Flipped labels put the champion clearly below guessing. Shuffled ones bring it down, and leave
    the challenger nothing to learn: a poor champion alone must still give way to a good model.
    """
    if not today.labeled_rows:
        return False
    chance = max(2 / math.sqrt(today.size), MIN_DROP)
    if not stored.labeled_rows:
        return today.mcc < -chance
    fell = stored.mcc - today.mcc > chance
    return fell and (today.mcc < -chance or max(today.mcc, challenger.mcc) < chance)


def evidence_of(profile: dict[str, Any]) -> list[Count]:
    """All rows, and those that have the outcome, each sensitive column and each value of them."""
    counts = [("rows", profile["rows"])]
    for column in profile["columns"]:
        if column["role"] == "feature":
            continue
        name, tally = listing([column["name"]]), column["counts"]
        counts.append((f"rows where {name} is known", sum(tally[:-1])))
        for level, rows in zip(column["bands"]["levels"], tally, strict=False):
            counts.append((f"rows where {name} is {listing([level])}", rows))
    return counts


def shortfall(then: list[Count], today: list[Count]) -> str:
    """Name the first count that has clearly fallen, or return "" when none has."""
    now = dict(today)
    for what, before in then:
        left = now.get(what, 0)
        # Two standard errors, since a small group's count swings from export to export.
        if before >= MIN_COUNT and left < MIN_SHARE * before - 2 * math.sqrt(before):
            return f"the table has {left:,} {what}, and it had {before:,}"
    return ""


def high_water(then: list[Count], today: list[Count]) -> list[Count]:
    """The larger of each count, so that many small losses add up to a clear one."""
    before = dict(then)
    return [(what, max(rows, before.get(what, 0))) for what, rows in today]
