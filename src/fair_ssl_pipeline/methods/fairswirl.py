"""FairSwiRL: fair semi-supervised classification with representation learning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from torch import Tensor, nn

from fair_ssl_pipeline.engine import plans
from fair_ssl_pipeline.engine.layers import MLP, Norm, cross_entropy, reverse_gradient
from fair_ssl_pipeline.engine.loop import train
from fair_ssl_pipeline.engine.reconstruction import ReconstructionError
from fair_ssl_pipeline.engine.stack import Stack
from fair_ssl_pipeline.errors import require_number
from fair_ssl_pipeline.methods.base import preset_settings
from fair_ssl_pipeline.methods.heads import HEADS, check_head, head_proba, make_head
from fair_ssl_pipeline.methods.neural.base import Batch, NeuralEstimator, Table, require_widths
from fair_ssl_pipeline.methods.privacy import stores_rows
from fair_ssl_pipeline.sample import Sample, one_hot

LOSS_WEIGHTS = ("w_rec", "w_cla", "w_fair", "w_teacher", "w_mean")

_ADVERSARY_PACE = 3.0  # The encoder fools an adversary that lags behind it, and keeps s in z.
_MULTIPLIER_PACE = 0.06  # the step size of the augmented Lagrangian's multipliers
_SHARE_SCALE = 2.0  # Brings class probabilities nearer to decisions, and to the scale of z.
_LABELED_PER_BATCH = 32  # added to each batch, which could otherwise hold no label
_MIN_BALANCED_GROUP = 30  # rows; an equal share of each batch would repeat a smaller group's
_NORM_BATCHES = 40  # from which the frozen batch norm takes its statistics
_MAX_LABELS_PER_CLASS = 2_500  # bounds the teachers' time
_TREES = 40  # of the forest among the teachers
_SHARPNESS = 8  # the power of the teachers' odds, which brings soft labels near to decisions
_SINKHORN_ROUNDS = 50


@dataclass(frozen=True)
class FairSwiRLSettings:
    """One full set of FairSwiRL's settings; the estimator's docstring explains them."""

    head: Any = "nn"
    encoder: tuple[int, ...] = (32,)
    z: int = 2
    classifier: tuple[int, ...] = ()
    adversary: tuple[int, ...] = (32,)
    w_rec: float = 5.0
    w_cla: float = 1.0
    w_fair: float = 30.0
    w_teacher: float = 10.0
    w_mean: float = 40.0
    learning_rate: float = 0.01
    dropout: float = 0.0
    batch_size: int = 128
    steps: int | None = 400
    epochs: int | None = None
    # The authors' recipe: inputs in [0, 1], dropout before every layer, batch norm after all but
    # the two softmax layers, a pass over the unlabeled rows and then one over the labeled, and one
    # constant learning rate.
    paper: bool = False


def _tuned(*values: object) -> FairSwiRLSettings:
    names = ("encoder", "z", "classifier", "adversary", "w_rec", "w_cla", "w_fair", "learning_rate")
    recipe = FairSwiRLSettings(
        w_teacher=0, w_mean=0, dropout=0.2, batch_size=64, steps=None, epochs=200, paper=True
    )
    return replace(recipe, head="rf", **dict(zip(names, values, strict=True)))  # type: ignore[arg-type]


# The tuned values are those of Yang et al. (2023), from github.com/ngshya/fairswirl.
PRESETS = {
    "default": FairSwiRLSettings(),
    "paper_synthetic": _tuned((13,), 9, (10, 9, 8), (8, 5), 96.93, 4.90, 2.96, 0.001),
    "paper_adult": _tuned((15, 14, 12), 9, (10, 10), (16, 10, 5), 67.57, 61.83, 38.85, 0.001),
    "paper_bank": _tuned((12, 8, 8), 7, (15, 7), (14,), 53.81, 58.53, 4.19, 0.01),
    "paper_card": _tuned((12,), 8, (13, 11, 4), (15,), 29.81, 77.38, 11.09, 0.001),
    "paper_compas": _tuned((11, 5, 5, 3), 2, (16, 13), (15, 12, 8), 73.18, 47.43, 42.00, 0.01),
}
PRESETS["paper"] = PRESETS["paper_adult"]


class FairSwiRLNetwork(nn.Module):
    """Encoder E, decoder D, classifier C and adversary F, for each member of a stack.

    The loss is Equations 4 to 9 of Yang et al. (2023).

    A batch holds `x`, one-hot `s`, one-hot `y` (zeros where unlabeled) and, unless no member has
    a teacher, the soft labels `teacher`. Its first `batch_size` rows stand for the whole table;
    any rows after them are labeled ones, added for the classifier.
    """

    def __init__(
        self,
        stack: Stack,
        settings: Sequence[FairSwiRLSettings],
        inputs: Sequence[int],
        rows: int,
        n_classes: int,
        n_groups: int,
    ) -> None:
        super().__init__()
        shape = settings[0]
        self.population = slice(shape.batch_size)
        mlp = partial(MLP, stack, dropout=shape.dropout, drops_output=shape.paper, rows=rows)
        norm: Norm = "learned" if shape.paper else None
        self.encoder = mlp(
            [inputs, *shape.encoder, shape.z], norm="learned", norm_output=norm or "unit"
        )
        # A decoder whose s could drop out would reward the encoder for keeping s in z.
        self.decoder = mlp(
            [shape.z + n_groups, *reversed(shape.encoder), inputs],
            norm=norm,
            norm_output=norm,
            spared=n_groups,
        )
        self.classifier = mlp([shape.z, *shape.classifier, n_classes], norm=norm)
        self.adversary = mlp(
            [shape.z, *shape.adversary, n_groups],
            norm=norm,
            rows=shape.batch_size,
            pace=1.0 if shape.paper else _ADVERSARY_PACE,
        )
        self.reconstruction = ReconstructionError(stack, inputs)
        self.weights = {
            name.removeprefix("w_"): stack.tensor([getattr(each, name) for each in settings])
            for name in LOSS_WEIGHTS
        }
        self.matches_means = any(each.w_mean for each in settings)
        self.multipliers = stack.tensor([np.zeros((shape.z + n_classes, n_groups))] * len(stack))

    def forward(self, batch: Batch) -> Batch:
        """Return each term of the loss and their weighted sum, all (members,)."""
        x, s, everyone = batch["x"], batch["s"], self.population
        z = self.encoder(x)
        z_and_s = torch.cat([z.mT, s.mT], dim=1).mT
        classes = self._classify(z, batch)
        # Equations 8 and 9: F descends its own loss, while E receives that gradient reversed.
        groups = self.adversary(reverse_gradient(z[:, everyone]))
        terms = {
            "rec": self.reconstruction(self.decoder, z_and_s, x),  # (4)
            "cla": cross_entropy(classes, batch["y"]),  # (5)
            "fair": cross_entropy(groups, s[:, everyone]),  # (6)
        }
        if "teacher" in batch:
            terms["teacher"] = cross_entropy(classes[:, everyone], batch["teacher"][:, everyone])
        if self.matches_means:
            shares = _SHARE_SCALE * (_SHARE_SCALE * classes.mT).softmax(1)
            matched = torch.cat([z.mT, shares], dim=1)
            terms["mean"] = self._mean_gap(matched[..., everyone], s[:, everyone])
        weighted = [self.weights[name] * term for name, term in terms.items()]
        return {"loss": torch.stack(weighted).sum(0), **terms}  # (7)

    def _classify(self, z: Tensor, batch: Batch) -> Tensor:
        """Class logits. Most of the paper's batches hold no label, and then nothing reads them."""
        # Looking into the batch would stall a GPU.
        if self.matches_means or "teacher" in batch or z.is_cuda or batch["y"].any():
            return self.classifier(z)
        self.classifier.skip()
        return torch.zeros_like(batch["y"])

    def _mean_gap(self, values: Tensor, s: Tensor) -> Tensor:
        """The variance between groups of (members, k, rows) values, as an augmented Lagrangian.

        The multipliers grow for as long as the groups' means differ, so the difference goes to
        zero on any table, with no weight to tune.
        """
        sizes = s.sum(1, keepdim=True)
        gaps = values @ (s / sizes.clamp_min(1) - 1 / s.shape[1])  # (members, k, groups)
        self.multipliers.add_(gaps.detach(), alpha=_MULTIPLIER_PACE)
        return ((gaps + self.multipliers) * gaps * sizes).sum((1, 2)) / s.shape[1]


