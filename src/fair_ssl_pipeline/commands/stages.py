"""Judge each stage among those who passed the one before, and then the whole process."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.commands.judged_file import JudgedFile, Stage, judge_file
from fair_ssl_pipeline.core.requirement import verdict_rank
from fair_ssl_pipeline.data.description import SIDES
from fair_ssl_pipeline.data.reader.raw_table import RawTable
from fair_ssl_pipeline.data.spellings import column_key

_OF_A_GROUP = ("group", "status", "rows", "selection_rate", "impact_ratio", "p_value", "shortfall")


def judge_stages(
    file: Path, options: dict[str, Any], raw: RawTable | None = None
) -> dict[str, JudgedFile]:
    """By name, with the whole last. Without `--stage` there is one, which has no name."""
    if "stage" not in options:
        return {"": judge_file(file, options, raw)}
    options = dict(options)
    stages = options.pop("stage")
    columns = {column_key(name): name for name, _ in stages}
    are_apart = len(columns) == len(stages)
    names = [name if are_apart else f"{name}={','.join(values)}" for name, values in stages]
    found: dict[str, JudgedFile] = {}
    stage = Stage(shares=len(stages) + 1)
    for name, (column, values) in zip(names, stages, strict=True):
        # A stage's result is no feature of another, and the last one's would be a copy.
        others = [each for key, each in columns.items() if key != column_key(column)]
        own = {"decision": column, "positive": values, "drop": (*options.get("drop", ()), *others)}
        judged = found[name] = judge_file(file, options | own, raw, stage)
        raw, last = judged.raw, stage
        stage = replace(stage, earlier=_so_far(stage.earlier, judged.decisions))
    whole = judge_file(file, options | own, raw, replace(last, is_whole=True))
    return found | {f"{names[0]} to {names[-1]}": whole}


def _so_far(earlier: pd.Series | None, decisions: pd.Series) -> pd.Series:
    """Whether each row of the file has passed every stage up to this one."""
    if earlier is None:
        return decisions.astype(object)
    return earlier.mask(earlier == SIDES[1], decisions.astype(object))


def deciding_stage(stages: dict[str, JudgedFile]) -> str:
    """The one with the worst verdict. Of several that fail, that is the lowest ratio's."""

    def badness(name: str) -> tuple[int, float]:
        found = stages[name].judgement.finding
        is_whole = name == list(stages)[-1]
        by_ratio = -1.0 if is_whole else -found.ratio.upper
        rank = verdict_rank(found.verdict, found.assumption)
        return rank, by_ratio if found.verdict == "fail" else is_whole

    return max(stages, key=badness)


def stage_record(name: str, result: AuditResult, is_deciding: bool) -> dict[str, Any]:
    """An entry of `stages` in audit.json."""
    data = result.to_dict()
    keys = ("rows", "verdict", "assumption", "gap", "interval", "ratio", "ratio_interval")
    groups = [
        {"column": column["name"]} | {key: group.get(key) for key in _OF_A_GROUP}
        for column in data["columns"]
        if not column["intersection"]
        for group in column["groups"]
    ]
    return {
        "name": name,
        **{key: data[key] for key in keys},
        "decides": is_deciding,
        "groups": groups,
    }
