"""Release 1's functions whose arguments have changed, as it had them. Only `moved` leads here."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing import of_rows
from fair_ssl_pipeline.auditing.result import AuditResult
from fair_ssl_pipeline.data.rows import Rows
from fair_ssl_pipeline.intervals import Gap, Rate
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.serving import today
from fair_ssl_pipeline.workflow import final_audit, scoring, selection
from fair_ssl_pipeline.workflow import leaderboard as board
from fair_ssl_pipeline.workflow.config import AuditSettings, SelectionSettings
from fair_ssl_pipeline.workflow.selection import Candidate, Selection
from fair_ssl_pipeline.workflow.trained import Trained


def _on_known_rows(settings: AuditSettings, rows: Rows) -> Requirement:
    return replace(settings.requirement(rows), blanks="group")


def judged_groups(counts: np.ndarray, min_group_size: int) -> np.ndarray:
    return Requirement(min_group_size=min_group_size).judged_groups(counts)


def limited_rates(
    counts: np.ndarray, constraint: str, groups: np.ndarray, min_group_size: int, positive: int = 1
) -> list[Rate]:
    return Requirement(constraint, min_group_size=min_group_size).rates(counts, groups, positive)


def gap_interval(
    counts: np.ndarray | Sequence[np.ndarray],
    constraint: str,
    *,
    positive: int = 1,
    confidence: float = 0.95,
    min_group_size: int = 30,
) -> Gap:
    requirement = Requirement(constraint, confidence=confidence, min_group_size=min_group_size)
    return requirement.gap([counts] if isinstance(counts, np.ndarray) else counts, positive)


def measure_gap(rows: Rows, decisions: np.ndarray, settings: AuditSettings) -> Gap:
    return of_rows.measure_gap(rows, decisions, _on_known_rows(settings, rows))


def score_decisions(rows: Rows, decisions: np.ndarray, settings: AuditSettings) -> dict[str, float]:
    return scoring.score_decisions(rows, decisions, _on_known_rows(settings, rows))


def score(
    model: Trained, train: Rows, rows: Rows, settings: AuditSettings, seed: int
) -> dict[str, float]:
    return scoring.score(model, train, rows, _on_known_rows(settings, rows), seed)


def select(
    models: Sequence[Trained],
    train: Rows,
    validation: Rows,
    settings: SelectionSettings,
    audit: AuditSettings,
) -> Selection:
    return selection.select(models, train, validation, settings, audit.requirement(train))


def choose(
    candidates: Sequence[Candidate],
    y: np.ndarray,
    settings: SelectionSettings,
    max_gap: float,
    confidence: float,
) -> tuple[str | None, str]:
    requirement = Requirement(max_gap=max_gap, confidence=confidence)
    return selection.choose(candidates, y, settings, requirement)


def leaderboard(
    models: Sequence[Trained],
    selection: Selection,
    train: Rows,
    test: Rows,
    settings: AuditSettings,
    seed: int,
) -> pd.DataFrame:
    return board.leaderboard(models, selection, train, test, settings.requirement(test), seed)


def check_audit(test: Rows, settings: AuditSettings) -> None:
    final_audit.check_audit(test, _on_known_rows(settings, test), settings.reference_group)


def audit_model(
    model: Trained,
    reason: str,
    board: pd.DataFrame,
    validation: Rows,
    test: Rows,
    settings: AuditSettings,
) -> AuditResult:
    return final_audit.audit_model(
        model, reason, board, validation, test, settings.requirement(test), settings.reference_group
    )


class Today(today.Today):
    def __init__(
        self,
        table: Rows,
        validation: Rows,
        test: Rows,
        objective: str,
        audit_settings: dict[str, Any],
    ) -> None:
        requirement = AuditSettings(**audit_settings).requirement(table)
        super().__init__(table, validation, test, objective, requirement)


def promote(folder: Path, version: str | None = None) -> str:
    from fair_ssl_pipeline.serving import by_hand
    from fair_ssl_pipeline.workspaces.opening import open_registry

    with open_registry(folder) as registry:
        return by_hand.promote(registry, version)


def rollback(folder: Path) -> str:
    from fair_ssl_pipeline.serving import by_hand
    from fair_ssl_pipeline.workspaces.opening import open_registry

    with open_registry(folder) as registry:
        return by_hand.rollback(registry)
