"""A scorecard's rule, for a spreadsheet and for a database: a candidate's, and the champion's."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import pandas as pd

from fair_ssl_pipeline.data.description import TableDescription
from fair_ssl_pipeline.errors import InputError

if TYPE_CHECKING:
    from fair_ssl_pipeline.serving.registry import Registry

logger = logging.getLogger(__name__)

POINTS, QUERY = "scorecard_points", "scorecard_sql"  # the champion's entries in the catalog
CANDIDATE = "A candidate, not for deployment: the scorecard of this run's report.html."
_ANY_TABLE = "applicants"
_HOW = "-- Put your own table's name after the last FROM.\n"
_POINTS_ONLY = "-- Load numbers as numbers: unlike your file, this query reads 1.234 as under 2.\n"


def scorecard_files(
    estimator: Any, description: TableDescription, heading: str
) -> tuple[pd.DataFrame, str]:
    """A scorecard's points and its query. Any other estimator leaves both empty.

    The query selects from a table that is named as the file is, and has the file's columns.
    """
    if not hasattr(estimator, "points_"):
        return pd.DataFrame(), ""
    points = estimator.points_.assign(cutoff=estimator.cutoff_)
    table = PurePath(description.path or "").name.partition(".")[0] or _ANY_TABLE
    keep = [description.id] if description.id else []
    try:
        query = estimator.to_sql(table, keep=keep, reading=description.model_dump())
    except InputError as error:  # The model is as good without it.
        logger.warning("Warning: there is no scorecard.sql. %s", error)
        return points, ""
    decimals = _POINTS_ONLY if description.decimal == "," else ""
    return points, f"-- {heading}\n{_HOW}{decimals}{query}\n"


@dataclass(frozen=True)
class ChampionFiles:
    """scorecard.csv and scorecard.sql, which describe the champion or are absent.

    They are withdrawn before the champion changes and published after, so no crash leaves one
    that describes another version.
    """

    catalog: Any

    def withdraw(self) -> None:
        """Take both files away."""
        self.catalog.save(QUERY, "")
        self.catalog.save(POINTS, pd.DataFrame())

    def publish(self, registry: "Registry") -> None:
        """Write the champion's files. One that names it already stays, with any edit to it."""
        champion = registry.find("champion")
        if champion is None:
            return self.withdraw()
        name, number = registry.name, int(champion.version)
        heading = f"The scorecard in use: version {number} of {name}."
        stamp = {"model_name": name, "model_version": number}
        is_current = {
            QUERY: heading in (self._stored(QUERY) or ""),
            POINTS: _has_stamp(self._stored(POINTS), stamp),
        }
        if all(is_current.values()):
            return None
        try:
            decider = registry.load(champion).decider
            points, query = scorecard_files(decider.estimator, decider.description, heading)
        except InputError:  # The gate reports a champion that does not load.
            points, query = pd.DataFrame(), ""
        for entry, content in {QUERY: query, POINTS: points.assign(**stamp)}.items():
            if not is_current[entry]:
                self.catalog.save(entry, content)
        return None

    def _stored(self, entry: str) -> Any:
        with suppress(Exception):  # Whatever cannot be read does not name the champion.
            return self.catalog.load(entry)
        return None


def _has_stamp(points: pd.DataFrame | None, stamp: dict[str, Any]) -> bool:
    return points is not None and all(
        name in points and value in points[name].tolist() for name, value in stamp.items()
    )