class FairSwiRL(NeuralEstimator):
    """Learn an embedding that predicts y and hides s, then classify on it (Yang et al., 2023).

    It needs few outcomes but every row's group, and aims at demographic parity, for any number
    of classes and groups. A setting left at None comes from the preset.

    Parameters
    ----------
    preset : str
        "default"; or the authors' recipe with their settings for Adult, "paper", or for another
        set: "paper_synthetic", "paper_bank", "paper_card", "paper_compas".
    head : {"rf", "knn", "lr", "svc", "nn"} or classifier
        What decides. "nn", the default, is the network's own classifier. The others are trained
        on the labeled rows' embeddings; the authors' presets use "rf".
    group_aware : bool
        Whether s is also an input of the encoder, as in the paper's runs.
    use_unlabeled : bool
        False trains on the labeled rows alone, as a reference point.
    encoder, classifier, adversary : sequence of int
        Hidden widths. The decoder mirrors the encoder.
    z : int
        Width of the embedding.
    w_rec, w_cla, w_fair : float
        Weights of reconstruction, classification and the adversary (Equation 7).
    w_teacher, w_mean : float
        Weights of our two further terms: fair soft labels, and equal group means of z.
    steps, epochs : int
        The length of training, as either; `steps` wins.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, s = rng.normal(size=(500, 3)), rng.choice(["f", "m"], 500)
    >>> y = np.where(np.arange(500) < 50, X[:, 0] > 0, np.nan)
    >>> FairSwiRL(steps=50, random_state=0).fit(X, y, sensitive_features=s).transform(X).shape
    (500, 2)
    """

    _member_settings: ClassVar = ("random_state", "learning_rate", "head", *LOSS_WEIGHTS)
    __metadata_request__transform: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        preset: str = "default",
        *,
        head: Any = None,
        group_aware: bool = False,
        use_unlabeled: bool = True,
        encoder: Sequence[int] | None = None,
        z: int | None = None,
        classifier: Sequence[int] | None = None,
        adversary: Sequence[int] | None = None,
        w_rec: float | None = None,
        w_cla: float | None = None,
        w_fair: float | None = None,
        w_teacher: float | None = None,
        w_mean: float | None = None,
        learning_rate: float | None = None,
        dropout: float | None = None,
        batch_size: int | None = None,
        steps: int | None = None,
        epochs: int | None = None,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.preset = preset
        self.head = head
        self.group_aware = group_aware
        self.use_unlabeled = use_unlabeled
        self.encoder = encoder
        self.z = z
        self.classifier = classifier
        self.adversary = adversary
        self.w_rec = w_rec
        self.w_cla = w_cla
        self.w_fair = w_fair
        self.w_teacher = w_teacher
        self.w_mean = w_mean
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.batch_size = batch_size
        self.steps = steps
        self.epochs = epochs
        self.device = device
        self.random_state = random_state

    def transform(self, X: Any, sensitive_features: Any = None) -> np.ndarray:
        """Return the fair embedding, (rows, z)."""
        features = self._features(*self._inputs(X, sensitive_features))
        return self.embedding_(features)

    def fit_transform(self, X: Any, y: Any, sensitive_features: Any = None) -> np.ndarray:
        """Fit, and return the embedding of the same rows."""
        return self.fit(X, y, sensitive_features).transform(X, sensitive_features)

    @property
    def _settings(self) -> FairSwiRLSettings:
        settings = preset_settings(self, PRESETS)
        # The preset's count of steps would win over the user's epochs.
        return replace(settings, steps=self.steps) if self.epochs else settings

    @property
    def _revision(self) -> int:
        """Rises when the same settings come to mean another fit. Sweeps store it with a result."""
        return int(self._settings.paper)

    @property
    def _scaling(self) -> str:  # type: ignore[override]
        return "minmax" if self._settings.paper else "quantile"

    def _check_settings(self) -> None:
        super()._check_settings()
        settings = self._settings
        check_head("head", settings.head, (*HEADS, "nn"))
        for name in ("encoder", "classifier", "adversary"):
            require_widths(name, getattr(settings, name))
        for name in (*LOSS_WEIGHTS, "learning_rate"):
            require_number(name, getattr(settings, name))
        require_number("dropout", settings.dropout, 0, 0.9)
        for name, least in {"z": 1, "batch_size": 2, "steps": 1, "epochs": 1}.items():
            if getattr(settings, name) is not None:
                require_number(name, getattr(settings, name), least, whole=True)

    def _passes(self, sample: Sample) -> list[np.ndarray]:
        """The rows of an epoch: the unlabeled ones, then the labeled."""
        masks = [~sample.labeled & bool(self.use_unlabeled), sample.labeled]
        return [np.flatnonzero(mask) for mask in masks if mask.any()]

    def _steps(self, sample: Sample) -> int:
        settings = self._settings
        epoch = sum(ceil(len(rows) / settings.batch_size) for rows in self._passes(sample))
        return settings.steps or epoch * (settings.epochs or 1)

    def _plan(self, sample: Sample, cells: np.ndarray, rng: np.random.Generator) -> plans.Plan:
        batch = self._settings.batch_size
        if self._settings.paper:
            passes = self._passes(sample)
            return plans.alternating(
                [plans.shuffled(rows, batch, rng) for rows in passes],
                [ceil(len(rows) / batch) for rows in passes],
            )
        labeled = plans.shuffled(np.flatnonzero(sample.labeled), _LABELED_PER_BATCH, rng)
        return plans.joined([plans.balanced(cells, batch, rng), labeled])

    def _columns(self, sample: Sample, cells: np.ndarray, has_teacher: bool) -> Table:
        y = one_hot(sample.y, sample.n_classes)
        if not self._settings.paper:
            y = y / y.sum(axis=0)  # Every class weighs the same.
        x = self._features(sample.X, sample.s)
        columns = {"x": x, "y": y, "s": one_hot(sample.s, sample.n_groups)}
        if has_teacher:  # Weighted to undo the balancing of the batches.
            weight = 1 if self._settings.paper else np.bincount(cells)[cells, None]
            columns["teacher"] = fair_soft_labels(sample, self.seed_) * weight
        return columns

    @classmethod
    def _train(cls, estimators: Sequence[Self], samples: Sequence[Sample]) -> None:
        first, stack = estimators[0], cls._stack(estimators)
        settings = [estimator._settings for estimator in estimators]
        paper, has_teacher = settings[0].paper, any(each.w_teacher for each in settings)
        if not first.use_unlabeled:
            samples = [sample.take(sample.labeled) for sample in samples]
        data, batches = [], []
        for estimator, sample, rng in zip(estimators, samples, stack.generators(), strict=True):
            cells = _balancing_cells(sample.s)
            data.append(estimator._columns(sample, cells, has_teacher))
            batches.append(estimator._plan(sample, cells, rng))
        network = FairSwiRLNetwork(
            stack,
            settings,
            inputs=[columns["x"].shape[1] for columns in data],
            rows=settings[0].batch_size + (0 if paper else _LABELED_PER_BATCH),
            n_classes=samples[0].n_classes,
            n_groups=samples[0].n_groups,
        )
        history = train(
            stack,
            network,
            data,
            batches,
            steps=first._steps(samples[0]),
            learning_rates=[each.learning_rate for each in settings],
            beta1=0.9 if paper else 0.5,
            cosine=not paper,
            name="FairSwiRL",
        )
        for member, (estimator, sample) in enumerate(zip(estimators, samples, strict=True)):
            estimator._keep_history(history, member)
            x = data[member]["x"]
            estimator._freeze(network, member, x[batches[member](_NORM_BATCHES).ravel()])
            estimator._fit_head(x[sample.labeled], sample.y[sample.labeled])

    def _freeze(self, network: FairSwiRLNetwork, member: int, typical: np.ndarray) -> None:
        """Keep the encoder and the classifier; batch norm is set from `typical` training rows."""
        self.embedding_ = self._require_finite(network.encoder.freeze(member, typical))
        self.classifier_ = network.classifier.freeze(member, self.embedding_(typical))

    def _fit_head(self, x: np.ndarray, y: np.ndarray) -> None:
        head, self.head_ = self._settings.head, None
        if str(head).lower() != "nn":
            self.head_ = make_head(head, self.seed_, len(y), self.outcome_)
            self.head_.fit(self.embedding_(x), y)
        self.stores_rows_ = stores_rows(self.head_)

    def _proba(self, X: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        z = self.embedding_(self._features(X, s))
        if self.head_ is None:
            return softmax(self.classifier_(z), axis=1)
        return head_proba(self.head_, z, len(self.classes_))


def _balancing_cells(s: np.ndarray) -> np.ndarray:
    """Each group gets an equal share of a batch, so that the adversary sees a small one too.

    A group of a handful of rows is drawn with the largest, or it would fill half of every batch.
    """
    sizes = np.bincount(s)
    return np.where(sizes[s] >= _MIN_BALANCED_GROUP, s, sizes.argmax())


def fair_soft_labels(sample: Sample, seed: int) -> np.ndarray:
    """Return (rows, classes) targets that give every group the same share of each class.

    They are our addition to the paper. A network fitted to 100 labels memorises them; one that also
    imitates two steadier models does not.
    """
    rng = np.random.default_rng(seed)
    rows = np.concatenate(
        [
            rng.permutation(np.flatnonzero(sample.y == code))[:_MAX_LABELS_PER_CLASS]
            for code in range(sample.n_classes)
        ]
    )
    X, y = sample.X[rows], sample.y[rows]
    proba = LogisticRegression(max_iter=500).fit(X, y).predict_proba(sample.X)
    proba = proba + _forest_proba(X, y, sample.X, seed)
    # Against the class's mean probability, so that a rare class is chosen somewhere.
    odds = (proba / proba.mean(axis=0)) ** _SHARPNESS
    return equalise_shares(odds, sample.s, sample.n_groups)


def _forest_proba(X: np.ndarray, y: np.ndarray, new: np.ndarray, seed: int) -> np.ndarray:
    """What scikit-learn's random forest gives. On 100 rows, its checks are most of its time."""
    seeds = np.random.RandomState(seed).randint(np.iinfo(np.int32).max, size=_TREES)
    X, new = (np.ascontiguousarray(each, dtype=np.float32) for each in (X, new))
    proba, state = np.zeros((len(new), len(np.unique(y)))), np.random.RandomState()
    tree = DecisionTreeClassifier(max_features="sqrt", random_state=state)
    with config_context(skip_parameter_validation=True, assume_finite=True):
        for own in seeds:
            state.seed(own)
            drawn = np.bincount(state.randint(0, len(y), len(y), dtype=np.int32), minlength=len(y))
            state.seed(own)
            proba += tree.fit(X, y, drawn, check_input=False).tree_.predict(new)
    return proba / _TREES


def equalise_shares(odds: np.ndarray, s: np.ndarray, n_groups: int) -> np.ndarray:
    """Scale each group's class odds until its mean probabilities are everyone's (Sinkhorn)."""
    # Classes first, so that each operation runs along the rows.
    proba = np.ascontiguousarray((odds / odds.sum(axis=1, keepdims=True)).T) + 1e-12
    members = one_hot(s, n_groups).astype(float)
    wanted = np.outer(proba.mean(axis=1), members.sum(axis=0))
    for _ in range(_SINKHORN_ROUNDS):
        proba *= (wanted / (proba @ members + 1e-12)).take(s, axis=1)
        proba /= proba.sum(axis=0)
    return proba.T
