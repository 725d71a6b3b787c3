"""Decision trees as plain arrays, which need no library to be stored or to score rows.

A tree's leaves are numbered from left to right. A row that goes right at a split cannot end in a
leaf of that split's left branch, and its own leaf is the first that no split rules out (Lucchese
et al., QuickScorer, 2015). So no tree is walked: one look-up for each column gives, as bits, the
leaves that its value leaves open in all the trees at once.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from joblib import cpu_count
from scipy.special import softmax
from threadpoolctl import threadpool_info

BLOCK = 512  # trees to a table, whose size grows with their square
BATCH_BYTES = 500_000  # of the open leaves, which every column reads again: they stay in the cache
# Of the boosting:
LEARNING_RATE = 0.25  # few, large steps, since each tree costs time at every decision
RIDGE = 5.0  # tempers those large steps in a leaf of few rows
# Four rounds that gain less than this in log loss would change next to no decision.
PATIENCE, MIN_GAIN = 4, 5e-4
BINNED_ROWS = 10_000  # place the bins' edges; 40 rows or more to a bin


class Nodes(NamedTuple):
    """One tree as libraries hold it, root first. A leaf has no `left` child above 0."""

    left: Any
    right: Any
    column: Any
    cut: Any  # a row goes left when its value is no higher
    value: np.ndarray  # (nodes, values)


@dataclass(frozen=True, eq=False)
class Trees:
    """A sum of trees of up to 64 leaves. These fields are a stored format."""

    splits: np.ndarray  # (4, splits): tree, column, the left branch's first leaf, and its leaves
    cuts: np.ndarray  # (splits,)
    leaves: np.ndarray  # (trees, leaves, values); trees of one value take the outputs in turn
    start: np.ndarray  # (outputs,) to which the trees add
    is_forest: bool  # whether the sums are probabilities, and not log odds or a quantity

    @classmethod
    def of(cls, trees: Iterable[Nodes], start: np.ndarray, is_forest: bool = False) -> Self:
        """Number each tree's leaves."""
        splits, cuts, values = [], [], []
        for at, tree in enumerate(trees):
            leaves, inner = _in_order(tree)
            splits += [(at, tree.column[node], first, count) for node, first, count in inner]
            cuts += [tree.cut[node] for node, _, _ in inner]
            values.append(tree.value[leaves])
        padded = np.zeros((len(values), max(map(len, values)), values[0].shape[1]))
        for own, value in zip(padded, values, strict=True):
            own[: len(value)] = value
        table = np.array(splits, dtype=np.int32).reshape(-1, 4).T
        return cls(table, np.array(cuts, dtype=float), padded, start, is_forest)

    @classmethod
    def of_scikit_learn(cls, model: Any) -> Self:
        """From a fitted random forest, or from histogram gradient boosting."""
        if hasattr(model, "estimators_"):
            trees, count = [each.tree_ for each in model.estimators_], len(model.estimators_)
            nodes = (
                Nodes(
                    t.children_left, t.children_right, t.feature, t.threshold, t.value[:, 0] / count
                )
                for t in trees
            )
            return cls.of(nodes, np.zeros(model.n_classes_), is_forest=True)
        tables = [tree.nodes for trees in model._predictors for tree in trees]
        nodes = (
            Nodes(t["left"], t["right"], t["feature_idx"], t["num_threshold"], t["value"][:, None])
            for t in tables
        )
        return cls.of(nodes, model._baseline_prediction[0])

    def predict(self, X: np.ndarray) -> np.ndarray:
        """(rows,) the sums of trees with one output."""
        return Lookup([self]).sums(X)[0, 0]


def _in_order(tree: Nodes) -> tuple[list[int], list[tuple[int, int, int]]]:
    """The leaves from left to right; and each split, with its left branch's first and count."""
    leaves: list[int] = []
    inner = []

    def visit(node: int) -> None:
        if tree.left[node] <= 0:
            leaves.append(node)
            return
        first = len(leaves)
        visit(tree.left[node])
        inner.append((node, first, len(leaves) - first))
        visit(tree.right[node])

    visit(0)
    return leaves, inner


