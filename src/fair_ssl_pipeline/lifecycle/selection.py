"""Choose one model on the validation rows. Test rows never come here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.intervals import UNDEFINED, Gap
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset, count_all, decision_codes, outcome_codes
from fair_ssl_pipeline.judging.judge import judge
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.judging.operating_point import not_aimed_at
from fair_ssl_pipeline.lifecycle.config import SelectionSettings
from fair_ssl_pipeline.lifecycle.scoring import as_shown
from fair_ssl_pipeline.lifecycle.trained import Trained, reason_of
from fair_ssl_pipeline.sample import UNKNOWN

# So many training rows show whether a model is a constant, or far over the limit.
PROBE_ROWS = 10_000
# With fewer outcomes than this, a bootstrap interval is narrower than it should be.
MIN_PAIRED_LABELS = 30


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen model, if any is eligible, and how every model stood."""

    model: Trained | None
    reason: str
    fingerprint: str
    standings: dict[str, dict[str, Any]]  # by name: eligible, note and the validation figures
    basis: str = ""  # a digest of the fits and the settings that it chose among and by

    @property
    def passed_over(self) -> dict[str, str]:
        """Why each eligible model but the chosen one lost."""
        return {name: each.get("passed_over", "") for name, each in self.standings.items()}


@dataclass(frozen=True, eq=False)
class Candidate:
    """An eligible model's showing on the validation rows."""

    name: str
    decisions: np.ndarray  # as codes
    objective: float  # higher is better
    gap: Gap
    is_over: bool = False  # shown to break a limit in a way that `gap` alone does not tell

    def may_be_within(self, requirement: Requirement) -> bool:
        """Whether the gap is defined, and not shown to be over the limit."""
        is_over = self.is_over or requirement.verdict(self.gap) == "fail"
        return not (np.isnan(self.gap.value) or is_over)


