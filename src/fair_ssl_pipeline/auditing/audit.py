"""`audit`: is the gap between groups within a limit, and how sure can one be?"""

import platform
from typing import Any

import numpy as np
import pandas as pd
import scipy
import sklearn

from fair_ssl_pipeline import __version__
from fair_ssl_pipeline.auditing import inputs
from fair_ssl_pipeline.auditing.assisted import assisted_gap, not_computed
from fair_ssl_pipeline.auditing.blanks import randomness, worst_case
from fair_ssl_pipeline.auditing.groups import group_table, judgement, other_gaps, pair_table
from fair_ssl_pipeline.auditing.inputs import Decisions, Grouping
from fair_ssl_pipeline.auditing.proxies import proxies
from fair_ssl_pipeline.auditing.report import wording
from fair_ssl_pipeline.auditing.result import FORMAT_VERSION, AuditResult, plain
from fair_ssl_pipeline.auditing.rows_needed import deciding_need, rows_needed
from fair_ssl_pipeline.intervals import (
    Gap,
    Tails,
    gap_of,
    worst,
)
from fair_ssl_pipeline.requirement import Requirement
from fair_ssl_pipeline.sample import MAX_GROUPS, UNKNOWN


def audit(
    decisions: Any,
    sensitive_features: Any,
    *,
    y_true: Any = None,
    constraint: str = "demographic_parity",
    max_gap: float | None = 0.05,
    confidence: float = 0.95,
    pos_label: object = None,
    reference_group: Any = None,
    min_group_size: int = 30,
    judge_intersections: bool = False,
    X: Any = None,
    group_proba: Any = None,
    min_ratio: float | None = None,
    blanks: str = "either",
) -> AuditResult:
    """Judge anyone's decisions against a limit on the gap between groups.

    The verdict is `pass` when the gap's whole interval is within `max_gap`, `fail` when it is
    all above, and otherwise `inconclusive`. It uses observed values only. Rows are matched by
    position, and None, NaN or `pd.NA` marks a blank group or outcome.

    Parameters
    ----------
    decisions : (rows,) labels, with no blank.
    sensitive_features : (rows,) or (rows, columns). Each column is judged where it is known.
    y_true : (rows,) outcomes, in the labels of `decisions`. Parity does not need them.
    constraint : "demographic_parity", "equal_opportunity" or "equalized_odds".
    max_gap : the limit on the largest minus the smallest rate.
    confidence : the level of every interval.
    pos_label : the favourable label; 1 or True unless given.
    reference_group : the group that impact ratios divide by, or a dict of them by column. By
        default, the judged group with the highest selection rate. It does not affect the verdict.
    min_group_size : a group with fewer rows is shown, but left out of the verdict.
    judge_intersections : whether the intersections of several columns count toward the verdict.
    X : (rows, features), raw or encoded. It gives the model-assisted estimate, the test that
        blanks are random, and the columns that stand in for the group.
    group_proba : (rows, groups) from a model that was not trained on these rows, in sorted order
        of the groups or named by a DataFrame; a dict of them for several columns. It replaces
        the audit's own group model in the model-assisted estimate.

    Examples
    --------
    >>> decisions = [1, 0] * 4000
    >>> audit(decisions, ["a"] * 4000 + ["b"] * 4000)
    AuditResult(verdict='pass', gap=0.000, interval=(0.000, 0.022))
    """
    settings = Requirement(
        constraint,
        max_gap,
        confidence,
        min_group_size,
        judge_intersections,
        pos_label,
        min_ratio,
        blanks,
    )
    decided = inputs.read_decisions(decisions, y_true, pos_label, settings)
    groupings = inputs.read_groupings(sensitive_features, decided)
    references = inputs.read_references(reference_group, groupings)
    probabilities = inputs.read_group_proba(group_proba, groupings)
    features = inputs.read_features(X, len(decided.y))
    shown, judged = inputs.shown_and_judged(groupings, settings)
    cells = shown[-1] if len(shown) > len(groupings) else None
    too_many_cells = len(groupings) > 1 and cells is None
    columns = []
    for grouping in shown:
        tails = settings.tails(
            [each.counts for each in (judged if grouping in judged else [grouping])]
        )
        column = _observed(grouping, settings, tails, references.get(grouping.name))
        if grouping not in judged:
            column |= {"verdict": None, "rows_needed": None, "pairs": []}
        if grouping is cells:
            column |= {"intersection": True, "assisted": not_computed("it is an intersection")}
        else:
            proba = probabilities.get(grouping.name)
            column |= _modelled(grouping, settings, tails, features, proba)
        columns.append(column)

    gap = worst([Gap(column["gap"], *column["interval"]) for column in columns[: len(judged)]])
    verdicts = {column["verdict"] for column in columns}
    verdict = next(each for each in ("fail", "inconclusive", "pass") if each in verdicts)
    needs = [column["rows_needed"] for column in columns if column["rows_needed"]]
    data = plain(
        {
            "format_version": FORMAT_VERSION,
            **judgement(gap, max_gap),
            "verdict": verdict,
            "summary": None,
            "rows_needed": deciding_need(needs) if verdict == "inconclusive" else None,
            "warnings": [],
            "settings": {
                **{key: value for key, value in settings.keywords.items() if key != "pos_label"},
                "counted_label": decided.label,
                "counted_label_is_favourable": decided.is_favourable,
            },
            "rows": len(decided.y),
            "labeled_rows": (decided.y != UNKNOWN).sum(),
            "outcome_blanks": randomness(decided.y, decided.decided, features),
            "columns": columns,
            "sections": {},
            "provenance": {"Versions": _versions()},
        }
    )
    data["summary"] = wording.summary(data)
    data["warnings"] = _warnings(data, decided, too_many_cells)
    return AuditResult(data)


