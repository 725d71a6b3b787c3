"""The text and images that a model reads, and how well each gives the group away."""

from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.frequency import draw
from fair_ssl_pipeline.data.embedding.projection import vector_column
from fair_ssl_pipeline.report.section import Section, SectionInputs

MIN_MEMBERS = 20  # of a group, for its AUC to be within about 0.13
_MAX_ROWS, _FOLDS = 5_000, 5


def figures(inputs: SectionInputs) -> dict[str, Any]:
    if not (model := inputs.model) or not model.rows.projections:
        return {}
    rows, described, entries = model.rows, model.rows.description, []
    # A classifier would know a person again by the face, so each counts once.
    people = np.arange(len(rows)) if rows.clusters is None else rows.clusters
    rows = rows.take(np.unique(people, return_index=True)[1])
    for name, kind in described.embedded.items():
        scores = rows.projections[name](rows.table[vector_column(name)])
        reveals = {str(column): _group_auc(scores, groups) for column, groups in rows.s.items()}
        entries.append(
            {"column": name, "kind": kind, "encoder": described.encoders[kind], "auc": reveals}
        )
    return {"embeddings": entries}


def _group_auc(scores: np.ndarray, groups: pd.Series) -> float | None:
    """A logistic model's cross-validated AUC, as the mean over each group against the rest."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score
    from sklearn.preprocessing import scale

    at = draw(groups.notna().to_numpy() & ~np.isnan(scores[:, 0]), None, _MAX_ROWS)
    sizes = groups.iloc[at].value_counts()
    at = at[groups.iloc[at].isin(sizes.index[sizes >= MIN_MEMBERS])]
    if groups.iloc[at].nunique() < 2:
        return None
    X, codes = scale(scores[at]), pd.factorize(groups.iloc[at])[0]
    return cross_val_score(LogisticRegression(), X, codes, cv=_FOLDS, scoring="roc_auc_ovr").mean()


SECTION = Section("embeddings", {"embeddings": set()}, figures=figures)