def select(
    models: Sequence[Trained],
    train: Dataset,
    validation: Dataset,
    settings: SelectionSettings,
    requirement: Requirement,
) -> Selection:
    """Keep the preferred model unless another is shown to be better."""
    standings: dict[str, dict[str, Any]] = {}
    candidates, goal = [], settings.goal
    probe = train.take(slice(None, None, -(-len(train) // PROBE_ROWS)))
    for model in models:
        note, figures = model.problem, {}
        try:
            if not note:
                shown = _assess(model, validation, goal, requirement)
                figures = {
                    "validation_score": as_shown(goal, shown.objective),
                    "validation_gap": shown.gap.value,
                }
                decisions = model.decide(probe)
                if not (note := _objection(model, decisions, settings)):
                    candidates.append(_with_unlabeled_rows(shown, probe, decisions, requirement))
        except Exception as error:  # one model's fault must not cost the others their run
            note = f"failed to decide: {reason_of(error)}"
        standings[model.name] = {"eligible": not note, "note": note, **figures}
    y, design = outcome_codes(validation), (validation.weight, validation.clusters)
    name, reason = choose(candidates, y, settings, requirement, *design)
    for each in candidates:
        if each.name != name:
            standings[each.name]["passed_over"] = _why_passed_over(each, name, requirement)
    chosen = next((model for model in models if model.name == name), None)
    return Selection(chosen, reason, train.fingerprint, standings)


def _objection(model: Trained, decisions: np.ndarray, settings: SelectionSettings) -> str:
    """Why a trained model may not be selected; empty when it may."""
    if model.reference:
        return "a reference point"
    if len(set(decisions)) < 2:
        return "gives every row the same decision"
    if model.group_aware and not settings.allow_group_aware:
        return "decides with the group; see selection.allow_group_aware"
    if model.stores_rows and not settings.allow_stored_rows:
        return "stores training rows; see selection.allow_stored_rows"
    if ignored := not_aimed_at(model.estimator, settings.goal):
        return f"was not trained for selection.{ignored[0]}"
    # Last, so that this note marks the models which nothing else keeps out.
    if settings.explainable_only and not model.gives_reasons:
        return "gives no reasons; see selection.explainable_only"
    return ""


def _why_passed_over(loser: Candidate, winner: str | None, requirement: Requirement) -> str:
    if loser.is_over or requirement.verdict(loser.gap) == "fail":
        return "shown to be over the limit"
    if np.isnan(loser.gap.value):
        return "its gap cannot be measured on the validation rows"
    return f"not shown to be better than {winner}"


def _assess(model: Trained, rows: Dataset, goal: Goal, requirement: Requirement) -> Candidate:
    if not len(rows):
        return Candidate(model.name, np.zeros(0, int), np.nan, UNDEFINED)
    decisions = model.decide(rows)
    value = goal.value(count_all(rows, decisions))
    found = judge(sample_of(rows), decision_codes(rows, decisions), requirement).finding
    codes = decision_codes(rows, decisions)
    return Candidate(model.name, codes, value, found.gap, found.verdict == "fail")


def _with_unlabeled_rows(
    shown: Candidate, train: Dataset, decisions: np.ndarray, requirement: Requirement
) -> Candidate:
    """Let the unlabeled training rows show that a gap is over the limit, and nothing else.

    A hundred validation rows cannot expose even a wide gap, and parity needs no outcomes.
    Training rows flatter a fair model, so they never count in its favour.
    """
    unlabeled = train.y.isna().to_numpy()
    if not unlabeled.any():
        return shown
    sample = sample_of(train.take(unlabeled))
    found = judge(sample, decision_codes(train, decisions[unlabeled]), requirement).finding
    return replace(shown, gap=found.gap, is_over=True) if found.verdict == "fail" else shown


def choose(
    candidates: Sequence[Candidate],
    y: np.ndarray,
    settings: SelectionSettings,
    requirement: Requirement,
    weight: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
) -> tuple[str | None, str]:
    """Return the name of the model to select, and the reason."""
    if not candidates:
        return None, "No model is eligible. The leaderboard's notes say why."
    labels = int((y != UNKNOWN).sum())
    on = f"{metrics.objective_name(settings.goal.objective)} on {labels:,} labeled validation rows"
    ranked = sorted(candidates, key=lambda each: -np.nan_to_num(each.objective, nan=-np.inf))
    within = [each for each in ranked if each.may_be_within(requirement)]
    preferred = next((each for each in ranked if each.name == settings.preferred), None)

    if preferred is None:
        absent = f"The preferred model, {settings.preferred}, is not among the eligible ones"
        if within:
            best = within[0].name
            return best, f"{absent}. Of those not shown to be over the limit, {best} leads in {on}."
        best = min(ranked, key=lambda each: np.nan_to_num(each.gap.value, nan=np.inf)).name
        return best, f"{absent}, and none can be shown near the limit. {best} stands in for it."

    if settings.explainable_only and len(ranked) == 1:
        return preferred.name, (
            f"{preferred.name} is the only eligible model, as selection.explainable_only asks for "
            "one that gives reasons."
        )
    if labels < MIN_PAIRED_LABELS:
        return preferred.name, (
            f"{preferred.name} is the preferred model, and {labels} labeled validation rows are "
            "too few to show that another is better."
        )
    rivals = [each for each in within if each is not preferred]
    for rival in (each for each in rivals if each.objective > preferred.objective):
        # The rivals share the error, or enough of them would always include a lucky one.
        tail = (1 - requirement.confidence) / 2 / len(rivals)
        lower, upper = paired_interval(
            y, rival.decisions, preferred.decisions, settings.goal, tail, weight, clusters
        )
        if lower > 0:
            return rival.name, (
                f"{rival.name} beats the preferred model, {preferred.name}, by {lower:.3f} to "
                f"{upper:.3f} in {on}, and is not shown to be over the limit."
            )
    return preferred.name, (
        f"{preferred.name} is the preferred model, and no eligible model that may be within "
        f"the limit clearly beats it in {on}."
    )


# Compare two models' decisions on the same rows.


RESAMPLES = 2_000


def paired_interval(
    y: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    objective: Goal | str,
    tail: float,
    weight: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
) -> tuple[float, float]:
    """Bootstrap limits of how much better the first decisions are than the second.

    Resampling rows is drawing counts of (y, first, second), so the cost ignores their number.
    """
    goal, known = Goal(objective) if isinstance(objective, str) else objective, y != UNKNOWN
    codes = np.column_stack([y, first, second])[known].astype(int)
    kinds, kind = np.unique(codes, axis=0, return_inverse=True)
    design = (None if each is None else each[known] for each in (weight, clusters))
    draws, size = _resampled(kind, *design), max(2, kinds.max() + 1)

    def values(decided: np.ndarray) -> np.ndarray:
        # As `metrics.count` lays them out: no group but the blank one, and no blank y.
        counts = np.zeros((RESAMPLES, 1, size + 1, size))
        for truth, decision, drawn in zip(kinds[:, 0], decided, draws.T, strict=True):
            counts[:, 0, truth, decision] += drawn
        return np.array([goal.value(each) for each in counts])

    lower, upper = np.quantile(values(kinds[:, 1]) - values(kinds[:, 2]), [tail, 1 - tail])
    return float(lower), float(upper)


def _resampled(
    kind: np.ndarray, weight: np.ndarray | None, clusters: np.ndarray | None
) -> np.ndarray:
    """(resamples, kinds) totals. With weights or clusters, the normal limit of drawing people."""
    rng, size = np.random.default_rng(0), kind.max() + 1
    if weight is None and clusters is None:
        return rng.multinomial(len(kind), np.bincount(kind) / len(kind), RESAMPLES)
    person = (
        np.arange(len(kind)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    )
    totals = np.bincount(size * person + kind, weight, size * (person.max() + 1)).reshape(-1, size)
    centred = totals - totals.mean(axis=0)
    return rng.multivariate_normal(totals.sum(axis=0), centred.T @ centred, RESAMPLES).clip(0)