def _observed(
    grouping: Grouping, settings: Requirement, tails: Tails, reference: int | None
) -> dict[str, Any]:
    """Everything about one column that its counts alone give."""
    counts = grouping.counts
    rates = settings.rates(counts)
    judged = judgement(gap_of(rates, tails), settings.max_gap)
    unsettled = judged["verdict"] == "inconclusive"
    return {
        "name": grouping.name,
        "intersection": False,
        **judged,
        "rows_used": (counts[:-1, :-1] if settings.needs_outcome else counts[:-1]).sum(),
        "rows_needed": rows_needed(grouping, settings, tails) if unsettled else None,
        "reference_group": None if reference is None else grouping.groups[reference],
        "groups": group_table(grouping, settings, reference),
        "pairs": pair_table(grouping, settings, tails),
        "other_gaps": other_gaps(grouping, settings),
        "worst_case": worst_case(grouping, settings),
        "assisted": None,
        "blanks": None,
        "proxies": None,
    }


def _modelled(
    grouping: Grouping,
    settings: Requirement,
    tails: Tails,
    X: pd.DataFrame | None,
    group_proba: np.ndarray | None,
) -> dict[str, Any]:
    """The figures that stand beside the verdict and never change it."""
    return {
        "assisted": assisted_gap(grouping, settings, tails, X, group_proba),
        "blanks": randomness(grouping.s, grouping.decisions.decided, X),
        "proxies": None if X is None else proxies(grouping, settings, X),
    }


def _warnings(data: dict[str, Any], decisions: Decisions, too_many_cells: bool) -> list[str]:
    found = []
    if np.ptp(decisions.decided) == 0:
        found.append(
            f"{'Every' if decisions.decided[0] else 'No'} row received the decision "
            f"{decisions.label!r}. Such a rule has no gap, but it tells nobody apart."
        )
    if not decisions.is_favourable:
        found.append(
            f"pos_label is not set, so the rates count {decisions.label!r} and there are no impact "
            "ratios. The verdict is the same either way. Set pos_label to the favourable label."
        )
    if too_many_cells:
        found.append(f"Intersections are not shown: there are over {MAX_GROUPS} of them.")
    blanks = [(each["name"], each["blanks"]) for each in data["columns"] if each["blanks"]]
    for what, test in [*blanks, ("the outcome", data["outcome_blanks"])]:
        if warning := wording.not_random(what, test):
            found.append(warning)
    return found


def _versions() -> dict[str, str]:
    libraries = {library.__name__: library.__version__ for library in (np, scipy, pd, sklearn)}
    return {"fair-ssl-pipeline": __version__, "python": platform.python_version(), **libraries}
