"""One look for every figure: a colour and a marker for each method."""

import re
import zlib
from collections.abc import Iterable
from typing import Any

INK, MUTED, FAINT = "#1d2733", "#566270", "#e3e7ec"
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers differ too.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, WINE = "#CC79A7", "#56B4E9", "#882255"
METHODS = {
    "fairclassifier": (BLUE, "o"),
    "fairswirl": (VERMILION, "s"),
    "vfae": (PURPLE, "D"),
    "fesf": (GREEN, "^"),
    "fairssl": (ORANGE, "v"),
    "mfd": (SKY, "P"),
    "fairhsic": (INK, "X"),
    "lbc": (WINE, "p"),
}
OTHER_MARKERS = "<>hd*H"
DASHES = ("-", "--", ":", "-.")


def method_style(name: str) -> dict[str, Any]:
    """`color` and `marker` of the method that a model's name holds; grey for any other."""
    letters = re.sub("[^a-z]", "", name.lower())
    other = MUTED, OTHER_MARKERS[zlib.crc32(letters.encode()) % len(OTHER_MARKERS)]
    color, marker = next((look for key, look in METHODS.items() if key in letters), other)
    return {"color": color, "marker": marker}


def method_styles(names: Iterable[str]) -> list[dict[str, Any]]:
    """`method_style` of each model. Those of one method share a colour, not a marker or dashes."""
    looks: list[dict[str, Any]] = []
    for look in map(method_style, names):
        taken = [other["marker"] for other in looks if other["color"] == look["color"]]
        free = (marker for marker in look["marker"] + OTHER_MARKERS if marker not in taken)
        dashes = DASHES[len(taken) % len(DASHES)]
        looks.append(look | {"marker": next(free, look["marker"]), "linestyle": dashes})
    return looks
