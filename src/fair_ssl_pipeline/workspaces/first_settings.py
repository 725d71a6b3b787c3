"""The settings that `init` writes into a new workspace, as commented YAML for its user to edit."""

import re
import secrets
import sys
from dataclasses import asdict
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import yaml

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset
from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.data.splits import FOLDS
from fair_ssl_pipeline.lifecycle.config import SplitSettings
from fair_ssl_pipeline.workspaces.defaults import DEFAULTS

# A value in braces is a default, or was chosen for the table. One that is written out is where a
# new workspace departs from the defaults, which must stay as they are for the old ones.
_ANY_TABLE = """\
# Your changes to the defaults, which docs/pipelines.md of fair-ssl-pipeline lists.
register:
  name: {name}  # in the MLflow registry; no other workspace has it
"""
_OWN_TABLE = """
# The preferred model, then those that it is compared with.{more}
train: [{train}]

cgl:
  when_needed: true  # fill in blank groups only if one of those models needs it

selection:
  preferred: {preferred}
  explainable_only: {explainable}  # true: only a model that gives reasons may be selected
  objective: {objective}  # or accuracy, or balanced_accuracy; a cost_ratio replaces mcc
{goal}
split:
  # own: judge on a fifth of the rows. cross: on all, at six times the training.
  # time: on the latest fifth, by table.time.
  mode: {mode}

audit:
  judge_intersections: {joint}  # {on_intersections}

models:
  scorecard:
    tolerance: auto  # the loosest rule that is still likely to pass; or a gap such as 0.01
    intersections: ${{audit.judge_intersections}}
    objective: ${{selection.objective}}
    # monotone: {{income: 1, arrears: -1}}  # more may never cost (1), or never earn (-1), points
    # bins: {{income: [30000, 50000], purpose: [[car, home]]}}  # your own cuts, or values to join
    # reason_text: {{income: Income is too low}}  # your own wording or code for a reason
  fair_classifier:
    tolerance: auto
    intersections: ${{audit.judge_intersections}}
    objective: ${{selection.objective}}
"""
_GOAL = """\
  cost_ratio: {cost_ratio}  # a wrong favourable decision costs so many wrong unfavourable ones
  selection_rate: {selection_rate}  # the share of rows that get the favourable decision
  min_recall: {min_recall}  # the least share of favourable outcomes to select
  max_gini_loss: {max_gini_loss}  # the largest share of the Gini to give up for fairness
"""
ON_INTERSECTIONS = "they can veto a pass; true: held to the limit; false: only shown"
LARGE = 100_000  # rows, from which the comparison models would be most of a night's work
_HEADING = """\
# Your table. Edit this file, then `kedro run`. Keep text in double quotes.
# docs/settings.md of fair-ssl-pipeline explains every setting.
table:
"""
_COMMENTS = {
    "format_version": "",
    "path": "read afresh by every run; write / between folders, on Windows too",
    "sheet": "of a workbook, or the file in a zip",
    "encoding": "of a text file",
    "target": "the outcome; it may be blank",
    "positive": "earns the favourable decision: a loan, a job or, in screening, care",
    "negative": "every other outcome; any unlisted one is refused, or the first is taken if []",
    "classes": "in place of positive and negative: three or more outcomes to keep apart",
    "order": "the classes, worst first, if they have an order",
    "target_optional": "may the file lack the target, as when `fair-ssl suggest` gathers it?",
    "sensitive": "the groups to compare; they may be blank",
    "id": "copied to predictions, and keeps a row on its side of the split",
    "split_by": "rows that share this column's value, such as a customer, stay together",
    "features": "number, category, date, text or image",
    "drop": "columns to leave out without a warning, even if they are among the features",
    "allow": "columns that may decide, even if they record sex or give away the outcome",
    "weight": "the column that says how much each row counts",
    "probabilities": 'of groups, as in {"race": {"white": "p_white", "black": "p_black"}}',
    "bands": 'cuts of a numeric sensitive column, as in {"age": [40, 62]}',
    "incumbent": "the score in use today (higher is more favourable), or its decisions",
    "incumbent_cutoff": 'the least score that it approves, or its words, as in ["approved"]',
    "time": "each row's date, for `split.mode: time`",
    "text_model": "the encoder of text, at its revision",
    "image_model": "the encoder of images, at its revision",
    "unknown": 'values that mean "not known", as in {"status": ["pending"]}',
    "merge": 'values to join, as in {"sex": {"female": ["F", "woman"]}}',
    "declined": 'in a sensitive column, is "Prefer not to say" a "blank" or a "group"?',
    "codes": "categories that keep their digits, so that 250.1 and 250.10 differ",
    "typos": "numbers and dates in which a few mistyped cells are blanks, with a warning",
    "bounds": '"ends" keeps a cell such as <20, 90+ or inf at its end of the scale',
    "past_dates": "dates, such as those of birth, whose two-digit years never lie in the future",
    "decimal": '"." or ","; settles numbers such as 1,234',
    "day_first": "true or false; settles dates such as 01/02/2024",
    "constraint": "or another of demographic_parity, equal_opportunity, equalized_odds",
    "max_gap": "the largest gap between groups that counts as fair; null leaves it to min_ratio",
    "min_ratio": "the least that the lowest selection rate over the highest may be, such as 0.8",
}