class Lookup:
    """Scores rows by several `Trees` of one kind, in one pass over the columns."""

    def __init__(self, members: Sequence[Trees]) -> None:
        self.members = members
        self.ends = np.cumsum([len(each.leaves) for each in members])
        width, values = np.max([each.leaves.shape[1:] for each in members], axis=0)
        leaves = np.zeros((self.ends[-1], width, values))
        splits = []
        for each, end in zip(members, self.ends, strict=True):
            first = end - len(each.leaves)
            leaves[first:end, : each.leaves.shape[1]] = each.leaves
            splits.append(each.splits + np.array([[first], [0], [0], [0]]))
        self.leaves, self.firsts = leaves.reshape(-1, values), np.arange(len(leaves)) * width
        self.bits = np.min_scalar_type(2 ** int(width) - 1)
        joined, cuts = np.hstack(splits), np.concatenate([each.cuts for each in members])
        self.blocks = [
            _Block(joined, cuts, range(first, min(first + BLOCK, len(leaves))), self.bits)
            for first in range(0, len(leaves), BLOCK)
        ]

    def sums(self, X: np.ndarray) -> np.ndarray:
        """(members, outputs, rows)."""
        outputs = len(self.members[0].start)
        sums = np.empty((len(self.members), outputs, len(X)))
        size = max(BATCH_BYTES // (len(self.firsts) * self.bits.itemsize), 256)
        for at in range(0, len(X), size):
            rows = X[at : at + size]
            found = np.hstack([block.leaves(rows) for block in self.blocks])
            values = self.leaves.take(found + self.firsts, axis=0)
            for own, each, end in zip(sums, self.members, self.ends, strict=True):
                rounds = values[:, end - len(each.leaves) : end].reshape(len(rows), -1, outputs)
                own[:, at : at + size] = (np.einsum("irc->ic", rounds) + each.start).T
        return sums

    def proba(self, X: np.ndarray) -> np.ndarray:
        """(classes, rows): the mean of the members' probabilities."""
        sums = self.sums(X)
        if sums.shape[1] == 1:
            sums = np.concatenate([np.zeros_like(sums), sums], axis=1)
        return (sums if self.members[0].is_forest else softmax(sums, axis=1)).mean(axis=0)


class _Block:
    """For each column that some trees split on: its cuts, and the leaves open between them."""

    def __init__(self, splits: np.ndarray, cuts: np.ndarray, trees: range, bits: np.dtype) -> None:
        own = (splits[0] >= trees.start) & (splits[0] < trees.stop)
        (tree, column, first, count), cuts = splits[:, own], cuts[own]
        one = np.ones(1, dtype=bits)
        still_open = ~(((one << count.astype(bits)) - one) << first.astype(bits))
        self.all_open = np.full(len(trees), np.iinfo(bits).max, dtype=bits)
        self.columns = []
        for at in np.unique(column):
            here = np.flatnonzero(column == at)
            edges, passed = np.unique(cuts[here], return_inverse=True)
            table = np.tile(self.all_open, (len(edges) + 1, 1))
            np.bitwise_and.at(table, (passed + 1, tree[here] - trees.start), still_open[here])
            self.columns.append((int(at), edges, np.bitwise_and.accumulate(table)))

    def leaves(self, X: np.ndarray) -> np.ndarray:
        """(rows, trees) the number of each row's leaf."""
        found = np.tile(self.all_open, (len(X), 1))
        for at, edges, table in self.columns:
            if len(edges) > 1:
                found &= table.take(edges.searchsorted(X[:, at]), axis=0)
            elif len(rows := (X[:, at] > edges[0]).nonzero()[0]):  # A level, which few rows have.
                found[rows] &= table[1]
        return np.bitwise_count(~found & (found - 1))


def boost(
    X: np.ndarray,
    codes: np.ndarray,
    weight: np.ndarray | None,
    folds: list[tuple[np.ndarray, np.ndarray]],
    seed: int,
) -> Iterator[Trees]:
    """Fit trees on each fold's training positions, until its watched ones gain no more."""
    import lightgbm  # Scoring has no need of it.

    classes, rows = int(codes.max()) + 1, len(folds[0][0])
    settings = {
        "objective": "binary" if classes == 2 else "multiclass",
        "num_class": 1 if classes == 2 else classes,
        "learning_rate": LEARNING_RATE,
        "lambda_l2": RIDGE,
        # Bins and leaves grow with the rows, up to the usual defaults, to stay well filled.
        "max_bin": int(np.clip(rows // 150, 63, 255)),
        "num_leaves": int(np.clip(rows // 700, 8, 31)),
        "bin_construct_sample_cnt": BINNED_ROWS,
        "use_missing": False,
        # With these two, the trees are the same on any number of threads.
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": _threads(),
        "seed": seed,
        "verbosity": -1,
    }
    binned = lightgbm.Dataset(X, codes, weight=weight, params=settings)
    # Beyond two classes each round grows one tree for every class.
    rounds = 150 if classes == 2 else max(300 // classes, 10)
    for fold in folds:
        train, watch = (binned.subset(part.tolist()) for part in fold)
        stop = lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=MIN_GAIN)
        model = lightgbm.train(
            settings, train, rounds, [watch], callbacks=[stop], keep_training_booster=True
        )
        text = model.model_to_string(num_iteration=model.current_iteration())
        yield Trees.of(_read(text), np.zeros(model.num_model_per_iteration()))


def _threads() -> int:
    """LightGBM's own default knows nothing of a container's share of the cores."""
    limits = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
    return min([cpu_count(only_physical_cores=True), *limits])


def _read(model: str) -> Iterator[Nodes]:
    """The trees of LightGBM's text format, in which the child -1 is the first leaf."""
    for text in model.partition("end of trees")[0].split("\nTree=")[1:]:
        lines = (line.partition("=") for line in text.splitlines())
        fields: dict[str, Any] = {name: values.split() for name, _, values in lines}
        values, splits = np.array(fields["leaf_value"], dtype=float), len(fields["threshold"])
        left, right = (
            [at if at >= 0 else splits + ~at for at in map(int, fields[side])] + [0] * len(values)
            for side in ("left_child", "right_child")
        )
        columns, cuts = [*map(int, fields["split_feature"])], [*map(float, fields["threshold"])]
        yield Nodes(left, right, columns, cuts, np.append(np.zeros(splits), values)[:, None])
