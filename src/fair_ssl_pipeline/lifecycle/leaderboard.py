"""The leaderboard: every model's figures on the test rows."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import pandas as pd

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.core.text_table import text_table
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.lifecycle.evaluation import audited_rows, evaluate
from fair_ssl_pipeline.lifecycle.scoring import gap_and_ratio, score
from fair_ssl_pipeline.lifecycle.selection import Selection
from fair_ssl_pipeline.lifecycle.trained import Trained, reason_of
from fair_ssl_pipeline.report.terms import GAP_NAMES

_RATIO = ("ratio", "ratio_lower", "ratio_upper")
_FIRST = (
    *("mcc", "accuracy", "balanced_accuracy", "auc", "brier"),
    *("sad", "dis_mcc", "mcc_s", "edis_mcc", "deo_max", "deo_mean", "equal_opportunity"),
    *("gap", "gap_lower", "gap_upper", "validation_score", "validation_gap"),
)
_LATER = (*_RATIO, "selection_rate", "recall", "cost")
_VERDICT = ("verdict", "assumption")
COLUMNS = (
    *("model", "eligible", "selected", *_FIRST),
    *("group_aware", "stores_rows", "note", *_LATER, *_VERDICT),
)
FIGURES = (*_FIRST, *_LATER)
# For the terminal: each figure's heading, and how it is written.
_SHORT = {
    "mcc": ("MCC", "{:.3f}"),
    "accuracy": ("accuracy", "{:.1%}"),
    "gap": ("gap", "{:.1%}"),
    "ratio": ("ratio", "{:.2f}"),
}
# The same for each setting of the goal, with its words in the legend. Shown when it is set.
_ASKED = {
    "cost_ratio": ("cost", "cost", "{:.3f}", "Cost: of wrong decisions, a row; lower is better."),
    "selection_rate": ("selection_rate", "selected", "{:.1%}", "Selected: the share of all rows."),
    "min_recall": ("recall", "recall", "{:.1%}", "Recall: the share of favourable outcomes found."),
}
_LINE = 100


def leaderboard(
    models: Sequence[Trained],
    selection: Selection,
    train: Dataset,
    test: Dataset,
    requirement: Requirement,
    seed: int,
    goal: Goal | None = None,
    audited: Dataset | None = None,
) -> pd.DataFrame:
    """One row for each model: the selected one, then the eligible ones, then the rest.

    If the selected model's audit is on other rows, its gap, ratio and verdict are from those.
    """
    records = []
    for model in models:
        record: dict[str, Any] = {
            "model": model.name,
            "selected": selection.model is not None and model.name == selection.model.name,
            "group_aware": model.group_aware,
            "stores_rows": model.stores_rows,
            **selection.standings[model.name],
        }
        try:
            if not model.problem:
                shown = evaluate(model, test, requirement)
                record |= score(model, train, shown, seed, goal)
                if audited and record["selected"]:
                    shown = evaluate(model, audited_rows(audited), requirement)
                    record |= gap_and_ratio(shown.finding)
                record |= {name: getattr(shown.finding, name) for name in _VERDICT}
        except Exception as error:  # one model's fault must not cost the others their run
            record["note"] = f"failed to score: {reason_of(error)}"
        records.append(record)
    records.sort(key=lambda each: (-each["selected"], -each["eligible"], "mcc" not in each))
    return pd.DataFrame(records, columns=COLUMNS).astype(dict.fromkeys(FIGURES, float))


def _asked(goal: Goal | None) -> list[tuple[str, str, str, str]]:
    return [shown for name, shown in _ASKED.items() if getattr(goal, name, None) is not None]


def short_table(board: pd.DataFrame, goal: Goal | None = None) -> str:
    """The main figures, with the selected model starred and each note beside its model."""
    shown = _SHORT | {key: (heading, pattern) for key, heading, pattern, _ in _asked(goal)}
    records = board.to_dict("records")
    cells = [["model", *(heading for heading, _ in shown.values()), ""]]
    for row in records:
        figures = [
            "-" if pd.isna(row.get(key)) else pattern.format(row[key])
            for key, (_, pattern) in shown.items()
        ]
        cells.append([row["model"], *figures, row["note"].partition(";")[0]])
    lines = text_table(cells, ["<", ">10", *[">8"] * (len(shown) - 1), "<"])
    indent = " " * (board["model"].str.len().max() + 4)
    for at, row in enumerate(records, 1):
        if row["selected"]:
            lines[at] = "*" + lines[at][1:]
        if all(pd.isna(row.get(key)) for key in _SHORT):
            # A model with no figures has its whole note in their place.
            start = lines[at][: len(indent)]
            lines[at] = fill(row["note"], _LINE, initial_indent=start, subsequent_indent=indent)
    return "\n".join(lines)


def legend(requirement: Requirement, goal: Goal | None = None) -> str:
    """What the words of `short_table` mean."""
    return fill(
        "* is the selected model. MCC: how well decisions match outcomes, from 0 (guessing) to 1. "
        f"Gap: the widest difference in {GAP_NAMES[requirement.constraint]} between groups. "
        "Ratio: the lowest group's selection rate over the highest's."
        + "".join(f" {words}" for *_, words in _asked(goal)),
        _LINE,
    )