def first_settings(
    folder: Path,
    description: TableDescription | None,
    table: pd.DataFrame | None,
    goal: Goal | None = None,
) -> tuple[str, list[str]]:
    """The text of conf/base/parameters.yml, and what it chose, in sentences."""
    stem = re.sub(r"[^a-z0-9]+", "-", folder.resolve().name.lower()).strip("-")[:40] or "model"
    name = f"fair-{stem}-{secrets.token_hex(3)}"
    text, said = _ANY_TABLE.format(name=name), [f"In MLflow, its model is called {name}."]
    if description is None:
        return text, said
    usual = yaml.safe_load((DEFAULTS / "base/parameters.yml").read_bytes())["train"]
    train, mode = _models(description, table, usual), _split_mode(description, table)
    if is_explainable := train[0] == "scorecard":
        said.append(
            "The model will be a scorecard: a table of points that gives reasons "
            "(selection.explainable_only)."
        )
    if description.embedded:
        chosen = "FairClassifier" if train[0] == "fair_classifier" else train[0]
        said.append(
            f"An embedding gives no reason that a person can read, so the model will be {chosen}, "
            "and no scorecard."
        )
    if len(train) == 1 and table is not None and len(table) >= LARGE:
        said.append(
            "The table is large, so no other model is trained to compare with. To see what one "
            "would gain, add it to `train` in conf/base/parameters.yml."
        )
    if mode == "cross":
        said.append(
            "A fifth of these rows is too little evidence, so every row will be judged, each by a "
            "model that did not train on it (split.mode: cross)."
        )
    left_out = [name for name in usual if name not in train]
    asked = {name: _flow(value) for name, value in asdict(goal or Goal()).items()}
    return text + _OWN_TABLE.format(
        more=f" You can add {', '.join(left_out)}." if left_out else "",
        train=", ".join(train),
        preferred=train[0],
        explainable=_flow(is_explainable),
        objective=Goal.objective,
        goal="" if description.classes else _GOAL.format(**asked),
        mode=mode,
        joint=_flow(Requirement.judge_intersections),
        on_intersections=ON_INTERSECTIONS,
    ), said


def _models(
    description: TableDescription, table: pd.DataFrame | None, usual: list[str]
) -> list[str]:
    """The models to train, the preferred one first. `usual` is the default of `train`."""
    if description.classes and description.constraint != "demographic_parity":
        return ["cgl_mfd", "cgl_fairhsic", "plain_network", "forest"]
    has_card = not (description.classes or description.embedded)
    ours = ["scorecard", "fair_classifier"] if has_card else ["fair_classifier"]
    if table is not None and len(table) >= LARGE:
        return ours[:1]
    # The papers' methods take neither weights nor probabilities.
    return ours if description.share_columns else list(dict.fromkeys(ours + usual))


def _split_mode(description: TableDescription, table: pd.DataFrame | None) -> str:
    if description.time:
        return "time"
    if table is not None and needs_cross_fitting(Dataset(table, description)):
        return "cross"
    return SplitSettings().mode


def needs_cross_fitting(rows: Dataset) -> bool:
    """Whether the margin of error on the test rows would be over half of the gap's limit."""
    table, usual = rows.description, Requirement(rows.description.constraint)
    z = NormalDist().inv_cdf((1 + usual.confidence) / 2)
    # A ratio of 0.8 is a gap of a fifth of the higher rate, which is about half of the rows.
    limit = min(table.max_gap or 1, (1 - (table.min_ratio or 0)) / 2)
    denominators: list[Any] = [np.ones(len(rows), bool)]
    if usual.needs_outcome:
        by_outcome = [rows.y == label for label in reversed(table.labels)]
        denominators = by_outcome if table.classes else by_outcome[: len(usual.gap_measures)]
    for name, column in rows.s.items():
        sizes = column.value_counts()
        judged = sizes.index[sizes >= usual.min_group_size]
        for among in denominators:
            known = column[among].value_counts().reindex(judged, fill_value=0)
            if name in table.probabilities and len(known) < 2:
                known = (rows.group_proba or {})[str(name)][among].sum()
            smallest = known.nsmallest(2).to_numpy(float) * rows.independent_share / FOLDS
            if len(smallest) < 2 or smallest.min() == 0:
                return True
            # A rate's variance is at most a quarter over its rows.
            if z * np.sqrt((0.25 / smallest).sum()) > limit / 2:
                return True
    return False


def table_yaml(description: TableDescription) -> str:
    """Return the commented parameters file that Kedro reads back as `description`."""
    lines = []
    for key, comment in _COMMENTS.items():
        value = getattr(description, key)
        if key.endswith("_model") and value is None:
            continue
        setting = f"  {key}:" if key == "features" else f"  {key}: {_flow(value)}"
        lines.append(f"{setting:<38}  # {comment}" if comment else setting)
        if key == "features":
            lines += [f"    {_quoted(name)}: {kind}" for name, kind in value.items()]
    return _HEADING + "\n".join(lines) + "\n"


def _flow(value: Any) -> str:
    """A value in YAML's flow style, on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_quoted(k)}: {_flow(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str):
        # OmegaConf would expand ${...} in a value, and reads backslashes before it in pairs.
        return _quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", value))
    return yaml.safe_dump(value).splitlines()[0]


def _quoted(text: str) -> str:
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
