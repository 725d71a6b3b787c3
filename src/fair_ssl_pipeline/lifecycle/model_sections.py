"""The report's sections on a model: its rule, its errors, and how it differs from the incumbent."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fair_ssl_pipeline.core.goal import Goal
from fair_ssl_pipeline.core.requirement import Requirement
from fair_ssl_pipeline.data.dataset import Dataset, count_all, decision_codes
from fair_ssl_pipeline.judging import operating_point
from fair_ssl_pipeline.judging.judge import Judgement, judge
from fair_ssl_pipeline.judging.of_dataset import sample_of
from fair_ssl_pipeline.lifecycle.scoring import as_shown, score_decisions
from fair_ssl_pipeline.lifecycle.trained import Trained
from fair_ssl_pipeline.report.cohort import Cohort
from fair_ssl_pipeline.report.section import Sections, calibration_bins
from fair_ssl_pipeline.report.sections import approved_only as declined
from fair_ssl_pipeline.report.sections import incumbent, outcomes, performance, shifts
from fair_ssl_pipeline.report.sections.scorecard import scorecard_section


@dataclass(frozen=True, eq=False)
class Showing:
    """A model's decisions on held-out rows, none of which has a weight of 0."""

    model: Trained
    rows: Dataset
    decisions: np.ndarray
    unconstrained: np.ndarray | None  # the same model's, if it has such a form
    requirement: Requirement
    goal: Goal

    @cached_property
    def audited(self) -> Judgement:
        """The rows as codes."""
        return judge(
            sample_of(self.rows), decision_codes(self.rows, self.decisions), self.requirement
        )

    @cached_property
    def everyone(self) -> Cohort:
        """All rows."""
        return Cohort.of(self.audited.decisions, self.requirement)

    @cached_property
    def probability(self) -> np.ndarray:
        """Of the favourable outcome."""
        return self.model.probability(self.rows)

    def sections(self) -> Sections:
        """All that this model and this table allow."""
        table = self.rows.description
        loose = self.unconstrained
        if loose is not None:
            loose = decision_codes(self.rows, loose)
        if table.pos_label is None:
            return self._of_several_classes(loose)
        everyone, groupings, ratio = self.everyone, self.audited.judged, self.goal.cost_ratio
        is_known = self.rows.labeled
        labeled = self.audited.decisions.take(np.flatnonzero(is_known))
        unseen = declined.declined_rows(is_known, self.rows.incumbent_approved, self._old_score)
        approved_only = declined.approved_only_section(
            everyone, groupings, unseen, table.incumbent, ratio
        )
        return Sections(
            outcome={
                "column": table.target,
                "favourable": table.favourable,
                "unfavourable": table.unfavourable,
            },
            goal=self._goal(approved_only["bounds"]["recall"] if approved_only else None),
            outcomes=outcomes.outcomes_section(everyone.for_totals(groupings), loose, ratio),
            performance=performance.performance_section(
                everyone, groupings, self.probability, is_probability=True
            ),
            calibration=calibration_bins(
                self.probability[is_known], labeled.y, labeled.weight, labeled.clusters
            ),
            approved_only=approved_only,
            incumbent=self._incumbent(bool(approved_only)),
            scorecard=self._scorecard(),
            shifts=self._shifts(),
        )

    def _of_several_classes(self, loose: np.ndarray | None) -> Sections:
        everyone, labels, moves = self.everyone, self.rows.description.labels, None
        # Training rows that show only two of the classes give a rule of the other kind.
        if self._has_shifts and len(self.model.estimator.classes_) > 2:
            order = pd.Index(self.model.estimator.classes_).get_indexer(pd.Index(labels))
            names = [label for label, at in zip(labels, order, strict=True) if at >= 0]
            # The rule in use, since a fold's fit may lack a rare class.
            each = self.model.estimator.shifts(**self.model.inputs(self.rows))[:, order[order >= 0]]
            moves = shifts.label_shifts_section(everyone, self.rows.X, each, names)
        return Sections(
            goal=asdict(self.goal) | {"reached": []},
            outcomes=outcomes.labels_section(
                everyone.for_totals(self.audited.judged), loose, labels
            ),
            performance=performance.accuracy_section(everyone, self.audited.judged),
            shifts=moves,
        )

    def _goal(self, recall_bounds: list[float] | None) -> dict[str, Any]:
        """Recall among the approved says little of everyone's, so bounds then take its place."""
        confidence, found = self.requirement.confidence, []
        others = operating_point.not_aimed_at(self.model.estimator, self.goal)
        for each in operating_point.reached(self.rows, self.decisions, self.goal, confidence):
            is_recall = each.name == "min_recall"
            if is_recall and not self.everyone.where(self.audited.decisions.y == 1).is_shown:
                each = each._replace(value=np.nan, lower=0.0, upper=1.0)
            if is_recall and recall_bounds:
                each = each._replace(lower=recall_bounds[0], upper=recall_bounds[1])
            exact = each._replace(lower=each.value, upper=each.value)
            is_met = each.lower >= each.asked if is_recall else not exact.is_missed
            found.append(
                {
                    "name": each.name,
                    "asked": each.asked,
                    "value": each.value,
                    "interval": [each.lower, each.upper],
                    "is_bounded": is_recall and bool(recall_bounds),
                    "status": "missed" if each.is_missed else "met" if is_met else "open",
                    "aimed_at": each.name not in others,
                }
            )
        return asdict(self.goal) | {"reached": found}

    @cached_property
    def _old_score(self) -> np.ndarray | None:
        """The incumbent, if it is a score and not only decisions."""
        given = self.rows.incumbent
        return None if given is None or np.isin(given[~np.isnan(given)], (0, 1)).all() else given

    def _incumbent(self, is_one_sided: bool) -> dict[str, Any] | None:
        table, score = self.rows.description, self._old_score
        approved = self.rows.incumbent_approved
        rule, coded = "decisions" if score is None else "cutoff", self.audited.decisions
        if approved is None and score is not None:
            rule, approved = "as many", incumbent.as_many(score, coded.decided, coded.weights)
        if approved is None or not self.everyone.where(is_given := ~np.isnan(approved)).is_shown:
            return None
        # Every row with an outcome was approved, so the incumbent's error rates would all be 100%.
        judged = self.requirement
        if is_one_sided:
            judged = replace(judged, constraint="demographic_parity")
        before = np.array(table.labels, dtype=object)[approved[is_given].astype(int)]
        gaps: dict[str, Any] = {"constraint": judged.constraint}
        sample = sample_of(self.rows.take(is_given))
        for name, decisions in {"before": before, "now": self.decisions[is_given]}.items():
            found = judge(sample, decision_codes(self.rows, decisions), judged).finding
            gaps[name] = {
                key: None if np.isnan(each.value) else {"value": each.value, "interval": each[1:]}
                for key, each in {"gap": found.gap, "ratio": found.ratio}.items()
            }
        return {
            "column": table.incumbent,
            "rule": rule,
            "cutoff": table.incumbent_cutoff,
            "gaps": gaps,
            **incumbent.swaps(
                self.everyone, self.audited.judged, approved, score, self.probability
            ),
        }

    def _scorecard(self) -> dict[str, Any] | None:
        card = self.model.estimator
        if not hasattr(card, "points_"):
            return None
        return scorecard_section(self.everyone, self.audited.columns, self.rows.X, card)

    @property
    def _has_shifts(self) -> bool:
        estimator = self.model.estimator
        is_shifted = hasattr(estimator, "shifts") and not hasattr(estimator, "points_")
        return is_shifted and len(self.rows) >= shifts.MIN_ROWS

    def _shifts(self) -> dict[str, Any] | None:
        if not self._has_shifts:
            return None
        each = self.model.ask(self.rows, lambda fit, inputs: fit.shifts(**inputs))
        return shifts.shifts_section(
            self.everyone, self.audited.judged, self.rows.X, each, self.probability
        )


