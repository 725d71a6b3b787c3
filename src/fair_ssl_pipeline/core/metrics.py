"""counts[group, y, decision], and every rate and gap derived from it.

The group and y axes each end with one more slot, for blanks, which is where the code -1 points.
A rate with no rows behind it is NaN, never 0.
"""

import numpy as np

# Those of `measure.CONSTRAINTS` that a model can be fitted to.
TRAINABLE_CONSTRAINTS = ("demographic_parity", "equal_opportunity", "equalized_odds")
DISCOUNT = 30.0  # α of the FairSwiRL paper's Equation 10


def count(
    s: np.ndarray,
    y: np.ndarray,
    decision: np.ndarray,
    n_groups: int,
    n_classes: int,
    weight: np.ndarray | None = None,
) -> np.ndarray:
    """Count rows by their codes, into the shape (groups + 1, classes + 1, classes)."""
    shape = (n_groups + 1, n_classes + 1, n_classes)
    cells = np.ravel_multi_index((s, y, decision), shape, mode="wrap")
    return np.bincount(cells, weight, minlength=int(np.prod(shape))).reshape(shape)


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part / whole, and NaN where the whole is 0."""
    return part / np.where(whole > 0, whole, np.nan)


def spread(rates: np.ndarray) -> np.ndarray:
    """Largest minus smallest defined rate along the first axis; NaN with fewer than two."""
    defined = ~np.isnan(rates)
    largest = np.max(rates, axis=0, where=defined, initial=0.0)
    smallest = np.min(rates, axis=0, where=defined, initial=1.0)
    return np.where(defined.sum(axis=0) >= 2, largest - smallest, np.nan)


def confusion(counts: np.ndarray) -> np.ndarray:
    """(y, decision) counts of the labeled rows, whatever their group."""
    return counts[:, :-1].sum(axis=0).astype(float)


def accuracy(counts: np.ndarray) -> float:
    """Share of the labeled rows decided correctly."""
    table = confusion(counts)
    return float(ratio(table.trace(), table.sum()))


def balanced_accuracy(counts: np.ndarray) -> float:
    """Mean recall over the classes that occur."""
    table = confusion(counts)
    recall = ratio(table.diagonal(), table.sum(axis=1))
    return float(np.nanmean(recall)) if table.any() else np.nan


def mcc(counts: np.ndarray) -> float:
    """Matthews correlation: 0 for a constant decision, NaN with no labeled row."""
    table = confusion(counts)
    total, true, decided = table.sum(), table.sum(axis=1), table.sum(axis=0)
    scale = np.sqrt((total**2 - true @ true) * (total**2 - decided @ decided))
    if scale == 0:
        return 0.0 if total else np.nan
    return float((table.trace() * total - true @ decided) / scale)


OBJECTIVES = {"mcc": mcc, "accuracy": accuracy, "balanced_accuracy": balanced_accuracy}


def auc(scores: np.ndarray, good: np.ndarray, bad: np.ndarray) -> float:
    """How often a favourable outcome scores above an unfavourable one. A tie counts half.

    `good` and `bad` are each row's weight as either, so an outcome may be a probability.
    """
    ranks = np.unique(scores, return_inverse=True)[1]
    good, bad = np.bincount(ranks, good), np.bincount(ranks, bad)
    return float(ratio(good @ (bad.cumsum() - bad / 2), good.sum() * bad.sum()))


# A rule that gives up more of another's Gini is a different proposition, and a person must know.
MAX_GINI_LOSS = 1 / 3


def gini_loss(gini: float, other: float) -> float:
    """The share of the other rule's Gini (2 AUC - 1) that is given up; 0 if that has none."""
    return 1 - gini / other if other > 0 and not np.isnan(gini) else 0.0


def objective_name(objective: str) -> str:
    """One of `OBJECTIVES` as a sentence spells it."""
    return "MCC" if objective == "mcc" else objective.replace("_", " ")


def selection_rates(counts: np.ndarray) -> np.ndarray:
    """(groups, classes): how often a group receives each decision. Unlabeled rows count."""
    decided = counts[:-1].sum(axis=1)
    return ratio(decided, decided.sum(axis=1, keepdims=True))


def recalls(counts: np.ndarray) -> np.ndarray:
    """(groups, classes): the share of a group's rows of each class that is decided correctly."""
    known = counts[:-1, :-1]
    return ratio(known.diagonal(axis1=1, axis2=2), known.sum(axis=2))


def sad(counts: np.ndarray) -> float:
    """Largest minus smallest selection rate; with more than two classes, of the worst class."""
    return float(spread(selection_rates(counts)).max())


def deo_max(counts: np.ndarray) -> float:
    """Largest recall gap over the classes; NaN when any class's gap is undefined."""
    return float(spread(recalls(counts)).max())


def deo_mean(counts: np.ndarray) -> float:
    """Mean recall gap over the classes."""
    return float(spread(recalls(counts)).mean())


def gap(counts: np.ndarray, constraint: str, positive: int = 1) -> float:
    """The gap that one of `TRAINABLE_CONSTRAINTS` limits. `positive` is the favourable code."""
    if constraint == "equal_opportunity":
        return float(spread(recalls(counts))[positive])
    return {"demographic_parity": sad, "equalized_odds": deo_max}[constraint](counts)


def discount(amount: float) -> float:
    """The factor by which DisMCC and eDisMCC punish a SAD or an MCC_s of this size."""
    return float(np.exp(-DISCOUNT * abs(amount)))


def dis_mcc(counts: np.ndarray) -> float:
    """MCC, discounted exponentially by SAD."""
    return mcc(counts) * discount(sad(counts))


def edis_mcc(counts: np.ndarray, mcc_s: float = 0.0) -> float:
    """DisMCC, further discounted by how well the representation gives the group away."""
    return dis_mcc(counts) * discount(mcc_s)


def summary(counts: np.ndarray) -> dict[str, float]:
    """Every figure that needs only the counts, under its leaderboard name."""
    figures = (mcc, accuracy, balanced_accuracy, sad, dis_mcc, deo_max, deo_mean)
    return {figure.__name__: figure(counts) for figure in figures}
