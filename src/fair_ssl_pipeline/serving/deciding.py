"""The columns that a model gives for each row: the decision, and what stands behind it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.operating import gives_reasons
from fair_ssl_pipeline.data.description import TableDescription

MAIN_COLUMNS = ("decision", "probability", "score")
_WON_TIE = 1e-12

# Calls a method of the estimator, by its name, on some rows.
Ask = Callable[[str, pd.DataFrame], Any]
# By name. Each frame that is built or joined costs a served row a tenth of its time.
Columns = dict[str, Any]


def yes_or_no(
    estimator: Any, ask: Ask, rows: pd.DataFrame, description: TableDescription
) -> Columns:
    """The favourable outcome's probability, and a score above 0 when it is the decision."""
    favoured = list(estimator.classes_).index(description.favourable)
    probabilities, margin = ask("proba_and_margin", rows)
    score = np.asarray(margin, float) * (1.0 if favoured else -1.0)
    if (tied := score == 0).any():  # Methods differ in which side a tie takes.
        score[tied] = _WON_TIE * (ask("predict", rows[tied]) == description.favourable)
    decision = np.where(score > 0, description.favourable, description.unfavourable)
    reasons = ask("reasons", rows).items() if gives_reasons(estimator) else ()
    decided = _main(decision, probabilities[:, favoured], score)
    return decided | {name: column.array for name, column in reasons}


def one_of_many(
    estimator: Any, ask: Ask, rows: pd.DataFrame, description: TableDescription
) -> Columns:
    """The decided class's probability and its lead over the next, then each class's probability."""
    known = pd.Index(estimator.classes_)
    if hasattr(estimator, "decide"):  # A fair rule compares shifted probabilities.
        decision, probabilities, lead = ask("decide", rows)
    else:
        decision, probabilities = ask("predict", rows), ask("predict_proba", rows)
        lead = np.diff(np.sort(probabilities)[:, -2:])[:, 0]
    won = probabilities[np.arange(len(rows)), known.get_indexer(decision)]
    each = pd.DataFrame(probabilities, rows.index, known, dtype=float)
    each = each.reindex(columns=description.labels, fill_value=0.0).add_prefix("probability_")
    return _main(decision, won, np.abs(lead)) | {name: own.array for name, own in each.items()}


def _main(decision: np.ndarray, probability: np.ndarray, score: np.ndarray) -> Columns:
    columns = pd.array(decision, dtype="str"), probability.astype(float), score.astype(float)
    return dict(zip(MAIN_COLUMNS, columns, strict=True))
