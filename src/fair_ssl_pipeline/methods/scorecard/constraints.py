"""What every card of a fit must obey, beside the limits on the groups' rates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fair_ssl_pipeline.errors import Argument, InputError, suggestion
from fair_ssl_pipeline.methods.scorecard.features import Feature


@dataclass(frozen=True)
class CardConstraints:
    """The shape that each feature's points may take.

    `fit_bins` imposes it. The later steps keep the sign of each step between a number's bins, and
    give no points to a feature that has none.
    """

    directions: list[int]  # for each feature, 1 or -1 where its points must rise or fall, else 0

    @classmethod
    def of(cls, monotone: Mapping[Any, int] | None, kinds: dict[str, str]) -> Self:
        """From the setting, and the kind of each feature by its name."""
        directions = dict.fromkeys(kinds, 0)
        for key, direction in (monotone or {}).items():
            is_position = str(key) not in kinds and key in range(len(kinds))
            name = list(kinds)[int(key)] if is_position else str(key)
            if name not in kinds:
                raise InputError(
                    "{setting} names {feature!r}, but the features are {features}.{hint}",
                    code="monotone_names_no_feature",
                    setting=Argument("monotone"),
                    feature=key,
                    features=list(kinds),
                    hint=suggestion(key, kinds),
                )
            if direction and kinds[name] == "category":
                raise InputError(
                    "{setting} names {feature!r}, which is a category and so has no order. Code "
                    "its values as numbers, or leave it out.",
                    code="monotone_names_category",
                    setting=Argument("monotone"),
                    feature=name,
                )
            directions[name] = int(direction)
        return cls(list(directions.values()))


def step_signs(free: np.ndarray) -> np.ndarray:
    """(ranges - 1,) the sign that each step of a number may have, from its unconstrained points.

    Inside a bin it is that of the steps on either side, and 0 at a peak or a trough.
    """
    steps = np.sign(np.diff(free[:-1]))
    if not (edges := np.flatnonzero(steps)).size:
        return steps
    places = np.arange(len(steps))
    before = edges[(edges.searchsorted(places, "right") - 1).clip(min=0)]
    after = edges[edges.searchsorted(places).clip(max=len(edges) - 1)]
    return np.where(steps[before] == steps[after], steps[before], 0)


def is_reversed(feature: Feature, points: np.ndarray, free: np.ndarray) -> bool:
    """Whether the points run against the unconstrained ones, or reward what those do not."""
    own, unconstrained = points[:-1], free[:-1]
    if np.ptp(own) and not np.ptp(unconstrained):
        return True
    if points[-1] > own.max() and free[-1] <= unconstrained.max():
        return True
    if feature.kind != "category":
        return bool((np.diff(own) * step_signs(free) < 0).any())
    # The named levels alone: any other value may just follow the feature's average.
    order = np.lexsort([own[:-1], unconstrained[:-1]])
    return bool((np.diff(own[order]) < 0).any())


def check_monotone(monotone: Any) -> None:
    """Refuse a setting that is wrong for any table."""
    if not isinstance(monotone, Mapping | None):
        raise InputError(
            "{setting} must be a dict such as {{'income': 1}}, not {value}.",
            code="monotone_not_a_dict",
            setting=Argument("monotone"),
            value=repr(monotone),
        )
    for name, direction in (monotone or {}).items():
        if isinstance(direction, bool) or direction not in (-1, 0, 1):
            raise InputError(
                "{setting}[{feature!r}] must be 1 (higher is better), -1 (lower is better) or 0 "
                "(the data decide), not {value}.",
                code="monotone_not_a_direction",
                setting=Argument("monotone"),
                feature=name,
                value=repr(direction),
            )
