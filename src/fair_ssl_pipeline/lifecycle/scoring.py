"""A trained model's figures on a set of rows. Only observed outcomes and groups count."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from fair_ssl_pipeline.core import metrics
from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Finding, Requirement
from fair_ssl_pipeline.data.dataset import Dataset, outcome_codes
from fair_ssl_pipeline.lifecycle.evaluation import Evaluation
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.sample import UNKNOWN, encode_groups, intersect

# The forest that tries to recover the group learns from this many rows, and is scored on as many.
PROBE_ROWS = 5_000


def score_decisions(
    rows: Dataset, decisions: np.ndarray, requirement: Requirement
) -> dict[str, float]:
    """Every figure that needs only decisions. Each gap is that of the worst judged column."""
    return _of_decisions(Evaluation(rows, decisions, requirement))


def _of_decisions(shown: Evaluation) -> dict[str, float]:
    rows, columns = shown.rows, shown.judgement.weighted_counts
    figures = {name: objective(shown.counts) for name, objective in metrics.OBJECTIVES.items()}
    gaps = {
        "sad": metrics.sad,
        "deo_max": metrics.deo_max,
        "deo_mean": metrics.deo_mean,
        "equal_opportunity": lambda counts: (
            np.nan if rows.description.classes else metrics.gap(counts, "equal_opportunity")
        ),
    }
    for name, gap in gaps.items():
        is_withheld = shown.judgement.withholds(by_outcome=name != "sad")
        figures[name] = np.nan if is_withheld else float(np.fmax.reduce(list(map(gap, columns))))
    figures |= gap_and_ratio(shown.finding)
    return figures | {"dis_mcc": figures["mcc"] * metrics.discount(figures["sad"])}


def gap_and_ratio(found: Finding) -> dict[str, float]:
    """Each with its two limits, under the leaderboard's names."""
    return {
        name + end: value
        for name, figure in {"gap": found.gap, "ratio": found.ratio}.items()
        for end, value in zip(("", "_lower", "_upper"), figure, strict=True)
    }


def score(
    model: Trained,
    train: Dataset,
    shown: Evaluation,
    seed: int,
    goal: Goal | None = None,
) -> dict[str, float]:
    """Every figure of the leaderboard, from its evaluation. `train` teaches MCC_s's forest."""
    rows, figures = shown.rows, _of_decisions(shown)
    if goal and not rows.description.classes:
        figures |= _operating_point(shown.counts, goal)
    if len(labeled := rows.take(rows.labeled)):
        figures |= _of_probabilities(model.probabilities(labeled), labeled)
    mcc_s = group_recovery(model, train, rows, seed) if model.has_representation else 0.0
    return figures | {"mcc_s": mcc_s, "edis_mcc": figures["dis_mcc"] * metrics.discount(mcc_s)}


def _operating_point(counts: np.ndarray, goal: Goal) -> dict[str, float]:
    decided, favourable = counts.sum(axis=(0, 1)), metrics.confusion(counts)[1]
    return {
        "selection_rate": float(metrics.ratio(decided[1], decided.sum())),
        "recall": float(metrics.ratio(favourable[1], favourable.sum())),
        "cost": goal.cost(counts) if goal.objective == "cost" else np.nan,
    }


def _of_probabilities(probabilities: np.ndarray, labeled: Dataset) -> dict[str, float]:
    """With more than two classes, half the summed Brier score, and the mean AUC of each class."""
    truth, weight = np.eye(probabilities.shape[1])[outcome_codes(labeled)], labeled.weight
    if not labeled.description.classes:
        truth, probabilities = truth[:, 1:], probabilities[:, 1:]
    errors = ((probabilities - truth) ** 2).sum(axis=1) / min(truth.shape[1], 2)
    aucs = [
        roc_auc_score(y, probability, sample_weight=weight)
        for y, probability in zip(truth.T, probabilities.T, strict=True)
        if 0 < np.average(y, weights=weight) < 1
    ]
    auc = np.mean(aucs) if aucs else np.nan
    return {"brier": float(np.average(errors, weights=weight)), "auc": float(auc)}


def group_recovery(model: Trained, train: Dataset, rows: Dataset, seed: int) -> float:
    """MCC_s: how well a fresh forest tells the group from the model's representation."""
    taught, tested = (_with_group(each, seed) for each in (train, rows))
    if not len(tested):
        return np.nan
    forest = RandomForestClassifier(random_state=seed)
    forest.fit(model.embed(taught), intersect(taught.s))
    guessed = forest.predict(model.embed(tested))
    groups, codes = encode_groups(np.concatenate([intersect(tested.s), guessed]))
    truth, guess = np.split(codes, 2)
    return metrics.mcc(metrics.count(np.full(len(truth), UNKNOWN), truth, guess, 0, len(groups)))


def _with_group(rows: Dataset, seed: int) -> Dataset:
    known = np.flatnonzero(rows.grouped)
    return rows.take(np.random.default_rng(seed).permutation(known)[:PROBE_ROWS])
