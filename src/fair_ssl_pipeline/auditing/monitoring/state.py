"""`MonitorState`: what a monitor shows at one moment."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from fair_ssl_pipeline.auditing.monitoring import alarms, doubts, words
from fair_ssl_pipeline.auditing.monitoring.bets import YEAR
from fair_ssl_pipeline.auditing.monitoring.figures import Figures, column_figures, rates
from fair_ssl_pipeline.auditing.monitoring.history import History
from fair_ssl_pipeline.auditing.monitoring.sums import ROWS
from fair_ssl_pipeline.auditing.privacy import pooled
from fair_ssl_pipeline.data.rare import RARE
from fair_ssl_pipeline.data.words import ALIAS
from fair_ssl_pipeline.intervals import Gap, lowest, worst


class MonitorState:
    """The alarm, and the figures of the batches in `window`. Later batches do not change it.

    With an alarm, the window is the run of batches with the clearest breach. Otherwise it is the
    latest 365 batches, or those since the last alarm. `is_new` is False when the batch had been
    counted before.
    """

    def __init__(self, history: History, is_new: bool = True, notes: Sequence[str] = ()) -> None:
        self.history, self.is_new, self._notes = history, is_new, notes
        self.active = alarms.active(history.alarms)
        count = len(history.batches)
        self.span = slice(max(alarms.start_of(history.alarms), count - YEAR), count)
        if self.active:
            self.span = slice(self.active.first, self.active.last + 1)

    @property
    def alarm(self) -> bool:
        """Whether a limit was shown to be broken, and has not been shown to hold since."""
        return self.active is not None

    @property
    def window(self) -> list[str | int]:
        """The names of the batches that the figures describe."""
        return [each.name for each in self.history.batches[self.span]]

    @property
    def gap(self) -> float:
        """The widest gap in the window's rows; NaN without two groups to compare."""
        return self.overall[0].value

    @property
    def interval(self) -> tuple[float, float]:
        """Limits of the gap that hold however often one looks."""
        return self.overall[0][1:]

    @property
    def ratio(self) -> float:
        """The lowest selection rate over the highest."""
        return self.overall[1].value

    @property
    def ratio_interval(self) -> tuple[float, float]:
        """Like `interval`. Without `min_ratio` it is (0, 1)."""
        return self.overall[1][1:]

    @property
    def summary(self) -> str:
        """The state in plain words."""
        return "\n".join(words.paragraphs(self))

    @cached_property
    def warnings(self) -> list[str]:
        """What the monitor cannot see, and what looks wrong with the latest batch."""
        return [*self._notes, *doubts.doubts(self)]

    @property
    def drifted(self) -> list[str]:
        """The features that had drifted in the latest batch."""
        return self.history.batches[-1].drifted if self.history.batches else []

    @property
    def by_group(self) -> pd.DataFrame:
        """Each limited rate of each group in the window, with the rows that it rests on."""
        evidence, records = self.history.evidence, []
        for column, figures in self.columns.items():
            for rate in evidence.requirement.limited_rates:
                watched = evidence.watched(column, rate)
                cells = watched.cells[0][self.span].sum(axis=0)
                values = rates(cells, evidence.requirement.min_group_size)
                name, rows = words.rate_name(rate, evidence.requirement), cells[..., ROWS].sum(-1)
                records += pooled(
                    {
                        "column": column,
                        "group": ALIAS.sub(RARE, group) if np.isnan(values[at]) else group,
                        "rate": name,
                        "value": values[at],
                        "rows": int(rows[at]),
                        "judged": at in figures.groups,
                    }
                    for at, group in sorted(enumerate(watched.groups), key=lambda each: each[1])
                )
        return pd.DataFrame(records, columns=["column", "group", "rate", "value", "rows", "judged"])

    @cached_property
    def columns(self) -> dict[str, Figures]:
        """Each column's figures."""
        causes = self.active.causes if self.active else ()
        found = {
            name: column_figures(self.history.evidence, name, self.span, causes)
            for name in self.history.tallies
        }
        if self.active and self.active.is_shown:
            # The detector adds up many runs, so it can know what no one run's limits show yet.
            cause, requirement = self.active.causes[0], self.history.requirement
            gap, ratio = found[cause.column][:2]
            if cause.limit == "max_gap":
                floor = np.fmin(requirement.max_gap or 0, gap.value)
                gap = gap._replace(lower=max(gap.lower, float(floor)))
            else:
                ceiling = np.fmax(requirement.min_ratio or 0, ratio.value)
                ratio = ratio._replace(upper=min(ratio.upper, float(ceiling)))
            found[cause.column] = found[cause.column]._replace(gap=gap, ratio=ratio)
        return found

    @cached_property
    def overall(self) -> tuple[Gap, Gap]:
        """The worst gap and the worst ratio over the columns."""
        found = self.columns.values()
        return worst([each.gap for each in found]), lowest([each.ratio for each in found])

    def __repr__(self) -> str:
        return (
            f"MonitorState(alarm={self.alarm}, gap={self.gap:.3f}, interval=({self.interval[0]:.3f}"
            f", {self.interval[1]:.3f}), batches={len(self.window)})"
        )
