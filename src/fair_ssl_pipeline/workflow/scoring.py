"""A trained model's figures on a set of rows. Only observed outcomes and groups count."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from fair_ssl_pipeline import metrics
from fair_ssl_pipeline.auditing.of_rows import judge_rows, judged_counts
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.sample import UNKNOWN, encode_groups, intersect
from fair_ssl_pipeline.workflow.trained import Trained

# The forest that tries to recover the group learns from this many rows, and is scored on as many.
PROBE_ROWS = 5_000


def outcome_codes(rows: Rows) -> np.ndarray:
    """1 for the favourable outcome, 0 for the other, `UNKNOWN` for a blank."""
    return np.where(rows.y.isna(), UNKNOWN, rows.y == rows.description.favourable)


def decision_codes(rows: Rows, decisions: np.ndarray) -> np.ndarray:
    """1 for the favourable decision and 0 for the other."""
    return (np.asarray(decisions) == rows.description.favourable).astype(int)


def count_rows(rows: Rows, decisions: np.ndarray) -> list[np.ndarray]:
    """`metrics.count` of decisions in the user's labels, for each sensitive column."""
    y, decided = outcome_codes(rows), decision_codes(rows, decisions)
    groupings = (encode_groups(rows.s[name]) for name in rows.s)
    return [metrics.count(s, y, decided, len(groups), 2, rows.weight) for groups, s in groupings]


def score_decisions(
    rows: Rows, decisions: np.ndarray, requirement: Requirement
) -> dict[str, float]:
    """Every figure that needs only decisions. Each gap is that of the worst judged column."""
    columns = judged_counts(rows, decisions, requirement)
    figures = {name: objective(columns[0]) for name, objective in metrics.OBJECTIVES.items()}
    gaps = {
        "sad": metrics.sad,
        "deo_max": metrics.deo_max,
        "deo_mean": metrics.deo_mean,
        "equal_opportunity": lambda counts: metrics.gap(counts, "equal_opportunity"),
    }
    for name, gap in gaps.items():
        figures[name] = float(np.fmax.reduce([gap(counts) for counts in columns]))
    found = judge_rows(rows, decisions, requirement)
    for name, figure in {"gap": found.gap, "ratio": found.ratio}.items():
        figures |= dict(zip((name, f"{name}_lower", f"{name}_upper"), figure, strict=True))
    return figures | {"dis_mcc": figures["mcc"] * metrics.discount(figures["sad"])}


def score(
    model: Trained, train: Rows, rows: Rows, requirement: Requirement, seed: int
) -> dict[str, float]:
    """Every figure of the leaderboard. `train` teaches the forest behind MCC_s."""
    figures = score_decisions(rows, model.decide(rows), requirement)
    labeled = rows.take(rows.labeled)
    if len(labeled):
        y, probability = outcome_codes(labeled), model.probability(labeled)
        figures["brier"] = float(np.average((probability - y) ** 2, weights=labeled.weight))
        figures["auc"] = np.nan
        if 0 < np.average(y, weights=labeled.weight) < 1:
            figures["auc"] = float(roc_auc_score(y, probability, sample_weight=labeled.weight))
    mcc_s = group_recovery(model, train, rows, seed) if model.has_representation else 0.0
    return figures | {"mcc_s": mcc_s, "edis_mcc": figures["dis_mcc"] * metrics.discount(mcc_s)}


def group_recovery(model: Trained, train: Rows, rows: Rows, seed: int) -> float:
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


def _with_group(rows: Rows, seed: int) -> Rows:
    known = np.flatnonzero(rows.grouped)
    return rows.take(np.random.default_rng(seed).permutation(known)[:PROBE_ROWS])