# The report's section on the same model at each of its tolerances.


def tradeoff(
    model: Trained, validation: Dataset, test: Dataset, requirement: Requirement, goal: Goal
) -> dict[str, Any] | None:
    """A reader picks a tolerance from this curve, so it keeps off the test rows if it can.

    Under cross-fitting the verdict has every row anyway, and a tenth of them shows only noise.
    """
    if not hasattr(model.estimator, "predict_by_tolerance"):
        return None
    name, rows = ("validation rows", validation) if len(validation) else ("test rows", test)
    if model.folds:
        name, rows = "rows", test
    fits, in_use = model.folds or [model.estimator], model.estimator.tolerance_
    tolerances = sorted(set.intersection(*(set(fit.tolerances_) for fit in fits)) | {in_use})

    def decide(fit: Any, inputs: dict[str, Any]) -> np.ndarray:
        by_tolerance = fit.predict_by_tolerance(**inputs)
        # Under "auto", each fold's fit chose a tolerance of its own.
        by_tolerance[in_use] = by_tolerance[fit.tolerance_]
        return np.column_stack([by_tolerance[tolerance] for tolerance in tolerances])

    # A model of the blanks for each point would take as long as so many audits.
    observed = (
        requirement if requirement.blanks == "features" else replace(requirement, blanks="group")
    )
    points = []
    for tolerance, decisions in zip(tolerances, model.ask(rows, decide).T, strict=True):
        figures = score_decisions(rows, decisions, observed)
        points.append(
            {
                "tolerance": tolerance,
                "in_use": tolerance == in_use,
                "gap": figures["gap"],
                "interval": [figures["gap_lower"], figures["gap_upper"]],
                "ratio": figures["ratio"],
                "ratio_interval": [figures["ratio_lower"], figures["ratio_upper"]],
                "mcc": figures["mcc"],
                "score": as_shown(goal, goal.value(count_all(rows, decisions))),
            }
        )
    if requirement.max_gap is None and model.settings.get("tolerance") == "auto":
        # A ratio holds that rule, and its tolerance says nothing. So its gap gives it its place.
        own = points.pop(tolerances.index(in_use))
        wider = (at for at, each in enumerate(points) if each["gap"] > own["gap"])
        points.insert(next(wider, len(points) - 1), own | {"tolerance": None})
    return {
        "ratio_in_use": getattr(getattr(model.estimator, "rule_", None), "min_ratio", None),
        "rows": name,
        "labeled_rows": rows.y.count(),
        "objective": goal.objective,
        "points": points,
    }
