"""Choose one model on the validation rows. Test rows never come here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.intervals import Gap
from fair_ssl_pipeline.core.requirement import Requirement, verdict_rank
from fair_ssl_pipeline.data.dataset import Dataset, decision_codes, outcome_codes
from fair_ssl_pipeline.errors import DataWarning
from fair_ssl_pipeline.judging.operating_point import not_aimed_at
from fair_ssl_pipeline.lifecycle.config import SelectionSettings
from fair_ssl_pipeline.lifecycle.evaluation import Evaluation, evaluate
from fair_ssl_pipeline.lifecycle.trained import Trained, reason_of
from fair_ssl_pipeline.sample import UNKNOWN

# So many training rows show whether a model is a constant, or far over the limit.
PROBE_ROWS = 10_000
# With fewer outcomes than this, a bootstrap interval is narrower than it should be.
MIN_PAIRED_LABELS = 30
RESAMPLES = 2_000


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
class ValidationResult:
    """What the validation rows show of an eligible model."""

    name: str
    decisions: np.ndarray  # as codes
    objective: float  # higher is better
    gap: Gap
    verdict: str
    assumption: str | None = None

    @property
    def may_be_within(self) -> bool:
        """Whether the gap is defined, and no limit is shown to be broken."""
        return self.verdict != "fail" and not np.isnan(self.gap.value)


def fit_past_vetoes(
    fit: Callable[[Any], Trained],
    estimator: Any,
    validation: Dataset | None,
    requirement: Requirement,
) -> Trained:
    """Fit; then again with the intersections constrained, if they veto the validation rows' pass.

    That costs accuracy, so it waits for a veto, and only under `intersections=None`.
    """
    first = fit(estimator)
    is_open = getattr(estimator, "intersections", False) is None
    if first.problem or not is_open or validation is None or validation.s.shape[1] < 2:
        return first
    vetoes = evaluate(first, validation, requirement).judgement.vetoes
    crossed = [veto.column for veto in vetoes if veto.kind == "intersection"]
    if not crossed or (second := fit(clone(estimator).set_params(intersections=True))).problem:
        return first
    why = DataWarning(
        "On the validation rows, a first fit left a wide gap by {column}. It was fitted again, "
        "with the intersections constrained too.",
        code="intersections_constrained",
        column=crossed[0],
    )
    # Its settings stay the user's, by which a later run tells whether it is stale.
    warned, seconds = [str(why), *second.warnings], first.seconds + second.seconds
    return replace(second, settings=first.settings, warnings=warned, seconds=seconds)


def select(
    models: Sequence[Trained],
    train: Dataset,
    validation: Dataset,
    settings: SelectionSettings,
    requirement: Requirement,
) -> Selection:
    """Keep the preferred model unless another is shown to be better."""
    standings: dict[str, dict[str, Any]] = {}
    results, goal = [], settings.goal
    probe = train.take(slice(None, None, -(-len(train) // PROBE_ROWS)))
    for model in models:
        note, figures = model.problem, {}
        try:
            if not note:
                shown = evaluate(model, validation, requirement, goal)
                figures = {
                    "validation_score": shown.shown_objective,
                    "validation_gap": shown.finding.gap.value,
                }
                decisions = model.decide(probe)
                if not (note := _objection(model, decisions, settings)):
                    results.append(_result(model.name, shown, probe, decisions))
        except Exception as error:  # one model's fault must not cost the others their run
            note = f"failed to decide: {reason_of(error)}"
        standings[model.name] = {"eligible": not note, "note": note, **figures}
    y, design = outcome_codes(validation), (validation.weight, validation.clusters)
    name, reason = choose(results, y, settings, requirement, *design)
    for each in results:
        if each.name != name:
            standings[each.name]["passed_over"] = _why_passed_over(each, name)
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


def _why_passed_over(loser: ValidationResult, winner: str | None) -> str:
    if loser.verdict == "fail":
        condition = ", on an assumption about the blanks" if loser.assumption else ""
        return f"shown to be over the limit{condition}"
    if np.isnan(loser.gap.value):
        return "its gap cannot be measured on the validation rows"
    return f"not shown to be better than {winner}"


def _result(
    name: str, shown: Evaluation, train: Dataset, decisions: np.ndarray
) -> ValidationResult:
    """Let the unlabeled training rows show that a gap is over the limit, and nothing else.

    A hundred validation rows cannot expose even a wide gap, and parity needs no outcomes.
    Training rows flatter a fair model, so they never count in its favour.
    """
    blank = ~train.labeled
    unlabeled = Evaluation(train.take(blank), decisions[blank], shown.requirement).finding
    found = shown.finding
    if unlabeled.verdict == "fail":
        found = max(unlabeled, found, key=lambda each: verdict_rank(each.verdict, each.assumption))
    codes = decision_codes(shown.rows, shown.decisions)
    return ValidationResult(
        name, codes, shown.score.objective, found.gap, found.verdict, found.assumption
    )


def choose(
    results: Sequence[ValidationResult],
    y: np.ndarray,
    settings: SelectionSettings,
    requirement: Requirement,
    weight: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
) -> tuple[str | None, str]:
    """Return the name of the model to select, and the reason."""
    if not results:
        return None, "No model is eligible. The leaderboard's notes say why."
    labels = int((y != UNKNOWN).sum())
    on = f"{metrics.objective_name(settings.goal.objective)} on {labels:,} labeled validation rows"
    ranked = sorted(results, key=lambda each: -np.nan_to_num(each.objective, nan=-np.inf))
    within = [each for each in ranked if each.may_be_within]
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


def paired_interval(
    y: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    goal: Goal,
    tail: float,
    weight: np.ndarray | None = None,
    clusters: np.ndarray | None = None,
) -> tuple[float, float]:
    """Bootstrap limits of how much better the first decisions are than the second.

    Resampling rows is drawing counts of (y, first, second), so the cost ignores their number.
    """
    known = y != UNKNOWN
    codes = np.column_stack([y, first, second])[known].astype(int)
    cells, cell = np.unique(codes, axis=0, return_inverse=True)
    design = (None if each is None else each[known] for each in (weight, clusters))
    draws, size = _resampled(cell, *design), max(2, cells.max() + 1)

    def values(decided: np.ndarray) -> np.ndarray:
        # As `metrics.count` lays them out: no group but the blank one, and no blank y.
        counts = np.zeros((RESAMPLES, 1, size + 1, size))
        for truth, decision, drawn in zip(cells[:, 0], decided, draws.T, strict=True):
            counts[:, 0, truth, decision] += drawn
        return np.array([goal.value(each) for each in counts])

    lower, upper = np.quantile(values(cells[:, 1]) - values(cells[:, 2]), [tail, 1 - tail])
    return float(lower), float(upper)


def _resampled(
    cell: np.ndarray, weight: np.ndarray | None, clusters: np.ndarray | None
) -> np.ndarray:
    """(resamples, cells) totals. With weights or clusters, the normal limit of drawing people."""
    rng, size = np.random.default_rng(0), cell.max() + 1
    if weight is None and clusters is None:
        return rng.multinomial(len(cell), np.bincount(cell) / len(cell), RESAMPLES)
    person = (
        np.arange(len(cell)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    )
    totals = np.bincount(size * person + cell, weight, size * (person.max() + 1)).reshape(-1, size)
    centred = totals - totals.mean(axis=0)
    return rng.multivariate_normal(totals.sum(axis=0), centred.T @ centred, RESAMPLES).clip(0)
