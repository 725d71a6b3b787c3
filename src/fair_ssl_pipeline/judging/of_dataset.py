"""A `Dataset` as the `Sample` that `judge` takes. `audit` does without it, and without pydantic."""

import numpy as np

from fair_ssl_pipeline.data.dataset import CHANCE, Dataset, outcome_codes
from fair_ssl_pipeline.judging.inputs import (
    checked_weights,
    read_clusters,
    read_columns,
    several_labels,
)
from fair_ssl_pipeline.sample import Codebook, LabelNames, Sample


def sample_of(rows: Dataset) -> Sample:
    """A table's rows. A label's code is its position in the description's `labels`."""
    names = Codebook(np.array(rows.description.labels, dtype=object)).names
    labels = LabelNames(counted=names[-1], is_favourable=True)
    if len(names) > 2:
        labels = several_labels(names, is_ordered=bool(rows.description.order))
    size, weight = len(rows), rows.weight
    return Sample(
        rows.X,
        outcome_codes(rows),
        read_columns(rows.s, rows.group_proba_to_audit or {}, size),
        n_classes=len(names),
        weight=np.ones(size) if weight is None else checked_weights(weight, size),
        fairness_weight=np.ones(size),
        clusters=read_clusters(rows.clusters, size),
        # An outcome may exist only where the rule in use approved, which X need not reveal.
        causes=[each for each in (rows.incumbent, rows.incumbent_approved) if each is not None],
        labels=labels,
        chance=rows.table[CHANCE].to_numpy() if CHANCE in rows.table else None,
    )
